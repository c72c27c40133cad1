package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/reserve"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/waitlist"
)

// A batch is large from so many pods, and so many for each hopeless one. To set those aside and
// compile the others again would cost more than to carry them along.
const largeBatch, podsPerHopeless = 256, 4

// memory is what one plan leaves for the next. It saves time, and never changes a plan.
type memory struct {
	scratch  problem.Scratch
	waiting  waitlist.List
	owed     owed
	outlooks reserve.Outlooks
}

// made is a plan, and the moment that it is for.
type made struct {
	plan    *Plan
	version cluster.Version
}

// round is one call of Plan. It is whole if it plans every pending pod in one problem. Otherwise
// the hopeless pods are parked, and nothing is evicted.
type round struct {
	*Engine
	*memory
	// The work ends with ctx, and the caller's patience with caller. For a vast plan, the first may come sooner.
	caller, ctx context.Context
	release     context.CancelFunc // nil unless it is vast, and the caller may lose patience
	tooLate     error              // is set if there was no time for that from the start

	listing Listing
	options problem.Options
	version cluster.Version
	might   queue.Might
	now     time.Time // zero if it is not known
	ending  bool      // some bound pod will end, and room may be reserved
	// contested is a copy of the state if the round is whole and room may have to be reserved, and otherwise nil.
	contested    *cluster.State
	idle         map[*cluster.Pod]bool // see queue.Options
	reservations []model.Reservation

	whole   bool
	order   *queue.Order // of the pods that were not parked before
	solver  *solve.Solver
	sifting *waitlist.Sifting // if there are more pods to park
	rest    *problem.Problem  // of the others
}

// Plan plans the pending pods. It changes nothing, and the plan is read-only.
func (e *Engine) Plan(ctx context.Context) (*Plan, error) {
	return e.plan(context.WithoutCancel(ctx), ctx, Listed)
}

// PlanPromptly is Plan, but the placements go to a sink too. A vast one stops ahead of the deadline, and may be abandoned.
func (e *Engine) PlanPromptly(ctx context.Context, sink Sink, listing Listing) (*Plan, error) {
	plan, err := e.plan(ctx, ctx, listing)
	if plan == nil {
		return nil, err
	}
	patience, release := patienceFor(ctx, len(plan.Placements))
	defer release()
	pour(patience, sink, len(plan.Placements), func(i int) model.Placement { return plan.Placements[i] })
	if patience.Err() != nil {
		return abandoned(), ctx.Err()
	}
	return plan, err
}

func (e *Engine) plan(caller, ctx context.Context, listing Listing) (*Plan, error) {
	if plan := e.unchanged(); plan != nil && ctx.Err() == nil && (plan.Listing == Listed || listing == Unlisted) {
		return plan, nil
	}
	r := &round{Engine: e, memory: cmp.Or(e.memory.Swap(nil), &memory{}), caller: caller, ctx: ctx, listing: listing, options: e.options(), now: e.now()}
	defer r.end()
	r.options.Cost, r.options.Scratch = e.config.Hooks.Cost, &r.scratch
	r.whole = e.config.Hooks.Filter != nil || e.config.Hooks.Admit != nil // which may say otherwise each time

	outcome, err := r.solve()
	if err == nil && !r.whole && r.ctx.Err() == nil {
		outcome, err = r.widen(outcome)
	}
	if err == nil && (r.contested != nil || outcome.Account != nil) {
		outcome, err = r.review(outcome)
	}
	plan, err := r.report(outcome, err)
	if err == nil {
		e.latest.Store(&made{plan, r.version})
	}
	return plan, err
}

func (r *round) end() {
	r.scratch.Release()
	r.Engine.memory.Store(r.memory)
	if r.release != nil {
		r.release()
	}
}

// widen returns the outcome of a round without the parked pods if that will do, and otherwise that of a whole one.
func (r *round) widen(o *solve.Outcome) (*solve.Outcome, error) {
	if !r.leavesPreemptor(o) {
		honoured := r.honourOwed(o)
		if honoured != nil {
			return honoured, nil
		}
	}
	r.whole = true
	return r.solve()
}

// unchanged returns the last plan if the same would be made again.
func (e *Engine) unchanged() *Plan {
	if hooks := &e.config.Hooks; hooks.Filter != nil || hooks.Cost != nil || hooks.Admit != nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if plan := e.current(); plan != nil && (e.config.Now == nil || len(plan.Reservations)+len(plan.Queues) == 0) {
		return plan
	}
	return nil
}

// current returns the last plan if there has been no event since. The caller holds the lock.
func (e *Engine) current() *Plan {
	if latest := e.latest.Load(); latest != nil && latest.version == e.state.Version() {
		return latest.plan
	}
	return nil
}

func (r *round) solve() (*solve.Outcome, error) {
	if r.config.Hooks.Admit != nil {
		return r.solveAdmitted()
	}
	if err := r.read(); err != nil {
		return nil, err
	}
	if r.sifting != nil {
		if err := r.sifting.Park(r.ctx, r.rest.Queue.Pods); err != nil {
			return nil, err
		}
		r.solver = solve.Begin(r.ctx, r.rest)
	}
	return r.solver.Finish(solve.Options{Policy: r.config.Policy}), nil
}

