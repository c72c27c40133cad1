package parallel_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/flowsched/flowsched/internal/parallel"
)

func TestRangesVisitEachItemOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	for _, n := range []int{0, 1, 4096, 4097, 100_003} {
		visits := make([]int, n)
		parallel.Ranges(t.Context(), n, parallel.Light, func(from, to int) {
			for i := from; i < to; i++ {
				visits[i]++
			}
		})
		if i := slices.IndexFunc(visits, func(count int) bool { return count != 1 }); i >= 0 {
			t.Errorf("of %d items, number %d is visited %d times", n, i, visits[i])
		}
	}
}

func TestRangesStopWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls atomic.Int64
	parallel.Ranges(ctx, 100_000, 1, func(_, _ int) {
		calls.Add(1)
		cancel()
	})
	if got := int(calls.Load()); got == 0 || got > runtime.GOMAXPROCS(0) {
		t.Errorf("%d calls, want at most one for each core", got)
	}
}

func TestAPipelineKeepsOrderAndStops(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const items, share, stopAt = 1000, 7, 490
	errUse, starts := errors.New("no use"), func() func(from, to int) int { return func(from, _ int) int { return from } }
	for _, cores := range []int{1, 7} {
		runtime.GOMAXPROCS(cores)
		for _, want := range []error{nil, errUse, context.Canceled} {
			ctx, cancel := context.WithCancel(t.Context())
			next := 0
			err := parallel.Produce(ctx, items, share, starts).Consume(func(from int) error {
				if from != next {
					t.Errorf("%d cores: got the range from %d, want %d", cores, from, next)
				}
				next += share
				if next == stopAt && errors.Is(want, errUse) {
					return errUse
				} else if next == stopAt && want != nil {
					cancel()
				}
				return nil
			})
			cancel()
			if !errors.Is(err, want) || (next == stopAt) != (want != nil) || want == nil && next < items {
				t.Errorf("%d cores: %v after %d items, want %v", cores, err, next, want)
			}
		}
	}
}
