package flow

import (
	"fmt"
	"iter"
	"math"
)

// Node identifies a node of a [Graph]. Nodes are numbered from 0.
type Node int32

// Arc identifies an arc of a [Graph]. Arcs are numbered from 0.
type Arc int32

// Unlimited is the largest capacity. Any number of arcs may have it.
const Unlimited = math.MaxInt64

// MaxSize is the most nodes, and the most arcs, that a [Graph] holds.
const MaxSize = 1 << 28

// ArcSpec describes an arc: it carries between Lower and Capacity units of flow
// from From to To, at Cost for each unit.
type ArcSpec struct {
	From, To              Node
	Lower, Capacity, Cost int64
}

// Graph is a min-cost-flow problem. The zero value is an empty graph.
//
// An edit that names a node or arc that the graph lacks does nothing, and makes
// [Graph.Err] and every solve return [ErrInvalid] until [Graph.Reset].
//
// Any number of goroutines may read or solve a Graph while none edits it.
// A Graph must not be copied after first use.
type Graph struct {
	supply []int64
	arcs   []arc
	lower  []int64 // may be shorter than arcs: the rest are 0
	gone   []bool  // removed nodes; may be shorter than supply
	err    error

	// A removed node waits in unswept, its arcs still in place, until sweep
	// frees the numbers of both.
	unswept   []Node
	freeNodes []Node
	freeArcs  []Arc

	// The journal lists the edits since epoch last changed, other than
	// additions at the end of supply and arcs.
	journal []edit
	epoch   uint64
	id      *byte // tells this graph from any other, even one assigned over it
}

type arc struct {
	from, to       Node // from is none once the arc is removed
	capacity, cost int64
}

// none stands for no node, arc or position.
const none = -1

type edit struct {
	kind editKind
	id   int32
}

type editKind uint8

const (
	arcChanged editKind = iota
	nodeChanged
	nodeRemoved
)

// Reset empties the graph and keeps its buffers.
func (g *Graph) Reset() {
	*g = Graph{
		supply: g.supply[:0], arcs: g.arcs[:0], lower: g.lower[:0], gone: g.gone[:0],
		unswept: g.unswept[:0], freeNodes: g.freeNodes[:0], freeArcs: g.freeArcs[:0],
		journal: g.journal[:0], epoch: g.epoch + 1, id: g.id,
	}
}

// Err returns the error of the first invalid edit, if any.
func (g *Graph) Err() error { return g.err }

// AddNode adds a node that puts supply units into the network, or takes them out
// if supply is negative. It may reuse the number of a removed node.
func (g *Graph) AddNode(supply int64) Node {
	if k := len(g.freeNodes) - 1; k >= 0 {
		u := g.freeNodes[k]
		g.freeNodes = g.freeNodes[:k]
		g.supply[u], g.gone[u] = supply, false
		g.record(nodeChanged, int32(u))
		return u
	}
	if len(g.supply) == MaxSize {
		g.fail(fmt.Errorf("%w: more than %d nodes", ErrInvalid, MaxSize))
		return none
	}
	if g.id == nil {
		g.id = new(byte)
	}
	g.supply = append(g.supply, supply)
	return Node(len(g.supply) - 1)
}

// AddArc adds an arc that carries up to capacity units at cost each. Parallel
// arcs, self-loops and negative costs are allowed. It may reuse the number of a
// removed arc.
func (g *Graph) AddArc(from, to Node, capacity, cost int64) Arc {
	if !g.HasNode(from) || !g.HasNode(to) {
		g.fail(fmt.Errorf("%w: arc from node %d to node %d: no such node", ErrInvalid, from, to))
		return none
	}
	if k := len(g.freeArcs) - 1; k >= 0 {
		a := g.freeArcs[k]
		g.freeArcs = g.freeArcs[:k]
		g.arcs[a] = arc{from, to, capacity, cost}
		g.record(arcChanged, int32(a))
		return a
	}
	if len(g.arcs) == MaxSize {
		g.fail(fmt.Errorf("%w: more than %d arcs", ErrInvalid, MaxSize))
		return none
	}
	g.arcs = append(g.arcs, arc{from, to, capacity, cost})
	return Arc(len(g.arcs) - 1)
}

// SetSupply changes the supply of u.
func (g *Graph) SetSupply(u Node, supply int64) {
	if g.editNode(u, nodeChanged) {
		g.supply[u] = supply
	}
}

// SetCapacity changes the most that a may carry.
func (g *Graph) SetCapacity(a Arc, capacity int64) {
	if g.editArc(a) {
		g.arcs[a].capacity = capacity
	}
}

