package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/volume"
)

// ErrStale means that events since a plan was made have invalidated it. Plan again.
var ErrStale = errors.New("the plan is stale")

// Assume counts a plan as carried out: its evicted pods as gone, and its placed pods as
// bound. A placement stays assumed until an event shows the pod bound or gone, or until
// [Engine.Forget]. An event for an evicted pod brings that pod back.
//
// It first checks every placement, and every gang's minimum, against the cluster as it
// is now. If one no longer holds, it changes nothing and returns an error that matches
// [ErrStale].
func (e *Engine) Assume(plan *Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	state := e.state
	if len(plan.Evictions) > 0 {
		state = state.Fork()
	}
	for _, eviction := range plan.Evictions {
		if pod := find(state, eviction.Ref); pod != nil {
			state.Delete(pod.Object)
		}
	}
	pods := make(map[model.Key]*cluster.Pod, len(plan.Placements))
	for _, placement := range plan.Placements {
		pod := find(state, placement.Ref)
		if pod == nil || pod.Phase != cluster.Pending || pods[pod.Key] != nil {
			return stale(placement, "the pod is no longer pending")
		}
		pods[pod.Key] = pod
	}
	options := e.singly()
	options.NoGangs = false
	p, _ := problem.Compile(context.Background(), state, withNominees(state, pods), options)
	bindings, err := recheck(p, plan.Placements)
	if err != nil {
		return err
	}
	for i, placement := range plan.Placements {
		state.Assume(find(state, placement.Ref), placement.Node, bindings[i])
	}
	e.state = state
	return nil
}

// Forget takes back an assumed placement, after a failed bind, so that the pod is
// pending again. It does nothing to any other pod.
func (e *Engine) Forget(ref model.Ref) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if pod := find(e.state, ref); pod != nil {
		e.state.Forget(pod)
	}
}

func find(state *cluster.State, ref model.Ref) *cluster.Pod {
	if pod := state.Pod(ref.Key()); pod != nil && pod.Is(ref.UID) {
		return pod
	}
	return nil
}

func stale(placement Placement, why string) error {
	return fmt.Errorf("pod %v on node %q: %s: %w", placement.Ref, placement.Node, why, ErrStale)
}

// recheck binds the placements in order on a ledger, and returns how each one's claims
// are settled.
func recheck(p *problem.Problem, placements []Placement) ([][]volume.Binding, error) {
	l, pods := ledger.New(p), make(map[model.Key]*problem.Pod, len(p.Pods))
	for i := range p.Pods {
		pods[p.Pods[i].Key] = &p.Pods[i]
	}
	bindings, members := make([][]volume.Binding, len(placements)), map[*problem.Gang][]gang.Member{}
	for i, placement := range placements {
		pod, node := pods[placement.Key()], p.Find(placement.Node)
		switch {
		case pod.Hold != nil:
			return nil, stale(placement, pod.Hold.Message)
		case node < 0:
			return nil, stale(placement, "the node is gone")
		case !l.Fits(pod.Class, node):
			return nil, stale(placement, "the pod no longer fits")
		}
		rank := l.Next(pod.Class)
		l.Place(pod.Class, node, ledger.Greedy)
		if bindings[i] = slices.Concat(l.Bindings(rank), p.Provisions(pod.Pod)); !slices.Equal(bindings[i], placement.Claims) {
			return nil, stale(placement, "its claims would be bound otherwise")
		}
		if g := pod.Class.Gang; g != nil {
			members[g] = append(members[g], gang.Member{Pod: pod.Object, Task: gang.TaskOf(pod.Object)})
		}
	}
	for _, g := range p.Gangs {
		if len(members[g]) > 0 && !g.Admits(members[g]) {
			return nil, fmt.Errorf("%v would be left below its minimum of %d: %w", g.Key, g.Minimum, ErrStale)
		}
	}
	return bindings, nil
}
