package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// hardware is the device classes, slices and claims of a cluster.
type hardware struct {
	classes  map[types.NamespacedName]*resourcev1.DeviceClass
	claims   map[types.NamespacedName]*deviceClaim
	extended []*resourcev1.ResourceClaim // made for the extended resources of some pod
	rules    []*resourcev1.DeviceTaintRule
	byNode   map[string][]*resourcev1.ResourceSlice // under "" if they name none
	byPool   map[deviceID][]*resourcev1.ResourceSlice
	offers   map[*node]*offer
	uses     map[deviceID][]use

	compile   affinity.SelectorCompiler
	selectors map[string]affinity.DeviceSelector
}

// deviceClaim is a claim, and what the plan has done to it.
type deviceClaim struct {
	*resourcev1.ResourceClaim
	allocated bool
	devices   []model.Device
	reaches   func(*node) bool
	consumers []resourcev1.ResourceClaimConsumerReference
	released  bool    // by evictions
	grants    []grant // if the plan has allocated it
}

func newHardware(err *error, s *model.Snapshot, compile affinity.SelectorCompiler) *hardware {
	h := &hardware{
		classes: index(err, "DeviceClass", false, s.DeviceClasses), rules: sorted(index(err, "DeviceTaintRule", false, s.DeviceTaintRules)),
		claims: map[types.NamespacedName]*deviceClaim{}, byNode: map[string][]*resourcev1.ResourceSlice{}, byPool: map[deviceID][]*resourcev1.ResourceSlice{},
		offers: map[*node]*offer{}, uses: map[deviceID][]use{}, compile: compile, selectors: map[string]affinity.DeviceSelector{},
	}
	for key, claim := range index(err, "ResourceClaim", true, s.ResourceClaims) {
		h.claims[key] = &deviceClaim{ResourceClaim: claim, consumers: slices.Clone(claim.Status.ReservedFor)}
		if claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true" {
			h.extended = append(h.extended, claim)
		}
	}
	for _, slice := range sorted(index(err, "ResourceSlice", false, s.ResourceSlices)) {
		node, pool := deref(slice.Spec.NodeName), poolOf(slice)
		h.byNode[node], h.byPool[pool] = append(h.byNode[node], slice), append(h.byPool[pool], slice)
	}
	return h
}

func deref[T any](p *T) T { return *cmp.Or(p, new(T)) }

// settleClaims takes the evicted pods out of their claims, and counts the devices of those that stay allocated.
func (c *cluster) settleClaims() {
	for key, claim := range c.hardware.claims {
		before := len(claim.consumers)
		claim.consumers = slices.DeleteFunc(claim.consumers, func(consumer resourcev1.ResourceClaimConsumerReference) bool {
			p := c.podByName[keyOf(key.Namespace, consumer.Name)]
			return p != nil && p.evicted && p.is(consumer)
		})
		claim.released = before > 0 && len(claim.consumers) == 0
		allocation := claim.Status.Allocation
		if allocation == nil || claim.released {
			continue
		}
		claim.allocated, claim.reaches = true, func(n *node) bool { return allocation.NodeSelector == nil || selects(allocation.NodeSelector, n) }
		for _, r := range allocation.Devices.Results {
			claim.devices = append(claim.devices, model.Device{Claim: claim.Name, Request: r.Request, Driver: r.Driver, Pool: r.Pool, Device: r.Device})
			if id := (deviceID{r.Driver, r.Pool, r.Device}); !deref(r.AdminAccess) {
				c.hardware.uses[id] = append(c.hardware.uses[id], use{r.ShareID != nil, r.ConsumedCapacity})
			}
		}
	}
}

func (p *pod) is(consumer resourcev1.ResourceClaimConsumerReference) bool {
	return consumer.APIGroup == "" && consumer.Resource == "pods" && consumer.Name == p.Name && model.SameUID(consumer.UID, p.UID)
}

