package flow

import (
	"fmt"
	"slices"
	"strings"
)

// Algorithm selects how a [Solver] works. All find the same least cost; where
// several flows have that cost, they may return different ones.
type Algorithm uint8

const (
	// Auto starts with the simplex, and turns to cost scaling if the simplex's own
	// progress shows that it has stalled.
	Auto Algorithm = iota
	// CostScaling is push-relabel cost scaling, the faster on large graphs with
	// many ties or many saturated arcs. The simplex finishes its nearly optimal flow,
	// and takes over a graph whose scaled costs or summed capacities do not fit in 64 bits.
	CostScaling
	// NetworkSimplex is the simplex alone, the faster on small graphs, on dense ones,
	// and on those where most pivots move flow.
	NetworkSimplex
)

func algorithmNames() []string { return []string{"auto", "cost-scaling", "network-simplex"} }

// String returns "auto", "cost-scaling" or "network-simplex".
func (a Algorithm) String() string {
	if a > NetworkSimplex {
		return fmt.Sprintf("Algorithm(%d)", uint8(a))
	}
	return algorithmNames()[a]
}

// MarshalText returns the name that [Algorithm.String] does.
func (a Algorithm) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText accepts the names that [Algorithm.String] returns.
func (a *Algorithm) UnmarshalText(text []byte) error {
	i := slices.Index(algorithmNames(), string(text))
	if i < 0 {
		return fmt.Errorf("unknown algorithm %q: want one of %s", text, strings.Join(algorithmNames(), ", "))
	}
	*a = Algorithm(i)
	return nil
}
