package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/volume"
)

// report writes an outcome out as a plan. It replays the placements in order
// first: a fault of ours must cost the caller a plan, and never give them a wrong one.
func report(ctx context.Context, o *solve.Outcome) (*Plan, error) {
	if o.Fault != nil {
		return nil, fmt.Errorf("internal error: routing: %w", o.Fault)
	}
	order := o.Order()
	if rank := o.Replay(order); rank >= 0 {
		return nil, fmt.Errorf("internal error: pod %v does not fit node %q in binding order", o.Pods[rank].Key, o.Nodes[o.Seat(rank).Node].Name)
	}
	plan := &Plan{
		Placements: make([]Placement, len(order)), Evictions: evictions(o.Ledger), Gangs: gangResults(o), Warnings: o.Warnings,
		Stats: Stats{Nodes: len(o.Nodes), Classes: len(o.Classes), FlowSolves: o.Solves, FlowArcs: o.Arcs, Repacked: o.Repacked},
	}
	placedBy := [ledger.Stages]*int{
		ledger.Flow: &plan.Stats.PlacedByFlow, ledger.Greedy: &plan.Stats.PlacedByGreedy, ledger.Gang: &plan.Stats.PlacedAsGang,
		ledger.Repair: &plan.Stats.PlacedByRepair, ledger.Preemption: &plan.Stats.PlacedByPreemption,
	}
	for i, rank := range order {
		seat := o.Seat(rank)
		plan.Placements[i] = Placement{o.Pods[rank].Ref(), o.Nodes[seat.Node].Name, claimsOf(o.Ledger, rank, o.Pods[rank].Pod)}
		*placedBy[seat.Stage]++
	}
	var err error
	plan.Pending, err = pending(ctx, o, len(o.Pods)-len(order))
	return plan, err
}

// claimsOf returns how the claims of a pod that has a seat are settled, by name.
func claimsOf(l *ledger.Ledger, seat int32, pod *cluster.Pod) []volume.Binding {
	claims := slices.Concat(l.Bindings(seat), l.Provisions(pod))
	slices.SortFunc(claims, func(a, b volume.Binding) int { return strings.Compare(a.Claim, b.Claim) })
	return slices.Compact(claims)
}

// unstarted is the plan of a call that ended before anything was placed.
func unstarted(pods []*cluster.Pod, err error) *Plan {
	plan, why := &Plan{Pending: make([]Pending, len(pods))}, because(model.OutOfTime, err.Error())
	for i, pod := range pods {
		plan.Pending[i] = Pending{pod.Ref(), why}
	}
	return plan
}

func because(reason, message string) *Why { return &Why{reason, explain.Explanation{Message: message}} }

// pending explains the pods that are not placed, once for each class.
func pending(ctx context.Context, o *solve.Outcome, count int) ([]Pending, error) {
	all, byClass := make([]Pending, 0, count), make([]*Why, len(o.Classes))
	for rank := range o.Pods {
		switch pod := &o.Pods[rank]; {
		case pod.Hold != nil:
			all = append(all, Pending{pod.Ref(), because(pod.Hold.Reason, pod.Hold.Message)})
		case !o.IsPlaced(int32(rank)):
			if byClass[pod.Class.ID] == nil {
				byClass[pod.Class.ID] = explainClass(ctx, o, pod.Class)
			}
			all = append(all, Pending{pod.Ref(), byClass[pod.Class.ID]})
		}
	}
	return all, ctx.Err()
}

func explainClass(ctx context.Context, o *solve.Outcome, c *problem.Class) *Why {
	switch refusal := cmp.Or(o.Refused[c.Gang], o.RefusedParts[c.Part]); {
	case refusal != nil:
		return &Why{model.GangDoesNotFit, *refusal}
	case ctx.Err() != nil:
		return because(model.OutOfTime, ctx.Err().Error())
	case o.Hopeless[c.ID] && o.Placed(c) == 0:
		return &Why{model.CannotFit, *explain.Class(o.Ledger, c, nil)}
	}
	return &Why{model.NoRoom, *explain.Class(o.Ledger, c, nil)}
}

func evictions(l *ledger.Ledger) []Eviction {
	list := slices.SortedFunc(slices.Values(l.Evictions()), func(a, b ledger.Eviction) int { return cluster.Compare(b.Pod, a.Pod) })
	all := make([]Eviction, len(list))
	for i, e := range list {
		// Name the pod that ended up with the room, if that is plain to see.
		heir := e.For.Pods[0]
		if node := l.NodeOf(e.Pod); node >= 0 {
			on := l.On(node)
			if j := slices.IndexFunc(on, func(rank int32) bool { return l.Pods[rank].Class == e.For }); j >= 0 {
				heir = on[j]
			} else if len(on) > 0 && !l.IsPlaced(heir) {
				heir = slices.Min(on)
			}
		}
		all[i] = Eviction{e.Pod.Ref(), e.Pod.Object.Spec.NodeName, l.Pods[heir].Ref()}
	}
	return all
}

func gangResults(o *solve.Outcome) (results []GangResult) {
	for _, g := range o.Gangs {
		result := GangResult{Namespace: g.Key.Namespace, Name: g.Key.Name, Minimum: g.Minimum, Running: g.Counted}
		for _, c := range g.Classes {
			result.Placed += int(o.Placed(c))
		}
		if result.Pending = len(g.Members) - result.Placed; o.Refused[g] != nil {
			result.Message = o.Refused[g].Message
		}
		results = append(results, result)
	}
	return results
}
