package pack

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// This file says which areas are worth a look, and in what order.

// fillGroups is Fill over all the nodes.
func (p *Picker) fillGroups(c *problem.Class, n int32) int32 {
	p.ledger.Changed(&p.read, p.refresh)
	offers := p.groups.Offers[c.Nodes]
	p.offers = p.offers[:0]
	for _, offer := range offers.List {
		if !p.isFull(offer.Group, c.Asks) {
			p.offers = append(p.offers, offer)
		}
	}
	placed := p.fillOffers(c, n, p.offers)
	if placed < n && offers.Partial {
		placed += p.fillOffers(c, n-placed, p.roomyOffers(c))
	}
	return placed
}

// roomyOffers returns the groups that have a node with room for a class.
func (p *Picker) roomyOffers(c *problem.Class) []problem.Offer {
	seen := labels.NewBitset(len(p.groups.Nodes))
	p.offers = p.offers[:0]
	for node := range p.Roomy(c, c.Nodes.Allowed) {
		if group := p.groups.Of[node]; !seen.Has(int(group)) {
			seen.Add(int(group))
			p.offers = append(p.offers, problem.Offer{Group: group, Cost: c.Nodes.Cost(node)})
		}
	}
	return p.offers
}

// fillOffers is Fill over some groups. If only the look-ahead's score tells the cheapest apart, they
// go first, and each needs candidates only for its share of the pods.
func (p *Picker) fillOffers(c *problem.Class, n int32, offers []problem.Offer) (placed int32) {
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

// floors returns the areas in order of the least that preferences cost there, if they are many and one pod is wanted. That
// is a member of a gang with preferences about pods, or a pod that looks ahead, which starts elsewhere each time.
// Otherwise it returns nil. See BenchmarkAwkward/many_small_gangs and pairs_drawn_to_a_rack.
func (p *Picker) floors(areas []Area) []candidate {
	c, first := p.class, 0
	switch {
	case p.wanted > 1 || !p.style.scans() || len(areas) < fewNodes:
		return nil
	case c.Gang == nil && p.style == Ahead:
		first = p.listedAreas % len(areas)
	case c.Gang == nil || len(c.WideSoft)+len(c.LocalSoft) == 0:
		return nil
	}
	p.order = p.order[:0]
	for _, part := range [][2]int{{first, len(areas)}, {0, first}} {
		for i := part[0]; i < part[1]; i++ {
			cost := areas[i].Cost + p.ledger.SoftCost(c.WideSoft, p.groups.Nodes[areas[i].Group][0])
			if len(p.partners.in(areas[i].Group)) == 0 {
				cost += p.partners.missed
			}
			p.order = append(p.order, candidate{cost: cost, index: int32(i)})
		}
	}
	slices.SortStableFunc(p.order, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	return p.order
}

// beats reports whether enough nodes were found, and the best of them serves the preferences as well as
// any could above some floor. For a gang, only a whole preference counts.
func (p *Picker) beats(best, floor int64) bool {
	if p.class.Gang != nil {
		return p.found >= p.gangWindow() && (floor+problem.Preference)<<p.shift > best
	}
	return p.found >= max(p.window, narrowestWindow) && floor<<p.shift+scoreSpan >= best
}

// isOpen reports whether the wide rules let the next pod into an area.
func (p *Picker) isOpen(area Area) bool {
	return area.Quota > 0 && p.ledger.Broken(p.class.Wide, p.groups.Nodes[area.Group][0]) == nil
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
