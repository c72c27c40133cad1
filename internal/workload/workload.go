// Package workload makes pods and claims as Kubernetes' workload controllers do.
// Pods of one workload share memory, so each function here replaces the maps and
// slices that it changes.
package workload

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EphemeralClaims returns the claims that come and go with a pod.
func EphemeralClaims(pod *v1.Pod) (claims []*v1.PersistentVolumeClaim) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		template := volume.Ephemeral.VolumeClaimTemplate
		claim := newClaim(pod.Namespace, pod.Name+"-"+volume.Name, &template.ObjectMeta, &template.Spec)
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))}
		claims = append(claims, claim)
	}
	return claims
}

func newClaim(namespace, name string, meta *metav1.ObjectMeta, spec *v1.PersistentVolumeClaimSpec) *v1.PersistentVolumeClaim {
	claim := &v1.PersistentVolumeClaim{Spec: *spec.DeepCopy(), Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimPending}}
	claim.Namespace, claim.Name, claim.Labels, claim.Annotations = namespace, name, meta.Labels, meta.Annotations
	return claim
}
