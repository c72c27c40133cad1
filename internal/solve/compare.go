package solve

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// consider keeps a finished attempt if it is the best so far.
func (s *Solver) consider(a *attempt) {
	s.Solves, s.Arcs, s.Fault = s.Solves+a.router.Solves, s.Arcs+a.router.Arcs, cmp.Or(s.Fault, a.fault)
	if s.best == nil || s.ctx.Err() == nil && (s.best.jumped() || a.better(s.best)) {
		s.best = a
	}
}

// outranksRunning reports whether a pod that waits and may preempt has any running pod to evict.
func (s *Solver) outranksRunning() bool {
	for _, c := range withPods(s.Classes, nil) { // in queue order
		if !c.Preempts || s.best != nil && s.best.Left(c) == 0 {
			continue
		}
		grounds := queue.Grounds{Priority: true, Share: c.Entitled}
		if s.Account == nil { // the first outranks all that the others do
			return slices.ContainsFunc(s.Running.OnNode, func(pods []*cluster.Pod) bool {
				return slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return s.Account.MayEvict(c.First, grounds, pod) })
			})
		}
		if s.Account.HasVictims(c.First, grounds) {
			return true
		}
	}
	return false
}

// better reports whether a serves the queue better than b. Tier by tier, it looks for the
// first gang that only one of them starts, and then counts pods. If all that is equal, it
// looks for the first pod that only one of them places.
func (a *attempt) better(b *attempt) bool {
	tiers, gangs := a.Queue.Tiers, a.Gangs
	var count, first int
	for rank := range tiers {
		for ; len(gangs) > 0 && int(gangs[0].Turn) <= rank; gangs = gangs[1:] {
			// Pods that are older than the gang come before it.
			if started := model.TrueFirst(b.started[gangs[0]], a.started[gangs[0]]); started != 0 {
				return cmp.Or(count, started) > 0
			}
		}
		step := model.TrueFirst(b.IsPlaced(int32(rank)), a.IsPlaced(int32(rank)))
		count, first = count+step, cmp.Or(first, step)
		if count != 0 && (rank+1 == len(tiers) || tiers[rank+1] != tiers[rank]) {
			return count > 0
		}
	}
	return first > 0
}

// jumped reports whether an attempt by the policy made a commitment while an earlier pod waits.
func (a *attempt) jumped() bool {
	if a.style == pack.Tight {
		return false
	}
	last := int32(0)
	for _, c := range a.commitments {
		if a.made(c) {
			last = c.turn
		}
	}
	return slices.ContainsFunc(a.Waiting(a.classes), func(c *problem.Class) bool { return a.Pods[a.Next(c)].Due < last })
}
