package synth

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// made returns *p, making it first if it is nil.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func push[T any](list *[]T, item T) { *list = append(*list, item) }

func taint(key, value string, effect v1.TaintEffect) *v1.Taint {
	return &v1.Taint{Key: key, Value: value, Effect: effect}
}

func (w *workload) tolerate(t *v1.Taint) {
	operator := v1.TolerationOpEqual
	if t.Value == "" {
		operator = v1.TolerationOpExists
	}
	push(&w.spec.Tolerations, v1.Toleration{Key: t.Key, Operator: operator, Value: t.Value, Effect: t.Effect})
}

// in sorts its values, so that their order does not hint at a planted plan.
func in(key string, values ...string) v1.NodeSelectorRequirement {
	return v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: slices.Compact(slices.Sorted(slices.Values(values)))}
}

func nodeSelector(all ...v1.NodeSelectorRequirement) *v1.NodeSelector {
	return &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: all}}}
}

func (w *workload) nodeRules() *v1.NodeAffinity { return made(&made(&w.spec.Affinity).NodeAffinity) }
func (w *workload) nearRules() *v1.PodAffinity  { return made(&made(&w.spec.Affinity).PodAffinity) }
func (w *workload) apartRules() *v1.PodAntiAffinity {
	return made(&made(&w.spec.Affinity).PodAntiAffinity)
}

func (w *workload) selectNodes(key, value string) {
	if w.spec.NodeSelector == nil {
		w.spec.NodeSelector = labels{}
	}
	w.spec.NodeSelector[key] = value
}

func (w *workload) requireNodes(all ...v1.NodeSelectorRequirement) {
	w.nodeRules().RequiredDuringSchedulingIgnoredDuringExecution = nodeSelector(all...)
}

func (w *workload) preferNodes(weight int32, all ...v1.NodeSelectorRequirement) {
	push(&w.nodeRules().PreferredDuringSchedulingIgnoredDuringExecution,
		v1.PreferredSchedulingTerm{Weight: weight, Preference: v1.NodeSelectorTerm{MatchExpressions: all}})
}

// peers is a term matching the pods of w's own application.
func (w *workload) peers(topology string) v1.PodAffinityTerm {
	return v1.PodAffinityTerm{TopologyKey: topology, LabelSelector: &metav1.LabelSelector{MatchLabels: labels{appKey: w.app}}}
}

func (w *workload) requireNear(topology string) {
	push(&w.nearRules().RequiredDuringSchedulingIgnoredDuringExecution, w.peers(topology))
}

func (w *workload) requireApart(topology string) {
	push(&w.apartRules().RequiredDuringSchedulingIgnoredDuringExecution, w.peers(topology))
}

func (w *workload) preferNear(topology string, weight int32) {
	push(&w.nearRules().PreferredDuringSchedulingIgnoredDuringExecution,
		v1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: w.peers(topology)})
}

func (w *workload) preferApart(topology string, weight int32) {
	push(&w.apartRules().PreferredDuringSchedulingIgnoredDuringExecution,
		v1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: w.peers(topology)})
}

func (w *workload) spreadOver(topology string, maxSkew int32, when v1.UnsatisfiableConstraintAction) {
	push(&w.spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
		TopologyKey: topology, MaxSkew: maxSkew, WhenUnsatisfiable: when, LabelSelector: w.peers(topology).LabelSelector,
	})
}
