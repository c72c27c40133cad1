package workload

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// NameDeviceClaims gives a new pod, in its status, a name for each resource claim that is to be made from a template.
func NameDeviceClaims(pod *v1.Pod) {
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimTemplateName != nil && generatedName(pod, entry.Name) == "" {
			suffix := fnv.New32a() // which keeps "a-b" with "c" apart from "a" with "b-c"
			_, _ = suffix.Write([]byte(pod.Name))
			name := fmt.Sprintf("%s-%s-%05x", pod.Name, entry.Name, suffix.Sum32()>>12)
			pod.Status.ResourceClaimStatuses = append(slices.Clip(pod.Status.ResourceClaimStatuses), v1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &name})
		}
	}
}

func generatedName(pod *v1.Pod, entry string) string {
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == entry && status.ResourceClaimName != nil {
			return *status.ResourceClaimName
		}
	}
	return ""
}

// DeviceClaims returns the claims that a pod's status names for its templates, less those that exist.
// They share their specs with the templates, which template looks up by name.
func DeviceClaims(pod *v1.Pod, exists func(claim string) bool, template func(name string) *resourcev1.ResourceClaimTemplate) (claims []*resourcev1.ResourceClaim, err error) {
	for _, entry := range pod.Spec.ResourceClaims {
		name := generatedName(pod, entry.Name)
		if entry.ResourceClaimTemplateName == nil || name == "" || exists(name) {
			continue
		}
		t := template(*entry.ResourceClaimTemplateName)
		if t == nil {
			return nil, fmt.Errorf("ResourceClaimTemplate %q is not in the input", *entry.ResourceClaimTemplateName)
		}
		claim := &resourcev1.ResourceClaim{Spec: t.Spec.Spec}
		claim.Namespace, claim.Name, claim.Labels, claim.Annotations = pod.Namespace, name, t.Spec.Labels, map[string]string{}
		maps.Copy(claim.Annotations, t.Spec.Annotations)
		claim.Annotations[resourcev1.PodResourceClaimAnnotation] = entry.Name
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))}
		claims = append(claims, claim)
	}
	return claims, nil
}

// WithoutClaims returns a running pod whose resource claim is missing from a snapshot that has devices, or nil.
func WithoutClaims(s *model.Snapshot) (first *v1.Pod) {
	if len(s.ResourceSlices) == 0 {
		return nil
	}
	known := map[model.Key]bool{}
	for _, claim := range s.ResourceClaims {
		known[model.KeyOf(claim)] = true
	}
	for _, pod := range s.Pods {
		if pod.Spec.NodeName == "" || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
			continue
		}
		lacks := func(name string) bool { return name != "" && !known[model.NewKey(pod.Namespace, name)] }
		missing := slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry v1.PodResourceClaim) bool {
			return lacks(*cmp.Or(entry.ResourceClaimName, new(generatedName(pod, entry.Name))))
		})
		if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
			missing = missing || lacks(extended.ResourceClaimName)
		}
		if missing && (first == nil || model.KeyOf(pod).Compare(model.KeyOf(first)) < 0) {
			first = pod
		}
	}
	return first
}
