package flow

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// Algorithm selects how a [Solver] works. All find the same least cost; where
// several flows have that cost, they may return different ones.
type Algorithm uint8

const (
	// Auto chooses from the shape of the graph.
	Auto Algorithm = iota
	// CostScaling is push-relabel cost scaling, the faster on large graphs with
	// many sources or many saturated arcs. It hands a graph whose scaled costs or
	// summed capacities do not fit in 64 bits to the simplex.
	CostScaling
	// NetworkSimplex is the faster on small graphs and on lightly loaded ones
	// with few sources and sinks.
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

// simplexSteps for each arc is how long Auto lets the simplex try before it turns
// to cost scaling, whose time has a polynomial bound.
const simplexSteps = 4000

// favoursSimplex predicts the faster algorithm for a freshly loaded state.
func (s *state) favoursSimplex() bool {
	n, m := len(s.supply), len(s.pairs)
	if n <= 2000 || m == 0 {
		return true
	}
	terminals := max(s.sources, s.sinks, 1)
	light := bits.Len64(uint64(s.shipped/int64(terminals))) <= int(s.roomBits/int64(m))+4
	return light && terminals <= n/16
}
