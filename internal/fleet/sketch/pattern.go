package sketch

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// This file packs many pods at once, as in cutting stock: it fills a node of each promising kind
// with the pods that are worth most, and buys as many as it can use of the one that is the best value.

// BenchmarkFleet shows the cost and the time that follow from these.
const (
	// windowItems is how many items one pattern chooses from, which keeps the whole linear.
	windowItems = 96
	// patternKinds is how many kinds are tried for one pattern.
	patternKinds = 12
	// These shares are added to the value of pods that are tied to some cells, and of those in a
	// crowd. They go first, so that the pods that are left at the end can go together.
	zoneUrgency, crowdUrgency = 0.03, 0.2
	// oversize is how many times its share of what is left a node may cost.
	oversize = 2
	// sizeBonus is added for a pod that fills the room, as small pods fit the gaps later.
	sizeBonus = 0.1
	// remnantWorth is what room counts for that whole pods of an item would leave.
	remnantWorth = 0.8
	// fillParts is into how many parts an item's pods for one room are divided, with a fresh choice after each.
	fillParts = 3
)

// item is some pods of one class that may go in the same cells.
type item struct {
	*class
	pods   []int32
	cells  labels.Bitset // nil for all
	site   int32         // that stands for those
	weight float64       // its value, with any urgency
	taken  int           // by the pattern in the making
	crowd  *crowd        // or nil
}

// crowd is some pods of which a host takes only so many.
type crowd struct {
	first   *class
	perHost int32
	left    int32
}

// pattern is what one node is to hold.
type pattern struct {
	kind  *kind
	cuts  []cut
	value float64
}

type cut struct {
	*item
	count int
}

// packer holds the items that are left.
type packer struct {
	*Board
	items  []*item // the most valuable first; some may be used up
	used   int     // how many of those are
	left   float64 // the value of their pods
	crowds []*crowd

	// Scratch:
	counts  []int32 // by counter: the pods of the pattern in the making
	window  []*item
	open    []*item
	room    []int64
	inverse []float64
	pods    []int32
}

// packBulk seats what it can of some pods, none of which is near others by host.
func (b *Board) packBulk(pods []int32) {
	p := &packer{Board: b, items: b.route(pods), counts: make([]int32, len(b.counters)), inverse: make([]float64, b.width)}
	crowds := map[int32]*crowd{}
	for _, it := range p.items {
		it.weight = it.value
		if it.cells != nil {
			it.weight += zoneUrgency * it.value
		}
		if i := slices.IndexFunc(it.rules, func(r rule) bool { return r.Self && b.counters[r.Counter].host }); i >= 0 {
			r := it.rules[i]
			if crowds[r.Counter] == nil {
				crowds[r.Counter] = &crowd{first: it.class, perHost: r.Slack + 1}
				p.crowds = append(p.crowds, crowds[r.Counter])
			}
			it.crowd, it.weight = crowds[r.Counter], it.weight+crowdUrgency*it.value
		}
		p.note(it, len(it.pods))
	}
	slices.SortStableFunc(p.items, func(x, y *item) int { return cmp.Compare(y.weight, x.weight) })
	for _, id := range b.all {
		if b.bins[id].open && b.ctx.Err() == nil {
			p.topUp(id)
		}
	}
	for len(p.items) > 0 && b.ctx.Err() == nil {
		p.buyFor(p.items[0])
		p.sweep()
	}
}

// note counts more pods of an item as left, or fewer.
func (p *packer) note(it *item, pods int) {
	p.left += float64(pods) * it.value
	if it.crowd != nil {
		it.crowd.left += int32(pods)
	}
}

// sweep drops the items that are used up, once there are many or the first is one.
func (p *packer) sweep() {
	for len(p.items) > 0 && len(p.items[0].pods) == 0 {
		p.items, p.used = p.items[1:], p.used-1
	}
	if 4*p.used > len(p.items) {
		p.items, p.used = slices.DeleteFunc(p.items, func(it *item) bool { return len(it.pods) == 0 }), 0
	}
}

