package sketch

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file solves the dual of a covering program. The program buys fractions of nodes and shares
// the pods out among them, so that no seller gives more of a good than its nodes have together.
// The goods are the resources, and for a set of pods that repel each other, the node itself.
//
// In the dual each seller puts a rate on each good, and each pod goes to the seller that asks
// least for it. Whatever the rates, what the pods pay, less the profit that sellers could make on
// their whole stock, is at most the cost of any fleet. The rates are improved by resilient
// propagation (Riedmiller and Braun, 1993) on a smoothed choice of seller.

const (
	// maxRivalries is how many sets of pods that repel each other are goods. Only the largest can
	// decide the number of nodes.
	maxRivalries = 4
	// maxPools is how many sellers stand for the real nodes.
	maxPools = 16
	// The choice of seller is sharpened in stages, each of some rounds. With fewer rounds the bounds
	// in BenchmarkFleet fall, and its costs rise.
	stages, stageRounds, firstSquarings = 4, 12, 4
	// A rate's step grows by stepGrowth while its direction holds, and never falls below leastStep.
	stepGrowth, leastStep = 1.3, 1e-3
	// leastRate, as a share of a node's price, lets a rate recover within a stage.
	leastRate = 1e-4
)

// seller is some kinds that differ only in their cells, or a pool of real nodes.
type seller struct {
	price float64   // of one node
	stock float64   // in nodes
	room  []float64 // of one node, by resource
	takes func(c *class) bool
	// scarce is set while its stock is so short that it makes a profit.
	scarce bool

	// By good:
	rates []float64 // for all that one node has
	sold  []float64 // in nodes
	moves []float64 // the factor by which each rate last changed
	units []float64 // the rates for one unit
}

// buyer is the pods of some classes that no seller tells apart.
type buyer struct {
	classes []*class
	pods    float64
	wants   []want
	sellers []*seller
}

type want struct {
	good   int
	amount float64
}

// market is the program for some pods.
type market struct {
	sellers   []*seller
	buyers    []*buyer
	resources int       // which are the first goods
	unit      float64   // the highest price, or one if there is none
	asked     []float64 // scratch
}

// newMarket returns the program for so many pods of each class, with the room of some real nodes.
func (b *Board) newMarket(pods func(*class) int, sites []int32) *market {
	m := &market{resources: b.width}
	b.addSellers(m)
	b.addPools(m, sites)
	rivalries := b.rivalries(pods)
	for _, s := range m.sellers {
		goods := b.width + len(rivalries)
		s.room = append(s.room, slices.Repeat([]float64{1}, len(rivalries))...)
		all := make([]float64, 4*goods)
		s.rates, s.sold, s.moves, s.units = all[:goods], all[goods:2*goods], all[2*goods:3*goods], all[3*goods:]
		m.unit = max(m.unit, s.price)
	}
	buyers, key := map[string]*buyer{}, []byte(nil)
	var sellers []*seller
	for i := range b.classes {
		c := &b.classes[i]
		if pods(c) == 0 {
			continue
		}
		wants := make([]want, 0, len(c.Asks)+1)
		for _, ask := range c.Asks {
			wants = append(wants, want{ask.Resource, float64(ask.Amount)})
		}
		if i := slices.Index(rivalries, b.rivalryOf(c)); i >= 0 {
			wants = append(wants, want{b.width + i, 1})
		}
		key, sellers = key[:0], sellers[:0]
		for _, w := range wants {
			key = model.AppendInt(model.AppendInt(key, w.good), int64(w.amount))
		}
		for i, s := range m.sellers {
			if s.takes(c) {
				key, sellers = model.AppendInt(key, -1-i), append(sellers, s)
			}
		}
		if len(sellers) == 0 {
			continue
		}
		if buyers[string(key)] == nil {
			buyers[string(key)] = &buyer{wants: wants, sellers: slices.Clone(sellers)}
			m.buyers = append(m.buyers, buyers[string(key)])
		}
		same := buyers[string(key)]
		same.classes, same.pods = append(same.classes, c), same.pods+float64(pods(c))
	}
	m.unit, m.asked = cmp.Or(m.unit, 1), make([]float64, len(m.sellers))
	return m
}

