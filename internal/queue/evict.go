package queue

import (
	"math"
	"slices"
	"time"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// This file says who may evict whom. Within a queue, and where either pod is in none, priority
// decides. Between queues only shares do. MayEvict, HasVictims and Reach take a nil
// account for a cluster without queues.

// Grounds are those on which a pending pod may evict.
type Grounds struct {
	Priority bool
	Share    bool // it is within its queue's
}

// MayEvict reports whether a pending pod may evict a running one.
func (a *Account) MayEvict(pod *cluster.Pod, on Grounds, victim *cluster.Pod) bool {
	outranks := pod.Priority > victim.Priority
	if a == nil || !on.Share && !outranks {
		return on.Priority && outranks
	}
	own, other := a.leafOf(pod), a.leafOf(victim)
	switch {
	case own == nil || other == nil:
		return on.Priority && outranks
	case own == other:
		return on.Priority && outranks && (victim.Terminating || !own.NeverPreempts && a.hasRun(victim, own, func(n *node) *time.Duration { return n.PreemptAfter }))
	case !on.Share || own.realm != other.realm || own.Reclaims == gang.ReclaimNever || own.Reclaims == gang.ReclaimLower && !outranks:
		return false
	case victim.Terminating:
		return true
	}
	// A member that takes nothing scarce goes only for the sake of the rest of its gang.
	return !other.KeepsLoans && a.isAbove(other) && (victim.Gang != nil || a.measureOf(victim) >= 0) &&
		a.hasRun(victim, other, func(n *node) *time.Duration { return n.ReclaimAfter }) && a.Spares(pod, []*cluster.Pod{victim})
}

// Lends is false if no pod may evict a running one on the grounds of its share. That can change only
// when an eviction is taken back, or when [Account.Loans] does.
func (a *Account) Lends(victim *cluster.Pod) bool {
	m, req := a.of(victim)
	switch {
	case m.leaf == nil || victim.Terminating:
		return m.leaf != nil
	case m.leaf.KeepsLoans || !a.isAbove(m.leaf):
		return false
	}
	r := a.measureOf(victim)
	return r < 0 || len(m.leaf.children) > 0 || a.row(a.use, m.leaf)[r]-req.amounts[r] >= m.leaf.least(r)
}

// Loans returns how many pods have been placed above their queues' shares. The account may be nil.
func (a *Account) Loans() int {
	if a == nil {
		return 0
	}
	return a.loans
}

// QueueOf returns a number for a pod's queue, or 0 if it is in none. The account may be nil.
func (a *Account) QueueOf(pod *cluster.Pod) int {
	if a == nil || a.leafOf(pod) == nil {
		return 0
	}
	return a.leafOf(pod).id + 1
}

// KeepTurf takes out of a set the nodes where a pending pod may not evict on the grounds of its priority. The running pods
// are by node, and the same in each call. The account may be nil.
func (a *Account) KeepTurf(pod *cluster.Pod, running [][]*cluster.Pod, nodes labels.Bitset) {
	if a == nil || a.leafOf(pod) == nil {
		return
	}
	if a.turfs == nil {
		a.turfs = map[*node][]int{}
		for at, pods := range running {
			for _, pod := range pods {
				a.turfs[a.leafOf(pod)] = append(a.turfs[a.leafOf(pod)], at)
			}
		}
		a.commons = labels.NewBitset(len(running))
		for _, at := range a.turfs[nil] {
			a.commons.Add(at)
		}
	}
	turf := a.commons.Clone()
	for _, at := range a.turfs[a.leafOf(pod)] {
		turf.Add(at)
	}
	nodes.And(turf)
}

// Reach returns a priority from which a pending pod may evict no running one.
func (a *Account) Reach(pod *cluster.Pod, on Grounds) int64 {
	if a != nil && on.Share {
		return math.MaxInt64
	}
	return int64(pod.Priority)
}

// hasRun reports whether a pod has run for as long as the nearest queue that says so demands.
func (a *Account) hasRun(pod *cluster.Pod, leaf *node, least func(*node) *time.Duration) bool {
	for n := leaf; n != nil; n = n.parent {
		if d := least(n); d != nil {
			started := pod.Object.Status.StartTime
			return *d <= 0 || started != nil && !a.Now.IsZero() && a.Now.Sub(started.Time) >= *d
		}
	}
	return true
}

// isAbove reports whether a queue uses more than its share of something scarce.
func (a *Account) isAbove(n *node) bool {
	use := a.row(a.use, n)
	for r, share := range n.share {
		if n.scarce[r] && use[r] > share {
			return true
		}
	}
	return false
}

// measureOf returns the resource by which a running pod's queue must keep its share if the pod is
// reclaimed: a scarce device that it takes, or else the scarce resource of which it takes the most.
// It returns -1 if there is none.
func (q *Queues) measureOf(pod *cluster.Pod) int {
	m, req := q.of(pod)
	measure, most := -1, 0.0
	for r, name := range q.resources {
		part := min(float64(req.amounts[r])/float64(max(q.capacity[r], 1)), 1)
		if part > 0 && isDevice(name) {
			part++
		}
		if m.leaf.scarce[r] && part > most {
			measure, most = r, part
		}
	}
	return measure
}

// Reclaims reports whether evicting a running pod for a pending one takes room from another queue.
func (q *Queues) Reclaims(pod, victim *cluster.Pod) bool {
	own, other := q.leafOf(pod), q.leafOf(victim)
	return own != nil && other != nil && own != other && !victim.Terminating
}

// Spares reports whether every queue that would lose some victims to a pod keeps its share.
func (a *Account) Spares(pod *cluster.Pod, victims []*cluster.Pod) bool {
	count := func(sign int64) {
		for _, victim := range victims {
			if m, req := a.of(victim); m.leaf != nil && !victim.Terminating {
				a.addUse(m.leaf, req.amounts, sign)
			}
		}
	}
	count(-1)
	defer count(1)
	own := a.leafOf(pod)
	return !slices.ContainsFunc(victims, func(victim *cluster.Pod) bool {
		if !a.Reclaims(pod, victim) {
			return false
		}
		r := a.measureOf(victim)
		for n := a.leafOf(victim); r >= 0 && !own.isUnder(n); n = n.parent {
			if a.isBelow(n, r) {
				return true
			}
		}
		return false
	})
}

func (a *Account) isBelow(n *node, r int) bool {
	return a.row(a.use, n)[r] < n.least(r)
}

// least returns what a queue keeps of a resource when its pods are reclaimed.
func (n *node) least(r int) int64 { return n.share[r] - n.share[r]>>slackBits }

// HasVictims is false if there is no running pod that a pending one may evict. It is only a filter.
func (a *Account) HasVictims(pod *cluster.Pod, on Grounds) bool {
	if a == nil {
		return true
	}
	own := a.leafOf(pod)
	if own == nil {
		return on.Priority && pod.Priority > a.lowest
	}
	return on.Priority && (pod.Priority > a.lowestOutside || pod.Priority > own.lowest && (a.terminating || !own.NeverPreempts)) ||
		on.Share && own.Reclaims != gang.ReclaimNever && (a.terminating || a.anyAbove(own))
}

// anyAbove reports whether a leaf is above its share: one that another may reclaim from or, if
// that is nil, any.
func (a *Account) anyAbove(other *node) bool {
	return slices.ContainsFunc(a.above, func(n *node) bool {
		return (other == nil || n != other && n.realm == other.realm && !n.KeepsLoans) && a.isAbove(n)
	})
}

// Payers returns the running pods whose eviction might make room, under the first limit that they
// exceed, for some pending ones: a list for each queue, the most important first. Relief says how
// far one would go towards that as things then stand, where 1 is all the way. The running pods are
// by node, and the same in each call.
func (a *Account) Payers(pods []*cluster.Pod, running [][]*cluster.Pod) (payers [][]*cluster.Pod, relief func(*cluster.Pod) float64) {
	if a.running == nil {
		a.running = map[*node][]*cluster.Pod{}
		for _, pod := range slices.Concat(running...) {
			counted := a.members[pod.Ticket].counted
			a.running[counted] = append(a.running[counted], pod)
		}
		for _, pods := range a.running {
			Sort(pods)
			slices.SortStableFunc(pods, func(x, y *cluster.Pod) int { return model.TrueFirst(y.Terminating, x.Terminating) })
		}
	}
	leaf, amounts := a.sum(pods)
	first := a.excess(leaf, amounts)
	for _, n := range a.nodes {
		if first.amount > 0 && n.isUnder(first.node) && (n == leaf || len(n.children) > 0 || a.terminating || a.isAbove(n)) {
			payers = append(payers, a.running[n])
		}
	}
	return payers, func(victim *cluster.Pod) float64 {
		over := a.excess(leaf, amounts)
		if _, req := a.of(victim); over.node == first.node && over.column == first.column {
			return float64(req.amounts[over.column]) / float64(over.amount)
		}
		return 0
	}
}
