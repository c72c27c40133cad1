// Package repair improves a plan in the making by changing its own placements: it
// makes room for pods that wait, restores fairness, and serves preferences that tight
// packing ignored.
package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Draft is a plan in the making, with what the repairs work with. Each leaves the ledger valid,
// and stops early if the context ends.
type Draft struct {
	*room.Index
	Ctx    context.Context
	Groups *problem.Groups
	Mix    *pack.Mix
	Picker *pack.Picker
	Placer *joint.Placer
	// Want is, by class, how many of its pods should be placed by now.
	Want []int32

	movables []movable // by class; made on first use
	classOf  []int32   // by rank
	splits   bool      // some class takes parts of the things that a rule counts

	// These are scratch, kept from one repair to the next. The bounds are without the pods that could move, and
	// without those that the pod being served has a claim on: all later ones, or only those of later tiers.
	withoutMovers, withoutLater, withoutLower bounds

	short   []*problem.Class
	targets []int32 // the nodes that room is gathered on
	home    []int32 // by class, in an evacuation: where to look first for a new node; -1 once there is none
}

// Short returns how many more pods of the class are wanted.
func (d *Draft) Short(c *problem.Class) int32 { return max(d.Want[c.ID]-d.Placed(c), 0) }

// Waiting returns those of the classes that are short.
func (d *Draft) Waiting(classes []*problem.Class) []*problem.Class {
	d.short = d.short[:0]
	for _, c := range classes {
		if d.Short(c) > 0 {
			d.short = append(d.short, c)
		}
	}
	return slices.Clone(d.short)
}

// QueueOrder compares classes that are short by their next pods.
func (d *Draft) QueueOrder(x, y *problem.Class) int {
	return cmp.Compare(d.Next(x), d.Next(y))
}

// Sweep places what fits of the classes, in the order given, until nothing more does. Each
// round but the last places a pod.
func (d *Draft) Sweep(classes []*problem.Class) {
	for again, first := true, true; again; first = false {
		again = false
		for _, c := range classes {
			// Only a pod that waits on other pods can gain from a second try.
			if short := d.Short(c); short > 0 && (first || c.Ordered || d.Nominees != nil) {
				again = d.Picker.Fill(c, short, nil) > 0 && c.Ordered || again
			}
		}
	}
}

// open returns the nodes where moving or dropping pods might make room for the class. The
// pods that may leave hold nothing sequential that it could take.
func (d *Draft) open(c *problem.Class) labels.Bitset {
	supplied := d.Candidates(c)
	if supplied == nil {
		return c.Nodes.Allowed
	}
	nodes := supplied.Clone()
	nodes.And(c.Nodes.Allowed)
	return nodes
}

// mayMove reports whether a placed pod's mobility and node rules let it go to a node.
func (d *Draft) mayMove(mobility problem.Mobility, allowed labels.Bitset, from, to int32) bool {
	if mobility == problem.Anywhere {
		return allowed.Has(int(to))
	}
	return mobility == problem.WithinGroup && d.Groups.Of[from] == d.Groups.Of[to]
}

// Polish lifts each class and places it again with the picker, which brings a tightly
// packed plan back towards the policy and the preferences. The same pods stay placed.
func (d *Draft) Polish(classes []*problem.Class) {
	for _, c := range classes {
		if pods := d.Placed(c); pods > 0 && c.Liftable && d.Ctx.Err() == nil {
			d.Try(func() bool {
				d.Lift(c)
				return d.Picker.Fill(c, pods, nil) == pods
			})
		}
	}
}
