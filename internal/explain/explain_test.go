package explain_test

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestEveryNodeThatDoesNotFitIsCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		s.Scatter(t)
		for _, c := range s.Batch {
			// A node counts once for each resource that it lacks, and otherwise once.
			e, least, most := explain.Class(s.Index, c, nil), 0, 0
			others := 0
			for _, r := range e.Rejections {
				if r.Cause == model.CauseResource {
					least, most = max(least, r.Nodes), most+r.Nodes
				} else {
					others += r.Nodes
				}
			}
			if short := len(s.Nodes) - len(s.Fitting(c)) - others; short < least || short > most || (e.Nearest != "") != (most > 0) {
				t.Fatalf("%v fits %v, but %+v", c.First.Key, s.Fitting(c), e)
			}
		}
	})
}
