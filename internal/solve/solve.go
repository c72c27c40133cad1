// Package solve runs the stages over a problem. It makes up to three attempts, each on a ledger of
// its own, and keeps the one that serves the queue best.
package solve

import (
	"context"
	"slices"
	"sync"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
)

// Options steer a solve.
type Options struct {
	Policy pack.Style
	// Switching off a stage shows what it earns.
	NoFlow, NoRepair bool
}

// Outcome is a finished plan, or if the context ended, a valid part of one.
type Outcome struct {
	*room.Index
	// Infeasible says, by class, that no node would take it whatever else is placed.
	Infeasible []bool
	Refused    Refusals
	// OverLimit says, for the classes that a queue's limit keeps waiting, which.
	OverLimit    map[*problem.Class]string
	Credit       Credit
	Solves, Arcs int
	Repacked     bool
	// Fault is set if a network could not be solved, so that the plan may not be optimal
	// where it is promised to be.
	Fault error
}

// Waits reports whether a pod is left pending, unless its gang starts without it.
func (o *Outcome) Waits(rank int32) bool {
	pod := &o.Pods[rank]
	if pod.Hold != nil || pod.Class.Gang == nil || o.IsPlaced(rank) {
		return !o.IsPlaced(rank)
	}
	return !slices.ContainsFunc(pod.Class.Gang.Classes, func(c *problem.Class) bool { return o.Placed(c) > 0 })
}

// Refusals explain the gangs that had their turn and could not start, and the parts that a
// gang has started without.
type Refusals struct {
	Gangs map[*problem.Gang]*explain.Explanation
	Parts map[*problem.Part]*explain.Explanation
}

func newRefusals() Refusals {
	return Refusals{map[*problem.Gang]*explain.Explanation{}, map[*problem.Part]*explain.Explanation{}}
}

// Credit is how many pods each stage added to the plan, less those that it took out.
type Credit struct{ Flow, Greedy, Gangs, Repair, Preemption int }

// Solver is a problem on its way to an outcome.
type Solver struct {
	Outcome
	Options
	ctx      context.Context
	feasible []*problem.Class
	outlook  *problem.Outlook // if the policy looks ahead

	done      bool     // without any attempt
	headStart []choice // for the first attempt
	batch     *batch   // of the feasible classes
	best      *attempt

	// The tight attempt starts on another core at the first sign of a shortage. It is thrown
	// away if it turns out not to be needed, so timing has no part in the result.
	startTight, abandonTight func()
	tight                    *attempt
	running                  sync.WaitGroup
}

// Solve plans the problem.
func Solve(ctx context.Context, p *problem.Problem, options Options) *Outcome {
	return Begin(ctx, p).Finish(options)
}

// Begin sets aside the classes that cannot be placed, so that they have no effect on the
// others. Its ledger stays empty until it finishes.
func Begin(ctx context.Context, p *problem.Problem) *Solver {
	s := &Solver{Outcome: Outcome{Index: room.New(ledger.New(p))}, ctx: ctx}
	s.Infeasible = Screen(ctx, s.Index)
	s.feasible = withPods(s.Classes, s.Infeasible)
	return s
}

// Finish plans the others.
func (s *Solver) Finish(options Options) *Outcome {
	s.Options = options
	s.Wary = true
	s.lookAhead()
	s.placeDirectly()
	s.followPolicy()
	s.packTightly()
	s.evict()
	s.polish()
	s.serveStandby()
	s.seatLeaners()
	return &s.Outcome
}

// lookAhead takes the pods that might be placed to be like those that are still to come.
func (s *Solver) lookAhead() {
	if s.Policy == pack.Ahead {
		s.outlook = s.Outlook(slices.DeleteFunc(slices.Clone(s.feasible), func(c *problem.Class) bool { return s.Infeasible[c.ID] }))
	}
}

// followPolicy makes the attempt that serves the preferences and the policy. If that jams, the
// difficulty is in packing and not in routing, and tight packing without a network takes its place.
func (s *Solver) followPolicy() {
	if s.done || len(s.feasible) == 0 || s.ctx.Err() != nil {
		return
	}
	s.batch = s.newBatch(s.ctx, s.Ledger, s.feasible)
	if s.batch == nil {
		return
	}
	for i := 0; i < len(s.headStart) && !s.batch.exact; i++ {
		s.Place(s.headStart[i].class, s.headStart[i].node)
	}
	tightCtx, abandon := context.WithCancel(s.ctx)
	s.abandonTight, s.startTight = abandon, sync.OnceFunc(func() {
		s.running.Go(func() {
			s.tight = s.batch.attempt(tightCtx, room.New(ledger.New(s.Problem)), pack.Tight)
			s.tight.run()
		})
	})
	a := s.batch.attempt(s.ctx, s.Index, s.Policy)
	a.onShortage = s.startTight
	if (s.batch.mix.Overfull || len(s.headStart) > 0) && !s.batch.exact {
		s.startTight()
	}
	a.run()
	if a.jammed {
		s.startTight()
		router := a.router
		a = s.batch.attempt(s.ctx, room.New(ledger.New(s.Problem)), pack.Tight)
		a.router, a.unrouted = router, true // the first has counted its solves
		a.run()
	}
	s.consider(a)
}

// packTightly makes the attempt that only counts pods, if the first has left some waiting.
func (s *Solver) packTightly() {
	if s.batch == nil {
		return
	}
	needed := !s.batch.exact && s.ctx.Err() == nil && slices.ContainsFunc(s.batch.classes, func(c *problem.Class) bool { return s.best.Left(c) > 0 })
	if needed {
		s.startTight()
		s.running.Wait()
		s.consider(s.tight)
	}
	s.abandonTight()
	s.running.Wait()
}

// evict makes the attempt that may evict, if that is allowed and could help a pod that waits.
func (s *Solver) evict() {
	if s.Running == nil || s.ctx.Err() != nil || !s.outranksRunning() {
		return
	}
	x := room.New(ledger.New(s.Problem))
	all := s.newBatch(s.ctx, x.Ledger, withPods(s.Classes, nil))
	if all == nil {
		return
	}
	a := all.attempt(s.ctx, x, pack.Tight)
	a.evictor = preempt.New(s.ctx, a.Ledger, a.mix, a.Picker, a.Placer)
	a.run()
	s.consider(a)
	if s.best != a && s.ctx.Err() == nil {
		s.best = s.best.goOnEvicting(s.ctx, a.batch)
	}
}

// polish brings the best attempt back towards the policy and the preferences.
func (s *Solver) polish() {
	if a := s.best; a != nil {
		a.polish(s.ctx)
		s.Index, s.Refused, s.Credit, s.Repacked = a.Index, a.refused, a.finalCredit(), a.style == pack.Tight
	}
}

// seatLeaners places the pods that fit only because of others, now that those stay where they are. It
// leaves out the pods in queues, whose account is closed.
func (s *Solver) seatLeaners() {
	s.Wary = false
	if a := s.best; a != nil && s.Nominees != nil {
		waiting := slices.DeleteFunc(a.Waiting(a.classes), func(c *problem.Class) bool { return !c.Stateful() || c.Lane > 0 })
		slices.SortFunc(waiting, a.QueueOrder)
		before := a.Size()
		a.Sweep(waiting)
		s.Credit.Greedy += a.Size() - before
	}
}
