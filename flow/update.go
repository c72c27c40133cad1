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
// their way. It returns their mean distance.
func (s *scaling) updatePrices() (distance int, err error) {
	top := s.resetRanks()
	s.active.reset(len(s.rows))
	waiting := 0
	for u, x := range s.excess {
		if err := s.tick(u); err != nil {
			return 0, err
		}
		if x < 0 {
			s.rerank(int32(u), 0)
		} else if x > 0 {
			waiting++
		}
	}

	var (
		level int32
		sum   int64
		space [batchSize]int32
	)
	for waiting > 0 {
		batch := s.buckets.take(level, space[:])
		if len(batch) == 0 {
			level++
			if level > top {
				return 0, errStuck
			}
			continue
		}
		s.prefetch(batch)
		steps := 0
		for _, v := range batch {
			if s.excess[v] > 0 {
				s.active.pushFront(v)
				waiting, sum = waiting-1, sum+int64(level)
			}
			steps += s.rankNeighbours(v, level, top)
		}
		if err := s.spend(steps); err != nil {
			return 0, err
		}
	}

	for u := range s.price {
		if err := s.tick(u); err != nil {
			return 0, err
		}
		s.price[u] -= int64(min(s.rank[u], level)) << s.shift
		if s.price[u] < minPrice {
			return 0, errRange
		}
		s.current[u] = s.rows[u].first
	}
	return int(sum / int64(s.active.size)), nil
}

// resetRanks makes every node unranked, and returns the rank that stands for all
// greater distances.
func (s *scaling) resetRanks() (top int32) {
	n := len(s.rows)
	top = int32(min(int64(n), maxPathCost>>s.shift))
	s.buckets.reset(n, n+1)
	s.rank = s.current
	for u := range s.rank {
		s.rank[u] = unranked
	}
	return top
}

func (s *scaling) rerank(u, rank int32) {
	if old := s.rank[u]; old != unranked {
		s.buckets.remove(u, old)
	}
	s.rank[u] = rank
	s.buckets.insert(u, rank)
}

func (s *scaling) prefetch(nodes []int32) {
	var sum int32
	for _, v := range nodes {
		if r := s.rows[v]; r.first < r.end {
			sum += s.slots[r.first].tag + s.slots[r.end-1].tag + int32(s.excess[v])
		}
	}
	s.touched = sum
}

// rankNeighbours offers a way through v, whose rank is level, to each node that
// has room towards it. It returns the steps taken.
func (s *scaling) rankNeighbours(v, level, top int32) int {
	r, price, rank := s.rows[v], s.price, s.rank
	mask, shift, own := s.mask(), uint(s.shift)&63, price[v]
	for _, e := range s.slots[r.first:r.end] {
		// Without a branch, a half that has no room gets a distance past any rank.
		u := e.head(mask)
		length := min((price[u]-e.scaled(mask)-own)>>shift+1, int64(top-level))
		if d := uint32(level+int32(length)) | uint32(e.tag>>31); d < uint32(rank[u]) {
			s.rerank(u, int32(d))
		}
	}
	return int(r.end-r.first) + 1
}