// claimsOf returns a pod's claims, or says why it cannot use them on any node.
func (h *hardware) claimsOf(p *pod) (claims []*deviceClaim, ob *objection) {
	for _, entry := range p.Spec.ResourceClaims {
		name := entry.ResourceClaimName
		if name == nil {
			i := slices.IndexFunc(p.Status.ResourceClaimStatuses, func(s v1.PodResourceClaimStatus) bool { return s.Name == entry.Name })
			if i < 0 || entry.ResourceClaimTemplateName == nil {
				return nil, object(Device, "the pod has no resource claim for %q", entry.Name)
			}
			if name = p.Status.ResourceClaimStatuses[i].ResourceClaimName; name == nil {
				continue
			}
		}
		switch claim := h.claims[keyOf(p.Namespace, *name)]; {
		case claim == nil || claim.DeletionTimestamp != nil:
			return nil, object(Device, "the resource claim %q is missing or being deleted", *name)
		case entry.ResourceClaimName == nil && !metav1.IsControlledBy(claim, p):
			return nil, object(Device, "the resource claim %q is another pod's", *name)
		case len(claim.consumers) >= resourcev1.ResourceClaimReservedForMaxSize && !slices.ContainsFunc(claim.consumers, p.is):
			return nil, object(Device, "the resource claim %q can have no more consumers", *name)
		case claim.failed():
			return nil, object(Device, "a device of the resource claim %q has failed to get ready", *name)
		case !slices.Contains(claims, claim):
			claims = append(claims, claim)
		case !claim.allocated:
			return nil, object(Unsupported, "the pod names the unallocated resource claim %q twice", *name)
		}
	}
	return claims, nil
}

// failed looks for a true failure condition, up to the first device that is not ready.
func (c *deviceClaim) failed() bool {
	for _, r := range deref(c.Status.Allocation).Devices.Results {
		isTrue := func(condition string) bool {
			return slices.ContainsFunc(c.Status.Devices, func(s resourcev1.AllocatedDeviceStatus) bool {
				return s.Driver == r.Driver && s.Pool == r.Pool && s.Device == r.Device && meta.IsStatusConditionTrue(s.Conditions, condition)
			})
		}
		if len(r.BindingConditions) > 0 && slices.ContainsFunc(r.BindingFailureConditions, isTrue) {
			return !c.released
		}
		if len(where(r.BindingConditions, isTrue)) < len(r.BindingConditions) {
			break
		}
	}
	return false
}

// servedBy returns the class that serves an extended resource, or nil.
func (h *hardware) servedBy(name v1.ResourceName) (newest *resourcev1.DeviceClass) {
	for _, class := range h.classes {
		if string(name) != resourcev1.ResourceDeviceClassPrefix+class.Name && string(name) != deref(class.Spec.ExtendedResourceName) {
			continue
		}
		if newest == nil || cmp.Or(class.CreationTimestamp.Compare(newest.CreationTimestamp.Time), cmp.Compare(newest.Name, class.Name)) > 0 {
			newest = class
		}
	}
	return newest
}

// served lists the pod's requests that some class serves.
func (h *hardware) served(p *pod) []v1.ResourceName {
	if len(h.classes) == 0 {
		return nil
	}
	return where(slices.Sorted(maps.Keys(p.requests)), func(name v1.ResourceName) bool { return p.requests[name] > 0 && h.servedBy(name) != nil })
}

func (h *hardware) concerns(p *pod) bool {
	return len(p.Spec.ResourceClaims) > 0 || len(h.served(p)) > 0
}

// extendedClaim returns the claim for the resources that a pod has to get from devices on a node, or nil.
func (t *trial) extendedClaim(n *node) *deviceClaim {
	claim := &deviceClaim{ResourceClaim: &resourcev1.ResourceClaim{}}
	requests, inits := &claim.Spec.Devices.Requests, len(t.Spec.InitContainers)
	containers := t.withRequests(slices.Concat(t.Spec.InitContainers, t.Spec.Containers))
	for _, name := range where(t.served, func(name v1.ResourceName) bool { return n.allocatable[name] == 0 }) {
		add := func(i int, count int64) {
			if j := slices.Index(slices.Sorted(maps.Keys(containers[i].Resources.Requests)), name); count > 0 {
				*requests = append(*requests, resourcev1.DeviceRequest{
					Name:    fmt.Sprintf("container-%d-request-%d", i, j),
					Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: t.cluster.hardware.servedBy(name).Name, Count: count},
				})
			}
		}
		// An init container that ends can use the devices of those after it. The one that lacks the most asks for the rest.
		var later, most int64
		neediest := 0
		for i, c := range slices.Backward(containers) {
			count := amountsOf(c.Resources.Requests)[name]
			if i >= inits || deref(c.RestartPolicy) == v1.ContainerRestartPolicyAlways {
				add(i, count)
				later += count
			} else if count-later >= most {
				neediest, most = i, count-later
			}
		}
		add(neediest, most)
	}
	if len(*requests) == 0 {
		return nil
	}
	slices.SortFunc(*requests, func(a, b resourcev1.DeviceRequest) int { return cmp.Compare(a.Name, b.Name) })
	return claim
}

