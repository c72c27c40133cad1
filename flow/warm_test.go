package flow_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/flowgen"
)

// editor applies drawn edits to a graph and to a plain model of its arcs. Node 0
// is never removed. It balances the supplies, and has dear arcs to and from each
// new node, so that most graphs are feasible.
type editor struct {
	g    *flow.Graph
	arcs map[flow.Arc]flow.ArcSpec
}

func (e *editor) addArc(from, to flow.Node, capacity, cost int64) {
	e.arcs[e.g.AddArc(from, to, capacity, cost)] = flow.ArcSpec{From: from, To: to, Capacity: capacity, Cost: cost}
}

func (e *editor) edit(t *rapid.T) {
	g := e.g
	node := rapid.SampledFrom(slices.Sorted(maps.Keys(maps.Collect(g.Nodes()))))
	small, cost := rapid.Int64Range(-3, 3), rapid.Int64Range(-4, 15)
	kind := rapid.IntRange(0, 9).Draw(t, "edit")
	switch u := node.Draw(t, "node"); {
	case kind <= 1:
		e.addArc(u, node.Draw(t, "to"), rapid.Int64Range(0, 5).Draw(t, "capacity"), cost.Draw(t, "cost"))
	case kind == 2:
		x := small.Draw(t, "supply")
		u = g.AddNode(x)
		g.SetSupply(0, g.Supply(0)-x)
		e.addArc(u, 0, 50, 40)
		e.addArc(0, u, 50, 40)
	case kind == 3 && u != 0:
		g.SetSupply(0, g.Supply(0)+g.Supply(u))
		g.RemoveNode(u)
		maps.DeleteFunc(e.arcs, func(_ flow.Arc, s flow.ArcSpec) bool { return s.From == u || s.To == u })
	case kind == 4:
		x := small.Draw(t, "supply")
		g.SetSupply(u, g.Supply(u)+x)
		g.SetSupply(0, g.Supply(0)-x)
	case len(e.arcs) > 0:
		a := rapid.SampledFrom(slices.Sorted(maps.Keys(e.arcs))).Draw(t, "arc")
		s := e.arcs[a]
		switch kind {
		case 5:
			g.RemoveArc(a)
			delete(e.arcs, a)
			return
		case 6:
			s.Capacity = s.Lower + rapid.Int64Range(0, 5).Draw(t, "room")
			g.SetCapacity(a, s.Capacity)
		case 7:
			s.Lower = min(s.Capacity, small.Draw(t, "lower"))
			g.SetLower(a, s.Lower)
		default:
			s.Cost = cost.Draw(t, "cost")
			g.SetCost(a, s.Cost)
		}
		e.arcs[a] = s
	}
}

func TestResolveEqualsSolveAfterAnyEdits(t *testing.T) {
	warm, solved := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		e := editor{g: build([]int64{0}), arcs: map[flow.Arc]flow.ArcSpec{}}
		for range rapid.IntRange(0, 20).Draw(t, "nodes") {
			u := e.g.AddNode(0)
			e.addArc(u, 0, 50, 40)
			e.addArc(0, u, 50, 40)
		}
		s := flow.Solver{Algorithm: rapid.SampledFrom(algorithms).Draw(t, "algorithm")}
		for range 8 {
			for range rapid.IntRange(0, 16).Draw(t, "edits") {
				e.edit(t)
			}
			if got := maps.Collect(e.g.Arcs()); !maps.Equal(e.arcs, got) {
				t.Fatalf("arcs (-want +got):\n%s", cmp.Diff(e.arcs, got))
			}
			got, err := s.Resolve(context.Background(), e.g)
			certify(t, e.g, got, err)
			want, wantErr := new(flow.Solver).Solve(context.Background(), e.g)
			if got.Cost() != want.Cost() || (err == nil) != (wantErr == nil) {
				t.Fatalf("got %d, %v; from scratch %d, %v", got.Cost(), err, want.Cost(), wantErr)
			}
			if err == nil {
				solved++
			}
			if got.Stats().Warm {
				warm++
			}
		}
	})
	if warm < solved*2/3 {
		t.Errorf("only %d of %d solutions came from a warm start", warm, solved)
	}
}

func TestResolveOfAnUnrelatedGraph(t *testing.T) {
	var (
		s flow.Solver
		g flow.Graph // the same address each time
	)
	rapid.Check(t, func(t *rapid.T) {
		g = *limits{nodes: 10, arcs: 30, room: 9, cost: 30}.draw(t)
		sol, err := s.Resolve(context.Background(), &g)
		certify(t, &g, sol, err)
	})
}

func TestResolveWorksInProportionToTheChange(t *testing.T) {
	g := family(t, "quincy").Graph(1000, 1)
	var s flow.Solver
	cold, err := s.Solve(t.Context(), g)
	certify(t, g, cold, err)
	churn := flowgen.NewChurn(g, 1)
	for range 15 { // enough for node and arc numbers to be reused
		churn.Replace(1)
		sol, err := s.Resolve(t.Context(), g)
		certify(t, g, sol, err)
		if got := sol.Stats(); !got.Warm || got.Steps > cold.Stats().Steps/10 {
			t.Fatalf("got %+v after a cold solve of %d steps", got, cold.Stats().Steps)
		}
	}
}

func TestResolveStartsAgainWhenEverythingChanges(t *testing.T) {
	g := family(t, "torus").Graph(1000, 1)
	var s flow.Solver
	sol, err := s.Solve(t.Context(), g)
	certify(t, g, sol, err)
	for a, e := range g.Arcs() {
		g.SetCost(a, 10000-e.Cost)
	}
	sol, err = s.Resolve(t.Context(), g)
	certify(t, g, sol, err)
	if sol.Stats().Warm {
		t.Errorf("got %+v, want a cold solve", sol.Stats())
	}
}

func TestRemovedNumbersAreReused(t *testing.T) {
	g := build(make([]int64, 100))
	for range 10000 {
		u := g.AddNode(0)
		g.AddArc(u, 0, 1, 1)
		g.RemoveNode(u)
	}
	if g.NumNodes() > 120 || g.NumArcs() > 20 || g.Err() != nil {
		t.Errorf("%d node and %d arc numbers in use, %v", g.NumNodes(), g.NumArcs(), g.Err())
	}
}
