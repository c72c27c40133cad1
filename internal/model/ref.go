// Package model holds the plain types that every other package shares: how objects
// are named, the table of the kinds that are read, and why pods wait.
package model

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Key names an object within its kind. A cluster-wide object has no namespace.
type Key struct{ Namespace, Name string }

// NewKey returns the key of a namespaced object, whose namespace may have been left out.
func NewKey(namespace, name string) Key {
	return Key{cmp.Or(namespace, metav1.NamespaceDefault), name}
}

// KeyOf returns the key of a namespaced object.
func KeyOf(obj metav1.Object) Key { return NewKey(obj.GetNamespace(), obj.GetName()) }

// String returns "namespace/name", or the name alone without a namespace.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Compare orders keys by namespace and then by name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Ref names a pod in a plan. The public PodRef converts to it.
type Ref struct {
	Namespace, Name string
	UID             types.UID
}

// Key returns the key of the pod.
func (r Ref) Key() Key { return NewKey(r.Namespace, r.Name) }

// String returns "namespace/name".
func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// SameUID reports whether two objects of one name may be the same one. An empty UID is
// unknown, and matches any.
func SameUID(a, b types.UID) bool { return a == b || a == "" || b == "" }

// Placement puts a pod on a node.
type Placement struct {
	Ref
	Node string
	Gang string // its name, if the pod is in one
	Bindings
}

// Eviction removes a running pod.
type Eviction struct {
	Ref
	Node      string
	For       Ref
	Reclaimed bool
}

// Reservation keeps nodes, or else quota, for a pod that waits or for its gang.
type Reservation struct {
	For             Ref
	Gang            string
	Nodes           []string
	BackfillSeconds int64
	Queue           string
}
