// Package match finds, among many label selectors, those that pick one pod, without
// testing the others.
package match

import (
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/labels"
)

// Equal returns the selector of the pods that have all the labels.
func Equal(set map[string]string) (s labels.Selector) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		s = append(s, labels.Requirement{Key: key, Operator: labels.In, Values: []string{set[key]}})
	}
	return s
}

// Convert returns the form of an API selector that is evaluated here. It reports false for one
// that is nil or malformed.
func Convert(in *metav1.LabelSelector) (labels.Selector, bool) {
	if _, err := metav1.LabelSelectorAsSelector(in); err != nil || in == nil {
		return nil, false
	}
	s := Equal(in.MatchLabels)
	for _, e := range in.MatchExpressions {
		s = append(s, labels.Requirement{Key: e.Key, Operator: labels.Operator(e.Operator), Values: e.Values})
	}
	return s, true
}

// Entry is something that selects pods of one namespace. It is immutable once it is indexed.
type Entry[T any] struct {
	Namespace string
	Selector  labels.Selector
	Value     T
}

// Index holds entries by name. The zero value is empty and ready to use. Any number of
// goroutines may read an index that none writes; Fork counts as a write.
type Index[T any] struct {
	byName   cow.Map[[2]string, *Entry[T]]
	byAnchor Anchored[*Entry[T]]
}

// Fork returns an independent copy.
func (x *Index[T]) Fork() Index[T] { return Index[T]{x.byName.Fork(), x.byAnchor.Fork()} }

// Len returns the number of entries.
func (x *Index[T]) Len() int { return x.byName.Len() }

// Get returns the entry of that name, or nil.
func (x *Index[T]) Get(namespace, name string) *Entry[T] {
	return x.byName.Get([2]string{namespace, name})
}

// Add enters an entry under a name that is not in use.
func (x *Index[T]) Add(name string, e *Entry[T]) {
	x.byName.Set([2]string{e.Namespace, name}, e)
	x.byAnchor.File(e, []string{e.Namespace}, e.Selector, 1)
}

// Remove takes out the entry of that name, if there is one.
func (x *Index[T]) Remove(namespace, name string) {
	if e := x.Get(namespace, name); e != nil {
		x.byName.Delete([2]string{namespace, name})
		x.byAnchor.File(e, []string{namespace}, e.Selector, -1)
	}
}

// Picking yields, in no particular order, the entries that pick a pod.
func (x *Index[T]) Picking(namespace string, podLabels map[string]string) iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		at := func(label Label) bool {
			for _, e := range x.byAnchor.Members(Anchor{namespace, label}) {
				if e.Selector.Matches(podLabels) && !yield(e) {
					return false
				}
			}
			return true
		}
		if x.Len() == 0 || !at(Label{}) {
			return
		}
		for key, value := range podLabels {
			if key != "" && !at(Label{key, value}) {
				return
			}
		}
	}
}