// SetLower changes the least that a must carry, which is 0 at first. A negative
// bound lets flow run against the arc.
func (g *Graph) SetLower(a Arc, lower int64) {
	if lower == at(g.lower, int(a)) && g.HasArc(a) {
		return
	}
	if g.editArc(a) {
		g.lower = extend(g.lower, int(a)+1)
		g.lower[a] = lower
	}
}

// SetCost changes the cost of a unit of flow on a.
func (g *Graph) SetCost(a Arc, cost int64) {
	if g.editArc(a) {
		g.arcs[a].cost = cost
	}
}

// RemoveArc removes a. Other arcs keep their numbers.
func (g *Graph) RemoveArc(a Arc) {
	if g.editArc(a) {
		g.free(a)
	}
}

// RemoveNode removes u with its supply and its arcs. Other nodes and arcs keep
// their numbers. It takes amortised time proportional to the mean degree.
func (g *Graph) RemoveNode(u Node) {
	if !g.editNode(u, nodeRemoved) {
		return
	}
	g.gone = extend(g.gone, int(u)+1)
	g.supply[u], g.gone[u] = 0, true
	g.unswept = append(g.unswept, u)
	if len(g.unswept) > len(g.supply)/8 {
		g.sweep()
	}
}

// HasNode reports whether u is a node of the graph.
func (g *Graph) HasNode(u Node) bool {
	return uint(u) < uint(len(g.supply)) && !at(g.gone, int(u))
}

// HasArc reports whether a is an arc of the graph.
func (g *Graph) HasArc(a Arc) bool {
	return uint(a) < uint(len(g.arcs)) && g.present(&g.arcs[a])
}

// Supply returns the supply of u, or 0 if there is no such node.
func (g *Graph) Supply(u Node) int64 { return at(g.supply, int(u)) }

// Arc describes a. It returns the zero ArcSpec if there is no such arc.
func (g *Graph) Arc(a Arc) ArcSpec {
	if !g.HasArc(a) {
		return ArcSpec{}
	}
	e := g.arcs[a]
	return ArcSpec{From: e.from, To: e.to, Lower: at(g.lower, int(a)), Capacity: e.capacity, Cost: e.cost}
}

// NumNodes returns one more than the highest node number so far: the number of
// nodes, if none was removed.
func (g *Graph) NumNodes() int { return len(g.supply) }

// NumArcs returns one more than the highest arc number so far: the number of
// arcs, if none was removed.
func (g *Graph) NumArcs() int { return len(g.arcs) }

// Nodes yields each node and its supply, in order of number.
func (g *Graph) Nodes() iter.Seq2[Node, int64] {
	return func(yield func(Node, int64) bool) {
		for u := range Node(len(g.supply)) {
			if g.HasNode(u) && !yield(u, g.supply[u]) {
				return
			}
		}
	}
}

// Arcs yields each arc, in order of number.
func (g *Graph) Arcs() iter.Seq2[Arc, ArcSpec] {
	return func(yield func(Arc, ArcSpec) bool) {
		for a := range Arc(len(g.arcs)) {
			if g.HasArc(a) && !yield(a, g.Arc(a)) {
				return
			}
		}
	}
}

func (g *Graph) present(e *arc) bool {
	return e.from != none && (len(g.unswept) == 0 || !at(g.gone, int(e.from)) && !at(g.gone, int(e.to)))
}

func (g *Graph) sweep() {
	for a := range g.arcs {
		if e := &g.arcs[a]; e.from != none && !g.present(e) {
			g.free(Arc(a))
		}
	}
	g.freeNodes = append(g.freeNodes, g.unswept...)
	g.unswept = g.unswept[:0]
}

func (g *Graph) free(a Arc) {
	g.arcs[a] = arc{from: none}
	if int(a) < len(g.lower) {
		g.lower[a] = 0
	}
	g.freeArcs = append(g.freeArcs, a)
}

func (g *Graph) editNode(u Node, kind editKind) bool {
	if !g.HasNode(u) {
		g.fail(fmt.Errorf("%w: no node %d", ErrInvalid, u))
		return false
	}
	g.record(kind, int32(u))
	return true
}

func (g *Graph) editArc(a Arc) bool {
	if !g.HasArc(a) {
		g.fail(fmt.Errorf("%w: no arc %d", ErrInvalid, a))
		return false
	}
	g.record(arcChanged, int32(a))
	return true
}

// record notes an edit. A journal that outgrows the graph starts again, which
// costs each solver one pass over the graph at its next Resolve.
func (g *Graph) record(kind editKind, id int32) {
	if len(g.journal) > 64+(len(g.supply)+len(g.arcs))/2 {
		g.journal = g.journal[:0]
		g.epoch++
	}
	g.journal = append(g.journal, edit{kind, id})
}

func (g *Graph) fail(err error) {
	if g.err == nil {
		g.err = err
	}
}
