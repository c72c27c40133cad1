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
}

// RunningGang is a gang with bound members.
type RunningGang struct {
	// Gang is nil if its minimum is unknown: then it is evicted whole or not at all.
	*gang.Gang
	Bound []*cluster.Pod // in no particular order
}

func (c *compiler) listRunning() {
	if !c.Evictions {
		return
	}
	c.Running = &Running{OnNode: make([][]*cluster.Pod, len(c.Nodes)), Budgets: c.state.Budgets(), Waivable: c.IgnoreBudgets, Gangs: map[gang.Key]*RunningGang{}}
	for n, host := range c.Hosts {
		c.Running.OnNode[n] = c.state.Residents(host)
	}
	for key := range c.state.GangKeys() {
		g := &RunningGang{}
		for pod := range c.state.Members(key) {
			if pod.Phase == cluster.Bound {
				g.Bound = append(g.Bound, pod)
			}
		}
		if len(g.Bound) == 0 || c.ctx.Err() != nil {
			continue
		}
		var err error
		if g.Gang, err = c.state.Gang(key); g.Gang != nil || err != nil {
			c.Running.Gangs[key] = g
		}
	}
}
