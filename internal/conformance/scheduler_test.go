package conformance_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/pack"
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
	if err := c.checkFits(); err != nil {
		return err
	}
	policies := []pack.Style{pack.Ahead, pack.Spread, pack.Pack}
	var checked []verify.Plan
	for _, config := range []engine.Config{{Policy: policies[0]}, {Policy: policies[1+len(c.snapshot.Pods)%2]}, {Policy: policies[len(c.snapshot.Pods)%3], Preempt: true}} {
		config.Selectors = selectors
		e := engine.New(config)
		if err := e.Load(ctx, c.snapshot); err != nil {
			return err
		}
		plan, err := e.Plan(ctx)
		if err != nil {
			return err
		}
		steps := verify.Plan{Evictions: plan.Evictions, Placements: plan.Placements}
		for _, p := range plan.Pending {
			steps.Pending = append(steps.Pending, *p.Ref)
		}
		if slices.ContainsFunc(checked, func(old verify.Plan) bool { return reflect.DeepEqual(old, steps) }) {
			continue
		}
		if err := c.checkPlan(e, steps); err != nil {
			return fmt.Errorf("%w\npolicy %v, preempt %t: %v", err, config.Policy, config.Preempt, steps)
		}
		checked = append(checked, steps)
	}
	return nil
}

func (c *testCase) checkFits() error {
	s, err := flowsched.New(flowsched.Config{Selectors: selectors})
	if err != nil {
		return err
	}
	if err := s.Load((*flowsched.Snapshot)(c.snapshot)); err != nil {
		return err
	}
	if err := c.load(nil); err != nil {
		return err
	}
	idle := verify.Plan{Selectors: selectors} // which makes all the pods one scheduler's
	for _, pod := range c.upstream.Pending() {
		idle.Pending = append(idle.Pending, model.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	}
	twin, err := verify.Replay(c.snapshot, idle)
	if err != nil {
		return err
	}
	for _, pod := range c.upstream.Pending() {
		nodes, held := s.Fits(c.original[pod.UID])
		// Doubtful nodes are those that we may leave out for the sake of devices.
		for _, node := range twin.Feasible(c.original[pod.UID]) {
			if !slices.Contains(nodes, node) && twin.Doubtful(pod, node) {
				nodes = append(nodes, node)
			}
		}
		slices.Sort(nodes)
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

func (c *testCase) checkPlan(e *engine.Engine, plan verify.Plan) error {
	var evicted []types.UID
	for _, e := range plan.Evictions {
		evicted = append(evicted, e.UID)
	}
	if err := c.load(evicted); err != nil {
		return err
	}
	for _, p := range plan.Placements {
		if err := c.place(e, p); err != nil {
			return fmt.Errorf("kube-scheduler rejects %s on %s: %w", p.Name, p.Node, err)
		}
	}
	plan.Selectors = selectors
	o, err := verify.Replay(c.snapshot, plan)
	if err != nil {
		return err
	}
	if found := slices.Concat(o.Violations, o.Complete(), o.Maximal(), o.Fair()); len(found) > 0 {
		return fmt.Errorf("violations: %v", found)
	}
	return nil
}
