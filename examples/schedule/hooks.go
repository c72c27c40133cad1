package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

// hook is the plan for the pods of a Helm hook that ends before the release is applied.
type hook struct {
	snapshot *flowsched.Snapshot
	plan     *flowsched.Plan
}

// planHooks plans each hook beside the running pods alone, as Helm runs one at a time.
// Nothing is evicted for a hook, so that the release's own plan still holds after it.
func (r *result) planHooks(ctx context.Context, config flowsched.Config) error {
	if len(r.input.Hooks) == 0 {
		return nil
	}
	config.Preempt = false
	running := slices.DeleteFunc(slices.Clone(r.snapshot.Pods), func(pod *v1.Pod) bool { return !holdsRoom(pod) })
	for _, pods := range r.input.Hooks {
		snapshot := *r.snapshot
		snapshot.Pods = slices.Concat(running, pods)
		plan, err := flowsched.Schedule(ctx, &snapshot, config)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		r.hooks = append(r.hooks, hook{&snapshot, plan})
	}
	return nil
}

func (r *result) verify(config flowsched.Config) error {
	for _, h := range append(slices.Clip(r.hooks), hook{r.snapshot, r.plan}) {
		if err := flowsched.VerifyWith(h.snapshot, h.plan, config.Selectors); err != nil {
			return fmt.Errorf("the plan does not verify: %w", err)
		}
	}
	return nil
}

// addHooks lists the hooks' pods in the plan, before the release's own.
func (r *result) addHooks() {
	var placements []flowsched.Placement
	for _, h := range r.hooks {
		placements = append(placements, h.plan.Placements...)
		r.plan.Pending = append(r.plan.Pending, h.plan.Pending...)
	}
	r.plan.Placements, r.hookPods = append(placements, r.plan.Placements...), len(placements)
}
