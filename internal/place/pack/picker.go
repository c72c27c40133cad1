// Package pack puts the pods of a class on the best nodes of some areas, one by one
// and through the ledger.
package pack

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Style says which node is best.
type Style uint8

// The styles. The first three put preferences before load.
const (
	Spread Style = iota // the least loaded
	Pack                // the most loaded
	Ahead               // the one that leaves the most for the pods to come
	Tight               // the one that strands the least room; only gangs' preferences count
)

// Serves reports whether the style heeds the preferences of the class.
func (s Style) Serves(c *problem.Class) bool { return s != Tight || c.Gang != nil }

// scans reports whether a node's cost depends on the class, so that no tree can keep it.
func (s Style) scans() bool { return s == Tight || s == Ahead }

// Area is some nodes of one group, and how many pods may go there.
type Area struct {
	problem.Offer
	Quota int32
	Nodes []int32 // nil for the whole group
}

// Picker chooses nodes. Tight and Ahead scan the groups. Spread and Pack do so at first, and then
// search a tree per group, so that a pod costs the logarithm of the number of nodes. Once
// room gets short, a sieve skips the nodes that have none.
type Picker struct {
	ctx    context.Context
	ledger *room.Index
	groups *problem.Groups
	mix    *Mix
	style  Style
	width  int
	sight  *foresight // for Ahead
	shift  uint8      // of the costs of preferences

	trees    []*tree // by group, made on first use
	leafOf   []int32 // by node
	ceilings ceilings
	read     ledger.Cursor // by those

	scanAt      []int32 // by group: the node at which the next scan starts
	passed      int     // nodes that a class did not fit, since a sieve was last missed
	scanned     int     // nodes, by Spread or Pack
	listedAreas int     // so far
	turns       int     // of ordered classes, so far
	window      int
	query       room.Query
	scratch     labels.Bitset
	order       []candidate

	class    *problem.Class
	wanted   int32
	sharers  int32 // how many areas those are expected to spread over
	found    int   // nodes that it fits, since the last start
	partners partners
	claims   claims
	cursors  []cursor // by area
	open     heap     // of areas
	listed   heap     // the candidates of all the areas, where the style only scans
	offers   []problem.Offer
	areas    []Area
	scope    struct { // the last, which the members of a gang mostly share
		set    *problem.NodeSet
		within labels.Bitset
		areas  []Area
	}
}

// cursor walks one area from its best node on.
type cursor struct {
	*Area
	candidates heap
	offset     int64 // what every node of the area costs
}

// NewPicker returns a picker for the classes that the groups and the mix were made for.
func NewPicker(ctx context.Context, l *room.Index, groups *problem.Groups, mix *Mix, style Style) *Picker {
	p := &Picker{
		ctx: ctx, ledger: l, groups: groups, mix: mix, style: style, width: len(l.Resources), sharers: 1,
		trees: make([]*tree, len(groups.Nodes)), scanAt: make([]int32, len(groups.Nodes)),
		ceilings: newCeilings(len(groups.Nodes), len(l.Resources)),
	}
	if style == Ahead {
		p.sight, p.shift = newForesight(l.Ledger, mix.Outlook), scoreShift
	}
	return p
}

func (p *Picker) policyCost(node int32) int64 {
	if p.style == Pack {
		return ledger.MaxLoad - p.ledger.Load(node, p.mix.Mean, 0)
	}
	return p.ledger.Load(node, p.mix.Mean, 1)
}

// Fill places up to n pods of the class within a set of nodes, or anywhere if that is
// nil, and returns how many. If they are fewer, no more fit there or the context has ended.
func (p *Picker) Fill(c *problem.Class, n int32, within labels.Bitset) int32 {
	if n <= 0 || p.ctx.Err() != nil {
		return 0
	}
	if node := c.Nominated; node >= 0 && (within == nil || within.Has(int(node))) && p.ledger.Fits(c, node) {
		p.ledger.Place(c, node)
		return 1
	}
	if within == nil {
		within = p.ledger.Shortlist(c)
	}
	if within == nil {
		return p.fillGroups(c, n)
	}
	if p.scope.set != c.Nodes || !slices.Equal(p.scope.within, within) {
		p.scope.set, p.scope.within, p.scope.areas = c.Nodes, append(p.scope.within[:0], within...), p.areasWithin(c.Nodes, within)
	}
	p.areas = append(p.areas[:0], p.scope.areas...)
	return p.FillAreas(c, n, p.areas)
}

// Roomy yields the nodes of a set that have the resources for a pod of the class.
func (p *Picker) Roomy(c *problem.Class, nodes labels.Bitset) iter.Seq[int32] {
	p.query.Ask(p.ledger.Sieve(), c.Asks)
	return p.query.Among(nodes, 0)
}

// FillAreas is Fill over areas that the class is allowed. It uses up their quotas.
func (p *Picker) FillAreas(c *problem.Class, n int32, areas []Area) int32 {
	p.class, p.wanted = c, n
	p.findClaims()
	if p.sight != nil {
		p.sight.aim(c)
	}
	// A node turned down may qualify later, once the emptiest has filled up.
	for before := int32(0); p.wanted > 0 && p.wanted != before && p.ctx.Err() == nil; {
		before = p.wanted
		if c.Ordered && !slices.ContainsFunc(areas, p.isOpen) {
			return n - p.wanted
		}
		p.start(areas)
		for p.wanted > 0 && p.ctx.Err() == nil && p.placeOne() {
			p.wanted--
		}
		if !c.Ordered && !p.style.scans() {
			break
		}
	}
	if p.wanted > 0 || p.passed > len(p.ledger.Nodes) {
		p.passed = 0
		p.ledger.Scanned()
	}
	return n - p.wanted
}

