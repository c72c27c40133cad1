package repair

import (
	"iter"
	"slices"

	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// To look at one node's pods costs as much as to measure so many pods, or a quarter as many nodes, all
// together. See BenchmarkHuge.
const podsPerLook = 24

// bounds has, for each node, at least what would be free without the pods that could leave it, or zero
// if there are none. It is measured afresh whenever the looks at nodes that it let through in vain have cost as much.
type bounds struct {
	sieve    room.Sieve
	query    room.Query
	measured bool
	inVain   int
}

func (b *bounds) reset() { b.measured, b.inVain = false, 0 }

// hopeful yields those of some nodes that may have room for a class, from one on. Leavers returns the placed
// pods of a class that could leave. What they would free must not grow from one call to the next.
func (d *Draft) hopeful(b *bounds, c *problem.Class, nodes labels.Bitset, start int32, leavers func(*problem.Class) []int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		b.query.Ask(&b.sieve, c.Asks)
		if !b.measured {
			b.query.Ask(d.Sieve(), nil)
		}
		for node := range b.query.Among(nodes, start) {
			if !yield(node) {
				return
			}
			if b.inVain*podsPerLook > d.Size()+len(d.Classes)+4*len(d.Nodes) {
				d.Measure(&b.sieve, func(amounts []int64) { d.addLeavers(amounts, leavers) })
				b.measured, b.inVain = true, 0
				b.query.Ask(&b.sieve, c.Asks)
			}
		}
	}
}

func (d *Draft) addLeavers(amounts []int64, leavers func(*problem.Class) []int32) {
	width := len(d.Resources)
	for _, c := range d.Classes {
		for _, rank := range leavers(c) {
			bound := amounts[int(d.Node(rank))*width:][:width]
			for r, amount := range c.Request {
				bound[r] += amount
			}
		}
	}
	for node := range int32(len(d.Nodes)) {
		if bound := amounts[int(node)*width:][:width]; bound[problem.PodSlots] > 0 {
			for r, free := range d.Room(node) {
				bound[r] += free
			}
		}
	}
}

// renew notes the bound that a look at a node for a class has found.
func (b *bounds) renew(c *problem.Class, node int32, bound []int64) {
	if slices.ContainsFunc(c.Asks, func(ask problem.Ask) bool { return bound[ask.Resource] < ask.Amount }) {
		b.inVain++
	}
	if b.measured {
		b.sieve.Set(node, bound)
	}
}
