package verify

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// checkBudgets puts each eviction to the test of the Eviction API.
func (o *Outcome) checkBudgets(budgets []*policyv1.PodDisruptionBudget) {
	byNamespace, used := map[string][]*policyv1.PodDisruptionBudget{}, map[*policyv1.PodDisruptionBudget]int32{}
	for _, b := range budgets {
		namespace := keyOf(b.Namespace, b.Name).Namespace
		byNamespace[namespace] = append(byNamespace[namespace], b)
	}
	for _, p := range where(o.pods, func(p *pod) bool { return p.evicted }) {
		if metav1.HasAnnotation(p.ObjectMeta, v1.MirrorPodAnnotationKey) {
			o.report(p, p.Spec.NodeName, object(MirrorPod, "deleting the mirror of a static pod frees nothing"))
		}
		if p.DeletionTimestamp != nil || p.Status.Phase == v1.PodPending {
			continue
		}
		covering := where(byNamespace[p.key.Namespace], func(b *policyv1.PodDisruptionBudget) bool {
			selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
			return err != nil || selector.Matches(labels.Set(p.Labels)) // a malformed selector covers its namespace
		})
		if len(covering) > 1 {
			o.report(p, p.Spec.NodeName, object(DisruptionBudget, "%d budgets select the pod, which the Eviction API refuses", len(covering)))
		} else if len(covering) == 1 && p.drawsOn(covering[0]) {
			b := covering[0]
			used[b]++
			if used[b] > evictionsAllowed(b) {
				o.report(p, p.Spec.NodeName, object(DisruptionBudget, "the budget %q allows %d evictions", b.Name, evictionsAllowed(b)))
			}
		}
	}
}

// drawsOn is false for a pod that is not ready, if the budget's policy lets it go.
func (p *pod) drawsOn(b *policyv1.PodDisruptionBudget) bool {
	ready := slices.ContainsFunc(p.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
	healthy := b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
	return ready || !healthy && valueOr(b.Spec.UnhealthyPodEvictionPolicy, "") != policyv1.AlwaysAllow
}

func evictionsAllowed(b *policyv1.PodDisruptionBudget) int32 {
	if b.Generation > b.Status.ObservedGeneration {
		return 0
	}
	return min(b.Status.DisruptionsAllowed, 2001-int32(len(b.Status.DisruptedPods)))
}
