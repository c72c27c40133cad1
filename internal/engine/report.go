package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/solve"
)

// Sink takes the placements of a plan.
type Sink interface {
	// Reserve makes room for so many.
	Reserve(placements int)
	// Put takes one by its position. It may be called concurrently.
	Put(i int, placement model.Placement)
}

// ownList is the sink of a plan that keeps its placements.
type ownList []model.Placement

func (l *ownList) Reserve(placements int)               { *l = make(ownList, placements) }
func (l *ownList) Put(i int, placement model.Placement) { (*l)[i] = placement }

// pour gives a sink so many placements, or fewer if the context ends.
func pour(ctx context.Context, sink Sink, n int, placement func(i int) model.Placement) {
	sink.Reserve(n)
	parallel.Ranges(ctx, n, parallel.Light, func(from, to int) {
		for i := from; i < to; i++ {
			sink.Put(i, placement(i))
		}
	})
}

// report writes an outcome out as a plan, with the placements in it unless there is a sink. It replays those in
// order first: a fault of ours must cost the caller a plan, and never give them a wrong one. The outcome
// is of work that had the second context, which may end before the caller's.
func report(caller, ctx context.Context, o *solve.Outcome, sink Sink, listing Listing) (*Plan, error) {
	if o.Fault != nil {
		return nil, fmt.Errorf("internal error: routing: %w", o.Fault)
	}
	patience, release := patienceFor(caller, len(o.Pods))
	defer release()
	order := o.Order()
	rank := o.Replay(patience, order)
	if rank >= 0 {
		return nil, fmt.Errorf("internal error: pod %v does not fit node %q in binding order", o.Pods[rank].Key, o.Nodes[o.Node(rank)].Name)
	} else if patience.Err() != nil {
		return abandoned(), caller.Err()
	}
	plan := &Plan{
		Evictions: evictions(o.Ledger), Gangs: gangResults(o), Warnings: o.Warnings, Listing: listing,
		Stats: Stats{
			Nodes: len(o.Nodes), Classes: len(o.Classes), FlowSolves: o.Solves, FlowArcs: o.Arcs, Repacked: o.Repacked,
			PlacedByFlow: o.Credit.Flow, PlacedByGreedy: o.Credit.Greedy, PlacedAsGang: o.Credit.Gangs,
			PlacedByRepair: o.Credit.Repair, PlacedByPreemption: o.Credit.Preemption,
		},
	}
	if o.Account != nil {
		plan.Queues, plan.Reservations = o.Account.Results(), o.Account.Reservations()
	}
	if sink == nil {
		sink = (*ownList)(&plan.Placements)
	}
	pour(patience, sink, len(order), func(i int) model.Placement { return placementOf(o, order[i]) })
	if patience.Err() == nil && listing == Listed {
		plan.Pending = pending(ctx, o, len(o.Pods)-len(order))
	}
	if patience.Err() != nil {
		return abandoned(), caller.Err()
	}
	return plan, ctx.Err()
}

func placementOf(o *solve.Outcome, rank int32) model.Placement {
	pod := &o.Pods[rank]
	placement := model.Placement{Ref: pod.Ref(), Node: o.Nodes[o.Node(rank)].Name, Bindings: o.Bindings(pod.Pod, rank)}
	if g := pod.Class.Gang; g != nil {
		placement.Gang = g.Key.Name
	}
	return placement
}

// unstarted is the plan of a call that ended before anything was placed.
func unstarted(order *queue.Order, err error) *Plan {
	plan, why := &Plan{Pending: make([]Pending, 0, len(order.Pods))}, because(model.OutOfTime, err.Error())
	for _, pod := range order.Pods {
		if pod.Phase != cluster.Foreign {
			plan.Pending = append(plan.Pending, Pending{Ref: new(pod.Ref()), Why: why})
		}
	}
	return plan
}

func because(reason model.Reason, message string) *Why {
	return &Why{Reason: reason, Explanation: &explain.Explanation{Message: message}}
}

