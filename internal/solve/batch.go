package solve

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/improve/repair"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
)

// batch is what the attempts at one set of classes share.
type batch struct {
	Options
	classes     []*problem.Class // by tier, then from large to small
	position    []int32          // by class: in those
	groups      *problem.Groups
	mix         *pack.Mix
	commitments []commitment // in queue order
	// exact is set if packing and repair have nothing to add: the pods are independent and
	// of one size, for which the flow is optimal, or they are all alike.
	exact bool
}

// commitment is a gang, a part that it could do without, or a nominated pod. Once placed it
// cannot give way to an earlier pod, so the pods before it in the queue must have had their turn.
type commitment struct {
	turn    int32
	gang    *problem.Gang
	part    *problem.Part // of the gang
	nominee *problem.Class
}

// withPods returns the classes that have pods to place, less those outside gangs that are infeasible
// or on standby.
func withPods(classes []*problem.Class, infeasible []bool) []*problem.Class {
	return slices.DeleteFunc(slices.Clone(classes), func(c *problem.Class) bool {
		return len(c.Pods) == 0 || (c.Standby || infeasible != nil && infeasible[c.ID]) && c.Gang == nil
	})
}

// newBatch may return nil if the context ends.
func (s *Solver) newBatch(ctx context.Context, l *ledger.Ledger, classes []*problem.Class) *batch {
	groups := l.Group(ctx, classes)
	if groups == nil {
		return nil
	}
	b := &batch{Options: s.Options, classes: classes, groups: groups, mix: pack.NewMix(l, classes, len(l.Gangs) > 0)}
	b.mix.Outlook = s.outlook
	for _, c := range classes {
		if c.Nominated >= 0 && c.Gang == nil {
			turn, _ := l.Queue.Span(c.Tier)
			b.commitments = append(b.commitments, commitment{turn: turn, nominee: c})
		}
	}
	for _, g := range l.Gangs {
		b.commitments = append(b.commitments, commitment{turn: g.Turn, gang: g})
		for _, part := range g.Parts {
			if part.Need() > 0 && len(g.Members) > g.Need { // it queues where its first member does
				b.commitments = append(b.commitments, commitment{turn: max(g.Turn, slices.Min(part.Ranks)), gang: g, part: part})
			}
		}
	}
	slices.SortStableFunc(b.commitments, func(x, y commitment) int { return cmp.Compare(x.turn, y.turn) })
	b.mix.Sort(b.classes)
	b.position = make([]int32, len(l.Classes))
	for i, c := range b.classes {
		b.position[c.ID] = int32(i)
	}
	oneSize := !slices.ContainsFunc(classes, func(c *problem.Class) bool { return !c.Plain() || !slices.Equal(c.Request, classes[0].Request) })
	b.exact = len(b.commitments) == 0 && !b.NoFlow && (oneSize || len(classes) == 1 && !repair.Helps(classes[0]))
	return b
}

// sort puts some of the classes in their order.
func (b *batch) sort(classes []*problem.Class) {
	positions := make([]int32, len(classes))
	for i, c := range classes {
		positions[i] = b.position[c.ID]
	}
	slices.Sort(positions)
	for i, at := range positions {
		classes[i] = b.classes[at]
	}
}
