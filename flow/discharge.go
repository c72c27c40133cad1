package flow

import "math"

// discharge moves excess until none is left, or it has made limit relabels. From the
// first active node it grows a path of admissible halves, relabels and backs up at a
// dead end, and pushes once the path is long or reaches a deficit.
//
// It also stops after one augmentation for each slot. So many are units trailing
// each other down a long path, which the order of a global update merges.
func (s *scaling) discharge(limit int) error {
	var path [maxPath + 1]slot // path[0] holds only the node at which it starts
	slots, rows, price, excess, current := s.slots, s.rows, s.price, s.excess, s.current
	scale, epsilon := s.scale, int64(1)<<s.shift
	for k, relabels, augments := 0, 0, 0; relabels < limit && augments < len(slots); {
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
			relabels++
		} else {
			current[u] = from + int32(i)
			k++
			path[k] = slots[current[u]]
			s.touched += s.pairs[path[k].half()>>1].slot[0] // augment will need it
			if k == maxPath || excess[path[k].head] < 0 {
				s.augment(path[:k+1])
				k = 0
				augments++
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
			if s.room(e.half()) == 0 {
				s.relabelEarly(u)
			}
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

// relabelEarly relabels u, if it can be, before the next path has to fetch it and
// back out of it. On an assignment problem this is the auction's second-best bid.
func (s *scaling) relabelEarly(u int32) {
	if r := s.rows[u]; r.mid-r.first <= shortRow {
		if i, best := firstAbove(s.slots[r.first:r.mid], s.price, s.scale, s.price[u]); i == none && best >= minPrice {
			s.price[u], s.current[u] = best-1<<s.shift, r.first
		}
	}
}
