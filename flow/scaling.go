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
	touched int32 // keeps prefetch's loads from being optimised away

	forest forest // scratch of refinePrices
}

// Chosen with BenchmarkSolve.
const (
	phaseShift = 4 // a phase divides ε by 16; 8 and 32 are about as fast
	maxPath    = 4 // halves in a partial augmentation
	easyRounds = 4 // global updates of a phase that come every 2n relabels, not every n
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
	likely := max(0, bits.Len64(uint64(max(s.meanCost*s.scale/1024, s.scale/4)))-1)
	top := bits.Len64(uint64(s.maxCost * s.scale))
	for s.shift = likely + max(0, top-likely-phaseShift)/phaseShift*phaseShift; ; s.shift = max(0, s.shift-phaseShift) {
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
		if s.excess[u] > 0 {
			s.active.push(u)
		}
	}
	for round := 0; s.active.size > 0; round++ {
		if err := s.updatePrices(); err != nil {
			return err
		}
		// A phase that drags on has long paths, which gain most from updates.
		relabels := len(s.rows)
		if round < easyRounds {
			relabels *= 2
		}
		if err := s.discharge(relabels); err != nil {
			return err
		}
	}
	return nil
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

// discharge moves excess until none is left or it has used up its relabels. From
// the first active node it grows a path of admissible halves, relabels and backs
// up at a dead end, and pushes once the path is long or reaches a deficit.
func (s *scaling) discharge(relabels int) error {
	var path [maxPath + 1]slot // path[0] holds only the node at which it starts
	slots, rows, price, excess, current := s.slots, s.rows, s.price, s.excess, s.current
	scale, epsilon := s.scale, int64(1)<<s.shift
	for k := 0; relabels > 0; {
		if k == 0 {
			for s.active.size > 0 && excess[s.active.front()] <= 0 {
				s.active.pop()
			}
			if s.active.size == 0 {
				break
			}
			path[0].head = s.active.front()
		}
		u := path[k].head
		r, own := rows[u], price[u]
		from := min(current[u], r.mid)
		i, best := firstAbove(slots[from:r.mid], price, scale, own)
		if i == none && from > r.first { // a push may have moved a slot behind current
			var earlier int64
			i, earlier = firstAbove(slots[r.first:from], price, scale, own)
			from, best = r.first, max(best, earlier)
		}

		steps := i + 1
		if i == none {
			if r.mid == r.first { // no way on: just close the way in
				if k == 0 {
					return errStuck
				}
				best = own
			}
			if best < minPrice {
				return errRange
			}
			price[u], current[u] = best-epsilon, r.first
			k, steps = max(k-1, 0), int(r.mid-r.first)+1
			relabels--
		} else {
			current[u] = from + int32(i)
			k++
			path[k] = slots[current[u]]
			if k == maxPath || excess[path[k].head] < 0 {
				s.augment(path[:k+1])
				k = 0
			}
		}
		if err := s.spend(steps); err != nil {
			return err
		}
	}
	return nil
}

// firstAbove returns the first slot that is admissible for a node of price own.
// Failing that it returns none, and the price below which one would be.
func firstAbove(slots []slot, price []int64, scale, own int64) (int, int64) {
	best := int64(math.MinInt64)
	for i := range slots {
		p := price[slots[i].head] - slots[i].cost*scale
		if p > own {
			return i, 0
		}
		best = max(best, p)
	}
	return none, best
}

// augment pushes as much as it can over each half of a path in turn.
func (s *scaling) augment(path []slot) {
	u, excess := path[0].head, s.excess
	for _, e := range path[1:] {
		if x := min(excess[u], s.room(e.half())); x > 0 {
			s.push(u, e.head, e.half(), x)
			excess[u] -= x
			excess[e.head] += x
		}
		if excess[u] > 0 {
			s.active.push(u)
		}
		u = e.head
	}
	if excess[u] > 0 {
		s.active.push(u)
	}
}
