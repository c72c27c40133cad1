package flow

import "math/bits"

// forest is the shortest-path tree of refinePrices, under a root numbered last.
type forest struct {
	price      []int64 // in units of cost, not scaled
	twigs      []twig
	next, prev []int32 // circular preorder
	skipped    []int32 // nodes whose turn came while they were outside the tree
}

type twig struct {
	depth  int32 // none outside the tree
	parent int32
	via    half
}

// refinePrices looks for exact prices that prove the present flow optimal, which
// it tends to be several phases before ε says so. It runs Bellman-Ford from the
// rounded prices, with Tarjan's subtree disassembly, and cancels the few negative
// cycles that it meets. Past budget steps it returns errBudget and leaves the
// prices as they were, for the next phase.
func (s *scaling) refinePrices(budget int64) error {
	n, f := len(s.rows), &s.forest
	root := int32(n)
	f.price, f.twigs, f.skipped = resize(f.price, n), resize(f.twigs, n+1), f.skipped[:0]
	f.next, f.prev = resize(f.next, n+1), resize(f.prev, n+1)
	f.twigs[root].depth, f.next[root], f.prev[root] = 0, root, root
	s.active.reset(n)
	unit := bits.TrailingZeros64(uint64(s.scale))
	for u := range root {
		f.price[u] = s.price[u] >> unit
		f.hang(u, root)
		s.active.push(u)
	}

	for s.active.size > 0 {
		if s.steps > budget {
			return errBudget
		}
		u := s.active.front()
		s.active.pop()
		steps := 1
		if f.twigs[u].depth == none {
			f.skipped = append(f.skipped, u)
		} else {
			steps += s.relax(u)
		}
		if s.active.size == 0 {
			// A cancelled cycle may have cut the path that was to reach these again.
			for _, v := range f.skipped {
				if f.twigs[v].depth == none {
					f.hang(v, root)
					s.active.push(v)
				}
			}
			f.skipped = f.skipped[:0]
		}
		if err := s.spend(steps); err != nil {
			return err
		}
	}
	copy(s.price, f.price)
	return nil
}

// relax lowers the prices of u's neighbours to what u offers, and returns the
// steps taken.
func (s *scaling) relax(u int32) (steps int) {
	r, f := s.rows[u], &s.forest
	price, own := f.price, f.price[u]
	steps = int(r.mid - r.first)
	for _, e := range s.slots[r.first:r.mid] {
		v := e.head
		if own+e.cost >= price[v] {
			continue
		}
		if depth := f.twigs[v].depth; depth != none {
			if f.twigs[f.next[v]].depth > depth { // v is no leaf, so u may lie under it
				w := u
				for ; f.twigs[w].depth > depth; steps++ {
					w = f.twigs[w].parent
				}
				if w == v {
					s.active.push(u)
					return steps + s.cancel(u, e)
				}
			}
			steps += f.prune(v)
		}
		price[v], f.twigs[v].via = own+e.cost, e.half()
		f.hang(v, u)
		s.active.push(v)
	}
	return steps
}

// cancel saturates the cycle that e, which leaves u, closes with the tree. It cuts
// the tree where that leaves no room, and returns the steps taken.
func (s *scaling) cancel(u int32, e slot) (steps int) {
	f, x := &s.forest, s.room(e.half())
	for w := u; w != e.head; w = f.twigs[w].parent {
		x = min(x, s.room(f.twigs[w].via))
	}
	s.push(u, e.head, e.half(), x)
	cut := int32(none)
	for w := u; w != e.head; w = f.twigs[w].parent {
		t := f.twigs[w]
		s.push(t.parent, w, t.via, x)
		if s.room(t.via) == 0 {
			cut = w
		}
	}
	if cut != none {
		steps = f.prune(cut)
		f.hang(cut, int32(len(f.price)))
	}
	return steps
}

// hang makes v, which is outside the preorder, a leaf under parent.
func (f *forest) hang(v, parent int32) {
	f.twigs[v].depth, f.twigs[v].parent = f.twigs[parent].depth+1, parent
	f.next[v], f.prev[f.next[parent]] = f.next[parent], v
	f.next[parent], f.prev[v] = v, parent
}

// prune takes the subtree of v out of the tree and returns its size.
func (f *forest) prune(v int32) (size int) {
	w, depth := v, f.twigs[v].depth
	for ; w == v || f.twigs[w].depth > depth; w = f.next[w] {
		f.twigs[w].depth = none
		size++
	}
	f.next[f.prev[v]], f.prev[w] = w, f.prev[v]
	return size
}
