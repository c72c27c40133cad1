package flow

import "math"

// simplex is the primal network simplex with block search (Grigoriadis 1986) on
// a strongly feasible tree (Cunningham 1976), which rules out cycling. A pivot
// takes O(n+m) time; their number has no polynomial bound but is small in practice.
//
// It departs from the textbook in three ways. An arc outside the tree is stored
// in the one direction in which it has room, so pricing needs no bound flag. The
// room of a tree arc is kept at its lower node. And a pivot reprices whichever
// side of the tree is smaller: prices then drift and may wrap around, which is
// harmless because only their differences are read.
type simplex struct {
	*state
	offers []offer
	halves []half // the half that each offer stands for
	cursor int    // next offer to price
	block  int

	// The tree spans the nodes and an artificial root, numbered last.
	tree       []branch
	next, prev []int32 // circular preorder
	last       []int32 // last node of the subtree in preorder
}

// offer is a half that may enter the tree.
type offer struct {
	from, to int32
	cost     int64
}

// branch joins a node to its parent.
type branch struct {
	parent, size int32
	offer        int32 // none for an artificial arc
	half         half  // the half that points at the parent
	up, down     int64 // room towards the parent and away from it
}

// solve starts from a freshly loaded state. If the problem is infeasible it
// leaves excess from which no deficit can be reached, and returns errStuck.
func (s *simplex) solve(g *Graph) error {
	if err := s.list(g); err != nil {
		return err
	}
	s.plant()
	for {
		in, scanned := s.entering()
		if in == none {
			return s.harvest()
		}
		if err := s.spend(scanned + s.pivot(in)); err != nil {
			return err
		}
	}
}

// list deals the arcs out so that each block samples the whole graph.
func (s *simplex) list(g *Graph) error {
	m := len(g.arcs)
	s.offers, s.halves = resize(s.offers, m)[:0], resize(s.halves, m)[:0]
	stride := max(3, m/max(1, len(g.supply)))
	for start := range stride {
		for a := start; a < m; a += stride {
			if e := &g.arcs[a]; s.pairs[a].room[0] > 0 && e.from != e.to {
				s.offers = append(s.offers, offer{int32(e.from), int32(e.to), e.cost})
				s.halves = append(s.halves, half(2*a))
			}
		}
		if err := s.spend(m / stride); err != nil {
			return err
		}
	}
	s.cursor, s.block = 0, max(10, int(math.Sqrt(float64(len(s.offers)))))
	return nil
}

// plant hangs every node from the root by an artificial arc that carries its excess.
func (s *simplex) plant() {
	n := len(s.excess)
	root := int32(n)
	s.tree, s.price = resize(s.tree, n+1), resize(s.price, n+1)
	s.next, s.prev, s.last = resize(s.next, n+1), resize(s.prev, n+1), resize(s.last, n+1)
	for u := range root {
		b := branch{parent: root, size: 1, offer: none}
		if x := s.excess[u]; x >= 0 {
			b.up, b.down, s.price[u] = Unlimited-x, x, 0
		} else {
			b.up, b.down, s.price[u] = -x, Unlimited+x, s.pathCost+1
		}
		s.tree[u], s.last[u] = b, u
		s.link(u, u+1)
	}
	s.tree[root], s.price[root] = branch{parent: none, size: root + 1}, 0
	s.link(root, 0)
	s.last[root] = s.prev[root]
}

func (s *simplex) link(u, v int32) { s.next[u], s.prev[v] = v, u }

// entering returns the best offer of the first block that has a negative one.
func (s *simplex) entering() (in int32, scanned int) {
	for scanned < len(s.offers) {
		lo := s.cursor
		hi := min(lo+s.block, len(s.offers))
		scanned += hi - lo
		s.cursor = hi
		if hi == len(s.offers) {
			s.cursor = 0
		}
		if i := mostNegative(s.offers[lo:hi], s.price); i != none {
			return int32(lo + i), scanned
		}
	}
	return none, scanned
}

func mostNegative(offers []offer, price []int64) int {
	best, least := none, int64(0)
	for i, o := range offers {
		if c := o.cost + price[o.from] - price[o.to]; c < least {
			best, least = i, c
		}
	}
	return best
}

// pivot sends flow around the cycle that an offer closes, swaps the offer for the
// arc that blocks, and returns the steps taken.
func (s *simplex) pivot(in int32) (steps int) {
	tree, o, h := s.tree, s.offers[in], s.halves[in]
	room := s.pairs[h>>1].room[h&1]

	// Flow runs down from the apex to o.from and up again from o.to. Of the arcs
	// that block, the last one on that way keeps the tree strongly feasible.
	downRoom, upRoom := int64(Unlimited), int64(Unlimited)
	downAt, upAt := int32(none), int32(none)
	apex, v := o.from, o.to
	for ; apex != v; steps++ {
		if a, b := &tree[apex], &tree[v]; a.size < b.size {
			if a.down < downRoom {
				downRoom, downAt = a.down, apex
			}
			apex = a.parent
		} else {
			if b.up <= upRoom {
				upRoom, upAt = b.up, v
			}
			v = b.parent
		}
	}
	x := min(room, downRoom, upRoom)
	if x > 0 {
		for u := o.from; u != apex; u = tree[u].parent {
			tree[u].down -= x
			tree[u].up += x
		}
		for u := o.to; u != apex; u = tree[u].parent {
			tree[u].up -= x
			tree[u].down += x
		}
	}

	reduced := o.cost + s.price[o.from] - s.price[o.to]
	switch {
	case upAt != none && upRoom == x:
		s.retire(upAt)
		s.regraft(upAt, o.to, apex, branch{parent: o.from, offer: in, half: h ^ 1, up: x, down: room - x})
		return steps + s.reprice(o.to, reduced)
	case room == x:
		s.pairs[h>>1].room[h&1], s.pairs[h>>1].room[h&1^1] = 0, room
		s.reverse(in)
		return steps
	default:
		s.retire(downAt)
		s.regraft(downAt, o.from, apex, branch{parent: o.to, offer: in, half: h, up: room - x, down: x})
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
	b := &s.tree[u]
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
// back by the branch b. The old and the new parent both lie under apex.
func (s *simplex) regraft(top, u, apex int32, b branch) {
	tree, next, prev, last := s.tree, s.next, s.prev, s.last
	size, oldParent, newParent := tree[top].size, tree[top].parent, b.parent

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
	b.size = size
	for w := u; ; {
		old := tree[w]
		tree[w] = b
		if w == top {
			break
		}
		b = branch{parent: w, size: size - old.size, offer: old.offer, half: old.half ^ 1, up: old.down, down: old.up}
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
		switch b := &s.tree[u]; {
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
