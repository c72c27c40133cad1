package verify

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// checkBudgets charges each eviction to the budgets that cover it. As with the
// Eviction API, a pod that is terminating, not yet started or already counted as
// disrupted is free. A malformed selector covers its whole namespace.
func (o *Outcome) checkBudgets(budgets []*policyv1.PodDisruptionBudget) {
	charged := map[string][]*pod{}
	for _, p := range o.pods {
		if p.evicted && p.DeletionTimestamp == nil && p.Status.Phase != v1.PodPending {
			charged[p.key.Namespace] = append(charged[p.key.Namespace], p)
		}
	}
	byName := func(a, b *policyv1.PodDisruptionBudget) int {
		return compareKeys(keyOf(a.Namespace, a.Name), keyOf(b.Namespace, b.Name))
	}
	for _, b := range slices.SortedFunc(slices.Values(budgets), byName) {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil {
			selector = labels.Everything()
		}
		used := int32(0)
		for _, p := range charged[keyOf(b.Namespace, b.Name).Namespace] {
			if _, counted := b.Status.DisruptedPods[p.Name]; counted || !selector.Matches(labels.Set(p.Labels)) {
				continue
			}
			if used++; used > b.Status.DisruptionsAllowed {
				o.report(p, p.Spec.NodeName, object(DisruptionBudget, "the budget %q allows %d evictions", b.Name, b.Status.DisruptionsAllowed))
			}
		}
	}
}
