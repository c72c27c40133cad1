package waitlist

import (
	"maps"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// heads keeps the first parked pod of each kind, but for the held ones.
type heads struct {
	first   map[kind]*cluster.Pod
	gone    []string       // the shapes of those that have left, and whose next is not known yet
	inOrder []*cluster.Pod // nil once one has changed
}

type kind struct {
	shape    string
	priority int32
}

func kindOf(pod *cluster.Pod) kind { return kind{pod.Shape.Key, pod.Priority} }

func (h *heads) add(pod *cluster.Pod) {
	if first := h.first[kindOf(pod)]; first != nil && queue.Compare(first, pod) <= 0 {
		return
	}
	if h.first == nil {
		h.first = map[kind]*cluster.Pod{}
	}
	h.first[kindOf(pod)], h.inOrder = pod, nil
}

func (h *heads) remove(pod *cluster.Pod) {
	if h.first[kindOf(pod)] == pod {
		delete(h.first, kindOf(pod))
		h.gone, h.inOrder = append(h.gone, pod.Shape.Key), nil
	}
}

func (h *heads) list() []*cluster.Pod {
	if h.inOrder == nil {
		h.inOrder = slices.SortedFunc(maps.Values(h.first), queue.Compare)
	}
	return h.inOrder
}

// Heads returns, in queue order, the first of each kind among the pods that fit no node and are parked,
// or that a sifting has found hopeless. That may be nil. The list is read-only.
func (l *List) Heads(s *Sifting) []*cluster.Pod {
	if slices.ContainsFunc(l.heads.gone, func(shape string) bool { return l.shapes[shape] > 0 }) {
		for pod, c := range l.parked {
			if c.standing != nil {
				l.heads.add(pod)
			}
		}
	}
	l.heads.gone = nil
	if s == nil {
		return l.heads.list()
	}
	all := heads{first: maps.Clone(l.heads.first)}
	for _, lot := range slices.Concat(s.lots, s.kept) {
		for i := 0; i < len(lot.ranks) && lot.class != nil; i++ {
			all.add(s.index.Pods[lot.ranks[i]].Pod)
		}
	}
	return all.list()
}

// Relates reports whether a hard rule makes a pending pod depend on a bound one, beyond that one's node.
func Relates(state *cluster.State, pending, bound *cluster.Pod) bool {
	if pending.Rules&bound.Rules != 0 {
		own, rules := state.Shared(pending)
		other, _ := state.Shared(bound)
		if rules&bound.Rules != 0 || slices.ContainsFunc(own, func(name model.Key) bool { return slices.Contains(other, name) }) {
			return true
		}
	}
	return (&cohort{shape: pending.Shape, samples: []*cluster.Pod{pending}}).selects(state, bound)
}
