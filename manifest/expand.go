package manifest

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched/affinity"
)

// expander plays the workload controllers. It first works out all that is lacking,
// so that an input past the limit is refused before any pod is made.
type expander struct {
	*store
	admission *admission
	owners    owners
	managed   map[*appsv1.ReplicaSet]bool // sized by a Deployment
	nodes     []*v1.Node
	taints    *affinity.Nodes // of nodes, once a DaemonSet needs it
	now       metav1.Time     // just after the newest object, so that new pods queue last
	orders    []order
	room      int // left of maxExpanded
}

// order is the pods that one controller lacks.
type order struct {
	from     *entry // the workload as it was written
	owner    metav1.Object
	template *v1.PodTemplateSpec        // the order's own copy
	claims   []v1.PersistentVolumeClaim // to be made for each pod
	slots    []int
	// vary, if set, makes a pod differ from the others. The pod's maps and slices are
	// shared, and must be replaced and not changed.
	vary func(pod *v1.Pod, slot int)
}

// expand returns the number of pods that it added.
func expand(s *store, a *admission) (int, error) {
	x := &expander{store: s, admission: a, owners: newOwners(s), managed: map[*appsv1.ReplicaSet]bool{}, room: maxExpanded}
	for _, e := range s.entries {
		if created := e.object.GetCreationTimestamp(); !created.IsZero() && !created.Before(&x.now) {
			x.now = metav1.NewTime(created.Add(time.Second))
		}
		if node, ok := e.object.(*v1.Node); ok {
			x.nodes = append(x.nodes, node)
		}
	}
	slices.SortFunc(x.nodes, func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })

	// This order puts Deployments before their ReplicaSets, and keeps generated names
	// from depending on the order of the input.
	workloads := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return e.kind.group != "apps" && e.kind.name != "Job" })
	slices.SortFunc(workloads, func(a, b *entry) int {
		p, q := a.key(), b.key()
		return cmp.Or(cmp.Compare(p.kind.name, q.kind.name), cmp.Compare(p.kind.group, q.kind.group), cmp.Compare(p.namespace, q.namespace), cmp.Compare(p.name, q.name))
	})
	for _, e := range workloads {
		if err := x.workload(e); err != nil {
			return 0, e.wrap(err)
		}
	}
	made := 0
	for _, o := range x.orders {
		made += x.fulfil(o)
	}
	x.ephemeralClaims()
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
		return x.replicaSet(e, o)
	case *appsv1.StatefulSet:
		return x.statefulSet(e, o)
	case *appsv1.DaemonSet:
		return x.daemonSet(e, o)
	case *batchv1.Job:
		return x.job(e, o)
	case *unstructured.Unstructured:
		return x.volcanoJob(e, o)
	}
	return nil
}

