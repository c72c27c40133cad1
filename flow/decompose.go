package flow

import (
	"fmt"
	"math"
	"slices"
)

// Path is a route that Amount units of a flow take. It is a cycle if its first and
// last nodes are the same; no other node appears twice.
type Path struct {
	Nodes []Node
	// Arcs[i] leads from Nodes[i] to Nodes[i+1]. An arc whose flow is negative is
	// walked from its head to its tail.
	Arcs   []Arc
	Amount int64
}

// Decompose splits flows, indexed by arc, into paths and cycles that add up to it.
// Each path leads from a node that sends more than it receives to one that
// receives more. There are at most as many as nodes and arcs together.
func Decompose(g *Graph, flows []int64) ([]Path, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	if len(flows) != g.NumArcs() {
		return nil, fmt.Errorf("%w: %d flows for %d arcs", ErrInvalid, len(flows), g.NumArcs())
	}
	n := g.NumNodes()
	d := decomposer{out: make([][]leg, n), surplus: make([]int64, n), place: make([]int, n)}
	sent := make([]wide, n)
	for a, x := range slices.Backward(flows) {
		if x == 0 {
			continue
		}
		if !g.HasArc(Arc(a)) {
			return nil, fmt.Errorf("%w: flow %d on removed arc %d", ErrInvalid, x, a)
		}
		if x == math.MinInt64 {
			return nil, fmt.Errorf("%w: flow %d on arc %d", ErrOverflow, x, a)
		}
		u, v := g.arcs[a].from, g.arcs[a].to
		if x < 0 {
			u, v, x = v, u, -x
		}
		d.out[u] = append(d.out[u], leg{Arc(a), v, x})
		sent[u].add(x)
		sent[v].add(-x)
	}
	for u := range sent {
		var ok bool
		d.surplus[u], ok = sent[u].int64()
		if !ok {
			return nil, fmt.Errorf("%w: the net flow of node %d does not fit in 64 bits", ErrOverflow, u)
		}
	}
	for u := range Node(n) {
		for d.surplus[u] > 0 {
			d.walk(u)
		}
	}
	for u := range Node(n) {
		for len(d.out[u]) > 0 {
			d.walk(u)
		}
	}
	return d.paths, nil
}

type decomposer struct {
	out     [][]leg // the flow left to explain; a walk takes each node's last leg
	surplus []int64
	place   []int // 1 + the index of a node in the walk, or 0
	paths   []Path
}

type leg struct {
	arc    Arc
	to     Node
	amount int64
}

// walk follows the flow from start to a deficit or around a cycle, and takes that
// path or cycle out of the flow.
func (d *decomposer) walk(start Node) {
	var nodes []Node
	u := start
	for d.place[u] == 0 && d.surplus[u] >= 0 {
		nodes = append(nodes, u)
		d.place[u] = len(nodes)
		u = d.out[u][len(d.out[u])-1].to
	}
	cycle := d.place[u]
	for _, v := range nodes {
		d.place[v] = 0
	}
	amount := int64(math.MaxInt64)
	if cycle > 0 {
		nodes = nodes[cycle-1:]
	} else {
		amount = min(d.surplus[start], magnitude(d.surplus[u]))
	}
	for _, v := range nodes {
		amount = min(amount, d.out[v][len(d.out[v])-1].amount)
	}
	arcs := make([]Arc, len(nodes))
	for i, v := range nodes {
		last := len(d.out[v]) - 1
		l := &d.out[v][last]
		arcs[i], l.amount = l.arc, l.amount-amount
		if l.amount == 0 {
			d.out[v] = d.out[v][:last]
		}
	}
	if cycle == 0 {
		d.surplus[start] -= amount
		d.surplus[u] += amount
	}
	d.paths = append(d.paths, Path{Nodes: append(nodes, u), Arcs: arcs, Amount: amount})
}
