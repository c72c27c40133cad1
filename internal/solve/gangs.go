package solve

import (
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

// made reports whether pods were placed for a commitment.
func (a *attempt) made(c commitment) bool {
	switch {
	case c.part != nil:
		refusal, hadTurn := a.refused.Parts[c.part]
		return hadTurn && refusal == nil
	case c.gang != nil:
		return c.gang.Need > 0 && a.started[c.gang]
	}
	return a.Placed(c.nominee) > 0
}

// awaitsPart reports whether the class is of a part that is not whole.
func (a *attempt) awaitsPart(c *problem.Class) bool {
	return c.Part != nil && joint.Lacks(a.Ledger, c.Part)
}

// startGang brings a gang to its minimum, or else notes why that cannot be done.
func (a *attempt) startGang(g *problem.Gang) {
	if a.Ctx.Err() != nil {
		return
	}
	if a.evictor != nil && preempt.Undermined(a.Ledger, g) {
		a.refuseEvicted(g)
		return
	}
	if missing := a.unreserved(g); missing.Amount > 0 {
		a.refused.Gangs[g] = explain.Reserve(a.Problem, g, missing)
		return
	}
	goal := joint.ForGang(a.Problem, g)
	if tie, cramped := a.Placer.Cramped(goal); cramped {
		a.refused.Gangs[g] = explain.Cramped(g, tie)
		return
	}
	placed := a.place(goal)
	if !placed {
		a.refused.Gangs[g] = a.refusal(goal, func(attempt joint.Attempt) *explain.Explanation { return explain.Gang(a.Index, g, attempt) })
		return
	}
	delete(a.refused.Gangs, g)
	a.started[g] = true
	a.join(g.Classes)
}

// startPart makes one more part of a started gang whole, or else notes why that cannot be done.
func (a *attempt) startPart(g *problem.Gang, part *problem.Part) {
	if a.Ctx.Err() != nil || !a.started[g] || !joint.Lacks(a.Ledger, part) {
		return
	}
	goal := joint.ForPart(a.Problem, g, part)
	placed := a.place(goal)
	if !placed {
		a.refused.Parts[part] = a.refusal(goal, func(attempt joint.Attempt) *explain.Explanation { return explain.Part(a.Index, g, part, attempt) })
		return
	}
	a.refused.Parts[part] = nil
	a.join(part.Classes)
}

func (a *attempt) place(goal joint.Goal) (met bool) {
	a.earn(&a.credit.Gangs, func() { met = a.Placer.Place(goal) })
	if !met && a.evictor != nil {
		a.earn(&a.credit.Preemption, func() { met = a.evictor.Gang(goal) })
	}
	return met
}

// join keeps what is placed of the classes, and lets their other pods compete singly.
func (a *attempt) join(classes []*problem.Class) {
	for _, c := range classes {
		a.Pin(c)
		if !a.awaitsPart(c) {
			a.joining = append(a.joining, c)
		}
	}
	a.closeUnderminedGangs()
}

// refusal describes how near a goal comes. It returns nil if the context ends.
func (a *attempt) refusal(goal joint.Goal, describe func(joint.Attempt) *explain.Explanation) (e *explain.Explanation) {
	a.onShortage()
	a.Probe(func() bool {
		nearest := a.Placer.Approach(goal)
		if a.Ctx.Err() == nil {
			e = describe(nearest)
		}
		return false
	})
	return e
}

// unreserved returns what the cluster lacks of a gang's minResources, if anything.
func (a *attempt) unreserved(g *problem.Gang) problem.Ask {
	for _, ask := range g.Reserve {
		for node := range int32(len(a.Nodes)) {
			ask.Amount -= min(max(a.Room(node)[ask.Resource], 0), ask.Amount)
		}
		if ask.Amount > 0 {
			return ask
		}
	}
	return problem.Ask{}
}

// retryGangs gives another turn to the gangs and parts that may have waited for a partner,
// or whose running members may have been reprieved, and reports whether any started.
func (a *attempt) retryGangs() bool {
	awaits := func(c *problem.Class) bool {
		return slices.ContainsFunc(c.Rules, func(r problem.Rule) bool {
			return r.Kind != problem.Apart && r.Cause != model.CauseGangTopology && slices.ContainsFunc(a.Counters[r.Counter].Adders, func(adder *problem.Class) bool {
				return (adder.Gang != c.Gang || adder.Part != c.Part) && a.Placed(adder) > 0
			})
		})
	}
	again := false
	for _, b := range a.commitments {
		switch g := b.gang; {
		case b.part != nil:
			_, hadTurn := a.refused.Parts[b.part]
			if !a.started[g] || !joint.Lacks(a.Ledger, b.part) || hadTurn && !slices.ContainsFunc(b.part.Classes, awaits) {
				continue
			}
			a.startPart(g, b.part)
			again = again || !joint.Lacks(a.Ledger, b.part)
		case a.refused.Gangs[g] != nil && (a.evictor != nil && g.Counted > 0 || slices.ContainsFunc(g.Classes, awaits)):
			a.startGang(g)
			again = again || a.started[g]
		default:
			continue
		}
		a.serveUpTo(a.served)
	}
	return again
}

// closeUnderminedGangs stops placing the spare members of gangs that have been evicted.
func (a *attempt) closeUnderminedGangs() {
	if a.evictor == nil {
		return
	}
	for g := range a.started {
		if g.Counted > 0 && preempt.Undermined(a.Ledger, g) {
			a.refuseEvicted(g)
		}
	}
}

func (a *attempt) refuseEvicted(g *problem.Gang) {
	delete(a.started, g)
	a.refused.Gangs[g] = &explain.Explanation{Message: fmt.Sprintf("%v: this plan evicts its running members.", g.Key)}
	a.joining = slices.DeleteFunc(a.joining, func(c *problem.Class) bool { return c.Gang == g })
	for _, c := range g.Classes {
		a.Want[c.ID] = 0
	}
}