// order books a pod for each slot.
func (x *expander) order(o order, field string, slots iter.Seq[int]) error {
	t := o.template
	cost := 1 + len(o.claims) + (len(t.Labels)+len(t.Annotations)+len(t.Spec.Volumes))/100
	for _, volume := range t.Spec.Volumes {
		if volume.Ephemeral != nil {
			cost++
		}
	}
	for slot := range slots {
		if x.room -= cost; x.room < 0 {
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

func (x *expander) fulfil(o order) (made int) {
	model := v1.Pod{ObjectMeta: x.childOf(o.owner), Spec: o.template.Spec, Status: v1.PodStatus{Phase: v1.PodPending}}
	model.Labels, model.Annotations = o.template.Labels, o.template.Annotations
	model.GenerateName = o.owner.GetName() + "-"
	defaultPodSpec(&model.Spec)
	defaultPodOnly(&model.Spec)
	refusal := x.admission.pod(model.Namespace, &model.Spec)

	for _, slot := range o.slots {
		pod := new(model)
		if o.vary != nil {
			o.vary(pod, slot)
		}
		e := x.create(o.from, pod)
		if e.rejected = refusal; refusal != nil {
			continue
		}
		made++
		for i := range o.claims {
			x.claim(o.from, o.claims[i].Name+"-"+pod.Name, &o.claims[i].ObjectMeta, &o.claims[i].Spec)
		}
	}
	return made
}

// childOf returns the metadata of a new object that owner controls.
func (x *expander) childOf(owner metav1.Object) metav1.ObjectMeta {
	ref := metav1.NewControllerRef(owner, owner.(runtime.Object).GetObjectKind().GroupVersionKind())
	return metav1.ObjectMeta{Namespace: owner.GetNamespace(), OwnerReferences: []metav1.OwnerReference{*ref}}
}

// create adds a typed object, in place of any that has its name.
func (x *expander) create(from *entry, object metav1.Object) *entry {
	e := &entry{origin: from.origin, kind: typedKind(object), object: object}
	e.setType(metav1.TypeMeta{APIVersion: e.kind.apiVersion(), Kind: e.kind.name})
	if object.GetName() == "" {
		object.SetName(x.freeName(e.key(), object.GetGenerateName()))
	}
	object.SetUID(stableUID(e.key()))
	object.SetCreationTimestamp(x.now)
	return x.put(e)
}

// claim makes a claim from a template. It returns nil if the claim exists.
func (x *expander) claim(from *entry, name string, meta *metav1.ObjectMeta, spec *v1.PersistentVolumeClaimSpec) *v1.PersistentVolumeClaim {
	namespace := from.object.GetNamespace()
	if find[*v1.PersistentVolumeClaim](x.store, namespace, name) != nil {
		return nil
	}
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec:       *spec,
	}
	setDefaults(claim)
	x.admission.claim(claim)
	x.create(from, claim)
	return claim
}

// ephemeralClaims makes the claims of generic ephemeral volumes. For a pod in a dump
// they exist already, whether or not they were dumped.
func (x *expander) ephemeralClaims() {
	for e, pod := range all[*v1.Pod](x.store) {
		if e.rejected != nil || pod.Spec.NodeName != "" || e.admitted {
			continue
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
				continue
			}
			t := volume.Ephemeral.VolumeClaimTemplate
			if claim := x.claim(e, pod.Name+"-"+volume.Name, &t.ObjectMeta, &t.Spec); claim != nil {
				claim.OwnerReferences = x.childOf(pod).OwnerReferences
			}
		}
	}
}

// owners finds what a controller has. Owners are known by name, because a manifest
// has no UID.
type owners struct {
	children map[ownerKey][]metav1.Object
	orphans  map[orphanKey][]metav1.Object
}

type ownerKey struct{ namespace, apiVersion, kind, name string }

// orphanKey with no label stands for all the orphans of a namespace.
type orphanKey struct{ namespace, label, value string }

func newOwners(s *store) owners {
	o := owners{map[ownerKey][]metav1.Object{}, map[orphanKey][]metav1.Object{}}
	for _, e := range s.entries {
		if e.kind.name != "Pod" && e.kind.name != "ReplicaSet" {
			continue
		}
		namespace := e.object.GetNamespace()
		ref := metav1.GetControllerOfNoCopy(e.object)
		if ref == nil {
			o.orphans[orphanKey{namespace: namespace}] = append(o.orphans[orphanKey{namespace: namespace}], e.object)
			for label, value := range e.object.GetLabels() {
				k := orphanKey{namespace, label, value}
				o.orphans[k] = append(o.orphans[k], e.object)
			}
			continue
		}
		k := ownerKey{namespace, ref.APIVersion, ref.Kind, ref.Name}
		o.children[k] = append(o.children[k], e.object)
		if name, ok := deploymentOf(ref, e.object); ok && find[*appsv1.ReplicaSet](s, namespace, ref.Name) == nil {
			k.kind, k.name = "Deployment", name
			o.children[k] = append(o.children[k], e.object)
		}
	}
	return o
}

// childrenOf returns the objects of one type that a controller owns or would adopt.
// If the controller has no UID it gets one: that by which its children know it.
func childrenOf[T metav1.Object](o owners, e *entry, selector *metav1.LabelSelector) ([]T, error) {
	owner := e.object
	apiVersion, kind := owner.(runtime.Object).GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	var children []T
	for _, object := range o.children[ownerKey{owner.GetNamespace(), apiVersion, kind, owner.GetName()}] {
		if child, ok := object.(T); ok {
			children = append(children, child)
			if ref := metav1.GetControllerOfNoCopy(child); ref.Kind == kind && owner.GetUID() == "" {
				owner.SetUID(ref.UID)
			}
		}
	}
	if owner.GetUID() == "" {
		owner.SetUID(stableUID(e.key()))
	}
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, fmt.Errorf("spec.selector: %w", err)
	}
	if selector == nil || matcher.Empty() {
		return children, nil
	}
	candidates := o.orphans[orphanKey{namespace: owner.GetNamespace()}]
	for _, label := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		if c := o.orphans[orphanKey{owner.GetNamespace(), label, selector.MatchLabels[label]}]; len(c) < len(candidates) {
			candidates = c
		}
	}
	for _, object := range candidates {
		if child, ok := object.(T); ok && matcher.Matches(labels.Set(child.GetLabels())) {
			children = append(children, child)
		}
	}
	return children, nil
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
