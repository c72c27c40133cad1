package flow_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/flowgen"
)

func family(t testing.TB, name string) flowgen.Family {
	t.Helper()
	all := flowgen.Families()
	return all[slices.IndexFunc(all, func(f flowgen.Family) bool { return f.Name == name })]
}

func TestSolve(t *testing.T) {
	const most = flow.Unlimited
	for _, c := range []struct {
		name string
		g    *flow.Graph
		cost int64
		err  error
	}{
		{name: "empty", g: new(flow.Graph)},
		{name: "no arcs", g: build([]int64{0})},
		{name: "negative cycle fills", g: build([]int64{0, 0}, arc{0, 1, 0, 5, -3}, arc{1, 0, 0, 4, 1}), cost: -8},
		{name: "self-loops", g: build([]int64{0}, arc{0, 0, 0, 4, -2}, arc{0, 0, 1, 5, 3}), cost: -5},
		{name: "flow against an arc", g: build([]int64{2, -2}, arc{1, 0, -3, 5, -1}), cost: 2},
		{name: "unlimited arcs", g: build([]int64{5, 0, -5}, arc{0, 1, 0, most, 1}, arc{0, 1, 0, most, 2}, arc{1, 2, 0, most, 1}), cost: 10},
		{name: "unlimited negative arcs", g: build([]int64{5, 0, -5}, arc{0, 1, 0, most, -1}, arc{1, 2, 0, most, -1}), cost: -10},
		{name: "costs that floats confuse", g: build([]int64{1, -1}, arc{0, 1, 0, 1, 1<<55 + 1}, arc{0, 1, 0, 1, 1 << 55}), cost: 1 << 55},
		{name: "terms overflow but not their sum", g: build([]int64{1 << 40, 0, -1 << 40}, arc{0, 1, 0, 1 << 40, 1 << 40}, arc{1, 2, 0, 1 << 40, 1 - 1<<40}), cost: 1 << 40},
		{name: "too narrow", g: build([]int64{5, -5}, arc{0, 1, 0, 4, 1}), err: flow.ErrInfeasible},
		{name: "disconnected", g: build([]int64{1, -1}), err: flow.ErrInfeasible},
		{name: "lower bound with no way back", g: build([]int64{0, 0}, arc{0, 1, 1, 4, 1}), err: flow.ErrInfeasible},
		{name: "spare supply", g: build([]int64{2, -1}, arc{0, 1, 0, 4, 1}), err: flow.ErrUnbalanced},
		{name: "supplies that wrap to zero", g: build([]int64{most, most, 2}), err: flow.ErrUnbalanced},
		{name: "total too large", g: build([]int64{4e9, -4e9}, arc{0, 1, 0, 4e9, 3e9}), err: flow.ErrOverflow},
		{name: "unlimited negative cycle", g: build([]int64{0, 0}, arc{0, 1, 0, most, -3}, arc{1, 0, 0, most, 1}), err: flow.ErrOverflow},
		{name: "cost too large", g: build([]int64{0, 0}, arc{0, 1, 0, 1, math.MinInt64}), err: flow.ErrOverflow},
		{name: "bounds too far apart", g: build([]int64{0, 0}, arc{0, 1, -1, most, 0}), err: flow.ErrOverflow},
		{name: "negative capacity", g: build([]int64{0, 0}, arc{0, 1, 0, -1, 0}), err: flow.ErrInvalid},
		{name: "missing node", g: build([]int64{0}, arc{0, 1, 0, 1, 0}), err: flow.ErrInvalid},
		{name: "nil", err: flow.ErrInvalid},
	} {
		for _, algorithm := range algorithms {
			t.Run(c.name+"/"+algorithm.String(), func(t *testing.T) {
				sol, err := (&flow.Solver{Algorithm: algorithm}).Solve(t.Context(), c.g)
				if !errors.Is(err, c.err) || sol.Cost() != c.cost {
					t.Fatalf("got %d, %v; want %d, %v", sol.Cost(), err, c.cost, c.err)
				}
				if err == nil || errors.Is(err, flow.ErrInfeasible) {
					certify(t, c.g, sol, err)
				}
				if err != nil && len(sol.Flows()) > 0 {
					t.Errorf("a failed solve has flows %v", sol.Flows())
				}
			})
		}
	}
}