func (b *Board) addSellers(m *market) {
	for i, k := range b.kinds {
		k.seller = nil
		for _, twin := range slices.Backward(b.kinds[:i]) {
			if twin.Price != k.Price {
				break
			}
			if twin.covers(k) && k.covers(twin) && twin.Equipment == k.Equipment {
				k.seller = twin.seller
			}
		}
		if k.seller == nil {
			k.seller = &seller{price: k.Price, room: make([]float64, b.width), takes: func(c *class) bool { return b.takes(k, c) }}
			for r, amount := range k.room {
				k.seller.room[r] = float64(amount)
			}
			m.sellers = append(m.sellers, k.seller)
		}
		k.seller.stock += float64(min(k.Stock, len(b.Pods)))
	}
}

// addPools offers the room that real nodes had at the start, pooling those that take the same classes.
func (b *Board) addPools(m *market, sites []int32) {
	type pool struct {
		*seller
		classes []bool
	}
	var pools []pool
	index, key := map[string]int{}, []byte(nil)
	for _, site := range sites {
		room, useful := b.Free[int(site)*b.width:][:b.width], false
		key = key[:0]
		for i, set := range b.sets {
			if set.Allowed.Has(int(site)) {
				key = model.AppendInt(key, i)
			}
		}
		i, known := index[string(key)]
		if !known {
			i = len(index) % maxPools
			index[string(key)] = i
		}
		if i == len(pools) {
			classes := make([]bool, len(b.classes))
			pools = append(pools, pool{&seller{room: make([]float64, b.width), takes: func(c *class) bool { return classes[c.ID] }}, classes})
		}
		p := pools[i]
		for id := range b.classes {
			if c := &b.classes[id]; (!useful || !p.classes[id]) && c.size > 0 && hasRoom(room, c) && c.Nodes.Allowed.Has(int(site)) {
				p.classes[id], useful = true, true
			}
		}
		if useful {
			p.stock++
			for r, amount := range room {
				p.room[r] += float64(max(amount, 0))
			}
		}
	}
	for _, p := range pools {
		if p.stock > 0 {
			for r := range p.room {
				p.room[r] /= p.stock
			}
			m.sellers = append(m.sellers, p.seller)
		}
	}
}

// rivalryOf returns a counter of which a node holds at most one pod of the class, or -1.
func (b *Board) rivalryOf(c *class) int32 {
	for _, r := range c.rules {
		if r.Kind == problem.Apart && r.Self && r.Less == 0 && r.Nodes.Count() == len(b.Nodes) {
			return r.Counter
		}
	}
	return -1
}

func (b *Board) rivalries(pods func(*class) int) (counters []int32) {
	sizes := map[int32]int{}
	for i := range b.classes {
		if c := &b.classes[i]; pods(c) > 0 {
			if id := b.rivalryOf(c); id >= 0 {
				if sizes[id] == 0 {
					counters = append(counters, id)
				}
				sizes[id] += pods(c)
			}
		}
	}
	slices.SortStableFunc(counters, func(x, y int32) int { return cmp.Compare(sizes[y], sizes[x]) })
	return counters[:min(len(counters), maxRivalries)]
}

// solve improves the rates, and returns the highest bound that it met.
func (m *market) solve() (bound float64) {
	wanted := map[int]bool{}
	for _, buyer := range m.buyers {
		for _, w := range buyer.wants {
			wanted[w.good] = true
		}
	}
	for _, s := range m.sellers {
		for g := range s.rates {
			s.rates[g], s.moves[g] = m.unit*leastRate, 2
			if wanted[g] && g != problem.PodSlots && g < m.resources && s.room[g] > 0 { // these mostly decide
				s.rates[g] = cmp.Or(s.price, m.unit*leastRate) / 2
			}
		}
		s.normalize(1)
	}
	common := 2.0 // the last move of all the scarce sellers together
	for stage := range stages {
		for range stageRounds {
			bound = max(bound, m.trade(firstSquarings+stage))
			// Scarce sellers pass their pods to and fro, which hides that they all ask too little.
			excess := 0.0
			for _, s := range m.sellers {
				excess += s.adjust(m.unit)
			}
			common = nextMove(common, excess > 0)
			for _, s := range m.sellers {
				s.normalize(max(common, 1))
			}
		}
	}
	return bound
}

