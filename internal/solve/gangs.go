package solve

import (
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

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
	if a.Placer.Place(goal) || a.evictor != nil && a.evictor.Gang(goal) {
		delete(a.refused, g)
		a.started[g], a.joining = true, append(a.joining, g.Classes...)
		for _, c := range g.Classes {
			l.Pin(c)
		}
		a.closeBrokenGangs()
		return
	}
	a.onShortage()
	mark := l.Begin()
	if attempt := a.Placer.Approach(goal); a.Ctx.Err() == nil {
		a.refused[g] = explain.Gang(l, g, attempt)
	}
	l.End(mark, false)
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

// retryGangs gives another turn to the gangs that may have waited for a partner, or whose
// running members may have been reprieved, and reports whether any started.
func (a *attempt) retryGangs() bool {
	awaits := func(c *problem.Class) bool {
		return slices.ContainsFunc(c.Rules, func(r problem.Rule) bool {
			return r.Kind != problem.Apart && slices.ContainsFunc(a.Ledger.Counters[r.Counter].Adders, func(adder *problem.Class) bool {
				return adder.Gang != c.Gang && a.Ledger.Placed(adder) > 0
			})
		})
	}
	again := false
	for _, b := range a.barriers {
		if g := b.gang; g != nil && a.refused[g] != nil && (a.evictor != nil && g.Counted > 0 || slices.ContainsFunc(g.Classes, awaits)) {
			a.admit(g)
			again = again || a.started[g]
			a.serveUpTo(a.served)
		}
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