func TestBadEditsAreReported(t *testing.T) {
	for name, edit := range map[string]func(*flow.Graph){
		"supply":       func(g *flow.Graph) { g.SetSupply(-1, 0) },
		"capacity":     func(g *flow.Graph) { g.SetCapacity(1, 0) },
		"lower":        func(g *flow.Graph) { g.SetLower(1, 0) },
		"removed arc":  func(g *flow.Graph) { g.RemoveArc(0); g.SetCost(0, 1) },
		"removed node": func(g *flow.Graph) { g.RemoveNode(1); g.RemoveNode(1) },
		"its arc":      func(g *flow.Graph) { g.RemoveNode(1); g.RemoveArc(0) },
	} {
		g := build(make([]int64, 20), arc{0, 1, 0, 1, 1})
		edit(g)
		if _, err := new(flow.Solver).Solve(t.Context(), g); !errors.Is(err, flow.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
		g.Reset()
		if g.Err() != nil {
			t.Errorf("%s: after Reset, got %v", name, g.Err())
		}
	}
}

func TestFamilies(t *testing.T) {
	for _, f := range flowgen.Families() {
		g := f.Graph(f.Size/50, 1)
		for _, algorithm := range algorithms {
			t.Run(f.Name+"/"+algorithm.String(), func(t *testing.T) {
				s := flow.Solver{Algorithm: algorithm}
				sol, err := s.Solve(t.Context(), g)
				certify(t, g, sol, err)
				if err != nil || algorithm != flow.Auto && sol.Stats().Algorithm != algorithm {
					t.Errorf("got %+v, %v", sol.Stats(), err)
				}
				if n := testing.AllocsPerRun(1, func() { _, _ = s.Solve(t.Context(), g) }); n != 0 {
					t.Errorf("solving again made %v allocations", n)
				}
			})
		}
	}
}

func TestMemoryPerArc(t *testing.T) {
	for _, name := range []string{"grid", "quincy"} { // the fewest arcs to a node
		g := family(t, name).Graph(1000, 1)
		for _, algorithm := range algorithms[1:] {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := (&flow.Solver{Algorithm: algorithm}).Solve(t.Context(), g)
			runtime.ReadMemStats(&after)
			if perArc := (after.TotalAlloc - before.TotalAlloc) / uint64(g.NumArcs()); err != nil || perArc > 100 {
				t.Errorf("%s, %v: %d bytes an arc, %v", name, algorithm, perArc, err)
			}
		}
	}
}

// countdown is cancelled once it has been polled a number of times.
type countdown struct {
	context.Context
	polls int
}

func (c *countdown) Err() error {
	c.polls--
	if c.polls < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancelAtEveryPoll(t *testing.T) {
	for _, algorithm := range algorithms[1:] {
		g := family(t, "quincy").Graph(60, 1)
		churn := flowgen.NewChurn(g, 1)
		s := flow.Solver{Algorithm: algorithm}
		for name, solve := range map[string]func(context.Context, *flow.Graph) (flow.Solution, error){"Solve": s.Solve, "Resolve": s.Resolve} {
			for polls := 0; ; polls++ {
				sol, err := s.Resolve(t.Context(), g) // the solver survives a cancellation
				certify(t, g, sol, err)
				churn.Replace(20)
				ctx := &countdown{t.Context(), polls}
				sol, err = solve(ctx, g)
				if err == nil {
					if want := sol.Stats().Steps / (1 << 15); int64(polls) <= want {
						t.Errorf("%v, %s: %d polls in %d steps", algorithm, name, polls, sol.Stats().Steps)
					}
					break
				}
				if !errors.Is(err, context.Canceled) || ctx.polls < -2 {
					t.Fatalf("%v, %s: got %v, %d polls after cancellation", algorithm, name, err, -ctx.polls)
				}
			}
		}
	}
}

// The rows of the source and the sink are longer than the steps between two polls.
func TestCancelInLongPasses(t *testing.T) {
	const n = 20000
	g := build([]int64{n + 1, -n - 1}) // one unit too many
	for i := range int64(n) {
		u := g.AddNode(0)
		g.AddArc(0, u, 1, i%7)
		g.AddArc(u, 1, 1, 0)
	}
	s := flow.Solver{Algorithm: flow.CostScaling}
	for polls := 0; ; polls += 1 + polls/8 {
		ctx := &countdown{t.Context(), polls}
		_, err := s.Solve(ctx, g)
		if ctx.polls < 0 && (!errors.Is(err, context.Canceled) || ctx.polls < -2) {
			t.Fatalf("Solve: got %v, %d polls after cancellation", err, -ctx.polls)
		}
		ctx.polls = polls
		_, shipped, err := s.SolveMaxFlow(ctx, g)
		if err == nil && shipped == n && ctx.polls >= 0 {
			break
		}
		if !errors.Is(err, context.Canceled) || ctx.polls < -2 {
			t.Fatalf("SolveMaxFlow: got %d, %v, %d polls after cancellation", shipped, err, -ctx.polls)
		}
	}
}

func TestStaleSolutionPanics(t *testing.T) {
	var s flow.Solver
	old, _ := s.Solve(t.Context(), build([]int64{1, -1}, arc{0, 1, 0, 1, 1}))
	_, _ = s.Solve(t.Context(), build([]int64{2, -2}, arc{0, 1, 0, 1, 1}))
	defer func() {
		if recover() == nil {
			t.Error("read a flow of the failed solve")
		}
	}()
	old.Flow(0)
}

func TestCheckRejects(t *testing.T) {
	g := build([]int64{3, -3}, arc{0, 1, 0, 2, 1}, arc{0, 1, 0, 3, 5})
	for _, c := range []struct {
		flows, potentials []int64
		want              string
	}{
		{[]int64{2}, []int64{0, 5}, "1 flows"},
		{[]int64{3, 0}, []int64{0, 5}, "arc 0 carries 3, outside"},
		{[]int64{2, 0}, []int64{0, 5}, "node 0 sends 2"},
		{[]int64{1, 2}, []int64{0, 5}, "arc 0 carries 1 at reduced cost -4"},
		{[]int64{2, 1}, []int64{0, 1}, "arc 1 carries 1 at reduced cost 4"},
		{[]int64{2, 1}, []int64{math.MaxInt64, math.MinInt64 + 4}, "reduced cost 18446744073709551612"},
	} {
		if err := flow.Check(g, c.flows, c.potentials); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v, %v: got %v, want %q", c.flows, c.potentials, err, c.want)
		}
	}
}

// A line is the worst case of both the simplex and a first-in, first-out queue.
func TestWorkOnALineIsLinear(t *testing.T) {
	const n = 20000
	g := build(slices.Repeat([]int64{1}, n))
	g.SetSupply(n-1, 1-n)
	for u := range flow.Node(n - 1) {
		g.AddArc(u, u+1, flow.Unlimited, int64(u)*7919%1000)
	}
	for algorithm, most := range map[flow.Algorithm]int64{flow.CostScaling: 1000 * n, flow.Auto: 5000 * n} {
		sol, err := (&flow.Solver{Algorithm: algorithm}).Solve(t.Context(), g)
		certify(t, g, sol, err)
		if got := sol.Stats(); got.Steps > most || got.Algorithm != flow.CostScaling {
			t.Errorf("%v: got %+v, want cost scaling within %d steps", algorithm, got, most)
		}
	}
}