// sample sets the window to some of the items that pass a test, of all sizes.
func (p *packer) sample(passes func(*item) bool) {
	p.window = p.window[:0]
	stride := 1 + len(p.items)/windowItems
	for turn, first := 0, p.random.IntN(stride); turn < stride && len(p.window) < windowItems; turn++ {
		for i := (first + turn) % stride; i < len(p.items); i += stride {
			if it := p.items[i]; len(it.pods) > 0 && passes(it) {
				p.window = append(p.window, it)
			}
			p.steps++
		}
	}
}

// topUp fills a bin that is open already.
func (p *packer) topUp(id int32) {
	bin := &p.bins[id]
	p.sample(func(it *item) bool {
		return hasRoom(p.Board.room(id), it.class) && it.Nodes.Allowed.Has(int(bin.site)) && (it.cells == nil || p.alike(it.class, it.site, bin.site))
	})
	count := func(r *rule) int32 { return p.found(r, p.domain(p.counters[r.Counter].scope, id)) }
	p.cut(p.fill(bin.site, p.Board.room(id), bin.pods, count, nil), id)
	p.sweep()
}

// buyFor buys the best pattern that has a pod of the item, or else gives the item up.
func (p *packer) buyFor(seed *item) {
	var best pattern
	var sampled *cell
	for _, k := range p.promising(seed) {
		if k.cell != sampled {
			sampled = k.cell
			p.sample(func(it *item) bool { return it.cells == nil || it.cells.Has(k.cell.id) })
		}
		tried := p.fill(k.Site, k.room, nil, func(r *rule) int32 { return r.net(k.cell.residents) }, seed)
		tried.kind = k
		if len(tried.cuts) > 0 && (best.kind == nil || tried.value*best.kind.cost > best.value*k.cost) {
			best = tried
		}
	}
	if best.kind == nil {
		p.note(seed, -len(seed.pods))
		seed.pods, p.used = nil, p.used+1
		return
	}
	copies := best.kind.left
	for _, c := range best.cuts {
		copies = min(copies, len(c.pods)/c.count)
	}
	for range (copies + 1) / 2 { // the rest may do better with other partners
		id := p.Board.open(best.kind)
		p.cut(best, id)
		p.shrink(id)
	}
}

// promising returns the kinds to try for a seed, by cell. Of those that one seller stands for,
// it takes the one whose cell has the most left to pack.
func (p *packer) promising(seed *item) (kinds []*kind) {
	backlog := make([]float64, len(p.cells))
	for i := 0; i < len(p.items); i += 1 + len(p.items)/windowItems {
		for cell := range p.items[i].cells.All() {
			backlog[cell] += p.items[i].value * float64(len(p.items[i].pods))
		}
	}
	largest := &crowd{first: seed.class, perHost: 1, left: 1}
	for _, c := range p.crowds {
		if c.left/c.perHost > largest.left/largest.perHost {
			largest = c
		}
	}
	type choice struct {
		*kind
		score float64
	}
	var choices []choice
	for _, k := range p.kinds {
		if k.left == 0 || seed.cells != nil && !seed.cells.Has(k.cell.id) || !p.takes(k, seed.class) || !p.hostsNew(seed.class, k.cell) {
			continue
		}
		// What is left must do for as many nodes as the largest crowd needs.
		share := p.left
		if largest.first.Nodes.Allowed.Has(int(k.Site)) {
			share /= float64(largest.left / largest.perHost)
		}
		if len(choices) > 0 && k.cost > oversize*max(share, choices[0].cost) {
			continue
		}
		i := len(choices) - 1
		for i >= 0 && choices[i].Price == k.Price && choices[i].seller != k.seller {
			i--
		}
		if i < 0 || choices[i].seller != k.seller {
			choices = append(choices, choice{k, k.seller.plainAsk(seed.wants)})
		} else if backlog[k.cell.id] > backlog[choices[i].cell.id] {
			choices[i].kind = k
		}
	}
	p.steps += len(p.kinds)
	slices.SortStableFunc(choices, func(x, y choice) int { return cmp.Compare(x.score, y.score) })
	for _, c := range choices[:min(len(choices), patternKinds)] {
		kinds = append(kinds, c.kind)
	}
	slices.SortStableFunc(kinds, func(x, y *kind) int { return x.cell.id - y.cell.id })
	return kinds
}

