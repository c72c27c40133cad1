package problem

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/labels"
)

// Where pods each single out nodes of their own, there are as many node sets as pods and as many groups as nodes.
// Past maxOffers in all, a set lists only its share, or offersPerPod for each of its pods, or at least minOffers.
// See BenchmarkAwkward/each_prefers_its_own_node.
const maxOffers, offersPerPod, minOffers = 1 << 18, 4, 16

// Offer is a group, and the cost of its nodes to a node set.
type Offer struct {
	Group int32
	Cost  int64
}

// Offers is the groups that a node set allows.
type Offers struct {
	List []Offer
	// Partial is set if the list has only some of the cheapest. None of the others costs less than Rest.
	Partial bool
	Rest    int64
}

// listOffers fills in the offers, given the first node of each group.
func (g *Groups) listOffers(classes []*Class, firsts labels.Bitset) {
	allowed, total := firsts.Clone(), 0
	allow := func(set *NodeSet) int {
		copy(allowed, firsts)
		allowed.And(set.Allowed)
		return allowed.Count()
	}
	for set := range g.Offers {
		total += allow(set)
	}
	var needs map[*NodeSet]int
	if total > maxOffers {
		needs = g.offersNeeded(classes)
	}
	for i, c := range classes {
		if g.Offers[c.Nodes].List != nil {
			continue
		}
		groups, enough := allow(c.Nodes), max(needs[c.Nodes], maxOffers/2/len(g.Offers), minOffers)
		if needs != nil && groups > 2*enough {
			g.Offers[c.Nodes] = g.cheapest(c.Nodes, allowed, enough, i)
			continue
		}
		list := make([]Offer, 0, groups)
		for node := range allowed.All() {
			list = append(list, Offer{g.Of[node], c.Nodes.Cost(int32(node))})
		}
		g.Offers[c.Nodes] = Offers{List: list}
	}
}

// offersNeeded returns how many groups each set must list. That is all, if its pods go by
// where others are, or by a cost for each node.
func (g *Groups) offersNeeded(classes []*Class) map[*NodeSet]int {
	needs := make(map[*NodeSet]int, len(g.Offers))
	attracts := func(s Soft) bool { return s.Attracts }
	for _, c := range classes {
		needs[c.Nodes] += offersPerPod * len(c.Pods)
		if c.Nodes.Extra != nil || slices.ContainsFunc(c.softs, attracts) || slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.Kind == Near }) {
			needs[c.Nodes] = len(g.Nodes)
		}
	}
	return needs
}

// cheapest lists so many of the groups whose first nodes are given. It splits them by one charge after
// another, the cheapest part first. Among those that cost the same, each seed picks others.
func (g *Groups) cheapest(set *NodeSet, firsts labels.Bitset, count, seed int) Offers {
	type part struct {
		nodes   labels.Bitset
		cost    int64
		charges int // that it has been split by
	}
	offers, parts := Offers{List: make([]Offer, 0, count), Partial: true}, []part{{nodes: firsts}}
	keep := func(p part) {
		if p.nodes.Count() > 0 {
			at, _ := slices.BinarySearchFunc(parts, p.cost, func(p part, cost int64) int { return cmp.Compare(p.cost, cost) })
			parts = slices.Insert(parts, at, p)
		}
	}
	for len(offers.List) < count {
		p := parts[0]
		parts, offers.Rest = parts[1:], p.cost
		if p.charges == len(set.Charges) {
			for _, node := range scatter(p.nodes, count-len(offers.List), seed) {
				offers.List = append(offers.List, Offer{g.Of[node], p.cost})
			}
			continue
		}
		charge, free, charged := set.Charges[p.charges], p.nodes.Clone(), p.nodes
		free.And(charge.Nodes)
		charged.AndNot(charge.Nodes)
		if charge.On {
			free, charged = charged, free
		}
		keep(part{free, p.cost, p.charges + 1})
		keep(part{charged, p.cost + charge.Cost, p.charges + 1})
	}
	return offers
}

// scatter takes up to so many nodes out of a set, from all over it.
func scatter(nodes labels.Bitset, count, seed int) (taken []int) {
	count = min(count, nodes.Count())
	for step := uint64(seed) * uint64(count); len(taken) < count; step++ {
		const golden = 0x9e3779b97f4a7c15 // whose multiples are evenly spread
		from, _ := bits.Mul64(step*golden, uint64(64*len(nodes)))
		at, word := int(from/64), nodes[from/64]>>(from%64)<<(from%64)
		for word == 0 {
			at = (at + 1) % len(nodes)
			word = nodes[at]
		}
		nodes[at] &^= word & -word
		taken = append(taken, 64*at+bits.TrailingZeros64(word))
	}
	return taken
}
