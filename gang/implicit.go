package gang

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// impliedGroup derives a group from the members, of which there are some, or from their
// controller. It is for a gang that has no group object.
func impliedGroup(key Key, members []*v1.Pod, lookup Lookup) (statement, error) {
	// A pod that names no group is here by the name of the one to be made for its controller.
	lacking := func(annotation string) int {
		return slices.IndexFunc(members, func(pod *v1.Pod) bool { return pod.Annotations[annotation] == "" })
	}
	switch key.Source {
	case Kueue:
		if key.Kind != "" {
			return kueueWorkload(key, members, lookup)
		}
		return kueueGroup(members)
	case YuniKorn:
		return yuniKornGroup(members, lookup)
	case OldCoscheduling:
		if slices.ContainsFunc(members, func(pod *v1.Pod) bool { return pod.Labels[oldGroupKey] == "" }) {
			return labelledGroup(members)
		}
	case Volcano:
		if i := lacking(VolcanoGroupKey); i >= 0 && volcanoGroupName(members[i]) == key.Name {
			return volcanoWorkload(members[i], lookup)
		}
	case KAI:
		if i := lacking(kaiGroupKey); i >= 0 && kaiGroupName(members[i]) == key.Name {
			return kaiWorkload(members[i], lookup)
		}
	case Workload:
		return statement{}, waiting("its Workload is not found, or does not list it")
	}
	return statement{}, waiting("its PodGroup is not found")
}

// labelledGroup reads the minimum that the first coscheduling plugin took from a label.
// Without it the pods are no gang.
func labelledGroup(members []*v1.Pod) (statement, error) {
	if !slices.ContainsFunc(members, func(pod *v1.Pod) bool { return pod.Labels[oldMinimumKey] != "" }) {
		return noGang(), nil
	}
	minimum, err := agreedCount(members, "label "+oldMinimumKey, func(pod *v1.Pod) string { return pod.Labels[oldMinimumKey] })
	return statement{Group: &Group{Minimum: minimum}}, err
}

// agreedCount returns the positive number that every member must state in a field.
func agreedCount(members []*v1.Pod, field string, read func(*v1.Pod) string) (count int, err error) {
	for _, pod := range members {
		n, ok := decimal(read(pod))
		if !ok || n < 1 {
			return 0, invalid("pod %q: %s is %q, must be an integer of at least 1", pod.Name, field, read(pod))
		}
		if count != 0 && n != count {
			return 0, invalid("%s is %d on pod %q but %d on pod %q", field, count, members[0].Name, n, pod.Name)
		}
		count = n
	}
	return count, nil
}

// PercentMinimum returns the minimum for a [PercentKey] annotation on the pods of a
// controller of the given size: that percent, rounded down but at least 1. It is 0,
// for no gang, if the percent or the size is 0.
func PercentMinimum(percent string, size int32) (int, error) {
	p, ok := decimal(percent)
	switch {
	case !ok || p > 100:
		return 0, invalid("annotation %s is %q, must be an integer from 0 to 100", PercentKey, percent)
	case size < 0:
		return 0, invalid("the controller's size is negative (%d)", size)
	case p == 0 || size == 0:
		return 0, nil
	}
	return int(max(1, int64(size)*int64(p)/100)), nil
}

func percentGroup(members []*v1.Pod, lookup Lookup) (statement, error) {
	largest, text := 0, ""
	for _, pod := range members {
		p, err := PercentMinimum(pod.Annotations[PercentKey], 100)
		if err != nil {
			return statement{}, invalid("pod %q: %v", pod.Name, err)
		}
		if p > largest {
			largest, text = p, pod.Annotations[PercentKey]
		}
	}
	if largest == 0 {
		return noGang(), nil
	}
	owner := controllerOf(members[0], lookup)
	switch {
	case owner.ref == nil:
		return statement{}, invalid("annotation %s needs a controller, and pod %q has none", PercentKey, members[0].Name)
	case owner.kind != replicaSet && owner.kind != deployment && owner.kind != batchJob:
		return statement{}, invalid("annotation %s needs a ReplicaSet, Deployment or Job as controller, not %q of %q", PercentKey, owner.ref.Kind, owner.ref.APIVersion)
	case owner.meta == nil:
		return statement{}, owner.notFound()
	}
	minimum, err := PercentMinimum(text, owner.size)
	return statement{Group: &Group{Minimum: minimum, Basic: minimum == 0}, succeeded: int(owner.succeeded)}, err
}