func (p *Picker) start(areas []Area) {
	p.ledger.Changed(&p.read, p.refresh)
	p.query.Ask(p.ledger.Sieve(), p.class.Asks)
	if p.ledger.Graded() {
		p.query.Within(p.ledger.Open(p.class, &p.scratch))
	}
	for len(p.cursors) < len(areas) {
		p.cursors = append(p.cursors, cursor{})
	}
	p.cursors, p.found = p.cursors[:len(areas)], 0
	p.findPartners()
	p.setWindow()
	enough, used := p.enough(), 0
	floors, best := p.floors(areas), int64(math.MaxInt64)
	for i := range areas {
		beaten := false
		if floors != nil {
			beaten, i = p.beats(best, floors[i].cost), int(floors[i].index)
		}
		cur := &p.cursors[i]
		cur.Area, cur.candidates = &areas[i], cur.candidates[:0]
		if p.style.scans() {
			cur.candidates = p.listed[used:used]
		}
		if cur.Quota == 0 || p.found >= enough || beaten || len(p.class.Wide) > 0 && p.isClosed(cur.Group) {
			continue
		}
		p.list(cur)
		p.listedAreas++
		if floors != nil && len(cur.candidates) > 0 {
			best = min(best, p.offset(cur)+cur.candidates[0].cost)
		}
		used += len(cur.candidates)
		if p.style.scans() && used > len(p.listed) { // they have outgrown it
			p.listed, used = make(heap, 2*used), 0
		}
	}
	p.rankAreas()
}

// list finds the first candidates of an area.
func (p *Picker) list(cur *cursor) {
	switch {
	case cur.Nodes != nil:
		for _, node := range cur.Nodes {
			p.consider(cur, node)
		}
	case p.style.scans() || p.worthScanning(cur.Group):
		p.scan(cur)
	case p.wanted == 1:
		if best := p.descend(p.tree(cur.Group), 1, candidate{cost: math.MaxInt64}); best.cost < math.MaxInt64 {
			cur.candidates = append(cur.candidates, best)
		}
	default:
		p.offer(cur, p.tree(cur.Group), 1)
	}
	cur.candidates.init()
}

// offer adds a subtree to the candidates, unless none of its nodes can have room.
func (p *Picker) offer(cur *cursor, t *tree, v int32) {
	if p.mayHold(t, v) {
		cur.candidates.push(t.bound(v))
	}
}

func (p *Picker) exact(node int32) candidate {
	c := candidate{node: node}
	switch p.style {
	case Tight:
		c.cost = p.mix.loss(p.ledger.Room(node), p.class.Request) + p.claimCost(p.claims.local, node)
		if p.class.Stateful() {
			c.cost += int64(offcutLoss * p.ledger.Offcut(p.class, node))
		}
	case Ahead:
		c.cost = p.sight.cost(node)
	default:
		c.cost = p.policyCost(node)
	}
	if len(p.class.LocalSoft) > 0 && p.style.Serves(p.class) {
		c.cost += p.ledger.SoftCost(p.class.LocalSoft, node) << p.shift
	}
	return c
}

// rankAreas orders the areas that the wide rules allow now by their best candidates.
func (p *Picker) rankAreas() {
	p.open = p.open[:0]
	for i := range p.cursors {
		cur := &p.cursors[i]
		if cur.Quota == 0 || len(cur.candidates) == 0 || p.ledger.Broken(p.class.Wide, cur.candidates[0].node) != nil {
			continue
		}
		cur.offset = p.offset(cur)
		p.open = append(p.open, cur.head(int32(i)))
	}
	p.open.init()
}

// offset returns what every node costs in an area that has a candidate.
func (p *Picker) offset(cur *cursor) int64 {
	node := cur.candidates[0].node
	cost := p.claimCost(p.claims.wide, node)
	if p.style.Serves(p.class) {
		cost += (cur.Cost + p.ledger.SoftCost(p.class.WideSoft, node)) << p.shift
	}
	return cost
}

func (cur *cursor) head(area int32) candidate {
	return candidate{cur.offset + cur.candidates[0].cost, cur.candidates[0].node, area}
}

// placeOne refines the best candidate until it is a node that fits, and places a pod there.
func (p *Picker) placeOne() (placed bool) {
	c := p.class
	for len(p.open) > 0 && !placed {
		area := p.open[0].index
		cur := &p.cursors[area]
		best := cur.candidates[0]
		cur.candidates.pop()
		if best.index > 0 {
			p.expand(cur, best)
		} else if placed = p.ledger.FitsLocally(c, best.node); placed {
			p.ledger.Place(c, best.node)
			cur.Quota--
			if p.ledger.HasRoom(c, best.node) {
				cur.candidates.push(p.exact(best.node))
			}
		}
		if cur.Quota == 0 || len(cur.candidates) == 0 {
			p.open.pop()
		} else {
			p.open.sink(0, cur.head(area))
		}
	}
	if placed && p.wanted > 1 && len(c.Wide)+len(c.WideSoft) > 0 {
		p.rankAreas()
	}
	return placed
}

// expand replaces a subtree by its best node and the subtrees along the way there.
func (p *Picker) expand(cur *cursor, subtree candidate) {
	t, v := p.trees[cur.Group], subtree.index
	if !p.ledger.HasRoom(p.class, subtree.node) {
		// Go down one level only, so that subtrees without room are cut off whole.
		if int(v) < len(t.nodes) {
			p.offer(cur, t, 2*v)
			p.offer(cur, t, 2*v+1)
		}
		return
	}
	for leaf := p.leafOf[subtree.node]; leaf != v; leaf /= 2 {
		p.offer(cur, t, leaf^1)
	}
	if p.ledger.FitsLocally(p.class, subtree.node) {
		cur.candidates.push(p.exact(subtree.node))
	}
}
