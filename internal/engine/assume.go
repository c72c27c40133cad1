package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// ErrStale means that events since a plan was made have invalidated it. Plan again.
var ErrStale = errors.New("the plan is stale")

// Assume counts a plan as carried out, unless it no longer holds.
func (e *Engine) Assume(plan *Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	victims, err := e.victimsOf(plan)
	if err != nil {
		return err
	}
	if current := e.current(); current == nil || !sameSteps(current, plan) {
		if err := e.recheck(plan.Placements, victims); err != nil {
			return err
		}
		if err := e.recheckQueues(plan, victims); err != nil {
			return fmt.Errorf("%w: %w", err, ErrStale)
		}
	}
	for _, pod := range victims {
		e.state.AssumeEviction(pod)
	}
	for i := range plan.Placements {
		placement := &plan.Placements[i]
		e.state.Assume(find(e.state, placement.Ref), placement.Node, &placement.Bindings)
	}
	return nil
}

func sameSteps(a, b *Plan) bool {
	return slices.Equal(a.Evictions, b.Evictions) && slices.EqualFunc(a.Placements, b.Placements, func(x, y model.Placement) bool {
		return x.Ref == y.Ref && x.Node == y.Node && x.Equal(&y.Bindings)
	})
}

// victimsOf returns the plan's victims that have not gone yet.
func (e *Engine) victimsOf(plan *Plan) (victims []*cluster.Pod, err error) {
	seen := map[*cluster.Pod]bool{}
	for _, eviction := range plan.Evictions {
		pod := find(e.state, eviction.Ref)
		switch {
		case pod == nil || pod.Phase == cluster.Finished || seen[pod]:
		case pod.Phase != cluster.Bound || cmp.Or(eviction.Node, pod.Node) != pod.Node:
			return nil, fmt.Errorf("pod %v is not on node %q to be evicted: %w", pod.Key, eviction.Node, ErrStale)
		default:
			seen[pod], victims = true, append(victims, pod)
		}
	}
	return victims, nil
}

// recheck makes the evictions, and then binds the placements in order, on a ledger.
func (e *Engine) recheck(placements []model.Placement, victims []*cluster.Pod) error {
	pods := make(map[model.Key]*cluster.Pod, len(placements))
	for _, placement := range placements {
		pod := find(e.state, placement.Ref)
		if pod == nil || pod.Phase != cluster.Pending || pods[pod.Key] != nil {
			return stale(placement, "the pod is no longer pending")
		}
		pods[pod.Key] = pod
	}
	options := e.options()
	options.Evictions = len(victims) > 0
	l, compiled := e.ledgerFor(pods, options)
	if len(victims) > 0 {
		if err := preempt.Recheck(l, victims); err != nil {
			return fmt.Errorf("%w: %w", err, ErrStale)
		}
	}
	return bind(l, compiled, placements)
}

// recheckQueues checks the limits and the shares, for a plan whose pods are known to be pending.
func (e *Engine) recheckQueues(plan *Plan, victims []*cluster.Pod) error {
	if !e.state.HasQueues() || len(plan.Placements)+len(victims) == 0 {
		return nil
	}
	var placed, reclaimed []*cluster.Pod
	for _, placement := range plan.Placements {
		placed = append(placed, find(e.state, placement.Ref))
	}
	for _, eviction := range plan.Evictions {
		if pod := find(e.state, eviction.Ref); eviction.Reclaimed && pod != nil && pod.Phase == cluster.Bound {
			reclaimed = append(reclaimed, pod)
		}
	}
	return queue.Recheck(e.state, placed, victims, reclaimed)
}

// Forget takes back an assumed placement.
func (e *Engine) Forget(ref model.Ref) { e.withPod(ref, (*cluster.State).Forget) }

// Hold keeps an unbound pod out of plans, and keeps its room on a node unless that is "".
func (e *Engine) Hold(ref model.Ref, node string) {
	e.withPod(ref, func(state *cluster.State, pod *cluster.Pod) { state.Hold(pod, node) })
}

// ForgetEviction takes back an assumed eviction that did not happen.
func (e *Engine) ForgetEviction(ref model.Ref) { e.withPod(ref, (*cluster.State).ForgetEviction) }

func (e *Engine) withPod(ref model.Ref, change func(*cluster.State, *cluster.Pod)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if pod := find(e.state, ref); pod != nil {
		change(e.state, pod)
	}
}

func find(state *cluster.State, ref model.Ref) *cluster.Pod {
	if pod := state.Pod(ref.Key()); pod != nil && pod.Is(ref.UID) {
		return pod
	}
	return nil
}

func stale(placement model.Placement, why string) error {
	return fmt.Errorf("pod %v on node %q: %s: %w", placement.Ref, placement.Node, why, ErrStale)
}

// bind places the pods in order, and checks that their claims are settled as planned and that
// their gangs reach their minimums.
func bind(l *ledger.Ledger, pods map[model.Key]*problem.Pod, placements []model.Placement) error {
	p := l.Problem
	members := map[*problem.Gang][]gang.Member{}
	for _, placement := range placements {
		pod, node := pods[placement.Key()], p.Find(placement.Node)
		switch {
		case pod.Hold != nil:
			return stale(placement, pod.Hold.Message)
		case node < 0:
			return stale(placement, "the node is gone")
		}
		rank := l.Next(pod.Class)
		placed := l.Adopt(pod, node, &placement.Bindings)
		if !placed {
			return stale(placement, "the pod no longer fits")
		}
		if !placement.Equal(new(l.Bindings(pod.Pod, rank))) {
			return stale(placement, "its claims would be bound otherwise")
		}
		if g := pod.Class.Gang; g != nil {
			members[g] = append(members[g], gang.Member{Pod: pod.Object, Task: gang.TaskOf(pod.Object)})
		}
	}
	for _, g := range p.Gangs {
		if len(members[g]) > 0 && (!g.Admits(members[g]) || preempt.Undermined(l, g)) {
			return fmt.Errorf("%v would be left below its minimum of %d: %w", g.Key, g.Minimum, ErrStale)
		}
	}
	return nil
}
