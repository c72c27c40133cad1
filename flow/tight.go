package flow

// A source is tight if its arcs can just carry its supply away, and a sink if they can just
// meet its demand. Such arcs are full in every flow, so the algorithms start with them full.
// A problem that is written with one source and one sink, joined to the real ones, then
// costs no more than one with a supply at each node, where the simplex would otherwise spend
// a pivot on each of those arcs before it moved any flow.

// tighten finds the tight nodes of a freshly loaded state, and moves the excess that their
// arcs carry. It uses the prices as scratch.
func (s *state) tighten(g *Graph) error {
	s.price, s.tight = resize(s.price, len(s.excess)), resize(s.tight, len(s.excess))
	room, excess := s.price, s.excess
	if err := fill(s, room, 0); err != nil {
		return err
	}
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		if e := &g.arcs[a]; g.present(e) && e.from != e.to {
			width := e.capacity - at(s.lower, a)
			if excess[e.from] > 0 {
				room[e.from] = addCapped(room[e.from], width)
			}
			if excess[e.to] < 0 {
				room[e.to] = addCapped(room[e.to], width)
			}
		}
	}
	found := false
	for u, x := range excess {
		if err := s.tick(u); err != nil {
			return err
		}
		s.tight[u] = 0
		if x != 0 && room[u] == magnitude(x) {
			s.tight[u], found = int8(x/room[u]), true
		}
	}
	if !found {
		s.tight = s.tight[:0]
		return nil
	}
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		if e := &g.arcs[a]; g.present(e) && s.forced(e) {
			width := e.capacity - at(s.lower, a)
			excess[e.from] -= width
			excess[e.to] += width
		}
	}
	return nil
}

// forced reports whether e, which is present, starts full.
func (s *state) forced(e *arc) bool {
	return len(s.tight) > 0 && e.from != e.to && (s.tight[e.from] > 0 || s.tight[e.to] < 0)
}
