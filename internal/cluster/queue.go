package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// queue is the pending pods. It stays sorted from plan to plan but for the arrivals at
// its end.
type queue struct {
	pods   []*Pod
	sorted int           // how many of the first
	gone   map[*Pod]bool // of those
}

func (q *queue) fork() queue { return queue{slices.Clone(q.pods), q.sorted, maps.Clone(q.gone)} }

func (q *queue) remove(pod *Pod) {
	if q.gone == nil {
		q.gone = map[*Pod]bool{}
	}
	if q.gone[pod] = true; 2*len(q.gone) > len(q.pods) {
		q.compact()
	}
}

func (q *queue) compact() {
	if len(q.gone) > 0 {
		gone := func(pod *Pod) bool { return q.gone[pod] }
		sorted, arrivals := slices.DeleteFunc(q.pods[:q.sorted], gone), slices.DeleteFunc(q.pods[q.sorted:], gone)
		all := append(sorted, arrivals...) //nolint:gocritic // moves the arrivals down, in place
		clear(q.pods[len(all):])
		q.pods, q.sorted, q.gone = all, len(sorted), nil
	}
	if 4*len(q.pods) < cap(q.pods) {
		q.pods = append([]*Pod(nil), q.pods...)
	}
}

// Pending returns the pods to place, in queue order. The next event rewrites the slice.
func (s *State) Pending() []*Pod {
	q := &s.pending
	q.compact()
	arrivals := slices.Clone(q.pods[q.sorted:])
	Sort(arrivals)
	for i, pod := range slices.Backward(arrivals) { // merge from the back
		at, _ := slices.BinarySearchFunc(q.pods[:q.sorted], pod, Compare)
		copy(q.pods[at+i+1:], q.pods[at:q.sorted])
		q.pods[at+i], q.sorted = pod, at
	}
	q.sorted = len(q.pods)
	return q.pods
}

// Nominees returns the pending pods that are nominated to a node, in no particular order.
func (s *State) Nominees() (pods []*Pod) {
	for pod := range s.nominees.All() {
		pods = append(pods, pod)
	}
	return pods
}

// Compare gives queue order: priority, then age, then namespace and name.
func Compare(a, b *Pod) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.created != b.created:
		return cmp.Compare(a.created, b.created)
	case a.nanos != b.nanos:
		return cmp.Compare(a.nanos, b.nanos)
	case a.Namespace != b.Namespace:
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// Sort puts pods in queue order. It settles most comparisons on a compact copy, without
// following a pointer.
func Sort(pods []*Pod) {
	type entry struct {
		key uint64
		pod *Pod
	}
	entries := make([]entry, len(pods))
	for i, pod := range pods {
		entries[i] = entry{uint64(math.MaxInt32-int64(pod.Priority))<<32 | uint64(min(max(pod.created, 0), math.MaxUint32)), pod}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return Compare(a.pod, b.pod)
	})
	for i, e := range entries {
		pods[i] = e.pod
	}
}
