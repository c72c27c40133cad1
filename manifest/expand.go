package manifest

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/admission"
)

// expander plays the workload controllers. It first works out all that is lacking,
// so that an input past the limit is refused before any pod is made.
type expander struct {
	*store
	rules   *admission.Rules
	quotas  *admission.Quotas
	binder  *admission.Binder
	unspent *admission.Quotas // as they stand before the release
	owners  owners
	managed map[*appsv1.ReplicaSet]bool // sized by a Deployment
	nodes   []*v1.Node
	taints  *affinity.Nodes // of nodes, once a DaemonSet needs it
	now     metav1.Time     // just after the newest object, so that new pods queue last
	orders  []order
	room    int // left of maxExpanded
}

// order is the pods that one controller lacks.
type order struct {
	from     *entry // the workload as it was written
	owner    metav1.Object
	template *v1.PodTemplateSpec // the order's own copy
	stateful *appsv1.StatefulSet // gives each pod its name and claims, if set
	like     *admission.Precedent
	slots    []int
	// vary, if set, makes a pod differ from the others. The pod's maps and slices are
	// shared, and must be replaced and not changed.
	vary func(pod *v1.Pod, slot int)
}

// expand returns the number of pods that it added.
func expand(s *store, rules *admission.Rules) (int, error) {
	x := &expander{store: s, rules: rules, owners: newOwners(s), managed: map[*appsv1.ReplicaSet]bool{}, room: maxExpanded}
	for _, e := range s.entries {
		if created := e.object.GetCreationTimestamp(); !created.IsZero() && !created.Before(&x.now) {
			x.now = metav1.NewTime(created.Add(time.Second))
		}
		if node, ok := e.object.(*v1.Node); ok {
			x.nodes = append(x.nodes, node)
		}
	}
	slices.SortFunc(x.nodes, func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })

	x.noteMissingClaims()
	x.createNamed()

	// This order puts Deployments before their ReplicaSets, and keeps generated names
	// from depending on the order of the input.
	workloads := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return templateOf(e.object) == nil && !e.kind.custom })
	slices.SortFunc(workloads, compareEntries)
	for _, e := range workloads {
		if err := x.workload(e); err != nil {
			return 0, e.wrap(err)
		}
	}
	made := 0
	for _, o := range x.orders {
		made += x.fulfil(o)
	}
	return made, nil
}

func (x *expander) workload(e *entry) error {
	// A Deployment that is being deleted must still speak for its ReplicaSets.
	if _, ok := e.object.(*appsv1.Deployment); !ok && e.object.GetDeletionTimestamp() != nil {
		return nil
	}
	switch o := e.object.(type) {
	case *appsv1.Deployment:
		return x.deployment(e, o)
	case *appsv1.ReplicaSet:
		if !x.managed[o] {
			return x.replicas(e, o.Spec.Selector, o.Spec.Replicas)
		}
	case *v1.ReplicationController:
		return x.replicas(e, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Replicas)
	case *appsv1.StatefulSet:
		return x.statefulSet(e, o)
	case *appsv1.DaemonSet:
		return x.daemonSet(e, o)
	case *batchv1.Job:
		return x.job(e, o)
	case *unstructured.Unstructured:
		if e.kind.group == "batch.volcano.sh" {
			return x.volcanoJob(e, o)
		}
		if e.kind.foreign && e.named {
			x.mention(e, "gets no pods, as its controller is not one that is played here")
		}
	}
	return nil
}

// order books a pod for each slot.
func (x *expander) order(o order, field string, slots iter.Seq[int]) error {
	t := o.template
	cost := 1 + len(t.Spec.ResourceClaims) + (len(t.Labels)+len(t.Annotations)+len(t.Spec.Volumes))/100
	if o.stateful != nil {
		cost += len(o.stateful.Spec.VolumeClaimTemplates)
	}
	for _, volume := range t.Spec.Volumes {
		if volume.Ephemeral != nil {
			cost++
		}
	}
	for slot := range slots {
		x.room -= cost
		if x.room < 0 {
			return fmt.Errorf("%s: %w: the workloads lack more than %d pods and claims", field, ErrLimit, maxExpanded)
		}
		o.slots = append(o.slots, slot)
	}
	if len(o.slots) > 0 {
		x.orders = append(x.orders, o)
	}
	return nil
}

// span yields n numbers, starting at first.
func span(first, n int32, wanted func(int) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range int(n) {
			if slot := int(first) + i; (wanted == nil || wanted(slot)) && !yield(slot) {
				return
			}
		}
	}
}

// active counts the pods that their controller would not replace.
func active(pods []*v1.Pod) (n int32) {
	for _, pod := range pods {
		if !finished(pod) && pod.DeletionTimestamp == nil {
			n++
		}
	}
	return n
}

// noteKept warns that a manifest's template does not reach the pods that exist.
func (x *expander) noteKept(e *entry, pods []*v1.Pod) {
	if !e.admitted && active(pods) > 0 {
		x.warn(e, "has pods already, which stay as they are even if its template has changed")
	}
}

// precedent returns the newest pod that a workload has made from its live template, which
// the labels pick out if they are known.
func precedent(e *entry, pods []*v1.Pod, label, value string) *admission.Precedent {
	live := templateOf(e.dumped())
	var newest *v1.Pod
	for _, pod := range pods {
		if live != nil && served(pod) && (value == "" || pod.Labels[label] == value) &&
			(newest == nil || cmp.Or(pod.CreationTimestamp.Compare(newest.CreationTimestamp.Time), cmp.Compare(pod.Name, newest.Name)) > 0) {
			newest = pod
		}
	}
	if newest == nil {
		return nil
	}
	return &admission.Precedent{Template: &live.Spec, Running: &newest.Spec}
}

// taken reports whether an unfinished pod has this name.
func (x *expander) taken(namespace, name string) bool {
	pod := find[*v1.Pod](x.store, namespace, name)
	return pod != nil && !finished(pod)
}

func notNegative(field string, n int32) error {
	if n < 0 {
		return fmt.Errorf("%s: %d is negative", field, n)
	}
	return nil
}
