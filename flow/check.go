package flow

import (
	"fmt"
	"math/big"
)

// Check returns nil if flows, indexed by arc, is a flow of least cost in g and
// potentials, indexed by node, prove it. Otherwise it names the first arc or node
// that breaks a bound, conservation or complementary slackness.
//
// It shares no code with the solvers, uses unbounded integers, and takes linear time.
func Check(g *Graph, flows, potentials []int64) error {
	if err := g.Err(); err != nil {
		return err
	}
	if len(flows) != g.NumArcs() || len(potentials) != g.NumNodes() {
		return fmt.Errorf("flow: %d flows and %d potentials for %d arcs and %d nodes",
			len(flows), len(potentials), g.NumArcs(), g.NumNodes())
	}
	var reduced, term big.Int
	sent := make([]big.Int, g.NumNodes())
	for a, x := range flows {
		e := g.Arc(Arc(a))
		if x < e.Lower || x > e.Capacity {
			return fmt.Errorf("flow: arc %d carries %d, outside its bounds %d and %d", a, x, e.Lower, e.Capacity)
		}
		if !g.HasArc(Arc(a)) {
			continue
		}
		sent[e.From].Add(&sent[e.From], term.SetInt64(x))
		sent[e.To].Sub(&sent[e.To], &term)

		reduced.SetInt64(e.Cost)
		reduced.Add(&reduced, term.SetInt64(potentials[e.From]))
		reduced.Sub(&reduced, term.SetInt64(potentials[e.To]))
		if reduced.Sign() > 0 && x > e.Lower || reduced.Sign() < 0 && x < e.Capacity {
			return fmt.Errorf("flow: arc %d carries %d at reduced cost %v, so the flow is not proved optimal", a, x, &reduced)
		}
	}
	for u, supply := range g.Nodes() {
		if sent[u].Cmp(term.SetInt64(supply)) != 0 {
			return fmt.Errorf("flow: node %d sends %v but has supply %d", u, &sent[u], supply)
		}
	}
	return nil
}
