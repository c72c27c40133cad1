// Package solve runs the stages over a problem: screen, plan by the policy, plan by
// packing too if pods wait, and then by evicting if that is allowed.
package solve

import (
	"cmp"
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/preempt"
	"github.com/flowsched/flowsched/internal/problem"
)

// Options steer a solve.
type Options struct {
	Policy pack.Style
	// Admit returns a fresh admission check. The root package documents it.
	Admit func() func([]*v1.Pod) error

	// Switching off a stage shows what it earns.
	NoFlow, NoRepair bool
}

// Outcome is a finished plan, or if the context ended, a valid part of one.
type Outcome struct {
	*ledger.Ledger
	// Hopeless says, by class, that no node would take it whatever else is placed.
	Hopeless []bool
	// Refused explains the gangs that had their turn and could not start.
	Refused map[*problem.Gang]*explain.Explanation
	// RefusedParts explains the parts that a gang has started without.
	RefusedParts map[*problem.Part]*explain.Explanation
	Solves, Arcs int
	Repacked     bool
	// Fault is set if a network could not be solved, so that the plan may not be optimal
	// where it is promised to be.
	Fault error
}

// Solve plans the problem.
func Solve(ctx context.Context, p *problem.Problem, options Options) *Outcome {
	if options.Admit != nil {
		return solveAdmitted(ctx, p, options)
	}
	return solve(ctx, p, options)
}

func solve(ctx context.Context, p *problem.Problem, options Options) *Outcome {
	l := ledger.New(p)
	o := &Outcome{Ledger: l, Hopeless: screen(ctx, l)}
	var best *attempt
	consider := func(a *attempt) {
		o.Solves, o.Arcs, o.Fault = o.Solves+a.router.Solves, o.Arcs+a.router.Arcs, cmp.Or(o.Fault, a.fault)
		if best == nil || ctx.Err() == nil && a.better(best) {
			best = a
		}
	}

	if viable := withPods(p.Classes, o.Hopeless); len(viable) > 0 && ctx.Err() == nil {
		for _, a := range newBatch(l, viable, options).plan(ctx, l) {
			consider(a)
		}
	}
	if p.Running != nil && ctx.Err() == nil && mayEvict(p, best) {
		fresh := ledger.New(p)
		consider(newBatch(fresh, withPods(p.Classes, nil), options).evict(ctx, fresh))
	}
	if best != nil {
		best.polish(ctx)
		o.Ledger, o.Refused, o.RefusedParts, o.Repacked = best.Ledger, best.refused, best.parts, best.style == pack.Tight
	}
	return o
}

// withPods returns the classes that have pods to place, less the hopeless ones outside gangs.
func withPods(classes []*problem.Class, hopeless []bool) []*problem.Class {
	return slices.DeleteFunc(slices.Clone(classes), func(c *problem.Class) bool {
		return len(c.Pods) == 0 || hopeless != nil && hopeless[c.ID] && c.Gang == nil
	})
}

// plan returns the attempt by the policy and, if that leaves pods waiting, one by tight
// packing. The second starts on another core at the first sign of a shortage, and is
// thrown away if it turns out not to be needed, so timing has no part in the result.
func (b *batch) plan(ctx context.Context, l *ledger.Ledger) []*attempt {
	tightCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	var tight *attempt
	var running sync.WaitGroup
	hopeful := b.attempt(ctx, l, b.Policy)
	hopeful.onShortage = sync.OnceFunc(func() {
		running.Go(func() {
			tight = b.attempt(tightCtx, ledger.New(l.Problem), pack.Tight)
			tight.run()
		})
	})
	hopeful.run()
	if b.exact || ctx.Err() != nil || !slices.ContainsFunc(b.classes, func(c *problem.Class) bool { return l.Left(c) > 0 }) {
		abandon()
		running.Wait()
		return []*attempt{hopeful}
	}
	hopeful.onShortage()
	running.Wait()
	return []*attempt{hopeful, tight}
}

// evict returns an attempt that may evict.
func (b *batch) evict(ctx context.Context, l *ledger.Ledger) *attempt {
	a := b.attempt(ctx, l, pack.Tight)
	a.evictor = preempt.New(ctx, l, b.mix, a.Picker, a.Placer)
	a.run()
	return a
}

// mayEvict reports whether a pod that waits outranks any running pod.
func mayEvict(p *problem.Problem, best *attempt) bool {
	for _, c := range p.Classes { // by falling priority
		if !c.Preempts || len(c.Pods) == 0 || best != nil && best.Ledger.Left(c) == 0 {
			continue
		}
		for _, pods := range p.Running.OnNode {
			for _, pod := range pods {
				if pod.Priority < c.Priority {
					return true
				}
			}
		}
		break
	}
	return false
}

// better reports whether a serves the queue better than b. Priority by priority, it
// looks for the first gang that only one of them starts, and then counts pods. If all
// that is equal, it looks for the first pod that only one of them places.
func (a *attempt) better(b *attempt) bool {
	if b.jumped() {
		return true
	}
	pods, gangs := a.Ledger.Pods, a.Ledger.Gangs
	lead := func(inA, inB bool) int {
		switch {
		case inA == inB:
			return 0
		case inA:
			return 1
		}
		return -1
	}
	var count, first int
	for rank := range pods {
		for ; len(gangs) > 0 && int(gangs[0].Turn) <= rank; gangs = gangs[1:] {
			// Pods that are older than the gang come before it.
			if started := lead(a.started[gangs[0]], b.started[gangs[0]]); started != 0 {
				return cmp.Or(count, started) > 0
			}
		}
		step := lead(a.Ledger.IsPlaced(int32(rank)), b.Ledger.IsPlaced(int32(rank)))
		if count, first = count+step, cmp.Or(first, step); count != 0 && (rank+1 == len(pods) || pods[rank+1].Priority != pods[rank].Priority) {
			return count > 0
		}
	}
	return first > 0
}
