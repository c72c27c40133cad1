package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// Replay lifts the pods, given in binding order, and binds them again one by one after
// all the evictions. It returns the first that does not fit, or -1. All end up in their seats,
// unless the context ends.
func (l *Ledger) Replay(ctx context.Context, order []int32) (misfit int32) {
	return l.replay(ctx, order, func(int32) bool { return true })
}

// replay is Replay for some of the placed pods, of which only some are judged.
func (l *Ledger) replay(ctx context.Context, order []int32, judged func(rank int32) bool) (misfit int32) {
	const contextEvery = 1024
	misfit = -1
	for i, rank := range slices.Backward(order) {
		if i%contextEvery == 0 && ctx.Err() != nil {
			return -1
		}
		l.lift(rank)
	}
	for i, rank := range order {
		if i%contextEvery == 0 && ctx.Err() != nil {
			return -1
		}
		c, s := l.Pods[rank].Class, l.seats[rank]
		fits := l.fitsButForNeeds(c, s.node)
		for i, need := range c.Needs {
			fits = fits && l.states[need.Rule].Confirms((*s.grants)[i], s.node)
		}
		if !fits && misfit < 0 && judged(rank) {
			misfit = rank
		}
		l.put(rank, s)
	}
	return misfit
}

// Stands reports whether some placed pods still fit in their turns. It replays only them and the pods whose
// turns matter to them, so their needs must all be local. It reorders the list.
func (l *Ledger) Stands(ranks []int32) bool {
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	order, seen := slices.Clone(ranks), map[int32]bool{}
	for _, rank := range ranks {
		c, node := l.Pods[rank].Class, l.Node(rank)
		for _, r := range c.Rules {
			if r.Kind != problem.Apart && !seen[r.Counter] { // which holds in any order if it holds at the end
				seen[r.Counter], order = true, l.AppendPlaced(order, l.Counters[r.Counter].Adders)
			}
		}
		if c.Stateful() || len(l.NomineesOn(node)) > 0 {
			order = l.AppendPlaced(append(order, l.On(node)...), l.NomineesOn(node))
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(l.seats[a].turn, l.seats[b].turn) })
	return l.replay(context.Background(), slices.Compact(order), func(rank int32) bool {
		_, judged := slices.BinarySearch(ranks, rank)
		return judged
	}) < 0
}

// AppendPlaced appends the placed pods of some classes.
func (l *Ledger) AppendPlaced(ranks []int32, classes []*problem.Class) []int32 {
	for _, c := range classes {
		ranks = append(ranks, c.Pods[:l.placed[c.ID]]...)
	}
	return ranks
}
