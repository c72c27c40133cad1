package gang

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/marks"
)

const (
	kueueFastKey          = "kueue.x-k8s.io/pod-group-fast-admission"
	kueueMinimumKey       = "kueue.x-k8s.io/job-min-parallelism"
	kueueWorkloadKey      = "kueue.x-k8s.io/workload"
	kueueRoleKey          = "kueue.x-k8s.io/role-hash"
	kueueSetGroupKey      = "kueue.x-k8s.io/podset-group-name"
	kueueUnconstrainedKey = "kueue.x-k8s.io/podset-unconstrained-topology"
	kueueSliceKey         = "kueue.x-k8s.io/podset-slice-required-topology"
	kueueSliceSizeKey     = "kueue.x-k8s.io/podset-slice-size"
	kueueLayersKey        = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
)

// asksForTopology reports whether Kueue would admit the pod only with nodes for its whole pod set.
func asksForTopology(pod *v1.Pod) bool {
	if len(pod.Annotations) == 0 {
		return false
	}
	for _, key := range [...]string{RequiredTopologyKey, PreferredTopologyKey, kueueSliceKey, kueueSliceSizeKey, kueueLayersKey} {
		if _, ok := pod.Annotations[key]; ok {
			return true
		}
	}
	return pod.Annotations[kueueUnconstrainedKey] == "true"
}

// admittedByKueue reports whether Kueue has chosen the pod's domain itself. Then the pod
// is gated until its node selector says which.
func admittedByKueue(pod *v1.Pod) bool { return pod.Annotations[kueueWorkloadKey] != "" }

// kueueKey is for a pod that asks for a topology outside a pod group. Kueue admits the
// pods of a Deployment one by one.
func kueueKey(pod *v1.Pod) Key {
	ref := metav1.GetControllerOfNoCopy(pod)
	if kind := kindOf(ref); kind == replicaSet || kind == deployment || kind == daemonSet {
		ref = nil
	}
	return controllerKey(Kueue, pod, ref)
}

func kueueGroup(members []*v1.Pod) (statement, error) {
	total, err := agreedCount(members, "annotation "+KueueCountKey, func(pod *v1.Pod) string { return pod.Annotations[KueueCountKey] })
	g := statement{Group: &Group{Minimum: total, Queue: members[0].Labels[marks.KueueQueue]}}
	if slices.ContainsFunc(members, func(pod *v1.Pod) bool { return pod.Annotations[kueueFastKey] == "true" }) {
		g.Basic, g.absent = true, max(0, total-len(members))
	}
	return g, err
}

// kueueWorkload derives the group of the pods that have a [kueueKey].
func kueueWorkload(key Key, members []*v1.Pod, lookup Lookup) (statement, error) {
	owner := controllerOf(members[0], lookup)
	switch {
	case key.Kind == "Pod":
		return noGang(), nil
	case owner.kind == otherKind:
		return statement{}, unsupported("a Kueue pod set of a " + key.Kind)
	case owner.meta == nil:
		return statement{}, owner.notFound()
	}
	// The pod set of a JobSet or the like spans several Jobs, and only that object says which.
	if above := metav1.GetControllerOfNoCopy(owner.meta); above != nil && above.Kind != "CronJob" {
		return statement{}, unsupported(fmt.Sprintf("a Kueue pod set of %s %q", above.Kind, above.Name))
	}
	g := statement{Group: &Group{Queue: owner.meta.Labels[marks.KueueQueue]}, succeeded: int(owner.succeeded)}
	if owner.kind == statefulSet { // which Kueue makes a pod group with fast admission
		g.Basic, g.absent = true, max(0, int(owner.size)-len(members))
		return g, nil
	}
	least, _, err := owner.count(kueueMinimumKey)
	g.Minimum = min(cmp.Or(least, int(owner.size)), int(owner.size))
	g.Basic = g.Minimum < 1
	return g, err
}
