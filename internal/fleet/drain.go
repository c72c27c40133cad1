package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// Drain moves the pods off some nodes, and removes those that it empties.
func Drain(ctx context.Context, e *engine.Engine, nodes []string, options Options) (*Plan, error) {
	w, err := begin(ctx, e, options)
	if err != nil {
		return nil, err
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	closed := map[string]bool{}
	var leaving []*cluster.Pod
	for _, name := range nodes {
		if w.node(name) == nil {
			return nil, fmt.Errorf("there is no node %q", name)
		}
		closed[name], leaving = true, append(leaving, w.leaving(name)...)
	}
	if _, _, err := w.startWaiting(closed); err != nil {
		return nil, err
	}
	units, stuck := w.units(leaving)
	c := change{close: nodes, move: slices.Concat(units...)}
	c.to, err = w.destinations(nodes, units)
	if err != nil {
		return nil, err
	}
	// The pods that have a destination go first, so that no other takes it.
	slices.SortStableFunc(c.move, func(a, b *cluster.Pod) int { return model.TrueFirst(c.to[a.Key] != "", c.to[b.Key] != "") })
	w, failed, err := w.carryOut(c)
	if err != nil {
		return nil, err
	}
	failed = slices.DeleteFunc(failed, func(pod engine.Pending) bool { return !closed[w.State().Pod(pod.Key()).Node] })
	return w.answer(append(stuck, failed...))
}

// leaving returns the pods that need another node if theirs goes.
func (w *world) leaving(node string) []*cluster.Pod {
	return slices.DeleteFunc(w.residents(node), func(pod *cluster.Pod) bool { return !mustLeave(pod) })
}

// startWaiting places the pending pods that fit as things are, as the cluster's scheduler is about
// to, and returns those placements and the other pods.
func (w *world) startWaiting(closed map[string]bool) ([]model.Placement, []engine.Pending, error) {
	pods, refused, err := w.admitted()
	if err != nil {
		return nil, nil, err
	}
	plan, err := w.bind(engine.Batch{Pods: pods, Closed: closed}, nil)
	if err != nil {
		return nil, nil, err
	}
	if len(plan.Placements) > 0 {
		w.steps = append(w.steps, Step{Placements: plan.Placements})
	}
	return plan.Placements, append(plan.Pending, refused...), nil
}

// maxReplans bounds how often a drain is planned again without the pods that found no node.
const maxReplans = 3

// destinations plans the pods of some units all at once, so that an early wave does not take the
// only room of a later one. A pod that finds no node stays, which may bear on the others.
func (w *world) destinations(nodes []string, units []unit) (to wishes, _ error) {
	for range maxReplans {
		r := &relocation{world: w, change: change{close: nodes}}
		after, pending, err := r.play(slices.Concat(units...))
		if err != nil {
			return nil, err
		}
		to = wishesOf(after.steps[len(after.steps)-1].Placements)
		if len(pending) == 0 {
			break
		}
		units, _ = without(units, pending)
	}
	return to, nil
}
