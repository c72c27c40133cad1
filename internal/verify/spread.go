package verify

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// spread is a DoNotSchedule topology spread constraint.
type spread struct {
	term
	maxSkew, minDomains        int
	honorAffinity, honorTaints bool
}

// eligible is the nodes that take part in a constraint.
type eligible struct {
	nodes   []bool
	domains int
}

// skew is how the pods that a constraint counts lie over its domains.
type skew struct {
	*eligible
	counts map[string]int // only domains with a pod
	least  int
}

func (p *pod) parseSpread() {
	for _, c := range p.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.ScheduleAnyway {
			continue
		}
		t, err := p.newTerm(v1.PodAffinityTerm{LabelSelector: c.LabelSelector, MatchLabelKeys: c.MatchLabelKeys, TopologyKey: c.TopologyKey})
		if err == nil && c.MaxSkew < 1 {
			err = errors.New("maxSkew is less than 1")
		}
		if err != nil {
			p.malformed("spec.topologySpreadConstraints", err)
			continue
		}
		s := spread{
			term: t, maxSkew: int(c.MaxSkew), minDomains: 1,
			honorAffinity: c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == v1.NodeInclusionPolicyHonor,
			honorTaints:   c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == v1.NodeInclusionPolicyHonor,
		}
		if c.MinDomains != nil {
			s.minDomains = int(*c.MinDomains)
		}
		p.spread = append(p.spread, s)
	}
}

func (t *trial) countSpread() {
	for _, s := range t.spread {
		k := skew{eligible: t.eligibleFor(s), counts: map[string]int{}}
		if !s.selector.Empty() {
			for _, h := range t.cluster.hosts(s.term) {
				if k.nodes[h.index] && h.live > 0 {
					k.counts[h.Labels[s.topologyKey]] += h.live
				}
			}
		}
		k.least = s.least(k)
		t.skews = append(t.skews, k)
	}
}

// least is the count that skew is measured from.
func (s spread) least(k skew) int {
	if len(k.counts) < max(1, k.domains, s.minDomains) {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(k.counts)))
}

func (t *trial) eligibleFor(s spread) *eligible {
	var keys []string
	for _, other := range t.spread {
		keys = append(keys, other.topologyKey)
	}
	var affinity *v1.NodeAffinity
	if t.Spec.Affinity != nil {
		affinity = t.Spec.Affinity.NodeAffinity
	}
	var tolerations []string
	for _, toleration := range t.Spec.Tolerations {
		tolerations = append(tolerations, toleration.String())
	}
	id := fmt.Sprintf("%q %q %t %t %q %q %q", s.topologyKey, keys, s.honorAffinity, s.honorTaints, t.Spec.NodeSelector, affinity, tolerations)
	if e := t.cluster.eligibles[id]; e != nil {
		return e
	}
	e, domains := &eligible{nodes: make([]bool, len(t.cluster.nodes))}, map[string]bool{}
	for i, n := range t.cluster.nodes {
		lacksKey := slices.ContainsFunc(keys, func(key string) bool { _, ok := n.Labels[key]; return !ok })
		if lacksKey || s.honorAffinity && t.checkNodeAffinity(site{node: n}) != nil || s.honorTaints && t.checkTaints(site{node: n}) != nil {
			continue
		}
		e.nodes[i], domains[n.Labels[s.topologyKey]] = true, true
	}
	e.domains, t.cluster.eligibles[id] = len(domains), e
	return e
}

func (t *trial) checkSpread(at site) *objection {
	for i, s := range t.spread {
		domain, ok := at.domain(s.topologyKey)
		if !ok {
			return object(TopologySpread, "the node lacks the label %q", s.topologyKey)
		}
		k := t.skews[i]
		for _, g := range at.guests {
			// kube-scheduler counts a nominated pod even if it is terminating or the selector is empty.
			if k.nodes[at.index] && t.cluster.selects(s.term, g) {
				k.counts = maps.Clone(k.counts)
				k.counts[domain.value]++
				k.least = s.least(k)
			}
		}
		count := k.counts[domain.value]
		if t.cluster.selects(s.term, t.pod) {
			count++
		}
		if count-k.least > s.maxSkew {
			return object(TopologySpread, "the skew where %q is %q would be %d, above %d", domain.key, domain.value, count-k.least, s.maxSkew)
		}
	}
	return nil
}
