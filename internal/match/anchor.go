package match

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/labels"
)

// Label is one key and value.
type Label struct{ Key, Value string }

// Anchor is where a selector is filed, and a pod looks for it. The empty namespace stands for
// any, and the zero Label for every pod.
type Anchor struct {
	Namespace string
	Label
}

// Anchors returns anchors of which any pod that a selector picks has exactly one. Of its
// requirements it takes the one whose anchors have the least load, so that a label which many
// selectors share does not make each pod test them all.
func Anchors(namespaces []string, s labels.Selector, load func(Anchor) int) (best []Anchor) {
	least := -1
	for anchors := range Choices(namespaces, s) {
		sum := 0
		for _, a := range anchors {
			sum += load(a)
		}
		if least < 0 || sum < least {
			best, least = anchors, sum
		}
		if least == 0 {
			break
		}
	}
	return best
}

// Choices yields all that Anchors may return.
func Choices(namespaces []string, s labels.Selector) iter.Seq[[]Anchor] {
	in := func(all ...Label) (anchors []Anchor) {
		for _, namespace := range namespaces {
			for _, label := range all {
				anchors = append(anchors, Anchor{namespace, label})
			}
		}
		return anchors
	}
	return func(yield func([]Anchor) bool) {
		if !slices.ContainsFunc(s, IsIn) {
			yield(in(Label{}))
		}
		for i := range s {
			if IsIn(s[i]) && !yield(in(LabelsOf(&s[i])...)) {
				return
			}
		}
	}
}

// Namespaces returns the distinct namespaces outside which a selector picks no pod, or the empty
// one if it does not name them.
func Namespaces(s *affinity.PodSelector) []string {
	if s.NamespaceLabels == nil {
		return s.Namespaces
	}
	for _, r := range *s.NamespaceLabels {
		if IsIn(r) && r.Key == v1.LabelMetadataName && !slices.Contains(r.Values, "") {
			return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Namespaces, r.Values))))
		}
	}
	return []string{""}
}

// IsIn reports whether a requirement lists the labels that meet it.
func IsIn(r labels.Requirement) bool { return r.Operator == labels.In && r.Key != "" }

// LabelsOf returns the distinct labels that such a requirement lists.
func LabelsOf(r *labels.Requirement) (all []Label) {
	if len(r.Values) == 1 {
		return []Label{{r.Key, r.Values[0]}}
	}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(r.Values))) {
		all = append(all, Label{r.Key, value})
	}
	return all
}

// Anchored files selectors under their anchors. The zero value is empty and ready to use.
type Anchored[T comparable] struct{ cow.Multimap[Anchor, T] }

// Fork returns an independent copy.
func (x *Anchored[T]) Fork() Anchored[T] { return Anchored[T]{x.Multimap.Fork()} }

// File enters what has a selector, or with a sign of -1 takes it out.
func (x *Anchored[T]) File(item T, namespaces []string, s labels.Selector, sign int) {
	if sign > 0 {
		for _, a := range Anchors(namespaces, s, func(a Anchor) int { return len(x.Members(a)) }) {
			x.Add(a, item)
		}
		return
	}
	for anchors := range Choices(namespaces, s) {
		for _, a := range anchors {
			x.Remove(a, item)
		}
	}
}
