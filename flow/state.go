package flow

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// The limits within which no algorithm overflows.
const (
	// maxPathCost bounds the cost of a simple path. The simplex gives artificial
	// arcs one more than that, so its reduced costs stay within 3*maxPathCost+1.
	maxPathCost = 1 << 60
	// maxExcess bounds the sum of the positive excesses.
	maxExcess = 1 << 62
)

// A half is one direction of an arc a: 2a along it and 2a+1 against it.
type half = int32

// pair holds the two halves of an arc.
type pair struct {
	room [2]int64 // residual capacity; room[1] is the flow above the lower bound
	slot [2]int32 // where each half is in network.slots
}

// state is the pseudoflow and prices that every algorithm works on.
//
// The reduced cost of a half from u to v is cost + price[u] - price[v]. The flow
// is optimal when every excess is 0 and no half with room has a negative one.
type state struct {
	// The flow above each arc's lower bound is in pairs if paired is set, and in
	// flows otherwise. The simplex needs only the latter, which is a third the size.
	pairs  []pair
	flows  []int64
	paired bool

	lower  []int64 // as Graph.lower
	supply []int64
	excess []int64 // supply plus inflow less outflow
	price  []int64
	tight  []int8 // 1 for a tight source and -1 for a tight sink; empty if there are none
	total  wide   // cost of the flow
	shape

	ctx   context.Context // of the solve under way
	steps int64           // arcs and nodes visited in this solve
	poll  int64           // value of steps at which to look at ctx again
}

// shape is what load learns about a graph.
type shape struct {
	maxCost  int64 // largest |cost|
	costBits int   // bit length of a typical |cost|: the mean over those that are not 0, less if most are
	pathCost int64 // bound on |cost| of a simple path
	shipped  int64 // sum of positive excesses with every arc at its lower bound
	negative int64 // room of the arcs with negative cost, capped at MaxInt64
	widest   int64 // largest room of an arc
}

// pollSteps is under a millisecond of work.
const pollSteps = 1 << 14

// spend counts n steps, and returns the context's error if it is time to look.
func (s *state) spend(n int) error {
	s.steps += int64(n)
	if s.steps < s.poll {
		return nil
	}
	return s.look()
}

// tick is spend for round i of a plain pass over the arcs or nodes, which counts no steps.
func (s *state) tick(i int) error {
	if i&(pollSteps-1) != 0 {
		return nil
	}
	return s.look()
}

// look stays out of line so that spend and tick are inlined.
//
//go:noinline
func (s *state) look() error {
	s.poll = s.steps + pollSteps
	return s.ctx.Err()
}

// fill sets every element of dst to x, in stretches with a look at the context before each.
// The first write to a large array takes long, since it faults the pages in.
func fill[T int32 | int64 | row](s *state, dst []T, x T) error {
	for part := range slices.Chunk(dst, pollSteps) {
		if err := s.look(); err != nil {
			return err
		}
		for i := range part {
			part[i] = x
		}
	}
	return nil
}

func (s *state) flow(a int) int64 {
	if s.paired {
		return s.pairs[a].room[1] + at(s.lower, a)
	}
	return s.flows[a] + at(s.lower, a)
}

// pairUp makes the pairs of a loaded state, with the room that it is told for an arc of
// a given width. A self-loop instead gets its optimal flow for good.
func (s *state) pairUp(g *Graph, room func(a int, e *arc, width int64) [2]int64) error {
	s.pairs, s.paired = resize(s.pairs, len(g.arcs)), true
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		e := &g.arcs[a]
		switch width := e.capacity - at(s.lower, a); {
		case !g.present(e):
			s.pairs[a] = pair{slot: [2]int32{none, none}}
		case e.from != e.to:
			s.pairs[a] = pair{room: room(a, e, width)}
		case e.cost < 0:
			s.pairs[a] = pair{room: [2]int64{0, width}}
		default:
			s.pairs[a] = pair{room: [2]int64{width, 0}}
		}
	}
	return nil
}

