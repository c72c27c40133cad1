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
	// NetworkSimplex is the faster on small graphs, on shallow ones of moderate
	// size, and on lightly loaded ones with few sources and sinks.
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

// favoursSimplex predicts the faster algorithm for a freshly loaded state. The
// thresholds are where the two cross on the families of BenchmarkSolve.
func (s *state) favoursSimplex(g *Graph) bool {
	n, m := len(g.supply), len(g.arcs)
	terminals := max(s.sources, s.sinks, 1)
	switch {
	case m <= 4000:
		return true
	case m/n > 1000: // parallel arcs, which the simplex fills one pivot at a time
		return false
	case n <= 100_000 && s.fewTerminals() && bits.Len64(uint64(s.shipped/int64(terminals))) <= int(s.roomBits/int64(m))+4:
		return true // a few typical arcs carry a source's supply, so few fill up
	case n > 25_000 || m > 300_000:
		return false
	}
	// Where many arcs touch a source or sink, paths and pivots are short.
	touching := 0
	for _, e := range g.arcs {
		if e.from != none && s.excess[e.from]|s.excess[e.to] != 0 {
			touching++
		}
	}
	return touching >= m/8
}
