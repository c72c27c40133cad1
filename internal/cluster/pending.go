package cluster

import (
	"maps"
	"slices"
)

// pendingList is the pending pods. Those that leave are only marked, and swept out together.
type pendingList struct {
	pods []*Pod
	gone map[*Pod]bool
}

func (q *pendingList) fork() pendingList {
	return pendingList{slices.Clone(q.pods), maps.Clone(q.gone)}
}

func (q *pendingList) remove(pod *Pod) {
	if q.gone == nil {
		q.gone = map[*Pod]bool{}
	}
	q.gone[pod] = true
	if 2*len(q.gone) > len(q.pods) {
		q.sweep()
	}
}

func (q *pendingList) sweep() {
	if len(q.gone) > 0 {
		q.pods, q.gone = slices.DeleteFunc(q.pods, func(pod *Pod) bool { return q.gone[pod] }), nil
	}
	if 4*len(q.pods) < cap(q.pods) {
		q.pods = append([]*Pod(nil), q.pods...)
	}
}

// Pending returns the pods to place. The caller may reorder the list, and the next event rewrites it.
func (s *State) Pending() []*Pod {
	s.pending.sweep()
	return s.pending.pods
}

// Nominees returns the unbound pods of any scheduler that are nominated to a node, in no particular order.
func (s *State) Nominees() (pods []*Pod) {
	for pod := range s.nominees.All() {
		pods = append(pods, pod)
	}
	return pods
}
