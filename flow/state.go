package flow

import (
	"context"
	"fmt"
	"math"
	"math/bits"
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
	pairs  []pair
	lower  []int64 // as Graph.lower
	supply []int64
	excess []int64 // supply plus inflow less outflow
	price  []int64
	total  wide // cost of the flow
	shape

	ctx   context.Context // of the solve under way
	steps int64           // arcs and nodes visited in this solve
	poll  int64           // value of steps at which to look at ctx again
}

// shape is what load learns about a graph.
type shape struct {
	maxCost  int64 // largest |cost|
	meanCost int64 // mean |cost|
	pathCost int64 // bound on |cost| of a simple path
	shipped  int64 // sum of positive excesses with every arc at its lower bound
	negative int64 // room of the arcs with negative cost, capped at MaxInt64
	widest   int64 // largest room of an arc
	roomBits int64 // sum over the arcs of the bit length of their room
	sources  int   // nodes with positive excess
	sinks    int   // nodes with negative excess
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

func (s *state) look() error {
	s.poll = s.steps + pollSteps
	return s.ctx.Err()
}

func (s *state) flow(a int) int64 { return s.pairs[a].room[1] + at(s.lower, a) }

// load validates g and puts every arc at its lower bound, except that a
// self-loop gets its optimal flow for good. It leaves the prices alone.
func (s *state) load(g *Graph) error {
	if err := checkBalance(g); err != nil {
		return err
	}
	s.supply = append(s.supply[:0], g.supply...)
	s.excess = append(s.excess[:0], g.supply...)
	s.lower = append(s.lower[:0], g.lower...)
	s.pairs = resize(s.pairs, len(g.arcs))
	s.shape = shape{}
	var sumCost int64
	for a := range g.arcs {
		if a%pollSteps == 0 {
			if err := s.look(); err != nil {
				return err
			}
		}
		e := &g.arcs[a]
		lower := at(s.lower, a)
		if !g.present(e) {
			s.pairs[a] = pair{slot: [2]int32{none, none}}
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
		s.pairs[a] = pair{room: [2]int64{room, 0}}
		if e.cost < 0 {
			if e.from == e.to {
				s.pairs[a].room = [2]int64{0, room}
			} else {
				s.negative = addCapped(s.negative, room)
			}
		}
		s.widest, s.roomBits = max(s.widest, room), s.roomBits+int64(bits.Len64(uint64(room)))
		c := magnitude(e.cost)
		s.maxCost, sumCost = max(s.maxCost, c), addCapped(sumCost, c)
	}
	s.meanCost = sumCost / int64(max(1, len(g.arcs)))
	s.pathCost = min(sumCost, mulCapped(s.maxCost, int64(len(g.supply))))
	if s.pathCost > maxPathCost {
		return fmt.Errorf("%w: with costs up to %d a path may cost more than 2^60", ErrOverflow, s.maxCost)
	}
	for _, x := range s.excess {
		if x > 0 {
			s.sources++
			s.shipped = addCapped(s.shipped, x)
		} else if x < 0 {
			s.sinks++
		}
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
func (s *state) sumCost(g *Graph) {
	s.total = wide{}
	for a := range s.pairs {
		if x := s.flow(a); x != 0 {
			s.total.addProduct(x, g.arcs[a].cost)
		}
	}
}

// fewTerminals reports whether most nodes only pass flow on.
func (s *state) fewTerminals() bool { return max(s.sources, s.sinks) <= len(s.supply)/16 }
