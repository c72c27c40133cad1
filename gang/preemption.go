package gang

import (
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

// Priority returns the priority at which a pod is queued, evicts and is evicted: that of
// its group if the group states one, and otherwise its own.
func Priority(pod *v1.Pod, lookup Lookup) int32 {
	return priorityIn(groupOfPod(pod, lookup), pod, lookup)
}

// Preemptible reports whether a pod of higher priority may evict the pod. It may, unless
// the pod or its group opts out in the manner of Volcano, KAI or YuniKorn. That holds for
// a pod outside any gang too, and does not bind a drain.
func Preemptible(pod *v1.Pod, lookup Lookup) bool {
	own := volcanoPreemptable(&pod.ObjectMeta)
	if own != nil && !*own || pod.Labels[kaiPreemptionKey] == "non-preemptible" || pod.Annotations[yuniKornPreemptionKey] == "false" {
		return false
	}
	switch group := groupOfPod(pod, lookup); {
	case group == nil:
		return true
	case group.Preemptible != nil:
		return *group.Preemptible
	default:
		return group.Source != KAI || priorityIn(group, pod, lookup) < kaiProtectedPriority
	}
}

func groupOfPod(pod *v1.Pod, lookup Lookup) *Group {
	if lookup.Group == nil {
		return nil
	}
	if key, ok := KeyOf(pod); ok {
		return lookup.GroupOf(key)
	}
	return nil
}

func priorityIn(group *Group, pod *v1.Pod, lookup Lookup) int32 {
	if group != nil {
		if priority, stated := group.priority(lookup); stated {
			return priority
		}
	}
	return ownPriority(pod)
}

func ownPriority(pod *v1.Pod) int32 {
	if pod.Spec.Priority == nil {
		return 0
	}
	return *pod.Spec.Priority
}

// systemCritical is the value of the lower of the two classes that every cluster has.
const systemCritical = 2_000_000_000

func (g *Group) priority(lookup Lookup) (value int32, stated bool) {
	switch class := g.class(lookup); {
	case g.Priority != nil:
		return *g.Priority, true
	case class != nil:
		return class.Value, true
	case g.PriorityClassName == "system-cluster-critical":
		return systemCritical, true
	case g.PriorityClassName == "system-node-critical":
		return systemCritical + 1000, true
	}
	return 0, false
}

func (g *Group) class(lookup Lookup) *schedulingv1.PriorityClass {
	if g.PriorityClassName == "" || lookup.PriorityClass == nil {
		return nil
	}
	return lookup.PriorityClass(g.PriorityClassName)
}

func (g *Group) neverPreempts(lookup Lookup) bool {
	if class := g.class(lookup); g.PreemptionPolicy == "" && class != nil && class.PreemptionPolicy != nil {
		return *class.PreemptionPolicy == v1.PreemptNever
	}
	return g.PreemptionPolicy == v1.PreemptNever
}
