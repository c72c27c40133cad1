package flow

import (
	"math"
	"math/bits"
)

// network is the residual graph of a state. The halves that leave a node lie
// side by side, those with room first, so a search never reads a saturated one.
// A self-loop, whose flow is settled beforehand, counts as having no room.
type network struct {
	*state
	slots []slot
	rows  []row
	unit  uint // bits that hold the number of any node, with room for more nodes

	// In a mirrored network every arc is turned round, and the excesses and prices of the
	// state are negated. The flows are the same.
	mirrored bool
}

// slot is a half as its tail sees it. Its cost and its head share 64 bits, as
// cost<<unit | head, which are two fields so that a slot takes 12 bytes. Whoever reads
// a cost has made sure that it fits.
type slot struct {
	low, high uint32
	tag       int32 // the half, plus oneWay if the opposite half has no room
}

// mask selects the head from the bits of a slot.
func (n *network) mask() int64 { return 1<<(n.unit&63) - 1 }

func (s slot) bits() int64 { return int64(s.low) | int64(s.high)<<32 }

func (s slot) head(mask int64) int32 { return int32(s.low) & int32(mask) }

func (s slot) cost(unit uint) int64 { return s.bits() >> (unit & 63) }

// scaled returns the cost times 2^unit.
func (s slot) scaled(mask int64) int64 { return s.bits() &^ mask }

const oneWay = math.MinInt32

func (s slot) half() half { return s.tag &^ oneWay }

// enters reports whether the opposite half has room.
func (s slot) enters() bool { return s.tag >= 0 }

// ends returns the tail and the head of e in the network.
func (n *network) ends(e *arc) (from, to int32) {
	if n.mirrored {
		return int32(e.to), int32(e.from)
	}
	return int32(e.from), int32(e.to)
}

// halves returns the two slots of arc a, which is e.
func (n *network) halves(a int32, e *arc) (along, against slot) {
	p, cost := &n.pairs[a], e.cost<<(n.unit&63)
	from, to := n.ends(e)
	along = slot{uint32(cost) | uint32(to), uint32(cost >> 32), 2 * a}
	against = slot{uint32(-cost) | uint32(from), uint32(-cost >> 32), 2*a + 1}
	if p.room[1] == 0 || e.from == e.to {
		along.tag |= oneWay
	}
	if p.room[0] == 0 || e.from == e.to {
		against.tag |= oneWay
	}
	return along, against
}

// row locates a node's halves: slots[first:mid] have room, slots[mid:end] have
// none, and slots[end:limit] are spare.
type row struct{ first, mid, end, limit int32 }

// One slot in spareShare is left free, in each row, so that a few new arcs move
// few rows, and half as many after the last row, for those that do move.
const spareShare = 8

func unitFor(g *Graph) uint { return uint(bits.Len(uint(len(g.supply)+len(g.supply)/2) | 1)) }

// build lays out the arcs of g by the room that they have in the state.
func (n *network) build(g *Graph, mirrored bool) error {
	n.rows, n.unit, n.mirrored = resize(n.rows, len(g.supply)), unitFor(g), mirrored
	rows, pairs := n.rows, n.pairs
	if err := fill(n.state, rows, row{}); err != nil {
		return err
	}
	for a := range g.arcs {
		if err := n.tick(a); err != nil {
			return err
		}
		if e := &g.arcs[a]; g.present(e) {
			rows[e.from].limit++
			rows[e.to].limit++
		}
	}
	var size int32
	for u := range rows {
		if err := n.tick(u); err != nil {
			return err
		}
		degree := rows[u].limit
		rows[u] = row{first: size, mid: size, end: size + degree, limit: size + degree}
		size += degree + degree/spareShare
	}
	if cap(n.slots) < int(size) {
		n.slots = make([]slot, size, size+size/spareShare/2)
	}
	n.slots = n.slots[:size]

	// Each row fills from both ends until mid and end meet.
	slots := n.slots
	place := func(r *row, s slot, open bool) (i int32) {
		if open {
			i = r.mid
			r.mid++
		} else {
			r.end--
			i = r.end
		}
		slots[i] = s
		return i
	}
	for a := range g.arcs {
		if err := n.tick(a); err != nil {
			return err
		}
		e, p := &g.arcs[a], &pairs[a]
		if !g.present(e) {
			continue
		}
		from, to := n.ends(e)
		along, against := n.halves(int32(a), e)
		p.slot[0] = place(&rows[from], along, against.enters())
		p.slot[1] = place(&rows[to], against, along.enters())
	}
	for u := range rows {
		if err := n.tick(u); err != nil {
			return err
		}
		r := &rows[u]
		r.end = r.limit
		r.limit += (r.end - r.first) / spareShare
	}
	return nil
}

func (n *network) room(h half) int64 { return n.pairs[h>>1].room[h&1] }

// push sends x > 0 units over the half h from u to v. If that saturates h, the
// last half of u with room takes its slot. It leaves the excesses to the caller.
func (n *network) push(u, v int32, h half, x int64) {
	p := &n.pairs[h>>1]
	p.room[h&1] -= x
	if p.room[h&1] == 0 {
		r := &n.rows[u]
		r.mid--
		n.swap(p.slot[h&1], r.mid)
		n.slots[p.slot[h&1^1]].tag |= oneWay
	}
	p.room[h&1^1] += x
	if p.room[h&1^1] == x {
		n.open(v, p.slot[h&1^1])
		n.slots[p.slot[h&1]].tag &^= oneWay
	}
}

// setFlow makes x the flow on arc a above its lower bound. It leaves the excesses to
// the caller.
func (n *network) setFlow(g *Graph, a int32, x int64) {
	if more := x - n.pairs[a].room[1]; more > 0 {
		from, to := n.ends(&g.arcs[a])
		n.push(from, to, 2*a, more)
	} else if more < 0 {
		from, to := n.ends(&g.arcs[a])
		n.push(to, from, 2*a+1, -more)
	}
}

// open moves slot i of u among those with room.
func (n *network) open(u, i int32) {
	r := &n.rows[u]
	n.swap(i, r.mid)
	r.mid++
}

func (n *network) swap(i, j int32) {
	a, b := n.slots[i], n.slots[j]
	n.slots[i], n.slots[j] = b, a
	n.pairs[a.half()>>1].slot[a.tag&1] = j
	n.pairs[b.half()>>1].slot[b.tag&1] = i
}

// insert adds a half to the row of u.
func (n *network) insert(u int32, s slot, open bool) error {
	r := &n.rows[u]
	if r.end == r.limit {
		first, degree := len(n.slots), int(r.end-r.first)
		if first > math.MaxInt32-2*degree-4 {
			return errRange
		}
		n.slots = extend(n.slots, first+degree+degree/2+4)
		for i, moved := range n.slots[r.first:r.end] {
			n.slots[first+i] = moved
			n.pairs[moved.half()>>1].slot[moved.tag&1] = int32(first + i)
		}
		*r = row{int32(first), int32(first) + r.mid - r.first, int32(first + degree), int32(len(n.slots))}
	}
	n.slots[r.end], n.pairs[s.half()>>1].slot[s.tag&1] = s, r.end
	if open {
		n.open(u, r.end)
	}
	r.end++
	return nil
}

// remove takes the half h out of the row of u.
func (n *network) remove(u int32, h half) {
	r, i := &n.rows[u], &n.pairs[h>>1].slot[h&1]
	if *i < r.mid {
		r.mid--
		n.swap(*i, r.mid)
	}
	r.end--
	n.swap(*i, r.end)
	*i = none
}
