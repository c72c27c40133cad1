package flowsched_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

// unending is a context that has a deadline, but does not end then.
type unending struct {
	context.Context
	deadline func() time.Time
}

func (c unending) Deadline() (time.Time, bool) { return c.deadline(), true }

func TestAVastPlanIsListedOnlyIfThereIsTime(t *testing.T) {
	const pods = 60_000
	all := snapshotOf(
		times(600, "node", func(name string) nodeBuilder { return node(name, 100).has(v1.ResourcePods, 100) }),
		times(pods, "web", func(name string) podBuilder { return pod(name, 1) }),
	)
	fewer := &flowsched.Snapshot{Nodes: all.Nodes, Pods: all.Pods[1:]}
	type outcome struct{ Placed, Listed, Warnings int }
	check := func(what string, wanted outcome, wantErr error) func(*flowsched.Plan, error) {
		return func(plan *flowsched.Plan, err error) {
			t.Helper()
			if !errors.Is(err, wantErr) {
				t.Fatalf("%s: got the error %v, want %v", what, err, wantErr)
			}
			want(t, what, wanted, outcome{len(plan.Placements), len(plan.Pending), len(plan.Warnings)})
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check("cancelled before", outcome{Warnings: 1}, context.Canceled)(flowsched.Schedule(ended, all, flowsched.Config{}))
	check("one pod fewer", outcome{Listed: pods - 1}, context.Canceled)(flowsched.Schedule(ended, fewer, flowsched.Config{}))
	check("no time from the start", outcome{Warnings: 1}, context.DeadlineExceeded)(flowsched.Schedule(unending{t.Context(), time.Now}, all, flowsched.Config{}))

	var meanwhile func()
	s := loaded(all, flowsched.Config{Hooks: flowsched.Hooks{
		Key: func(*v1.Pod) string { return "" },
		Cost: func(*v1.Pod, *v1.Node) int32 {
			meanwhile()
			return 0
		},
	}})
	soon := unending{t.Context(), sync.OnceValue(func() time.Time { return time.Now().Add(time.Second) })}
	meanwhile = func() { time.Sleep(time.Until(soon.deadline())) }
	check("stopped ahead of the deadline", outcome{Listed: pods}, context.DeadlineExceeded)(s.Plan(soon))
	ending, cancel := context.WithCancel(t.Context())
	meanwhile = cancel
	check("cancelled meanwhile", outcome{Warnings: 1}, context.Canceled)(s.Plan(ending))
	check("the next plan", outcome{Placed: pods}, nil)(s.Plan(t.Context()))
}
