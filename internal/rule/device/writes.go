package device

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// Reservation is what a binder writes to one claim of a pod. The root package documents it.
type Reservation struct {
	Claim      *resourcev1.ResourceClaim
	Allocation *resourcev1.AllocationResult
	Consumer   resourcev1.ResourceClaimConsumerReference
	Extended   *v1.PodExtendedResourceClaimStatus
}

// Writes returns a write for each of a pod's claims. The bindings must have been checked.
func (s *Store) Writes(scene rule.Scene, pod *v1.Pod, node string, bindings *model.Bindings) (writes []model.Write) {
	reservations, _ := s.Reservations(scene, pod, node, bindings.Devices) // which fails only where the check does
	for _, r := range reservations {
		if r.Extended != nil {
			writes = append(writes, creation{r})
		} else {
			writes = append(writes, r)
		}
	}
	return writes
}

// Target returns the claim.
func (r *Reservation) Target() metav1.Object { return r.Claim }

// Settled reports whether the claim is reserved for the pod. If it has been allocated otherwise, the
// binder fails, and takes the placement back.
func (r *Reservation) Settled(obj metav1.Object) bool {
	claim := obj.(*resourcev1.ResourceClaim)
	return claim.Status.Allocation != nil && reservedFor(claim, r.Consumer)
}

// Apply returns a copy of the claim that is allocated, if it was not, and reserved for the pod.
func (r *Reservation) Apply(obj metav1.Object) metav1.Object {
	claim := *obj.(*resourcev1.ResourceClaim)
	if claim.Status.Allocation == nil {
		claim.Status.Allocation = r.Allocation
	}
	if !reservedFor(&claim, r.Consumer) {
		claim.Status.ReservedFor = append(slices.Clip(claim.Status.ReservedFor), r.Consumer)
	}
	return &claim
}

// Conflict says why the reservation cannot be written to a claim, or returns "".
func (r *Reservation) Conflict(claim *resourcev1.ResourceClaim) string {
	sameDevice := func(a, b resourcev1.DeviceRequestAllocationResult) bool {
		return a.Request == b.Request && id{a.Driver, a.Pool, a.Device} == id{b.Driver, b.Pool, b.Device}
	}
	switch own := claim.Status.Allocation; {
	case !model.SameUID(claim.UID, r.Claim.UID):
		return "has been replaced"
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case own == nil:
	case !slices.EqualFunc(own.Devices.Results, r.Allocation.Devices.Results, sameDevice) || !equality.Semantic.DeepEqual(own.NodeSelector, r.Allocation.NodeSelector):
		return "has been allocated otherwise"
	}
	return ""
}

// creation is the reservation of a claim that the binder creates.
type creation struct{ *Reservation }

func (creation) Creates() {}

// Reservations returns what a binder writes to give a pod the listed devices on a node.
func (s *Store) Reservations(scene rule.Scene, pod *v1.Pod, node string, listed []model.Device) (all []*Reservation, err error) {
	claims, err := claimsOf(scene.Objects, pod)
	if err != nil {
		return nil, err
	}
	for _, claim := range claims {
		all = append(all, &Reservation{Claim: claim, Consumer: consumerOf(pod)})
	}
	if slices.ContainsFunc(listed, func(d model.Device) bool { return d.Claim == "" }) {
		all = append(all, s.extendedReservation(pod, listed))
	}
	for i, r := range all {
		name := nameOf(claims, int32(i))
		devices := slices.DeleteFunc(slices.Clone(listed), func(d model.Device) bool { return d.Claim != name })
		r.Allocation = r.Claim.Status.Allocation
		if r.Allocation == nil {
			s.refresh(scene)
			r.Allocation, err = s.inventory.allocation(scene, r.Claim, node, devices)
		} else if !slices.Equal(devicesOf(r.Claim), devices) {
			err = errors.New("it has been allocated other devices")
		}
		if err != nil {
			return nil, fmt.Errorf("resourceclaim %q: %w", r.Claim.Name, err)
		}
	}
	return all, nil
}

// extendedReservation makes the claim for those extended resources of a pod that have devices listed.
func (s *Store) extendedReservation(pod *v1.Pod, listed []model.Device) *Reservation {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: model.KeyOf(pod).Namespace, Name: extendedClaimName(pod),
		Annotations:     map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
	}}
	status := &v1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
	for _, q := range s.extendedRequests(pod) {
		if !slices.ContainsFunc(listed, func(d model.Device) bool { return d.Claim == "" && d.Request == q.Name }) {
			continue
		}
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, q.DeviceRequest)
		for _, container := range q.containers {
			status.RequestMappings = append(status.RequestMappings, v1.ContainerExtendedResourceRequest{ContainerName: container, ResourceName: string(q.resource), RequestName: q.Name})
		}
	}
	return &Reservation{Claim: claim, Consumer: consumerOf(pod), Extended: status}
}

