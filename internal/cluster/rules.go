package cluster

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Scene returns the cluster as the rules with state see it.
func (s *State) Scene(ctx context.Context) rule.Scene {
	t := s.Table()
	return rule.Scene{Ctx: ctx, Objects: &s.Objects, Nodes: t.Nodes, Index: t.Index, Remember: t.Remember, Capacity: t.Capacity}
}

// reside tells a rule of a bound pod that it concerns.
func (s *State) reside(rule int, pod *Pod, sign int) {
	s.Rules[rule].Reside(pod.Object, sign)
	s.concerned[rule].AddSize(&pod.Shape.Demand, int64(sign))
}

// Concerned returns, by rule, the size of the bound pods that it concerns.
func (s *State) Concerned() []Demand { return slices.Clone(s.concerned) }

// Shared returns the objects through which a pod bears on other nodes than its own, and the rules
// under which it may do so otherwise.
func (s *State) Shared(pod *Pod) (names []model.Key, others rule.Set) {
	for i := range pod.Rules.All() {
		if store, ok := s.Rules[i].(rule.Sharing); ok {
			names = append(names, store.Names(pod.Object)...)
		} else {
			others |= 1 << i
		}
	}
	return names, others
}

// supply is a resource that a rule with state can provide.
type supply struct {
	name v1.ResourceName
	rule int
}

// countSupplies counts the objects that let each rule supply a resource.
func (s *State) countSupplies(obj metav1.Object, sign int) {
	for i, store := range s.Rules {
		for _, name := range store.Supplies(obj) {
			if key := (supply{name, i}); s.supplies.Get(key)+sign == 0 {
				s.supplies.Delete(key)
			} else {
				s.supplies.Set(key, s.supplies.Get(key)+sign)
			}
		}
	}
}

// suppliersOf returns the rules that supply something that a pod requests.
func (s *State) suppliersOf(pod *Pod) (set rule.Set) {
	if s.supplies.Len() == 0 || pod.Shape == nil {
		return 0
	}
	for _, r := range pod.Shape.Requests {
		for i := range s.Rules {
			if r.Name != v1.ResourceCPU && r.Name != v1.ResourceMemory && s.supplies.Get(supply{r.Name, i}) > 0 {
				set |= 1 << i
			}
		}
	}
	return set
}

// resupply reads again the pods that request what an object supplies, after an event for it.
func (s *State) resupply(obj metav1.Object) {
	var names []v1.ResourceName
	for _, store := range s.Rules {
		names = append(names, store.Supplies(obj)...)
	}
	if len(names) == 0 {
		return
	}
	var stale []*Pod
	for _, pod := range s.pods.All() {
		if pod.Shape != nil && slices.ContainsFunc(pod.Shape.Requests, func(r affinity.Request) bool { return slices.Contains(names, r.Name) }) {
			stale = append(stale, pod)
		}
	}
	for _, pod := range stale {
		s.believe(pod, pod.assumption())
	}
}

// Supplied reports whether a rule with state may provide a resource on nodes that have none.
func (s *State) Supplied(name v1.ResourceName) bool {
	for i := range s.Rules {
		if s.supplies.Get(supply{name, i}) > 0 {
			return true
		}
	}
	return false
}

// Charges returns what queues count of the objects that a pod uses.
func (s *State) Charges(pod *v1.Pod) (charges []rule.Charge) {
	for _, store := range s.Rules {
		if metered, ok := store.(rule.Metered); ok {
			charges = append(charges, metered.Charges(s.Scene(context.Background()), pod)...)
		}
	}
	return charges
}

// Stock returns how much the rules with state have of a resource, and how much of that is free on
// some nodes, if they can say.
func (s *State) Stock(name v1.ResourceName, open labels.Bitset) (total, free int64, known bool) {
	for i, store := range s.Rules {
		if metered, ok := store.(rule.Metered); ok && s.supplies.Get(supply{name, i}) > 0 {
			return metered.Stock(s.Scene(context.Background()), name, open)
		}
	}
	return 0, 0, true
}
