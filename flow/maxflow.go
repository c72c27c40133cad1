package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// SolveMaxFlow treats supplies and demands as limits, which need not balance. It
// ships as many units as the network allows, at the least cost for that amount,
// and also returns the amount. A supply or demand may be [Unlimited].
//
// Only lower bounds can make such a problem infeasible. The cut is then a set of
// nodes that the bounds overfill whichever supplies and demands are used, or the
// complement of one that they drain; Excess is by how much.
func (s *Solver) SolveMaxFlow(ctx context.Context, g *Graph) (sol Solution, shipped int64, err error) {
	if g == nil || g.err != nil {
		_, err := s.Solve(ctx, g)
		return Solution{}, 0, err
	}
	// One node feeds the supplies, and another drains the demands. The first solve
	// pays for nothing but a return arc between them, and gains by it.
	r, n, m := &s.relaxed, len(g.supply), len(g.arcs)
	r.Reset()
	for range n {
		r.AddNode(0)
	}
	r.arcs, r.lower = append(r.arcs, g.arcs...), append(r.lower, g.lower...)
	var throughput int64
	for a := range r.arcs {
		r.arcs[a].cost = 0
		if !g.HasArc(Arc(a)) {
			r.free(Arc(a))
		}
		throughput = addCapped(throughput, max(magnitude(r.arcs[a].capacity), magnitude(at(r.lower, a))))
	}
	r.freeArcs = r.freeArcs[:0]
	source, sink := r.AddNode(0), r.AddNode(0)
	var supply, demand int64
	for u, x := range g.Nodes() {
		if x > 0 {
			r.AddArc(source, u, x, 0)
			supply = addCapped(supply, x)
		} else if x < 0 {
			r.AddArc(u, sink, magnitude(x), 0)
			demand = addCapped(demand, magnitude(x))
		}
	}
	back := r.AddArc(sink, source, min(supply, demand, throughput), -1)

	sol, err = s.Solve(ctx, r)
	if err != nil {
		if cut, ok := errors.AsType[*InfeasibleError](err); ok {
			cut.Nodes = slices.DeleteFunc(cut.Nodes, func(u Node) bool { return u >= source })
		}
		return Solution{}, 0, err
	}
	shipped = sol.Flow(back)
	if shipped > maxExcess {
		return Solution{}, 0, fmt.Errorf("%w: the maximum flow exceeds 2^62 units", ErrOverflow)
	}

	r.RemoveArc(back)
	r.SetSupply(source, shipped)
	r.SetSupply(sink, -shipped)
	for a := range m {
		r.arcs[a].cost = g.arcs[a].cost
	}
	sol, err = s.Solve(ctx, r)
	if err != nil {
		return Solution{}, 0, err
	}
	sol.nodes, sol.arcs = n, m
	return sol, shipped, nil
}
