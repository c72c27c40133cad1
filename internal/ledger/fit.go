package ledger

import (
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
)

// Fits reports whether a pod of the class may be bound to the node now.
func (l *Ledger) Fits(c *problem.Class, node int32) bool {
	return c.Nodes.Allowed.Has(int(node)) && l.FitsLocally(c, node) && l.Broken(c.Wide, node) == nil
}

// FitsLocally is Fits for a node whose group is known to suit the class.
func (l *Ledger) FitsLocally(c *problem.Class, node int32) bool {
	return l.HasRoom(c, node) && (len(c.Local) == 0 || l.Broken(c.Local, node) == nil) &&
		(!c.Stateful() || l.needsMet(c, node)) && (l.Nominees == nil || !l.Crowds(c, node))
}

// fitsButForNeeds is Fits for a pod that has its grants already.
func (l *Ledger) fitsButForNeeds(c *problem.Class, node int32) bool {
	return c.Nodes.Allowed.Has(int(node)) && l.HasRoom(c, node) && l.Broken(c.Rules, node) == nil && (l.Nominees == nil || !l.Crowds(c, node))
}

// HasRoom reports whether the node has the resources for a pod of the class.
func (l *Ledger) HasRoom(c *problem.Class, node int32) bool {
	base := int(node) * l.width
	for _, ask := range c.Asks {
		if l.free[base+ask.Resource] < ask.Amount {
			return false
		}
	}
	return true
}

// Vacant reports whether the node has room for a pod of the class and nothing repels
// it. Further placements never make a node vacant.
func (l *Ledger) Vacant(c *problem.Class, node int32) bool {
	if !l.HasRoom(c, node) {
		return false
	}
	for i := range c.Rules {
		if r := &c.Rules[i]; r.Kind == problem.Apart && !l.Holds(r, node) {
			return false
		}
	}
	return true
}

// Slots returns an upper bound on how many more pods of the class the node takes,
// node rules aside.
func (l *Ledger) Slots(c *problem.Class, node int32) int32 {
	if !l.Vacant(c, node) {
		return 0
	}
	for i := range c.Rules {
		if r := &c.Rules[i]; r.Kind == problem.Apart && r.Self && r.Domain[node] >= 0 {
			return 1
		}
	}
	slots, room := int64(math.MaxInt32), l.Room(node)
	for _, ask := range c.Asks {
		if room[ask.Resource]-ask.Amount < ask.Amount { // as on most nodes of a full cluster, and it saves dividing
			return 1
		}
		slots = min(slots, room[ask.Resource]/ask.Amount)
	}
	return int32(slots)
}

// Broken returns the first of the rules that does not hold on the node, or nil.
func (l *Ledger) Broken(rules []problem.Rule, node int32) *problem.Rule {
	for i := range rules {
		if !l.Holds(&rules[i], node) {
			return &rules[i]
		}
	}
	return nil
}

// Holds reports whether the rule holds on the node.
func (l *Ledger) Holds(r *problem.Rule, node int32) bool {
	tally, domain := &l.tallies[r.Counter], r.Domain[node]
	switch {
	case domain < 0:
		return r.Kind == problem.Apart
	case r.Less > 0 && l.tallies[r.Less-1].Sum > 0:
		return l.Count(r.Net, domain) == 0
	case r.Kind == problem.Apart && l.occupied != nil && l.occupied[r.Counter] != nil:
		return !l.occupied[r.Counter].Has(int(node))
	case r.Kind == problem.Apart:
		return tally.Get(domain) == 0
	case r.Kind == problem.Near:
		return tally.Get(domain) > 0 || l.Founds(r)
	case r.FromZero:
		return tally.Get(domain) <= r.Slack
	}
	return tally.Get(domain)-tally.Min <= r.Slack
}

// Count returns how many pods a count takes in now, in one domain.
func (l *Ledger) Count(c problem.Net, domain int32) int32 {
	pods := l.tallies[c.Counter].Get(domain)
	if c.Less > 0 && pods > 0 {
		pods -= l.tallies[c.Less-1].Get(domain)
	}
	return pods
}

// Founds reports whether a Near rule lets its pod be the first of its kind.
func (l *Ledger) Founds(r *problem.Rule) bool {
	return len(r.Founding) > 0 && !slices.ContainsFunc(r.Founding, func(id int32) bool { return l.tallies[id].Sum > 0 })
}

// Objection returns why a rule with state keeps the class off the node, if one does.
func (l *Ledger) Objection(c *problem.Class, node int32) model.Objection {
	for _, need := range c.Needs {
		if objection := l.ObjectionTo(need, node); objection.Cause != "" {
			return objection
		}
	}
	return model.Objection{}
}

// ObjectionTo is Objection for one need.
func (l *Ledger) ObjectionTo(need problem.Need, node int32) model.Objection {
	if detail := l.states[need.Rule].Check(need.Need, node); detail != "" {
		return model.Objection{Cause: need.Traits().Cause, Detail: detail}
	}
	return model.Objection{}
}

// needsMet reports whether there is no objection, and is quicker where there is one.
func (l *Ledger) needsMet(c *problem.Class, node int32) bool {
	nodes := l.prospects(c)
	return (nodes == nil || nodes.Has(int(node))) && l.Objection(c, node).Cause == ""
}

// Crowds reports whether a pod of the class would not fit beside the unplaced pods that are
// nominated to the node, and that it must defer to.
func (l *Ledger) Crowds(c *problem.Class, node int32) bool {
	return len(l.NomineesOn(node)) > 0 && l.Probe(func() bool {
		room := slices.Clone(l.Room(node))
		for _, nominee := range l.Nominees[node] {
			if nominee == c || l.placed[nominee.ID] > 0 || !queue.Defers(c.First, nominee.First) {
				continue
			}
			for _, ask := range nominee.Asks {
				room[ask.Resource] = max(room[ask.Resource], 0) - ask.Amount // which cannot overflow
			}
			l.write(entry{kind: nominatedPod, sign: 1, seat: seat{node: node}, class: nominee})
		}
		return slices.ContainsFunc(c.Asks, func(ask problem.Ask) bool { return room[ask.Resource] < ask.Amount }) ||
			l.Broken(c.Rules, node) != nil || l.Objection(c, node).Cause != "" || l.Wary && l.leans(c, node)
	})
}

func (l *Ledger) leans(c *problem.Class, node int32) bool {
	return slices.ContainsFunc(c.Needs, func(need problem.Need) bool {
		state, ok := l.states[need.Rule].(rule.LeaningState)
		return ok && state.Leans(need.Need, node)
	})
}
