// Package repair improves a plan in the making by changing its own placements: it
// makes room for pods that wait, restores fairness, and serves preferences that tight
// packing ignored.
package repair

import (
	"cmp"
	"context"

	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Bench is what the repairs work with. Each leaves the ledger valid, and stops early
// if the context ends.
type Bench struct {
	Ctx    context.Context
	Ledger *ledger.Ledger
	Groups *problem.Groups
	Mix    *pack.Mix
	Picker *pack.Picker
	Placer *joint.Placer
	// Want is, by class, how many of its pods should be placed by now.
	Want []int32
}

// Short returns how many more pods of the class are wanted.
func (b *Bench) Short(c *problem.Class) int32 { return max(b.Want[c.ID]-b.Ledger.Placed(c), 0) }

// Waiting returns those of the classes that are short.
func (b *Bench) Waiting(classes []*problem.Class) (waiting []*problem.Class) {
	for _, c := range classes {
		if b.Short(c) > 0 {
			waiting = append(waiting, c)
		}
	}
	return waiting
}

// QueueOrder compares classes that are short by their next pods.
func (b *Bench) QueueOrder(x, y *problem.Class) int {
	return cmp.Compare(b.Ledger.Next(x), b.Ledger.Next(y))
}

// Sweep places what fits of the classes, in the order given, until nothing more does.
func (b *Bench) Sweep(classes []*problem.Class, stage ledger.Stage) {
	for again, first := true, true; again; first = false {
		again = false
		for _, c := range classes {
			// Only a pod that waits on other pods can gain from a second try.
			if short := b.Short(c); short > 0 && (first || c.Ordered || b.Ledger.Reserved != nil) {
				again = b.Picker.Fill(c, short, nil, stage) > 0 && c.Ordered || again
			}
		}
	}
}

// open returns the nodes where moving or dropping pods might make room for the class. The
// pods that may leave hold no volume that it could take.
func (b *Bench) open(c *problem.Class) labels.Bitset {
	supplied := b.Ledger.Supplied(c)
	if supplied == nil {
		return c.Nodes.Allowed
	}
	nodes := supplied.Clone()
	nodes.And(c.Nodes.Allowed)
	return nodes
}

// mayMove reports whether a placed pod's mobility and node rules let it go to a node.
func (b *Bench) mayMove(c *problem.Class, from, to int32) bool {
	if c.Mobility == problem.Anywhere {
		return c.Nodes.Allowed.Has(int(to))
	}
	return c.Mobility == problem.WithinGroup && b.Groups.Of[from] == b.Groups.Of[to]
}
