package fleet

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// A later pass of a consolidation may remove a node to which an earlier one has sent pods, or that
// it has bought. This file takes such detours out.

// shorten carries the changes out again without their detours, and keeps the result if the engine
// lets it end the same.
func (c *consolidation) shorten() error {
	direct, found := c.direct()
	if !found || c.ctx.Err() != nil {
		return nil
	}
	w, changes := c.start, c.regroup(direct)
	for _, next := range changes {
		after, failed, err := w.carryOut(next)
		if err != nil || len(failed) > 0 {
			return err
		}
		w = after
	}
	if maps.Equal(wishesOf(c.lastPlacements()), wishesOf(w.lastPlacements())) && w.moves() <= c.moves() {
		c.world, c.changes = w, changes
	}
	return nil
}

// direct returns the changes with each pod sent straight to its next node, unless that is in
// another domain of a spread: what was valid there later need not be so earlier.
func (c *consolidation) direct() (changes []change, found bool) {
	labels := map[string]map[string]string{}
	for _, node := range c.start.State().Table().Nodes {
		labels[node.Name] = node.Labels
	}
	earlier := map[model.Key]wishes{} // those of the change that last placed the pod
	for _, old := range c.changes {
		for _, node := range old.buy {
			labels[node.Name] = node.Template.Node.Labels
		}
		next := old
		next.to = maps.Clone(old.to)
		next.move = slices.DeleteFunc(slices.Clone(old.move), func(pod *cluster.Pod) bool {
			before, to := earlier[pod.Key], old.to[pod.Key]
			if before == nil || !sameDomains(pod.Object, labels[before[pod.Key]], labels[to]) {
				return false
			}
			before[pod.Key], found = to, true
			delete(next.to, pod.Key)
			return true
		})
		for key := range next.to {
			earlier[key] = next.to
		}
		changes = append(changes, next)
	}
	return changes, found
}

func sameDomains(pod *v1.Pod, a, b map[string]string) bool {
	return !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(s v1.TopologySpreadConstraint) bool {
		return s.WhenUnsatisfiable == v1.DoNotSchedule && s.TopologyKey != v1.LabelHostname && a[s.TopologyKey] != b[s.TopologyKey]
	})
}

// regroup buys each node when it is first needed, if it still is, and joins a change that then
// saves nothing to the next.
func (c *consolidation) regroup(changes []change) (groups []change) {
	prices, unbought := maps.Clone(c.prices), map[string]*Node{}
	for _, old := range changes {
		for _, node := range old.buy {
			prices[node.Name], unbought[node.Name] = node.Template.Price, node
		}
	}
	saves := func(group change) bool {
		saving := -cost(group.buy)
		for _, name := range group.close {
			saving += prices[name]
		}
		return saving > 0 || len(group.buy)+len(group.close)+len(group.move) == 0
	}
	for _, next := range changes {
		next.buy = nil
		for _, pod := range slices.Concat(next.move, next.start) {
			if node := unbought[next.to[pod.Key]]; node != nil {
				next.buy = append(next.buy, node)
				delete(unbought, node.Name)
			}
		}
		next.close = slices.DeleteFunc(slices.Clone(next.close), func(name string) bool { return unbought[name] != nil })
		if last := len(groups) - 1; last >= 0 && !saves(groups[last]) {
			groups, next = groups[:last], merge([]change{groups[last], next})
		}
		groups = append(groups, next)
	}
	for last := len(groups) - 1; last > 0 && !saves(groups[last]); last-- {
		groups = append(groups[:last-1], merge(groups[last-1:]))
	}
	return groups
}
