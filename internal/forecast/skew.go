package forecast

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// skew measures one of a pod's spread constraints as kube-scheduler would: the pods
// in the fullest eligible domain, less those in the emptiest. Peers are the active,
// bound pods that the constraint selects.
func (x *index) skew(pod *v1.Pod, c *v1.TopologySpreadConstraint, peers []*v1.Pod) int {
	domainOf := x.domains(pod, c)
	counts := map[string]int{}
	for _, domain := range domainOf {
		counts[domain] = 0
	}
	for _, peer := range peers {
		if domain, ok := domainOf[peer.Spec.NodeName]; ok && agree(pod, peer, c.MatchLabelKeys) {
			counts[domain]++
		}
	}
	sizes := slices.Collect(maps.Values(counts))
	if len(sizes) == 0 || c.MinDomains != nil && len(sizes) < int(*c.MinDomains) {
		sizes = append(sizes, 0)
	}
	return slices.Max(sizes) - slices.Min(sizes)
}

func agree(pod, other *v1.Pod, keys []string) bool {
	for _, key := range keys {
		want, has := pod.Labels[key]
		if got, ok := other.Labels[key]; has && (!ok || got != want) {
			return false
		}
	}
	return true
}

// domains maps the nodes that count for a constraint to their domains.
func (x *index) domains(pod *v1.Pod, c *v1.TopologySpreadConstraint) map[string]string {
	byAffinity := c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == v1.NodeInclusionPolicyHonor
	byTaints := c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == v1.NodeInclusionPolicyHonor
	domains := map[string]string{}
	for _, node := range x.eligible(pod, byAffinity, byTaints) {
		if !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(peer v1.TopologySpreadConstraint) bool {
			_, labelled := node.Labels[peer.TopologyKey]
			return !labelled && peer.WhenUnsatisfiable == c.WhenUnsatisfiable
		}) {
			domains[node.Name] = node.Labels[c.TopologyKey]
		}
	}
	return domains
}

// eligible returns the nodes that a pod selects, or tolerates, or both.
func (x *index) eligible(pod *v1.Pod, byAffinity, byTaints bool) (nodes []*v1.Node) {
	barred := make([]bool, len(x.Nodes))
	if byTaints {
		for _, tainted := range x.taints().Untolerated(pod.Spec.Tolerations) {
			for i := range tainted.Nodes.All() {
				barred[i] = barred[i] || tainted.Taint.Effect != v1.TaintEffectPreferNoSchedule
			}
		}
	}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	for i, node := range x.sortedNodes {
		// A malformed term matches no node.
		if selected, _ := required.Match(node); !barred[i] && (selected || !byAffinity) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
