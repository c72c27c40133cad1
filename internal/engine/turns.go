package engine

import (
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/reserve"
	"github.com/flowsched/flowsched/internal/solve"
)

// This file has the two reasons for which a whole batch is planned again: a share that was given
// to pods without room, and room that is owed to pods that have been overtaken.

// idleRounds bounds how often it is for the first. The manual promises this number.
const idleRounds = 3

// review returns an outcome, or a better one, and notes its reservations.
func (r *round) review(o *solve.Outcome) (*solve.Outcome, error) {
	for round := 0; ; round++ {
		found := &reserve.Reservations{}
		if r.contested != nil {
			found = reserve.Find(r.ctx, r.contested, o, r.now, &r.outlooks)
		}
		var idle []*cluster.Pod
		if o.Account != nil && round < idleRounds && r.ctx.Err() == nil {
			idle = o.Queue.Idle(o.Account, o.Waits, append(o.Account.Reservations(), found.List...))
		}
		if len(idle) == 0 {
			return r.reserve(r.contested, o, found), nil
		}
		if r.idle == nil {
			r.idle = map[*cluster.Pod]bool{}
		}
		for _, pod := range idle {
			r.idle[pod] = true
		}
		var err error
		r.options.Holds = nil
		o, err = r.solve()
		if err != nil {
			return nil, err
		}
	}
}

// reserve plans the batch again if an outcome has given away some room that is reserved.
func (r *round) reserve(state *cluster.State, first *solve.Outcome, found *reserve.Reservations) *solve.Outcome {
	if !found.Broken {
		r.reservations = found.List
		return first
	}
	options := r.options
	options.Closures, options.Scratch = found.Closures, nil
	p, err := problem.Compile(r.ctx, state, first.Queue.Keeping(found.Keepers), options)
	if err != nil { // the context has ended, and the first outcome is valid
		return first
	}
	r.reservations = found.List
	second := solve.Solve(r.ctx, p, solve.Options{Policy: r.config.Policy})
	// A pod that only a reservation keeps out is not one that cannot fit.
	for _, c := range p.Classes {
		second.Infeasible[c.ID] = len(c.Pods) == 0 || first.Infeasible[first.Pods[c.Pods[0]].Class.ID]
	}
	return second
}
