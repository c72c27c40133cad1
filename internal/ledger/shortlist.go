package ledger

import (
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// A shortlist has at most one node in so many, or else minShortlist nodes. Looking at each
// node of a longer one is no quicker than the picker's indexes: see BenchmarkAwkward/apart_by_host.
const nodesPerListed, minShortlist = 8, 16

// Shortlist returns the only nodes that further pods of the class may fit, if those are
// known to be few, and otherwise nil. They are the nodes of the pods that it must join,
// those without the pods that it must avoid, or those where what it needs has not run out.
// The set is read-only, and good until the next call or change.
func (l *Ledger) Shortlist(c *problem.Class) labels.Bitset {
	few := max(len(l.Nodes)/nodesPerListed, minShortlist)
	for i := range c.Local {
		r := &c.Local[i]
		switch pods := int(l.tallies[r.Counter].Sum); {
		case r.Kind == problem.Near && pods <= few && !l.Founds(r):
			return r.NodesIn(l.tallies[r.Counter].Occupied()...)
		case r.Kind == problem.Apart && pods > 0 && 2*pods >= c.Nodes.Size:
			l.listed = append(l.listed[:0], c.Nodes.Allowed...)
			nodes := l.listed
			l.Keep(r, nodes)
			if nodes.Count() <= few {
				return nodes
			}
		}
	}
	if nodes := l.Candidates(c); nodes != nil && nodes.Count() <= few {
		return nodes
	}
	return nil
}

// Open returns a set of nodes outside which the class does not fit, or nil. It leaves out those with
// a pod to avoid, where they are many, and those where something has run out. It may be in the scratch set.
func (l *Ledger) Open(c *problem.Class, scratch *labels.Bitset) labels.Bitset {
	open := l.prospects(c)
	for i := range c.Local {
		if r := &c.Local[i]; r.Kind == problem.Apart && int(l.tallies[r.Counter].Sum)*nodesPerListed >= len(l.Nodes) {
			if open == nil {
				open = c.Nodes.Allowed
			}
			*scratch = append((*scratch)[:0], open...)
			open = *scratch
			l.Keep(r, open)
		}
	}
	return open
}

// Keep takes out of a set the nodes on which a rule does not hold.
func (l *Ledger) Keep(r *problem.Rule, nodes labels.Bitset) {
	switch {
	case r.PerNode && r.Kind == problem.Apart:
		var own []int32 // where the pods that the rule does not count may be all that there is
		if r.Less > 0 {
			for _, domain := range l.tallies[r.Less-1].Occupied() {
				if node := r.Members(domain)[0]; nodes.Has(int(node)) && l.Holds(r, node) {
					own = append(own, node)
				}
			}
		}
		nodes.AndNot(l.occupiedBy(r.Counter))
		for _, node := range own {
			nodes.Add(int(node))
		}
	case r.Kind == problem.Near && r.Fine() && !l.Founds(r):
		nodes.And(r.NodesIn(l.tallies[r.Counter].Occupied()...))
	case r.Kind == problem.Near && r.Fine():
		nodes.And(r.Nodes)
	case !r.Fine():
		if r.Kind != problem.Apart {
			nodes.And(r.Nodes)
		}
		for domain, members := range r.Sets() {
			if !l.Holds(r, r.Members(int32(domain))[0]) {
				nodes.AndNot(members)
			}
		}
	case nodes.Count() > 2*r.Domains:
		if r.Kind != problem.Apart {
			nodes.And(r.Nodes)
		}
		for domain := range int32(r.Domains) {
			if members := r.Members(domain); !l.Holds(r, members[0]) {
				for _, node := range members {
					nodes.Remove(int(node))
				}
			}
		}
	default:
		for node := range nodes.All() {
			if !l.Holds(r, int32(node)) {
				nodes.Remove(node)
			}
		}
	}
}

// Candidates returns a set of nodes outside which something that the class needs has run out, or
// nil. It holds while no pod with a sequential need is lifted.
func (l *Ledger) Candidates(c *problem.Class) labels.Bitset {
	for _, need := range c.Needs {
		if nodes := l.states[need.Rule].Candidates(need.Need); nodes != nil {
			return nodes
		}
	}
	return nil
}

// prospects is [Ledger.Candidates], or a set like that which holds only while pods are placed.
func (l *Ledger) prospects(c *problem.Class) labels.Bitset {
	nodes := l.Candidates(c)
	for i := 0; i < len(c.Needs) && nodes == nil; i++ {
		nodes = l.states[c.Needs[i].Rule].Prospects(c.Needs[i].Need)
	}
	return nodes
}

// occupiedBy returns the nodes where a counter by node is above zero, and keeps that up to date.
func (l *Ledger) occupiedBy(counter int32) labels.Bitset {
	if l.occupied == nil {
		l.occupied = make([]labels.Bitset, len(l.Counters))
	}
	if l.occupied[counter] == nil {
		l.occupied[counter] = l.Counters[counter].NodesIn(l.tallies[counter].Occupied()...)
	}
	return l.occupied[counter]
}

func (l *Ledger) noteOccupied(counter, node, domain int32) {
	if nodes := l.occupied[counter]; nodes != nil && nodes.Has(int(node)) != (l.tallies[counter].Get(domain) > 0) {
		nodes[node/64] ^= 1 << (node % 64)
	}
}
