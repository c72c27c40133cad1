package volume

import (
	"slices"

	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file remembers where a need has been refused, so that each pod need not find that out anew, node by node.

// supply is the nodes not yet found to have run out of a choice's volumes.
type supply struct {
	nodes labels.Bitset
	asOf  int // how many volumes had been given back
}

// Candidates shrinks as later checks find that more nodes have run out.
func (s *state) Candidates(need rule.Need) labels.Bitset {
	n := need.(*Need)
	if len(n.unbound) == 0 || s.settled[n.unbound[0].id] != (settlement{node: anyNode}) {
		return nil
	}
	c := n.unbound[0].choice
	left := &s.supplies[c.id]
	if left.nodes == nil || left.asOf != s.givenBack {
		left.nodes, left.asOf = append(left.nodes[:0], c.nodes.Bitset...), s.givenBack
	}
	return left.nodes
}

// runOut notes that a node has no volume left for a choice, and cannot be given one.
func (s *state) runOut(c *choice, node int32) {
	if nodes := s.supplies[c.id].nodes; nodes != nil {
		nodes[node>>6] &^= 1 << (node & 63)
	}
}

// refusalsBefore is how often a need is refused before the nodes are noted.
const refusalsBefore = 64

// shortages is for the needs that only count against attach limits and capacities. Only giving
// something back can open a node to those. See BenchmarkAwkward/too_few_attach_slots.
type shortages struct {
	byNeed    []shortage
	reopened  []int32 // the nodes where something has been given back
	forgotten int     // how many came before those
}

type shortage struct {
	open     labels.Bitset // as of some position in reopened
	asOf     int
	refusals int
}

func (all *shortages) reopen(node int32) {
	const most = 1 << 16
	if len(all.reopened) == most {
		all.reopenAll()
	}
	all.reopened = append(all.reopened, node)
}

func (all *shortages) reopenAll() {
	all.reopened, all.forgotten = all.reopened[:0], all.forgotten+len(all.reopened)+1
}

// Prospects shrinks as checks fail, and grows as things are given back.
func (s *state) Prospects(need rule.Need) labels.Bitset {
	all := &s.shortages
	short := &all.byNeed[need.(*Need).id]
	if short.refusals < refusalsBefore {
		return nil
	}
	if short.open == nil || short.asOf < all.forgotten {
		short.open, short.asOf = append(short.open[:0], s.rules.all.Bitset...), all.forgotten+len(all.reopened)
	}
	for ; short.asOf < all.forgotten+len(all.reopened); short.asOf++ {
		short.open.Add(int(all.reopened[short.asOf-all.forgotten]))
	}
	return short.open
}

func (s *state) refuse(n *Need, node int32) {
	if len(n.disks)+len(n.solo)+len(n.unbound) > 0 || slices.ContainsFunc(n.demands, func(d demand) bool { return len(d.shared) > 0 }) {
		return
	}
	s.shortages.byNeed[n.id].refusals++
	if open := s.Prospects(n); open != nil {
		open[node>>6] &^= 1 << (node & 63)
	}
}
