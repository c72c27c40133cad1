package joint

import (
	"cmp"
	"iter"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// domain is one value of a tie's topology.
type domain struct {
	nodes   []int32
	settled bool  // holds pods that the tie is about
	whole   bool  // might hold every pod of the roles, not only the goal's
	room    int32 // an upper bound on the tied pods that it holds
	slots   int64 // for the largest tied role
	cost    int64 // of its cheapest node to that role
}

func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// tighter puts first the domain that leaves the roomy ones free.
func tighter(a, b domain) int {
	return cmp.Or(before(a.settled, b.settled), before(a.whole, b.whole), cmp.Compare(b.room, a.room), cmp.Compare(a.cost, b.cost), cmp.Compare(a.slots, b.slots))
}

func roomier(a, b domain) int {
	return cmp.Or(before(a.settled, b.settled), cmp.Compare(b.room, a.room), cmp.Compare(a.slots, b.slots))
}

// tie meets the goal in one domain of each tie if it can, and in few domains of the
// preferred ones if it cannot.
func (p *Placer) tie(ties []problem.Tie, within scope) bool {
	if len(ties) == 0 {
		return p.fill(within)
	}
	tie, need := ties[0], p.Total
	for _, role := range p.Roles {
		if !slices.Contains(tie.Classes, role.Class) {
			need -= p.ledger.Left(role.Class)
		}
	}
	try := func(domains []domain) bool {
		return p.ctx.Err() == nil && p.tie(ties[1:], p.narrow(within, tie, domains))
	}
	domains := p.survey(tie, within)
	slices.SortStableFunc(domains, tighter)
	for i, d := range domains {
		// Beside running members, another domain would be a second one.
		if d.room >= need && (d.settled || !domains[0].settled) && try(domains[i:i+1]) {
			return true
		}
	}
	if !tie.Required {
		slices.SortStableFunc(domains, roomier)
		var room int32
		for count, stride := 1, 1; count <= len(domains); count++ {
			if room += domains[count-1].room; room >= need && count > 1 && count%stride == 0 {
				if try(domains[:count]) {
					return true
				}
				stride = 1 + count/8
			}
		}
	}
	// The rules themselves keep what is required, and may allow more than one domain.
	// Ties double the tries, so past the budget all the rest are let go at once.
	if p.steps -= len(p.ledger.Nodes); p.steps < 0 {
		return p.fill(within)
	}
	return p.tie(ties[1:], within)
}

// survey measures the domains that have room for any tied role.
func (p *Placer) survey(tie problem.Tie, within scope) []domain {
	domains, slots := make([]domain, tie.Domains), make([]int64, tie.Domains)
	var pods int32
	for i, role := range p.Roles {
		c := role.Class
		if !slices.Contains(tie.Classes, c) {
			continue
		}
		clear(slots)
		largest := pods == 0
		for node := range p.allowed(c, within[i]) {
			if d := tie.Domain[node]; d >= 0 {
				n := int64(p.ledger.Slots(c, node))
				if largest && n > 0 && (slots[d] == 0 || c.Nodes.Cost(node) < domains[d].cost) {
					domains[d].cost = c.Nodes.Cost(node)
				}
				slots[d] += n
			}
		}
		for d := range domains {
			if domains[d].room += int32(min(slots[d], int64(p.ledger.Left(c)))); largest {
				domains[d].slots = slots[d]
			}
		}
		pods += p.ledger.Left(c)
	}
	for node, d := range tie.Domain {
		if d >= 0 && domains[d].room > 0 {
			domains[d].nodes = append(domains[d].nodes, int32(node))
		}
	}
	for d := range domains {
		domains[d].settled, domains[d].whole = p.ledger.Tally(tie.Counter).Get(int32(d)) > 0, domains[d].room == pods
	}
	return slices.DeleteFunc(domains, func(d domain) bool { return d.room == 0 })
}

// allowed yields the nodes of a set, or of the cluster, that pass the class's node rules.
func (p *Placer) allowed(c *problem.Class, within labels.Bitset) iter.Seq[int32] {
	if within == nil {
		within = c.Nodes.Allowed
	}
	return func(yield func(int32) bool) {
		for node := range within.All() {
			if c.Nodes.Allowed.Has(node) && !yield(int32(node)) {
				return
			}
		}
	}
}

// narrow confines the tied roles to the domains.
func (p *Placer) narrow(within scope, tie problem.Tie, domains []domain) scope {
	nodes := labels.NewBitset(len(p.ledger.Nodes))
	for _, d := range domains {
		for _, node := range d.nodes {
			nodes.Add(int(node))
		}
	}
	narrowed := slices.Clone(within)
	for i, role := range p.Roles {
		if !slices.Contains(tie.Classes, role.Class) {
			continue
		}
		if narrowed[i] = nodes; within[i] != nil {
			narrowed[i] = nodes.Clone()
			narrowed[i].And(within[i])
		}
	}
	return narrowed
}