// load validates g, and sets the excesses as if every arc were at its lower bound.
// It leaves the flows and the prices alone.
func (s *state) load(g *Graph) error {
	if err := checkBalance(g); err != nil {
		return err
	}
	s.supply, s.excess = resize(s.supply, len(g.supply)), resize(s.excess, len(g.supply))
	for u, x := range g.supply {
		if err := s.tick(u); err != nil {
			return err
		}
		s.supply[u], s.excess[u] = x, x
	}
	s.lower = resize(s.lower, len(g.lower))
	for a, x := range g.lower {
		if err := s.tick(a); err != nil {
			return err
		}
		s.lower[a] = x
	}
	s.shape = shape{}
	var sumCost, costBits, costs int64
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		e := &g.arcs[a]
		lower := at(s.lower, a)
		if !g.present(e) {
			if lower != 0 {
				s.lower[a] = 0
			}
			continue
		}
		room := e.capacity - lower
		if lower != 0 || room < 0 {
			var err error
			room, err = span(a, lower, e.capacity)
			if err != nil {
				return err
			}
			if !s.move(e.from, e.to, lower) {
				return fmt.Errorf("%w: arc %d: lower bound %d is too large", ErrOverflow, a, lower)
			}
		}
		if e.cost < 0 && e.from != e.to {
			s.negative = addCapped(s.negative, room)
		}
		s.widest = max(s.widest, room)
		c := magnitude(e.cost)
		s.maxCost, sumCost = max(s.maxCost, c), addCapped(sumCost, c)
		costBits, costs = costBits+int64(bits.Len64(uint64(c))), costs+min(c, 1)
	}
	s.costBits = int(costBits/max(1, costs)) - bits.Len64(uint64(int64(len(g.arcs))/(2*costs+1)))
	s.pathCost = min(sumCost, mulCapped(s.maxCost, int64(len(g.supply))))
	if s.pathCost > maxPathCost {
		return fmt.Errorf("%w: with costs up to %d a path may cost more than 2^60", ErrOverflow, s.maxCost)
	}
	for _, x := range s.excess {
		s.shipped = addCapped(s.shipped, max(x, 0))
	}
	if s.shipped > maxExcess {
		return fmt.Errorf("%w: supplies and lower bounds exceed 2^62 units", ErrOverflow)
	}
	return nil
}

func checkBalance(g *Graph) error {
	var sum wide
	for _, x := range g.supply {
		sum.add(x)
	}
	if x, ok := sum.int64(); !ok {
		return fmt.Errorf("%w: supplies sum to more than 64 bits hold", ErrUnbalanced)
	} else if x != 0 {
		return fmt.Errorf("%w: supplies sum to %d", ErrUnbalanced, x)
	}
	return nil
}

// span returns the room between the bounds of arc a.
func span(a int, lower, capacity int64) (int64, error) {
	if capacity < lower {
		return 0, fmt.Errorf("%w: arc %d: capacity %d is below lower bound %d", ErrInvalid, a, capacity, lower)
	}
	if capacity-lower < 0 {
		return 0, fmt.Errorf("%w: arc %d: bounds %d and %d are 2^63 or more apart", ErrOverflow, a, lower, capacity)
	}
	return capacity - lower, nil
}

// move shifts x units of excess from u to v, or reports that they may not fit.
func (s *state) move(u, v Node, x int64) bool {
	if u == v {
		return true
	}
	if addCapped(max(magnitude(s.excess[u]), magnitude(s.excess[v])), magnitude(x)) == math.MaxInt64 {
		return false
	}
	s.excess[u] -= x
	s.excess[v] += x
	return true
}

// sumCost sets total from the flows.
func (s *state) sumCost(g *Graph) error {
	s.total = wide{}
	for a := range g.arcs {
		if err := s.tick(a); err != nil {
			return err
		}
		if x := s.flow(a); x != 0 {
			s.total.addProduct(x, g.arcs[a].cost)
		}
	}
	return nil
}
