package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/verify"
)

// Each pending pod fits the same nodes for flowsched as for kube-scheduler, and
// kube-scheduler accepts each plan, which is also maximal and fair.
func TestSchedulerAgreesWithUpstream(t *testing.T) {
	check(t, func(t *rapid.T, c *testCase) {
		if err := c.checkScheduler(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}

func (c *testCase) checkScheduler(ctx context.Context) error {
	return errors.Join(
		c.checkFits(),
		c.checkPlan(ctx, flowsched.Config{Policy: flowsched.Spread}),
		c.checkPlan(ctx, flowsched.Config{Policy: flowsched.Pack}),
		c.checkPlan(ctx, flowsched.Config{Policy: flowsched.Spread, Preempt: true}),
		c.checkPlan(ctx, flowsched.Config{Policy: flowsched.Pack, Preempt: true}),
	)
}

func (c *testCase) checkFits() error {
	s, err := flowsched.New(flowsched.Config{})
	if err != nil {
		return err
	}
	if err := s.Load((*flowsched.Snapshot)(c.snapshot)); err != nil {
		return err
	}
	twin, err := verify.Replay(c.snapshot, verify.Plan{})
	if err != nil {
		return err
	}
	if err := c.load(nil); err != nil {
		return err
	}
	for _, pod := range c.upstream.Pending() {
		nodes, held := s.Fits(c.original[pod.UID])
		if diff := c.diffFeasible(pod, nodes, c.upstream.Pending()); diff != "" {
			return fmt.Errorf("nodes for %s, held for %v (-upstream +flowsched):\n%s", pod.Name, held, diff)
		}
		// Where we are stricter on purpose, the verifier says by how much.
		if diff := cmp.Diff(twin.Feasible(c.original[pod.UID]), nodes, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("nodes for %s, held for %v (-verifier +flowsched):\n%s", pod.Name, held, diff)
		}
	}
	return nil
}

func (c *testCase) checkPlan(ctx context.Context, config flowsched.Config) error {
	plan, err := flowsched.Schedule(ctx, (*flowsched.Snapshot)(c.snapshot), config)
	if err != nil {
		return err
	}
	steps := stepsOf(plan)
	var evicted []types.UID
	for _, e := range plan.Evictions {
		evicted = append(evicted, e.UID)
	}
	if err := c.load(evicted); err != nil {
		return err
	}
	for _, p := range plan.Placements {
		if err := c.upstream.Place(c.admitted[p.UID], p.Node); err != nil {
			return fmt.Errorf("kube-scheduler rejects %s on %s: %w\npolicy %v, preempt %t: %v", p.Name, p.Node, err, config.Policy, config.Preempt, steps)
		}
	}
	o, err := verify.Replay(c.snapshot, steps)
	if err != nil {
		return err
	}
	if found := slices.Concat(o.Violations, o.Complete(), o.Maximal(), o.Fair()); len(found) > 0 {
		return fmt.Errorf("%v\npolicy %v, preempt %t: %v", found, config.Policy, config.Preempt, steps)
	}
	return nil
}

func stepsOf(plan *flowsched.Plan) (steps verify.Plan) {
	for _, e := range plan.Evictions {
		steps.Evictions = append(steps.Evictions, verify.Step{Pod: verify.Ref(e.PodRef), Node: e.Node})
	}
	for _, p := range plan.Placements {
		step := verify.Step{Pod: verify.Ref(p.PodRef), Node: p.Node}
		for _, b := range p.Claims {
			step.Claims = append(step.Claims, verify.Binding(b))
		}
		steps.Placements = append(steps.Placements, step)
	}
	for _, p := range plan.Pending {
		steps.Pending = append(steps.Pending, verify.Ref(p.PodRef))
	}
	return steps
}
