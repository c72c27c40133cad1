package problem

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/rule"
)

// needs is a list of what a pod asks of the rules with state. Equal lists are one pointer, and
// nil is the empty one.
type needs struct {
	earlier *needs
	last    Need
}

func (n *needs) all() []Need {
	if n == nil {
		return nil
	}
	return append(n.earlier.all(), n.last)
}

// askRules finds what each pod needs of the rules with state, and holds those that must wait.
func (c *compiler) askRules() {
	c.Rules = make([]rule.Rule, len(c.state.Rules))
	scene, lists := c.state.Scene(c.ctx), map[needs]*needs{}
	scene.Evictions = c.Evictions || c.Departures
	for i, store := range c.state.Rules {
		var ranks []int
		var objects []*v1.Pod
		for rank := 0; rank < len(c.Pods) && c.concerning&(1<<i) != 0; rank++ {
			if pod := &c.Pods[rank]; pod.Rules&(1<<i) != 0 && (pod.Hold == nil || pod.Nominated) {
				ranks, objects = append(ranks, rank), append(objects, pod.Object)
			}
		}
		if len(ranks) > 0 || store.HasCounts() {
			c.Rules[i] = store.Begin(scene, objects)
		}
		for turn, rank := range ranks {
			pod := &c.Pods[rank]
			if c.interrupted(turn) {
				return
			}
			need, hold := c.Rules[i].Need(pod.Object) // also of a held nominee, whose room includes what it takes
			pod.Hold = cmp.Or(pod.Hold, hold)
			if list := (needs{c.needs[rank], Need{need, i}}); need != nil {
				if lists[list] == nil {
					lists[list] = new(list)
				}
				c.needs[rank] = lists[list]
			}
		}
	}
	c.needLists = len(lists)
}

// Has reports whether any stateful need of the class has a trait.
func (c *Class) Has(trait func(*rule.Traits) bool) bool {
	return slices.ContainsFunc(c.Needs, func(n Need) bool { return trait(n.Traits()) })
}
