package preempt

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file says what evicting its members does to a running gang.

// gangOf returns the gang that a pod counts towards, or nil.
func (e *Evictor) gangOf(pod *cluster.Pod) *problem.RunningGang {
	if pod.Gang == nil || pod.Terminating {
		return nil
	}
	return e.Running.Gangs[*pod.Gang]
}

// lost returns the members that the evictions so far, and those of more pods, take from a gang.
func (e *Evictor) lost(g *problem.RunningGang, more []ledger.Occupant) (pods []*v1.Pod) {
	for _, pod := range g.Bound {
		if e.Evicted(pod) || among(more, pod) {
			pods = append(pods, pod.Object)
		}
	}
	return pods
}

func among(occupants []ledger.Occupant, pod *cluster.Pod) bool {
	return slices.ContainsFunc(occupants, func(o ledger.Occupant) bool { return o.Pod == pod })
}

// short reports whether the evictions so far, and those of more pods, take members from a
// gang that must then lose them all.
func (e *Evictor) short(g *problem.RunningGang, more []ledger.Occupant) bool {
	return g.Disruption != gang.DisruptSingle && !disruption.Spares(g.Gang, g.Disruption, e.lost(g, more))
}

// unsettles reports whether the evictions so far, and those of more pods, take from a gang
// what its pending members count on.
func (e *Evictor) unsettles(g *problem.Gang, more []ledger.Occupant) bool {
	running := e.Running.Gangs[g.Key]
	if running == nil {
		return false
	}
	// The running members say which of several domains is the gang's, and what each part lacks.
	lost := e.lost(running, more)
	return len(lost) > 0 && (g.Split || len(g.Parts) > 0 || !disruption.Spares(running.Gang, running.Disruption, lost))
}

// Undermined reports whether a ledger's evictions have taken from a gang what its minimum counted on.
func Undermined(l *ledger.Ledger, g *problem.Gang) bool {
	return l.Running != nil && (&Evictor{Ledger: l}).unsettles(g, nil)
}

// remove evicts some running pods for a class.
func (e *Evictor) remove(victims []ledger.Occupant, heir *problem.Class) {
	for _, o := range victims {
		if o.Pod.Gang != nil && e.pending[*o.Pod.Gang] != nil {
			e.struck = append(e.struck, e.pending[*o.Pod.Gang])
		}
	}
	e.Remove(victims, heir)
}

// Struck returns the pending gangs that may have lost running members since the last call, some of them repeatedly.
func (e *Evictor) Struck() (gangs []*problem.Gang) {
	gangs, e.struck = slices.Compact(e.struck), nil
	return gangs
}

// complete adds the rest of each gang that the victims would leave short, and reports
// whether the class may evict them all.
func (e *Evictor) complete(c *problem.Class, victims []ledger.Occupant) (all []ledger.Occupant, allowed bool) {
	all = victims
	var seen []*problem.RunningGang
	for _, victim := range victims {
		g := e.gangOf(victim.Pod)
		if g == nil || slices.Contains(seen, g) {
			continue
		}
		seen = append(seen, g)
		if pending := e.pending[*victim.Pod.Gang]; pending != nil && slices.ContainsFunc(pending.Classes, e.hasPlaced) && e.unsettles(pending, victims) {
			return nil, false
		}
		if !e.short(g, victims) {
			continue
		}
		for _, o := range e.occupants(g.Bound) {
			if e.Evicted(o.Pod) || among(victims, o.Pod) {
				continue
			}
			if !e.mayEvict(c, o.Pod) {
				return nil, false
			}
			all = append(all, o)
		}
	}
	return all, e.withinBudgets(all) && e.withinShares(c, all)
}
