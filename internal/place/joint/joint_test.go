package joint_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestAGoalIsMetOrNothingChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Gangs|testkit.GangTopology|testkit.InterPod|testkit.Resources)
		for _, g := range s.Gangs {
			before, size := s.State(), s.Size()
			met := s.Placer.Place(joint.ForGang(s.Problem, g))
			if met && s.Size()-size < g.Need {
				t.Fatalf("%v got %d of the %d that it needs", g.Key, s.Size()-size, g.Need)
			}
			if diff := cmp.Diff(before, s.State()); !met && diff != "" {
				t.Fatalf("%v failed, but (-before +after):\n%s", g.Key, diff)
			}
		}
		s.Check(t)
	})
}
