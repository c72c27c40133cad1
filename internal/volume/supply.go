package volume

import "github.com/flowsched/flowsched/labels"

// supply is the nodes not yet found to have run out of a choice's volumes. Each pod with
// a claim of its own would otherwise find that out anew, node by node.
type supply struct {
	nodes labels.Bitset
	asOf  int // how many volumes had been given back
}

// Supplied returns a set outside which Check fails, or nil. Later checks may take nodes
// out of it, and it holds until the next Remove.
func (b *Book) Supplied(n *Need) labels.Bitset {
	if len(n.unbound) == 0 || b.settled[n.unbound[0].id] != (settlement{node: anyNode}) {
		return nil
	}
	c := n.unbound[0].choice
	s := &b.supplies[c.id]
	if s.nodes == nil || s.asOf != b.givenBack {
		s.nodes, s.asOf = append(s.nodes[:0], c.nodes.Bitset...), b.givenBack
	}
	return s.nodes
}

// Allows reports whether Check passes, and is quicker where it does not.
func (b *Book) Allows(n *Need, node int32) bool {
	nodes := b.Supplied(n)
	return (nodes == nil || nodes.Has(int(node))) && b.Check(n, node) == ""
}

// runOut notes that a node has no volume left for a choice, and cannot be given one.
func (b *Book) runOut(c *choice, node int32) {
	if nodes := b.supplies[c.id].nodes; nodes != nil {
		nodes[node>>6] &^= 1 << (node & 63)
	}
}
