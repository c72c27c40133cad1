package flow

// cut explains a state in which some excess can reach no deficit, as an [*InfeasibleError].
// The nodes that such excess can reach have no room on any half that leaves them. In a
// mirrored network those nodes lack what the others cannot send, so the others are the cut.
func (n *network) cut(g *Graph) error {
	marks := make([]mark, len(n.rows))
	for _, m := range [...]mark{drained, flooded} {
		if err := n.spread(marks, m); err != nil {
			return err
		}
	}
	e := &InfeasibleError{Nodes: make([]Node, 0, len(marks))}
	for u := range g.Nodes() {
		if err := n.spend(1); err != nil {
			return err
		}
		if marks[u] == flooded {
			e.Excess += n.excess[u]
		}
		if (marks[u] == flooded) != n.mirrored {
			e.Nodes = append(e.Nodes, u)
		}
	}
	return e
}

// mark says on which side of the cut a node is. It has the sign of the excesses from which
// it spreads.
type mark int8

const (
	drained mark = -1 // can reach a deficit
	flooded mark = 1  // is not drained, and can be reached from an excess that is not
)

// spread gives the mark m to all the unmarked nodes that are due it.
func (n *network) spread(marks []mark, m mark) error {
	queue := make([]int32, 0, len(marks))
	for u, x := range n.excess {
		if err := n.tick(u); err != nil {
			return err
		}
		if x*int64(m) > 0 && marks[u] == 0 {
			marks[u], queue = m, append(queue, int32(u))
		}
	}
	for k := 0; k < len(queue); k++ {
		r := n.rows[queue[k]]
		if m == flooded {
			r.end = r.mid
		}
		for i, e := range n.slots[r.first:r.end] {
			if err := n.tick(i + 1); err != nil {
				return err
			}
			if v := e.head(n.mask()); marks[v] == 0 && (m == flooded || e.enters()) {
				marks[v], queue = m, append(queue, v)
			}
		}
		if err := n.spend(int(r.end-r.first) + 1); err != nil {
			return err
		}
	}
	return nil
}
