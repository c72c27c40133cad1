package cluster

import (
	"cmp"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels"
)

// Term is a pod term as the pods that it selects feel it: a ban or a weight.
type Term struct {
	affinity.Term
	Key      string // equal for equal terms
	Selector string // equal for terms that pick the same pods
	Kind     TermKind
	Weight   int32 // negative repels

	// A term about "all of these pods but my own kind" picks nearly every pod, and each
	// workload has its own. So that those are not counted once for each workload, it is taken as
	// its Family, which picks them all, less its Kin. Each of those picks the pods that one
	// label spares, and is shared by the terms of the family that spare the same.
	Family   *Term // of such a term, and of its kin
	Kin      []*Term
	IsFamily bool
}

// TermKind says which list of the pod a term is from.
type TermKind uint8

// The kinds of term.
const (
	Preferred TermKind = iota
	RequiredAffinity
	RequiredAntiAffinity
)

// ReadsNamespaceLabels reports whether the term picks namespaces by more than their names.
func (t *Term) ReadsNamespaceLabels() bool {
	return t.Pods.NamespaceLabels != nil && slices.ContainsFunc(*t.Pods.NamespaceLabels, isBeyondName)
}

func isBeyondName(r labels.Requirement) bool { return r.Key != v1.LabelMetadataName }

func newTerm(t affinity.Term, kind TermKind, weight int32) *Term {
	if spaces := t.Pods.NamespaceLabels; spaces != nil && len(*spaces) == 0 { // which covers those too
		t.Pods.Namespaces = nil
	}
	selector := t.Pods.String()
	key := strconv.Itoa(int(kind)) + " " + strconv.Itoa(int(weight)) + strconv.Quote(t.TopologyKey) + selector
	return &Term{Term: t, Key: key, Selector: selector, Kind: kind, Weight: weight}
}

// termsOf returns a pod's distinct terms.
func termsOf(c *affinity.Constraints) (terms []*Term) {
	add := func(t *Term) {
		if !slices.ContainsFunc(terms, func(other *Term) bool { return other.Key == t.Key }) {
			t.join(terms)
			terms = append(terms, t)
		}
	}
	for _, t := range c.Affinity {
		add(newTerm(t, RequiredAffinity, 1))
	}
	repel := func(t affinity.Term, kind TermKind, weight int32) {
		for _, selector := range byValue(t.Pods.Labels) {
			t.Pods.Labels = selector
			add(newTerm(t, kind, weight))
		}
	}
	for _, t := range c.AntiAffinity {
		repel(t, RequiredAntiAffinity, 0)
	}
	for _, t := range c.PreferredPods {
		if t.Weight < 0 {
			repel(t.Term, Preferred, t.Weight)
		} else {
			add(newTerm(t.Term, Preferred, t.Weight))
		}
	}
	return terms
}

// byValue returns selectors that together pick what one does: one for each value of a label, if it lists a few. Of
// "my own replicas and the database", all workloads then share the second. See BenchmarkAwkward/apart_from_a_common_database.
func byValue(selector labels.Selector) (each []labels.Selector) {
	const fewValues = 4
	at := slices.IndexFunc(selector, func(r labels.Requirement) bool {
		return r.Operator == labels.In && len(r.Values) > 1 && len(r.Values) <= fewValues
	})
	if at < 0 {
		return []labels.Selector{selector}
	}
	for i := range selector[at].Values {
		one := slices.Clone(selector)
		one[at].Values = selector[at].Values[i : i+1]
		each = append(each, one)
	}
	return each
}

// Owned yields the terms of which a pod of the shape is an owner: its own, but with a family and
// the kin in place of each that has them.
func (s *Shape) Owned(yield func(*Term) bool) {
	for _, t := range s.Terms {
		if !yield(cmp.Or(t.Family, t)) {
			return
		}
		for _, kin := range t.Kin {
			if !yield(kin) {
				return
			}
		}
	}
}
