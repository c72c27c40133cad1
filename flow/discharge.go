package flow

import "math"

// hop is a half of a path, and the node that it leads to.
type hop struct {
	head int32
	half half
}

// Chosen with BenchmarkSolve.
const (
	maxPath   = 4  // halves in a partial augmentation; fewer are slower on torus
	shortRow  = 32 // slots that cost little to read again while they are in the cache
	moveSteps = 24 // what a push or a relabel costs in cache misses, apart from its scan

	// The queue is crowded when fewer than one node in crowdShare is served between two global
	// updates, not counting leastCrowd. Without the rule, segment takes five times as long;
	// with it always on, classes and quincy take a tenth longer.
	crowdShare, leastCrowd = 8, 1024
)

// discharge moves excess until none is left, or it has made limit relabels. From the
// first active node it grows a path of admissible halves, relabels and backs up at a
// dead end, and pushes once the path is long or reaches a deficit. A node is served until
// it has no excess or, once the queue is crowded, until it is relabelled.
//
// It also stops after one augmentation for each slot. So many are units trailing
// each other down a long path. To merge them, a global update queues the farthest
// first, and the next discharge follows each excess until it meets another.
func (s *scaling) discharge(limit int) error {
	var path [maxPath + 1]hop // path[0] holds only the node at which it starts
	slots, rows, price, excess, current := s.slots, s.rows, s.price, s.excess, s.current
	mask, epsilon := s.mask(), int64(1)<<s.shift
	augments, served, waiting := 0, 0, s.active.size
	for k, relabels := 0, 0; relabels < limit && augments < len(slots); {
		if k == 0 {
			for s.active.size > 0 && excess[s.active.front()] <= 0 {
				s.active.pop()
				served++
			}
			if s.active.size == 0 {
				break
			}
			path[0].head = s.active.front()
		}
		u := path[k].head
		r, own := rows[u], price[u]
		from := min(current[u], r.mid)
		next := min(from+pollSteps, r.mid)
		i, best := firstAbove(slots[from:next], price, mask, own)
		if i == none && next-from < r.mid-r.first {
			var err error
			from, i, best, err = s.searchRest(u, from, next, best)
			if err != nil {
				return err
			}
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
			if k == 0 && s.crowded {
				s.active.pop()
				s.active.push(u)
			}
			k, steps = max(k-1, 0), int(r.mid-r.first)+moveSteps
			relabels++
		} else {
			current[u] = from + int32(i)
			k++
			e := &slots[current[u]]
			path[k] = hop{e.head(mask), e.half()}
			s.touched += s.pairs[path[k].half>>1].slot[0] // augment will need it
			if k == maxPath || excess[path[k].head] < 0 {
				s.augment(path[:k+1])
				k, steps = 0, steps+k*moveSteps
				augments++
			}
		}
		if err := s.spend(steps); err != nil {
			return err
		}
	}
	s.crowded = s.crowded || waiting > crowdShare*served+leastCrowd
	s.trailing = augments == len(slots)
	return nil
}

// searchRest goes on with a search of u's row that has read the slots from start to next, and
// found only best. It reads to the end, and then the slots before start, since a push may have
// moved one there. Its results are those of firstAbove, with i counted from the slot from.
func (s *scaling) searchRest(u, start, next int32, best int64) (from int32, i int, _ int64, err error) {
	r := s.rows[u]
	for _, part := range [...]row{{first: next, end: r.mid}, {first: r.first, end: start}} {
		for lo := part.first; lo < part.end && err == nil; lo += pollSteps {
			i, p := firstAbove(s.slots[lo:min(lo+pollSteps, part.end)], s.price, s.mask(), s.price[u])
			if i != none {
				return part.first, int(lo-part.first) + i, 0, nil
			}
			best = max(best, p)
			if lo+pollSteps < part.end {
				err = s.look()
			}
		}
	}
	return r.first, none, best, err
}

// firstAbove returns the first slot that is admissible for a node of price own.
// Failing that it returns none, and the price below which one would be. Out of line, its loop keeps
// every variable in a register.
//
//go:noinline
func firstAbove(slots []slot, price []int64, mask, own int64) (int, int64) {
	best := int64(math.MinInt64)
	for i := range slots {
		p := price[slots[i].bits()&mask] - slots[i].scaled(mask)
		if p > own {
			return i, 0
		}
		best = max(best, p)
	}
	return none, best
}

// augment pushes as much as it can over each half of a path in turn.
func (s *scaling) augment(path []hop) {
	u, excess := path[0].head, s.excess
	for _, e := range path[1:] {
		if x := min(excess[u], s.room(e.half)); x > 0 {
			s.push(u, e.head, e.half, x)
			excess[u] -= x
			excess[e.head] += x
			if s.room(e.half) == 0 {
				s.relabelEarly(u)
			}
		}
		if excess[u] > 0 {
			s.active.push(u)
		}
		u = e.head
	}
	if excess[u] > 0 && s.trailing {
		s.active.pushFront(u)
	} else if excess[u] > 0 {
		s.active.push(u)
	}
}

// relabelEarly relabels u, if it can be, before the next path has to fetch it and
// back out of it. On an assignment problem this is the auction's second-best bid.
func (s *scaling) relabelEarly(u int32) {
	if r := s.rows[u]; r.mid-r.first <= shortRow {
		if i, best := firstAbove(s.slots[r.first:r.mid], s.price, s.mask(), s.price[u]); i == none && best >= minPrice {
			s.price[u], s.current[u] = best-1<<s.shift, r.first
		}
	}
}
