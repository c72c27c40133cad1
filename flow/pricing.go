package flow

import (
	"math"
	"math/bits"
)

// pricing finds the arc that enters the tree, in three tiers. The arcs are cut into runs
// of neighbours. The leader of a run is the half that had the least reduced cost when the
// run was last read. A short list holds the best leaders seen lately. For each pivot it
// reads a few runs again, a block of leaders, and the short list.
//
// That chooses as well as block search (Grigoriadis 1986) over several times as many
// arcs, since a half that was far from eligible seldom becomes the best.
type pricing struct {
	arcs  []arc
	sides []side

	runShift uint    // a run has 1<<runShift arcs
	leaders  []offer // by run
	leading  []half  // by run: the half that each leader is
	stalest  int     // next run to read again
	cursor   int     // next leader to price
	narrow   int     // fewest arcs in the block that is read again for a pivot
	broad    int     // the most
	effort   int     // steps of the latest pivots: their moving mean, times 1<<effortShift
	short    []keyed // runs, by the reduced cost of their leaders
	keep     int     // the most that short holds
}

// side says where the flow on an arc is. At a bound, it is the sign of the change that
// the arc has room for.
type side int8

const (
	full    side = -1
	neither side = 0 // in the tree, or without room either way
	empty   side = 1
	between side = 2 // outside the tree and at neither bound; only within crossover
)

// offer is a half that may enter the tree.
type offer struct {
	from, to int32
	cost     int64
}

func (e *arc) offer(h half) offer {
	if h&1 == 0 {
		return offer{int32(e.from), int32(e.to), e.cost}
	}
	return offer{int32(e.to), int32(e.from), -e.cost}
}

func (o offer) reduced(prices []int64) int64 { return o.cost + prices[o.from] - prices[o.to] }

// Runs are numbered across this many equal stretches of the arcs, since neighbours in the
// input tend to be alike and a block of leaders should be a fair sample.
const lanes = 16

// Chosen with BenchmarkSolve.
const (
	// A run has 16 arcs, fewer in a small graph, and more in one so dense that a node would
	// have over nodeLeaders leaders, as on transport.
	usualRunShift, nodeLeaders = 4, 32

	// A block has at least leastBlock arcs more than the mean degree, and grows with the work
	// of the latest pivots, since a dear pivot is worth choosing well: those of lots are
	// cheap. It has at most blockFactor times the square root of the number of arcs; half or
	// twice that is about a tenth slower on sparse and dense.
	leastBlock, blockFactor = 12, 3.0 / 16

	effortShift = 6  // the mean work is that of about 64 pivots
	shortList   = 16 // the most leaders that are priced again for every pivot
)

// survey finds the leader of every run.
func (s *simplex) survey() error {
	m := len(s.arcs)
	degree := m / len(s.prices)
	s.runShift = uint(min(max(usualRunShift, bits.Len(uint(degree/nodeLeaders))), bits.Len(uint(m))/3))
	s.narrow, s.broad = leastBlock+degree, 1+int(math.Sqrt(float64(m))*blockFactor)
	s.keep, s.effort = min(shortList, 1+s.broad/8), 0

	s.leaders = resize(s.leaders, lanes*(m>>s.runShift/lanes+1))
	s.leading = resize(s.leading, len(s.leaders))
	s.stalest, s.cursor, s.short = 0, 0, s.short[:0]
	for range s.leaders {
		s.refresh(s.nextStale())
		if err := s.spend(1 << s.runShift); err != nil {
			return err
		}
	}
	return nil
}

// nextStale goes round the runs in the order in which they lie in memory.
func (p *pricing) nextStale() (run int) {
	run = p.stalest
	p.stalest += lanes
	if p.stalest >= len(p.leaders) {
		p.stalest = (p.stalest + 1) % lanes
	}
	return run
}

