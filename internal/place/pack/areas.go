package pack

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// This file says which areas are worth a look, and in what order.

// fillGroups is Fill over all the nodes. If only the look-ahead's score tells the cheapest groups apart, they
// go first, and each needs candidates only for its share of the pods.
func (p *Picker) fillGroups(c *problem.Class, n int32) (placed int32) {
	p.ledger.Changed(&p.read, p.refresh)
	p.offers = p.offers[:0]
	for _, offer := range p.groups.Offers[c.Nodes] {
		if !p.isFull(offer.Group, c.Asks) {
			p.offers = append(p.offers, offer)
		}
	}
	offers := p.offers
	list := func(highest int64) []Area {
		p.areas = p.areas[:0]
		for _, offer := range offers {
			if offer.Cost <= highest {
				p.areas = append(p.areas, Area{Offer: offer, Quota: math.MaxInt32})
			}
		}
		return p.areas
	}
	if p.style == Ahead && n > 1 && len(offers) > 1 && len(c.WideSoft)+len(c.LocalSoft) == 0 {
		cheapest := list(slices.MinFunc(offers, func(a, b problem.Offer) int { return cmp.Compare(a.Cost, b.Cost) }).Cost)
		p.sharers = int32(len(cheapest))
		placed = p.FillAreas(c, n, cheapest)
		p.sharers = 1
		if placed == n || len(cheapest) == len(offers) {
			return placed
		}
	}
	return placed + p.FillAreas(c, n-placed, list(math.MaxInt64))
}

func (p *Picker) areasWithin(set *problem.NodeSet, within labels.Bitset) (areas []Area) {
	areaOf := map[int32]int{}
	for i := range within.All() {
		if node, group := int32(i), p.groups.Of[i]; set.Allowed.Has(i) {
			at, ok := areaOf[group]
			if !ok {
				at, areaOf[group] = len(areas), len(areas)
				areas = append(areas, Area{Offer: problem.Offer{Group: group, Cost: set.Cost(node)}, Quota: math.MaxInt32})
			}
			areas[at].Nodes = append(areas[at].Nodes, node)
		}
	}
	return areas
}

// floors returns the areas in order of the least that preferences cost there, if they are many, and one
// member of a gang with preferences about pods is wanted. Otherwise it returns nil. See BenchmarkAwkward/many_small_gangs.
func (p *Picker) floors(areas []Area) []candidate {
	c := p.class
	if c.Gang == nil || p.wanted > 1 || !p.style.scans() || len(areas) < fewNodes || len(c.WideSoft)+len(c.LocalSoft) == 0 {
		return nil
	}
	p.order = p.order[:0]
	for i := range areas {
		first := p.groups.Nodes[areas[i].Group][0]
		p.order = append(p.order, candidate{cost: areas[i].Cost + p.ledger.SoftCost(c.WideSoft, first), index: int32(i)})
	}
	for _, s := range c.LocalSoft {
		if tally := p.ledger.Tally(s.Counter); s.Attracts && tally.Sum <= fewNodes {
			var near []int32
			for _, domain := range tally.Occupied() {
				near = append(near, p.groups.Of[s.Members(domain)[0]])
			}
			for i := range areas {
				if !slices.Contains(near, areas[i].Group) {
					p.order[i].cost += 2 * s.Weight
				}
			}
		}
	}
	slices.SortStableFunc(p.order, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	return p.order
}

// isClosed reports whether a wide rule keeps the wanted pods out of a group. Only a spread can be
// mended by placing some of them elsewhere.
func (p *Picker) isClosed(group int32) bool {
	for i := range p.class.Wide {
		if r := &p.class.Wide[i]; (p.wanted == 1 || r.Kind != problem.Even) && !p.ledger.Holds(r, p.groups.Nodes[group][0]) {
			return true
		}
	}
	return false
}
