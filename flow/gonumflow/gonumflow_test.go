package gonumflow_test

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/path"
	"gonum.org/v1/gonum/graph/simple"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/flow/gonumflow"
)

// Three units go from node 10 to node 30 over edges that each carry two.
func Example() {
	roads := simple.NewWeightedDirectedGraph(0, 0)
	roads.SetWeightedEdge(simple.WeightedEdge{F: simple.Node(10), T: simple.Node(20), W: 1})
	roads.SetWeightedEdge(simple.WeightedEdge{F: simple.Node(20), T: simple.Node(30), W: 1})
	roads.SetWeightedEdge(simple.WeightedEdge{F: simple.Node(10), T: simple.Node(30), W: 5})
	supply := map[int64]int64{10: 3, 30: -3}

	p := gonumflow.FromGraph(roads,
		func(n graph.Node) int64 { return supply[n.ID()] },
		func(e graph.Edge) gonumflow.Terms {
			return gonumflow.Terms{Capacity: 2, Cost: int64(e.(graph.WeightedEdge).Weight())}
		})
	var s flow.Solver
	sol, err := s.Solve(context.Background(), p.Graph)
	if err != nil {
		fmt.Println(err)
		return
	}
	for a, e := range p.Edges {
		fmt.Println(e.From(), "->", e.To(), "carries", sol.Flow(flow.Arc(a)))
	}
	// Output:
	// 10 -> 20 carries 2
	// 10 -> 30 carries 1
	// 20 -> 30 carries 2
}

func sample() *flow.Graph {
	g := new(flow.Graph)
	u, v := g.AddNode(2), g.AddNode(-2)
	g.AddNode(0)
	g.AddArc(u, v, flow.Unlimited, 3)
	g.AddArc(u, v, 1, 8)
	g.SetLower(g.AddArc(v, v, 4, 1), 1)
	return g
}

func TestThereAndBack(t *testing.T) {
	g := sample()
	back := gonumflow.FromMultigraph(gonumflow.ToMultigraph(g, flow.Solution{}),
		func(n graph.Node) int64 { return n.(gonumflow.Node).Supply },
		func(l graph.Line) gonumflow.Terms { return l.(gonumflow.Line).Terms }).Graph
	if diff := cmp.Diff(maps.Collect(g.Arcs()), maps.Collect(back.Arcs())); diff != "" {
		t.Errorf("arcs (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(maps.Collect(g.Nodes()), maps.Collect(back.Nodes())); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
}

func TestShortestPathsUseTheCheapestLine(t *testing.T) {
	g := gonumflow.ToMultigraph(sample(), flow.Solution{})
	if got := path.DijkstraFrom(g.Node(0), g).WeightTo(1); got != 3 {
		t.Errorf("got %v, want 3", got)
	}
}

func TestDOT(t *testing.T) {
	g := sample()
	sol, err := new(flow.Solver).Solve(t.Context(), g)
	if err != nil {
		t.Fatal(err)
	}
	got, err := gonumflow.DOT(g, sol)
	want := `digraph flow {
	// Node definitions.
	0 [label="0: +2"];
	1 [label="1: -2"];
	2;

	// Edge definitions.
	0 -> 1 [
		label="2/∞ at 3"
		style=bold
	];
	0 -> 1 [label="0/1 at 8"];
	1 -> 1 [
		label="1/1..4 at 1"
		style=bold
	];
}`
	if diff := cmp.Diff(want, string(got)); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}
