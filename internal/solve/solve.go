// Package solve runs the stages over a problem: screen, plan by the policy, plan again
// by packing if pods wait, and then by evicting if that is allowed.
package solve

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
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
	Refused      map[*problem.Gang]*explain.Explanation
	Solves, Arcs int
	Repacked     bool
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
	hopeless := screen(ctx, l)
	viable := slices.DeleteFunc(slices.Clone(p.Classes), func(c *problem.Class) bool {
		return len(c.Pods) == 0 || hopeless[c.ID] && c.Gang == nil
	})
	outcome := &Outcome{Ledger: l, Hopeless: hopeless}
	var best *attempt
	try := func(a *attempt) {
		a.run()
		outcome.Solves, outcome.Arcs = outcome.Solves+a.router.Solves, outcome.Arcs+a.router.Arcs
		if best == nil || ctx.Err() == nil && a.better(best) {
			best = a
		}
	}

	if len(viable) > 0 && ctx.Err() == nil {
		b := newBatch(ctx, l, viable, options)
		if try(b.attempt(l, options.Policy)); best.improvable() {
			try(b.attempt(ledger.New(p), pack.Tight))
		}
	}
	if p.Running != nil && ctx.Err() == nil && mayEvict(p, best) {
		fresh := ledger.New(p)
		all := slices.DeleteFunc(slices.Clone(p.Classes), func(c *problem.Class) bool { return len(c.Pods) == 0 })
		try(newBatch(ctx, fresh, all, options).evicting(fresh))
	}
	if best != nil {
		outcome.Repacked = best.style == pack.Tight
		best.polish()
		outcome.Ledger, outcome.Refused = best.Ledger, best.refused
	}
	return outcome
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

// improvable reports whether packing might serve the queue better.
func (a *attempt) improvable() bool {
	l, first := a.Ledger, a.classes[0]
	exact := len(a.barriers) == 0 && !a.NoFlow && !slices.ContainsFunc(a.classes, func(c *problem.Class) bool {
		return !c.Plain() || !slices.Equal(c.Request, first.Request)
	})
	return !exact && a.Ctx.Err() == nil && slices.ContainsFunc(a.classes, func(c *problem.Class) bool { return l.Left(c) > 0 })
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