// pending explains the pods that are not placed, once for each class.
func pending(ctx context.Context, o *solve.Outcome, count int) []Pending {
	all, byClass := make([]Pending, 0, count), make([]*Why, len(o.Classes))
	type noted struct {
		*Why
		*cluster.Ticket
	}
	withNote := map[noted]*Why{}
	outOfTime := sync.OnceValue(func() *Why { return because(model.OutOfTime, ctx.Err().Error()) })
	for rank := range o.Pods {
		switch pod := &o.Pods[rank]; {
		case o.IsPlaced(int32(rank)):
		case pod.Phase == cluster.Foreign:
		case pod.Hold != nil:
			all = append(all, Pending{Ref: new(pod.Ref()), Why: because(pod.Hold.Reason, pod.Hold.Message)})
		default:
			if byClass[pod.Class.ID] == nil {
				byClass[pod.Class.ID] = explainClass(ctx, o, pod.Class, outOfTime)
			}
			why := byClass[pod.Class.ID]
			if key := (noted{why, pod.Ticket}); o.Account != nil && why.Reason != model.OverQuota && why.Reason != model.OutOfTime {
				if withNote[key] == nil {
					withNote[key] = annotate(why, o.Account.Note(pod.Pod))
				}
				why = withNote[key]
			}
			all = append(all, Pending{Ref: new(pod.Ref()), Why: why})
		}
	}
	return all
}

func annotate(why *Why, note string) *Why {
	if note == "" {
		return why
	}
	explanation := *why.Explanation
	explanation.Message += note
	return &Why{Reason: why.Reason, Explanation: &explanation}
}

func explainClass(ctx context.Context, o *solve.Outcome, c *problem.Class, outOfTime func() *Why) *Why {
	switch refusal := cmp.Or(o.Refused.Gangs[c.Gang], o.Refused.Parts[c.Part]); {
	case o.OverLimit[c] != "":
		return because(model.OverQuota, o.OverLimit[c])
	case refusal != nil:
		return &Why{Reason: model.GangDoesNotFit, Explanation: refusal}
	case ctx.Err() != nil:
		return outOfTime()
	case o.Infeasible[c.ID] && o.Placed(c) == 0:
		return &Why{Reason: model.CannotFit, Explanation: explain.Class(o.Index, c, nil)}
	}
	return &Why{Reason: model.NoRoom, Explanation: explain.Class(o.Index, c, nil)}
}

// evictions lists the victims, the least important first.
func evictions(l *ledger.Ledger) []model.Eviction {
	victims := l.Victims()
	queue.Sort(victims)
	all := make([]model.Eviction, 0, len(victims))
	for _, victim := range slices.Backward(victims) {
		// Name the pod that ended up with the room, if that is plain to see.
		class := l.Heir(victim)
		heir := class.Pods[0]
		if node := l.NodeOf(victim); node >= 0 {
			on := l.On(node)
			if j := slices.IndexFunc(on, func(rank int32) bool { return l.Pods[rank].Class == class }); j >= 0 {
				heir = on[j]
			} else if len(on) > 0 && !l.IsPlaced(heir) {
				heir = slices.Min(on)
			}
		}
		reclaimed := l.Account != nil && l.Account.Reclaims(class.First, victim)
		all = append(all, model.Eviction{Ref: victim.Ref(), Node: victim.Node, For: l.Pods[heir].Ref(), Reclaimed: reclaimed})
	}
	return all
}

func gangResults(o *solve.Outcome) (results []GangResult) {
	for _, g := range o.Gangs {
		result := GangResult{Namespace: g.Key.Namespace, Name: g.Key.Name, Minimum: g.Minimum, Running: g.Counted}
		for _, c := range g.Classes {
			result.Placed += int(o.Placed(c))
		}
		result.Pending = len(g.Members) - result.Placed
		if o.Refused.Gangs[g] != nil {
			result.Message = o.Refused.Gangs[g].Message
		}
		results = append(results, result)
	}
	return results
}
