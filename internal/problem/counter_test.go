package problem

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	m.Run()
}

func TestTallyMatchesAnArray(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := make([]int32, rapid.IntRange(1, 40).Draw(t, "domains"))
		tally, sum := Tally{domains: int32(len(want)), levels: []int32{int32(len(want))}}, int32(0)
		for range 300 {
			domain, delta := rapid.Int32Range(0, int32(len(want)-1)).Draw(t, "domain"), int32(1)
			if want[domain] > 0 && rapid.IntRange(0, 3).Draw(t, "remove") == 0 {
				delta = -1
			}
			before := tally
			tally = tally.Clone()
			tally.Add(domain, delta)
			if before.Get(domain) != want[domain] {
				t.Fatalf("adding to a clone changed the original")
			}
			want[domain], sum = want[domain]+delta, sum+delta
			if tally.Get(domain) != want[domain] || tally.Sum != sum || tally.Min != slices.Min(want) || tally.Get(-1) != 0 {
				t.Fatalf("got %+v for the counts %v", tally, want)
			}
		}
	})
}
