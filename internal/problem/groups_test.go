package problem_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestTheNodesOfAGroupDifferOnlyLocally(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		s.Scatter(t)
		for _, c := range s.Batch {
			view := func(node int32) [3]int64 {
				if !c.Nodes.Allowed.Has(int(node)) || s.Broken(c.Wide, node) != nil {
					return [3]int64{}
				}
				return [3]int64{1, c.Nodes.Cost(node), s.SoftCost(c.WideSoft, node)}
			}
			for node, group := range s.Groups.Of {
				if diff := cmp.Diff(view(s.Groups.Nodes[group][0]), view(int32(node))); diff != "" {
					t.Fatalf("%v on node %d (-first of its group +it):\n%s", c.First.Key, node, diff)
				}
			}
		}
	})
}
