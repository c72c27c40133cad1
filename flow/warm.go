package flow

import "math"

// warm brings the optimal state of the last solve up to date with a graph. It
// keeps the prices, gives each changed arc a flow that agrees with them, and has
// paths clear the excess that results.
type warm struct {
	paths

	// The graph and the point in its journal that the network reflects. id is nil
	// if the network is out of date.
	id    *byte
	epoch uint64
	seen  int

	arcs    []int32 // arcs to attach
	nodes   []int32 // nodes that may have excess
	moved   int64   // bound on the sum of |excess|
	surplus int64   // sum of the supplies
}

// unpriced is the price of a node that is new since the last solve.
const unpriced = math.MinInt64

// warmSteps for each arc and node is about a quarter of a cold solve.
const warmSteps = 16

// follow notes that the network and the state are those of g as it is now.
func (w *warm) follow(g *Graph) { w.id, w.epoch, w.seen = g.id, g.epoch, len(g.journal) }

// chooseHub finds the hub of a freshly loaded state.
func (w *warm) chooseHub() {
	w.hub = 0
	for u := range int32(len(w.supply)) {
		w.offerHub(u)
	}
}

func (w *warm) offerHub(u int32) {
	if magnitude(w.supply[u]) > magnitude(w.supply[w.hub]) {
		w.hub = u
	}
}

// solve returns an error, with the state in ruins, whenever a cold solve should
// take over; that one also says what is wrong with a bad graph.
func (w *warm) solve(g *Graph) error {
	w.arcs, w.nodes, w.moved, w.surplus = w.arcs[:0], w.nodes[:0], 0, 0
	tidy := len(w.slots)/4 <= len(g.arcs)+len(g.supply) // moved rows leave holes
	numbered := int64(len(g.supply)) <= w.mask()
	var err error
	if w.id != nil && w.id == g.id && w.epoch == g.epoch && tidy && numbered {
		err = w.replay(g)
	} else {
		err = w.reload(g)
	}
	if err != nil {
		return err
	}
	if w.surplus != 0 || w.moved > maxExcess || mulCapped(w.maxCost, int64(len(g.supply))) > maxWarmPathCost {
		return errRange
	}
	return w.balance(w.nodes, w.steps+warmSteps*int64(len(g.arcs)+len(g.supply)+64))
}

// replay applies the journal, in time proportional to the edits.
func (w *warm) replay(g *Graph) error {
	n, m := len(w.rows), len(w.pairs)
	w.rows, w.pairs = extend(w.rows, len(g.supply)), extend(w.pairs, len(g.arcs))
	w.supply, w.excess = extend(w.supply, len(g.supply)), extend(w.excess, len(g.supply))
	w.price, w.lower = extend(w.price, len(g.supply)), extend(w.lower, len(g.lower))
	for u := n; u < len(g.supply); u++ {
		w.price[u] = unpriced
		w.resupply(g, int32(u))
	}
	for a := m; a < len(g.arcs); a++ {
		w.pairs[a].slot = [2]int32{none, none}
		w.arcs = append(w.arcs, int32(a))
	}
	for _, e := range g.journal[w.seen:] {
		switch e.kind {
		case arcChanged:
			w.detach(e.id)
		case nodeRemoved:
			for r := &w.rows[e.id]; r.end > r.first; {
				w.detach(w.slots[r.end-1].half() >> 1)
			}
			w.price[e.id] = unpriced
			fallthrough
		case nodeChanged:
			w.resupply(g, e.id)
		}
		if err := w.spend(1); err != nil {
			return err
		}
	}
	if err := w.priceNewNodes(g); err != nil {
		return err
	}
	for _, a := range w.arcs {
		if err := w.attach(g, a); err != nil {
			return err
		}
	}
	return nil
}

// reload reads the whole graph, and takes the old flows and prices by number.
func (w *warm) reload(g *Graph) error {
	if w.paired {
		w.flows = resize(w.flows, len(w.pairs))
		for a := range w.flows {
			if err := w.tick(a); err != nil {
				return err
			}
			w.flows[a] = w.pairs[a].room[1]
		}
	}
	if err := w.load(g); err != nil {
		return err
	}
	w.chooseHub()
	w.moved = w.shipped
	n := len(w.price)
	w.price = extend(w.price, len(g.supply))[:len(g.supply)]
	for u := range int32(len(g.supply)) {
		if err := w.tick(int(u)); err != nil {
			return err
		}
		w.nodes = append(w.nodes, u)
		if int(u) >= n {
			w.price[u] = unpriced
		}
	}
	for a := range g.arcs {
		if err := w.tick(a); err != nil {
			return err
		}
		if e := &g.arcs[a]; int(max(e.from, e.to)) >= n {
			w.arcs = append(w.arcs, int32(a))
		}
	}
	if err := w.priceNewNodes(g); err != nil {
		return err
	}
	err := w.pairUp(g, func(a int, e *arc, width int64) [2]int64 {
		x := w.agreeable(e, width, at(w.flows, a))
		w.shift(int32(e.from), int32(e.to), x)
		return [2]int64{width - x, x}
	})
	if err != nil {
		return err
	}
	w.steps += int64(len(g.arcs))
	if err := w.sumCost(g); err != nil {
		return err
	}
	return w.build(g, false)
}

