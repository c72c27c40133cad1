package flow

// simplex is the primal network simplex with block search (Grigoriadis 1986) on
// a strongly feasible tree (Cunningham 1976), which rules out cycling. A pivot
// takes O(n+m) time; their number has no polynomial bound but is small in practice.
//
// It departs from the textbook in four ways. The runners-up of a block compete
// again in the next pivots. An arc outside the tree is stored in the one direction
// in which it has room, so pricing needs no bound flag. The room of a tree arc is
// kept at its lower node. And a pivot reprices whichever side of the tree is
// smaller: prices then drift and may wrap around, which is harmless because only
// their differences are read.
type simplex struct {
	*state
	offers []offer
	halves []half  // the half that each offer stands for
	cursor int     // next offer to price
	block  int     // offers priced for a pivot
	short  []keyed // the best offers seen lately, by reduced cost
	keep   int     // the most that short holds

	// The tree spans the nodes and an artificial root, numbered last.
	tree       []knot
	branches   []branch
	next, prev []int32 // circular preorder
	last       []int32 // last node of the subtree in preorder
}

// offer is a half that may enter the tree.
type offer struct {
	from, to int32
	cost     int64
}

// knot is all that a walk up the tree waits for, and so is kept small.
type knot struct{ parent, size int32 }

// branch is the arc between a node and its parent.
type branch struct {
	offer    int32 // none for an artificial arc
	half     half  // the half that points at the parent
	up, down int64 // room towards the parent and away from it
}

// solve starts from a freshly loaded state. If the problem is infeasible it
// leaves excess from which no deficit can be reached, and returns errStuck. Past
// budget steps it returns errBudget.
func (s *simplex) solve(g *Graph, budget int64) error {
	if err := s.list(g); err != nil {
		return err
	}
	s.plant()
	for {
		in, scanned := s.entering()
		if in == none {
			return s.harvest()
		}
		if s.steps > budget {
			return errBudget
		}
		if err := s.spend(scanned + s.pivot(in)); err != nil {
			return err
		}
	}
}

// plant hangs every node from the root by an artificial arc that carries its excess.
func (s *simplex) plant() {
	n := len(s.excess)
	root := int32(n)
	s.tree, s.branches, s.price = resize(s.tree, n+1), resize(s.branches, n), resize(s.price, n+1)
	s.next, s.prev, s.last = resize(s.next, n+1), resize(s.prev, n+1), resize(s.last, n+1)
	for u := range root {
		b := branch{offer: none}
		if x := s.excess[u]; x >= 0 {
			b.up, b.down, s.price[u] = Unlimited-x, x, 0
		} else {
			b.up, b.down, s.price[u] = -x, Unlimited+x, s.pathCost+1
		}
		s.tree[u], s.branches[u], s.last[u] = knot{root, 1}, b, u
		s.link(u, u+1)
	}
	s.tree[root], s.price[root] = knot{none, root + 1}, 0
	s.link(root, 0)
	s.last[root] = s.prev[root]
}

func (s *simplex) link(u, v int32) { s.next[u], s.prev[v] = v, u }

// pivot sends flow around the cycle that an offer closes, swaps the offer for the
// arc that blocks, and returns the steps taken.
func (s *simplex) pivot(in int32) (steps int) {
	tree, branches, o, h := s.tree, s.branches, s.offers[in], s.halves[in]
	room := s.pairs[h>>1].room[h&1]

	// Flow runs down from the apex to o.from and up again from o.to. Of the arcs
	// that block, the last one on that way keeps the tree strongly feasible.
	downRoom, upRoom := int64(Unlimited), int64(Unlimited)
	downAt, upAt := int32(none), int32(none)
	apex, v := o.from, o.to
	for ; apex != v; steps++ {
		if a, b := tree[apex], tree[v]; a.size < b.size {
			if down := branches[apex].down; down < downRoom {
				downRoom, downAt = down, apex
			}
			apex = a.parent
		} else {
			if up := branches[v].up; up <= upRoom {
				upRoom, upAt = up, v
			}
			v = b.parent
		}
	}
	x := min(room, downRoom, upRoom)
	if x > 0 {
		for u := o.from; u != apex; u = tree[u].parent {
			branches[u].down -= x
			branches[u].up += x
		}
		for u := o.to; u != apex; u = tree[u].parent {
			branches[u].up -= x
			branches[u].down += x
		}
	}

	reduced := o.cost + s.price[o.from] - s.price[o.to]
	switch {
	case upAt != none && upRoom == x:
		s.retire(upAt)
		s.regraft(upAt, o.to, o.from, apex, branch{offer: in, half: h ^ 1, up: x, down: room - x})
		return steps + s.reprice(o.to, reduced)
	case room == x:
		s.pairs[h>>1].room[h&1], s.pairs[h>>1].room[h&1^1] = 0, room
		s.reverse(in)
		return steps
	default:
		s.retire(downAt)
		s.regraft(downAt, o.from, o.to, apex, branch{offer: in, half: h, up: room - x, down: x})
		return steps + s.reprice(o.from, -reduced)
	}
}

