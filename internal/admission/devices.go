package admission

import (
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// addDevices adds what a resource claim uses of the quotas for its device classes. A request for all
// devices counts as the most that a claim may have, and of alternatives the largest of each class counts.
func (q *Quotas) addDevices(usage v1.ResourceList, claim *resourcev1.ResourceClaim) {
	devices := map[string]int64{}
	for _, r := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, count int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				count = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], count, 1)
		}
		if e := r.Exactly; e != nil {
			consider(e.DeviceClassName, e.AllocationMode, e.Count)
		}
		for _, sub := range r.FirstAvailable {
			consider(sub.DeviceClassName, sub.AllocationMode, sub.Count)
		}
		for class, count := range most {
			devices[class] += count
		}
	}
	for class, count := range devices {
		amount := *resource.NewQuantity(count, resource.DecimalSI)
		usage[v1.ResourceName(class+v1.ResourceClaimsPerClass)] = amount
		// The claim for a pod's extended resources leaves those to the pod.
		if extended := q.extended[class]; extended != "" && claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "true" {
			usage[v1.ResourceName(v1.ResourceImplicitExtendedClaimsPerClass+class)], usage[v1.ResourceName(v1.DefaultResourceRequestsPrefix+extended)] = amount, amount
		}
	}
}