// ownsExtendedClaim reports whether a claim for the pod's extended resources exists already.
func (h *hardware) ownsExtendedClaim(p *pod) bool {
	return slices.ContainsFunc(h.extended, func(claim *resourcev1.ResourceClaim) bool {
		owner := metav1.GetControllerOfNoCopy(claim)
		return owner != nil && keyOf(claim.Namespace, owner.Name) == p.key && owner.UID == p.UID
	})
}

// checkDevices sets no device aside for nominated pods, as kube-scheduler does not.
func (t *trial) checkDevices(at site) *objection {
	if len(at.guests) > 0 {
		return nil
	}
	_, ob := t.allocate(at.node)
	return ob
}

// allocate finds the devices for the pod's claims on a node: those that the plan lists or, if it lists
// none for the claims that need any, the first that kube-scheduler would find. It returns nil if the pod has no claims.
func (t *trial) allocate(n *node) (*allocation, *objection) {
	if len(t.Spec.ResourceClaims)+len(t.served)+len(t.devices) == 0 {
		return nil, nil
	}
	h := t.cluster.hardware
	claims, ob := h.claimsOf(t.pod)
	if ob != nil {
		return nil, ob
	}
	if len(t.served) > 0 && h.ownsExtendedClaim(t.pod) {
		return nil, object(Device, "the pod has a claim for its extended resources already")
	}
	if extended := t.extendedClaim(n); extended != nil {
		claims = append(claims, extended)
	}
	listed := t.devices
	for _, claim := range where(claims, func(c *deviceClaim) bool { return c.allocated }) {
		repeated := where(listed, func(d model.Device) bool { return d.Claim == claim.Name })
		listed = where(listed, func(d model.Device) bool { return d.Claim != claim.Name })
		if len(repeated) > 0 && !sameDevices(repeated, claim.devices) {
			return nil, object(Device, "the resource claim %q has other devices", claim.Name)
		}
		if !claim.reaches(n) {
			return nil, object(Device, "the devices of the resource claim %q are not on this node", claim.Name)
		}
	}
	_, inGang := gang.KeyOf(t.Pod)
	a := &allocation{hardware: h, offer: h.offerTo(n), claims: claims}
	return a, a.settle(listed, inGang)
}

func sameDevices(a, b []model.Device) bool {
	order := func(a, b model.Device) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
	return slices.Equal(slices.SortedFunc(slices.Values(a), order), slices.SortedFunc(slices.Values(b), order))
}

// reserve gives the pod's claims their devices, and makes it a consumer of each.
func (a *allocation) reserve(p *pod, n *node) {
	for _, claim := range a.claims {
		if !slices.ContainsFunc(claim.consumers, p.is) {
			claim.consumers = append(claim.consumers, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: p.Name, UID: p.UID})
		}
		if claim.allocated {
			continue
		}
		own := where(a.grants, func(g grant) bool { return g.claim == claim })
		claim.grants = own
		if claim.Name == "" {
			p.extendedClaim = claim
		}
		claim.allocated, claim.reaches = true, func(other *node) bool {
			return !slices.ContainsFunc(own, func(g grant) bool { return !g.reaches(other) || deref(g.BindsToNode) && other != n })
		}
		for _, g := range own {
			claim.devices = append(claim.devices, g.listed())
			if !deref(g.AdminAccess) {
				a.uses[g.id] = append(a.uses[g.id], g.use)
			}
		}
	}
}

// Doubtful reports whether the scheduler may keep a pod off a node for the sake of its devices, though
// kube-scheduler might put it there. docs/devices.md lists the cases.
func (o *Outcome) Doubtful(obj *v1.Pod, node string) bool {
	return o.doubtful(o.podByName[keyOf(obj.Namespace, obj.Name)], o.nodeByName[node])
}

func (c *cluster) doubtful(p *pod, n *node) bool {
	h := c.hardware
	if !h.concerns(p) {
		return false
	}
	claims, _ := h.claimsOf(p)
	if slices.ContainsFunc(n.nominees, func(other *pod) bool { return other != p && !other.placed && h.concerns(other) }) ||
		slices.ContainsFunc(claims, func(c *deviceClaim) bool { return c.released }) {
		return true
	}
	if extended := c.newTrial(p).extendedClaim(n); extended != nil {
		claims = append(claims, extended)
	}
	return (&allocation{hardware: h, offer: h.offerTo(n), claims: claims}).mayFail()
}
