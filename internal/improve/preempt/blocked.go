package preempt

import (
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// blocked is the nodes that have turned out to be in the domain of a pod which repels, and which cannot be evicted. Each
// class would otherwise find that out anew, node by node. See BenchmarkAwkward/evicting_in_vain_for_a_port.
type blocked struct {
	nodes  labels.Bitset
	cursor ledger.Cursor
}

// blockKey is equal for the classes that the same pods block.
type blockKey struct {
	counter  int32
	priority int32
	ticket   *cluster.Ticket
}

func blockKeyOf(c *problem.Class, r *problem.Rule) blockKey {
	return blockKey{r.Counter, c.First.Priority, c.First.Ticket}
}

// lasts reports whether a running pod that a class may not evict is safe from those with its key, whatever else happens.
func (e *Evictor) lasts(pod *cluster.Pod, c *problem.Class) bool {
	return e.stays(pod) || pod.Priority >= c.First.Priority && !pod.Terminating && (e.Account == nil || !e.Account.Reclaims(c.First, pod))
}

// block notes that a node's domain has such a pod, or one that this plan has put there.
func (e *Evictor) block(c *problem.Class, r *problem.Rule, node int32) {
	nodes := e.blockedFor(c, r)
	if nodes == nil {
		nodes = labels.NewBitset(len(e.Nodes))
		e.blocked[blockKeyOf(c, r)] = &blocked{nodes, e.Present()}
	}
	for _, member := range r.Members(r.Domain[node]) {
		nodes.Add(int(member))
	}
}

// blockedFor returns those nodes, less the domains that have changed since, or nil.
func (e *Evictor) blockedFor(c *problem.Class, r *problem.Rule) labels.Bitset {
	b := e.blocked[blockKeyOf(c, r)]
	if b == nil {
		return nil
	}
	e.Changed(&b.cursor, func(node int32) {
		if !b.nodes.Has(int(node)) {
			return
		}
		for _, member := range r.Members(r.Domain[node]) {
			b.nodes.Remove(int(member))
		}
	})
	return b.nodes
}

// keepUnblocked takes out of a set the nodes that are known to be blocked for a class.
func (e *Evictor) keepUnblocked(c *problem.Class, nodes labels.Bitset) {
	for i := range c.Rules {
		r := &c.Rules[i]
		if r.Kind != problem.Apart {
			continue
		}
		blocked := e.blockedFor(c, r)
		if blocked == nil {
			continue
		}
		if r.Less > 0 { // the pod there may be of its own kin
			blocked = blocked.Clone()
			blocked.AndNot(r.NodesIn(e.Tally(r.Less - 1).Occupied()...))
		}
		nodes.AndNot(blocked)
	}
}
