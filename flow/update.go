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
	top, err := s.resetRanks()
	if err != nil {
		return 0, err
	}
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
		for _, v := range batch {
			if s.excess[v] > 0 {
				s.active.pushFront(v)
				waiting, sum = waiting-1, sum+int64(level)
			}
			for r := s.rows[v]; r.first < r.end; r.first += pollSteps {
				part := s.slots[r.first:min(r.end, r.first+pollSteps)]
				s.rankNeighbours(part, v, level, top)
				if err := s.spend(len(part) + 1); err != nil {
					return 0, err
				}
			}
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
func (s *scaling) resetRanks() (top int32, err error) {
	n, b := len(s.rows), &s.buckets
	b.first, b.links, s.rank = resize(b.first, n+1), resize(b.links, n), s.current
	if err := fill(s.state, b.first, none); err != nil {
		return 0, err
	}
	return int32(min(int64(n), maxPathCost>>s.shift)), fill(s.state, s.rank, unranked)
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
// has room towards it and is at the head of one of these slots of v.
func (s *scaling) rankNeighbours(slots []slot, v, level, top int32) {
	base := s.price[v] - int64(level+1)<<s.shift
	for len(slots) > 0 {
		part := slots[:min(len(slots), batchSize)]
		slots = slots[len(part):]
		for _, way := range s.ways[:s.nearer(part, base, int64(top))] {
			if way.rank < s.rank[way.node] {
				s.rerank(way.node, way.rank)
			}
		}
	}
}

// way is a rank that a node could have.
type way struct{ node, rank int32 }

// nearer lists in s.ways the heads of up to batchSize slots whose ranks they lower, and returns how many. Out of line, its
// loop has no branch to mispredict.
//
//go:noinline
func (s *scaling) nearer(slots []slot, base, top int64) (found uint) {
	price, rank := s.price, s.rank[:len(s.price)]
	mask, shift := s.mask(), uint(s.shift)&63
	for i := range slots {
		// A half that has no room gets a distance past any rank.
		u := slots[i].bits() & mask
		d := uint32(min((price[u]-(slots[i].bits()-u)-base)>>shift, top)) | uint32(slots[i].tag>>31)
		s.ways[found%batchSize] = way{int32(u), int32(d)}
		found += uint((uint64(d) - uint64(rank[u])) >> 63)
	}
	return found
}
