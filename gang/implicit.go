package gang

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file derives a Group for the sources that have no group object.

func kueueGroup(members []*v1.Pod) (*Group, error) {
	if len(members) == 0 {
		return nil, waiting("no member states the minimum")
	}
	g := &Group{}
	for _, pod := range members {
		text := pod.Annotations[KueueCountKey]
		n, ok := decimal(text)
		if !ok || n < 1 {
			return nil, invalid("pod %q: annotation %s is %q, must be an integer of at least 1", pod.Name, KueueCountKey, text)
		}
		if g.Minimum != 0 && n != g.Minimum {
			return nil, invalid("annotation %s is %d on pod %q but %d on pod %q", KueueCountKey, g.Minimum, members[0].Name, n, pod.Name)
		}
		g.Minimum = n
	}
	return g, nil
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

// percentGroup also returns the number of successes that the controller remembers.
func percentGroup(key Key, members []*v1.Pod, lookup Lookup) (*Group, int, error) {
	largest, text := 0, ""
	for _, pod := range members {
		p, err := PercentMinimum(pod.Annotations[PercentKey], 100)
		if err != nil {
			return nil, 0, invalid("pod %q: %v", pod.Name, err)
		}
		if p > largest {
			largest, text = p, pod.Annotations[PercentKey]
		}
	}
	if largest == 0 {
		return &Group{Basic: true}, 0, nil
	}
	owner, err := findController(key, members[0], lookup)
	if err != nil {
		return nil, 0, err
	}
	minimum, err := PercentMinimum(text, owner.size)
	return &Group{Minimum: minimum, Basic: minimum == 0}, int(owner.succeeded), err
}

type controller struct {
	meta            *metav1.ObjectMeta
	size, succeeded int32
}

func findController(key Key, member *v1.Pod, lookup Lookup) (controller, error) {
	ref := metav1.GetControllerOfNoCopy(member)
	if ref == nil {
		return controller{}, invalid("annotation %s needs a controller, and pod %q has none", PercentKey, member.Name)
	}
	is := func(group, kind string) bool {
		return ref.Kind == kind && (ref.APIVersion == "" || strings.HasPrefix(ref.APIVersion, group+"/"))
	}
	var c controller
	switch {
	case is("apps", "ReplicaSet"):
		if set := find(lookup.ReplicaSet, key); set != nil {
			c = controller{meta: &set.ObjectMeta, size: orOne(set.Spec.Replicas)}
		}
	case is("apps", "Deployment"):
		if deployment := find(lookup.Deployment, key); deployment != nil {
			c = controller{meta: &deployment.ObjectMeta, size: orOne(deployment.Spec.Replicas)}
		}
	case is("batch", "Job"):
		if job := find(lookup.Job, key); job != nil {
			c = controller{&job.ObjectMeta, orOne(job.Spec.Parallelism), job.Status.Succeeded}
			if job.Spec.Completions != nil {
				c.size = min(c.size, *job.Spec.Completions)
			}
		}
	default:
		return c, invalid("annotation %s needs a ReplicaSet, Deployment or Job as controller, not %q of %q", PercentKey, ref.Kind, ref.APIVersion)
	}
	// A namesake with another UID has replaced the controller, and says nothing of its pods.
	if c.meta == nil || c.meta.UID != "" && key.UID != "" && c.meta.UID != key.UID {
		return c, waiting("%s %q is not found", key.Kind, key.Name)
	}
	return c, nil
}

func find[T any](get func(namespace, name string) *T, key Key) *T {
	if get == nil {
		return nil
	}
	return get(key.Namespace, key.Name)
}

func orOne(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}
