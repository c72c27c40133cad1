package flow

import "math"

// paths balances a pseudoflow whose prices are optimal by successive shortest
// paths. Each search is Dijkstra's on reduced costs from one node, forward from an
// excess or backward from a deficit, and stops at the nearest node that can settle
// it. So the work depends on the disturbance and not on the size of the graph.
//
// The hub, the node of largest supply or demand, settles any amount either way:
// once all other nodes are balanced, so is it. No search reads the hub's arcs,
// which in a scheduling graph lead everywhere.
type paths struct {
	*network
	hub     int32
	labels  []label // all zero between searches
	reached []int32
	level   []visit // reached nodes at the distance being settled
	heap    heap    // reached nodes that are farther
}

// visit is a node and how many of its slots have been read.
type visit struct{ node, read int32 }

// A visit reads at most turnSlots, then lets the other nodes of its level go first.
// If one of them ends the search, the rest of a long row is never read.
const turnSlots = 128

type label struct {
	near int64 // MaxInt64 less the distance; 0 if not reached
	via  half  // leaves from
	from int32
}

func (l label) distance() int64 { return math.MaxInt64 - l.near }

// A warm start keeps prices and path costs within these bounds, so that no
// distance overflows.
const (
	maxWarmPrice    = 1 << 60
	maxWarmPathCost = 1 << 58
)

// balance clears the excess of the nodes, which must include all that have any.
// Past budget steps it returns errBudget.
func (p *paths) balance(nodes []int32, budget int64) error {
	p.labels = extend(p.labels, len(p.rows))
	for _, sign := range [...]int64{1, -1} {
		for _, u := range nodes {
			for u != p.hub && sign*p.excess[u] > 0 {
				if p.steps > budget {
					return errBudget
				}
				if err := p.route(u, sign); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// route augments along one shortest path: from start if sign is 1, and to it if
// sign is -1.
func (p *paths) route(start int32, sign int64) error {
	end, err := p.search(start, sign)
	var far int64
	if err == nil {
		p.augment(start, end, sign)
		far = p.labels[end].distance()
	}
	for _, u := range p.reached {
		if d := p.labels[u].distance(); d < far {
			p.price[u] -= sign * (far - d)
			if magnitude(p.price[u]) > maxWarmPrice {
				err = errRange
			}
		}
		p.labels[u] = label{}
	}
	return err
}

func (p *paths) search(start int32, sign int64) (end int32, err error) {
	labels, price, mask, unit := p.labels, p.price, p.mask(), p.unit
	p.heap, p.level, p.reached = p.heap[:0], append(p.level[:0], visit{node: start}), append(p.reached[:0], start)
	labels[start].near = math.MaxInt64
	end, bound := int32(none), int64(math.MaxInt64)
	for distance, done := int64(0), 0; distance < bound; {
		if done == len(p.level) {
			if len(p.heap) == 0 {
				break
			}
			top := p.heap.pop()
			p.level, done, distance = p.level[:0], 0, top.key
			if labels[top.id].distance() == distance {
				p.level = append(p.level, visit{node: top.id})
			}
			continue
		}
		u, read := p.level[done].node, p.level[done].read
		done++
		r, base := p.rows[u], distance+sign*price[u]
		first, stop := r.first+read, r.mid
		if sign < 0 {
			stop = r.end
		}
		if stop-first > turnSlots {
			stop = first + turnSlots
			p.level = append(p.level, visit{u, read + turnSlots})
		}
		for _, e := range p.slots[first:stop] {
			v := e.head(mask)
			d := base + sign*(e.cost(unit)-price[v])
			if d >= bound || sign < 0 && !e.enters() || d >= labels[v].distance() {
				continue
			}
			if labels[v].near == 0 {
				p.reached = append(p.reached, v)
			}
			labels[v] = label{math.MaxInt64 - d, e.half(), u}
			switch {
			case v == p.hub || sign*p.excess[v] < 0:
				end, bound = v, d
			case d == distance:
				p.level = append(p.level, visit{node: v})
			default:
				p.heap.push(keyed{d, v})
			}
		}
		if err := p.spend(int(stop-first) + 1); err != nil {
			return none, err
		}
	}
	if end == none {
		return none, errStuck
	}
	return end, nil
}

func (p *paths) augment(start, end int32, sign int64) {
	var flip half
	if sign < 0 {
		flip = 1
	}
	x := sign * p.excess[start]
	if end != p.hub {
		x = min(x, -sign*p.excess[end])
	}
	for v := end; v != start; v = p.labels[v].from {
		x = min(x, p.room(p.labels[v].via^flip))
	}
	for v := end; v != start; v = p.labels[v].from {
		if l := p.labels[v]; sign > 0 {
			p.push(l.from, v, l.via, x)
		} else {
			p.push(v, l.from, l.via^1, x)
		}
	}
	p.excess[start] -= sign * x
	p.excess[end] += sign * x
	p.total.addProduct(x, p.labels[end].distance()+sign*(p.price[end]-p.price[start]))
}
