package preempt

import (
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/problem"
)

// budgets counts a plan's evictions against the disruption budgets.
type budgets struct {
	*disruption.Account
	waived bool // for a pod that fits no other way, if the problem allows that
}

func (b *budgets) charge(pod *cluster.Pod, evictions int32) { b.Charge(pod.Object, evictions) }

// allowance returns how many more pods like this one may be evicted.
func (b *budgets) allowance(pod *cluster.Pod) int32 {
	if b.waived && !disruption.Futile(pod.Object) {
		return disruption.Unlimited
	}
	return b.Allowance(pod.Object)
}

func (b *budgets) allow(victims []*cluster.Pod) (ok bool) {
	ok = true
	for _, pod := range victims {
		ok = ok && b.allowance(pod) > 0
		b.charge(pod, 1)
	}
	for _, pod := range victims {
		b.charge(pod, -1)
	}
	return ok
}

func (e *Evictor) gangOf(pod *cluster.Pod) *problem.RunningGang {
	if pod.Gang == nil {
		return nil
	}
	return e.ledger.Running.Gangs[*pod.Gang]
}

// short reports whether the evictions so far, and those of more pods, take members
// from a gang that cannot spare them.
func (e *Evictor) short(g *problem.RunningGang, more []*cluster.Pod) bool {
	lost, byTask := 0, map[string]int{}
	for _, pod := range g.Bound {
		if !e.ledger.Evicted(pod) && !slices.Contains(more, pod) {
			continue
		}
		if lost++; g.Gang == nil || g.Need > 0 || lost > g.Counted-g.Minimum {
			return true
		}
		// New members go by one domain's running members, so those must not be the last to leave it.
		if pending := e.pending[g.Key]; pending != nil && pending.Split {
			return true
		}
		task := gang.TaskOf(pod.Object)
		if spare, limited := g.TaskSpare[task]; limited {
			if byTask[task]++; byTask[task] > spare {
				return true
			}
		}
	}
	return false
}

// Broken reports whether evictions have taken from a gang what its minimum counted on.
func (e *Evictor) Broken(g *problem.Gang) bool {
	running := e.ledger.Running.Gangs[g.Key]
	return running != nil && e.short(running, nil)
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
		if seen = append(seen, g); !e.short(g, victims) {
			continue
		}
		if pending := e.pending[*victim.Gang]; pending != nil && slices.ContainsFunc(pending.Classes, e.hasPlaced) {
			return nil, false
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
