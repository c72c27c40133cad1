package verify

import v1 "k8s.io/api/core/v1"

// repeller is a resident's required anti-affinity term.
type repeller struct {
	term
	owner *pod
}

func (p *pod) parseAffinity() {
	parse := func(field string, list []v1.PodAffinityTerm) (terms []term) {
		for _, source := range list {
			if t, err := p.newTerm(source); err != nil {
				p.malformed(field, err)
			} else {
				terms = append(terms, t)
			}
		}
		return terms
	}
	a := p.Spec.Affinity
	if a != nil && a.PodAffinity != nil {
		p.affinity = parse("spec.affinity.podAffinity", a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a != nil && a.PodAntiAffinity != nil {
		p.antiAffinity = parse("spec.affinity.podAntiAffinity", a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
}

func (t *trial) findPartners() {
	if len(t.affinity) == 0 {
		return
	}
	t.partners = map[label]bool{}
	for _, h := range t.cluster.hosts(t.affinity...) {
		for _, a := range t.affinity {
			if domain, ok := h.domain(a.topologyKey); ok {
				t.partners[domain] = true
			}
		}
	}
}

func (t *trial) findFoes() {
	for _, a := range t.antiAffinity {
		foes := map[label]*pod{}
		for _, h := range t.cluster.hosts(a) {
			if domain, ok := h.domain(a.topologyKey); ok {
				foes[domain] = h.first
			}
		}
		t.foes = append(t.foes, foes)
	}
}

// checkAffinity can ignore guests: a nominated partner never makes it fail.
func (t *trial) checkAffinity(at site) *objection {
	first := len(t.partners) == 0 && t.cluster.allSelect(t.affinity, t.pod)
	for _, a := range t.affinity {
		domain, ok := at.domain(a.topologyKey)
		if !ok {
			return object(PodAffinity, "the node lacks the label %q", a.topologyKey)
		}
		if !first && !t.partners[domain] {
			return object(PodAffinity, "no pod that it needs runs where %q is %q", domain.key, domain.value)
		}
	}
	return nil
}

func (t *trial) checkAntiAffinity(at site) *objection {
	for i, a := range t.antiAffinity {
		domain, ok := at.domain(a.topologyKey)
		if !ok {
			continue
		}
		foe := t.foes[i][domain]
		for _, g := range at.guests {
			if t.cluster.selects(a, g) {
				foe = g
			}
		}
		if foe != nil {
			return object(PodAntiAffinity, "it avoids %q, which is where %q is %q", foe.key, domain.key, domain.value)
		}
	}
	return nil
}

func (t *trial) checkRepellers(at site) *objection {
	var foe *pod // the first by name, so that the message does not depend on map order
	consider := func(r repeller) {
		if t.cluster.selects(r.term, t.pod) && (foe == nil || compareKeys(r.owner.key, foe.key) < 0) {
			foe = r.owner
		}
	}
	for key, value := range at.Labels {
		for _, r := range t.cluster.repellers[label{key, value}] {
			consider(r)
		}
	}
	for _, g := range at.guests {
		for _, a := range g.antiAffinity {
			if _, ok := at.domain(a.topologyKey); ok {
				consider(repeller{a, g})
			}
		}
	}
	if foe != nil {
		return object(ExistingAntiAffinity, "the anti-affinity of %q keeps it away", foe.key)
	}
	return nil
}
