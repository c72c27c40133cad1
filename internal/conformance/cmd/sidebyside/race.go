package main

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/internal/conformance"
	"github.com/flowsched/flowsched/internal/model"
)

// race gives both schedulers the same objects, and times each from those objects
// to its last decision. A plan that fails verification is an error, not a figure.
func race(ctx context.Context, s *model.Snapshot, o options) (r row, err error) {
	s, err = conformance.Admit(s)
	if err != nil {
		return r, err
	}
	r.Nodes = len(s.Nodes)
	r.Flowsched, r.Pending, err = measure(s, o.runs, func() (*flowsched.Plan, error) {
		return flowsched.Schedule(ctx, (*flowsched.Snapshot)(s), flowsched.Config{Selectors: cel.NewCompiler()})
	})
	for i := 0; i < len(o.rounds) && err == nil; i++ {
		r.InRounds = append(r.InRounds, inRounds{Size: o.rounds[i]})
		r.InRounds[i].result, _, err = measure(s, o.runs, func() (*flowsched.Plan, error) {
			return conformance.InRounds(ctx, s, flowsched.Config{Selectors: cel.NewCompiler()}, o.rounds[i])
		})
	}
	if err != nil {
		return r, err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	upstream, err := conformance.NewUpstream(ctx)
	if err != nil {
		return r, err
	}
	var placed []model.Placement
	r.Upstream.Seconds = timed(func() {
		err = upstream.Load(s)
		if err == nil {
			placed, err = upstream.Schedule()
		}
	})
	r.Upstream.Placed = len(placed)
	return r, err
}

func measure(s *model.Snapshot, runs int, schedule func() (*flowsched.Plan, error)) (_ result, pending int, err error) {
	var plan *flowsched.Plan
	seconds := make([]float64, runs)
	for i := range seconds {
		seconds[i] = timed(func() { plan, err = schedule() })
		if err != nil {
			return result{}, 0, err
		}
	}
	slices.Sort(seconds)
	return result{len(plan.Placements), seconds[runs/2]}, len(plan.Placements) + len(plan.Pending), flowsched.VerifyWith((*flowsched.Snapshot)(s), plan, cel.NewCompiler())
}

// timed leaves out the cost of collecting earlier work's garbage.
func timed(work func()) float64 {
	runtime.GC()
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}
