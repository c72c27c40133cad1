package flow

import (
	"math"
	"math/bits"
)

// scaling is the push-relabel cost-scaling algorithm of Goldberg and Tarjan
// (1990), with Goldberg's global price updates, price refinement (1997) and
// partial augmentation (2008). It takes O(n²m log(nC)) time for costs up to C.
//
// Costs are multiplied by scale > n as they are read. A flow is ε-optimal if no
// half with room has a reduced cost below -ε, and optimal if ε is 1. A half is
// admissible if it has room and a negative reduced cost. Each phase divides ε,
// saturates the admissible halves, and moves the resulting excess along new ones,
// which it makes by lowering prices.
type scaling struct {
	*network
	scale   int64
	shift   int     // ε is 1<<shift
	current []int32 // for each node, the slot at which its search resumes
	active  ring    // holds every node with positive excess

	rank    []int32 // scratch of updatePrices
	buckets buckets
	touched int32 // keeps loads that only warm the cache from being optimised away

	forest forest // scratch of refinePrices
}

// Chosen with BenchmarkSolve.
const (
	phaseShift = 4  // a phase divides ε by 16; 8 and 32 are about as fast
	maxPath    = 4  // halves in a partial augmentation
	shortRow   = 32 // slots that cost little to read again while they are in the cache
	easyRounds = 4  // global updates of a phase that come every 2n relabels, not every n
)

// minPrice leaves room for a reduced cost and one more global update.
const minPrice = -1 << 62

// solve starts from a freshly loaded state. It returns errStuck if the problem is
// infeasible, and errRange if scaled costs or saturated arcs might overflow.
func (s *scaling) solve(g *Graph) error {
	n := len(g.supply)
	s.scale = 1 << bits.Len(uint(n))
	// Some optimal flow is paths from the supplies plus cycles through negative
	// arcs, so no arc needs more room than this.
	enough := addCapped(addCapped(s.shipped, s.negative), 1)
	if mulCapped(s.maxCost, s.scale) > maxPathCost ||
		addCapped(mulCapped(min(s.widest, enough), int64(len(g.arcs))), s.shipped) > maxExcess {
		return errRange
	}
	if s.widest > enough {
		for a := range s.pairs {
			s.pairs[a].room[0] = min(s.pairs[a].room[0], enough)
		}
	}
	if err := s.build(g); err != nil {
		return err
	}
	if err := s.phases(); err != nil {
		return err
	}
	if s.widest > enough {
		s.widen(g)
	}
	return nil
}

// phases runs phases until refinePrices proves the flow optimal.
func (s *scaling) phases() error {
	s.price, s.current = resize(s.price, len(s.rows)), resize(s.current, len(s.rows))
	clear(s.price)

	// The flow is likely to be optimal once ε is a small part of the mean cost, or of
	// one unit. The phases are laid out so that one of them ends just there.
	part := int64(4096)
	if s.fewTerminals() { // fewer routes compete, so near ties are rarer
		part = 1024
	}
	likely := max(0, bits.Len64(uint64(max(s.meanCost*s.scale/part, s.scale/8)))-1)
	top := bits.Len64(uint64(s.maxCost * s.scale))
	first := likely + max(0, top-likely-phaseShift)/phaseShift*phaseShift
	if s.fewTerminals() && first < top-phaseShift-1 {
		// Excess has far to go, and finds a first way sooner with a coarse ε.
		s.shift = top - phaseShift
		if err := s.phase(); err != nil {
			return err
		}
	}
	for s.shift = first; ; s.shift = max(0, s.shift-phaseShift) {
		before := s.steps
		if err := s.phase(); err != nil {
			return err
		}
		if s.shift > likely {
			continue
		}
		budget := s.steps + (s.steps-before)/2 + int64(len(s.slots))
		if s.shift == 0 {
			budget = math.MaxInt64
		}
		if err := s.refinePrices(budget); err != errBudget {
			return err
		}
	}
}

// widen gives back the room that solve took away. The prices stay optimal, since
// an optimal flow exists that fills none of these arcs.
func (s *scaling) widen(g *Graph) {
	for a := range s.pairs {
		e, p := &g.arcs[a], &s.pairs[a]
		if p.slot[0] == none || e.from == e.to {
			continue
		}
		room := e.capacity - s.flow(a)
		if p.room[0] == 0 && room > 0 {
			s.open(int32(e.from), p.slot[0])
			s.slots[p.slot[1]].tag &^= oneWay
		}
		p.room[0] = room
	}
}

// phase makes the flow feasible and ε-optimal.
func (s *scaling) phase() error {
	if err := s.saturate(); err != nil {
		return err
	}
	s.active.reset(len(s.rows))
	for u := range int32(len(s.rows)) {
		s.current[u] = s.rows[u].first
		if s.excess[u] > 0 {
			s.active.push(u)
		}
	}
	for round := 0; ; round++ {
		// A phase that drags on has long paths, which gain most from updates.
		relabels := len(s.rows)
		if round < easyRounds {
			relabels *= 2
		}
		if err := s.discharge(relabels); err != nil || s.active.size == 0 {
			return err
		}
		if err := s.updatePrices(); err != nil {
			return err
		}
	}
}

// saturate fills every admissible half.
func (s *scaling) saturate() error {
	price, scale := s.price, s.scale
	for u := range int32(len(s.rows)) {
		r := s.rows[u]
		for i := r.mid - 1; i >= r.first; i-- {
			if e := s.slots[i]; e.cost*scale+price[u] < price[e.head] {
				x := s.room(e.half())
				s.push(u, e.head, e.half(), x)
				s.excess[u] -= x
				s.excess[e.head] += x
			}
		}
		if err := s.spend(int(r.mid-r.first) + 1); err != nil {
			return err
		}
	}
	return nil
}
