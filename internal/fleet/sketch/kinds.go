package sketch

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// kind is an offer that is worth a thought.
type kind struct {
	*Offer
	offer int
	cost  float64 // its price, but above zero, so that no node is opened for nothing
	left  int     // in stock
	room  []int64 // beside its residents
	adds  []int32 // the counters that count those
	cell  *cell
	// admits says, by node set of the classes, whether that allows it.
	admits labels.Bitset
	seller *seller
}

// cell is the kinds that no rule between pods tells apart.
type cell struct {
	id    int
	kinds []*kind // cheapest first
}

func (c *cell) site() int32 { return c.kinds[0].Site }

// residents returns how many of the pods that come with a new bin are counted by a counter.
func (c *cell) residents(counter int32) (count int32) {
	for _, id := range c.kinds[0].adds {
		if id == counter {
			count++
		}
	}
	return count
}

// leastCost is the cost of a free node, as a share of the highest price.
const leastCost = 1e-6

// readOffers sorts the offers into cells, without those that no pod can use or that another beats.
func (b *Board) readOffers(offers []Offer) {
	var stateful bool
	demand, known := make([]int64, b.width), map[*problem.NodeSet]bool{}
	for i := range b.classes {
		if c := &b.classes[i]; c.size > 0 {
			if !known[c.Nodes] {
				known[c.Nodes], b.sets = true, append(b.sets, c.Nodes)
			}
			stateful = stateful || c.Stateful()
			for r, amount := range c.Request {
				demand[r] = int64(min(float64(demand[r])+float64(amount)*float64(c.size), 1<<62))
			}
		}
	}
	order := make([]int, len(offers))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(offers[i].Price, offers[j].Price), i-j) })
	cells, measured := map[string]*cell{}, map[*problem.Pod][]int64{}
	var key []byte
	for _, i := range order {
		k := b.newKind(&offers[i], measured)
		if k == nil {
			continue
		}
		k.offer, k.cost = i, max(k.Price, leastCost*cmp.Or(offers[order[len(order)-1]].Price, 1))
		key = b.appendCellKey(key[:0], k.Site, k.adds)
		k.cell = cells[string(key)]
		if k.cell == nil {
			k.cell = &cell{id: len(b.cells)}
			cells[string(key)], b.cells = k.cell, append(b.cells, k.cell)
		}
		useful := kind{admits: k.admits} // room beyond what all the pods ask is of no use
		for r, amount := range k.room {
			b.load = append(b.load[:r], min(amount, demand[r]))
		}
		useful.room = b.load
		beats := func(other *kind) bool {
			return other.Stock >= len(b.Pods) && other.covers(&useful) && (!stateful || other.Equipment == k.Equipment)
		}
		if !slices.ContainsFunc(k.cell.kinds, beats) {
			b.kinds, k.cell.kinds = append(b.kinds, k), append(k.cell.kinds, k)
		}
	}
	for i := range b.classes {
		c := &b.classes[i]
		for _, cell := range b.cells {
			if c.size > 0 && slices.ContainsFunc(cell.kinds, func(k *kind) bool { return b.takes(k, c) }) {
				c.cells = append(c.cells, cell)
			}
		}
	}
}

// newKind returns nil for an offer that is of no use.
func (b *Board) newKind(offer *Offer, measured map[*problem.Pod][]int64) *kind {
	admits := labels.NewBitset(len(b.sets))
	for i, set := range b.sets {
		if set.Allowed.Has(int(offer.Site)) {
			admits.Add(i)
		}
	}
	if offer.Stock == 0 || admits.Count() == 0 {
		return nil
	}
	k := &kind{Offer: offer, left: offer.Stock, room: offer.Room, admits: admits}
	for _, pod := range offer.Residents {
		if measured[pod] == nil {
			measured[pod] = b.Amounts(pod.Shape)
		}
		for r, amount := range measured[pod] {
			k.room[r] = max(k.room[r]-amount, 0)
		}
		if pod.Class != nil {
			k.adds = b.hard(k.adds, pod.Class.Adds)
		}
	}
	return k
}

func (b *Board) appendCellKey(key []byte, site int32, adds []int32) []byte {
	for _, s := range b.scopes {
		domain, counted := s.Domain[site], min(s.domainOf(site), 0)
		if s.host {
			domain = min(domain, 0)
		}
		key = model.AppendInt(model.AppendInt(key, domain), counted)
	}
	for _, id := range adds {
		key = model.AppendInt(key, id)
	}
	return key
}

// covers reports whether a kind has the room of another, and allows whatever that does.
func (k *kind) covers(other *kind) bool {
	for r, amount := range other.room {
		if k.room[r] < amount {
			return false
		}
	}
	for i, word := range other.admits {
		if word&^k.admits[i] != 0 {
			return false
		}
	}
	return true
}

// takes reports whether an empty bin of the kind suits a pod of the class, other pods aside.
func (b *Board) takes(k *kind, c *class) bool {
	return hasRoom(k.room, c) && c.Nodes.Allowed.Has(int(k.Site)) && (!c.Stateful() || b.needsMet(k.Site, nil, c))
}

// avoidSpoilers takes out of stock the cells that would add, to some spread, a domain that its
// pods cannot enter. That would hold its minimum at zero, which matters unless they are very few. A cell that some class depends on stays.
func (b *Board) avoidSpoilers() {
	spoils := make([]bool, len(b.cells))
	for i := range b.classes {
		c := &b.classes[i]
		for j := range c.rules {
			r := &c.rules[j]
			if s := b.counters[r.Counter].scope; c.size > 0 && r.Kind == problem.Even && !s.host && !b.withinSlack(r) {
				for _, cell := range b.cells {
					domain := s.domainOf(cell.site())
					spoils[cell.id] = spoils[cell.id] || domain >= 0 && s.bins[domain] == 0 && !b.buyable(c, r).Has(int(domain))
				}
			}
		}
	}
	for i := range b.classes {
		if cells := b.classes[i].cells; len(cells) > 0 && !slices.ContainsFunc(cells, func(c *cell) bool { return !spoils[c.id] }) {
			spoils[cells[0].id] = false
		}
	}
	for _, k := range b.kinds {
		if spoils[k.cell.id] {
			k.left = 0
		}
	}
	for i := range b.classes {
		c := &b.classes[i]
		c.cells = slices.DeleteFunc(c.cells, func(cell *cell) bool { return spoils[cell.id] })
		for j := range c.rules {
			c.rules[j].buyable = nil
		}
	}
}

// withinSlack reports whether a spread would let all its pods into one domain while another stays empty.
func (b *Board) withinSlack(r *rule) bool {
	counter := b.Counters[r.Counter]
	pods := int(counter.Start.Sum)
	for _, c := range counter.Adders {
		pods += len(c.Pods)
	}
	if r.Self {
		pods--
	}
	return pods <= int(r.Slack)
}
