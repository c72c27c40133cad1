package problem

import (
	"context"
	"sync/atomic"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/labels"
)

// Groups partitions the nodes so that, to some classes, the nodes of a group differ
// only in their free room and in rules that are about single nodes.
type Groups struct {
	Of     []int32             // by node
	Nodes  [][]int32           // by group, ascending
	Offers map[*NodeSet]Offers // for each node set of those classes

	sets []atomic.Pointer[labels.Bitset] // by group, made on first use
}

// Set returns the nodes of a group as a read-only set.
func (g *Groups) Set(group int32) labels.Bitset {
	if set := g.sets[group].Load(); set != nil {
		return *set
	}
	set := labels.NewBitset(len(g.Of))
	for _, node := range g.Nodes[group] {
		set.Add(int(node))
	}
	g.sets[group].Store(&set)
	return set
}

// partition is refined one distinction at a time.
type partition struct {
	of    []int32
	next  int32
	split []int32 // by part: its new half, if that is above the mark
}

// cut separates the nodes in the set from the rest, in time linear in whichever are fewer.
func (p *partition) cut(set labels.Bitset) {
	if 2*set.Count() > len(p.of) {
		rest := labels.FullBitset(len(p.of))
		rest.AndNot(set)
		set = rest
	}
	mark := p.next
	for node := range set.All() {
		part := p.of[node]
		if p.split[part] < mark {
			p.split[part] = p.next
			p.split = append(p.split, 0)
			p.next++
		}
		p.of[node] = p.split[part]
	}
}

// sortBy separates the nodes whose values differ.
func sortBy[V int32 | int64](p *partition, values []V) {
	type cell struct {
		part  int32
		value V
	}
	parts := map[cell]int32{}
	recent := make([]struct { // by part: saves most look-ups where values are few
		value V
		part  int32 // plus one
	}, 4*p.next)
	for node, value := range values {
		r := &recent[4*p.of[node]+int32(value&3)]
		if r.part == 0 || r.value != value {
			key := cell{p.of[node], value}
			if parts[key] == 0 {
				parts[key] = int32(len(parts) + 1)
			}
			r.value, r.part = value, parts[key]
		}
		p.of[node] = r.part - 1
	}
	p.next, p.split = int32(len(parts)), make([]int32, len(parts))
}

// Group partitions the nodes for the classes. It may return nil if the context ends.
func (p *Problem) Group(ctx context.Context, classes []*Class) *Groups {
	parts := &partition{of: make([]int32, len(p.Nodes)), next: 1, split: []int32{0}}
	g := &Groups{Of: parts.of, Offers: map[*NodeSet]Offers{}}
	cuts, sorted, costed := map[*uint64]bool{}, map[*cluster.Topology]bool{}, map[*int64]bool{}
	cut := func(set labels.Bitset) {
		if len(set) > 0 && !cuts[&set[0]] {
			cuts[&set[0]] = true
			parts.cut(set)
		}
	}
	count := func(id int32) {
		if c := p.Counters[id]; !c.PerNode {
			cut(c.Only)
			if !sorted[c.Topology] {
				sorted[c.Topology] = true
				sortBy(parts, c.Domain)
			}
		}
	}
	for _, class := range classes {
		if _, seen := g.Offers[class.Nodes]; !seen {
			if ctx.Err() != nil {
				return nil
			}
			g.Offers[class.Nodes] = Offers{}
			cut(class.Nodes.Allowed)
			for _, charge := range class.Nodes.Charges {
				cut(charge.Nodes)
			}
			if extra := class.Nodes.Extra; len(extra) > 0 && !costed[&extra[0]] {
				costed[&extra[0]] = true
				sortBy(parts, extra)
			}
		}
		for _, r := range class.Wide {
			count(r.Counter)
		}
		for _, s := range class.WideSoft {
			count(s.Counter)
		}
		for _, id := range class.Adds {
			count(id)
		}
	}

	// Number the groups by their first nodes, whatever the order of the cuts.
	number, firsts := make([]int32, parts.next), labels.NewBitset(len(p.Nodes))
	sizes, storage := make([]int32, parts.next), make([]int32, len(p.Nodes))
	for _, part := range parts.of {
		sizes[part]++
	}
	for node, part := range parts.of {
		if number[part] == 0 {
			g.Nodes, storage = append(g.Nodes, storage[:0:sizes[part]]), storage[sizes[part]:]
			number[part] = int32(len(g.Nodes))
			firsts.Add(node)
		}
		group := number[part] - 1
		g.Of[node], g.Nodes[group] = group, append(g.Nodes[group], int32(node))
	}
	g.sets = make([]atomic.Pointer[labels.Bitset], len(g.Nodes))
	g.listOffers(classes, firsts)
	return g
}
