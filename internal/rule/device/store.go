// Package device is the rule for dynamic resource allocation: it gives the claims of a pod devices
// from the pools that reach its node.
//
// The slices are read into an inventory, which numbers the devices and lasts until a slice, a taint
// rule or a node changes. What a request asks of each single device becomes a set of those numbers,
// a match, once for the inventory. What is left for a node is a search among its free devices, which
// counts before it tries and has a budget. docs/devices.md has the rules.
package device

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// Store is what the device rule keeps of a cluster.
type Store struct {
	selectors *selectors
	slices    int
	firstFit  bool
	suppliers cow.Multimap[v1.ResourceName, *resourcev1.DeviceClass]
	made      cow.Multimap[model.Ref, string] // by pod: the names of the claims for its extended resources
	// aligned counts, by attribute, the constraints of claims that want devices to agree in it.
	aligned cow.Map[resourcev1.FullyQualifiedName, int]

	inventory *inventory // nil until a plan needs it, and again once it is out of date
	usage     *usage     // of the inventory, by the allocated claims
}

// NewStore returns the store of an empty cluster. The compiler may be nil. With firstFit, claims
// get the first devices that will do, and not the best.
func NewStore(compile affinity.SelectorCompiler, firstFit bool) *Store {
	return &Store{selectors: &selectors{compile: compile}, firstFit: firstFit}
}

// Fork returns an independent copy.
func (s *Store) Fork() rule.Store {
	f := &Store{selectors: s.selectors, slices: s.slices, firstFit: s.firstFit, suppliers: s.suppliers.Fork(), made: s.made.Fork(), aligned: s.aligned.Fork(), inventory: s.inventory}
	if s.inventory != nil {
		f.usage = s.usage.clone()
	}
	return f
}

// Index enters an object, or takes it out.
func (s *Store) Index(obj metav1.Object, sign int) {
	switch o := obj.(type) {
	case *resourcev1.ResourceSlice:
		s.inventory, s.usage, s.slices = nil, nil, s.slices+sign
	case *resourcev1.DeviceTaintRule:
		s.inventory, s.usage = nil, nil
	case *resourcev1.DeviceClass:
		for _, name := range s.Supplies(o) {
			s.suppliers.File(name, o, sign)
		}
	case *resourcev1.ResourceClaim:
		if s.inventory != nil {
			s.usage.charge(o, int32(sign))
		}
		if pod, ok := extendedOwner(o); ok {
			s.made.File(pod, o.Name, sign)
		}
		for _, c := range o.Spec.Devices.Constraints {
			if name := c.MatchAttribute; name != nil && s.aligned.Get(*name)+sign == 0 {
				s.aligned.Delete(*name)
			} else if name != nil {
				s.aligned.Set(*name, s.aligned.Get(*name)+sign)
			}
		}
	}
}

// Concerns reports whether a pod has claims.
func (*Store) Concerns(pod *v1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}

// Supplies returns the extended resources that a device class serves.
func (*Store) Supplies(obj metav1.Object) (names []v1.ResourceName) {
	if class, ok := obj.(*resourcev1.DeviceClass); ok {
		names = append(names, v1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name))
		if name := class.Spec.ExtendedResourceName; name != nil && v1.ResourceName(*name) != names[0] {
			names = append(names, v1.ResourceName(*name))
		}
	}
	return names
}

// supplier returns the class that serves an extended resource, or nil. The newest wins.
func (s *Store) supplier(name v1.ResourceName) *resourcev1.DeviceClass {
	classes := s.suppliers.Members(name)
	if len(classes) == 0 {
		return nil
	}
	return slices.MinFunc(classes, func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// HasCounts reports whether there are slices.
func (s *Store) HasCounts() bool { return s.slices > 0 }

// Reside does nothing, since it is claims that hold devices and not pods.
func (*Store) Reside(*v1.Pod, int) {}

func (s *Store) fresh(scene rule.Scene) bool {
	return s.inventory != nil && s.inventory.index == scene.Index
}

// refresh makes the inventory and its usage anew if they are out of date.
func (s *Store) refresh(scene rule.Scene) {
	if s.fresh(scene) {
		return
	}
	s.inventory = newInventory(scene)
	s.usage = newUsage(s.inventory)
	for claim := range model.All[*resourcev1.ResourceClaim](scene.Objects) {
		s.usage.charge(claim, 1)
	}
}
