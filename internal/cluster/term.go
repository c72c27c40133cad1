package cluster

import (
	"cmp"
	"math"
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

	// A term that repels "all of these pods but my own kind" picks nearly every pod, and each
	// workload has its own. So that those are not counted once for each workload, it is taken as
	// its Family, which repels them all, less its Kin. Each of those picks the pods with one value
	// of a label, and is shared by the terms of the family that spare that value.
	Family *Term // of such a term, and of its kin
	Kin    []*Term
	// By is the key of that label, or ByNamespace if the kin are those of one namespace. It is set on the family.
	By string
}

// ByNamespace is not a valid label key.
const ByNamespace = "/"

// Sparing returns the key of a family's kin that a pod would be among, or "".
func (t *Term) Sparing(pod *Pod) string {
	if t.By == ByNamespace {
		return t.kinKey(pod.Namespace)
	}
	if value, has := pod.Object.Labels[t.By]; has && t.By != "" {
		return t.kinKey(value)
	}
	return ""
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
	byLabel := func(r labels.Requirement) bool { return r.Key != v1.LabelMetadataName }
	return t.Pods.NamespaceLabels != nil && slices.ContainsFunc(*t.Pods.NamespaceLabels, byLabel)
}

// kinKey returns the key of a family's kin with one value of its label.
func (t *Term) kinKey(value string) string { return t.Key + strconv.Quote(value) }

func newTerm(t affinity.Term, kind TermKind, weight int32) *Term {
	selector := t.Pods.String()
	key := strconv.Itoa(int(kind)) + " " + strconv.Itoa(int(weight)) + strconv.Quote(t.TopologyKey) + selector
	return &Term{Term: t, Key: key, Selector: selector, Kind: kind, Weight: weight}
}

// termsOf returns a pod's distinct terms.
func termsOf(c *affinity.Constraints) (terms []*Term) {
	add := func(t *Term) {
		if !slices.ContainsFunc(terms, func(other *Term) bool { return other.Key == t.Key }) {
			terms = append(terms, t)
		}
	}
	for _, t := range c.Affinity {
		add(newTerm(t, RequiredAffinity, 1))
	}
	for _, t := range c.AntiAffinity {
		add(newTerm(t, RequiredAntiAffinity, 0))
	}
	for _, t := range c.PreferredPods {
		add(newTerm(t.Term, Preferred, t.Weight))
	}
	for i, t := range terms {
		// A pod counts once in a family, so only one of its terms can be in each.
		if family, kin := t.split(); family != nil && !slices.ContainsFunc(terms[:i], func(other *Term) bool {
			return other.Family != nil && other.Family.Key == family.Key
		}) {
			t.Family, t.Kin = family, kin
		}
	}
	return terms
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

// maxKin bounds what it costs to file one pod. A term that spares more values is in no family.
const maxKin = 32

// split returns the family and the kin of a term, or nil if it is not of that form.
func (t *Term) split() (family *Term, kin []*Term) {
	if t.Weight > 0 || t.Pods.None || t.ReadsNamespaceLabels() {
		return nil, nil
	}
	selector, with := t.Pods.Labels, func(s labels.Selector) affinity.Term {
		other := t.Term
		other.Pods.Labels = s
		return other
	}
	key := sparedKey(selector)
	by := key
	if spaces := t.Pods.NamespaceLabels; key == "" && spaces != nil && len(t.Pods.Namespaces) == 0 {
		selector, key, by, with = *spaces, sparedKey(*spaces), ByNamespace, func(s labels.Selector) affinity.Term {
			other := t.Term
			other.Pods.NamespaceLabels = &s
			return other
		}
	}
	if key == "" {
		return nil, nil
	}
	rest := slices.DeleteFunc(slices.Clone(selector), func(r labels.Requirement) bool { return r.Key == key && r.Operator == labels.NotIn })
	family = newTerm(with(rest), t.Kind, t.Weight)
	family.By, family.Key = by, "family"+strconv.Quote(by)+family.Key
	for _, value := range ruledOut(selector, key) {
		only := with(append(slices.Clip(rest), labels.Requirement{Key: key, Operator: labels.In, Values: []string{value}}))
		kin = append(kin, &Term{Term: only, Key: family.kinKey(value), Selector: only.Pods.String(), Kind: t.Kind, Family: family})
	}
	return family, kin
}

// sparedKey returns the label that is likeliest to tell a workload's own pods, among those of which a selector rules
// out some values: one that it requires, and then the one with the fewest values. Otherwise it returns "".
func sparedKey(all labels.Selector) (key string) {
	least := math.MaxInt
	for _, r := range all {
		if r.Operator != labels.NotIn || r.Key == "" || r.Key == ByNamespace {
			continue
		}
		doubt := len(ruledOut(all, r.Key))
		if doubt == 0 || doubt > maxKin {
			continue
		}
		if !slices.ContainsFunc(all, func(other labels.Requirement) bool { return other.Key == r.Key && other.Operator == labels.Exists }) {
			doubt += maxKin
		}
		if doubt < least {
			key, least = r.Key, doubt
		}
	}
	return key
}

// ruledOut returns the distinct values of a label that a selector rules out.
func ruledOut(all labels.Selector, key string) (values []string) {
	for _, r := range all {
		if r.Key == key && r.Operator == labels.NotIn {
			values = append(values, r.Values...)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
