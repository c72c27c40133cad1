package flow

import "math/bits"

// scaling is the push-relabel cost-scaling algorithm of Goldberg and Tarjan
// (1990), with Goldberg's global price updates (1997) and partial augmentation
// (2008). It takes O(n²m log(nC)) time for costs up to C.
//
// Costs are scaled by 2^unit > n. A flow is ε-optimal if no half with room has a
// reduced cost below -ε, and optimal if ε is 1. A half is admissible if it has room
// and a negative reduced cost. Each phase divides ε, saturates the admissible halves,
// and moves the resulting excess along new ones, which it makes by lowering prices.
//
// It departs from the textbook in two ways. The first phase starts with an ε well below
// the typical cost, and doubles it while prices have far to fall; one or two phases then
// leave little for the simplex to do. And it works on the mirror image of a graph that
// has more sinks than sources, since excess that merges on its way takes fewer pushes
// than excess that must be split.
type scaling struct {
	*network
	shift   int     // ε is 1<<shift
	current []int32 // for each node, the slot at which its search resumes
	active  ring    // holds every node with positive excess

	narrowed bool  // some arcs have less room than the graph gives them
	phases   int   // finished so far
	midway   bool  // a phase has begun and is not finished
	spent    int64 // steps of the latest phase
	crowded  bool  // in this phase, a few nodes have kept the rest of the queue waiting
	trailing bool  // the last discharge ended on units that trailed each other
	relabels int   // to make before the next global update
	drift    int   // the distances of the global updates since ε last grew, summed

	// Scratch of updatePrices and span. After either, every search starts again, so rank
	// shares the memory of current.
	rank    []int32
	buckets buckets
	ways    [batchSize]way
	touched int32 // keeps loads that only warm the cache from being optimised away
}

// Chosen with BenchmarkSolve.
const (
	// ε starts at 1/16 of the typical cost, and each phase divides it by 16. Less is
	// slower on classes, and more takes another phase on quincy and sparse.
	phaseShift = 4

	// ε doubles when the drift reaches this, or slowDrift once ε is the typical cost. Each
	// global update adds leastDrift besides its distance. Without growth, torus and convex
	// take twice as long.
	fastDrift, slowDrift, leastDrift = 64, 1024, 4

	// Global updates come twice as often while their distance is at least farDistance, as
	// on sparse, and ever less often while it is below nearDistance, as on classes.
	farDistance, nearDistance = 8, 2
)

// minPrice leaves room for a reduced cost and one more global update.
const minPrice = -1 << 62

// start builds the network of a freshly loaded state. It returns errRange if scaled
// costs or saturated arcs might overflow.
func (s *scaling) start(g *Graph) error {
	// Some optimal flow is paths from the supplies plus cycles through negative
	// arcs, so no arc needs more room than this.
	enough := addCapped(addCapped(s.shipped, s.negative), 1)
	if mulCapped(s.maxCost, 1<<unitFor(g)) > maxPathCost ||
		addCapped(mulCapped(min(s.widest, enough), int64(len(g.arcs))), s.shipped) > maxExcess {
		return errRange
	}
	s.narrowed = s.widest > enough
	err := s.pairUp(g, func(_ int, e *arc, width int64) [2]int64 {
		if s.forced(e) {
			return [2]int64{0, width}
		}
		return [2]int64{min(width, enough), 0}
	})
	if err != nil {
		return err
	}
	s.price, s.current = resize(s.price, len(g.supply)), resize(s.current, len(g.supply))
	if err := fill(s.state, s.price, 0); err != nil {
		return err
	}
	s.midway, s.drift = false, 0

	var sources, sinks int
	for _, x := range s.excess {
		if x > 0 {
			sources++
		} else if x < 0 {
			sinks++
		}
	}
	mirrored := sinks > 2*sources
	if mirrored {
		for u := range s.excess {
			s.excess[u] = -s.excess[u]
		}
	}
	return s.build(g, mirrored)
}

// widen gives back the room that start took away. The prices stay optimal, since
// an optimal flow exists that fills none of these arcs.
func (s *scaling) widen(g *Graph) error {
	if !s.narrowed {
		return nil
	}
	for a := range s.pairs {
		if err := s.tick(a); err != nil {
			return err
		}
		e, p := &g.arcs[a], &s.pairs[a]
		if p.slot[0] == none || e.from == e.to {
			continue
		}
		room := e.capacity - s.flow(a)
		if p.room[0] == 0 && room > 0 {
			from, _ := s.ends(e)
			s.open(from, p.slot[0])
			s.slots[p.slot[1]].tag &^= oneWay
		}
		p.room[0] = room
	}
	return nil
}

