package cluster

import (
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
	// its Family, which repels them all, less the Kin, which are those with one value of a label.
	Family *Term
	Kin    *affinity.PodSelector
	// By is the key of that label, or ByNamespace if the kin are those of one namespace. It is set on the family.
	By string
}

// ByNamespace is not a valid label key.
const ByNamespace = "/"

// Sparing returns the key of the member of a family that would spare a pod, or "".
func (t *Term) Sparing(pod *Pod) string {
	if t.By == ByNamespace {
		return t.memberKey(pod.Namespace)
	}
	if value, has := pod.Object.Labels[t.By]; has && t.By != "" {
		return t.memberKey(value)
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

// memberKey returns the key of the family's term that spares one value of its label.
func (t *Term) memberKey(value string) string { return t.Key + strconv.Quote(value) }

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
		if member := t.inFamily(); member != nil && !slices.ContainsFunc(terms[:i], func(other *Term) bool {
			return other.Family != nil && other.Family.Key == member.Family.Key
		}) {
			terms[i] = member
		}
	}
	return terms
}

// inFamily returns the term as one of a family, or nil if it is not of that form.
func (t *Term) inFamily() *Term {
	if t.Weight > 0 || t.Pods.None || t.ReadsNamespaceLabels() {
		return nil
	}
	wider, kin := t.Term, t.Pods
	var by, value string
	if at := spared(t.Pods.Labels); at >= 0 {
		by, value = t.Pods.Labels[at].Key, t.Pods.Labels[at].Values[0]
		wider.Pods.Labels, kin.Labels = splitAt(t.Pods.Labels, at)
	} else if spaces := t.Pods.NamespaceLabels; spaces != nil && len(t.Pods.Namespaces) == 0 && spared(*spaces) >= 0 {
		without, only := splitAt(*spaces, spared(*spaces))
		by, value, wider.Pods.NamespaceLabels, kin.NamespaceLabels = ByNamespace, (*spaces)[spared(*spaces)].Values[0], &without, &only
	}
	if by == "" {
		return nil
	}
	member := new(*t)
	member.Family, member.Kin = newTerm(wider, t.Kind, t.Weight), &kin
	member.Family.By, member.Family.Key = by, "family"+strconv.Quote(by)+member.Family.Key
	member.Key = member.Family.memberKey(value)
	return member
}

// spared returns the position of a requirement that rules out one value, or -1.
func spared(all labels.Selector) int {
	at := -1
	for i, r := range all {
		exists := func(other labels.Requirement) bool { return other.Key == r.Key && other.Operator == labels.Exists }
		if r.Operator == labels.NotIn && len(r.Values) == 1 && r.Key != "" && r.Key != ByNamespace && (at < 0 || slices.ContainsFunc(all, exists)) {
			at = i
		}
	}
	return at
}

// splitAt returns a selector without such a requirement, and one of what that rules out.
func splitAt(all labels.Selector, at int) (without, only labels.Selector) {
	only = slices.Clone(all)
	only[at].Operator = labels.In
	return slices.Concat(all[:at], all[at+1:]), only
}
