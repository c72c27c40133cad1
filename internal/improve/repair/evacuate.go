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
	e := evacuation{Draft: d, all: slices.Concat(d.Groups.Nodes...), home: make([]int32, len(d.Classes)), staying: map[int32]bool{}}
	waiting := d.Waiting(classes)
	for i, c := range waiting {
		share := steps / (len(waiting) - i)
		e.steps += share
		for node := range e.hopeful(c) {
			e.steps--
			e.looks++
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
	all     []int32 // the nodes
	leaving []ledger.Occupant
	home    []int32 // by class: where to look first for a new node; -1 once there is none

	// bounds has, for each node, at least what would be free without the pods that could leave it. That only
	// falls, as the classes come tier by tier. It is made once the looks at nodes have cost as much.
	bounds *room.Sieve
	bound  []int64
	query  room.Query
	looks  int

	nodes   labels.Bitset  // that the class at hand may be given
	staying map[int32]bool // by counter
}

// hopeful yields the nodes that might be cleared for the class.
func (e *evacuation) hopeful(c *problem.Class) iter.Seq[int32] {
	if e.bounds == nil && e.looks > len(e.Nodes) {
		e.bounds = e.NewBounds()
	}
	if e.bounds == nil {
		e.query.Ask(e.Sieve(), nil)
	} else {
		e.query.Ask(e.bounds, c.Asks)
	}
	e.steps -= len(e.Nodes) / nodesPerStep
	e.nodes = append(e.nodes[:0], e.open(c)...)
	for i := range c.Local {
		if r := &c.Local[i]; r.Kind != problem.Even && e.stays(r.Counter) {
			e.keep(r)
		}
	}
	return e.query.Among(e.nodes, 0)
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

// keep narrows the nodes to those where a rule about single nodes holds.
func (e *evacuation) keep(r *problem.Rule) {
	if r.Kind == problem.Apart {
		e.Keep(r, e.nodes)
	} else if !e.Founds(r) {
		e.nodes.And(r.NodesIn(e.Tally(r.Counter).Occupied()...))
	}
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
	if e.bounds != nil {
		e.bounds.Set(node, e.bound)
	}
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
	l, c := e.Ledger, e.Pods[rank].Class
	if e.home[c.ID] < 0 {
		return false
	}
	nodes := e.Groups.Nodes[e.Groups.Of[from]]
	if c.Mobility == problem.Anywhere {
		nodes = e.all
	}
	for i := range nodes {
		at := (int(e.home[c.ID]) + i) % len(nodes)
		e.steps--
		if nodes[at] != from && l.HasRoom(c, nodes[at]) && e.mayMove(c.Mobility, c.Nodes.Allowed, from, nodes[at]) && l.Move(rank, nodes[at]) {
			e.home[c.ID] = int32(at)
			return true
		}
	}
	if c.Mobility == problem.Anywhere {
		e.home[c.ID] = -1
	}
	return false
}
