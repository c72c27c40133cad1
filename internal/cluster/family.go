package cluster

import (
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels"
)

// maxKin bounds what it costs to file one pod. A term with more is in no family.
const maxKin = 32

// join gives a term its family and its kin, if it is of that form. A pod counts once in a family,
// so it is in another than any of the pod's earlier terms.
func (t *Term) join(earlier []*Term) {
	if t.Pods.None {
		return
	}
	all, kin := t.split()
	if len(kin) == 0 || len(kin) > maxKin {
		return
	}
	t.Family = newTerm(affinity.Term{Pods: all, TopologyKey: t.TopologyKey}, t.Kind, t.Weight)
	t.Family.Key, t.Family.IsFamily = "family"+t.Family.Key, true
	for slices.ContainsFunc(earlier, func(other *Term) bool { return other.Family != nil && other.Family.Key == t.Family.Key }) {
		t.Family.Key += "'"
	}
	for _, pods := range kin {
		k := &Term{Term: affinity.Term{Pods: pods, TopologyKey: t.TopologyKey}, Selector: pods.String(), Kind: t.Kind, Family: t.Family}
		k.Key = strconv.Quote(t.Family.Key) + k.Selector
		if !slices.ContainsFunc(t.Kin, func(other *Term) bool { return other.Key == k.Key }) {
			t.Kin = append(t.Kin, k)
		}
	}
}

// split returns the term's selector without what it rules out, and a selector for each part of that. If it
// takes a Namespace object to evaluate the term, it does so to evaluate each part, and for just the same pods.
func (t *Term) split() (all affinity.PodSelector, kin []affinity.PodSelector) {
	all = t.Pods
	byLabels := t.ReadsNamespaceLabels()
	var ofPods, ofSpaces labels.Selector
	if !byLabels {
		all.Labels, ofPods = withoutDenials(all.Labels, func(labels.Requirement) bool { return true })
	}
	if all.NamespaceLabels != nil && len(all.Namespaces) == 0 {
		var spaces labels.Selector
		spaces, ofSpaces = withoutDenials(*all.NamespaceLabels, func(r labels.Requirement) bool { return !byLabels || isBeyondName(r) })
		all.NamespaceLabels = &spaces
	}
	for _, denied := range ofPods {
		only := all
		only.Labels = append(slices.Clip(all.Labels), denied)
		kin = append(kin, only)
	}
	for _, denied := range ofSpaces {
		only := all
		only.NamespaceLabels = new(append(slices.Clip(*all.NamespaceLabels), denied))
		kin = append(kin, only)
	}
	return all, kin
}

// withoutDenials takes out of a selector those of the requirements that rule labels out which pass a test. It
// also returns a requirement for each label that they rule out.
func withoutDenials(selector labels.Selector, test func(labels.Requirement) bool) (rest, denied labels.Selector) {
	for _, r := range selector {
		switch {
		case r.Key == "" || r.Operator != labels.NotIn && r.Operator != labels.DoesNotExist || !test(r):
			rest = append(rest, r)
		case r.Operator == labels.DoesNotExist:
			denied = append(denied, labels.Requirement{Key: r.Key, Operator: labels.Exists})
		default:
			for i := range r.Values {
				denied = append(denied, labels.Requirement{Key: r.Key, Operator: labels.In, Values: r.Values[i : i+1]})
			}
		}
	}
	return rest, denied
}
