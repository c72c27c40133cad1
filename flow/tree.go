package flow

// tree is the basis of the simplex. It spans the nodes and an artificial root, which
// is numbered last. Each slice is indexed by node.
type tree struct {
	knots      []knot
	halves     []half // the half that points at the parent, or an artificial one
	branches   []branch
	next, prev []int32    // circular preorder
	last       []int32    // last node of the subtree in preorder
	ways       [2][]int32 // scratch of waysUp

	// Tree arcs have a reduced cost of 0. The prices drift and may wrap around, which
	// is harmless because only their differences are read.
	prices []int64
}

// knot is all that a walk up the tree waits for, and so is kept small.
type knot struct{ parent, size int32 }

// branch is the room of a tree arc, towards the parent and away from it.
type branch struct{ up, down int64 }

// The artificial arcs, which join a node to the root. One that has left the tree never
// enters it again.
const (
	surplus  half = -1 // takes supply to the root
	shortage half = -2 // meets demand from the root
)

// clearTree makes n nodes and the root, with no arcs among them.
func (s *simplex) clearTree(n int) error {
	s.knots, s.halves, s.branches = resize(s.knots, n+1), resize(s.halves, n), resize(s.branches, n)
	s.next, s.prev, s.last = resize(s.next, n+1), resize(s.prev, n+1), resize(s.last, n+1)
	s.prices, s.ways = resize(s.prices, n+1), [2][]int32{resize(s.ways[0], n+1), resize(s.ways[1], n+1)}
	for u := range int32(n + 1) {
		if err := s.tick(int(u)); err != nil {
			return err
		}
		s.knots[u], s.next[u], s.prev[u], s.last[u], s.prices[u] = knot{none, 1}, u, u, u, 0
	}
	return nil
}

func (t *tree) root() int32 { return int32(len(t.halves)) }

func (t *tree) link(u, v int32) { t.next[u], t.prev[v] = v, u }

// adopt puts the finished subtree of u last under parent, which has no parent yet.
func (t *tree) adopt(parent, u int32) {
	t.link(t.last[parent], u)
	t.link(t.last[u], parent)
	t.last[parent] = t.last[u]
	t.knots[u].parent = parent
	t.knots[parent].size += t.knots[u].size
}

// waysUp returns the nodes from u and from v up to their nearest common ancestor, without it. Whatever else
// a pivot does on those ways then waits for no parent to be read. They are good until the next call.
func (t *tree) waysUp(u, v int32) (fromU, fromV []int32) {
	i, j := climb(t.knots, t.ways[0], t.ways[1], u, v)
	return t.ways[0][:i], t.ways[1][:j]
}

// climb is waysUp. Out of line, its loop keeps every variable in a register.
//
//go:noinline
func climb(knots []knot, fromU, fromV []int32, u, v int32) (i, j int) {
	for u != v {
		if a, b := knots[u], knots[v]; a.size < b.size {
			fromU[i], u = u, a.parent
			i++
		} else {
			fromV[j], v = v, b.parent
			j++
		}
	}
	return i, j
}

// regraft cuts off the subtree of way[at], makes way[0] its new top, and hangs it from newParent by the
// half h, whose room is b. The way and the other, which is from newParent, are those of waysUp.
func (t *tree) regraft(way []int32, at int, other []int32, newParent int32, h half, b branch) {
	knots, next, prev, last := t.knots, t.next, t.prev, t.last
	top, u := way[at], way[0]
	size, oldParent := knots[top].size, knots[top].parent

	before, end := prev[top], last[top]
	t.link(before, next[end])
	for w := oldParent; w != none && last[w] == end; w = knots[w].parent {
		last[w] = before
	}
	for _, w := range way[at+1:] {
		knots[w].size -= size
	}

	// Going up from u, each node follows its former child in preorder, with what
	// lay before and after that child's subtree.
	before, end = prev[u], last[u]
	tail, after := end, next[end]
	for w, k := u, (knot{newParent, size}); ; {
		old, oldHalf, oldRoom := knots[w], t.halves[w], t.branches[w]
		knots[w], t.halves[w], t.branches[w] = k, h, b
		if w == top {
			break
		}
		k, h, b = knot{w, size - old.size}, oldHalf^1, branch{up: oldRoom.down, down: oldRoom.up}
		w = old.parent
		wBefore := prev[w]
		t.link(tail, w)
		tail, before = before, wBefore
		if last[w] != end {
			t.link(tail, after)
			end = last[w]
			tail, after = end, next[end]
		}
	}
	for _, w := range way[:at+1] {
		last[w] = tail
	}

	t.link(tail, next[newParent])
	t.link(newParent, u)
	for w := newParent; w != none && last[w] == newParent; w = knots[w].parent {
		last[w] = tail
	}
	for _, w := range other {
		knots[w].size += size
	}
}

// gap returns by how much the price of u must rise for the arc to its parent, which is not
// artificial, to have a reduced cost of 0.
func (s *simplex) gap(u int32) int64 {
	h := s.halves[u]
	return -s.arcs[h>>1].offer(h).reduced(s.prices)
}

// reprice closes the gap of u, by changing the prices in its subtree or all the others,
// whichever are fewer. It returns how many it changed.
func (s *simplex) reprice(u int32) (int, error) {
	next, prev, price := s.next, s.prev, s.prices
	count, v, delta := int(s.knots[u].size), s.last[u], s.gap(u)
	if rest := len(price) - count; rest < count {
		u, v, count, delta = next[v], prev[u], rest, -delta
	}
	// Walking in from both ends lets two chains of loads overlap.
	for left := count / 2; ; left -= pollSteps {
		for range min(left, pollSteps) {
			price[u] += delta
			price[v] += delta
			u, v = next[u], prev[v]
		}
		if left <= pollSteps {
			break
		}
		if err := s.look(); err != nil {
			return 0, err
		}
	}
	if count%2 == 1 {
		price[u] += delta
	}
	return count, nil
}
