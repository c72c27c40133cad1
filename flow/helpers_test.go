package flow_test

import (
	"errors"
	"flag"
	"math/big"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/flow"
)

// TestMain seeds the properties and runs each 1,000 times, unless flags say otherwise.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	_ = flag.Set("rapid.checks", "1000")
	os.Exit(m.Run())
}

var algorithms = []flow.Algorithm{flow.Auto, flow.CostScaling, flow.NetworkSimplex}

// arc is from, to, lower bound, capacity and cost.
type arc [5]int64

func build(supply []int64, arcs ...arc) *flow.Graph {
	g := new(flow.Graph)
	for _, x := range supply {
		g.AddNode(x)
	}
	for _, e := range arcs {
		g.SetLower(g.AddArc(flow.Node(e[0]), flow.Node(e[1]), e[3], e[4]), e[2])
	}
	return g
}

// limits bounds a drawn graph.
type limits struct {
	nodes, arcs int
	room, cost  int64
	unlimited   bool
}

// draw returns a balanced graph. Its supplies come from a flow within the bounds,
// and are sometimes disturbed, which may make it infeasible.
func (l limits) draw(t *rapid.T) *flow.Graph {
	supply := make([]int64, rapid.IntRange(1, l.nodes).Draw(t, "nodes"))
	node := rapid.Int64Range(0, int64(len(supply)-1))
	ship := func(u, v, x int64) {
		supply[u] += x
		supply[v] -= x
	}
	arcs := make([]arc, rapid.IntRange(0, l.arcs).Draw(t, "arcs"))
	for i := range arcs {
		lower := rapid.SampledFrom([]int64{0, 0, 0, 0, 1, -2}).Draw(t, "lower")
		e := arc{
			node.Draw(t, "from"), node.Draw(t, "to"), lower,
			lower + rapid.Int64Range(0, l.room).Draw(t, "room"), rapid.Int64Range(-l.cost/4, l.cost).Draw(t, "cost"),
		}
		ship(e[0], e[1], rapid.Int64Range(e[2], e[3]).Draw(t, "flow"))
		if l.unlimited && lower >= 0 && e[4] >= 0 && rapid.IntRange(0, 7).Draw(t, "unlimited") == 7 {
			e[3] = flow.Unlimited
		}
		arcs[i] = e
	}
	if rapid.Bool().Draw(t, "disturb") {
		ship(node.Draw(t, "source"), node.Draw(t, "sink"), rapid.Int64Range(1, l.room).Draw(t, "extra"))
	}
	return build(supply, arcs...)
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// certify checks the proof that came with a result: the potentials or the cut.
func certify(t failer, g *flow.Graph, sol flow.Solution, err error) {
	t.Helper()
	if cut, ok := errors.AsType[*flow.InfeasibleError](err); ok {
		var excess int64
		for _, u := range cut.Nodes {
			excess += g.Supply(u)
		}
		for _, e := range g.Arcs() {
			_, from := slices.BinarySearch(cut.Nodes, e.From)
			_, to := slices.BinarySearch(cut.Nodes, e.To)
			if from && !to {
				excess -= e.Capacity
			} else if to && !from {
				excess += e.Lower
			}
		}
		if excess <= 0 || excess != cut.Excess {
			t.Fatalf("cut %v claims an excess of %d, and has %d", cut.Nodes, cut.Excess, excess)
		}
		return
	}
	if err == nil {
		err = flow.Check(g, sol.Flows(), sol.Potentials())
	}
	if err != nil {
		t.Fatalf("%v (%+v)", err, sol.Stats())
	}
	var cost, term big.Int
	for a, e := range g.Arcs() {
		cost.Add(&cost, term.Mul(big.NewInt(sol.Flow(a)), big.NewInt(e.Cost)))
	}
	if cost.Cmp(big.NewInt(sol.Cost())) != 0 {
		t.Fatalf("claimed cost %d, but the flow costs %v", sol.Cost(), &cost)
	}
}

// everyFlow calls visit with each node's net outflow, and the cost, for every
// assignment of flows within the bounds.
func everyFlow(g *flow.Graph, visit func(sent []int64, cost int64)) {
	sent := make([]int64, g.NumNodes())
	var assign func(a flow.Arc, cost int64)
	assign = func(a flow.Arc, cost int64) {
		if int(a) == g.NumArcs() {
			visit(sent, cost)
			return
		}
		e := g.Arc(a)
		for x := e.Lower; x <= e.Capacity; x++ {
			sent[e.From] += x
			sent[e.To] -= x
			assign(a+1, cost+x*e.Cost)
			sent[e.From] -= x
			sent[e.To] += x
		}
	}
	assign(0, 0)
}

func supplies(g *flow.Graph) []int64 {
	all := make([]int64, g.NumNodes())
	for u, x := range g.Nodes() {
		all[u] = x
	}
	return all
}
