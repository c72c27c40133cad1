package flowsched

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/rule/device"
)

// Device is one device of a resource claim in the pod's namespace.
type Device struct {
	// Claim is empty for the claim that is made for the pod's extended resources.
	Claim string `json:"claim"`
	// Request is "request/alternative" for a request with firstAvailable.
	Request string `json:"request"`
	Driver  string `json:"driver"`
	Pool    string `json:"pool"`
	Device  string `json:"device"`
}

// ClaimWrite is what to write to one resource claim before a pod is bound. Treat what its fields
// point to as read-only.
type ClaimWrite struct {
	// Claim is the claim as the scheduler knows it or, if Extended is set, the claim to create.
	Claim      *resourcev1.ResourceClaim
	Allocation *resourcev1.AllocationResult
	Consumer   resourcev1.ResourceClaimConsumerReference
	// Extended is nil but for the claim that serves the pod's extended resources. It is then
	// what to set the pod's status.extendedResourceClaimStatus to.
	Extended *v1.PodExtendedResourceClaimStatus
}

// ClaimWrites returns what a placement takes for each of its pod's resource claims, whether or not
// it has been assumed. The error wraps [ErrStale] if a claim, class or device has gone or changed.
func (s *Scheduler) ClaimWrites(placement Placement) ([]ClaimWrite, error) {
	all, err := s.engine.Reservations(placement.step())
	return some(all, func(r *device.Reservation) ClaimWrite { return ClaimWrite(*r) }), err
}

// Reserve returns a copy of the claim, as the API server has it now, that is allocated and reserved for
// the pod. If the copy has gained a finalizer, update the claim with that first, and then its status.
//
// The error wraps [ErrStale] if the claim is being deleted, has been replaced, or has other devices.
func (w ClaimWrite) Reserve(claim *resourcev1.ResourceClaim, now time.Time) (*resourcev1.ResourceClaim, error) {
	if conflict := (*device.Reservation)(&w).Conflict(claim); conflict != "" {
		return nil, fmt.Errorf("resourceclaim %q %s: %w", claim.Name, conflict, ErrStale)
	}
	reserved := (*device.Reservation)(&w).Apply(claim).(*resourcev1.ResourceClaim).DeepCopy()
	if claim.Status.Allocation == nil {
		reserved.Status.Allocation.AllocationTimestamp = new(metav1.NewTime(now))
		if !slices.Contains(reserved.Finalizers, resourcev1.Finalizer) {
			reserved.Finalizers = append(reserved.Finalizers, resourcev1.Finalizer)
		}
	}
	return reserved, nil
}
