package verify

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/model"
)

// This file carries what one step of an answer has done to claims over to the next.

// settleClaims writes down what a binder would, so that later steps find those volumes taken.
func (r *fleetReplay) settleClaims(p *v1.Pod, placement model.Placement) {
	for _, binding := range placement.Claims {
		key := keyOf(p.Namespace, binding.Claim)
		if binding.Volume == "" {
			r.PersistentVolumeClaims = edited(r.PersistentVolumeClaims, func(c *v1.PersistentVolumeClaim) bool { return keyOf(c.Namespace, c.Name) == key }, func(c *v1.PersistentVolumeClaim) {
				c.Annotations = labels.Merge(c.Annotations, labels.Set{"volume.kubernetes.io/selected-node": placement.Node})
			})
			continue
		}
		r.PersistentVolumes = edited(r.PersistentVolumes, func(v *v1.PersistentVolume) bool { return v.Name == binding.Volume }, func(v *v1.PersistentVolume) {
			v.Spec.ClaimRef = cmp.Or(v.Spec.ClaimRef, &v1.ObjectReference{Namespace: key.Namespace, Name: key.Name})
		})
	}
}

// edited returns a list in which a changed copy takes the place of the first match.
func edited[T any](list []*T, matches func(*T) bool, change func(*T)) []*T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		list = slices.Clone(list)
		list[i] = new(*list[i])
		change(list[i])
	}
	return list
}

// writeDeviceClaims writes down the resource claims as a replay has left them.
func (r *fleetReplay) writeDeviceClaims(o *Outcome) {
	r.ResourceClaims = nil
	for _, claim := range sorted(o.hardware.claims) {
		if !claim.released || !slices.Contains(o.hardware.extended, claim.ResourceClaim) {
			r.ResourceClaims = append(r.ResourceClaims, claim.written(o.nodes))
		}
	}
	for _, p := range where(o.pods, func(p *pod) bool { return p.extendedClaim != nil }) {
		claim := p.extendedClaim.written(o.nodes)
		claim.Namespace, claim.Name = p.key.Namespace, p.Name+"-extended"
		claim.Annotations = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(p, v1.SchemeGroupVersion.WithKind("Pod"))}
		r.ResourceClaims = append(r.ResourceClaims, claim)
		r.pods[p.key].Status.ExtendedResourceClaimStatus = &v1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
	}
}

func (c *deviceClaim) written(nodes []*node) *resourcev1.ResourceClaim {
	claim := *c.ResourceClaim
	claim.Status.ReservedFor = c.consumers
	if !c.allocated {
		claim.Status.Allocation, claim.Status.Devices = nil, nil
	}
	if !c.allocated || claim.Status.Allocation != nil {
		return &claim
	}
	allocation := &resourcev1.AllocationResult{}
	for _, g := range c.grants {
		result := resourcev1.DeviceRequestAllocationResult{
			Request: g.name, Driver: g.id.driver, Pool: g.id.pool, Device: g.id.name, AdminAccess: g.AdminAccess, ConsumedCapacity: g.use.consumed,
		}
		if g.use.share {
			result.ShareID = new(types.UID(claim.Name + g.name))
		}
		allocation.Devices.Results = append(allocation.Devices.Results, result)
	}
	if reached := where(nodes, c.reaches); len(reached) < len(nodes) || slices.ContainsFunc(c.grants, grant.local) {
		allocation.NodeSelector = &v1.NodeSelector{}
		for _, n := range reached {
			name := v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{n.Name}}
			allocation.NodeSelector.NodeSelectorTerms = append(allocation.NodeSelector.NodeSelectorTerms, v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{name}})
		}
	}
	claim.Status.Allocation = allocation
	return &claim
}

// local reports whether the device is out of reach of a node that is yet to come.
func (g grant) local() bool { return deref(g.BindsToNode) || !g.reaches(&node{Node: &v1.Node{}}) }
