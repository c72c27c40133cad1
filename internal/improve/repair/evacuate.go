package repair

import (
	"iter"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// A step is a look at a node. A test of the rules costs several, and to skip nodes costs next to none.
const ruleSteps, nodesPerStep = 4, 1024

// Evacuate makes room for waiting pods by moving others off a node, to wherever they fit
// as things are; one of a later tier that fits nowhere else may be dropped. It looks at
// about so many nodes, shared among the waiting classes, which are in the order of their tiers.
func (d *Draft) Evacuate(classes []*problem.Class, steps int) {
	d.home = append(d.home[:0], make([]int32, len(d.Classes))...)
	d.withoutMovers.reset() // which only fall, as the classes come tier by tier
	e := evacuation{Draft: d, staying: map[int32]bool{}}
	waiting := d.Waiting(classes)
	for i, c := range waiting {
		share := steps / (len(waiting) - i)
		e.steps += share
		for node := range e.targets(c) {
			e.steps--
			if e.steps < 0 || d.Short(c) == 0 || d.Ctx.Err() != nil {
				break
			}
			for e.clear(c, node) && d.Short(c) > 0 {
				e.steps--
			}
		}
		steps -= share
	}
}

type evacuation struct {
	*Draft
	steps   int
	query   room.Query
	leaving []ledger.Occupant

	bound []int64

	nodes   labels.Bitset  // that the class at hand may be given
	staying map[int32]bool // by counter
}

// targets yields the nodes that might be cleared for the class.
func (e *evacuation) targets(c *problem.Class) iter.Seq[int32] {
	e.steps -= len(e.Nodes) / nodesPerStep
	e.nodes = append(e.nodes[:0], e.open(c)...)
	for i := range c.Local {
		if r := &c.Local[i]; r.Kind != problem.Even && e.stays(r.Counter) {
			e.Keep(r, e.nodes)
		}
	}
	return e.hopeful(&e.withoutMovers, c, e.nodes, 0, func(other *problem.Class) []int32 {
		if other.Mobility == problem.Fixed || e.home[other.ID] < 0 && other.Tier <= c.Tier {
			return nil
		}
		return other.Pods[:e.Placed(other)]
	})
}

// stays reports whether none of the pods that a counter counts can leave its node.
func (e *evacuation) stays(counter int32) bool {
	stays, known := e.staying[counter]
	if !known {
		stays = !slices.ContainsFunc(e.Counters[counter].Adders, func(c *problem.Class) bool { return c.Mobility != problem.Fixed })
		e.staying[counter] = stays
	}
	return stays
}

// clear moves pods off the node until a pod of the class fits, and places it. If that
// fails, it changes nothing.
func (e *evacuation) clear(c *problem.Class, node int32) bool {
	yields := func(rank int32) bool { return e.Pods[rank].Class.Tier > c.Tier && e.Droppable(rank) }
	e.leaving, e.bound = e.leaving[:0], append(e.bound[:0], e.Room(node)...)
	for _, rank := range e.On(node) {
		other := e.Pods[rank].Class
		if other.Mobility == problem.Fixed || e.home[other.ID] < 0 && !yields(rank) {
			continue
		}
		for r, amount := range other.Request {
			e.bound[r] += amount
		}
		if other != c {
			e.leaving = append(e.leaving, e.Occupant(rank))
		}
	}
	e.withoutMovers.renew(c, node, e.bound)
	if !e.RoomWithout(c, node, e.leaving) || e.repelled(c, node) {
		return false
	}
	return e.Try(func() bool {
		// Those that the class's rules count go first, then the latest in the queue.
		slices.SortFunc(e.leaving, func(x, y ledger.Occupant) int { return int(y.Rank - x.Rank) })
		var dropped []ledger.Occupant
		for _, counted := range []bool{true, false} {
			for _, o := range e.leaving {
				if c.Reads(o.Adds) != counted || !counted && e.RoomWithout(c, node, dropped) && (!c.Stateful() || len(dropped) == 0 && e.Fits(c, node)) {
					continue
				}
				moved := e.rehouse(o.Rank, node)
				if !moved && yields(o.Rank) {
					dropped = append(dropped, o)
				}
			}
		}
		e.Remove(dropped, c)
		fits := e.Fits(c, node)
		if fits {
			e.Place(c, node)
		}
		return fits
	})
}

// repelled reports whether a rule would keep the class off the node though all those pods left. Finding
// that out costs a few steps.
func (e *evacuation) repelled(c *problem.Class, node int32) bool {
	for i := range c.Rules {
		r := &c.Rules[i]
		if r.Kind == problem.Apart && !e.Holds(r, node) && !slices.ContainsFunc(e.leaving, func(o ledger.Occupant) bool { return r.Counts(o.Adds) }) {
			e.steps -= ruleSteps
			return true
		}
	}
	for i := range c.Wide { // whose counts a move within a group leaves as they are
		r := &c.Wide[i]
		roams := func(o ledger.Occupant) bool {
			return r.Counts(o.Adds) && e.Pods[o.Rank].Class.Mobility == problem.Anywhere
		}
		if !e.Holds(r, node) && !slices.ContainsFunc(e.leaving, roams) {
			e.steps -= ruleSteps
			return true
		}
	}
	return false
}

// rehouse moves a pod to the next node that takes it, and reports whether there was one.
func (e *evacuation) rehouse(rank, from int32) bool {
	c := e.Pods[rank].Class
	if e.home[c.ID] < 0 {
		return false
	}
	e.query.Ask(e.Sieve(), c.Asks)
	if c.Stateful() {
		e.query.Within(e.Open(c, new(labels.Bitset)))
	}
	nodes, span := c.Nodes.Allowed, c.Nodes.Size
	if group := e.Groups.Of[from]; c.Mobility != problem.Anywhere {
		nodes, span = e.Groups.Set(group), len(e.Groups.Nodes[group])
	}
	for node := range e.query.Among(nodes, e.home[c.ID]) {
		e.steps -= ruleSteps
		if node != from && e.Move(rank, node) {
			e.home[c.ID] = node
			return true
		}
	}
	e.steps -= span
	e.Scanned()
	if c.Mobility == problem.Anywhere {
		e.home[c.ID] = -1
	}
	return false
}
