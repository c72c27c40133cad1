package pack_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestAFillThatComesShortLeavesNoNodeThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		for _, c := range s.Batch {
			before, wanted := s.Placed(c), s.Left(c)
			placed := s.Picker.Fill(c, wanted, nil)
			if placed != s.Placed(c)-before || placed < wanted && len(s.Fitting(c)) > 0 {
				t.Fatalf("%v: filled %d of %d, and %v still fit", c.First.Key, placed, wanted, s.Fitting(c))
			}
		}
		s.Check(t)
	})
}

func TestAPolicyTakesANodeThatServesThePreferencesBest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Soft|testkit.Selectors|testkit.Taints|testkit.InterPod)
		for _, c := range s.Batch {
			costs := map[int32]int64{}
			for _, node := range s.Fitting(c) {
				costs[node] = c.Nodes.Cost(node) + s.SoftCost(c.WideSoft, node) + s.SoftCost(c.LocalSoft, node)
			}
			placed := s.Picker.Fill(c, 1, nil)
			if placed == 1 && s.Style != pack.Tight && costs[s.Node(c.Pods[0])] > slices.Min(slices.Collect(maps.Values(costs)))+ledger.MaxLoad {
				t.Fatalf("%v is on node %d, at the costs %v", c.First.Key, s.Node(c.Pods[0]), costs)
			}
		}
	})
}
