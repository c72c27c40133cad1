package workload

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/rollout"
)

// GenerationLabel on a DaemonSet's pod counts the changes of the set's template.
const GenerationLabel = "pod-template-generation"

// DaemonTemplate returns what all of a DaemonSet's new pods share.
func DaemonTemplate(set *appsv1.DaemonSet, hash string) *v1.PodTemplateSpec {
	t := set.Spec.Template.DeepCopy()
	t.Labels = rollout.WithLabel(t.Labels, appsv1.DefaultDaemonSetUniqueLabelKey, hash)
	t.Labels[GenerationLabel] = cmp.Or(set.Annotations[appsv1.DeprecatedTemplateGeneration], "1")
	t.Spec.NodeName, t.Spec.Tolerations = "", daemonTolerations(&t.Spec)
	return t
}

// daemonTolerations adds those that keep a daemon on a node which is in trouble.
func daemonTolerations(spec *v1.PodSpec) []v1.Toleration {
	all := slices.Clone(spec.Tolerations)
	add := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			added := v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect}
			all = append(slices.DeleteFunc(all, func(own v1.Toleration) bool { return own.MatchToleration(&added) }), added)
		}
	}
	add(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	add(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		add(v1.TaintEffectNoSchedule, v1.TaintNodeNetworkUnavailable)
	}
	return all
}

// DaemonNodes says of each node, in order, whether it runs a DaemonSet's pod and
// whether it may keep one. The index is of the same nodes.
func DaemonNodes(set *appsv1.DaemonSet, nodes []*v1.Node, index *affinity.Nodes) ([]rollout.DaemonNode, error) {
	spec := &set.Spec.Template.Spec
	if required := requiredNodes(spec); required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return nil, fmt.Errorf("spec.template.spec.affinity.nodeAffinity: %w", err)
		}
	}
	selector := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	out := make([]rollout.DaemonNode, len(nodes))
	for i, node := range nodes {
		selected, _ := selector.Match(node) // checked above
		selected = selected && (spec.NodeName == "" || spec.NodeName == node.Name)
		out[i] = rollout.DaemonNode{Name: node.Name, Run: selected, Keep: selected}
	}
	for _, tainted := range index.Untolerated(daemonTolerations(spec)) {
		for i := range tainted.Nodes.All() {
			out[i].Run = out[i].Run && tainted.Taint.Effect == v1.TaintEffectPreferNoSchedule
			out[i].Keep = out[i].Keep && tainted.Taint.Effect != v1.TaintEffectNoExecute
		}
	}
	return out, nil
}

func requiredNodes(spec *v1.PodSpec) *v1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// Pin replaces a pod's required node affinity with the name of one node.
func Pin(pod *v1.Pod, node string) {
	all := *cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
	all.NodeAffinity = new(*cmp.Or(all.NodeAffinity, &v1.NodeAffinity{}))
	all.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
	pod.Spec.Affinity = &all
}

// NodeOf returns the node that a pod is bound or pinned to, or "".
func NodeOf(pod *v1.Pod) string {
	required := requiredNodes(&pod.Spec)
	if pod.Spec.NodeName != "" || required == nil || len(required.NodeSelectorTerms) != 1 {
		return pod.Spec.NodeName
	}
	for _, r := range required.NodeSelectorTerms[0].MatchFields {
		if r.Key == metav1.ObjectNameField && r.Operator == v1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}
