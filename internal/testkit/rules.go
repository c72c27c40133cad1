package testkit

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The labels of pods. Only label keys, never selectors, name the revision: the API
// server refuses a key that is in both.
const (
	appKey      = "app"
	tierKey     = "tier"
	revisionKey = "revision"
)

func (g *generator) app() string { return pick(g, "web", "db", "cache", "batch") }

func (g *generator) addNodeRules(spec *v1.PodSpec) {
	if g.uses(Selectors, 4) {
		spec.NodeSelector = pick(g, labels{diskKey: "ssd"}, labels{zoneKey: "a"}, labels{rackKey: "r0"}, labels{diskKey: "hdd", rackKey: "r1"})
	}
	if g.uses(NodeAffinity, 4) {
		made(&made(&spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: several(g, g.nodeTerm)}
	}
	if g.uses(Soft, 4) {
		push(&made(&made(&spec.Affinity).NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution,
			v1.PreferredSchedulingTerm{Weight: g.weight(), Preference: g.nodeTerm()})
	}
	if g.uses(Taints|Cordons, 2) {
		spec.Tolerations = several(g, g.toleration)
	}
}

func (g *generator) weight() int32 { return pick[int32](g, 100, 1, 50) }

func in(key string, values ...string) v1.NodeSelectorRequirement {
	return v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}
}

func (g *generator) nodeTerm() (term v1.NodeSelectorTerm) {
	if g.oneIn(4) {
		term.MatchFields = []v1.NodeSelectorRequirement{in(metav1.ObjectNameField, g.nodeName())}
		term.MatchFields[0].Operator = pick(g, v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn)
	}
	if term.MatchFields != nil && g.oneIn(2) || g.oneIn(32) {
		return term
	}
	term.MatchExpressions = several(g, func() v1.NodeSelectorRequirement {
		return pick(g, in(zoneKey, "a", "b"), in(diskKey, "ssd"),
			v1.NodeSelectorRequirement{Key: zoneKey, Operator: v1.NodeSelectorOpNotIn, Values: []string{"a"}},
			v1.NodeSelectorRequirement{Key: rackKey, Operator: v1.NodeSelectorOpNotIn, Values: []string{"r0"}},
			v1.NodeSelectorRequirement{Key: rackKey, Operator: v1.NodeSelectorOpExists},
			v1.NodeSelectorRequirement{Key: diskKey, Operator: v1.NodeSelectorOpDoesNotExist},
			v1.NodeSelectorRequirement{Key: genKey, Operator: v1.NodeSelectorOpGt, Values: []string{"1"}},
			v1.NodeSelectorRequirement{Key: genKey, Operator: v1.NodeSelectorOpLt, Values: []string{"3"}})
	})
	return term
}

func (g *generator) toleration() v1.Toleration {
	t := v1.Toleration{Key: pick(g, "t0", "t1", v1.TaintNodeUnschedulable, ""), Operator: v1.TolerationOpExists}
	if t.Key != "" && g.oneIn(2) {
		t.Operator, t.Value = pick(g, "", v1.TolerationOpEqual), pick(g, "", "x")
	}
	t.Effect = pick(g, "", "", v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute)
	return t
}

func (g *generator) addPodRules(pod *v1.Pod) {
	spec := &pod.Spec
	term := func() v1.PodAffinityTerm { return g.podTerm(pod) }
	if g.uses(PodAffinity, 4) {
		made(&made(&spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution = several(g, term)
	}
	if g.uses(PodAntiAffinity, 4) {
		made(&made(&spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution = several(g, term)
	}
	if g.uses(Soft, 4) {
		push(&made(&made(&spec.Affinity).PodAffinity).PreferredDuringSchedulingIgnoredDuringExecution,
			v1.WeightedPodAffinityTerm{Weight: g.weight(), PodAffinityTerm: term()})
	}
	if g.uses(Soft, 4) {
		push(&made(&made(&spec.Affinity).PodAntiAffinity).PreferredDuringSchedulingIgnoredDuringExecution,
			v1.WeightedPodAffinityTerm{Weight: g.weight(), PodAffinityTerm: term()})
	}
	for _, key := range []string{zoneKey, hostKey, rackKey} {
		if g.uses(Spread, map[string]int{zoneKey: 4, hostKey: 8, rackKey: 16}[key]) {
			push(&spec.TopologySpreadConstraints, g.spread(pod, key, v1.DoNotSchedule))
		}
		if g.uses(Soft, 16) {
			push(&spec.TopologySpreadConstraints, g.spread(pod, key, v1.ScheduleAnyway))
		}
	}
}

// podSelector is usually for the pod's own application.
func (g *generator) podSelector(own string) *metav1.LabelSelector {
	if !g.oneIn(2) {
		return &metav1.LabelSelector{MatchLabels: labels{appKey: own}}
	}
	one := func(key string, op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: op, Values: values}}}
	}
	if !g.oneIn(2) {
		return &metav1.LabelSelector{MatchLabels: labels{appKey: g.app()}}
	}
	return pick(g,
		&metav1.LabelSelector{MatchLabels: labels{tierKey: "front"}},
		&metav1.LabelSelector{MatchLabels: labels{appKey: own, tierKey: "back"}},
		one(appKey, metav1.LabelSelectorOpIn, "web", "db"), one(appKey, metav1.LabelSelectorOpNotIn, g.spared(own, g.app)...),
		one(tierKey, metav1.LabelSelectorOpExists), one(tierKey, metav1.LabelSelectorOpDoesNotExist),
		&metav1.LabelSelector{MatchExpressions: append(
			one(appKey, metav1.LabelSelectorOpExists).MatchExpressions, one(appKey, metav1.LabelSelectorOpNotIn, g.spared(own, g.app)...).MatchExpressions...)},
		&metav1.LabelSelector{}, nil)
}

// spared returns a pod's own value of a label, and at times another.
func (g *generator) spared(own string, other func() string) []string {
	if g.oneIn(3) {
		return []string{own, other()}
	}
	return []string{own}
}

func (g *generator) podTerm(pod *v1.Pod) v1.PodAffinityTerm {
	t := v1.PodAffinityTerm{LabelSelector: g.podSelector(pod.Labels[appKey]), TopologyKey: g.topologyKey()}
	if g.uses(Namespaces, 4) {
		t.Namespaces = several(g, g.namespace)
	}
	if g.uses(Namespaces, 4) {
		t.NamespaceSelector = &metav1.LabelSelector{MatchLabels: pick(g, nil, labels{"team": "x"}, labels{v1.LabelMetadataName: "blue"})}
		if g.oneIn(4) {
			t.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				pick(g, metav1.LabelSelectorRequirement{Key: "team", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"x"}},
					metav1.LabelSelectorRequirement{Key: v1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: g.spared(pod.Namespace, g.namespace)}),
			}}
		}
	}
	if t.LabelSelector != nil && g.oneIn(4) {
		push(pick(g, &t.MatchLabelKeys, &t.MismatchLabelKeys), revisionKey)
	}
	return t
}

func (g *generator) spread(pod *v1.Pod, key string, when v1.UnsatisfiableConstraintAction) v1.TopologySpreadConstraint {
	c := v1.TopologySpreadConstraint{
		TopologyKey: key, WhenUnsatisfiable: when, MaxSkew: pick[int32](g, 1, 1, 2), LabelSelector: g.podSelector(pod.Labels[appKey]),
	}
	if when == v1.DoNotSchedule && g.oneIn(4) {
		c.MinDomains = new(pick[int32](g, 2, 3, 4, 1))
	}
	for _, policy := range []**v1.NodeInclusionPolicy{&c.NodeAffinityPolicy, &c.NodeTaintsPolicy} {
		if g.oneIn(2) {
			*policy = new(pick(g, v1.NodeInclusionPolicyHonor, v1.NodeInclusionPolicyIgnore))
		}
	}
	if c.LabelSelector != nil && g.oneIn(4) {
		c.MatchLabelKeys = []string{revisionKey}
	}
	return c
}