// priceNewNodes gives each new node the price at which its best arc to an old
// node, or else from one, just breaks even.
func (w *warm) priceNewNodes(g *Graph) error {
	price := w.price
	w.heap = w.heap[:0] // borrowed as a plain list
	for _, sign := range [...]int64{1, -1} {
		for i, a := range w.arcs {
			if err := w.tick(i); err != nil {
				return err
			}
			e := &g.arcs[a]
			u, v := e.from, e.to
			if sign < 0 {
				u, v = v, u
			}
			if g.present(e) && price[u] == unpriced && price[v] != unpriced {
				w.heap = append(w.heap, keyed{price[v] - sign*e.cost, int32(u)})
			}
		}
		for _, bid := range w.heap {
			if price[bid.id] == unpriced || sign*bid.key > sign*price[bid.id] {
				price[bid.id] = bid.key
			}
		}
		w.heap = w.heap[:0]
	}
	for _, u := range w.nodes {
		if price[u] == unpriced {
			price[u] = 0
		} else if magnitude(price[u]) > maxWarmPrice {
			return errRange
		}
	}
	return nil
}

// agreeable returns the flow above the lower bound that the prices ask of an arc,
// staying near old where they do not care.
func (w *warm) agreeable(e *arc, room, old int64) int64 {
	switch reduced := e.cost + w.price[e.from] - w.price[e.to]; {
	case reduced < 0:
		return room
	case reduced > 0:
		return 0
	}
	return min(old, room)
}

func (w *warm) resupply(g *Graph, u int32) {
	if old, now := w.supply[u], g.supply[u]; old != now {
		if (old^now)&(now^(now-old)) < 0 { // the difference overflows
			w.moved = math.MaxInt64
		}
		w.supply[u] = now
		w.excess[u] += now - old
		w.surplus += now - old
		w.moved = addCapped(w.moved, magnitude(now-old))
		w.offerHub(u)
	}
	w.nodes = append(w.nodes, u)
}

// shift moves x units of excess from u to v. The excesses may wrap around, but
// then moved says so before they are read.
func (w *warm) shift(u, v int32, x int64) {
	w.excess[u] -= x
	w.excess[v] += x
	w.moved = addCapped(w.moved, magnitude(x))
}

// carry books x more units on an arc from u to v.
func (w *warm) carry(u, v int32, x, cost int64) {
	if x != 0 {
		w.shift(u, v, x)
		w.total.addProduct(x, cost)
		w.nodes = append(w.nodes, u, v)
	}
}

// detach takes an arc and its flow out of the network and queues it for attach.
// Its pair remembers the flow.
func (w *warm) detach(a int32) {
	w.arcs = append(w.arcs, a)
	p := &w.pairs[a]
	if p.slot[0] == none {
		return
	}
	along, against := w.slots[p.slot[0]], w.slots[p.slot[1]]
	u, v := against.head(w.mask()), along.head(w.mask())
	w.carry(u, v, -w.flow(int(a)), along.cost(w.unit))
	w.remove(u, 2*a)
	w.remove(v, 2*a+1)
}

// attach puts a detached arc into the network as g now has it, if it still does.
func (w *warm) attach(g *Graph, a int32) error {
	e, p := &g.arcs[a], &w.pairs[a]
	if p.slot[0] != none {
		return nil
	}
	present, lower := g.present(e), at(g.lower, int(a))
	if !present {
		p.room, lower = [2]int64{}, 0
	}
	if int(a) < len(w.lower) {
		w.lower[a] = lower
	}
	if !present {
		return nil
	}
	room, err := span(int(a), lower, e.capacity)
	if err != nil {
		return err
	}
	u, v := int32(e.from), int32(e.to)
	x := w.agreeable(e, room, p.room[1])
	p.room = [2]int64{room - x, x}
	w.carry(u, v, lower+x, e.cost)
	w.maxCost = max(w.maxCost, magnitude(e.cost))
	along, against := w.halves(a, e)
	if err := w.insert(u, along, against.enters()); err != nil {
		return err
	}
	if err := w.insert(v, against, along.enters()); err != nil {
		return err
	}
	return w.spend(8)
}
