package preempt

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file says what evicting its members does to a running gang.

// gangOf returns the gang that a pod counts towards, or nil.
func (e *Evictor) gangOf(pod *cluster.Pod) *problem.RunningGang {
	if pod.Gang == nil || pod.Terminating {
		return nil
	}
	return e.ledger.Running.Gangs[*pod.Gang]
}

// lost returns the members that the evictions so far, and those of more pods, take from a gang.
func (e *Evictor) lost(g *problem.RunningGang, more []*cluster.Pod) (pods []*v1.Pod) {
	for _, pod := range g.Bound {
		if e.ledger.Evicted(pod) || slices.Contains(more, pod) {
			pods = append(pods, pod.Object)
		}
	}
	return pods
}

// short reports whether the evictions so far, and those of more pods, take members from a
// gang that must then lose them all.
func (e *Evictor) short(g *problem.RunningGang, more []*cluster.Pod) bool {
	return g.Disruption != gang.DisruptSingle && !spares(g, e.lost(g, more))
}

// spares reports whether a gang can do without some members.
func spares(g *problem.RunningGang, lost []*v1.Pod) bool {
	if len(lost) == 0 {
		return true
	}
	if g.Gang == nil || g.Disruption == gang.DisruptAll || g.Need > 0 || len(lost) > g.Counted-g.Minimum {
		return false
	}
	byTask := map[string]int{}
	for _, pod := range lost {
		task := gang.TaskOf(pod)
		byTask[task]++
		if spare, limited := g.TaskSpare[task]; limited && byTask[task] > spare {
			return false
		}
	}
	return !slices.ContainsFunc(g.Quorums, func(q *gang.Quorum) bool { return wholeParts(q, lost) < q.Minimum })
}

func wholeParts(q *gang.Quorum, lost []*v1.Pod) (whole int) {
	for _, part := range q.Parts {
		spare := part.Counted - part.Minimum
		for _, pod := range lost {
			if slices.Contains(part.Members, pod) {
				spare--
			}
		}
		if spare >= 0 {
			whole++
		}
	}
	return whole
}

// unsettles reports whether the evictions so far, and those of more pods, take from a gang
// what its pending members count on.
func (e *Evictor) unsettles(g *problem.Gang, more []*cluster.Pod) bool {
	running := e.ledger.Running.Gangs[g.Key]
	if running == nil {
		return false
	}
	// The running members say which of several domains is the gang's, and what each part lacks.
	lost := e.lost(running, more)
	return len(lost) > 0 && (g.Split || len(g.Parts) > 0 || !spares(running, lost))
}

// Broken reports whether evictions have taken from a gang what its minimum counted on.
func (e *Evictor) Broken(g *problem.Gang) bool { return e.unsettles(g, nil) }

// Unsettled is [Evictor.Broken] for a ledger that has no evictor, and may have no evictions.
func Unsettled(l *ledger.Ledger, g *problem.Gang) bool {
	return len(l.Evictions()) > 0 && (&Evictor{ledger: l}).Broken(g)
}

// complete adds the rest of each gang that the victims would leave short, and reports
// whether the class may evict them all.
func (e *Evictor) complete(c *problem.Class, victims []*cluster.Pod) (all []*cluster.Pod, allowed bool) {
	all = victims
	var seen []*problem.RunningGang
	for _, victim := range victims {
		g := e.gangOf(victim)
		if g == nil || slices.Contains(seen, g) {
			continue
		}
		seen = append(seen, g)
		if pending := e.pending[*victim.Gang]; pending != nil && slices.ContainsFunc(pending.Classes, e.hasPlaced) && e.unsettles(pending, victims) {
			return nil, false
		}
		if !e.short(g, victims) {
			continue
		}
		for _, pod := range slices.SortedFunc(slices.Values(g.Bound), cluster.Compare) {
			if e.ledger.Evicted(pod) || slices.Contains(victims, pod) {
				continue
			}
			if !e.mayEvict(c, pod) {
				return nil, false
			}
			all = append(all, pod)
		}
	}
	return all, e.budgets.allow(all)
}