// allocation writes out the allocation of some devices to a claim, for a node.
func (x *inventory) allocation(scene rule.Scene, claim *resourcev1.ResourceClaim, node string, listed []model.Device) (*resourcev1.AllocationResult, error) {
	position, known := x.index.Position(node)
	if !known {
		return nil, fmt.Errorf("there is no node %q", node)
	}
	a := &resourcev1.AllocationResult{}
	var devices []*device
	var chosen []choice
	for i := range claim.Spec.Devices.Requests {
		request := &claim.Spec.Devices.Requests[i]
		for name, source := range alternatives(request) {
			before := len(devices)
			for _, d := range listed {
				if d.Request != name {
					continue
				}
				at := x.find(id{d.Driver, d.Pool, d.Device}, int32(position))
				if at < 0 {
					at = x.findLent(id{d.Driver, d.Pool, d.Device}, int32(position))
				}
				if at < 0 {
					return nil, fmt.Errorf("node %q is not offered the device %v", node, id{d.Driver, d.Pool, d.Device})
				}
				devices = append(devices, &x.devices[at])
				a.Devices.Results = append(a.Devices.Results, resultOf(claim, &x.devices[at], name, source))
			}
			if len(devices) > before {
				chosen = append(chosen, choice{request.Name, name, model.Get[*resourcev1.DeviceClass](scene.Objects, "", source.DeviceClassName)})
			}
		}
	}
	if len(devices) != len(listed) || len(chosen) != len(claim.Spec.Devices.Requests) || slices.ContainsFunc(chosen, func(c choice) bool { return c.class == nil }) {
		return nil, errors.New("the devices are not those of its requests, or a device class is gone")
	}
	a.Devices.Config, a.NodeSelector = configOf(claim, chosen), selectorFor(devices, node)
	return a, nil
}

func resultOf(claim *resourcev1.ResourceClaim, e *device, request string, source *resourcev1.ExactDeviceRequest) resourcev1.DeviceRequestAllocationResult {
	name := e.id()
	r := resourcev1.DeviceRequestAllocationResult{
		Request: request, Driver: name.driver, Pool: name.pool, Device: name.name, Tolerations: source.Tolerations,
		BindingConditions: e.BindingConditions, BindingFailureConditions: e.BindingFailureConditions,
	}
	if isTrue(source.AdminAccess) {
		r.AdminAccess = new(true)
	}
	if e.shareable {
		// The library has no source of randomness, so this is a UUID of version 8, from all that sets the share apart.
		b := sha256.Sum256(model.AppendText(nil, claim.Namespace, claim.Name, string(claim.UID), request, name.String()))
		b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
		r.ShareID = new(types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])))
		if len(e.Capacity) > 0 {
			r.ConsumedCapacity, _ = consumption(e.Capacity, source.Capacity)
		}
	}
	return r
}

// choice is how a request is met.
type choice struct {
	request, name string // which differ for an alternative
	class         *resourcev1.DeviceClass
}

// configOf returns the configuration of each class that is used, and then that of the claim which
// applies. An entry that applies to every request names none.
func configOf(claim *resourcev1.ResourceClaim, chosen []choice) (all []resourcev1.DeviceAllocationConfiguration) {
	add := func(source resourcev1.AllocationConfigSource, requests []string, config resourcev1.DeviceConfiguration) {
		covered := 0
		for _, c := range chosen {
			if slices.Contains(requests, c.request) || slices.Contains(requests, c.name) {
				covered++
			}
		}
		if covered == len(chosen) && covered > 0 {
			requests = nil
		}
		if covered > 0 || len(requests) == 0 {
			all = append(all, resourcev1.DeviceAllocationConfiguration{Source: source, Requests: requests, DeviceConfiguration: config})
		}
	}
	var classes []*resourcev1.DeviceClass
	users := map[*resourcev1.DeviceClass][]string{}
	for _, c := range chosen {
		if users[c.class] == nil {
			classes = append(classes, c.class)
		}
		users[c.class] = append(users[c.class], c.name)
	}
	for _, class := range classes {
		for _, config := range class.Spec.Config {
			add(resourcev1.AllocationConfigSourceClass, users[class], config.DeviceConfiguration)
		}
	}
	for _, config := range claim.Spec.Devices.Config {
		add(resourcev1.AllocationConfigSourceClaim, config.Requests, config.DeviceConfiguration)
	}
	return all
}

// selectorFor returns the selector of the nodes that can use all of some devices, or nil for any node.
func selectorFor(devices []*device, node string) *v1.NodeSelector {
	var term v1.NodeSelectorTerm
	merge := func(into, from []v1.NodeSelectorRequirement) []v1.NodeSelectorRequirement {
		for _, r := range from {
			if !slices.ContainsFunc(into, func(other v1.NodeSelectorRequirement) bool { return equality.Semantic.DeepEqual(r, other) }) {
				into = append(into, r)
			}
		}
		return into
	}
	for _, e := range devices {
		if e.pins() {
			term = v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}}}
			break
		}
		for _, own := range valueOf(cmp.Or(e.slice.Spec.NodeSelector, e.NodeSelector)).NodeSelectorTerms {
			term.MatchExpressions, term.MatchFields = merge(term.MatchExpressions, own.MatchExpressions), merge(term.MatchFields, own.MatchFields)
		}
	}
	if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
		return nil
	}
	return &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}
}
