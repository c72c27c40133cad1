package flow

import (
	"math"
	"slices"
)

// network is the residual graph of a state. The halves that leave a node lie
// side by side, those with room first, so a search never reads a saturated one.
// A self-loop, whose flow is settled beforehand, counts as having no room.
type network struct {
	*state
	slots []slot
	rows  []row
}

type slot struct {
	head int32
	tag  int32 // the half, plus oneWay if the opposite half has no room
	cost int64
}

const oneWay = math.MinInt32

func (s slot) half() half { return s.tag &^ oneWay }

// enters reports whether the opposite half has room.
func (s slot) enters() bool { return s.tag >= 0 }

// slots returns the two halves of arc a, which is e.
func (p *pair) slots(a int32, e *arc) (along, against slot) {
	along, against = slot{int32(e.to), 2 * a, e.cost}, slot{int32(e.from), 2*a + 1, -e.cost}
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

// build lays out the arcs of g by the room that they have in the state.
func (n *network) build(g *Graph) error {
	n.rows = resize(n.rows, len(g.supply))
	rows, pairs := n.rows, n.pairs
	clear(rows)
	for a := range g.arcs {
		if a%pollSteps == 0 {
			if err := n.look(); err != nil {
				return err
			}
		}
		if e := &g.arcs[a]; g.present(e) {
			rows[e.from].limit++
			rows[e.to].limit++
		}
	}
	var size int32
	for u := range rows {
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
		if a%pollSteps == 0 {
			if err := n.look(); err != nil {
				return err
			}
		}
		e, p := &g.arcs[a], &pairs[a]
		if !g.present(e) {
			continue
		}
		along, against := p.slots(int32(a), e)
		p.slot[0] = place(&rows[e.from], along, against.enters())
		p.slot[1] = place(&rows[e.to], against, along.enters())
	}
	for u := range rows {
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

// cut explains a state in which some excess can reach no deficit. The nodes that
// such excess can reach have no room on any half that leaves them.
func (n *network) cut() *InfeasibleError {
	seen := make([]bool, len(n.rows))
	flood := func(backward bool) (queue []Node) {
		for u, x := range n.excess {
			if x != 0 && (x < 0) == backward && !seen[u] {
				seen[u], queue = true, append(queue, Node(u))
			}
		}
		for k := 0; k < len(queue); k++ {
			r := n.rows[queue[k]]
			for i := r.first; i < r.end; i++ {
				if v := n.slots[i].head; !seen[v] && (backward && n.slots[i].enters() || !backward && i < r.mid) {
					seen[v], queue = true, append(queue, Node(v))
				}
			}
		}
		return queue
	}
	flood(true)
	e := &InfeasibleError{Nodes: flood(false)}
	slices.Sort(e.Nodes)
	for _, u := range e.Nodes {
		e.Excess += n.excess[u]
	}
	return e
}
