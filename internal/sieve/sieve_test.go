package sieve

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(100)
	m.Run()
}

func TestAroundYieldsExactlyTheNodesWithRoom(t *testing.T) {
	const resources, most = 3, 4 * maxGrades
	asks := rapid.Custom(func(t *rapid.T) (asks []problem.Ask) {
		for r, amount := range rapid.SliceOfN(rapid.Int64Range(0, most), resources, resources).Draw(t, "amounts") {
			if amount > 0 {
				asks = append(asks, problem.Ask{Resource: r, Amount: amount})
			}
		}
		return asks
	})
	room := rapid.SliceOfN(rapid.Int64Range(-2, most), resources, resources)
	rapid.Check(t, func(t *rapid.T) {
		classes := make([]*problem.Class, rapid.SampledFrom([]int{0, 3, most}).Draw(t, "classes"))
		for i := range classes {
			classes[i] = &problem.Class{Asks: asks.Draw(t, "class")}
		}
		rooms := make([][]int64, rapid.SampledFrom([]int{1, 64, 150}).Draw(t, "nodes"))
		s := New(len(rooms), GradesFor(classes, resources))
		var q Query
		for range 5 {
			for node := range rooms {
				if rapid.Bool().Draw(t, "set") {
					rooms[node] = room.Draw(t, "room")
					s.Set(node, rooms[node])
				}
			}
			ends := rapid.SliceOfN(rapid.IntRange(0, len(rooms)), 3, 3).Draw(t, "range")
			slices.Sort(ends)
			lo, start, hi, wanted := ends[0], ends[1], ends[2], asks.Draw(t, "asks")
			var want []int
			for i := range hi - lo {
				node := lo + (start-lo+i)%(hi-lo)
				if rooms[node] == nil || !slices.ContainsFunc(wanted, func(ask problem.Ask) bool { return rooms[node][ask.Resource] < ask.Amount }) {
					want = append(want, node)
				}
			}
			q.Ask(s, wanted)
			if diff := cmp.Diff(want, slices.Collect(q.Around(lo, hi, start))); diff != "" {
				t.Fatalf("nodes (-want +got):\n%s", diff)
			}
		}
	})
}
