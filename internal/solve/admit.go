package solve

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// admissionRounds bounds how often a batch is planned again because pods that the
// caller admitted found no room while others were refused.
const admissionRounds = 4

// unit is what the caller admits at once: one pod, or the minimum of a gang or of
// one more of its parts.
type unit struct {
	ranks   []int32
	gang    *problem.Gang // that it is the minimum, or a spare member, of
	minimum bool
}

// solveAdmitted plans the pods that the caller's check admits. So that a pod without
// room does not use up a quota, those go to the back of the line and the batch is
// planned again.
func solveAdmitted(ctx context.Context, p *problem.Problem, options Options) *Outcome {
	units := admissionUnits(p)
	demote := func(idle func(rank int32) bool) (moved bool) {
		var front, back []unit
		for _, u := range units {
			if slices.ContainsFunc(u.ranks, idle) {
				back = append(back, u)
			} else {
				front, moved = append(front, u), moved || len(back) > 0 && p.Pods[u.ranks[0]].Hold != nil
			}
		}
		units = slices.Concat(front, back)
		return moved
	}
	if p.Running == nil {
		hopeless := screen(ctx, ledger.New(p))
		idle := func(rank int32) bool { return hopeless[p.Pods[rank].Class.ID] }
		units = slices.DeleteFunc(units, func(u unit) bool { return u.gang == nil && idle(u.ranks[0]) })
		demote(idle)
	}
	for round := 1; ; round++ {
		ask(ctx, p, units, options.Admit())
		outcome := solve(ctx, p, options)
		unplaced := func(rank int32) bool { return p.Pods[rank].Hold == nil && !outcome.IsPlaced(rank) }
		if round == admissionRounds || ctx.Err() != nil || !demote(unplaced) {
			return outcome
		}
	}
}

func admissionUnits(p *problem.Problem) (units []unit) {
	var minimums []unit
	first := map[*problem.Class]int32{}
	for _, g := range p.Gangs {
		u := unit{gang: g, minimum: true}
		for _, role := range joint.ForGang(p, g).Roles {
			first[role.Class], u.ranks = role.First, append(u.ranks, role.Class.Pods[:role.First]...)
		}
		if len(u.ranks) > 0 {
			minimums = append(minimums, u)
		}
	}
	parts := sparePartUnits(p, first)
	for rank := range len(p.Pods) + 1 {
		for ; len(minimums) > 0 && int(minimums[0].gang.Turn) <= rank; minimums = minimums[1:] {
			units = append(units, minimums[0])
		}
		if u, ok := parts[int32(rank)]; ok {
			units = append(units, u)
		} else if rank < len(p.Pods) {
			if pod := &p.Pods[rank]; pod.Hold == nil && pod.Index >= first[pod.Class] {
				units = append(units, unit{ranks: []int32{int32(rank)}, gang: pod.Class.Gang})
			}
		}
	}
	return units
}

// sparePartUnits returns, by the rank of its first pod, the minimum of each part that is not
// among its gang's first members. It counts those pods in first.
func sparePartUnits(p *problem.Problem, first map[*problem.Class]int32) map[int32]unit {
	units := map[int32]unit{}
	for _, g := range p.Gangs {
		for _, part := range g.Parts {
			ranks := joint.FirstOf(p, part)
			if len(ranks) == 0 || first[p.Pods[ranks[0]].Class] > 0 {
				continue
			}
			units[slices.Min(ranks)] = unit{ranks: ranks, gang: g}
			for _, rank := range ranks {
				first[p.Pods[rank].Class]++
			}
		}
	}
	return units
}

// ask holds the pods that admit refuses. The spare members of a gang are asked about
// only after its minimum was admitted.
func ask(ctx context.Context, p *problem.Problem, units []unit, admit func([]*v1.Pod) error) {
	verdicts, early := map[*problem.Gang]*problem.Hold{}, map[*problem.Gang][]unit{}
	var decide func(u unit)
	decide = func(u unit) {
		hold, decided := verdicts[u.gang]
		if u.gang != nil && u.gang.Need > 0 && !u.minimum && !decided {
			early[u.gang] = append(early[u.gang], u)
			return
		}
		if ctx.Err() != nil {
			hold = &problem.Hold{Reason: model.OutOfTime, Message: ctx.Err().Error()}
		} else if hold == nil {
			pods := make([]*v1.Pod, len(u.ranks))
			for i, rank := range u.ranks {
				pods[i] = p.Pods[rank].Object
			}
			if err := admit(pods); err != nil {
				hold = &problem.Hold{Reason: model.NotAdmitted, Message: err.Error()}
			}
		}
		for _, rank := range u.ranks {
			p.Pods[rank].Hold = hold
		}
		if u.minimum {
			verdicts[u.gang] = hold
			for _, spare := range early[u.gang] {
				decide(spare)
			}
		}
	}
	for _, u := range units {
		decide(u)
	}
	p.Enrol()
}
