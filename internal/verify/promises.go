package verify

import "slices"

// Complete reports the pending pods that the plan neither places nor lists as pending.
func (o *Outcome) Complete() (found []Violation) {
	for _, p := range o.pods {
		if p.unbound() && !o.listed[p] {
			found = append(found, p.violation("", object(Unlisted, "the plan does not mention the pod")))
		}
	}
	return found
}

// waiting returns the pods that the plan lists as pending, though they are eligible.
func (o *Outcome) waiting() []*pod {
	unfinished := func(p *pod) bool { return !p.finished() }
	return where(o.pods, func(p *pod) bool {
		return o.listed[p] && p.unbound() && !p.placed && p.held() == nil && o.undecided(p, unfinished) == nil && o.queueAdmits(p)
	})
}

// Maximal reports the pods left pending that fit a node after the whole plan, and
// are in no gang or in one that has its minimum. Their queues must have room for them, and the
// node must not be reserved.
func (o *Outcome) Maximal() (found []Violation) {
	for _, p := range o.waiting() {
		for n := range o.feasible(p) {
			if (p.gang == nil || p.gang.admits(n)) && !o.doubtful(p, n) && !o.mayBeClosed(p, n) {
				found = append(found, p.violation(n.Name, object(NotMaximal, "the pod is left pending, but fits")))
				break
			}
		}
	}
	return found
}

// Fair reports the pods outside gangs that are left pending, but would fit a node
// without the independent pods of lower priority that the plan put there. A pod
// that is itself independent has that claim on all of them that are later in the queue.
// Pods in queues are left out, as their order depends on shares.
func (o *Outcome) Fair() (found []Violation) {
	independent := o.independents()
	for _, p := range o.waiting() {
		if p.gang != nil || p.queue != nil {
			continue
		}
		yields := func(other *pod) bool {
			return other.placed && independent[other] && other.queue == nil && (other.priority < p.priority || independent[p] && queueOrder(p, other) < 0)
		}
		t := o.newTrial(p)
		for _, n := range o.nodes {
			// No tally counts an independent pod, so the trial holds without it.
			i := slices.IndexFunc(n.pods, yields)
			if i >= 0 && t.fits(n, slices.DeleteFunc(slices.Clone(n.pods), yields)) && !t.fits(n, n.pods) && !o.doubtful(p, n) && !o.mayBeClosed(p, n) {
				found = append(found, p.violation(n.Name, object(Unfair, "later pods such as %q took its room", n.pods[i].key)))
				break
			}
		}
	}
	return found
}

// independents returns the pending pods that are in no gang, have no claim, are
// nominated to no node, and neither have nor are selected by a hard inter-pod rule.
func (c *cluster) independents() map[*pod]bool {
	var rules []term
	seen := map[string]bool{}
	for _, p := range where(c.pods, func(p *pod) bool { return !p.finished() }) {
		for _, t := range p.hardTerms() {
			if !seen[t.id] {
				seen[t.id], rules = true, append(rules, t)
			}
		}
	}
	independent := map[*pod]bool{}
	for _, p := range where(c.pods, (*pod).unbound) {
		independent[p] = p.gang == nil && len(p.mounts()) == 0 && !c.hardware.concerns(p) && p.Status.NominatedNodeName == "" && len(p.hardTerms()) == 0 &&
			!slices.ContainsFunc(rules, func(t term) bool { return c.selects(t, p) })
	}
	return independent
}

func (p *pod) hardTerms() []term {
	terms := slices.Concat(p.affinity, p.antiAffinity)
	for _, s := range p.spread {
		terms = append(terms, s.term)
	}
	return terms
}
