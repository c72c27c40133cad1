package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Pod is what the controller of a StatefulSet or a DaemonSet reads from a pod.
type Pod struct {
	Name string
	// Updated means that the pod was made from the current template.
	Updated bool
	// Available means that it has been ready for minReadySeconds.
	Available bool
	// Terminating means that it is being deleted, and Finished that it has
	// succeeded or failed. Either overrides Available.
	Terminating, Finished bool
}

func (p Pod) serves() bool { return p.Available && !p.Terminating && !p.Finished }

// StatefulSet is the part of a StatefulSet that decides the order of its pods.
type StatefulSet struct {
	// The ordinals run from First to First+Replicas-1.
	Replicas, First int32
	// Parallel lets pods come and go without waiting for their neighbours.
	Parallel bool
	// OnDelete leaves old pods alone until someone else deletes them.
	OnDelete bool
	// Partition is how many of the lowest ordinals keep the template they have.
	Partition int32
	// MaxUnavailable is how many pods an update may take down at once. 0 counts as 1.
	MaxUnavailable int32
}

// FromStatefulSet applies the defaults and resolves maxUnavailable, of which a
// percent rounds down, though never to 0.
func FromStatefulSet(set *appsv1.StatefulSet) (StatefulSet, error) {
	if set == nil {
		return StatefulSet{}, fmt.Errorf("the StatefulSet is nil: %w", ErrInvalid)
	}
	spec := &set.Spec
	rolling := valueOr(spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	s := StatefulSet{
		Replicas:  valueOr(spec.Replicas, 1),
		First:     valueOr(spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start,
		Parallel:  spec.PodManagementPolicy == appsv1.ParallelPodManagement,
		OnDelete:  spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		Partition: valueOr(rolling.Partition, 0),
	}
	maxUnavailable := valueOr(rolling.MaxUnavailable, intstr.FromInt32(1))
	unavailable, ok := writtenShare(maxUnavailable)
	var fault string
	switch {
	case s.Replicas < 0:
		fault = fmt.Sprintf("replicas is negative (%d)", s.Replicas)
	case s.First < 0 || s.First > math.MaxInt32-s.Replicas:
		fault = fmt.Sprintf("ordinals.start is out of range (%d)", s.First)
	case s.Partition < 0:
		fault = fmt.Sprintf("partition is negative (%d)", s.Partition)
	case !ok || unavailable == 0:
		fault = fmt.Sprintf("maxUnavailable is %q, must be an integer of at least 1 or a percent from 1%% to 100%%", maxUnavailable.String())
	case !s.Parallel && cmp.Or(spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement) != appsv1.OrderedReadyPodManagement:
		fault = fmt.Sprintf("podManagementPolicy %q is unknown", spec.PodManagementPolicy)
	case !s.OnDelete && !rolls(string(spec.UpdateStrategy.Type)):
		fault = fmt.Sprintf("updateStrategy %q is unknown", spec.UpdateStrategy.Type)
	}
	if fault != "" {
		return StatefulSet{}, invalidObject("StatefulSet", &set.ObjectMeta, fault)
	}
	if maxUnavailable.Type == intstr.String {
		unavailable = unavailable * int64(s.Replicas) / 100
	}
	s.MaxUnavailable = int32(max(unavailable, 1))
	return s, nil
}

func rolls(strategy string) bool { return strategy == "" || strategy == string(RollingUpdate) }

func invalidObject(kind string, meta *metav1.ObjectMeta, fault string) error {
	return fmt.Errorf("%s %s/%s: %s: %w", kind, namespaceOf(meta), meta.Name, fault, ErrInvalid)
}

// Updates reports whether a pod of this ordinal is made from the current template.
// The others are made from the template of the last rollout that finished.
func (s StatefulSet) Updates(ordinal int32) bool { return ordinal-s.First >= s.Partition }

func (s StatefulSet) wants(ordinal int32) bool {
	return ordinal >= s.First && ordinal-s.First < s.Replicas
}

// Next takes the set's pods by ordinal, and returns the ordinals to create and then
// those to delete. If a pod cannot be created, the controller does none of the rest.
//
// Missing pods come first, lowest ordinal first. Surplus pods go next, and then
// outdated ones, highest first. Unless the set is Parallel, each of these waits until
// all before it is available, so one pod that never gets ready stops even its own
// replacement.
func (s StatefulSet) Next(pods map[int32]Pod) (create, remove []int32) {
	var unavailable int32
	for i := range s.Replicas {
		pod, exists := pods[s.First+i]
		if pod.serves() {
			continue
		}
		unavailable++
		if !exists {
			create = append(create, s.First+i)
		} else if pod.Finished && !pod.Terminating {
			remove = append(remove, s.First+i)
		}
		if !s.Parallel {
			return create, remove
		}
	}

	surplus := slices.DeleteFunc(slices.Collect(maps.Keys(pods)), s.wants)
	slices.SortFunc(surplus, func(a, b int32) int { return cmp.Compare(b, a) })
	if !s.Parallel && len(surplus) > 0 {
		// Of several unavailable pods the controller would remove only the lowest, and
		// it is not that one's turn.
		last := pods[surplus[0]]
		if last.Terminating || !last.serves() && slices.ContainsFunc(surplus[1:], func(o int32) bool { return !pods[o].serves() }) {
			return nil, nil
		}
		return nil, surplus[:1]
	}
	remove = append(remove, slices.DeleteFunc(surplus, func(o int32) bool { return pods[o].Terminating })...)
	if s.OnDelete {
		return create, remove
	}
	return create, append(remove, s.outdated(pods, max(s.MaxUnavailable, 1)-unavailable)...)
}

// outdated returns the old pods that may go now: those that are down already, and as
// many others as the budget allows.
func (s StatefulSet) outdated(pods map[int32]Pod, budget int32) (ordinals []int32) {
	for i := s.Replicas - 1; i >= max(s.Partition, 0); i-- {
		pod, exists := pods[s.First+i]
		switch {
		case !exists || pod.Updated || pod.Terminating || pod.Finished:
		case !pod.Available:
			ordinals = append(ordinals, s.First+i)
		case budget > 0:
			ordinals = append(ordinals, s.First+i)
			budget--
		}
	}
	return ordinals
}

// Complete reports whether the set has exactly its pods, all available, and none that
// its strategy would still replace.
func (s StatefulSet) Complete(pods map[int32]Pod) bool {
	for ordinal, pod := range pods {
		if !s.wants(ordinal) || !pod.serves() || !pod.Updated && !s.OnDelete && s.Updates(ordinal) {
			return false
		}
	}
	return len(pods) == int(s.Replicas)
}
