package engine

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/solve"
)

// admissionRounds bounds how often a batch is planned again because pods that the
// caller admitted found no room while others were refused. The manual promises this number.
const admissionRounds = 4

// solveAdmitted plans the pods that the caller's check admits. So that a pod without room does
// not use up a quota, those go to the back of the line and the batch is planned again.
func (r *round) solveAdmitted() (*solve.Outcome, error) {
	options := &r.options
	options.Evictions = r.config.Preempt
	r.mu.Lock()
	state := r.state.Fork() // which is read again as the verdicts change
	r.version, r.order = r.state.Version(), r.enqueue(r.state.Pending())
	r.outlooks.Follow(r.state, r.now)
	r.watchForOvertaken()
	r.mu.Unlock()
	if err := r.allowFor(len(r.order.Pods)); err != nil {
		return nil, err
	}
	ctx := r.ctx
	p, err := problem.Compile(ctx, state, r.order, *options)
	if err != nil {
		return nil, err
	}
	units := solve.Units(p)
	demote := func(idle func(rank int32) bool) (moved bool) {
		var front, back []solve.Unit
		for _, u := range units {
			if slices.ContainsFunc(u.Ranks, idle) {
				back = append(back, u)
			} else {
				front, moved = append(front, u), moved || len(back) > 0 && p.Pods[u.Ranks[0]].Hold != nil
			}
		}
		units = slices.Concat(front, back)
		return moved
	}
	if p.Running == nil {
		infeasible := solve.Screen(ctx, room.New(ledger.New(p)))
		idle := func(rank int32) bool { return infeasible[p.Pods[rank].Class.ID] }
		units = slices.DeleteFunc(units, func(u solve.Unit) bool { return u.Gang == nil && idle(u.Ranks[0]) })
		demote(idle)
	}
	for round := 1; ; round++ {
		options.Holds = ask(ctx, p, units, r.config.Hooks.Admit())
		if round > 1 || slices.ContainsFunc(options.Holds, func(h *model.Hold) bool { return h != nil }) {
			p, err = problem.Compile(ctx, state, p.Queue, *options)
		}
		if err != nil {
			return nil, err
		}
		outcome := solve.Solve(ctx, p, solve.Options{Policy: r.config.Policy})
		again := demote(func(rank int32) bool { return p.Pods[rank].Hold == nil && !outcome.IsPlaced(rank) })
		if round == admissionRounds || ctx.Err() != nil || !again {
			return outcome, nil
		}
	}
}

// ask returns, by rank, the holds of the pods that admit refuses. The spare members of a gang are
// asked about only after its minimum was admitted.
func ask(ctx context.Context, p *problem.Problem, units []solve.Unit, admit func([]*v1.Pod) error) []*model.Hold {
	holds, verdicts, early := make([]*model.Hold, len(p.Pods)), map[*problem.Gang]*model.Hold{}, map[*problem.Gang][]solve.Unit{}
	var decide func(u solve.Unit)
	decide = func(u solve.Unit) {
		hold, decided := verdicts[u.Gang]
		if u.Gang != nil && u.Gang.Need > 0 && !u.Minimum && !decided {
			early[u.Gang] = append(early[u.Gang], u)
			return
		}
		if hold == nil && ctx.Err() == nil {
			pods := make([]*v1.Pod, len(u.Ranks))
			for i, rank := range u.Ranks {
				pods[i] = p.Pods[rank].Object
			}
			if err := admit(pods); err != nil {
				hold = &model.Hold{Reason: model.NotAdmitted, Message: err.Error()}
			}
		}
		for _, rank := range u.Ranks {
			holds[rank] = hold
		}
		if u.Minimum {
			verdicts[u.Gang] = hold
			for _, spare := range early[u.Gang] {
				decide(spare)
			}
		}
	}
	for _, u := range units {
		decide(u)
	}
	return holds
}
