package problem

import (
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
)

// Running is what preemption needs to know of the bound pods.
type Running struct {
	OnNode  [][]*cluster.Pod // in no particular order
	Budgets *disruption.Budgets
	// Waivable lets a pod that fits no other way evict past the budgets.
	Waivable bool
	Gangs    map[gang.Key]*RunningGang

	protected map[*cluster.Pod]bool // the members that may not be preempted
}

// Protects reports whether a bound pod, or its group, has opted out of preemption. Room
// that a terminating pod is about to free may be waited for all the same.
func (r *Running) Protects(pod *cluster.Pod) bool {
	switch {
	case pod.Terminating:
		return false
	case pod.Gang != nil:
		return r.protected[pod]
	}
	return !gang.Preemptible(pod.Object, gang.Lookup{})
}

// RunningGang is a gang with bound members.
type RunningGang struct {
	// Gang is nil if its minimum is unknown, or if it has none: then it has no member to spare.
	*gang.Gang
	Disruption gang.Disruption
	Bound      []*cluster.Pod // but for those that are terminating; in no particular order
}

func (c *compiler) listRunning() {
	if !c.Evictions {
		return
	}
	c.Running = &Running{OnNode: make([][]*cluster.Pod, len(c.Nodes)), Budgets: c.state.Budgets(), Waivable: c.IgnoreBudgets, Gangs: map[gang.Key]*RunningGang{}}
	for n, host := range c.Hosts {
		c.Running.OnNode[n] = c.state.Residents(host)
	}
	c.listRunningGangs()
}

func (c *compiler) listRunningGangs() {
	lookup := c.state.GangLookup()
	c.Running.protected = map[*cluster.Pod]bool{}
	for key := range c.state.GangKeys() {
		g := &RunningGang{Bound: staying(c.boundMembers(key))}
		if len(g.Bound) == 0 || c.ctx.Err() != nil {
			continue
		}
		for _, pod := range g.Bound {
			if !gang.Preemptible(pod.Object, lookup) {
				c.Running.protected[pod] = true
			}
		}
		if group := lookup.GroupOf(key); group != nil {
			g.Disruption = group.Disruption
		}
		var err error
		g.Gang, err = c.state.Gang(key)
		if g.Gang != nil || err != nil || g.Disruption == gang.DisruptAll {
			c.Running.Gangs[key] = g
		}
	}
}
