// Package route decides, by min-cost flow, which pods there is room for, and to which
// groups of nodes they go.
//
// A network runs from bundles of pods, through the domains of one topology where a
// rule calls for it, to groups, and from there along convex arcs to a sink. There is
// one network for each layer of the mix, in units of that layer's scarce resource.
// When its pods are of one size the unit is the pod and the model is exact; otherwise
// it is a relaxation, and packing may leave some of a quota unused.
package route

import (
	"context"
	"errors"
	"slices"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
)

// Demand asks for the next Pods pods of a class to be placed.
type Demand struct {
	Class *problem.Class
	Pods  int32
}

// Route is the answer to a demand.
type Route struct {
	Accepted int32       // how many pods there seems to be room for
	Areas    []pack.Area // where they go; none if the flow cannot say
}

// Router routes against the present state of a ledger.
type Router struct {
	Ledger *ledger.Ledger
	Groups *problem.Groups
	Mix    *pack.Mix
	Style  pack.Style

	Solves, Arcs int // so far

	graph  flow.Graph
	solver flow.Solver
}

// Route answers each demand. An error other than the context's is a fault of ours.
func (r *Router) Route(ctx context.Context, demands []Demand) ([]Route, error) {
	routes, layers := make([]Route, len(demands)), make([][]int, len(r.Mix.Layers))
	for i, d := range demands {
		if r.routable(d.Class) {
			layers[r.Mix.LayerOf(d.Class)] = append(layers[r.Mix.LayerOf(d.Class)], i)
		} else {
			routes[i].Accepted = d.Pods
		}
	}
	for i, members := range layers {
		if len(members) == 0 {
			continue
		}
		n := newNetwork(ctx, r, r.Mix.Layers[i].Lead, demands, members)
		solution, err := n.optimum(false)
		if errors.Is(err, flow.ErrInfeasible) {
			solution, err = n.optimum(true)
			if err == nil {
				n.accept(solution)
				solution, err = n.optimum(false)
			}
		}
		if err != nil {
			return nil, err
		}
		n.deal(solution, routes)
	}
	return routes, nil
}

// routable leaves out the classes whose best nodes depend on where other pending pods
// go: attraction is concave, which flow cannot express.
func (r *Router) routable(c *problem.Class) bool {
	pending := func(counter int32) bool {
		return slices.ContainsFunc(r.Ledger.Counters[counter].Adders, func(adder *problem.Class) bool { return r.Ledger.Left(adder) > 0 })
	}
	for i := range c.Rules {
		rule := &c.Rules[i]
		if rule.Kind == problem.Near && (r.Ledger.Founds(rule) && rule.Fine() || !rule.Self && pending(rule.Counter)) {
			return false
		}
	}
	follows := func(s problem.Soft) bool { return s.Attracts && pending(s.Counter) }
	return c.Nominated < 0 && (!r.Style.Serves(c) || !slices.ContainsFunc(c.WideSoft, follows) && !slices.ContainsFunc(c.LocalSoft, follows))
}