// hostsNew reports whether the rules by host let a pod of the class be the first on a new node.
func (b *Board) hostsNew(c *class, cell *cell) bool {
	return !slices.ContainsFunc(c.rules, func(r rule) bool {
		return b.counters[r.Counter].host && !b.holdsAlone(&r, cell.site(), r.net(cell.residents))
	})
}

// holdsAlone is holds for a rule by host, taking the emptiest host to be empty.
func (b *Board) holdsAlone(r *rule, site, count int32) bool {
	if r.Domain[site] < 0 {
		return r.Kind == problem.Apart
	}
	return count <= r.Slack
}

// fill chooses pods of the window for the room at a site, beginning with one of the seed unless
// that is nil. The residents are the pods there, and count says how many a rule by host finds.
//
// It takes a few pods at a time, of the item that would be worth most if it had the room to itself.
// That steers what is left of the room towards a shape that some pods can use.
func (p *packer) fill(site int32, room []int64, residents []int32, count func(*rule) int32, seed *item) (result pattern) {
	p.room, p.pods = append(p.room[:0], room...), append(p.pods[:0], residents...)
	p.open = p.open[:0]
	for _, it := range p.window {
		if it.Nodes.Allowed.Has(int(site)) {
			p.open = append(p.open, it)
		}
	}
	taken := func(counter int32) int32 { return p.counts[counter] }
	admits := func(it *item) bool {
		for i := range it.rules {
			if r := &it.rules[i]; p.counters[r.Counter].host && !p.holdsAlone(r, site, count(r)+r.net(taken)) {
				return false
			}
		}
		return !it.Stateful() || p.needsMet(site, p.pods, it.class)
	}
	it, copies := seed, 1
	if seed == nil {
		it, copies = p.pick(admits)
	}
	for ; it != nil; it, copies = p.pick(admits) {
		if it.taken == 0 {
			result.cuts = append(result.cuts, cut{item: it})
		}
		for n := 0; n < copies && it.taken < len(it.pods) && (n == 0 || admits(it)); n++ {
			take(p.room, it.Request, 1)
			p.pods, it.taken = append(p.pods, it.pods[it.taken]), it.taken+1
			for _, id := range it.adds {
				p.counts[id]++
			}
		}
	}
	for i, c := range result.cuts {
		result.cuts[i].count, result.value, c.taken = c.taken, result.value+c.weight*float64(c.taken), 0
		for _, id := range c.adds {
			p.counts[id] = 0
		}
	}
	return result
}

// pick returns the next item for the room, and how many of its pods to take. It drops from the
// open items those that no longer fit.
func (p *packer) pick(admits func(*item) bool) (best *item, copies int) {
	for r, amount := range p.room {
		p.inverse[r] = 1 / float64(max(amount, 0))
	}
	p.steps += len(p.open)
	open, highest := p.open[:0], 0.0
next:
	for _, it := range p.open {
		share := 0.0
		for _, ask := range it.Asks {
			if ask.Amount > p.room[ask.Resource] {
				continue next
			}
			if s := float64(ask.Amount) * p.inverse[ask.Resource]; s > share {
				share = s
			}
		}
		if it.taken == len(it.pods) {
			continue
		}
		fractional := 1 / share
		whole := math.Floor(fractional + tolerance)
		if score := it.weight * (whole + remnantWorth*(fractional-whole)) * (1 + sizeBonus*share); score > highest || best == nil {
			if !admits(it) {
				continue
			}
			best, highest, copies = it, score, 1+int(min(whole, math.MaxInt32))/fillParts
		}
		open = append(open, it)
	}
	p.open = open
	return best, copies
}

// cut seats one pattern's worth of pods in a bin.
func (p *packer) cut(pattern pattern, id int32) {
	for _, c := range pattern.cuts {
		for _, pod := range c.pods[:c.count] {
			p.put(pod, id)
		}
		p.note(c.item, -c.count)
		c.pods = c.pods[c.count:]
		if len(c.pods) == 0 {
			p.used++
		}
	}
}
