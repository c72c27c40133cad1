package parallel_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/flowsched/flowsched/internal/parallel"
)

func TestRangesVisitEachItemOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	for _, n := range []int{0, 1, 4096, 4097, 100_003} {
		visits := make([]int, n)
		parallel.Ranges(n, func(from, to int) {
			for i := from; i < to; i++ {
				visits[i]++
			}
		})
		if i := slices.IndexFunc(visits, func(count int) bool { return count != 1 }); i >= 0 {
			t.Errorf("of %d items, number %d is visited %d times", n, i, visits[i])
		}
	}
}
