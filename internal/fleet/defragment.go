package fleet

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/fleet/sketch"
	"github.com/flowsched/flowsched/internal/model"
)

// maxSketches bounds how often moves are sought again, without the pods over which the engine
// has refused the last ones.
const maxSketches = 8

// Defragment moves running pods so that waiting ones can start.
func Defragment(ctx context.Context, e *engine.Engine, options Options) (*Plan, error) {
	options.Catalog = nil
	w, err := begin(ctx, e, options)
	if err != nil {
		return nil, err
	}
	waiting, refused, err := w.admissible()
	if err != nil {
		return nil, err
	}
	best, pending, err := w.carryOut(change{start: waiting})
	if err != nil {
		return nil, err
	}
	fitting, movers, left := wishesOf(best.lastPlacements()), w.newMovers(), map[model.Key]bool{}
	limited := false
	for sketches := 0; slices.ContainsFunc(pending, lacksRoom); sketches++ {
		if sketches == maxSketches {
			limited = true
			break
		}
		var c change
		c, limited = w.sketchMoves(movers, slices.DeleteFunc(slices.Clone(waiting), func(pod *cluster.Pod) bool { return left[pod.Key] }), fitting)
		if len(c.move) == 0 {
			break
		}
		c.start = waiting
		after, failed, err := w.carryOut(c)
		if err != nil {
			return nil, err
		}
		missed := slices.DeleteFunc(slices.Clone(failed), func(pod engine.Pending) bool { return c.to[pod.Key()] == "" })
		if len(missed) == 0 {
			best, pending = after, failed
			break
		}
		// Blame the running pods that could not move, or else the waiting ones that they were to help.
		stuck := slices.ContainsFunc(missed, func(pod engine.Pending) bool { return w.State().Pod(pod.Key()).Phase == cluster.Bound })
		for _, pod := range missed {
			switch {
			case stuck:
				movers.held[pod.Key()] = pod.Message
			case fitting[pod.Key()] == "":
				left[pod.Key()] = true
			default:
				movers.held[c.move[0].Key] = pod.Message
			}
		}
	}
	plan, err := best.answer(append(pending, refused...))
	plan.Limited = limited
	return plan, err
}

// admissible returns the waiting pods that would be admitted if the nodes were twice as large, and
// the others. If that would turn away a pod that starts as things are, it goes by those.
func (w *world) admissible() ([]*cluster.Pod, []engine.Pending, error) {
	pods, refused, err := w.admitted()
	if err != nil || !w.Rations() {
		return pods, refused, err
	}
	larger := w.fork()
	for _, node := range w.State().Table().Nodes {
		twice := *node
		twice.Status.Allocatable = v1.ResourceList{}
		for name, amount := range allocatable(node) {
			sum := amount.DeepCopy()
			sum.Add(amount)
			twice.Status.Allocatable[name] = sum
		}
		larger.upsert(&twice)
	}
	more, fewer, err := larger.admitted()
	if kept, _ := without([]unit{pods}, fewer); err != nil || len(kept) > 0 {
		return more, fewer, err
	}
	return pods, refused, nil
}

// sketchMoves proposes moves with which more of some waiting pods start than those that fit now.
// It also reports whether a limit was in the way.
func (w *world) sketchMoves(movers *movers, waiting []*cluster.Pod, fitting wishes) (c change, limited bool) {
	var s *survey
	for s == nil || movers.noteHolds(s) {
		pods := slices.Clone(waiting)
		for _, node := range w.State().Table().Nodes {
			pods = append(pods, slices.DeleteFunc(w.leaving(node.Name), func(pod *cluster.Pod) bool {
				return movers.stays(pod) || pod.Gang != nil && w.awaitsMembers(pod)
			})...)
		}
		s = w.survey(pods)
		if s == nil {
			return c, false
		}
	}
	var placed []sketch.Seat
	for _, rank := range s.pods {
		if node := fitting[s.Pods[rank].Key]; node != "" {
			placed = append(placed, sketch.Seat{Pod: rank, Bin: s.Find(node)})
		}
	}
	seats, limited := s.Defragment(s.homes(), placed, w.MaxMoves)
	c.to = wishes{}
	for _, seat := range seats {
		pod := w.State().Pod(s.Pods[seat.Pod].Key)
		c.to[pod.Key] = s.Nodes[seat.Bin].Name
		if pod.Phase == cluster.Bound {
			c.move = append(c.move, pod)
		}
	}
	return c, limited
}

// awaitsMembers reports whether a running pod's gang has pending ones, which count on it where it is.
func (w *world) awaitsMembers(pod *cluster.Pod) bool {
	for _, member := range w.State().Members(*pod.Gang) {
		if member.Phase == cluster.Pending {
			return true
		}
	}
	return false
}
