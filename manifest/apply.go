package manifest

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// apply adds an object as "kubectl apply" would. A dumped object replaces any earlier one
// of its name, and a manifest is laid over the dumped one.
func (l *loader) apply(e *entry) {
	if e.object.GetName() == "" {
		e.object.SetName(l.freeName(e.key(), e.object.GetGenerateName()))
	}
	for _, text := range e.notes {
		l.warn(e, text)
	}
	old := l.index[e.key()]
	if old != nil && e.rejected != nil && old.object.(*v1.Pod).Spec.NodeName != "" {
		l.warn(e, "was not applied to the running pod: "+e.rejected.Error())
		return
	}
	if old != nil && old.named && e.hook == noHook {
		l.warn(e, "replaces an earlier object of the same name")
	}
	switch {
	case old == nil || e.hook != noHook: // Helm deletes a hook's object before it runs again
	case e.named && old.dumped() != nil:
		e.live = old.dumped()
		l.overlay(e)
	case !e.named && !old.named && edited(e.object, old.object):
		e.named, e.live = true, old.object
		l.manifests++
	}
	e.text = nil
	l.put(e)
}

// edited reports whether an object is a saved copy of a dumped one that someone has changed.
func edited(object, dumped metav1.Object) bool {
	return object.GetResourceVersion() == dumped.GetResourceVersion() && !reflect.DeepEqual(object, dumped)
}

// overlay makes a manifest's object what it would be once applied to the live one.
func (l *loader) overlay(e *entry) {
	merged := false
	if e.rejected == nil {
		var err error
		merged, err = l.merge(e)
		if err != nil {
			l.warn(e, "replaces the live spec, as the two cannot be merged: "+err.Error())
		}
	}
	if !merged {
		keepUsual(e.object, e.live)
	}
	keepAssigned(e.object, e.live)
	if pod, ok := e.live.(*v1.Pod); ok && pod.Spec.NodeName != "" { // a running pod's spec is fixed
		e.object.(*v1.Pod).Spec, e.admitted = pod.Spec, true
	}
}

// keepAssigned gives an object what the cluster, and no author, gave the live one.
func keepAssigned(object, live metav1.Object) {
	object.SetNamespace(live.GetNamespace())
	object.SetUID(live.GetUID())
	object.SetCreationTimestamp(live.GetCreationTimestamp())
	object.SetDeletionTimestamp(live.GetDeletionTimestamp())
	object.SetGeneration(live.GetGeneration())
	if object.GetOwnerReferences() == nil {
		object.SetOwnerReferences(live.GetOwnerReferences())
	}
	switch o := object.(type) {
	case *unstructured.Unstructured:
		keepNested(o, live, "status")
		return
	case *v1.Node: // its status may be written, to ask what another size would hold
		keep(&o.Status, live.(*v1.Node).Status)
		return
	case *v1.PersistentVolumeClaim:
		keep(&o.Spec.VolumeName, live.(*v1.PersistentVolumeClaim).Spec.VolumeName)
		keep(&o.Spec.StorageClassName, live.(*v1.PersistentVolumeClaim).Spec.StorageClassName)
	case *v1.PersistentVolume:
		keep(&o.Spec.ClaimRef, live.(*v1.PersistentVolume).Spec.ClaimRef)
	case *batchv1.Job:
		keep(&o.Spec.Selector, live.(*batchv1.Job).Spec.Selector)
	}
	if status := reflect.ValueOf(object).Elem().FieldByName("Status"); status.IsValid() {
		status.Set(reflect.ValueOf(live).Elem().FieldByName("Status"))
	}
}

// keepUsual stands in for a merge when nothing says who set what. It keeps the fields that
// others than the author usually set.
func keepUsual(object, live metav1.Object) {
	object.SetLabels(union(live.GetLabels(), object.GetLabels()))
	object.SetAnnotations(union(live.GetAnnotations(), object.GetAnnotations()))
	switch o := object.(type) {
	case *v1.Node:
		keep(&o.Spec.Taints, live.(*v1.Node).Spec.Taints)
		keep(&o.Spec.Unschedulable, live.(*v1.Node).Spec.Unschedulable)
	case *appsv1.Deployment:
		keep(&o.Spec.Replicas, live.(*appsv1.Deployment).Spec.Replicas)
	case *appsv1.ReplicaSet:
		keep(&o.Spec.Replicas, live.(*appsv1.ReplicaSet).Spec.Replicas)
	case *appsv1.StatefulSet:
		keep(&o.Spec.Replicas, live.(*appsv1.StatefulSet).Spec.Replicas)
	case *v1.ReplicationController:
		keep(&o.Spec.Replicas, live.(*v1.ReplicationController).Spec.Replicas)
	case *unstructured.Unstructured:
		keepNested(o, live, "spec", "replicas")
	}
	// Without the mark of "kubectl rollout restart", an unchanged template would look new.
	const mark = "kubectl.kubernetes.io/restartedAt"
	if template, was := templateOf(object), templateOf(live); template != nil && was != nil && was.Annotations[mark] != "" {
		template.Annotations = union(map[string]string{mark: was.Annotations[mark]}, template.Annotations)
	}
}

// templateOf returns the pod template of a built-in workload, or nil.
func templateOf(object metav1.Object) *v1.PodTemplateSpec {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	case *appsv1.DaemonSet:
		return &o.Spec.Template
	case *batchv1.Job:
		return &o.Spec.Template
	case *v1.ReplicationController:
		return o.Spec.Template
	}
	return nil
}

// keep fills a field that was left out.
func keep[T any](field *T, value T) {
	if reflect.ValueOf(field).Elem().IsZero() {
		*field = value
	}
}

func keepNested(u *unstructured.Unstructured, live metav1.Object, path ...string) {
	value, found, _ := unstructured.NestedFieldNoCopy(live.(*unstructured.Unstructured).Object, path...)
	if _, given, _ := unstructured.NestedFieldNoCopy(u.Object, path...); found && !given {
		_ = unstructured.SetNestedField(u.Object, value, path...) // its reader reports a malformed spec
	}
}

// dumped returns the object of this name as a dump had it, or nil.
func (e *entry) dumped() metav1.Object {
	if e.named {
		return e.live
	}
	return e.object
}
