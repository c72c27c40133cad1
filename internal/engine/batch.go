package engine

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/solve"
)

// This file lets a search that works on forks plan some of the pending pods on their own.

// Trial returns a fork whose plans evict nothing.
func (e *Engine) Trial() *Engine {
	fork := e.Fork()
	fork.config.Preempt = false
	return fork
}

// State returns the cluster of a fork that no other goroutine uses. It is only for reading.
func (e *Engine) State() *cluster.State { return e.state }

// Rations reports whether a plan may leave pods pending for want of a quota.
func (e *Engine) Rations() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.config.Hooks.Admit != nil || e.state.HasQueues()
}

// Filters reports whether the caller has a rule of their own, which may read anything of a node.
func (e *Engine) Filters() bool { return e.config.Hooks.Filter != nil }

// Replace makes a running pod pending, to stand for the one that its controller would make.
func (e *Engine) Replace(ref model.Ref) { e.withPod(ref, (*cluster.State).Replace) }

// Batch is some pending pods that need no admission, and evict nothing. Of the other pending
// pods, only the room that is kept for them counts.
type Batch struct {
	Pods []*cluster.Pod
	// Closed names nodes that take none of them, whatever they tolerate.
	Closed map[string]bool
}

var errClosed = errors.New("node(s) were being removed")

// Compile returns the problem of placing a batch.
func (e *Engine) Compile(ctx context.Context, batch Batch) (*problem.Problem, error) {
	options := e.options()
	options.Cost = e.config.Hooks.Cost
	if filter := options.Filter; len(batch.Closed) > 0 {
		if filter == nil && options.Cost == nil {
			options.Key = func(*v1.Pod) string { return "" }
		}
		options.Filter = func(pod *v1.Pod, node *v1.Node) error {
			if batch.Closed[node.Name] {
				return errClosed
			} else if filter != nil {
				return filter(pod, node)
			}
			return nil
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	others := map[*cluster.Pod]*model.Hold{}
	for _, pod := range e.state.Nominees() {
		others[pod] = &model.Hold{Reason: model.NotAdmitted}
	}
	pods := slices.Clone(batch.Pods)
	for _, pod := range pods {
		delete(others, pod)
	}
	for pod := range others {
		pods = append(pods, pod)
	}
	order := queue.New(pods)
	if len(others) > 0 {
		for _, pod := range order.Pods {
			options.Holds = append(options.Holds, others[pod])
		}
	}
	return problem.Compile(ctx, e.state, order, options)
}

// PlanBatch plans a batch by the policy. It changes nothing.
func (e *Engine) PlanBatch(ctx context.Context, batch Batch) (*Plan, error) {
	p, err := e.Compile(ctx, batch)
	if err != nil {
		return unstarted(queue.New(slices.Clone(batch.Pods)), err), err
	}
	plan, err := report(context.WithoutCancel(ctx), ctx, solve.Solve(ctx, p, solve.Options{Policy: e.config.Policy}), nil, Listed)
	if plan != nil && len(p.Pods) > len(batch.Pods) {
		asked := map[model.Key]bool{}
		for _, pod := range batch.Pods {
			asked[pod.Key] = true
		}
		plan.Pending = slices.DeleteFunc(plan.Pending, func(pod Pending) bool { return !asked[pod.Key()] })
	}
	return plan, err
}
