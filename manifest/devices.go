package manifest

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/internal/workload"
)

// deviceClaims makes the resource claims that a new pod asks for by template, which know it by its UID.
// If a template is missing the pod gets none, and so waits, as it would on a cluster.
func (x *expander) deviceClaims(e *entry, pod *v1.Pod) error {
	if len(pod.Spec.ResourceClaims) == 0 {
		return nil
	}
	named := *pod
	named.UID = cmp.Or(pod.UID, stableUID(e.key()))
	workload.NameDeviceClaims(&named)
	claims, missing := workload.DeviceClaims(&named,
		func(name string) bool { return find[*resourcev1.ResourceClaim](x.store, pod.Namespace, name) != nil },
		func(name string) *resourcev1.ResourceClaimTemplate {
			return find[*resourcev1.ResourceClaimTemplate](x.store, pod.Namespace, name)
		})
	if missing != nil || len(claims) == 0 {
		return nil
	}
	*pod = named
	for _, claim := range claims {
		if err := x.quotas.Charge(claim); err != nil {
			return fmt.Errorf("ResourceClaim %q: %w", claim.Name, err)
		}
		x.create(e, claim)
	}
	return nil
}

// noteMissingClaims warns if the input has devices, but not the claims of the pods that run on them.
func (s *store) noteMissingClaims() {
	snapshot := s.snapshot(func(e *entry) bool { return e.kind.name == "Pod" || e.kind.group == resourcev1.GroupName })
	if pod := workload.WithoutClaims(snapshot); pod != nil {
		s.mention(s.entryOf(pod, pod.Namespace, pod.Name), `runs with a resource claim that is not in the input, so its devices look free; add the output of "kubectl get resourceclaims -A -o json"`)
	}
}
