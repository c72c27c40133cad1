package verify

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// claimedBy counts the devices of the claims that a pod is the first consumer of, under each
// name that their classes have as resources.
func (h *hardware) claimedBy(p *pod) amounts {
	devices := amounts{}
	for _, claim := range h.namedBy(p) {
		consumers := claim.Status.ReservedFor
		if len(consumers) == 0 || claim.released {
			consumers = claim.consumers
		}
		if len(consumers) == 0 || !p.is(consumers[0]) {
			continue
		}
		for _, d := range claim.devices {
			class := h.classes[global(classOf(claim.ResourceClaim, d.Request))]
			if class == nil {
				continue
			}
			implicit := v1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class.Name)
			devices[implicit]++
			if name := v1.ResourceName(deref(class.Spec.ExtendedResourceName)); name != "" && name != implicit {
				devices[name]++
			}
		}
	}
	return devices
}

// namedBy returns those of a pod's claims that exist, each once.
func (h *hardware) namedBy(p *pod) (claims []*deviceClaim) {
	for _, entry := range p.Spec.ResourceClaims {
		name := entry.ResourceClaimName
		for _, status := range p.Status.ResourceClaimStatuses {
			if status.Name == entry.Name {
				name = cmp.Or(name, status.ResourceClaimName)
			}
		}
		if claim := h.claims[keyOf(p.Namespace, deref(name))]; claim != nil && !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// classOf returns the class of a request or an alternative, or "" if that takes nothing from others.
func classOf(claim *resourcev1.ResourceClaim, request string) string {
	for _, r := range claim.Spec.Devices.Requests {
		if r.Name == request && r.Exactly != nil && !deref(r.Exactly.AdminAccess) {
			return r.Exactly.DeviceClassName
		}
		for _, alternative := range r.FirstAvailable {
			if r.Name+"/"+alternative.Name == request {
				return alternative.DeviceClassName
			}
		}
	}
	return ""
}
