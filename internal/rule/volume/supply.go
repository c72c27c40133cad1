package volume

import (
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file remembers where a need has been refused, so that each pod need not find that out anew, node by node.

// supply is the nodes not yet found to have run out of a choice's volumes, or of those for all the claims of a need.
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
	left := &s.supplies[n.supply]
	if left.nodes == nil || left.asOf != s.givenBack {
		left.nodes, left.asOf = append(left.nodes[:0], n.unbound[0].choice.nodes.Bitset...), s.givenBack
	}
	return left.nodes
}

// runOut notes that a node has too few volumes left for a need, and cannot be given more.
func (s *state) runOut(n *Need, node int32) {
	if nodes := s.supplies[n.supply].nodes; nodes != nil {
		nodes.Remove(int(node))
	}
}

// checksBefore is how often a need is checked before the answers are kept.
const checksBefore = 256

// memo keeps the answers for the needs that only count against attach limits and capacities, until their nodes
// change. See BenchmarkAwkward/too_few_attach_slots.
type memo struct {
	byNeed    []findings
	changed   []int32 // nodes
	forgotten int     // how many came before those
}

type findings struct {
	open, passed labels.Bitset // not known to fail, and known not to
	asOf         int           // a position among the changes
	asked        int
}

func (m *memo) note(node int32) {
	const most = 1 << 16
	if len(m.changed) == most {
		m.forget()
	}
	m.changed = append(m.changed, node)
}

func (m *memo) forget() { m.changed, m.forgotten = m.changed[:0], m.forgotten+len(m.changed)+1 }

// findings returns those of a need, up to date, or nil if none are kept.
func (s *state) findings(n *Need) *findings {
	if !n.counted {
		return nil
	}
	m, f := &s.memo, &s.memo.byNeed[n.id]
	f.asked++
	if f.asked < checksBefore {
		return nil
	}
	present := m.forgotten + len(m.changed)
	if f.open == nil || f.asOf < m.forgotten {
		f.open, f.passed, f.asOf = append(f.open[:0], s.rules.all.Bitset...), labels.NewBitset(len(s.rules.Nodes)), present
	}
	for ; f.asOf < present; f.asOf++ {
		node := m.changed[f.asOf-m.forgotten]
		f.open.Add(int(node))
		f.passed.Remove(int(node))
	}
	return f
}

// Prospects shrinks as checks fail, and grows as nodes change.
func (s *state) Prospects(need rule.Need) labels.Bitset {
	if f := s.findings(need.(*Need)); f != nil {
		return f.open
	}
	return nil
}
