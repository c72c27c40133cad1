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
	r := &s.relaxed
	back, err := r.relax(ctx, g)
	if err != nil {
		return Solution{}, 0, err
	}
	source, sink := r.arcs[back].to, r.arcs[back].from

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
	for a := range g.arcs {
		if a%pollSteps == 0 && ctx.Err() != nil {
			return Solution{}, 0, ctx.Err()
		}
		r.arcs[a].cost = g.arcs[a].cost
	}
	sol, err = s.Solve(ctx, r)
	if err != nil {
		return Solution{}, 0, err
	}
	sol.nodes, sol.arcs = len(g.supply), len(g.arcs)
	return sol, shipped, nil
}

// relax makes g a copy of the problem p without costs or supplies, in which one new node
// feeds the supplies and another drains the demands. It returns the arc from the latter back
// to the former, the only one that gains by flow.
func (g *Graph) relax(ctx context.Context, p *Graph) (Arc, error) {
	g.Reset()
	for u := range p.supply {
		if u%pollSteps == 0 && ctx.Err() != nil {
			return none, ctx.Err()
		}
		g.AddNode(0)
	}
	g.arcs, g.lower = resize(g.arcs, len(p.arcs)+len(p.supply)+1)[:0], resize(g.lower, len(p.lower))
	var throughput int64
	for a, e := range p.arcs {
		if a%pollSteps == 0 && ctx.Err() != nil {
			return none, ctx.Err()
		}
		lower := at(p.lower, a)
		if !p.present(&e) {
			e, lower = arc{from: none}, 0
		}
		if a < len(g.lower) {
			g.lower[a] = lower
		}
		g.arcs = append(g.arcs, arc{e.from, e.to, e.capacity, 0})
		throughput = addCapped(throughput, max(magnitude(e.capacity), magnitude(lower)))
	}
	source, sink := g.AddNode(0), g.AddNode(0)
	var supply, demand int64
	for u, x := range p.Nodes() {
		if u%pollSteps == 0 && ctx.Err() != nil {
			return none, ctx.Err()
		}
		if x > 0 {
			g.AddArc(source, u, x, 0)
			supply = addCapped(supply, x)
		} else if x < 0 {
			g.AddArc(u, sink, magnitude(x), 0)
			demand = addCapped(demand, magnitude(x))
		}
	}
	back := g.AddArc(sink, source, min(supply, demand, throughput), -1)
	return back, g.err
}
