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
	// Of many domains it links to so many for each pod. See BenchmarkAwkward/repelled_by_rack.
	roughDomains = 2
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
	b.open = n.exact && c.Plain() && offers.Partial
	// A bundle that founds a domain must see them all, and keeps the links of only one.
	if (!n.exact || !c.Plain()) && len(offers.List) > share && !slices.ContainsFunc(c.Wide, founds) {
		start := index * share % len(offers.List) // each bundle starts elsewhere
		n.linkSparsely(b, lead, share, n.cheapestFirst(c, lead, slices.Concat(offers.List[start:], offers.List[:start])))
	} else {
		for _, offer := range offers.List {
			n.linkTo(b, lead, offer)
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

// linkTo links a bundle to one group, and returns the new links.
func (n *network) linkTo(b *bundle, lead lead, offer problem.Offer) []link {
	node, before := n.Groups.Nodes[offer.Group][0], len(b.links)
	if n.barred(b.class.Wide, node) {
		return nil
	}
	wide := n.wideCost(b.class, lead, node)
	for _, t := range n.prices(b, offer.Group) {
		b.links = append(b.links, link{Offer: offer, penalty: wide + t.cost, pods: int32(t.units), domain: -1})
	}
	return b.links[before:]
}

// linkSparsely takes from the first of some offers about a share of links, divided among the lead's domains.
// Of very many domains it reaches only a few for each pod.
func (n *network) linkSparsely(b *bundle, lead lead, share int, offers []problem.Offer) {
	type reach struct{ links, slots int64 }
	reached, domains, slots, some := map[int32]reach{}, 1, roughSpare*int64(b.pods), false
	if lead.topology != nil {
		domains = max(lead.topology.Domains, 1)
		if few := max(roughDomains*int(b.pods), share/roughSpare); few < domains {
			domains, slots, some = few, 1, true
		}
	}
	enough := func(r reach) bool { return r.links >= int64(share/domains) && r.slots >= slots }
	for _, offer := range offers {
		domain := int32(0)
		if lead.topology != nil {
			domain = lead.topology.Domain[n.Groups.Nodes[offer.Group][0]]
		}
		r, known := reached[domain]
		if enough(r) && lead.topology == nil || some && !known && len(reached) == domains {
			break
		} else if enough(r) {
			continue
		}
		for _, l := range n.linkTo(b, lead, offer) {
			r = reach{r.links + 1, r.slots + int64(l.pods)}
			reached[domain] = r
		}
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
	if n.costs == nil {
		n.costs = make([]int64, len(n.Groups.Nodes))
	}
	costs := n.costs
	for _, offer := range offers {
		nodes := n.Groups.Nodes[offer.Group]
		local := n.Ledger.SoftCost(attracted, nodes[0])
		for i := 1; i < len(nodes) && len(attracted) > 0; i++ {
			local = min(local, n.Ledger.SoftCost(attracted, nodes[i]))
		}
		costs[offer.Group] = offer.Cost + n.wideCost(c, lead, nodes[0]) + n.leadCost(c, lead, nodes[0]) + local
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