func (s *simplex) reverse(i int32) {
	o := &s.offers[i]
	o.from, o.to, o.cost = o.to, o.from, -o.cost
	s.halves[i] ^= 1
}

// retire writes back the room of u's tree arc and turns its offer towards room.
func (s *simplex) retire(u int32) {
	b := &s.branches[u]
	if b.offer == none {
		return
	}
	p := &s.pairs[b.half>>1]
	p.room[b.half&1], p.room[b.half&1^1] = b.up, b.down
	if p.room[s.halves[b.offer]&1] == 0 {
		s.reverse(b.offer)
	}
}

// regraft cuts off the subtree of top, makes its node u the new top, and hangs it
// from newParent by the branch b. The old and the new parent both lie under apex.
func (s *simplex) regraft(top, u, newParent, apex int32, b branch) {
	tree, next, prev, last := s.tree, s.next, s.prev, s.last
	size, oldParent := tree[top].size, tree[top].parent

	before, end := prev[top], last[top]
	s.link(before, next[end])
	for w := oldParent; w != none && last[w] == end; w = tree[w].parent {
		last[w] = before
	}
	for w := oldParent; w != apex; w = tree[w].parent {
		tree[w].size -= size
	}

	// Going up from u, each node follows its former child in preorder, with what
	// lay before and after that child's subtree.
	before, end = prev[u], last[u]
	tail, after := end, next[end]
	for w, k := u, (knot{newParent, size}); ; {
		old, arc := tree[w], s.branches[w]
		tree[w], s.branches[w] = k, b
		if w == top {
			break
		}
		k, b = knot{w, size - old.size}, branch{offer: arc.offer, half: arc.half ^ 1, up: arc.down, down: arc.up}
		w = old.parent
		wBefore := prev[w]
		s.link(tail, w)
		tail, before = before, wBefore
		if last[w] != end {
			s.link(tail, after)
			end = last[w]
			tail, after = end, next[end]
		}
	}
	for w := top; w != newParent; w = tree[w].parent {
		last[w] = tail
	}

	s.link(tail, next[newParent])
	s.link(newParent, u)
	for w := newParent; w != none && last[w] == newParent; w = tree[w].parent {
		last[w] = tail
	}
	for w := newParent; w != apex; w = tree[w].parent {
		tree[w].size += size
	}
}

// reprice raises the prices in u's subtree by delta relative to all others, and
// returns how many it changed.
func (s *simplex) reprice(u int32, delta int64) int {
	next, prev, price := s.next, s.prev, s.price
	count, v := int(s.tree[u].size), s.last[u]
	if rest := len(price) - count; rest < count {
		u, v, count, delta = next[v], prev[u], rest, -delta
	}
	// Walking in from both ends lets two chains of loads overlap.
	for range count / 2 {
		price[u] += delta
		price[v] += delta
		u, v = next[u], prev[v]
	}
	if count%2 == 1 {
		price[u] += delta
	}
	return count
}

// harvest writes the tree back into the state.
func (s *simplex) harvest() (err error) {
	n := len(s.excess)
	for u := range int32(n) {
		s.retire(u)
		s.price[u] -= s.price[n]
		switch b := &s.branches[u]; {
		case b.offer != none:
			s.excess[u] = 0
		case s.excess[u] >= 0:
			s.excess[u] = b.down
		default:
			s.excess[u] = -b.up
		}
		if s.excess[u] != 0 {
			err = errStuck
		}
	}
	s.price = s.price[:n]
	return err
}
