package sketch

import (
	"cmp"
	"math"
	"slices"
)

// This file seats one pod at a time, where that costs least.

// fits reports whether a pod of a prepared class may go in a bin as that is.
func (b *Board) fits(c *class, id int32) bool {
	bin := &b.bins[id]
	return bin.open && hasRoom(b.room(id), c) && c.Nodes.Allowed.Has(int(bin.site)) && b.obeys(c, id) &&
		(!c.Stateful() || b.needsMet(bin.site, bin.pods, c))
}

// BenchmarkFleet shows the costs that follow from these.
const (
	// enoughChoice is how many bins with room a pod compares.
	enoughChoice = 128
	// snugness weighs filling a bin against keeping its resources in balance.
	snugness = 0.7
)

// snuggest returns the bin in which a pod of a prepared class wastes least, or nowhere.
func (b *Board) snuggest(c *class, among []int32) int32 {
	best, least, found := int32(nowhere), math.Inf(1), 0
	for _, id := range among {
		b.steps++
		if !b.fits(c, id) {
			continue
		}
		if waste := b.waste(c, id); waste < least {
			best, least = id, waste
		}
		found++
		if found == enoughChoice {
			break
		}
	}
	return best
}

// waste scores a bin for a pod. It is low if the pod takes a like share of all that is free
// there, so that no resource is stranded, and lower still if that share is large.
func (b *Board) waste(c *class, id int32) float64 {
	return b.share(c, id) * (b.worthOf(b.room(id)) - snugness*c.value)
}

// slots returns how many pods of a class, and what part of one more, some room would hold.
func slots(room []int64, c *class) float64 {
	least := math.Inf(1)
	for _, ask := range c.Asks {
		least = min(least, float64(max(room[ask.Resource], 0))/float64(ask.Amount))
	}
	return least
}

// share returns the largest share that a pod takes of any resource that a bin has free.
func (b *Board) share(c *class, id int32) (largest float64) {
	room := b.room(id)
	for _, ask := range c.Asks {
		if share := float64(ask.Amount) / float64(room[ask.Resource]); share > largest {
			largest = share
		}
	}
	return largest
}

// seat puts a pod in one of some bins as they are, and reports whether it could.
func (b *Board) seat(pod int32, among []int32) bool {
	c := b.classOf(pod)
	b.prepare(c)
	id := b.snuggest(c, among)
	if id != nowhere {
		b.put(pod, id)
	}
	return id != nowhere
}

// insert is seat, but may also make one of the new bins among those larger, or open another,
// for less than some cost. If it is to share, it opens one only as a last resort. It returns the bin, or nowhere.
func (b *Board) insert(pod int32, among []int32, limit float64, share bool) int32 {
	if b.seat(pod, among) {
		return b.at[pod]
	}
	c, best := b.classOf(pod), int32(nowhere)
	var to *kind
	for _, id := range among {
		if bin := &b.bins[id]; bin.open && bin.kind != nil && b.obeys(c, id) {
			if k := b.cheapest(id, c, bin.kind.cost+limit); k != nil {
				best, to, limit = id, k, k.cost-bin.kind.cost
			}
		}
	}
	open := to == nil || !share
	for i, first := 0, b.random.IntN(max(1, len(c.cells))); open && i < len(c.cells); i++ {
		cell := c.cells[(first+i)%len(c.cells)]
		if !b.obeysNew(c, cell) {
			continue
		}
		for _, k := range cell.kinds {
			b.steps++
			if k.cost >= limit {
				break
			}
			if k.left > 0 && b.takes(k, c) {
				best, to, limit = nowhere, k, k.cost
			}
		}
	}
	switch {
	case to == nil:
		return nowhere
	case best == nowhere:
		best = b.open(to)
	}
	b.resize(best, to)
	b.put(pod, best)
	return best
}

// cheapest returns the cheapest kind below some cost that would hold the pods of a new bin, and
// one more of a class unless that is nil. It returns nil if there is none.
func (b *Board) cheapest(id int32, more *class, limit float64) *kind {
	bin := &b.bins[id]
	b.load = append(b.load[:0], bin.kind.room...)
	take(b.load, b.room(id), 1)
	if more != nil {
		take(b.load, more.Request, -1)
	}
	for _, k := range bin.kind.cell.kinds {
		b.steps++
		if k.cost >= limit {
			break
		}
		if within(b.load, k.room) && (k.left > 0 || k == bin.kind) && b.suits(k, bin, more) {
			return k
		}
	}
	return nil
}

func within(load, room []int64) bool {
	for r, amount := range load {
		if amount > room[r] {
			return false
		}
	}
	return true
}

// suits reports whether a kind allows the pods of a bin, and one more of a class unless that is nil.
func (b *Board) suits(k *kind, bin *bin, more *class) bool {
	if more != nil && !more.Nodes.Allowed.Has(int(k.Site)) {
		return false
	}
	stateful := more != nil && more.Stateful()
	for _, pod := range bin.pods {
		c := b.Pods[pod].Class
		if !c.Nodes.Allowed.Has(int(k.Site)) {
			return false
		}
		stateful = stateful || c.Stateful()
	}
	return !stateful || b.needsMet(k.Site, bin.pods, more)
}

// shrink gives a new bin the cheapest kind that holds its pods, or closes it if it has none.
func (b *Board) shrink(id int32) {
	switch bin := &b.bins[id]; {
	case !bin.open || bin.kind == nil:
	case len(bin.pods) == 0:
		b.close(id)
	default:
		b.resize(id, cmp.Or(b.cheapest(id, nil, bin.kind.cost), bin.kind))
	}
}

// insertAll inserts what it can of some pods, in order, and returns the others. It goes round
// again for those that may have waited for a partner, or for their turn in a spread.
func (b *Board) insertAll(pods []int32) []int32 {
	pods = slices.Clone(pods)
	for again := true; again && b.ctx.Err() == nil; {
		refused, inserted, waits := map[*class]bool{}, false, false
		pods = slices.DeleteFunc(pods, func(pod int32) bool {
			c := b.classOf(pod)
			if refused[c] || b.ctx.Err() != nil {
				return false
			}
			ok := c.Nominated >= 0 && b.seat(pod, []int32{c.Nominated}) || b.insert(pod, b.all, math.Inf(1), false) != nowhere
			refused[c], inserted, waits = !ok, inserted || ok, waits || !ok && c.Ordered
			return ok
		})
		again = inserted && waits
	}
	return pods
}

// largestFirst sorts pods by their values.
func (b *Board) largestFirst(pods []int32) {
	slices.SortFunc(pods, func(x, y int32) int { return cmp.Or(cmp.Compare(b.classOf(y).value, b.classOf(x).value), int(x-y)) })
}
