package engine

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/reserve"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/waitlist"
)

// This file reserves room for the parked pods, so that a round need not carry them along for that.

// owed is the room that the parked pods are owed as the cluster stands, before any batch. It is kept
// until an event could change it.
type owed struct {
	found *reserve.Reservations // nil if it is not known

	// It follows from these.
	version cluster.Version
	second  int64
	heads   []*cluster.Pod
	// Of the heads up to the last owner, those that have been overtaken are the owners, and the others passed.
	owners, overtakers, passed []*cluster.Pod
}

// findOwed brings that up to date. The caller holds the lock.
func (r *round) findOwed() error {
	if !r.ending || r.waiting.Parked() == 0 && r.sifting == nil {
		r.owed = owed{}
		return nil
	}
	o, heads := &r.owed, r.waiting.Heads(r.sifting)
	if !o.holds(r.state, r.now.Unix()) {
		*o = owed{version: r.state.Version(), second: r.now.Unix()}
	}
	owners := o.owners
	if !slices.Equal(heads, o.heads) {
		o.sort(r.ctx, r.state, heads)
	}
	if o.found != nil && slices.Equal(owners, o.owners) && r.ctx.Err() == nil {
		return nil
	}
	o.found = nil
	found := &reserve.Reservations{}
	if len(o.owners) > 0 {
		p, err := problem.Compile(r.ctx, r.state, queue.New(slices.Clone(o.owners)), problem.Options{Departures: true})
		if err != nil {
			return err
		}
		found = reserve.Find(r.ctx, r.state, &solve.Begin(r.ctx, p).Outcome, r.now, &r.outlooks)
	}
	if r.ctx.Err() == nil {
		o.found = found
	}
	return r.ctx.Err()
}

// sort finds the owners among some heads. What is known of the last heads still holds.
func (o *owed) sort(ctx context.Context, state *cluster.State, heads []*cluster.Pod) {
	known := make(map[*cluster.Pod]*cluster.Pod, len(o.owners)+len(o.passed))
	for i, pod := range o.owners {
		known[pod] = o.overtakers[i]
	}
	for _, pod := range o.passed {
		known[pod] = nil
	}
	o.heads, o.owners, o.overtakers, o.passed = heads, nil, nil, nil
	for i := 0; i < len(heads) && len(o.owners) < reserve.MaxFutures && ctx.Err() == nil; i++ {
		other, seen := known[heads[i]]
		if !seen {
			other = queue.Overtaker(state, heads[i])
		}
		if other != nil {
			o.owners, o.overtakers = append(o.owners, heads[i]), append(o.overtakers, other)
		} else {
			o.passed = append(o.passed, heads[i])
		}
	}
}

// holds follows the events, and reports whether none of them bears on what is owed.
func (o *owed) holds(state *cluster.State, second int64) bool {
	news := state.Follow(&o.version)
	if o.found == nil || news.Lost || news.Objects || second != o.second {
		return false
	}
	return !slices.ContainsFunc(news.Pods, func(change cluster.Change) bool { return !o.withstands(state, change) })
}

func (o *owed) withstands(state *cluster.State, change cluster.Change) bool {
	if change.Phase != cluster.Bound {
		return true
	}
	relates := func(owner *cluster.Pod) bool { return waitlist.Relates(state, owner, change.Pod) }
	if slices.Contains(o.overtakers, change.Pod) || slices.ContainsFunc(o.owners, relates) {
		return false
	}
	node := state.Table().NodeOf(change.Pod)
	overtakes := func(pod *cluster.Pod) bool {
		return queue.Overtakes(change.Pod, pod) && state.Suits(pod.Shape)(int(node))
	}
	return node < 0 || (!change.Ends || !slices.ContainsFunc(o.passed, overtakes)) && o.found.Unmoved(node)
}

// honourOwed returns an outcome that leaves the parked pods their room, or nil if every pod must be
// planned together: one that is not hopeless is owed room too, or a gang is in the way.
func (r *round) honourOwed(first *solve.Outcome) *solve.Outcome {
	found := r.owed.found.Against(first)
	kept := r.sifting.Kept()
	waiting := slices.DeleteFunc(firstWaiting(first), func(pod *cluster.Pod) bool { return kept[pod] })
	if !found.Broken && (len(waiting) == 0 || !r.ending) {
		r.reservations = found.List
		return first
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	overtaken := func(pod *cluster.Pod) bool { return queue.Overtaken(r.state, pod) }
	if slices.ContainsFunc(waiting, overtaken) || found.Broken && (len(first.Gangs) > 0 || r.state.Version() != r.version) {
		return nil
	}
	return r.reserve(r.state, first, found)
}

// firstWaiting returns the first pod of each class that is left waiting.
func firstWaiting(o *solve.Outcome) (pods []*cluster.Pod) {
	for _, c := range o.Classes {
		if o.Left(c) > 0 {
			pods = append(pods, o.Pods[o.Next(c)].Pod)
		}
	}
	return pods
}
