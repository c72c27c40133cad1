package cluster

import (
	"slices"

	"github.com/flowsched/flowsched/internal/match"
)

// KeySet is a set of label keys. The zero value is empty.
type KeySet struct {
	list []string
	has  map[string]bool
}

// Add puts a key in the set.
func (k *KeySet) Add(key string) {
	if !k.has[key] {
		if k.has == nil {
			k.has = map[string]bool{}
		}
		k.list, k.has[key] = append(k.list, key), true
	}
}

// Len returns the number of keys.
func (k *KeySet) Len() int { return len(k.list) }

// HasOrdinals reports whether any key is that of an ordinal.
func (k *KeySet) HasOrdinals() bool { return slices.ContainsFunc(k.list, IsOrdinal) }

// Project appends to found the labels of set that have one of the keys, in no
// particular order. Its cost is that of the smaller of the two.
func (k *KeySet) Project(found []match.Label, set map[string]string) []match.Label {
	if len(k.list) <= 2 || len(k.list) < len(set) {
		for _, key := range k.list {
			if value, ok := set[key]; ok {
				found = append(found, match.Label{Key: key, Value: value})
			}
		}
		return found
	}
	for key, value := range set {
		if k.has[key] {
			found = append(found, match.Label{Key: key, Value: value})
		}
	}
	return found
}

// labelled sorts some bound pods by their labels, in runs, since replicas mostly come in a row.
type labelled struct {
	bound []*Pod
	runs  []run
	open  []int // the runs that the last pod is in
	next  []int
	found []match.Label
}

// run is some pods in a row that have one label. The zero label stands for their namespace.
type run struct {
	match.Anchor
	from, to int
}

// note adds a pod under those of its labels that have one of the keys.
func (l *labelled) note(pod *Pod, keys *KeySet) {
	if keys.Len() == 0 {
		return
	}
	l.found, l.next = keys.anchors(l.found[:0], pod), l.next[:0]
	for i, label := range l.found {
		anchor, at := match.Anchor{Namespace: pod.Namespace, Label: label}, len(l.runs)
		near := l.open[max(min(i, len(l.open))-smallMap, 0):min(i+smallMap, len(l.open))]
		if j := slices.IndexFunc(near, func(at int) bool { return l.runs[at].Anchor == anchor }); j >= 0 {
			at = near[j]
		} else {
			l.runs = append(l.runs, run{Anchor: anchor, from: len(l.bound)})
		}
		l.runs[at].to, l.next = len(l.bound)+1, append(l.next, at)
	}
	l.bound, l.open, l.next = append(l.bound, pod), l.next, l.open
}

// smallMap is how far a pod's label is looked for from its own place among those of the pod before.
const smallMap = 8

// anchors appends the labels that a bound pod is filed under.
func (k *KeySet) anchors(found []match.Label, pod *Pod) []match.Label {
	found = k.Project(found, pod.Object.Labels)
	if k.has[""] { // which no selector can ask for
		found = append(slices.DeleteFunc(found, func(label match.Label) bool { return label.Key == "" }), match.Label{})
	}
	return found
}
