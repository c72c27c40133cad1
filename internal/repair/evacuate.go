package repair

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Evacuate makes room for waiting pods by moving others off a node, to wherever they fit
// as things are; one of lower priority that fits nowhere else may be dropped. It looks at
// about so many nodes, shared among the waiting classes.
func (b *Bench) Evacuate(classes []*problem.Class, steps int) {
	e := evacuation{Bench: b, all: slices.Concat(b.Groups.Nodes...), home: make([]int32, len(b.Ledger.Classes))}
	waiting := b.Waiting(classes)
	for i, c := range waiting {
		share := steps / (len(waiting) - i)
		e.steps += share
		for node := range b.open(c).All() {
			if e.steps--; e.steps < 0 || b.Short(c) == 0 || b.Ctx.Err() != nil {
				break
			}
			for e.clear(c, int32(node)) && b.Short(c) > 0 {
				e.steps--
			}
		}
		steps -= share
	}
}

type evacuation struct {
	*Bench
	steps   int
	all     []int32 // the nodes
	leaving []int32
	home    []int32 // by class: where to look first for a new node; -1 once there is none
}

// clear moves pods off the node until a pod of the class fits, and places it. If that
// fails, it changes nothing.
func (e *evacuation) clear(c *problem.Class, node int32) bool {
	l := e.Ledger
	yields := func(rank int32) bool { return l.Pods[rank].Priority < c.Priority && l.Droppable(rank) }
	e.leaving = e.leaving[:0]
	for _, rank := range l.On(node) {
		if other := l.Pods[rank].Class; other != c && other.Mobility != problem.Fixed && (e.home[other.ID] >= 0 || yields(rank)) {
			e.leaving = append(e.leaving, rank)
		}
	}
	if !e.roomWithout(c, node, e.leaving) {
		return false
	}
	// Those that the class's rules count go first, then the latest in the queue.
	inTheWay := func(rank int32) bool { return c.Reads(l.Pods[rank].Class.Adds) }
	slices.SortFunc(e.leaving, func(x, y int32) int { return int(y - x) })
	var dropped []int32
	mark := l.Begin()
	for _, first := range []bool{true, false} {
		for _, rank := range e.leaving {
			if inTheWay(rank) != first || !first && e.roomWithout(c, node, dropped) && c.Need == nil {
				continue
			}
			if !e.rehouse(rank, node) && yields(rank) {
				dropped = append(dropped, rank)
			}
		}
	}
	if l.Drop(dropped); !l.Fits(c, node) {
		return l.End(mark, false)
	}
	l.Place(c, node, ledger.Repair)
	return l.End(mark, true)
}

// rehouse moves a pod to the next node that takes it, and reports whether there was one.
func (e *evacuation) rehouse(rank, from int32) bool {
	l, c := e.Ledger, e.Ledger.Pods[rank].Class
	if e.home[c.ID] < 0 {
		return false
	}
	nodes := e.Groups.Nodes[e.Groups.Of[from]]
	if c.Mobility == problem.Anywhere {
		nodes = e.all
	}
	for i := range nodes {
		at := (int(e.home[c.ID]) + i) % len(nodes)
		if e.steps--; nodes[at] != from && l.HasRoom(c, nodes[at]) && e.mayMove(c, from, nodes[at]) && l.Move(rank, nodes[at]) {
			e.home[c.ID] = int32(at)
			return true
		}
	}
	if c.Mobility == problem.Anywhere {
		e.home[c.ID] = -1
	}
	return false
}
