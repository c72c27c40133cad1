package flow

import "math"

const (
	unranked = math.MaxInt32

	// batchSize nodes of one rank are fetched together, so that their cache misses
	// overlap.
	batchSize = 32
)

// updatePrices is the global price update. It ranks the nodes by their distance to
// a deficit, in steps of ε, and lowers each price by as many steps, after which
// admissible paths lead from the excesses to the deficits. It stops at the
// farthest excess, and queues the excesses farthest first so that they merge on
// their way.
func (s *scaling) updatePrices() error {
	n := len(s.rows)
	top := int32(min(2*int64(n), maxPathCost>>s.shift)) // greater distances count as top
	s.rank = resize(s.rank, n)
	s.buckets.reset(n, int(top)+1)
	s.active.reset(n)
	waiting := 0
	for u, x := range s.excess {
		s.rank[u] = unranked
		if x < 0 {
			s.rank[u] = 0
			s.buckets.insert(int32(u), 0)
		} else if x > 0 {
			waiting++
		}
	}

	var (
		level int32
		space [batchSize]int32
	)
	for waiting > 0 {
		batch := s.buckets.take(level, space[:])
		if len(batch) == 0 {
			level++
			if level > top {
				return errStuck
			}
			continue
		}
		s.prefetch(batch)
		steps := 0
		for _, v := range batch {
			if s.excess[v] > 0 {
				s.active.pushFront(v)
				waiting--
			}
			steps += s.rankNeighbours(v, level, top)
		}
		if err := s.spend(steps); err != nil {
			return err
		}
	}

	for u := range s.price {
		s.price[u] -= int64(min(s.rank[u], level)) << s.shift
		if s.price[u] < minPrice {
			return errRange
		}
		s.current[u] = s.rows[u].first
	}
	return nil
}

func (s *scaling) prefetch(nodes []int32) {
	var sum int32
	for _, v := range nodes {
		if r := s.rows[v]; r.first < r.end {
			sum += s.slots[r.first].head + s.slots[r.end-1].head + int32(s.excess[v])
		}
	}
	s.touched = sum
}

// rankNeighbours offers a way through v, whose rank is level, to each node that
// has room towards it. It returns the steps taken.
func (s *scaling) rankNeighbours(v, level, top int32) int {
	r, price, rank := s.rows[v], s.price, s.rank
	scale, shift, own := s.scale, uint(s.shift)&63, price[v]
	for _, e := range s.slots[r.first:r.end] {
		// Without a branch, a half that has no room gets a distance past any rank.
		u := e.head
		length := min((price[u]-e.cost*scale-own)>>shift+1, int64(top-level))
		d, old := uint32(level+int32(length))|uint32(e.tag>>31), rank[u]
		if d >= uint32(old) {
			continue
		}
		if old != unranked {
			s.buckets.remove(u, old)
		}
		rank[u] = int32(d)
		s.buckets.insert(u, int32(d))
	}
	return int(r.end-r.first) + 1
}
