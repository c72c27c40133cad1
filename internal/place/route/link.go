package route

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

const (
	// roughLinks is how many links a network aims to stay under, unless it is to be optimal.
	// Beyond its share, a bundle links only to enough groups to hold it a few times over in
	// each domain. See BenchmarkAwkward/pinned_among_spread.
	roughLinks = 60000
	roughSpare = 4
	// maxPrices is how many prices the nodes of one group may have for a class. More slow
	// BenchmarkSchedule/preferred, and serve it no better.
	maxPrices = 3
)

// link connects a bundle to the groups that can take its pods.
func (n *network) link(b *bundle, index int) {
	c, offers := b.class, n.Groups.Offers[b.class.Nodes]
	lead := n.leadOf(c)
	share := max(roughLinks/len(n.bundles), 8)
	founds := func(r problem.Rule) bool { return r.Kind == problem.Near && n.Ledger.Founds(&r) }
	// A bundle that founds a domain must see them all, and keeps the links of only one.
	sparse := (!n.exact || !c.Plain()) && len(offers) > share && !slices.ContainsFunc(c.Wide, founds)
	if sparse { // start each bundle elsewhere
		start := index * share % len(offers)
		offers = n.cheapestFirst(c, lead, slices.Concat(offers[start:], offers[:start]))
	}
	type reach struct{ links, slots int64 }
	reached := map[int32]reach{} // by domain of the lead, if there is one
	if lead.topology != nil {
		share /= max(lead.topology.Domains, 1)
	}
	for _, offer := range offers {
		node, domain := n.Groups.Nodes[offer.Group][0], int32(0)
		if lead.topology != nil {
			domain = lead.topology.Domain[node]
		}
		if r := reached[domain]; sparse && r.links >= int64(share) && r.slots >= roughSpare*int64(b.pods) {
			if lead.topology == nil {
				break
			}
			continue
		}
		if n.barred(c.Wide, node) {
			continue
		}
		wide := n.wideCost(c, lead, node)
		for _, t := range n.prices(b, offer.Group) {
			b.links = append(b.links, link{Offer: offer, penalty: wide + t.cost, pods: int32(t.units), domain: -1})
			if sparse {
				reached[domain] = reach{reached[domain].links + 1, reached[domain].slots + t.units}
			}
		}
	}
	for i := range c.Wide {
		if founds(c.Wide[i]) {
			n.found(b, &c.Wide[i])
		}
	}
	if lead.topology != nil {
		n.divide(b, lead)
	}
}

// wideCost returns what the class's preferences about pods cost across the node's group,
// but for those that are on the domain arcs.
func (n *network) wideCost(c *problem.Class, lead lead, node int32) (cost int64) {
	for i, s := range c.WideSoft {
		if lead.soft == nil || !repelsItself(s, lead.topology) {
			cost += n.Ledger.SoftCost(c.WideSoft[i:i+1], node)
		}
	}
	return cost
}

// cheapestFirst sorts the offers by what the best node of each costs the class. Of the
// preferences about single nodes it reads only attraction: few nodes meet those, whereas
// most meet the others.
func (n *network) cheapestFirst(c *problem.Class, lead lead, offers []problem.Offer) []problem.Offer {
	attracted := slices.DeleteFunc(slices.Clone(c.LocalSoft), func(s problem.Soft) bool { return !s.Attracts })
	costs := make([]int64, len(n.Groups.Nodes))
	for _, offer := range offers {
		nodes := n.Groups.Nodes[offer.Group]
		local := n.Ledger.SoftCost(attracted, nodes[0])
		for i := 1; i < len(nodes) && len(attracted) > 0; i++ {
			local = min(local, n.Ledger.SoftCost(attracted, nodes[i]))
		}
		costs[offer.Group] = offer.Cost + n.wideCost(c, lead, nodes[0]) + local
	}
	slices.SortStableFunc(offers, func(a, b problem.Offer) int { return cmp.Compare(costs[a.Group], costs[b.Group]) })
	return offers
}

// barred reports whether a rule is broken on the node in a way that this batch is
// unlikely to mend. A domain that is ahead in a spread opens as the others catch up.
func (n *network) barred(rules []problem.Rule, node int32) bool {
	for i := range rules {
		r := &rules[i]
		if !n.Ledger.Holds(r, node) && (r.Kind != problem.Even || r.Domain[node] < 0 || len(n.Ledger.Counters[r.Counter].Adders) == 0) {
			return true
		}
	}
	return false
}

// prices returns how many of the bundle's pods a group takes at each price, looking at
// no more nodes than it takes to seat them all for nothing.
func (n *network) prices(b *bundle, group int32) (prices []step) {
	c, l, pods := b.class, n.Ledger, int64(b.pods)
	var softs []problem.Soft
	var again int64 // what a second pod on a node costs more
	if n.Style.Serves(c) {
		softs = c.LocalSoft
	}
	for _, s := range softs {
		if s.Self && !s.Attracts {
			again += s.Weight
		}
	}
	add := func(slots, cost int64) {
		i, known := slices.BinarySearchFunc(prices, cost, func(s step, cost int64) int { return cmp.Compare(s.cost, cost) })
		if !known {
			prices = slices.Insert(prices, i, step{0, cost})
		}
		prices[i].units += slots
		if last := len(prices) - 1; last == maxPrices {
			prices[last-1].units += prices[last].units
			prices = prices[:last]
		}
	}
	for _, node := range n.Groups.Nodes[group] {
		if !l.HasRoom(c, node) {
			continue
		}
		slots := int64(l.Slots(c, node))
		if slots == 0 || n.barred(c.Local, node) || l.Objection(c, node).Cause != "" {
			continue
		}
		if cost := l.SoftCost(softs, node); again == 0 || slots == 1 {
			add(slots, cost)
		} else {
			add(1, cost)
			add(slots-1, cost+again)
		}
		if prices[0].cost == 0 && prices[0].units >= pods {
			break
		}
	}
	for i := range prices {
		if prices[i].units >= pods {
			prices[i].units = pods
			return prices[:i+1]
		}
		pods -= prices[i].units
	}
	return prices
}
