package sketch

import (
	"math"
	"slices"

	"github.com/flowsched/flowsched/labels"
)

// This file settles the rules that reach beyond one host before any pod is packed: it gives each
// pod that has or is counted by one a zone, or whatever domains those rules are about.

// likePrice is the ratio within which two cells ask the same for a pod, and are filled evenly.
const likePrice = 1.01

// router hands out cells one pod at a time, counting each pod as if it were there.
type router struct {
	*Board
	items   []*item
	byClass map[*class][]*item
	asks    map[*class][]float64 // by cell of the class: the least that is asked for a pod
	slack   []float64            // by cell: the worth of its free real room, less that of the pods sent there
}

// route divides the pods into items. A pod that its rules keep from every cell is seated in a
// real node if one will do, and is otherwise left out.
func (b *Board) route(pods []int32) []*item {
	r := &router{Board: b, byClass: map[*class][]*item{}, asks: map[*class][]float64{}, slack: make([]float64, len(b.cells))}
	r.measureSlack()
	pods = slices.Clone(pods)
	b.largestFirst(pods)
	for before := -1; len(pods) != before && b.ctx.Err() == nil; { // some wait for a partner
		before = len(pods)
		var refused *class
		pods = slices.DeleteFunc(pods, func(pod int32) bool {
			c := b.classOf(pod)
			if c == refused {
				return false
			}
			if !r.send(pod) && !b.seat(pod, b.real) {
				refused = c
			}
			return c != refused
		})
	}
	for _, it := range r.items {
		if it.cells != nil {
			for range it.pods {
				r.countAt(it.class, it.site, -1)
			}
		}
	}
	return r.items
}

func (r *router) measureSlack() {
	cells := map[string]*cell{}
	var key []byte
	for _, cell := range r.cells {
		cells[string(r.appendCellKey(nil, cell.site(), nil))] = cell
	}
	for _, id := range r.real {
		key = r.appendCellKey(key[:0], id, nil)
		if cell := cells[string(key)]; cell != nil {
			r.slack[cell.id] += r.worthOf(r.room(id))
		}
	}
}

func (b *Board) worthOf(room []int64) (sum float64) {
	for r, worth := range b.worth {
		if room[r] > 0 {
			sum += worth * float64(room[r])
		}
	}
	return sum
}

// wide reports whether the class has or is counted by a rule that reaches beyond one host.
func (b *Board) wide(c *class) bool {
	return slices.ContainsFunc(c.adds, func(id int32) bool { return !b.counters[id].host }) ||
		slices.ContainsFunc(c.rules, func(r rule) bool { return !b.counters[r.Counter].host })
}

// alike reports whether those rules cannot tell two sites apart.
func (b *Board) alike(c *class, x, y int32) bool {
	differs := func(id int32) bool {
		s := b.counters[id].scope
		return !s.host && (s.Domain[x] != s.Domain[y] || s.domainOf(x) != s.domainOf(y))
	}
	return !slices.ContainsFunc(c.adds, differs) && !slices.ContainsFunc(c.rules, func(r rule) bool { return differs(r.Counter) })
}

// send adds a pod to an item, and reports whether its rules let it.
func (r *router) send(pod int32) bool {
	c := r.classOf(pod)
	var to *cell
	if r.wide(c) {
		to = r.choose(c)
		if to == nil {
			return false
		}
		r.countAt(c, to.site(), 1)
		r.slack[to.id] -= c.value
	}
	i := slices.IndexFunc(r.byClass[c], func(it *item) bool { return to == nil || it.cells.Has(to.id) })
	if i < 0 {
		it := &item{class: c}
		if to != nil {
			it.site, it.cells = to.site(), labels.NewBitset(len(r.cells))
			for _, cell := range c.cells {
				if r.alike(c, it.site, cell.site()) {
					it.cells.Add(cell.id)
				}
			}
		}
		i, r.items, r.byClass[c] = len(r.byClass[c]), append(r.items, it), append(r.byClass[c], it)
	}
	it := r.byClass[c][i]
	it.pods = append(it.pods, pod)
	return true
}

// choose returns the cheapest cell in which the rules hold, and of several the one with the most slack.
func (r *router) choose(c *class) (best *cell) {
	if r.asks[c] == nil {
		r.asks[c] = slices.Repeat([]float64{math.Inf(1)}, len(c.cells))
		for i, cell := range c.cells {
			for _, k := range cell.kinds {
				if k.left > 0 && r.takes(k, c) {
					r.asks[c][i] = min(r.asks[c][i], k.seller.ask(c.wants))
				}
			}
		}
	}
	r.prepare(c)
	least := math.Inf(1)
	for i, asked := range r.asks[c] {
		cell := c.cells[i]
		better := asked*likePrice < least || best != nil && asked < least*likePrice && r.slack[cell.id] > r.slack[best.id]
		if better && r.obeysNew(c, cell) {
			best, least = cell, asked
		}
	}
	r.steps += len(c.cells)
	return best
}

func (r *router) countAt(c *class, site, delta int32) {
	for _, id := range c.adds {
		if counter := &r.counters[id]; !counter.host && counter.domainOf(site) >= 0 {
			counter.tally.Add(counter.Domain[site], delta)
		}
	}
}
