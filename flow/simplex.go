package flow

// simplex is the primal network simplex on a strongly feasible tree (Cunningham
// 1976), which rules out cycling. A pivot takes O(n+m) time; their number has no
// polynomial bound but is small in practice.
//
// It reads the arcs where they lie in the graph, and keeps its own flow and prices: the
// flow on an arc is in the tree, or follows from the arc's side. So cost scaling can work
// on the state while the simplex waits.
type simplex struct {
	*state
	tree
	pricing
	pivots int64
	ties   int64 // pivots that moved no flow, or brought several arcs to a bound
}

// plant starts from a freshly loaded state. It hangs every node from the root by an
// artificial arc that carries its excess, at a cost above that of any path.
func (s *simplex) plant(g *Graph) error {
	if err := s.clearTree(len(s.excess)); err != nil {
		return err
	}
	for u, x := range s.excess {
		if err := s.tick(u); err != nil {
			return err
		}
		if x >= 0 {
			s.halves[u], s.branches[u], s.prices[u] = surplus, branch{Unlimited - x, x}, 0
		} else {
			s.halves[u], s.branches[u], s.prices[u] = shortage, branch{-x, Unlimited + x}, s.pathCost+1
		}
		s.adopt(s.root(), int32(u))
	}
	s.pivots, s.ties = 0, 0
	s.arcs, s.sides = g.arcs, resize(s.sides, len(g.arcs))
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		s.sides[a] = neither
		if e := &g.arcs[a]; e.capacity > at(s.lower, a) && g.present(e) {
			s.sides[a] = empty
			if s.forced(e) {
				s.sides[a] = full
			}
		}
	}
	return s.survey()
}

// optimize pivots until the tree is optimal. Past budget steps it returns errBudget,
// and may be called again.
func (s *simplex) optimize(budget int64) error {
	for s.steps <= budget {
		run, h, err := s.entering()
		if h == none {
			return err
		}
		ties := s.ties
		moved, steps := s.pivot(h, s.width(h>>1), 0)
		if moved != none {
			count, err := s.reprice(moved)
			if err != nil {
				return err
			}
			if len(s.prices) > cachedNodes {
				count *= missSteps
			}
			steps += count
		}
		s.refresh(run)
		s.pace(steps, s.ties > ties)
		if err := s.spend(pivotSteps + steps); err != nil {
			return err
		}
	}
	return errBudget
}

// What a pivot costs in cache misses, in steps. Measured on quincy, up to ten times its size.
const (
	pivotSteps = 128 // apart from its walks

	// To reprice a node costs missSteps in a tree that has outgrown the caches.
	cachedNodes, missSteps = 1 << 20, 12
)

// width is the room between the bounds of arc a.
func (s *simplex) width(a int32) int64 { return s.arcs[a].capacity - at(s.lower, int(a)) }

// pivot sends flow around the cycle that the half h closes, swaps its arc for the one
// that blocks. room is that of h, and back of its opposite. It returns the top of the subtree
// that has moved, whose prices are now out of date, or none.
func (s *simplex) pivot(h half, room, back int64) (moved int32, steps int) {
	branches, o := s.branches, s.arcs[h>>1].offer(h)

	// Flow runs down from the apex to o.from and up again from o.to. Of the arcs
	// that block, the last one on that way keeps the tree strongly feasible.
	downs, ups := s.waysUp(o.from, o.to)
	steps = len(downs) + len(ups)
	downAt, downRoom := narrowestDown(downs, branches)
	upAt, upRoom := narrowestUp(ups, branches)
	x := min(room, downRoom, upRoom)
	if x > 0 {
		sendDown(downs, branches, x)
		sendDown(ups, branches, -x)
	}
	s.pivots++
	if x == 0 || downRoom == upRoom && x == upRoom || min(downRoom, upRoom) == room {
		s.ties++
	}

	s.sides[h>>1] = neither
	switch {
	case upAt != none && upRoom == x:
		s.saturate(s.halves[ups[upAt]])
		s.regraft(ups, upAt, downs, o.from, h^1, branch{up: back + x, down: room - x})
		return o.to, steps
	case room == x:
		s.saturate(h)
		return none, steps
	default:
		s.saturate(s.halves[downs[downAt]] ^ 1)
		s.regraft(downs, downAt, ups, o.to, h, branch{up: room - x, down: back + x})
		return o.from, steps
	}
}

// narrowestDown returns the first of some nodes that has the least room from its parent, and that room. Out of line,
// its loop has no branch to mispredict.
//
//go:noinline
func narrowestDown(way []int32, branches []branch) (at int, room int64) {
	at, room = none, Unlimited
	for i, u := range way {
		down := branches[u].down
		if down < room {
			at = i
		}
		room = min(room, down)
	}
	return at, room
}

// narrowestUp is narrowestDown for the room towards the parent, and returns the last such node.
//
//go:noinline
func narrowestUp(way []int32, branches []branch) (at int, room int64) {
	at, room = none, Unlimited
	for i, u := range way {
		up := branches[u].up
		if up <= room {
			at = i
		}
		room = min(room, up)
	}
	return at, room
}

// sendDown sends x units to each of some nodes from its parent.
func sendDown(way []int32, branches []branch, x int64) {
	for _, u := range way {
		branches[u].down -= x
		branches[u].up += x
	}
}

// saturate notes that the half h, unless it is artificial, has no room left.
func (s *simplex) saturate(h half) {
	if h >= 0 {
		s.sides[h>>1] = [2]side{full, empty}[h&1]
	}
}

// unsent returns the excess that u's artificial arc carries, or 0 if it has none.
func (s *simplex) unsent(u int32) int64 {
	switch s.halves[u] {
	case surplus:
		return s.branches[u].down
	case shortage:
		return -s.branches[u].up
	}
	return 0
}

// harvest writes the prices and the excesses of an optimal tree into the state, and
// passes each arc's flow above its lower bound to set. If the problem is infeasible it
// leaves excess from which no deficit can be reached.
func (s *simplex) harvest(set func(a int32, x int64)) (feasible bool, err error) {
	for a, side := range s.sides {
		if err := s.tick(a); err != nil {
			return false, err
		}
		switch {
		case side == full:
			set(int32(a), s.width(int32(a)))
		case side == empty || !s.paired: // flows must be written for every arc
			set(int32(a), 0)
		}
	}
	s.price, feasible = resize(s.price, len(s.halves)), true
	for u := range s.root() {
		if err := s.tick(int(u)); err != nil {
			return false, err
		}
		if h := s.halves[u]; h >= 0 {
			set(h>>1, [2]int64{s.branches[u].down, s.branches[u].up}[h&1])
		}
		s.price[u], s.excess[u] = s.prices[u]-s.prices[s.root()], s.unsent(u)
		feasible = feasible && s.excess[u] == 0
	}
	return feasible, nil
}
