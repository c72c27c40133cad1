package problem

import (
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
	scene, lists := rule.Scene{Objects: &c.state.Objects, Nodes: c.Nodes, Index: c.Index, Remember: c.Remember}, map[needs]*needs{}
	for i, store := range c.state.Rules {
		var ranks []int
		var objects []*v1.Pod
		for rank := range c.Pods {
			if pod := &c.Pods[rank]; pod.Rules&(1<<i) != 0 && (pod.Hold == nil || pod.Nominated) {
				ranks, objects = append(ranks, rank), append(objects, pod.Object)
			}
		}
		if len(ranks) > 0 {
			c.Rules[i] = store.Begin(scene, objects)
		}
		for turn, rank := range ranks {
			pod := &c.Pods[rank]
			if c.interrupted(turn) {
				return
			}
			if pod.Hold != nil {
				continue
			}
			list := needs{c.needs[rank], Need{Rule: i}}
			list.last.Need, pod.Hold = c.Rules[i].Need(pod.Object)
			if list.last.Need != nil {
				if lists[list] == nil {
					lists[list] = new(list)
				}
				c.needs[rank] = lists[list]
			}
		}
	}
}
