package cluster

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// Snapshot returns the objects as they are believed to be, each list in order of names.
func (s *State) Snapshot() *model.Snapshot {
	snapshot, budgets := &model.Snapshot{}, s.Budgets().NewAccount()
	for _, host := range s.Table().Hosts {
		snapshot.Nodes = append(snapshot.Nodes, s.hosts[host].node)
	}
	for _, pod := range s.pods.All() {
		snapshot.Pods = append(snapshot.Pods, pod.Believed())
	}
	slices.SortFunc(snapshot.Pods, func(a, b *v1.Pod) int { return model.KeyOf(a).Compare(model.KeyOf(b)) })
	for _, list := range model.Lists() {
		objects := maps.Collect(s.Objects.In(list))
		for _, key := range slices.SortedFunc(maps.Keys(objects), model.Key.Compare) {
			obj := objects[key]
			if budget, ok := obj.(*policyv1.PodDisruptionBudget); ok {
				obj = budgets.Remainder(budget)
			}
			snapshot.Add(obj)
		}
	}
	return snapshot
}
