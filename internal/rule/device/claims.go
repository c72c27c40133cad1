package device

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// claimName returns the name of the claim for an entry of a pod, which is "" if it needs none,
// and whether that is known yet.
func claimName(pod *v1.Pod, entry *v1.PodResourceClaim) (name string, known bool) {
	if entry.ResourceClaimName != nil {
		return *entry.ResourceClaimName, true
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == entry.Name {
			return valueOf(status.ResourceClaimName), true
		}
	}
	return "", false
}

// claimsOf returns the claims of a pending pod, each once, or else what it has to wait for.
func claimsOf(objects *model.Store, pod *v1.Pod) (claims []*resourcev1.ResourceClaim, err error) {
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, known := claimName(pod, entry)
		switch {
		case valueOf(entry.ResourceClaimName) == "" && valueOf(entry.ResourceClaimTemplateName) == "":
			return nil, fmt.Errorf("spec.resourceClaims[%d]: neither resourceClaimName nor resourceClaimTemplateName is set", i)
		case !known:
			return nil, missing{fmt.Errorf("no resourceclaim has been made for %q from the template %q yet", entry.Name, *entry.ResourceClaimTemplateName)}
		case name == "":
			continue
		}
		claim := model.Get[*resourcev1.ResourceClaim](objects, pod.Namespace, name)
		switch {
		case claim == nil:
			return nil, missing{fmt.Errorf("resourceclaim %q not found", name)}
		case claim.DeletionTimestamp != nil:
			return nil, missing{fmt.Errorf("resourceclaim %q is being deleted", name)}
		case entry.ResourceClaimName == nil && !metav1.IsControlledBy(claim, pod):
			return nil, missing{fmt.Errorf("resourceclaim %q was not made for this pod", name)}
		case !slices.Contains(claims, claim):
			claims = append(claims, claim)
		case claim.Status.Allocation == nil: // kube-scheduler would look for two allocations, and keep one
			return nil, unsupported{fmt.Errorf("spec.resourceClaims[%d]: naming the unallocated resourceclaim %q twice is not supported", i, name)}
		}
	}
	return claims, nil
}

// reservedClaims returns the allocated claims that are reserved for a bound pod.
func reservedClaims(objects *model.Store, pod *v1.Pod) (claims []*resourcev1.ResourceClaim) {
	names := []string{valueOf(pod.Status.ExtendedResourceClaimStatus).ResourceClaimName, extendedClaimName(pod)}
	for i := range pod.Spec.ResourceClaims {
		name, _ := claimName(pod, &pod.Spec.ResourceClaims[i])
		names = append(names, name)
	}
	for _, name := range names {
		claim := model.Get[*resourcev1.ResourceClaim](objects, pod.Namespace, name)
		if claim != nil && claim.Status.Allocation != nil && reservedFor(claim, consumerOf(pod)) && !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// Release takes a pod out of its claims, and deallocates those that have no other consumer. One that was
// made from a template stands for that of the pod's replacement.
func (*Store) Release(objects *model.Store, pod *v1.Pod) (all []rule.Release) {
	for _, claim := range reservedClaims(objects, pod) {
		if _, extended := extendedOwner(claim); extended {
			all = append(all, rule.Release{Before: claim})
			continue
		}
		after := *claim
		after.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(c resourcev1.ResourceClaimConsumerReference) bool {
			return c.APIGroup == "" && c.Resource == "pods" && c.Name == pod.Name
		})
		if len(after.Status.ReservedFor) == 0 {
			after.Status = resourcev1.ResourceClaimStatus{}
		}
		all = append(all, rule.Release{Before: claim, After: &after})
	}
	return all
}

func consumerOf(pod *v1.Pod) resourcev1.ResourceClaimConsumerReference {
	return resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
}

func reservedFor(claim *resourcev1.ResourceClaim, pod resourcev1.ResourceClaimConsumerReference) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool {
		return c.APIGroup == "" && c.Resource == pod.Resource && c.Name == pod.Name && model.SameUID(c.UID, pod.UID)
	})
}

// usable returns why no pod can use an allocated claim, if that is so. Like kube-scheduler, it
// looks no further than the first device that is not ready.
func usable(claim *resourcev1.ResourceClaim) error {
	results := claim.Status.Allocation.Devices.Results
	if slices.ContainsFunc(results, func(r resourcev1.DeviceRequestAllocationResult) bool { return len(r.SkipNodeOperations) > 0 }) {
		return unsupported{fmt.Errorf("resourceclaim %q: skipNodeOperations is not supported", claim.Name)}
	}
	for _, r := range results {
		if len(r.BindingConditions) == 0 {
			continue
		}
		var conditions []metav1.Condition
		if i := slices.IndexFunc(claim.Status.Devices, func(s resourcev1.AllocatedDeviceStatus) bool {
			return id{s.Driver, s.Pool, s.Device} == id{r.Driver, r.Pool, r.Device}
		}); i >= 0 {
			conditions = claim.Status.Devices[i].Conditions
		}
		holds := func(condition string) bool { return meta.IsStatusConditionTrue(conditions, condition) }
		if i := slices.IndexFunc(r.BindingFailureConditions, holds); i >= 0 {
			return missing{fmt.Errorf("resourceclaim %q: device %q has failed with the condition %s", claim.Name, r.Device, r.BindingFailureConditions[i])}
		}
		if slices.ContainsFunc(r.BindingConditions, func(condition string) bool { return !holds(condition) }) {
			break
		}
	}
	return nil
}
