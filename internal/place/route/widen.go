package route

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file keeps a network optimal that has only some of its links, by column generation: the potentials of a
// solution say which of the others would lower its cost. Once none would, it is optimal for them all.

// linksPerRound is how many links a bundle gains at a time, for each of its pods.
const linksPerRound = 4

// optimum is solve as if the open bundles had all their links.
func (n *network) optimum(selecting bool) (flow.Solution, error) {
	for { // each round adds a link
		solution, err := n.solve(selecting)
		if err != nil || !slices.ContainsFunc(n.bundles, func(b *bundle) bool { return b.open }) || !n.widen(solution, selecting) {
			return solution, err
		}
	}
}

// widening is one round of that.
type widening struct {
	*network
	solution  flow.Solution
	selecting bool
	tolls     []int64 // by group: what a unit pays from there to the sink
	byToll    []int32 // the groups that have room, the cheapest first
	linked    []int   // by group: the last bundle, counted from one, that was seen to link to it
}

// widen adds some links that would lower the cost of a solution, and reports whether there were any.
func (n *network) widen(solution flow.Solution, selecting bool) (widened bool) {
	w := &widening{network: n, solution: solution, selecting: selecting, linked: make([]int, len(n.curves))}
	w.findTolls()
	for i, b := range n.bundles {
		widened = b.open && w.addLinks(b, i) || widened
	}
	return widened
}

func (w *widening) findTolls() {
	const unused = math.MaxInt64
	sink := flow.Node(len(w.bundles))
	w.tolls = slices.Repeat([]int64{unused}, len(w.curves))
	for _, b := range w.bundles {
		for _, l := range b.links {
			if w.solution.Flow(l.arc) > 0 {
				w.tolls[l.Group] = w.solution.Potential(sink) - w.solution.Potential(w.nodes[l.Group])
			}
		}
	}
	for group := range int32(len(w.tolls)) {
		curve := w.curve(group)
		switch {
		case len(curve) == 0:
			continue
		case w.tolls[group] != unused:
		case w.selecting:
			w.tolls[group] = 0
		default:
			w.tolls[group] = curve[0].cost
		}
		w.byToll = append(w.byToll, group)
	}
	slices.SortStableFunc(w.byToll, func(a, b int32) int { return cmp.Compare(w.tolls[a], w.tolls[b]) })
}

// fare returns what a bundle pays on a link for a cost of its preferences.
func (w *widening) fare(b *bundle, cost int64) int64 {
	if w.selecting || !w.Style.Serves(b.class) {
		return 0
	}
	return min(cost, maxCost)
}

// dearest returns the most that any unit of a bundle pays.
func (w *widening) dearest(b *bundle) (most int64) {
	for _, l := range b.links {
		if w.solution.Flow(l.arc) > 0 {
			most = max(most, w.fare(b, l.Cost)+w.tolls[l.Group])
		}
	}
	for _, wait := range b.waits {
		if w.selecting && w.solution.Flow(wait.arc) > 0 {
			most = max(most, wait.cost)
		}
	}
	return most
}

// addLinks links a bundle to some groups where a unit would pay less, and reports whether there are any.
// Each bundle starts elsewhere, or all would want the same few.
func (w *widening) addLinks(b *bundle, index int) bool {
	set, paid, before := b.class.Nodes, w.dearest(b), len(b.links)
	least, wanted := w.fare(b, w.Groups.Offers[set].Rest), linksPerRound*int(b.pods)
	cheaper := w.byToll[:sort.Search(len(w.byToll), func(i int) bool { return least+w.tolls[w.byToll[i]] >= paid })]
	for _, l := range b.links {
		w.linked[l.Group] = index + 1
	}
	for i := 0; i < len(cheaper) && len(b.links) < before+wanted; i++ {
		group := cheaper[(index*linksPerRound+i)%len(cheaper)]
		node := w.Groups.Nodes[group][0]
		if w.linked[group] != index+1 && set.Allowed.Has(int(node)) && w.fare(b, set.Cost(node))+w.tolls[group] < paid {
			b.links = append(b.links, link{Offer: problem.Offer{Group: group, Cost: set.Cost(node)}, pods: b.pods, domain: -1})
		}
	}
	return len(b.links) > before
}
