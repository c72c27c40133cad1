package forecast

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// This file plays the scheduler. kube-scheduler takes pods as they come, while a plan
// of several workloads at once would pack them better than it does, and so pass a
// release that hangs. Each plan therefore sees the pods of one queue only.

// queue is the pending pods of one workload, or all the rivals.
type queue struct {
	pods []*replica
	// alike pods get the same answer, so once one is turned down the rest need no plan.
	alike bool
	// gang means that the pods must be offered together.
	gang bool
	// The first refused pods have been turned down since the cluster last changed in a
	// way that might help them, which was when the play's counts were freed and placed.
	refused, freed, placed int
	// window, if above 0, is how many alike pods to offer next: as many as last found
	// room, and one to show that no more do.
	window int
}

func (p *play) newQueue(alike bool) *queue {
	q := &queue{alike: alike}
	p.queues = append(p.queues, q)
	return q
}

func (q *queue) push(r *replica) {
	q.pods = append(q.pods, r)
	if q.gang || q.alike {
		q.refused = 0
	}
}

func (q *queue) due() bool { return q.refused < len(q.pods) }

func (q *queue) priority() int32 { return priorityOf(q.pods[0].pod) }

func priorityOf(pod *v1.Pod) int32 { return *cmp.Or(pod.Spec.Priority, new(int32)) }

// inQueueOrder puts the more urgent pod first, and then the older.
func inQueueOrder(a, b *v1.Pod) int {
	return cmp.Or(cmp.Compare(priorityOf(b), priorityOf(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

// refresh drops the pods that were deleted, and forgets answers that may be out of date.
func (q *queue) refresh(p *play) {
	if q.freed != p.freed {
		q.pods, q.refused = slices.DeleteFunc(q.pods, func(r *replica) bool { return r.gone }), 0
	} else if q.placed != p.placed && q.refused > 0 && (q.gang || slices.ContainsFunc(q.pods[:q.refused], heedsArrivals)) {
		q.refused = 0
	}
	q.freed, q.placed = p.freed, p.placed
}

// heedsArrivals reports whether placing another pod might let this one in.
func heedsArrivals(r *replica) bool {
	return len(requiredAffinity(r.pod))+len(r.pod.Spec.TopologySpreadConstraints) > 0 || r.why != nil && r.why.Reason == model.WaitingForVolume
}

// schedule gives each pending pod its turn, and reports whether any got a node.
func (p *play) schedule(ctx context.Context) bool {
	var due []*queue
	for _, q := range p.queues {
		if len(q.pods) == 0 {
			continue
		}
		q.refresh(p)
		if q.due() {
			due = append(due, q)
		}
	}
	slices.SortStableFunc(due, func(a, b *queue) int { return inQueueOrder(a.pods[0].pod, b.pods[0].pod) })
	before := p.placed
	for len(due) > 0 && p.err == nil {
		i := p.luck.pick(due)
		p.turn(ctx, due[i])
		if !due[i].due() {
			due = slices.Delete(due, i, i+1)
		}
	}
	return p.placed != before
}

// turn offers some of a queue's pods to the scheduler.
func (p *play) turn(ctx context.Context, q *queue) {
	if q.gang {
		q.refused = 0
	}
	offered := q.pods[q.refused:]
	switch first := offered[0]; {
	case q.gang:
	case p.luck.choosesNodes() && workload.NodeOf(first.pod) == "", p.sharesUnboundClaim(first):
		offered = offered[:1]
	case q.window > 0:
		offered = offered[:min(len(offered), q.window)]
	}
	p.plan(ctx, offered)

	tried, waiting, gang := len(offered), 0, false
	for _, r := range offered {
		if r.node == "" {
			waiting++
			gang = gang || r.why != nil && (r.why.Reason == model.WaitingForGang || r.why.Reason == model.GangDoesNotFit)
		}
	}
	if waiting == 0 && q.refused == 0 {
		q.pods = q.pods[tried:]
	} else {
		q.pods = slices.DeleteFunc(q.pods, func(r *replica) bool { return r.node != "" })
	}
	switch {
	case gang && !q.gang:
		q.gang, q.refused = true, 0
	case q.alike && waiting > 0:
		q.window, q.refused = max(tried-waiting, 1)+1, len(q.pods)
	default:
		q.window, q.refused = 0, q.refused+waiting
	}
}

// Work is counted in visits to a node. A plan visits each node once, and costs planWork
// more, and podWork for each pod. BenchmarkForecastRelease would notice a change.
const planWork, podWork = 300, 60

// plan binds those of the pods that fit, and tells the others why they do not.
func (p *play) plan(ctx context.Context, offered []*replica) {
	var shown []*replica
	for _, r := range offered {
		if err := p.createClaims(p.ephemeralClaims(r)); err != nil {
			r.why = why(model.WaitingForVolume, err.Error())
			continue
		}
		if err := p.createDeviceClaims(r.pod); err != nil {
			r.why = why(model.WaitingForDevice, err.Error())
			continue
		}
		shown = append(shown, r)
		p.upsert(r.pod)
	}
	p.luck.scoreNodes(p, shown)
	plan, err := p.planAsKubeScheduler(ctx, shown)
	if err != nil {
		p.fail(err)
		return
	}
	p.bind(plan)
	for _, pending := range plan.Pending {
		p.replicas[pending.Key()].why = pending.Why
	}
	for _, eviction := range plan.Evictions {
		p.evict(eviction)
	}
	for _, placement := range plan.Placements {
		p.place(placement)
	}
	for _, r := range shown {
		if r.node == "" {
			p.delete(r.pod)
		}
	}
}

// bind carries out a plan in the engine. Assume would check every placement again, at
// nearly the price of the plan, so it is kept for plans that do more than bind pods.
func (p *play) bind(plan *engine.Plan) {
	if len(plan.Evictions) > 0 || slices.ContainsFunc(plan.Placements, func(placement model.Placement) bool { return len(placement.Claims) > 0 }) {
		p.fail(p.engine.Assume(plan))
		return
	}
	for _, placement := range plan.Placements {
		bound := *p.replicas[placement.Key()].pod
		bound.Spec.NodeName = placement.Node
		p.upsert(&bound)
	}
}

func (p *play) place(placement model.Placement) {
	r := p.replicas[placement.Key()]
	r.run.tally(r, -1)
	r.node, r.why = placement.Node, nil
	r.run.tally(r, 1)
	r.run.hold(r, 1)
	p.placed++
	p.starting = append(p.starting, r)
	p.luck.count(r.pod, r.node, 1)
	p.settleClaims(r, placement)
	p.reserveDevices(r, placement)
	if r.run != nil {
		step := r.run.openStep()
		step.Placed = append(step.Placed, placement)
	} else if step := p.stepThatFreed(placement.Node); step != nil {
		step.Others = append(step.Others, placement)
	}
}

// stepThatFreed returns the step of this round that removed a pod from a node, or else any.
func (p *play) stepThatFreed(node string) (found *Step) {
	for _, r := range p.runs {
		if r.step != nil && slices.ContainsFunc(r.step.Removed, func(removed model.Placement) bool { return removed.Node == node }) {
			return r.step
		}
		found = cmp.Or(found, r.step)
	}
	return found
}
