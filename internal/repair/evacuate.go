package repair

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Evacuate makes room for waiting pods by moving others off a node, to wherever they
// fit as things are. It looks at about so many nodes.
func (b *Bench) Evacuate(classes []*problem.Class, steps int) {
	e := evacuation{Bench: b, steps: steps, home: make([]int32, len(b.Ledger.Classes))}
	for _, c := range b.Waiting(classes) {
		for node := range c.Nodes.Allowed.All() {
			for b.Short(c) > 0 && e.clear(c, int32(node)) {
				continue
			}
			if e.steps--; e.steps < 0 || b.Short(c) == 0 || b.Ctx.Err() != nil {
				break
			}
		}
	}
}

type evacuation struct {
	*Bench
	steps int
	home  []int32 // by class: where to look first for a new node; -1 once there is none
}

// clear moves pods off the node until a pod of the class fits, and places it. If that
// fails, it changes nothing.
func (e *evacuation) clear(c *problem.Class, node int32) bool {
	l := e.Ledger
	movable := slices.DeleteFunc(slices.Clone(l.On(node)), func(rank int32) bool {
		other := l.Pods[rank].Class
		return other == c || other.Mobility == problem.Fixed || e.home[other.ID] < 0
	})
	for _, ask := range c.Asks {
		free := l.Room(node)[ask.Resource]
		for _, rank := range movable {
			free += l.Pods[rank].Class.Request[ask.Resource]
		}
		if free < ask.Amount {
			return false
		}
	}
	mark := l.Begin()
	slices.Sort(movable)
	for _, rank := range slices.Backward(movable) {
		if l.Fits(c, node) {
			break
		}
		e.rehouse(rank, node)
	}
	if !l.Fits(c, node) {
		return l.End(mark, false)
	}
	l.Place(c, node, ledger.Repair)
	return l.End(mark, true)
}

func (e *evacuation) rehouse(rank, from int32) {
	l, c := e.Ledger, e.Ledger.Pods[rank].Class
	if e.home[c.ID] < 0 {
		return
	}
	for i := range int32(len(l.Nodes)) {
		to := (e.home[c.ID] + i) % int32(len(l.Nodes))
		if e.steps--; to != from && l.HasRoom(c, to) && e.mayMove(c, from, to) && l.Move(rank, to) {
			e.home[c.ID] = to
			return
		}
	}
	if c.Mobility == problem.Anywhere {
		e.home[c.ID] = -1
	}
}
