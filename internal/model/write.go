package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Write is a change that binding a pod makes to another object, such as setting a volume aside
// for a claim. Once its placement is assumed, the object counts as changed until an event shows
// that it is.
type Write interface {
	// Target returns an object of the right type, with only its name and namespace set.
	Target() metav1.Object
	// Settled reports whether the object has the change, or one that rules it out.
	Settled(metav1.Object) bool
	// Apply returns a copy of the object with the change.
	Apply(metav1.Object) metav1.Object
}

// Creation is a write whose object need not exist: until it does, the write applies to its target.
// The object belongs to the pod, so the write also ends when the pod does.
type Creation interface {
	Write
	Creates()
}

// Bindings is what the rules with state give a placed pod, each list in a fixed order.
type Bindings struct {
	Claims  []ClaimBinding
	Devices []Device
}

// Equal reports whether both give the same.
func (b *Bindings) Equal(other *Bindings) bool {
	return slices.Equal(b.Claims, other.Claims) && slices.Equal(b.Devices, other.Devices)
}

// ClaimBinding settles an unbound claim in a pod's namespace.
type ClaimBinding struct {
	Claim  string
	Volume string // empty: provision one for the pod's node
}

// Device is one device of a resource claim in a pod's namespace. The public Device converts to it.
type Device struct {
	Claim                string // empty for the claim that is made for extended resources
	Request              string
	Driver, Pool, Device string
}
