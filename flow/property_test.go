package flow_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/flow"
)

var tiny = limits{nodes: 4, arcs: 6, room: 3, cost: 12}

func TestCostEqualsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := tiny.draw(t)
		supply, want := supplies(g), int64(math.MaxInt64)
		everyFlow(g, func(sent []int64, cost int64) {
			if slices.Equal(sent, supply) {
				want = min(want, cost)
			}
		})
		for _, algorithm := range algorithms {
			sol, err := (&flow.Solver{Algorithm: algorithm}).Solve(context.Background(), g)
			certify(t, g, sol, err)
			if (err != nil) != (want == math.MaxInt64) || err == nil && sol.Cost() != want {
				t.Fatalf("%v: got %d, %v; want %d", algorithm, sol.Cost(), err, want)
			}
		}
	})
}

// linearProgram minimises over each arc's flow above its lower bound, its slack, and
// each node's shortfall. Shortfalls give the matrix full rank, and cost too much to use.
func linearProgram(g *flow.Graph) (float64, error) {
	n, m := g.NumNodes(), g.NumArcs()
	a, b, c := mat.NewDense(n+m, 2*m+n, nil), make([]float64, n+m), make([]float64, 2*m+n)
	var fixed float64
	for u, supply := range g.Nodes() {
		b[u] = float64(supply)
	}
	basis := make([]int, 0, n+m)
	for j, e := range g.Arcs() {
		j, lower := int(j), float64(e.Lower)
		if e.From != e.To {
			a.Set(int(e.From), j, 1)
			a.Set(int(e.To), j, -1)
		}
		b[e.From] -= lower
		b[e.To] += lower
		a.Set(n+j, j, 1)
		a.Set(n+j, m+j, 1)
		b[n+j], c[j] = float64(e.Capacity)-lower, float64(e.Cost)
		fixed += lower * c[j]
		basis = append(basis, m+j)
	}
	for u := range n {
		a.Set(u, 2*m+u, math.Copysign(1, b[u]))
		c[2*m+u] = 1000
		basis = append(basis, 2*m+u)
	}
	cost, _, err := lp.Simplex(c, a, b, 1e-9, basis)
	return cost + fixed, err
}

func TestCostEqualsLinearProgram(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := limits{nodes: 6, arcs: 10, room: 50, cost: 20}.draw(t)
		sol, err := new(flow.Solver).Solve(context.Background(), g)
		certify(t, g, sol, err)
		if err != nil || g.NumArcs() == 0 {
			return
		}
		if want, err := linearProgram(g); err != nil || math.Abs(want-float64(sol.Cost())) > 1e-6 {
			t.Fatalf("got %d, and gonum %v, %v", sol.Cost(), want, err)
		}
	})
}

func TestAlgorithmsAgree(t *testing.T) {
	scaling, simplex := &flow.Solver{Algorithm: flow.CostScaling}, &flow.Solver{Algorithm: flow.NetworkSimplex}
	rapid.Check(t, func(t *rapid.T) {
		g := rapid.SampledFrom([]limits{
			{nodes: 30, arcs: 150, room: 1, cost: 3},
			{nodes: 40, arcs: 200, room: 100, cost: 10000, unlimited: true},
			{nodes: 12, arcs: 40, room: 2, cost: 1 << 54},
			{nodes: 12, arcs: 40, room: 1 << 54, cost: 4, unlimited: true},
		}).Draw(t, "limits").draw(t)
		a, errA := scaling.Solve(context.Background(), g)
		certify(t, g, a, errA)
		b, errB := simplex.Solve(context.Background(), g)
		certify(t, g, b, errB)
		if a.Cost() != b.Cost() || (errA == nil) != (errB == nil) {
			t.Fatalf("cost scaling got %d, %v; simplex %d, %v", a.Cost(), errA, b.Cost(), errB)
		}
		for used, sol := range map[*flow.Solver]flow.Solution{scaling: a, simplex: b} {
			fresh, _ := (&flow.Solver{Algorithm: used.Algorithm}).Solve(context.Background(), g)
			if !slices.Equal(fresh.Flows(), sol.Flows()) {
				t.Fatalf("%v: a used solver differs from a new one:\n%s", used.Algorithm, cmp.Diff(fresh.Flows(), sol.Flows()))
			}
		}
	})
}

