package manifest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// entry is an object and what is known about it.
type entry struct {
	origin
	kind     *kind
	object   metav1.Object
	notes    []string
	admitted bool  // its spec is as an API server had it
	rejected error // set for a pending pod only, of which only the metadata can be trusted
}

type key struct {
	kind            *kind
	namespace, name string
}

func (e *entry) key() key { return key{e.kind, e.object.GetNamespace(), e.object.GetName()} }

func (e *entry) setType(t metav1.TypeMeta) {
	e.object.(runtime.Object).GetObjectKind().SetGroupVersionKind(t.GroupVersionKind())
}

func (e *entry) String() string {
	name := cmp.Or(e.object.GetName(), e.object.GetGenerateName())
	if name != "" && !e.kind.global {
		name = e.object.GetNamespace() + "/" + name
	}
	return fmt.Sprintf("%v (%s)", e.origin, strings.TrimSpace(e.kind.name+" "+name))
}

func (e *entry) wrap(err error) error { return fmt.Errorf("%v: %w", e, err) }

// served reports whether an object came from an API server, and not from an author.
func served(object metav1.Object) bool {
	return object.GetResourceVersion() != "" || object.GetUID() != "" && !object.GetCreationTimestamp().Time.IsZero()
}

// store holds the objects, one for each name, as a cluster would.
type store struct {
	entries []*entry
	index   map[key]*entry
	notes   map[string]note
	serial  int // names generated so far
}

// note is a warning, given once however many objects it is true of.
type note struct {
	text  string
	first *entry
	count int
}

func (n note) String() string {
	if n.count > 1 {
		return fmt.Sprintf("%v: %s (and %d more like it)", n.first, n.text, n.count-1)
	}
	return fmt.Sprintf("%v: %s", n.first, n.text)
}

func (s *store) warn(e *entry, text string) {
	n := s.notes[e.kind.name+text]
	s.notes[e.kind.name+text] = note{text, cmp.Or(n.first, e), n.count + 1}
}

// all yields the objects of one type, rejected pods included.
func all[T metav1.Object](s *store) iter.Seq2[*entry, T] {
	return func(yield func(*entry, T) bool) {
		for _, e := range s.entries {
			if object, ok := e.object.(T); ok && !yield(e, object) {
				return
			}
		}
	}
}

// find returns the object of one type and name, or nil.
func find[T metav1.Object](s *store, namespace, name string) (object T) {
	if e := s.index[key{typedKind(object), namespace, name}]; e != nil {
		return e.object.(T)
	}
	return object
}

// apply adds an object. One that is already there gives way to it.
func (s *store) apply(e *entry) {
	if e.object.GetName() == "" {
		e.object.SetName(s.freeName(e.key(), e.object.GetGenerateName()))
	}
	for _, text := range e.notes {
		s.warn(e, text)
	}
	e.admitted = served(e.object)
	switch old := s.index[e.key()]; {
	case old == nil:
	case e.rejected != nil && old.object.(*v1.Pod).Spec.NodeName != "":
		s.warn(e, "was not applied to the running pod: "+e.rejected.Error())
		return
	case served(old.object) && !served(e.object):
		inherit(e.object, old.object)
		if pod, ok := old.object.(*v1.Pod); ok && pod.Spec.NodeName != "" { // a running pod's spec is fixed
			e.object.(*v1.Pod).Spec, e.admitted = pod.Spec, true
		}
	case !served(old.object):
		s.warn(e, "replaces an earlier object of the same name")
	}
	s.put(e)
}

// put stores an entry, in the place of any with its name, and returns the stored one.
func (s *store) put(e *entry) *entry {
	if old := s.index[e.key()]; old != nil {
		*old = *e
		return old
	}
	s.entries = append(s.entries, e)
	s.index[e.key()] = e
	return e
}

// freeName completes a generateName. The letters are ones that no ordinal, index or
// template hash has, and they sort in the order of creation.
func (s *store) freeName(k key, prefix string) string {
	const letters = "ghjklmnpqrstvwxz"
	for {
		var suffix [5]byte
		for i, n := len(suffix)-1, s.serial; i >= 0; i, n = i-1, n/len(letters) {
			suffix[i] = letters[n%len(letters)]
		}
		k.name = prefix + string(suffix[:])
		if round := s.serial >> 20; round > 0 {
			k.name += strconv.Itoa(round)
		}
		if s.serial++; s.index[k] == nil {
			return k.name
		}
	}
}

