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
	goal, cleared := withoutStandby(joint.ForGang(a.Problem, g))
	if a.Ctx.Err() != nil || !cleared {
		return
	}
	refusal := a.obstacle(g, goal)
	if refusal == nil {
		refusal = a.precedent(g, goal)
	}
	if refusal != nil {
		a.refused.Gangs[g] = refusal
		return
	}
	placed := a.place(goal)
	if !placed {
		a.refused.Gangs[g] = a.refusal(g, nil, goal)
		a.setPrecedent(g, goal, a.refused.Gangs[g])
		return
	}
	a.begin(g, nil)
}

// obstacle returns why a gang cannot start wherever its members go, or nil.
func (a *attempt) obstacle(g *problem.Gang, goal joint.Goal) *explain.Explanation {
	if a.evictor != nil && preempt.Undermined(a.Ledger, g) {
		return evictedGang(g)
	}
	if missing := joint.Unreserved(a.Ledger, g); missing.Amount > 0 {
		return explain.Reserve(a.Problem, g, missing)
	}
	if tie, cramped := a.Placer.Cramped(goal); cramped {
		return explain.Cramped(g, tie)
	}
	return nil
}

// startPart makes one more part of a started gang whole, or else notes why that cannot be done.
func (a *attempt) startPart(g *problem.Gang, part *problem.Part) {
	if a.Ctx.Err() != nil || !a.started[g] || !joint.Lacks(a.Ledger, part) {
		return
	}
	goal, cleared := withoutStandby(joint.ForPart(a.Problem, g, part))
	if !cleared {
		return
	}
	placed := a.place(goal)
	if !placed {
		a.refused.Parts[part] = a.refusal(g, part, goal)
		return
	}
	a.begin(g, part)
}

// withoutStandby leaves out of a goal the roles that are on standby, and reports whether it can do without them.
func withoutStandby(goal joint.Goal) (joint.Goal, bool) {
	needed := slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return role.Class.Standby && role.First > 0 })
	if goal.Total > 0 {
		goal.Roles = slices.DeleteFunc(goal.Roles, func(role joint.Role) bool { return role.Class.Standby })
	}
	return goal, !needed
}

// begin notes that a gang has started or, if that is not nil, a part of it.
func (a *attempt) begin(g *problem.Gang, part *problem.Part) {
	if part != nil {
		a.refused.Parts[part] = nil
		a.join(part.Classes)
		return
	}
	delete(a.refused.Gangs, g)
	a.started[g] = true
	a.join(g.Classes)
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
		if !a.awaitsPart(c) && !c.Standby {
			a.joining = append(a.joining, c)
		}
	}
	a.closeUnderminedGangs()
}

// refusal describes how near the goal of a gang, or of a part of it, comes. It returns nil if the context ends.
func (a *attempt) refusal(g *problem.Gang, part *problem.Part, goal joint.Goal) (e *explain.Explanation) {
	a.onShortage()
	a.Probe(func() bool {
		nearest := a.Placer.Approach(goal)
		switch {
		case a.Ctx.Err() != nil:
		case part != nil:
			e = explain.Part(a.Index, g, part, nearest)
		default:
			e = explain.Gang(a.Index, g, nearest)
		}
		return false
	})
	return e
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
	for _, g := range a.evictor.Struck() {
		if a.started[g] && g.Counted > 0 && preempt.Undermined(a.Ledger, g) {
			a.refuseEvicted(g)
		}
	}
}

func (a *attempt) refuseEvicted(g *problem.Gang) {
	delete(a.started, g)
	a.refused.Gangs[g] = evictedGang(g)
	a.joining = slices.DeleteFunc(a.joining, func(c *problem.Class) bool { return c.Gang == g })
	for _, c := range g.Classes {
		a.Want[c.ID] = 0
	}
}

func evictedGang(g *problem.Gang) *explain.Explanation {
	return &explain.Explanation{Message: fmt.Sprintf("%v: this plan evicts its running members.", g.Key)}
}
