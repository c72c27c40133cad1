package repair

import (
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

const (
	// tidyRounds bounds the passes over the pods. More seat no more in BenchmarkStages.
	tidyRounds = 3
	// A move compares so many nodes with room, and must leave this much less of a thing over.
	tidyNodes, leastGain = 512, 1e-3
)

func splits(c *problem.Class) bool { return c.Has(func(t *rule.Traits) bool { return t.Splits }) }

// Tidy is for pods that take parts of things, such as devices. It moves each to where it leaves less
// of a thing over, so that the scraps come together, and seats the waiting pods that then fit.
func (d *Draft) Tidy(classes []*problem.Class) {
	movers := slices.DeleteFunc(slices.Clone(classes), func(c *problem.Class) bool { return c.Mobility != problem.Anywhere || !splits(c) })
	waiting := slices.DeleteFunc(d.Waiting(classes), func(c *problem.Class) bool { return !c.Stateful() })
	if len(movers) == 0 || len(waiting) == 0 {
		return
	}
	var query room.Query
	for round, moved := 0, true; moved && round < tidyRounds; round++ {
		moved = false
		for _, c := range slices.Backward(movers) {
			to, least := d.snuggest(&query, c, 0)
			for _, rank := range c.Pods[:d.Placed(c)] {
				if to >= 0 && d.Ctx.Err() == nil && d.OwnOffcut(rank) > least+leastGain && d.Move(rank, to) {
					to, least = d.snuggest(&query, c, to)
					moved = true
				}
			}
		}
	}
	slices.SortFunc(waiting, d.QueueOrder)
	d.Sweep(waiting)
}

// snuggest returns the node, from one on, where a pod of the class would leave the least over, or -1.
func (d *Draft) snuggest(query *room.Query, c *problem.Class, start int32) (best int32, least float32) {
	best, least, compared := -1, math.MaxFloat32, 0
	query.Ask(d.Sieve(), c.Asks)
	for node := range query.Among(c.Nodes.Allowed, start) {
		if offcut := d.Offcut(c, node); offcut < least && d.Fits(c, node) {
			best, least = node, offcut
		}
		compared++
		if compared == tidyNodes {
			break
		}
	}
	return best, least
}