// read takes from the state all that the round needs.
func (r *round) read() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.state.DropNews()
	r.version, r.might, r.sifting = r.state.Version(), queue.MightIn(r.state, r.config.Preempt), nil
	r.waiting.Follow(r.state, r.might)
	r.outlooks.Follow(r.state, r.now)
	r.whole = r.whole || r.state.HasQueues() // where a waiting pod matters to others
	r.ending = r.state.Ending() && !r.config.NoReservations
	if r.whole {
		r.watchForOvertaken()
	}
	pods := r.waiting.Active(r.state)
	everything := r.whole || large(len(pods), r.waiting.Parked())
	if everything {
		r.waiting.WakeAll()
		pods = r.state.Pending()
	}
	if err := r.begin(pods, everything); err != nil || r.whole {
		return err
	}
	sifting := r.waiting.Sift(r.state, r.solver.Index, r.solver.Infeasible)
	r.whole = large(len(r.order.Pods)-sifting.Hopeless, r.waiting.Parked()+sifting.Hopeless) || r.needsEveryPod()
	if r.whole {
		r.watchForOvertaken()
		if r.contested == nil && (everything || r.waiting.Parked() == 0 && !r.config.Preempt) {
			return nil
		}
		r.waiting.WakeAll()
		return r.begin(r.state.Pending(), true)
	}
	var err error
	if sifting.Hopeless > 0 {
		r.sifting, r.options.Evictions = sifting, false
		r.rest, err = problem.Compile(r.ctx, r.state, queue.New(sifting.Rest(r.ctx)), r.options)
	}
	if err != nil {
		return err
	}
	return r.findOwed()
}

// watchForOvertaken keeps the state if a waiting pod may be owed room. The caller holds the lock.
func (r *round) watchForOvertaken() {
	r.contested = nil
	if !r.config.NoReservations && queue.Contested(r.state) {
		r.contested = r.state.Fork()
	}
	r.options.Departures = r.contested != nil
}

// enqueue orders some pending pods, which must be all of them if there are queues. The caller holds the lock.
func (r *round) enqueue(pods []*cluster.Pod) *queue.Order {
	return queue.ForCluster(r.state, r.withForeignNominees(pods), queue.Options{Preempt: r.config.Preempt, Now: r.now, Idle: r.idle})
}

func large(pods, hopeless int) bool { return pods >= max(largeBatch, podsPerHopeless*hopeless) }

// begin compiles and screens some pending pods, with those of other schedulers for which room is kept.
func (r *round) begin(pods []*cluster.Pod, everything bool) error {
	if err := r.allowFor(len(pods)); err != nil {
		return err
	}
	r.order, r.options.Evictions = r.enqueue(pods), everything && r.config.Preempt
	p, err := problem.Compile(r.ctx, r.state, r.order, r.options)
	if err == nil {
		r.solver = solve.Begin(r.ctx, p)
	}
	return cmp.Or(err, r.ctx.Err())
}

func (r *round) withForeignNominees(pods []*cluster.Pod) []*cluster.Pod {
	foreign := slices.DeleteFunc(r.state.Nominees(), func(pod *cluster.Pod) bool { return pod.Phase != cluster.Foreign })
	if len(foreign) == 0 {
		return pods
	}
	return append(foreign, pods...)
}

// needsEveryPod reports whether the plan is likely to evict, which may make room for any pod,
// or whether an explanation may have to name one.
func (r *round) needsEveryPod() bool {
	s := r.solver
	return slices.ContainsFunc(s.Classes, func(c *problem.Class) bool {
		infeasible := s.Infeasible[c.ID]
		preempts := func(rank int32) bool { return r.might.Preempts(s.Pods[rank].Pod) }
		return (infeasible || c.Gang != nil) && slices.ContainsFunc(c.Pods, preempts) || infeasible && len(c.Pods) > 0 && explain.Awaits(s.Index, c) != nil
	})
}

func (r *round) leavesPreemptor(o *solve.Outcome) bool {
	for rank := range int32(len(o.Pods)) {
		if pod := &o.Pods[rank]; pod.Hold == nil && !o.IsPlaced(rank) && r.might.Preempts(pod.Pod) {
			return true
		}
	}
	return false
}

// report writes out the outcome, or the error in its place, with the parked pods.
func (r *round) report(o *solve.Outcome, err error) (*Plan, error) {
	var plan *Plan
	var waiting []*cluster.Pod
	switch {
	case r.givenUp() != nil:
		return abandoned(), r.givenUp()
	case err != nil:
		plan = unstarted(r.order, err)
		waiting = slices.DeleteFunc(r.order.Pods, func(pod *cluster.Pod) bool { return pod.Phase == cluster.Foreign })
	default:
		plan, err = report(r.caller, r.ctx, o, r.sink, r.listing)
	}
	if plan == nil || plan.Abandoned {
		return plan, err
	}
	if len(r.reservations) > 0 {
		plan.Reservations = slices.Concat(r.reservations, plan.Reservations)
	}
	plan.Stats.Classes += r.waiting.Shapes()
	if r.waiting.Parked() == 0 || r.listing == Unlisted {
		return plan, err
	}
	for rank := int32(0); o != nil && int(rank) < len(o.Pods); rank++ {
		if pod := o.Pods[rank].Pod; o.IsPlaced(rank) {
			r.waiting.Take(pod, o.Node(rank))
		} else if pod.Phase != cluster.Foreign {
			waiting = append(waiting, pod)
		}
	}
	plan.Pending = r.waiting.Entries(plan.Pending, waiting)
	return plan, err
}
