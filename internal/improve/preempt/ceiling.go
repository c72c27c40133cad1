package preempt

import (
	"maps"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/labels"
)

// This file remembers the nodes where budgets and queues leave too little to evict, which the bounds do
// not show. Otherwise time grows as the classes that wait times the nodes: see BenchmarkAwkward/evicting_two_with_budgets_for_one.

// rights are equal for classes that may evict the same pods.
type rights struct {
	queue, outranked int // that is how many of the running pods' priorities are below its own
	grounds          queue.Grounds
	waived           bool
}

// ceiling is the most of one resource that some rights can free on a node.
type ceiling struct {
	node     int32
	resource int
	freed    int64
	gone     ledger.Departures
	revivals int // of the holding, or -1 if nothing was written off
}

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

// ceilingBelow returns a ceiling that leaves a node short of room for the class, if there is one.
func (e *Evictor) ceilingBelow(c *problem.Class, node int32) (_ ceiling, found bool) {
	if e.Account == nil && e.Budgets.Idle() { // the bound has said as much
		return ceiling{}, false
	}
	grounds, provisional := e.grounds(c), false
	pods := make([]ledger.Occupant, 0, fewResidents)
	surplus := make([][]ledger.Occupant, 0, fewResidents) // for each, nil or the earlier ones that would use up its budget
	for _, o := range e.residents(node) {
		if e.hasLeft(o) {
			continue
		}
		if !e.Account.MayEvict(c.First, queue.Grounds{Priority: grounds.Priority}, o.Pod) {
			if !grounds.Share || e.Account == nil {
				continue
			} else if !e.Account.Lends(o.Pod) {
				provisional = true
				continue
			}
		}
		var rivals []ledger.Occupant
		allowance := int(e.allowance(o))
		if allowance <= len(pods) {
			rivals = slices.DeleteFunc(slices.Clone(pods), func(other ledger.Occupant) bool { return !e.Budgets.Shared(o.Pod.Object, other.Pod.Object) })
		}
		if allowance > len(rivals) {
			pods, surplus = append(pods, o), append(surplus, nil)
			continue
		}
		provisional = true
		if allowance > 0 {
			pods, surplus = append(pods, o), append(surplus, rivals)
		}
	}
	for _, ask := range c.Asks {
		lack, freed := ask.Amount-e.Room(node)[ask.Resource], int64(0)
		for i := 0; i < len(pods) && freed < lack; i++ {
			freed += min(gain(pods[i], surplus[i], ask.Resource), lack-freed)
		}
		if freed < lack {
			h := &e.holdings[node]
			top := ceiling{node, ask.Resource, freed, e.Departures(node), -1}
			if provisional {
				top.revivals = h.revivals
			}
			return top, true
		}
	}
	return ceiling{}, false
}

// gain bounds what a pod adds to what can be freed, if it can go only in place of one of some rivals.
func gain(o ledger.Occupant, rivals []ledger.Occupant, resource int) int64 {
	least := int64(math.MaxInt64)
	for _, rival := range rivals {
		least = min(least, max(rival.Request[resource], 0))
	}
	if rivals == nil {
		least = 0
	}
	return max(o.Request[resource], least) - least
}

// noteCeiling remembers why a class has no option on a node, if that is for lack of room.
func (e *Evictor) noteCeiling(c *problem.Class, node int32) {
	top, found := e.ceilingBelow(c, node)
	if !found {
		return
	}
	if top.revivals >= 0 {
		e.writeOff(node)
	}
	key := e.rightsOf(c)
	e.ceilings[key] = append(e.ceilings[key], top)
}

// keepUnderCeilings takes out of a set the nodes that are known to lack room for a class. It follows a call of follow.
func (e *Evictor) keepUnderCeilings(c *problem.Class, nodes labels.Bitset) {
	if len(e.ceilings) == 0 {
		return
	}
	key := e.rightsOf(c)
	e.ceilings[key] = slices.DeleteFunc(e.ceilings[key], func(top ceiling) bool {
		if top.gone != e.Departures(top.node) || top.revivals >= 0 && top.revivals != e.holdings[top.node].revivals {
			return true
		}
		if ask := c.Request[top.resource]; ask > 0 && ask-top.freed > e.Room(top.node)[top.resource] {
			nodes.Remove(int(top.node))
		}
		return false
	})
}
