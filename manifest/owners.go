package manifest

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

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