// refresh finds the leader of a run again, and returns its reduced cost. A leader keeps its room
// until it enters the tree, when its run must be refreshed.
func (s *simplex) refresh(run int) int64 {
	place := uint(run)%lanes*(uint(len(s.leaders))/lanes) + uint(run)/lanes
	lo := min(int(place<<s.runShift), len(s.arcs))
	hi := min(lo+1<<s.runShift, len(s.arcs))
	i, reduced := lowest(s.arcs[lo:hi], s.sides[lo:hi], s.prices)
	if i == none {
		s.leaders[run] = offer{cost: reduced}
		return reduced
	}
	h := half(2*(lo+i)) | half(s.sides[lo+i]>>1&1)
	s.leaders[run], s.leading[run] = s.arcs[lo+i].offer(h), h
	return reduced
}

// lowest returns the arc outside the tree that has the least reduced cost in the direction
// in which it has room, and that cost. Out of line, its loop has no branch to mispredict.
//
//go:noinline
func lowest(arcs []arc, sides []side, prices []int64) (int, int64) {
	index, least := none, int64(math.MaxInt64)
	sides = sides[:len(arcs)]
	for i, e := range arcs {
		u, v := uint(e.from), uint(e.to)
		if u >= uint(len(prices)) || v >= uint(len(prices)) { // removed
			continue
		}
		reduced := (e.cost + prices[u] - prices[v]) * int64(sides[i])
		if sides[i] == neither {
			reduced = math.MaxInt64
		}
		if reduced < least {
			index = i
		}
		least = min(least, reduced)
	}
	return index, least
}

// entering returns a half with a negative reduced cost, and its run. It returns none once
// it has read every run and found no such half.
func (s *simplex) entering() (run int, h half, err error) {
	short := s.short[:0]
	for _, c := range s.short {
		c.key = s.leaders[c.id].reduced(s.prices)
		if c.key < 0 {
			short = insertSorted(short, c)
		}
	}
	s.short = short

	block := min(s.narrow+s.effort>>effortShift, s.broad)
	runs, leaders := block>>s.runShift+1, min(block, leastBlock+block/2)
	for barren := 0; barren < len(s.leaders); {
		steps := runs << s.runShift
		if barren*leaders < len(s.leaders)*runs { // past that, every leader has been priced
			steps += s.priceLeaders(leaders)
		}
		for range runs {
			run := s.nextStale()
			reduced := s.refresh(run)
			barren++
			if reduced < 0 {
				barren = 0
			}
			if reduced < s.bar() {
				s.shortlist(run, reduced)
			}
		}
		if err := s.spend(steps); err != nil {
			return 0, none, err
		}
		if len(s.short) > 0 {
			run := int(s.short[0].id)
			return run, s.leading[run], nil
		}
	}
	return 0, none, nil
}

// priceLeaders offers the next block of leaders to the short list, and returns their number.
func (s *simplex) priceLeaders(block int) int {
	first, end := s.cursor, min(s.cursor+block, len(s.leaders))
	for run := first; ; run++ {
		i, reduced := firstBelow(s.leaders[run:end], s.prices, s.bar())
		if i == none {
			break
		}
		run += i
		s.shortlist(run, reduced)
	}
	s.cursor = end
	if end == len(s.leaders) {
		s.cursor = 0
	}
	return end - first
}

// bar is the reduced cost that a leader must be below to join the short list.
func (p *pricing) bar() int64 {
	if len(p.short) < p.keep {
		return 0
	}
	return p.short[len(p.short)-1].key
}

func (p *pricing) shortlist(run int, reduced int64) {
	p.short = insertSorted(p.short[:min(len(p.short), p.keep-1)], keyed{reduced, int32(run)})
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
func firstBelow(offers []offer, prices []int64, bar int64) (int, int64) {
	for i, o := range offers {
		if reduced := o.reduced(prices); reduced < bar {
			return i, reduced
		}
	}
	return none, 0
}

// pace notes the steps of a pivot. A tie counts as a broad block more, since the choice among
// degenerate pivots matters however cheap they are.
func (p *pricing) pace(steps int, tie bool) {
	if tie {
		steps += p.broad
	}
	p.effort += steps - p.effort>>effortShift
}
