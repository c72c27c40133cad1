package solve_test

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestNoClassThatTheScreenSetsAsideCouldBePlaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		infeasible := solve.Screen(t.Context(), s.Index)
		s.Scatter(t)
		s.Scatter(t)
		for _, c := range s.Batch {
			if infeasible[c.ID] && int(s.Placed(c))+len(s.Fitting(c)) > 0 {
				t.Fatalf("%v fits", c.First.Key)
			}
		}
	})
}

func TestEveryPodIsCreditedToOneStage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		o := solve.Solve(t.Context(), s.Problem, solve.Options{NoFlow: rapid.Bool().Draw(t, "no flow"), NoRepair: rapid.Bool().Draw(t, "no repair")})
		if c := o.Credit; min(c.Flow, c.Greedy, c.Gangs, c.Repair, c.Preemption) < 0 || c.Flow+c.Greedy+c.Gangs+c.Repair+c.Preemption != len(o.Order()) {
			t.Fatalf("%d pods, but the credit %+v", len(o.Order()), c)
		}
	})
}
