package preempt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/labels"
)

// This file remembers the nodes where budgets, gangs and queues leave too little to evict, which the bounds do
// not show. Otherwise time grows as the classes that wait times the nodes: see BenchmarkAwkward/evicting_two_with_budgets_for_one.

// rights are equal for classes that may evict the same pods.
type rights struct {
	queue     int
	outranked int // how many of the running pods' priorities are below its own
	grounds   queue.Grounds
	waived    bool
}

// ceiling is the most that some rights can free on a node.
type ceiling struct {
	freed    []int64 // by resource
	gone     ledger.Digest
	revivals int // of the holding, or -1 if nothing was written off
}

// ceilings are those that are known for some rights.
type ceilings struct {
	byNode map[int32]ceiling
	scarce []bool                        // by resource: one of them has been too low for a class
	short  map[problem.Ask]labels.Bitset // the nodes that they leave without room for an ask
	asOf   ledger.Cursor                 // of those
}

// maxShort bounds the sets of nodes that are kept for some rights.
const maxShort = 16

func (e *Evictor) rightsOf(c *problem.Class) rights {
	if e.priorities == nil {
		seen := map[int32]bool{}
		for _, pods := range e.Running.OnNode {
			for _, pod := range pods {
				seen[pod.Priority] = true
			}
		}
		e.priorities = slices.Sorted(maps.Keys(seen))
	}
	outranked, _ := slices.BinarySearch(e.priorities, c.First.Priority)
	return rights{e.Account.QueueOf(c.First), outranked, e.grounds(c), e.waived}
}

// fewResidents is how many fit a list on the stack.
const fewResidents = 16

// ceilingOf returns that of a node for the rights of a class, and reports whether it leaves too little room for that class.
func (e *Evictor) ceilingOf(c *problem.Class, node int32) (_ ceiling, short bool) {
	if e.Account == nil && e.Budgets.Idle() && len(e.Running.Gangs) == 0 { // the bound has said as much
		return ceiling{}, false
	}
	top, grounds := ceiling{make([]int64, len(e.Resources)), e.Departures(node), -1}, e.grounds(c)
	pods, rivals := make([]ledger.Occupant, 0, fewResidents), make([]ledger.Occupant, 0, fewResidents)
	for _, o := range e.residents(node) {
		if e.hasLeft(o) || !grounds.Share && !e.mightEvict(c, o.Pod) {
			continue
		}
		allowance := int(e.allowance(o))
		if allowance <= 0 || grounds.Share && !e.mightEvict(c, o.Pod) || e.locked(c, o) {
			top.revivals = e.holdings[node].revivals
			continue
		}
		rivals = rivals[:0] // the earlier ones that draw on its budget
		for i := 0; i < len(pods) && allowance <= len(pods); i++ {
			if e.Budgets.Shared(o.Pod.Object, pods[i].Pod.Object) {
				rivals = append(rivals, pods[i])
			}
		}
		if len(rivals) < allowance {
			rivals = rivals[:0]
		} else {
			top.revivals = e.holdings[node].revivals
		}
		top.add(o, rivals)
		pods = append(pods, o)
	}
	return top, slices.ContainsFunc(c.Asks, func(ask problem.Ask) bool { return e.lacks(node, top, ask) })
}

// add counts a pod which can go only in place of one of some rivals, if there are any.
func (top ceiling) add(o ledger.Occupant, rivals []ledger.Occupant) {
	for r, amount := range o.Request {
		gain := max(amount, 0)
		if len(rivals) > 0 {
			least := slices.MinFunc(rivals, func(a, b ledger.Occupant) int { return cmp.Compare(a.Request[r], b.Request[r]) })
			gain -= min(max(least.Request[r], 0), gain)
		}
		top.freed[r] += min(gain, maxFreed-top.freed[r])
	}
}

func (e *Evictor) lacks(node int32, top ceiling, ask problem.Ask) bool {
	return ask.Amount-e.Room(node)[ask.Resource] > top.freed[ask.Resource]
}

// mightEvict is false if the rights of a class do not reach a pod, and cannot come to while what is written off stays so.
func (e *Evictor) mightEvict(c *problem.Class, pod *cluster.Pod) bool {
	grounds := e.grounds(c)
	return e.Account.MayEvict(c.First, queue.Grounds{Priority: grounds.Priority}, pod) || grounds.Share && e.Account != nil && e.Account.Lends(pod)
}

// locked reports whether a pod can go only with the rest of its gang, which cannot.
func (e *Evictor) locked(c *problem.Class, o ledger.Occupant) bool {
	g := e.gangOf(o.Pod)
	if g == nil || !e.short(g, []ledger.Occupant{o}) {
		return false
	}
	var members []ledger.Occupant
	for _, pod := range g.Bound {
		if e.Evicted(pod) {
			continue
		}
		if !e.mightEvict(c, pod) || e.stays(pod) {
			return true
		}
		members = append(members, ledger.Occupant{Pod: pod})
	}
	return !e.withinBudgets(members)
}

// noteCeiling remembers why a class has no option on a node, if that is for lack of room.
func (e *Evictor) noteCeiling(c *problem.Class, node int32) {
	top, short := e.ceilingOf(c, node)
	if !short {
		return
	}
	if top.revivals >= 0 {
		e.writeOff(node)
	}
	key := e.rightsOf(c)
	known := e.ceilings[key]
	if known == nil {
		known = &ceilings{byNode: map[int32]ceiling{}, scarce: make([]bool, len(e.Resources)), short: map[problem.Ask]labels.Bitset{}}
		e.ceilings[key] = known
	}
	known.byNode[node] = top
	for _, ask := range c.Asks {
		known.scarce[ask.Resource] = known.scarce[ask.Resource] || e.lacks(node, top, ask)
	}
	e.refile(known, node)
}

// refile brings a node up to date in the sets of some ceilings.
func (e *Evictor) refile(known *ceilings, node int32) {
	top, found := known.byNode[node]
	if !found {
		return
	}
	for ask, short := range known.short {
		short.Remove(int(node))
		if e.holds(node, top) && e.lacks(node, top, ask) {
			short.Add(int(node))
		}
	}
}

// keepUnderCeilings takes out of a set the nodes that are known to lack room for a class. It follows a call of follow.
func (e *Evictor) keepUnderCeilings(c *problem.Class, nodes labels.Bitset) {
	if len(e.ceilings) == 0 {
		return
	}
	known := e.ceilings[e.rightsOf(c)]
	if known == nil {
		return
	}
	if changes := int(e.Present() - known.asOf); changes > len(known.byNode)/2 || len(known.short) > maxShort {
		known.asOf = e.Present()
		clear(known.short)
	}
	e.Changed(&known.asOf, func(node int32) { e.refile(known, node) })
	for _, ask := range c.Asks {
		if !known.scarce[ask.Resource] {
			continue
		}
		if known.short[ask] == nil {
			known.short[ask] = e.shortOf(known, ask)
		}
		nodes.AndNot(known.short[ask])
	}
}

// shortOf returns the nodes that some ceilings leave without room for an ask, and forgets those that no longer hold.
func (e *Evictor) shortOf(known *ceilings, ask problem.Ask) labels.Bitset {
	short := labels.NewBitset(len(e.Nodes))
	for node, top := range known.byNode {
		if !e.holds(node, top) {
			delete(known.byNode, node)
		} else if e.lacks(node, top, ask) {
			short.Add(int(node))
		}
	}
	return short
}

func (e *Evictor) holds(node int32, top ceiling) bool {
	return top.gone == e.Departures(node) && (top.revivals < 0 || top.revivals == e.holdings[node].revivals)
}
