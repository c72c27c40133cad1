package flow

// crossover gives the simplex a tree for the present flow, which is feasible and
// ε-optimal. The smaller ε is, the fewer pivots are left to make.
func (s *scaling) crossover(t *simplex) error {
	if err := s.span(t); err != nil {
		return err
	}
	for a := range int32(len(s.pairs)) {
		if err := s.tick(int(a)); err != nil {
			return err
		}
		switch p := &s.pairs[a]; {
		case p.room == [2]int64{}:
			t.sides[a] = neither
		case p.room[1] == 0:
			t.sides[a] = empty
		case p.room[1] == t.width(a):
			t.sides[a] = full
		default:
			t.sides[a] = between
		}
	}
	for u, h := range t.halves {
		if err := s.tick(u); err != nil {
			return err
		}
		if h >= 0 {
			x := s.pairs[h>>1].room[1]
			room := [2]int64{t.width(h>>1) - x, x}
			t.branches[u], t.sides[h>>1] = branch{room[h&1], room[h&1^1]}, neither
		}
	}

	if err := s.settle(t); err != nil {
		return err
	}
	return t.survey()
}

// settle brings each arc that is between its bounds to one of them or into the tree, by a
// pivot in the direction that costs no more. It puts the prices right once, at the end, since
// these pivots tend to move large subtrees.
func (s *scaling) settle(t *simplex) error {
	for a := range int32(len(t.sides)) {
		if err := s.tick(int(a)); err != nil {
			return err
		}
		if t.sides[a] != between {
			continue
		}
		h, back := 2*a, s.pairs[a].room[1]
		if t.cycleCost(h) > 0 {
			h, back = h+1, t.width(a)-back
		}
		_, steps := t.pivot(h, t.width(a)-back, back)
		if err := s.spend(pivotSteps + 2*steps); err != nil {
			return err
		}
	}
	for u := t.next[t.root()]; u != t.root(); u = t.next[u] {
		if t.halves[u] >= 0 {
			t.prices[u] += t.gap(u)
		}
		if err := s.spend(1); err != nil {
			return err
		}
	}
	return nil
}

// cycleCost returns the cost of the cycle that the half h closes in the tree, whether or not
// the prices are up to date.
func (s *simplex) cycleCost(h half) int64 {
	o := s.arcs[h>>1].offer(h)
	cost := o.reduced(s.prices)
	for u, v := o.from, o.to; u != v; {
		w, sign := &v, int64(-1)
		if s.knots[u].size < s.knots[v].size {
			w, sign = &u, 1
		}
		if s.halves[*w] >= 0 {
			cost += sign * s.gap(*w)
		}
		*w = s.knots[*w].parent
	}
	return cost
}

// spanned is the rank of a node that span has put into the tree.
const spanned = -1

// span grows the tree from the node of largest demand, along shortest paths that have
// room towards it, so the tree is strongly feasible. A node that has no such path starts
// another subtree of the root, at about its present price.
func (s *scaling) span(t *simplex) error {
	if err := t.clearTree(len(s.rows)); err != nil {
		return err
	}
	top, err := s.resetRanks()
	if err != nil {
		return err
	}
	var seed int32
	for u := range t.root() {
		if s.supply[u] < s.supply[seed] {
			seed = u
		}
	}

	var (
		order               = s.active.nodes[:0] // no node is active
		level, next, queued int32
		space               [batchSize]int32
	)
	for len(order) < len(s.rows) {
		if queued == 0 {
			for ; s.rank[seed] == spanned; next++ {
				seed = next
			}
			t.knots[seed].parent, t.halves[seed], t.branches[seed] = t.root(), surplus, branch{up: Unlimited}
			t.prices[seed] = (s.sign()*s.price[seed] - int64(level)<<s.shift) >> s.unit
			s.rerank(seed, level)
			queued++
		}
		batch := s.buckets.take(level, space[:])
		if len(batch) == 0 {
			level++
			continue
		}
		s.prefetch(batch)
		order, queued = append(order, batch...), queued-int32(len(batch))
		for _, v := range batch {
			s.rank[v] = spanned
		}
		for _, v := range batch {
			for r := s.rows[v]; r.first < r.end; r.first += pollSteps {
				part := row{first: r.first, mid: r.mid, end: min(r.end, r.first+pollSteps)}
				queued += s.offerParent(t, part, v, level, top)
				if err := s.spend(int(part.end-part.first) + 1); err != nil {
					return err
				}
			}
		}
	}

	for k := range order {
		if err := s.tick(k); err != nil {
			return err
		}
		u := order[k]
		t.prices[u] += t.prices[t.knots[u].parent]
		u = order[len(order)-1-k]
		t.adopt(t.knots[u].parent, u)
	}
	return nil
}

// offerParent makes v, whose rank is level, the parent of each neighbour in the part r of
// its row that it brings nearer, and returns how many of them had none. It leaves in t.prices
// how far a child's price is above its parent's.
func (s *scaling) offerParent(t *simplex, r row, v, level, top int32) (reached int32) {
	own, mask, sign := s.price[v], s.mask(), s.sign()
	for i, e := range s.slots[r.first:r.end] {
		u, h := e.head(mask), e.half()^1
		towards, away := e.enters(), int32(i) < r.mid-r.first
		if s.mirrored {
			towards, away, h = away, towards, h^1
		}
		if !towards || s.rank[u] == spanned {
			continue
		}
		// An arc with room both ways belongs in the tree, and so has no length. Any other
		// has its reduced cost, in units of ε, made positive.
		var length int64
		if !away {
			length = sign*(s.price[u]-e.scaled(mask)-own)>>s.shift + 2
		}
		d := min(level+int32(length), top)
		if length > int64(max(top-level, 2)) || d >= s.rank[u] {
			continue
		}
		if s.rank[u] == unranked {
			reached++
		}
		s.rerank(u, d)
		t.knots[u].parent, t.halves[u], t.prices[u] = v, h, sign*e.cost(s.unit)
	}
	return reached
}

// sign turns a price in the network into one in the graph.
func (n *network) sign() int64 {
	if n.mirrored {
		return -1
	}
	return 1
}
