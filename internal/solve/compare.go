package solve

import (
	"cmp"
	"slices"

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

// outranksRunning reports whether the first pod that waits and may preempt outranks any running pod.
func (s *Solver) outranksRunning() bool {
	for _, c := range s.Classes { // in queue order
		if !c.Preempts || len(c.Pods) == 0 || s.best != nil && s.best.Left(c) == 0 {
			continue
		}
		for _, pods := range s.Running.OnNode {
			for _, pod := range pods {
				if queue.MayEvict(c.First, pod) {
					return true
				}
			}
		}
		break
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
