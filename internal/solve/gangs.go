package solve

import (
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// gangBarriers returns the gang's turn, and then one for each part that it might start
// without. Such a part queues where its first member does.
func gangBarriers(g *problem.Gang) []barrier {
	barriers := []barrier{{turn: g.Turn, gang: g}}
	for _, part := range g.Parts {
		if part.Need() > 0 && len(g.Members) > g.Need {
			barriers = append(barriers, barrier{turn: max(g.Turn, slices.Min(part.Ranks)), gang: g, part: part})
		}
	}
	return barriers
}

// letIn reports whether pods were placed at the barrier of a gang or of a part.
func (a *attempt) letIn(b barrier) bool {
	if b.part != nil {
		refusal, hadTurn := a.parts[b.part]
		return hadTurn && refusal == nil
	}
	return b.gang != nil && b.gang.Need > 0 && a.started[b.gang]
}

// awaitsPart reports whether the class is of a part that is not whole.
func (a *attempt) awaitsPart(c *problem.Class) bool {
	return c.Part != nil && joint.Lacks(a.Ledger, c.Part)
}

// admit brings a gang to its minimum, or else notes why that cannot be done.
func (a *attempt) admit(g *problem.Gang) {
	l := a.Ledger
	if a.Ctx.Err() != nil {
		return
	}
	if a.evictor != nil && a.evictor.Broken(g) {
		a.refuseEvicted(g)
		return
	}
	if missing := a.unreserved(g); missing.Amount > 0 {
		a.refused[g] = explain.Reserve(l, g, missing)
		return
	}
	goal := joint.ForGang(l.Problem, g)
	if tie, cramped := a.Placer.Cramped(goal); cramped {
		a.refused[g] = explain.Cramped(g, tie)
		return
	}
	placed := a.place(goal)
	if !placed {
		a.refused[g] = a.refusal(goal, func(attempt joint.Attempt) *explain.Explanation { return explain.Gang(l, g, attempt) })
		return
	}
	delete(a.refused, g)
	a.started[g] = true
	a.join(g.Classes)
}

// admitPart makes one more part of a started gang whole, or else notes why that cannot be done.
func (a *attempt) admitPart(g *problem.Gang, part *problem.Part) {
	l := a.Ledger
	if a.Ctx.Err() != nil || !a.started[g] || !joint.Lacks(l, part) {
		return
	}
	goal := joint.ForPart(l.Problem, g, part)
	placed := a.place(goal)
	if !placed {
		a.parts[part] = a.refusal(goal, func(attempt joint.Attempt) *explain.Explanation { return explain.Part(l, g, part, attempt) })
		return
	}
	a.parts[part] = nil
	a.join(part.Classes)
}

func (a *attempt) place(goal joint.Goal) bool {
	return a.Placer.Place(goal) || a.evictor != nil && a.evictor.Gang(goal)
}

// join keeps what is placed of the classes, and lets their other pods compete singly.
func (a *attempt) join(classes []*problem.Class) {
	for _, c := range classes {
		a.Ledger.Pin(c)
		if !a.awaitsPart(c) {
			a.joining = append(a.joining, c)
		}
	}
	a.closeBrokenGangs()
}

// refusal describes how near a goal comes. It returns nil if the context ends.
func (a *attempt) refusal(goal joint.Goal, describe func(joint.Attempt) *explain.Explanation) *explain.Explanation {
	a.onShortage()
	mark := a.Ledger.Begin()
	defer a.Ledger.End(mark, false)
	attempt := a.Placer.Approach(goal)
	if a.Ctx.Err() != nil {
		return nil
	}
	return describe(attempt)
}

// unreserved returns what the cluster lacks of a gang's minResources, if anything.
func (a *attempt) unreserved(g *problem.Gang) problem.Ask {
	for _, ask := range g.Reserve {
		for node := range int32(len(a.Ledger.Nodes)) {
			ask.Amount -= min(max(a.Ledger.Room(node)[ask.Resource], 0), ask.Amount)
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
			return r.Kind != problem.Apart && r.Cause != model.CauseGangTopology && slices.ContainsFunc(a.Ledger.Counters[r.Counter].Adders, func(adder *problem.Class) bool {
				return (adder.Gang != c.Gang || adder.Part != c.Part) && a.Ledger.Placed(adder) > 0
			})
		})
	}
	again := false
	for _, b := range a.barriers {
		switch g := b.gang; {
		case b.part != nil:
			_, hadTurn := a.parts[b.part]
			if !a.started[g] || !joint.Lacks(a.Ledger, b.part) || hadTurn && !slices.ContainsFunc(b.part.Classes, awaits) {
				continue
			}
			a.admitPart(g, b.part)
			again = again || !joint.Lacks(a.Ledger, b.part)
		case a.refused[g] != nil && (a.evictor != nil && g.Counted > 0 || slices.ContainsFunc(g.Classes, awaits)):
			a.admit(g)
			again = again || a.started[g]
		default:
			continue
		}
		a.serveUpTo(a.served)
	}
	return again
}

// closeBrokenGangs stops placing the spare members of gangs that have been evicted.
func (a *attempt) closeBrokenGangs() {
	if a.evictor == nil {
		return
	}
	for g := range a.started {
		if g.Counted > 0 && a.evictor.Broken(g) {
			a.refuseEvicted(g)
		}
	}
}

func (a *attempt) refuseEvicted(g *problem.Gang) {
	delete(a.started, g)
	a.refused[g] = &explain.Explanation{Message: fmt.Sprintf("%v: this plan evicts its running members.", g.Key)}
	a.joining = slices.DeleteFunc(a.joining, func(c *problem.Class) bool { return c.Gang == g })
	for _, c := range g.Classes {
		a.Want[c.ID] = 0
	}
}