// stableUID stands in for the UID that an API server would assign.
func stableUID(k key) types.UID {
	h := sha256.Sum256([]byte(k.kind.name + "/" + k.namespace + "/" + k.name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16]))
}

// inherit gives a manifest what "kubectl apply" would leave of the live object: its
// identity, its status, and the fields that others than the author set.
func inherit(object, live metav1.Object) {
	object.SetUID(live.GetUID())
	object.SetCreationTimestamp(live.GetCreationTimestamp())
	object.SetDeletionTimestamp(live.GetDeletionTimestamp())
	object.SetGeneration(live.GetGeneration())
	object.SetLabels(union(live.GetLabels(), object.GetLabels()))
	object.SetAnnotations(union(live.GetAnnotations(), object.GetAnnotations()))
	if object.GetOwnerReferences() == nil {
		object.SetOwnerReferences(live.GetOwnerReferences())
	}
	switch o := object.(type) {
	case *v1.Pod:
		keep(&o.Status, live.(*v1.Pod).Status)
	case *v1.Node:
		keep(&o.Spec.Taints, live.(*v1.Node).Spec.Taints)
		keep(&o.Spec.Unschedulable, live.(*v1.Node).Spec.Unschedulable)
		keep(&o.Status, live.(*v1.Node).Status)
	case *v1.PersistentVolumeClaim:
		keep(&o.Spec.VolumeName, live.(*v1.PersistentVolumeClaim).Spec.VolumeName)
		keep(&o.Spec.StorageClassName, live.(*v1.PersistentVolumeClaim).Spec.StorageClassName)
		keep(&o.Status, live.(*v1.PersistentVolumeClaim).Status)
	case *v1.PersistentVolume:
		keep(&o.Spec.ClaimRef, live.(*v1.PersistentVolume).Spec.ClaimRef)
		keep(&o.Status, live.(*v1.PersistentVolume).Status)
	case *appsv1.Deployment:
		keep(&o.Spec.Replicas, live.(*appsv1.Deployment).Spec.Replicas)
		keep(&o.Status, live.(*appsv1.Deployment).Status)
		keepRestart(&o.Spec.Template, &live.(*appsv1.Deployment).Spec.Template)
	case *appsv1.ReplicaSet:
		keep(&o.Spec.Replicas, live.(*appsv1.ReplicaSet).Spec.Replicas)
		keep(&o.Status, live.(*appsv1.ReplicaSet).Status)
	case *appsv1.StatefulSet:
		keep(&o.Spec.Replicas, live.(*appsv1.StatefulSet).Spec.Replicas)
		keep(&o.Status, live.(*appsv1.StatefulSet).Status)
	case *batchv1.Job:
		keep(&o.Status, live.(*batchv1.Job).Status)
	case *policyv1.PodDisruptionBudget:
		keep(&o.Status, live.(*policyv1.PodDisruptionBudget).Status)
	case *unstructured.Unstructured:
		for _, path := range [][]string{{"status"}, {"spec", "replicas"}} {
			value, found, _ := unstructured.NestedFieldNoCopy(live.(*unstructured.Unstructured).Object, path...)
			if _, given, _ := unstructured.NestedFieldNoCopy(o.Object, path...); found && !given {
				_ = unstructured.SetNestedField(o.Object, value, path...) // its reader reports a malformed spec
			}
		}
	}
}

// keep fills a field that was left out.
func keep[T any](field *T, value T) {
	if reflect.ValueOf(field).Elem().IsZero() {
		*field = value
	}
}

// keepRestart keeps the mark of "kubectl rollout restart", without which an unchanged
// manifest would look like a new template.
func keepRestart(template, live *v1.PodTemplateSpec) {
	const mark = "kubectl.kubernetes.io/restartedAt"
	if at, ok := live.Annotations[mark]; ok {
		template.Annotations = union(map[string]string{mark: at}, template.Annotations)
	}
}

// union returns a new map, in which the second's values win, or nil if both are empty.
func union(a, b map[string]string) map[string]string {
	if len(a)+len(b) == 0 {
		return nil
	}
	both := make(map[string]string, len(a)+len(b))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}
