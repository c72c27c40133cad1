package device

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file counts devices for queues, under the names of the extended resources that their classes serve.

// Charges returns what a pod's claims count for. One that is allocated counts for its first consumer
// alone. One that is not counts for the most that it could get of each class.
func (s *Store) Charges(scene rule.Scene, pod *v1.Pod) (charges []rule.Charge) {
	for i := range pod.Spec.ResourceClaims {
		name, _ := claimName(pod, &pod.Spec.ResourceClaims[i])
		claim := model.Get[*resourcev1.ResourceClaim](scene.Objects, pod.Namespace, name)
		if claim == nil || slices.ContainsFunc(charges, func(c rule.Charge) bool { return c.Object == model.KeyOf(claim) }) {
			continue
		}
		consumers := claim.Status.ReservedFor
		if len(consumers) > 0 && (consumers[0].Name != pod.Name || !reservedFor(claim, consumerOf(pod))) {
			continue
		}
		charge := rule.Charge{Object: model.KeyOf(claim), Made: len(consumers) > 0, Amounts: map[v1.ResourceName]int64{}}
		for j := range claim.Spec.Devices.Requests {
			for name, devices := range s.mostFor(scene, claim, &claim.Spec.Devices.Requests[j]) {
				charge.Amounts[name] += devices
			}
		}
		charges = append(charges, charge)
	}
	return charges
}

// mostFor returns the devices that a request has, or else the most of each resource among its alternatives.
func (s *Store) mostFor(scene rule.Scene, claim *resourcev1.ResourceClaim, request *resourcev1.DeviceRequest) map[v1.ResourceName]int64 {
	most := map[v1.ResourceName]int64{}
	for name, way := range alternatives(request) {
		class, devices := model.Get[*resourcev1.DeviceClass](scene.Objects, "", way.DeviceClassName), min(max(way.Count, 1), maxResults)
		switch {
		case class == nil || isTrue(way.AdminAccess):
			continue
		case claim.Status.Allocation != nil:
			devices = 0
			for _, result := range claim.Status.Allocation.Devices.Results {
				if result.Request == name {
					devices++
				}
			}
		case way.AllocationMode == resourcev1.DeviceAllocationModeAll:
			for _, onNode := range s.devicesOf(scene, class).selectedOn {
				devices = max(devices, min(int64(onNode), maxResults))
			}
		}
		for _, resource := range s.Supplies(class) {
			most[resource] = max(most[resource], devices)
		}
	}
	maps.DeleteFunc(most, func(_ v1.ResourceName, devices int64) bool { return devices == 0 })
	return most
}

// devicesOf returns the devices of a class, whatever their taints.
func (s *Store) devicesOf(scene rule.Scene, class *resourcev1.DeviceClass) *match {
	s.refresh(scene)
	var expressions []string
	for _, selector := range class.Spec.Selectors {
		expressions = append(expressions, valueOf(selector.CEL).Expression)
	}
	s.inventory.mu.Lock()
	defer s.inventory.mu.Unlock()
	return s.inventory.match(scene.Ctx, s.selectors, expressions, &resourcev1.ExactDeviceRequest{})
}

// Stock counts the devices that serve a resource, and those of them that are free on some nodes. It
// reports false if any is shared or partitioned, as there is then no telling how many claims they serve.
func (s *Store) Stock(scene rule.Scene, name v1.ResourceName, open labels.Bitset) (total, free int64, known bool) {
	var devices labels.Bitset
	for _, class := range s.suppliers.Members(name) {
		m := s.devicesOf(scene, class)
		if m.err != nil || !m.exclusive || m.counted {
			return 0, 0, false
		}
		if devices == nil {
			devices = labels.NewBitset(len(s.inventory.devices))
		}
		devices.Or(m.usable)
	}
	offered := scene.Capacity(name)
	for d := range devices.All() {
		home := s.inventory.devices[d].home
		if home >= 0 && offered[home] > 0 { // the node's own figure has it
			continue
		}
		total++
		if s.usage.holders[d] == (holders{}) && (home < 0 || open.Has(int(home))) {
			free++
		}
	}
	return total, free, true
}
