package ledger

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
)

// Eviction is a bound pod removed for the sake of a class.
type Eviction struct {
	Pod *cluster.Pod
	For *problem.Class
}

type evictions struct {
	list     []Eviction
	gone     map[*cluster.Pod]bool
	counters map[*cluster.Pod][]int32
}

// CountersOf returns the counters that count a bound pod.
func (l *Ledger) CountersOf(pod *cluster.Pod) []int32 {
	if l.evictions.counters == nil {
		l.evictions.counters, l.evictions.gone = map[*cluster.Pod][]int32{}, map[*cluster.Pod]bool{}
		for id, counter := range l.Counters {
			for _, bound := range counter.Bound {
				l.evictions.counters[bound] = append(l.evictions.counters[bound], int32(id))
			}
		}
	}
	return l.evictions.counters[pod]
}

// Evictions returns the evictions so far. The caller must not change them.
func (l *Ledger) Evictions() []Eviction { return l.evictions.list }

// Evicted reports whether a bound pod is evicted.
func (l *Ledger) Evicted(pod *cluster.Pod) bool { return l.evictions.gone[pod] }

// Evict removes a bound pod. Trials do not undo this: Restore does. Evictions come
// before all placements, so the caller answers for none resting on the pod.
func (l *Ledger) Evict(pod *cluster.Pod, c *problem.Class) {
	l.reside(pod, -1)
	l.evictions.list, l.evictions.gone[pod] = append(l.evictions.list, Eviction{pod, c}), true
}

// Restore takes back an eviction.
func (l *Ledger) Restore(pod *cluster.Pod) {
	l.reside(pod, 1)
	delete(l.evictions.gone, pod)
	for i, e := range slices.Backward(l.evictions.list) {
		if e.Pod == pod {
			l.evictions.list = slices.Delete(l.evictions.list, i, i+1)
			return
		}
	}
}

func (l *Ledger) reside(pod *cluster.Pod, pods int32) {
	counters, node := l.CountersOf(pod), l.NodeOf(pod)
	if node < 0 {
		return
	}
	room := l.Room(node)
	for r, name := range l.Resources {
		room[r] -= int64(pods) * pod.Shape.Amount(name)
	}
	l.count(counters, node, pods)
	l.touch(node)
	switch {
	case !pod.UsesVolumes:
	case pods < 0:
		l.book.Evict(pod.Object, node)
	default:
		l.book.Restore(pod.Object, node)
	}
}
