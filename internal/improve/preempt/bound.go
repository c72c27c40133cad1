package preempt

import (
	"iter"
	"math"
	"slices"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// This file bounds, from resources alone, what evictions on a node could give and would cost, so
// that victims are searched for on only a few nodes.

// leaving is the level of the pods that are terminating, which is below every priority.
const leaving = math.MinInt64

// lentOnly is the reach of a class that for now takes back only what was lent, whatever its priority.
const lentOnly = math.MaxInt64

// maxFreed is more than any node can lack, and keeps sums from overflowing.
const maxFreed = affinity.MaxAmount + affinity.MaxAmount/2

// holding is what could be evicted from one node.
type holding struct {
	residents []ledger.Occupant // that nothing protects, the most important first
	listed    bool
	all, lent sums
	gone      ledger.Digest // as of the sums
	revivals  int           // how often pods that were written off may have come within reach again
}

func (h *holding) outdate() { h.all.current, h.lent.current = false, false }

// sums are those of the residents that could still go.
type sums struct {
	current bool
	// levels are their priorities, from the lowest. For each, and each resource, freed is what the pods
	// up to that level take, and largest the most that one of them does that is not terminating.
	levels         []int64
	freed, largest []int64
}

// writeOff is a node whose sums leave out a pod, as some evictions have used up its budget or its queue's surplus.
type writeOff struct {
	node      int32
	evictions int
}

// residents returns the pods of a node that some pod might evict, the most important first.
func (e *Evictor) residents(node int32) []ledger.Occupant {
	h := &e.holdings[node]
	if !h.listed {
		h.listed, h.residents = true, e.occupants(slices.DeleteFunc(slices.Clone(e.Running.OnNode[node]), e.stays))
	}
	return h.residents
}

func (e *Evictor) hasLeft(o ledger.Occupant) bool {
	return e.Departures(o.Node) != ledger.Digest{} && e.Evicted(o.Pod)
}

// stays reports whether a pod may not be evicted for any other.
func (e *Evictor) stays(pod *cluster.Pod) bool {
	// Where what is free was clamped, what an eviction frees is unknown.
	node := int(e.NodeOf(pod))
	clamped := node >= 0 && slices.Min(e.Free[node*len(e.Resources):][:len(e.Resources)]) == cluster.MinFree
	return clamped || disruption.Futile(pod.Object) || e.Running.Protects(pod) || !e.Running.Waivable && e.Budgets.Forbids(pod.Object)
}

// follow outdates the sums of the nodes that have changed, or whose pods might be evicted again.
func (e *Evictor) follow() {
	lasting := e.Lasting()
	if e.loans != e.Account.Loans() {
		e.loans, lasting = e.Account.Loans(), -1
	}
	for last := len(e.writeOffs) - 1; last >= 0 && e.writeOffs[last].evictions > lasting; last-- {
		node := e.writeOffs[last].node
		e.holdings[node].revivals++
		e.resum(node)
		e.writeOffs = e.writeOffs[:last]
	}
	e.Changed(&e.cursor, func(node int32) {
		if h := &e.holdings[node]; h.gone != e.Departures(node) {
			h.gone = e.Departures(node)
			h.outdate()
		}
	})
}

func (e *Evictor) resum(node int32) {
	e.holdings[node].outdate()
	e.Touch(node)
}

// writeOff notes that something is remembered of a node which holds only while the evictions so far stand.
func (e *Evictor) writeOff(node int32) {
	if off := (writeOff{node, e.Evictions()}); len(e.writeOffs) == 0 || e.writeOffs[len(e.writeOffs)-1] != off {
		e.writeOffs = append(e.writeOffs, off)
	}
}

// review learns from a node where a class has no option. It is summed again if some of its residents have been spent since.
func (e *Evictor) review(c *problem.Class, node int32) {
	e.follow()
	e.noteCeiling(c, node)
	reach := e.reach(c)
	if slices.ContainsFunc(e.holdings[node].residents, func(o ledger.Occupant) bool { return e.spent(o, reach) }) {
		e.resum(node)
	}
}

// spent reports whether the evictions so far keep any class with some reach from evicting a resident.
func (e *Evictor) spent(o ledger.Occupant, reach int64) bool {
	return reach == lentOnly && !e.Account.Lends(o.Pod) || !e.Running.Waivable && e.Budgets.Spent(o.Pod.Object)
}

func (e *Evictor) sums(node int32, reach int64) *sums {
	h, width := &e.holdings[node].all, len(e.Resources)
	if reach == lentOnly {
		h = &e.holdings[node].lent
	}
	if h.current {
		return h
	}
	h.current, h.levels, h.freed, h.largest = true, h.levels[:0], h.freed[:0], h.largest[:0]
	for _, terminating := range []bool{true, false} {
		for _, o := range slices.Backward(e.residents(node)) {
			if o.Pod.Terminating != terminating || e.hasLeft(o) {
				continue
			}
			if e.spent(o, reach) {
				e.writeOff(node)
				continue
			}
			level := int64(o.Pod.Priority)
			if terminating {
				level = leaving
			}
			if n := len(h.levels); n == 0 {
				h.levels, h.freed, h.largest = append(h.levels, level), append(h.freed, make([]int64, width)...), append(h.largest, make([]int64, width)...)
			} else if h.levels[n-1] != level {
				h.levels, h.freed, h.largest = append(h.levels, level), append(h.freed, h.freed[(n-1)*width:]...), append(h.largest, h.largest[(n-1)*width:]...)
			}
			freed, largest := h.freed[len(h.freed)-width:], h.largest[len(h.largest)-width:]
			for r, amount := range o.Request {
				freed[r] += min(max(amount, 0), maxFreed-freed[r])
				if !terminating {
					largest[r] = max(largest[r], amount)
				}
			}
		}
	}
	return h
}

// reach returns the level from which a class may evict no pod.
func (e *Evictor) reach(c *problem.Class) int64 {
	if e.onlyShare && e.Account != nil {
		return lentOnly
	}
	return min(e.Account.Reach(c.First, e.grounds(c)), lentOnly-1)
}

// bound returns a harm that no evictions within reach undercut if they make room on a node for
// some asks. It reports false if none make room. Larger asks never have a lower bound.
func (e *Evictor) bound(asks []problem.Ask, reach int64, node int32) (queue.Harm, bool) {
	room, width := e.Room(node), len(e.Resources)
	if !slices.ContainsFunc(asks, func(ask problem.Ask) bool { return room[ask.Resource] < ask.Amount }) {
		return queue.Harm{}, true
	}
	h, first := e.sums(node, reach), 0 // the first level that does harm
levels:
	for i, level := range h.levels {
		if level >= reach {
			break
		}
		if level == leaving {
			first = 1
		}
		victims := int64(1)
		for _, ask := range asks {
			at := i*width + ask.Resource
			lack := ask.Amount - room[ask.Resource]
			if lack > h.freed[at] {
				continue levels
			}
			if lack -= int64(first) * h.freed[ask.Resource]; lack > h.largest[at] {
				victims = max(victims, (lack-1)/h.largest[at]+1)
			}
		}
		if level == leaving {
			return queue.Harm{}, true
		}
		return queue.LeastHarm(victims, h.levels[first], level), true
	}
	return queue.Harm{}, false
}

// seats returns how many pods of the class, up to a limit, some nodes would have room for if all
// that is within its reach were evicted.
func seats[N int | int32](e *Evictor, c *problem.Class, nodes iter.Seq[N], limit int32) (seats int32) {
	e.follow()
	reach, width := e.reach(c), len(e.Resources)
	for node := range nodes {
		if seats == limit || node%cancelEvery == 0 && e.ctx.Err() != nil {
			break
		}
		if !c.Nodes.Allowed.Has(int(node)) {
			continue
		}
		h, room, here := e.sums(int32(node), reach), e.Room(int32(node)), int64(limit-seats)
		below, _ := slices.BinarySearch(h.levels, reach)
		for _, ask := range c.Asks {
			free := room[ask.Resource]
			if below > 0 {
				free += min(h.freed[(below-1)*width+ask.Resource], math.MaxInt64-max(free, 0))
			}
			if free < ask.Amount {
				here = 0
				break
			}
			here = min(here, free/max(ask.Amount, 1))
		}
		seats += int32(here)
	}
	return seats
}

// cancelEvery is how many nodes are bounded between two looks at the context.
const cancelEvery = 64
