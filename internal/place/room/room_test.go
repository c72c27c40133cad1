package room_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
	"github.com/flowsched/flowsched/labels"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestTheIndexAgreesWithALookAtEveryNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Resources|testkit.Selectors)
		for _, c := range s.Batch {
			s.Scatter(t)
			asks, start := slices.Clone(c.Asks), rapid.IntRange(0, len(s.Nodes)).Draw(t, "start")
			asks[0].Amount += rapid.Int64Range(-1, 1).Draw(t, "off a grade")
			var roomy []int32
			lacking, got := labels.NewBitset(len(s.Nodes)), labels.NewBitset(len(s.Nodes))
			for i := range s.Nodes {
				node := (start + i) % len(s.Nodes)
				lacks := func(ask problem.Ask) bool { return s.Room(int32(node))[ask.Resource] < ask.Amount }
				if c.Nodes.Allowed.Has(node) && lacks(asks[0]) {
					lacking.Add(node)
				} else if c.Nodes.Allowed.Has(node) && !slices.ContainsFunc(asks, lacks) {
					roomy = append(roomy, int32(node))
				}
			}
			var query room.Query
			query.Ask(s.Sieve(), asks)
			s.Lacking(asks[0], c.Nodes.Allowed, got)
			if diff := cmp.Diff(roomy, slices.Collect(query.Among(c.Nodes.Allowed, int32(start)))) + cmp.Diff(lacking, got); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
		}
	})
}

func TestRecordsLeaveOutOnlyNodesThatAnEarlierOneMatches(t *testing.T) {
	left := 0
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Resources|testkit.Selectors)
		for _, c := range s.Batch {
			s.Scatter(t)
			var records labels.Bitset
			for range rapid.SampledFrom([]int{1, 20}).Draw(t, "asked") {
				records = s.Records(c.Nodes.Allowed)
			}
			all := slices.Collect(c.Nodes.Allowed.All())
			for i, node := range all {
				matches := func(earlier int) bool {
					return slices.EqualFunc(s.Room(int32(earlier)), s.Room(int32(node)), func(a, b int64) bool { return a >= b })
				}
				if !records.Has(node) && !slices.ContainsFunc(all[:i], matches) {
					t.Fatalf("node %d is left out", node)
				}
			}
			left += len(all) - records.Count()
		}
	})
	if left == 0 {
		t.Error("no node was ever left out")
	}
}
