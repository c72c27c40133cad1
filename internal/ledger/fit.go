package ledger

import (
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// Fits reports whether a pod of the class may be bound to the node now.
func (l *Ledger) Fits(c *problem.Class, node int32) bool {
	return c.Nodes.Allowed.Has(int(node)) && l.FitsLocally(c, node) && l.Broken(c.Wide, node) == nil
}

// FitsLocally is Fits for a node whose group is known to suit the class.
func (l *Ledger) FitsLocally(c *problem.Class, node int32) bool {
	return l.HasRoom(c, node) && (len(c.Local) == 0 || l.Broken(c.Local, node) == nil) &&
		(c.Need == nil || l.book.Allows(c.Need, node)) && (l.Reserved == nil || !l.Crowds(c, node))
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

// RulesDecide reports whether a pod of the class fits every allowed node that has room
// and on which its rules hold. Then only the room of the pods that it does not count matters.
func (l *Ledger) RulesDecide(c *problem.Class) bool { return c.Need == nil && l.Reserved == nil }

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

// Founds reports whether a Near rule lets its pod be the first of its kind.
func (l *Ledger) Founds(r *problem.Rule) bool {
	return len(r.Founding) > 0 && !slices.ContainsFunc(r.Founding, func(id int32) bool { return l.tallies[id].Sum > 0 })
}

// VolumeObjection returns why other pods' volumes keep the class off the node, if they do.
func (l *Ledger) VolumeObjection(c *problem.Class, node int32) string {
	if c.Need == nil {
		return ""
	}
	return l.book.Check(c.Need, node)
}

// Crowds reports whether a pod of the class would not fit beside the unplaced pods,
// of its priority or more, that are nominated to the node.
func (l *Ledger) Crowds(c *problem.Class, node int32) bool {
	if l.Reserved == nil || len(l.Reserved[node]) == 0 {
		return false
	}
	each := func(do func(*problem.Class)) {
		for _, nominee := range l.Reserved[node] {
			if nominee != c && nominee.Priority >= c.Priority && l.placed[nominee.ID] == 0 {
				do(nominee)
			}
		}
	}
	room := slices.Clone(l.Room(node))
	each(func(nominee *problem.Class) {
		for _, ask := range nominee.Asks {
			room[ask.Resource] = max(room[ask.Resource], 0) - ask.Amount
		}
		l.reserve(nominee, 1)
	})
	crowds := slices.ContainsFunc(c.Asks, func(ask problem.Ask) bool { return room[ask.Resource] < ask.Amount }) ||
		l.Broken(c.Rules, node) != nil || l.VolumeObjection(c, node) != ""
	each(func(nominee *problem.Class) { l.reserve(nominee, -1) })
	return crowds
}

func (l *Ledger) reserve(c *problem.Class, pods int32) {
	l.count(c.Adds, c.Nominated, pods)
	l.count(c.WhileNominated, c.Nominated, pods)
	l.book.Reserve(c.Nominee, c.Nominated, int(pods))
}