// exact reports whether the flow is optimal because ε is 1.
func (s *scaling) exact() bool { return s.shift == 0 && !s.midway }

// phase makes the flow feasible and ε-optimal, for an ε below that of the phase
// before. It returns errStuck if the problem is infeasible. Past budget steps it returns
// errBudget, and the next call goes on with the same phase.
func (s *scaling) phase(budget int64) error {
	start := s.steps
	defer func() { s.spent += s.steps - start }()
	if !s.midway {
		if err := s.begin(); err != nil {
			return err
		}
	}
	for s.steps <= budget {
		if err := s.discharge(s.relabels); err != nil {
			return err
		}
		if s.active.size == 0 {
			s.midway, s.phases = false, s.phases+1
			return nil
		}
		distance, err := s.updatePrices()
		if err != nil {
			return err
		}
		s.adapt(distance)
	}
	return errBudget
}

// begin chooses the ε of a phase, and makes the flow ε-optimal but not feasible.
func (s *scaling) begin() error {
	s.midway, s.crowded, s.trailing = true, false, false
	s.spent, s.relabels = 0, len(s.rows)+1
	if s.phases == 0 {
		s.shift = max(0, int(s.unit)+s.costBits-phaseShift)
	} else {
		s.shift = max(0, s.shift-phaseShift)
		if err := s.raise(); err != nil {
			return err
		}
	}
	if err := s.saturate(); err != nil {
		return err
	}
	s.active.reset(len(s.rows))
	for u := range int32(len(s.rows)) {
		if err := s.tick(int(u)); err != nil {
			return err
		}
		s.current[u] = s.rows[u].first
		if s.excess[u] > 0 {
			s.active.push(u)
		}
	}
	return nil
}

// adapt sets the time of the next global update, and in the first phase ε, from how far
// the last update found the excesses to be from the deficits.
func (s *scaling) adapt(distance int) {
	switch n := len(s.rows); {
	case distance >= farDistance:
		s.relabels = n/2 + 1
	case distance >= nearDistance:
		s.relabels = n
	default:
		s.relabels = min(2*s.relabels, 4*n)
	}

	s.drift += distance + leastDrift
	limit := slowDrift
	if s.shift < int(s.unit)+s.costBits {
		limit = fastDrift
	}
	if s.phases == 0 && s.drift >= limit && s.shift+1 < bits.Len64(uint64(s.maxCost<<s.unit)) {
		s.shift, s.drift = s.shift+1, 0
	}
}

// raise lifts each node that has an admissible half as far as it can without making
// one that enters it admissible, so that saturate disturbs less of the flow.
func (s *scaling) raise() error {
	price, mask := s.price, s.mask()
	for u, r := range s.rows {
		want := price[u]
		for i, e := range s.slots[r.first:r.mid] {
			if err := s.tick(i + 1); err != nil {
				return err
			}
			want = max(want, price[e.head(mask)]-e.scaled(mask))
		}
		if want > price[u] {
			for i, e := range s.slots[r.first:r.end] {
				if err := s.tick(i + 1); err != nil {
					return err
				}
				if e.enters() {
					want = min(want, price[e.head(mask)]-e.scaled(mask))
				}
			}
			price[u] = max(price[u], want)
		}
		if err := s.spend(int(r.mid-r.first) + 1); err != nil {
			return err
		}
	}
	return nil
}

// saturate fills every admissible half.
func (s *scaling) saturate() error {
	price, mask := s.price, s.mask()
	for u := range int32(len(s.rows)) {
		r := s.rows[u]
		for i := r.mid - 1; i >= r.first; i-- {
			if err := s.tick(int(i)); err != nil {
				return err
			}
			if e := s.slots[i]; e.scaled(mask)+price[u] < price[e.head(mask)] {
				x := s.room(e.half())
				s.push(u, e.head(mask), e.half(), x)
				s.excess[u] -= x
				s.excess[e.head(mask)] += x
			}
		}
		if err := s.spend(int(r.mid-r.first) + 1); err != nil {
			return err
		}
	}
	return nil
}