func TestExtremeNumbersAreRightOrRefused(t *testing.T) {
	extreme := rapid.SampledFrom([]int64{
		0, 0, 1, -1, 3, 1 << 31, 1 << 55, -1 << 55, 1 << 58, 1 << 60, -1 << 60, 1 << 62, -1 << 62, math.MaxInt64, math.MinInt64,
	})
	rapid.Check(t, func(t *rapid.T) {
		s := flow.Solver{Algorithm: rapid.SampledFrom(algorithms).Draw(t, "algorithm")}
		g := build([]int64{0, 0, 0}, arc{0, 1, 0, 9, 1}, arc{1, 2, 0, 9, 1}, arc{2, 0, 0, 9, 1}, arc{0, 2, 0, 9, 1}, arc{1, 1, 0, 9, 1})
		for range 12 {
			a, x := flow.Arc(rapid.IntRange(0, 4).Draw(t, "arc")), extreme.Draw(t, "x")
			switch rapid.IntRange(0, 3).Draw(t, "edit") {
			case 0:
				g.SetCapacity(a, max(x, g.Arc(a).Lower))
			case 1:
				g.SetCost(a, x)
			case 2:
				g.SetLower(a, min(x, g.Arc(a).Capacity))
			case 3:
				x = max(x, -math.MaxInt64)
				g.SetSupply(0, x)
				g.SetSupply(2, -x)
			}
			if sol, err := s.Resolve(context.Background(), g); !errors.Is(err, flow.ErrOverflow) {
				certify(t, g, sol, err)
			}
		}
	})
}

func TestMaxFlowEqualsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := tiny.draw(t)
		for u := range g.Nodes() {
			g.SetSupply(u, rapid.SampledFrom([]int64{0, 1, -1, 4, -4, flow.Unlimited, -flow.Unlimited}).Draw(t, "supply"))
		}
		wantShipped, wantCost := int64(-1), int64(0)
		everyFlow(g, func(sent []int64, cost int64) {
			var shipped int64
			for u, limit := range g.Nodes() {
				if sent[u] < min(limit, 0) || sent[u] > max(limit, 0) {
					return
				}
				shipped += max(sent[u], 0)
			}
			if shipped > wantShipped || shipped == wantShipped && cost < wantCost {
				wantShipped, wantCost = shipped, cost
			}
		})
		s := flow.Solver{Algorithm: rapid.SampledFrom(algorithms).Draw(t, "algorithm")}
		sol, shipped, err := s.SolveMaxFlow(context.Background(), g)
		if wantShipped < 0 && errors.Is(err, flow.ErrInfeasible) {
			return
		}
		if err != nil || shipped != wantShipped || sol.Cost() != wantCost {
			t.Fatalf("shipped %d at %d, %v; want %d at %d", shipped, sol.Cost(), err, wantShipped, wantCost)
		}
		sent := make([]int64, g.NumNodes())
		for a, e := range g.Arcs() {
			sent[e.From] += sol.Flow(a)
			sent[e.To] -= sol.Flow(a)
		}
		for u, x := range sent {
			g.SetSupply(flow.Node(u), x)
		}
		certify(t, g, sol, nil)
	})
}

func TestDecomposeAddsUpToTheFlow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := limits{nodes: 8, arcs: 25, room: 9, cost: 1}.draw(t)
		flows, sent := make([]int64, g.NumArcs()), make([]int64, g.NumNodes())
		for a, e := range g.Arcs() {
			flows[a] = rapid.Int64Range(e.Lower, e.Capacity).Draw(t, "flow")
			sent[e.From] += flows[a]
			sent[e.To] -= flows[a]
		}
		paths, err := flow.Decompose(g, flows)
		if err != nil || len(paths) > g.NumNodes()+g.NumArcs() {
			t.Fatalf("%d paths, %v", len(paths), err)
		}
		sum := make([]int64, len(flows))
		for _, p := range paths {
			first, last := p.Nodes[0], p.Nodes[len(p.Arcs)]
			distinct := slices.Compact(slices.Sorted(slices.Values(p.Nodes[1:])))
			if p.Amount <= 0 || len(distinct) != len(p.Arcs) || first != last && (sent[first] <= 0 || sent[last] >= 0) {
				t.Fatalf("bad path %+v", p)
			}
			for i, a := range p.Arcs {
				e, x := g.Arc(a), p.Amount
				if flows[a] < 0 {
					e.From, e.To, x = e.To, e.From, -x
				}
				sum[a] += x
				if e.From != p.Nodes[i] || e.To != p.Nodes[i+1] {
					t.Fatalf("path %+v breaks at arc %d", p, a)
				}
			}
		}
		if !slices.Equal(flows, sum) {
			t.Fatalf("sum of paths (-want +got):\n%s", cmp.Diff(flows, sum))
		}
	})
}
