package gang

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// controllerKind is one of Kubernetes' own controllers of pods.
type controllerKind uint8

const (
	otherKind controllerKind = iota // or no controller
	replicaSet
	deployment
	statefulSet
	daemonSet
	batchJob
)

func kindOf(ref *metav1.OwnerReference) controllerKind {
	is := func(group, kind string) bool {
		return ref != nil && ref.Kind == kind && (ref.APIVersion == "" || strings.HasPrefix(ref.APIVersion, group))
	}
	switch {
	case is("apps/", "ReplicaSet"):
		return replicaSet
	case is("apps/", "Deployment"):
		return deployment
	case is("apps/", "StatefulSet"):
		return statefulSet
	case is("apps/", "DaemonSet"):
		return daemonSet
	case is("batch/", "Job"):
		return batchJob
	}
	return otherKind
}

// controller is what is known of an object's controller.
type controller struct {
	ref  *metav1.OwnerReference // nil if there is none
	kind controllerKind
	meta *metav1.ObjectMeta // nil if it is not found
	// size is how many pods it runs at once, and succeeded how many it remembers as done.
	size, succeeded int32
}

func controllerOf(pod *v1.Pod, lookup Lookup) controller { return ownerOf(&pod.ObjectMeta, lookup) }

func ownerOf(child *metav1.ObjectMeta, lookup Lookup) controller {
	ref := metav1.GetControllerOfNoCopy(child)
	c, namespace := controller{ref: ref, kind: kindOf(ref)}, namespaceOf(child)
	switch c.kind {
	case replicaSet:
		if o := find(lookup.ReplicaSet, namespace, ref.Name); o != nil {
			c.meta, c.size = &o.ObjectMeta, orOne(o.Spec.Replicas)
		}
	case deployment:
		if o := find(lookup.Deployment, namespace, ref.Name); o != nil {
			c.meta, c.size = &o.ObjectMeta, orOne(o.Spec.Replicas)
		}
	case statefulSet:
		if o := find(lookup.StatefulSet, namespace, ref.Name); o != nil {
			c.meta, c.size = &o.ObjectMeta, orOne(o.Spec.Replicas)
		}
	case daemonSet:
		if o := find(lookup.DaemonSet, namespace, ref.Name); o != nil {
			c.meta = &o.ObjectMeta
		}
	case batchJob:
		if o := find(lookup.Job, namespace, ref.Name); o != nil {
			c.meta, c.size, c.succeeded = &o.ObjectMeta, orOne(o.Spec.Parallelism), o.Status.Succeeded
			if o.Spec.Completions != nil {
				c.size = min(c.size, *o.Spec.Completions)
			}
		}
	}
	// A namesake with another UID has replaced the controller, and says nothing of its pods.
	if c.meta != nil && c.meta.UID != "" && ref.UID != "" && c.meta.UID != ref.UID {
		return controller{ref: ref, kind: c.kind}
	}
	return c
}

func (c controller) notFound() error { return waiting("%s %q is not found", c.ref.Kind, c.ref.Name) }

// count reads a number from an annotation of a controller that was found.
func (c controller) count(annotation string) (n int, stated bool, err error) {
	text, stated := c.meta.Annotations[annotation]
	n, ok := decimal(text)
	if stated && !ok {
		return 0, false, invalid("%s %q: annotation %s is %q, must be a whole number", c.ref.Kind, c.ref.Name, annotation, text)
	}
	return n, stated, nil
}

func find[T any](get func(namespace, name string) *T, namespace, name string) *T {
	if get == nil {
		return nil
	}
	return get(namespace, name)
}

func orOne(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}
