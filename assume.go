package flowsched

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/volume"
)

// ErrStale means that events since a plan was made have invalidated it. Plan again.
var ErrStale = errors.New("the plan is stale")

// Assume counts a plan as carried out: its evicted pods as gone, and its placed pods as
// bound. A placement stays assumed until an event shows the pod bound or gone, or until
// [Scheduler.Forget]. An event for an evicted pod brings that pod back.
//
// It first checks every placement, and every gang's minimum, against the cluster as it
// is now. If one no longer holds, it changes nothing and returns an error that matches
// [ErrStale].
func (s *Scheduler) Assume(plan *Plan) error {
	if plan == nil {
		return errors.New("the plan is nil")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	if len(plan.Evictions) > 0 {
		state = state.Fork()
	}
	for _, e := range plan.Evictions {
		if pod := find(state, e.PodRef); pod != nil {
			state.Delete(pod.Object)
		}
	}
	pods := make(map[cluster.Key]*cluster.Pod, len(plan.Placements))
	for _, placement := range plan.Placements {
		pod := find(state, placement.PodRef)
		if pod == nil || pod.Phase != cluster.Pending || pods[pod.Key] != nil {
			return stale(placement, "the pod is no longer pending")
		}
		pods[pod.Key] = pod
	}
	options := s.singly()
	options.NoGangs = false
	p, _ := problem.Compile(context.Background(), state, withNominees(state, pods), options)
	bindings, err := recheck(p, plan.Placements)
	if err != nil {
		return err
	}
	for i, placement := range plan.Placements {
		state.Assume(find(state, placement.PodRef), placement.Node, bindings[i])
	}
	s.state = state
	return nil
}

// Forget takes back an assumed placement, after a failed bind, so that the pod is
// pending again. It does nothing to any other pod.
func (s *Scheduler) Forget(ref PodRef) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod := find(s.state, ref); pod != nil {
		s.state.Forget(pod)
	}
}

func find(state *cluster.State, ref PodRef) *cluster.Pod {
	if pod := state.Pod(cluster.NewKey(ref.Namespace, ref.Name)); pod != nil && pod.Is(ref.UID) {
		return pod
	}
	return nil
}

func stale(placement Placement, why string) error {
	return fmt.Errorf("pod %v on node %q: %s: %w", placement.PodRef, placement.Node, why, ErrStale)
}

// recheck binds the placements in order on a ledger, and returns how each one's claims
// are settled.
func recheck(p *problem.Problem, placements []Placement) ([][]volume.Binding, error) {
	l, pods := ledger.New(p), make(map[cluster.Key]*problem.Pod, len(p.Pods))
	for i := range p.Pods {
		pods[p.Pods[i].Key] = &p.Pods[i]
	}
	bindings, members := make([][]volume.Binding, len(placements)), map[*problem.Gang][]gang.Member{}
	for i, placement := range placements {
		pod, node := pods[cluster.NewKey(placement.Namespace, placement.Name)], p.Find(placement.Node)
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
		if bindings[i] = slices.Concat(l.Bindings(rank), p.Provisions(pod.Pod)); !slices.Equal(claimsOf(bindings[i]), placement.Claims) {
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
