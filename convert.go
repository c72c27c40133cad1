package flowsched

import (
	"slices"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// This file turns the engine's values into the documented types, and back.

// each converts a list. The result is never nil, so that it is written as a JSON list.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// some is each for the fields that are nil when they are empty.
func some[From, To any](list []From, convert func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	return each(list, convert)
}

// publicPlan converts a plan, given its placements. Without a list for them, it leaves out the pending pods.
func publicPlan(p *engine.Plan, placements []Placement, pending *pendingList) *Plan {
	if p == nil {
		return nil
	}
	if placements == nil || p.Abandoned {
		placements = []Placement{}
	}
	plan := &Plan{
		Placements: placements,
		Evictions:  each(p.Evictions, publicEviction),
		Gangs:      some(p.Gangs, func(g engine.GangResult) GangResult { return GangResult(g) }),
		Queues:     some(p.Queues, func(q queue.Result) QueueResult { return QueueResult(q) }),
		Reservations: some(p.Reservations, func(r model.Reservation) ReservedRoom {
			return ReservedRoom{PodRef(r.For), r.Gang, slices.Clone(r.Nodes), r.BackfillSeconds, r.Queue}
		}),
		Warnings: slices.Clone(p.Warnings),
		Stats:    Stats(p.Stats),
	}
	if pending != nil {
		plan.Pending = pending.convert(p.Pending)
	}
	return plan
}

// placementList is an [engine.Sink].
type placementList []Placement

func (l *placementList) Reserve(n int)                { *l = make(placementList, n) }
func (l *placementList) Put(i int, p model.Placement) { (*l)[i] = publicPlacement(p) }

func publicPlacement(p model.Placement) Placement {
	return Placement{
		PodRef: PodRef(p.Ref), Node: p.Node, Gang: p.Gang,
		Claims:  some(p.Claims, func(b model.ClaimBinding) ClaimBinding { return ClaimBinding(b) }),
		Devices: some(p.Devices, func(d model.Device) Device { return Device(d) }),
	}
}

func (p Placement) step() model.Placement {
	return model.Placement{Ref: model.Ref(p.PodRef), Node: p.Node, Bindings: model.Bindings{
		Claims:  some(p.Claims, func(b ClaimBinding) model.ClaimBinding { return model.ClaimBinding(b) }),
		Devices: some(p.Devices, func(d Device) model.Device { return model.Device(d) }),
	}}
}

func publicEviction(e model.Eviction) Eviction {
	return Eviction{PodRef: PodRef(e.Ref), Node: e.Node, For: PodRef(e.For), Reclaimed: e.Reclaimed}
}

func publicPending(p engine.Pending) Pending {
	pending := Pending{PodRef: PodRef(*p.Ref), Reason: Reason(p.Reason), Message: p.Message}
	pending.Rejections = some(p.Rejections, func(r explain.Rejection) Rejection { return Rejection{Cause(r.Cause), r.Detail, r.Nodes} })
	if p.Nearest != "" {
		pending.Nearest = &Shortfall{p.Nearest, p.Missing}
	}
	if p.Blocker != nil {
		pending.Blocker = new(PodRef(p.Blocker.Ref()))
	}
	return pending
}

// steps returns what carrying out the plan does.
func (p *Plan) steps() *engine.Plan {
	return &engine.Plan{
		Placements: each(p.Placements, Placement.step),
		Evictions: each(p.Evictions, func(e Eviction) model.Eviction {
			return model.Eviction{Ref: model.Ref(e.PodRef), Node: e.Node, For: model.Ref(e.For), Reclaimed: e.Reclaimed}
		}),
	}
}
