package flow

// tree is the basis of the simplex. It spans the nodes and an artificial root, which
// is numbered last. Each slice is indexed by node.
type tree struct {
	knots      []knot
	halves     []half // the half that points at the parent, or an artificial one
	branches   []branch
	next, prev []int32 // circular preorder
	last       []int32 // last node of the subtree in preorder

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
	s.prices = resize(s.prices, n+1)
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

// regraft cuts off the subtree of top, makes its node u the new top, and hangs it
// from newParent by the half h, whose room is b. The old and the new parent both lie
// under apex.
func (t *tree) regraft(top, u, newParent, apex int32, h half, b branch) {
	knots, next, prev, last := t.knots, t.next, t.prev, t.last
	size, oldParent := knots[top].size, knots[top].parent

	before, end := prev[top], last[top]
	t.link(before, next[end])
	for w := oldParent; w != none && last[w] == end; w = knots[w].parent {
		last[w] = before
	}
	for w := oldParent; w != apex; w = knots[w].parent {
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
	for w := top; w != newParent; w = knots[w].parent {
		last[w] = tail
	}

	t.link(tail, next[newParent])
	t.link(newParent, u)
	for w := newParent; w != none && last[w] == newParent; w = knots[w].parent {
		last[w] = tail
	}
	for w := newParent; w != apex; w = knots[w].parent {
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
