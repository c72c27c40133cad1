package queue

import (
	"slices"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// likeness is equal for the units of a queue that will most likely share a fate.
type likeness struct {
	leaf           *node
	firm           bool
	shape, charges string
	pods           int
}

func (q *Queues) likenessOf(u *unit, first *cluster.Pod) likeness {
	m := q.members[first.Ticket]
	return likeness{u.leaf, m.firm, first.Shape.Key, m.chargesKey, len(u.ranks)}
}

// Idle looks at a plan for units that took up part of a share and found no room, while later ones
// of their queues could have used that part. It returns a pod of each, for [Options.Idle], or none
// if planning again would not help. A unit for which something is reserved keeps its part.
func (o *Order) Idle(after *Account, waits func(rank int32) bool, reserved []model.Reservation) (idle []*cluster.Pod) {
	failed, firsts, lent := map[likeness]bool{}, map[*node][]*cluster.Pod{}, false
	var hopeful []*unit
	for _, u := range o.units {
		switch {
		case u.leaf == nil || u.hopeless:
		case !waits(u.rank):
			lent = lent || u.borrows
		case failed[o.likenessOf(u, o.Pods[u.rank])]:
		case u.borrows || u.standby && len(firsts[u.leaf]) > 0:
			hopeful = append(hopeful, u)
		default:
			failed[o.likenessOf(u, o.Pods[u.rank])] = true
			isOwner := func(r model.Reservation) bool {
				return slices.ContainsFunc(o.Pods[u.rank:][:len(u.ranks)], func(pod *cluster.Pod) bool { return pod.Key == r.For.Key() })
			}
			if !u.leaf.Strict && !slices.ContainsFunc(reserved, isOwner) {
				firsts[u.leaf] = append(firsts[u.leaf], o.Pods[u.rank])
			}
		}
	}
	for _, u := range hopeful {
		pod := o.Pods[u.rank]
		passes := slices.ContainsFunc(firsts[u.leaf], func(first *cluster.Pod) bool { return !noHarder(first, pod) })
		if passes && !u.idle && after.withinShare(u.leaf, u.amounts) && (lent || o.Preempt && u.borrows && after.HasVictims(pod, Grounds{Share: true})) {
			idle, firsts[u.leaf] = append(idle, firsts[u.leaf]...), nil
		}
	}
	return idle
}

// noHarder reports whether a single pod that only wants room could go wherever another of its queue could.
func noHarder(pod, other *cluster.Pod) bool {
	s := pod.Shape
	larger := func(r affinity.Request) bool { return r.Amount > other.Shape.Amount(r.Name) }
	return pod.Gang == nil && pod.Rules == 0 && len(s.Terms)+len(s.Spread)+len(s.Ports) == 0 &&
		pod.Priority >= other.Priority && s.NodeKey == other.Shape.NodeKey && !slices.ContainsFunc(s.Takes, larger)
}

// findIdle marks the units that are known to find no room, and those like them that come later.
func (s *ordering) findIdle() {
	if len(s.Idle) == 0 {
		return
	}
	failed := map[likeness]bool{}
	for _, u := range s.units {
		if u.leaf != nil {
			like := s.likenessOf(u, s.first(u))
			failed[like] = failed[like] || s.Idle[s.first(u)]
			u.idle = failed[like]
		}
	}
}
