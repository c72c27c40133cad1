package flowsched

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/forecast"
)

// This file plays the scheduler. The pods that a forecast makes for one set are
// alike, and plans are maximal, so once one of them stays pending the others would
// too. They are withheld until room is freed, which keeps a rollout that moves one pod
// at a time behind a long queue from planning that queue at every step.

// worthPlanning reports whether a plan might place anything.
func (p *rolloutPlay) worthPlanning() bool {
	if p.onNode[""]+p.rivals == 0 {
		return false
	}
	return !p.planned || slices.ContainsFunc(p.sets, func(set *playedSet) bool {
		return set.window == 0 && slices.ContainsFunc(set.replicas, func(r *forecast.Replica) bool { return r.Withheld })
	})
}

// schedule plays one round.
func (p *rolloutPlay) schedule(ctx context.Context, step *RolloutStep) error {
	for _, set := range p.sets {
		p.offer(set)
	}
	plan, err := p.scheduler.Plan(ctx)
	if err != nil {
		return err
	}
	if err := p.carryOut(plan); err != nil {
		return err
	}
	p.pending, p.planned = plan.Pending, true
	step.Evicted = append(step.Evicted, plan.Evictions...)
	for _, e := range plan.Evictions {
		if r := p.replicas[forecastKey(e.PodRef)]; r != nil {
			r.set.replicas = slices.DeleteFunc(r.set.replicas, func(other *forecast.Replica) bool { return other == r.Replica })
			p.leave(r.Replica)
		}
	}
	placed := map[*playedSet]int{}
	for _, placement := range plan.Placements {
		if r := p.replicas[forecastKey(placement.PodRef)]; r != nil {
			p.place(r, placement.Node)
			placed[r.set]++
			step.Placed = append(step.Placed, placement)
		} else {
			p.rivals--
			step.Others = append(step.Others, placement)
		}
	}
	for _, set := range p.sets {
		set.window = 0
		if i := slices.IndexFunc(set.replicas, turnedDown); i >= 0 {
			if _, inGang := gang.KeyOf(set.replicas[i].Pod); !inGang {
				set.window = max(placed[set], 1) + 1 // as many again, and one to show that no more fit
			}
		}
	}
	return nil
}

func turnedDown(r *forecast.Replica) bool { return r.Made && r.Node == "" && !r.Withheld }

// offer leaves the scheduler with as many of a set's pending pods as its window allows.
func (p *rolloutPlay) offer(set *playedSet) {
	offered := 0
	for _, r := range set.replicas {
		if !r.Made || r.Node != "" {
			continue
		}
		offered++
		withhold := set.window > 0 && offered > set.window
		if withhold && !r.Withheld {
			p.delete(r.Pod)
		} else if !withhold && r.Withheld {
			p.upsert(r.Pod)
		}
		r.Withheld = withhold
	}
}

// carryOut binds a plan. Assume would check every placement again, at nearly the
// price of the plan, so it is kept for plans that do more than bind replicas.
func (p *rolloutPlay) carryOut(plan *Plan) error {
	recordMoves(p.moved, plan)
	if len(plan.Evictions) > 0 || slices.ContainsFunc(plan.Placements, func(placement Placement) bool {
		return len(placement.Claims) > 0 || p.replicas[forecastKey(placement.PodRef)] == nil
	}) {
		return p.scheduler.Assume(plan)
	}
	for _, placement := range plan.Placements {
		bound := *p.replicas[forecastKey(placement.PodRef)].Pod
		bound.Spec.NodeName = placement.Node
		p.upsert(&bound)
	}
	return nil
}
