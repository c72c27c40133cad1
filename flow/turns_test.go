package flow_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/flowgen"
)

func TestAutoChoosesByProgress(t *testing.T) {
	for _, c := range []struct {
		family string
		size   int
		want   flow.Algorithm
	}{
		{"inventory", 120, flow.NetworkSimplex},
		{"lots", 60000, flow.NetworkSimplex},
		{"transport", 600, flow.NetworkSimplex},
		{"quincy", 1000, flow.CostScaling},
		{"torus", 3000, flow.CostScaling},
		{"line", 10000, flow.CostScaling},
	} {
		g := family(t, c.family).Graph(c.size, 1)
		sol, err := new(flow.Solver).Solve(t.Context(), g)
		certify(t, g, sol, err)
		if got := sol.Stats().Algorithm; got != c.want {
			t.Errorf("%s: got %v, want %v", c.family, got, c.want)
		}
	}
}

func TestStallsEnd(t *testing.T) {
	for name, size := range map[string]int{
		"segment": 40000, // a few far excesses could use up the relabels between global updates
		"assign":  12000, // the simplex could forecast a short finish for ever
	} {
		g := family(t, name).Graph(size, 4)
		sol, err := new(flow.Solver).Solve(t.Context(), g)
		certify(t, g, sol, err)
		if perArc := sol.Stats().Steps / int64(g.NumArcs()); perArc > 200 {
			t.Errorf("%s: %d steps an arc", name, perArc)
		}
	}
}

// disturb makes a few edits of every kind, which may leave g infeasible.
func disturb(g *flow.Graph, r *rand.Rand) {
	for range 3 {
		u, v, a := flow.Node(r.IntN(g.NumNodes())), flow.Node(r.IntN(g.NumNodes())), flow.Arc(r.IntN(g.NumArcs()))
		if !g.HasNode(u) || !g.HasNode(v) || !g.HasArc(a) || u == v {
			continue
		}
		switch x := r.Int64N(1 << r.IntN(12)); r.IntN(6) {
		case 0:
			g.SetSupply(u, g.Supply(u)+x)
			g.SetSupply(v, g.Supply(v)-x)
		case 1:
			g.SetSupply(v, g.Supply(v)+g.Supply(u))
			g.RemoveNode(u)
		case 2:
			g.SetLower(a, min(x-3, g.Arc(a).Capacity))
		case 3:
			g.AddArc(u, u, x, r.Int64N(3)-1)
		case 4:
			g.AddArc(u, v, x, -r.Int64N(1<<r.IntN(30)))
		case 5:
			g.RemoveArc(a)
		}
	}
}

// The graphs of the properties are too small for the algorithms to take turns.
func TestDisturbedFamilies(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, f := range flowgen.Families() {
		g := f.Graph(f.Size/20, r.Uint64())
		for _, algorithm := range algorithms[:2] {
			s := flow.Solver{Algorithm: algorithm}
			for range 2 {
				disturb(g, r)
				sol, err := s.Resolve(t.Context(), g)
				certify(t, g, sol, err)
			}
			used, _ := s.Solve(t.Context(), g)
			fresh, _ := (&flow.Solver{Algorithm: algorithm}).Solve(t.Context(), g)
			if !slices.Equal(used.Flows(), fresh.Flows()) || used.Stats() != fresh.Stats() {
				t.Errorf("%s, %v: a used solver differs from a new one", f.Name, algorithm)
			}
		}
	}
}
