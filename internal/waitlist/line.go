package waitlist

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// Why says why some pods are pending.
type Why struct {
	Reason model.Reason
	*explain.Explanation
}

// Entry is a pod without a node. Pods that wait for the same reason share a Why.
type Entry struct {
	*model.Ref
	*Why
}

// line is the parked pods in queue order. It is brought up to date only when it is read.
type line struct {
	places  []place
	entries []Entry // by place. They have been handed out, so the list is only appended to or replaced.

	joined   []place
	thinned  bool // a place is empty, or its cohort woken
	outdated []*cohort
}

type place struct {
	pod    *cluster.Pod
	cohort *cohort // nil once the pod has left
}

func (p place) gone() bool { return p.cohort == nil || p.cohort.woken }

func (q *line) add(pod *cluster.Pod, c *cohort) { q.joined = append(q.joined, place{pod, c}) }

func (q *line) remove(pod *cluster.Pod) {
	if i := q.before(pod); i < len(q.places) && q.places[i].pod == pod {
		q.places[i].cohort, q.thinned = nil, true
	}
}

// before returns how many places come before a pod.
func (q *line) before(pod *cluster.Pod) int {
	i, _ := slices.BinarySearchFunc(q.places, pod, func(p place, pod *cluster.Pod) int { return queue.Compare(p.pod, pod) })
	return i
}

// pruneLine forgets the changes to the line that later ones have undone.
func (l *List) pruneLine() {
	q := &l.line
	q.joined = slices.DeleteFunc(q.joined, func(p place) bool { return l.parked[p.pod] != p.cohort })
	q.outdated = slices.DeleteFunc(q.outdated, func(c *cohort) bool { return c.woken })
}

// Entries returns the parked pods among some others, whose own entries are in queue order. With
// no others the list is read-only, and starts at the same address as the last if it only adds to that.
func (l *List) Entries(others []Entry, pods []*cluster.Pod) []Entry {
	q := &l.line
	l.pruneLine()
	slices.SortFunc(q.joined, func(a, b place) int { return queue.Compare(a.pod, b.pod) })
	reworded := q.reword()
	switch {
	case q.thinned || len(q.joined) > 0 && q.before(q.joined[0].pod) < len(q.places):
		q.rewrite()
	case reworded:
		q.entries = slices.Clone(q.entries)
		for i, p := range q.places {
			q.entries[i].Why = p.cohort.why
		}
		fallthrough
	default:
		q.extend(q.joined)
	}
	q.joined = nil
	if len(others) == 0 {
		return slices.Clip(q.entries)
	}
	all, from := make([]Entry, 0, len(q.entries)+len(others)), 0
	for i, pod := range pods {
		to := q.before(pod)
		all, from = append(append(all, q.entries[from:to]...), others[i]), to
	}
	return append(all, q.entries[from:]...)
}

// reword renews the outdated explanations, and reports whether there were any.
func (q *line) reword() (changed bool) {
	for _, c := range q.outdated {
		c.why, c.outdated = &Why{model.CannotFit, c.standing.Explanation()}, false
	}
	changed, q.outdated = len(q.outdated) > 0, nil
	return changed
}

func (q *line) extend(places []place) {
	for _, p := range places {
		q.places, q.entries = append(q.places, p), append(q.entries, Entry{new(p.pod.Ref()), p.cohort.why})
	}
}

func (q *line) rewrite() {
	old, from := *q, 0
	size := len(q.places) + len(q.joined)
	q.places, q.entries, q.thinned = make([]place, 0, size+size/16), make([]Entry, 0, size+size/16), false
	keep := func(to int) {
		for ; from < to; from++ {
			if p := old.places[from]; !p.gone() {
				q.places, q.entries = append(q.places, p), append(q.entries, Entry{old.entries[from].Ref, p.cohort.why})
			}
		}
	}
	for i, p := range q.joined {
		keep(old.before(p.pod))
		q.extend(q.joined[i : i+1])
	}
	keep(len(old.places))
}
