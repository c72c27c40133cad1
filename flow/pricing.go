package flow

import "math"

// list deals the arcs out, since neighbours in the input tend to be alike and a
// block should be a fair sample.
func (s *simplex) list(g *Graph) error {
	m := len(g.arcs)
	s.offers, s.halves = resize(s.offers, m)[:0], resize(s.halves, m)[:0]
	stride := max(3, m/max(1, len(g.supply)))
	for start := range stride {
		for a := start; a < m; a += stride {
			if e := &g.arcs[a]; s.pairs[a].room[0] > 0 && e.from != e.to {
				s.offers = append(s.offers, offer{int32(e.from), int32(e.to), e.cost})
				s.halves = append(s.halves, half(2*a))
			}
			if err := s.spend(1); err != nil {
				return err
			}
		}
	}
	s.cursor, s.short = 0, s.short[:0]
	// Chosen with BenchmarkSolve: sparse, dense and grid.
	s.block = max(10, int(math.Sqrt(float64(len(s.offers))))*3/4)
	s.keep = min(32, 1+s.block/8)
	return nil
}

// entering returns the offer with the most negative reduced cost among the short
// list and the next block. It reads more blocks only while it has none.
func (s *simplex) entering() (in int32, scanned int) {
	price, short := s.price, s.short[:0]
	for _, c := range s.short {
		o := s.offers[c.id]
		c.key = o.cost + price[o.from] - price[o.to]
		if c.key < 0 {
			short = insertSorted(short, c)
		}
	}
	for scanned < len(s.offers) && (scanned == 0 || len(short) == 0) {
		lo, hi := s.cursor, min(s.cursor+s.block, len(s.offers))
		scanned += hi - lo
		s.cursor = hi
		if hi == len(s.offers) {
			s.cursor = 0
		}
		for {
			var bar int64
			if len(short) == s.keep {
				bar = short[s.keep-1].key
			}
			i, reduced := firstBelow(s.offers[lo:hi], price, bar)
			if i == none {
				break
			}
			short = insertSorted(short[:min(len(short), s.keep-1)], keyed{reduced, int32(lo + i)})
			lo += i + 1
		}
	}
	s.short = short
	if len(short) == 0 {
		return none, scanned
	}
	return short[0].id, scanned
}

func insertSorted(list []keyed, c keyed) []keyed {
	i := len(list)
	list = append(list, c)
	for ; i > 0 && list[i-1].key > c.key; i-- {
		list[i] = list[i-1]
	}
	list[i] = c
	return list
}

// firstBelow returns the first offer with a reduced cost below bar, and that cost.
// Out of line, its loop keeps every variable in a register.
//
//go:noinline
func firstBelow(offers []offer, price []int64, bar int64) (int, int64) {
	for i, o := range offers {
		if reduced := o.cost + price[o.from] - price[o.to]; reduced < bar {
			return i, reduced
		}
	}
	return none, 0
}
