package admission

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// covers reports whether an object is in every scope of a quota.
func covers(spec *v1.ResourceQuotaSpec, object metav1.Object) bool {
	for _, scope := range spec.Scopes {
		if !inScope(object, v1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: v1.ScopeSelectorOpExists}) {
			return false
		}
	}
	return spec.ScopeSelector == nil || !slices.ContainsFunc(spec.ScopeSelector.MatchExpressions,
		func(scope v1.ScopedResourceSelectorRequirement) bool { return !inScope(object, scope) })
}

func inScope(object metav1.Object, scope v1.ScopedResourceSelectorRequirement) bool {
	if c, ok := object.(*v1.PersistentVolumeClaim); ok {
		return scope.ScopeName == v1.ResourceQuotaScopeVolumeAttributesClass && selectsClass(scope, text(c.Spec.VolumeAttributesClassName))
	}
	pod, ok := object.(*v1.Pod)
	if !ok {
		return false
	}
	switch scope.ScopeName {
	case v1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case v1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case v1.ResourceQuotaScopeBestEffort:
		return isBestEffort(&pod.Spec)
	case v1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(&pod.Spec)
	case v1.ResourceQuotaScopePriorityClass:
		return selectsClass(scope, pod.Spec.PriorityClassName)
	case v1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(pod.Spec.Affinity)
	}
	return false
}

// selectsClass matches the name of a class, which is empty if the object has none.
func selectsClass(scope v1.ScopedResourceSelectorRequirement, class string) bool {
	listed := class != "" && slices.Contains(scope.Values, class)
	switch scope.Operator {
	case v1.ScopeSelectorOpIn:
		return listed
	case v1.ScopeSelectorOpNotIn:
		return !listed
	case v1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return class != ""
}

func isBestEffort(spec *v1.PodSpec) bool {
	asks := func(r *v1.ResourceRequirements) bool {
		return r.Requests.Cpu().Sign() > 0 || r.Requests.Memory().Sign() > 0 || r.Limits.Cpu().Sign() > 0 || r.Limits.Memory().Sign() > 0
	}
	for c := range containers(spec) {
		if asks(&c.Resources) {
			return false
		}
	}
	return spec.Resources == nil || !asks(spec.Resources)
}

func crossesNamespaces(a *v1.Affinity) bool {
	crosses := func(t v1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil }
	either := func(required []v1.PodAffinityTerm, preferred []v1.WeightedPodAffinityTerm) bool {
		return slices.ContainsFunc(required, crosses) ||
			slices.ContainsFunc(preferred, func(t v1.WeightedPodAffinityTerm) bool { return crosses(t.PodAffinityTerm) })
	}
	if a == nil {
		return false
	}
	near, apart := a.PodAffinity, a.PodAntiAffinity
	return near != nil && either(near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution) ||
		apart != nil && either(apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution)
}

func text[T ~string](p *T) string {
	if p == nil {
		return ""
	}
	return string(*p)
}
