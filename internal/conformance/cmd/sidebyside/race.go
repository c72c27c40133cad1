package main

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/conformance"
	"github.com/flowsched/flowsched/internal/model"
)

// race gives both schedulers the same objects, and times each from those objects
// to its last decision. A plan that fails verification is an error, not a figure.
func race(ctx context.Context, s *model.Snapshot, runs int) (r row, err error) {
	s, err = conformance.Admit(s)
	if err != nil {
		return r, err
	}
	r.Nodes = len(s.Nodes)
	var plan *flowsched.Plan
	seconds := make([]float64, runs)
	for i := range seconds {
		seconds[i] = timed(func() { plan, err = flowsched.Schedule(ctx, (*flowsched.Snapshot)(s), flowsched.Config{}) })
		if err != nil {
			return r, err
		}
	}
	if err := flowsched.Verify((*flowsched.Snapshot)(s), plan); err != nil {
		return r, err
	}
	slices.Sort(seconds)
	r.Pending, r.Flowsched = len(plan.Placements)+len(plan.Pending), result{len(plan.Placements), seconds[runs/2]}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	upstream, err := conformance.NewUpstream(ctx)
	if err != nil {
		return r, err
	}
	r.Upstream.Seconds = timed(func() {
		err = upstream.Load(s)
		if err == nil {
			r.Upstream.Placed, err = upstream.Schedule()
		}
	})
	return r, err
}

// timed leaves out the cost of collecting earlier work's garbage.
func timed(work func()) float64 {
	runtime.GC()
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}