// nextMove returns the factor by which to change a rate. It grows while the direction holds.
func nextMove(last float64, up bool) float64 {
	step := max(last, 1/last) - 1
	if up == (last > 1) {
		step = min(step*stepGrowth, 1)
	} else {
		step = max(step/2, leastStep)
	}
	if up {
		return 1 + step
	}
	return 1 / (1 + step)
}

// normalize scales the rates, by some factor if the seller is scarce and else to its price, below
// which they gain nothing. It then works out the units.
func (s *seller) normalize(scale float64) {
	if !s.scarce {
		scale = 0
	}
	scale = cmp.Or(max(scale, s.price/s.total()), 1)
	for g := range s.rates {
		s.rates[g] *= scale
		if s.room[g] > 0 {
			s.units[g] = s.rates[g] / s.room[g]
		}
	}
}

// total returns what the rates come to for a whole node.
func (s *seller) total() (sum float64) {
	for _, rate := range s.rates {
		sum += rate
	}
	return sum
}

func (s *seller) ask(wants []want) (cost float64) {
	for _, w := range wants {
		cost += s.units[w.good] * w.amount
	}
	return cost
}

// trade shares the pods out, in inverse proportion to what is asked, squared so many times. It
// returns the bound that the rates prove.
func (m *market) trade(squarings int) (bound float64) {
	for _, s := range m.sellers {
		clear(s.sold)
		bound -= s.stock * max(s.total()-s.price, 0)
	}
	for _, buyer := range m.buyers {
		least, total, shares := math.Inf(1), 0.0, m.asked[:len(buyer.sellers)]
		for i, s := range buyer.sellers {
			shares[i] = s.ask(buyer.wants)
			if shares[i] < least {
				least = shares[i]
			}
		}
		bound += buyer.pods * least
		for i, asked := range shares {
			share := least / asked
			for n := 0; n < squarings && share > 1e-30; n++ { // smaller floats are slow
				share *= share
			}
			shares[i], total = share, total+share
		}
		for i, s := range buyer.sellers {
			pods := buyer.pods * shares[i] / total
			for _, w := range buyer.wants {
				s.sold[w.good] += pods * w.amount
			}
		}
	}
	return bound
}

// adjust raises the rates of the goods that need more nodes than the seller sells, and lowers the
// others. If it is scarce, it returns the worth of what it has sold beyond its stock.
func (s *seller) adjust(unit float64) (excess float64) {
	income, total := 0.0, s.total()
	for g, rate := range s.rates {
		if s.room[g] > 0 {
			s.sold[g] /= s.room[g]
		}
		income += rate * s.sold[g]
	}
	nodes := income / total
	s.scarce = nodes > s.stock || total > s.price*(1+tolerance)
	if s.scarce {
		nodes, excess = s.stock, income-s.stock*total
	}
	for g, move := range s.moves {
		s.moves[g] = nextMove(move, s.sold[g] > nodes)
		s.rates[g] = max(s.rates[g]*s.moves[g], leastRate*cmp.Or(s.price, unit*leastRate))
	}
	return excess
}

// appraise gives each class its value, and each resource its worth, from a solved market.
func (b *Board) appraise(m *market) {
	b.worth = make([]float64, b.width)
	demand := make([]float64, b.width)
	for _, buyer := range m.buyers {
		// A real node's room is worth what it saves, where a template would take the pod too.
		best := slices.MinFunc(buyer.sellers, func(x, y *seller) int {
			return cmp.Or(model.TrueFirst(x.price > 0, y.price > 0), cmp.Compare(x.ask(buyer.wants), y.ask(buyer.wants)))
		})
		for _, c := range buyer.classes {
			c.value, c.wants = best.ask(buyer.wants), buyer.wants
		}
		for _, w := range buyer.wants {
			if w.good < b.width {
				b.worth[w.good] += buyer.pods * w.amount * best.units[w.good]
				demand[w.good] += buyer.pods * w.amount
			}
		}
	}
	for r, amount := range demand {
		b.worth[r] /= max(amount, 1)
	}
}

// plainAsk is ask without what the seller adds for being scarce.
func (s *seller) plainAsk(wants []want) float64 { return s.ask(wants) * min(s.price/s.total(), 1) }
