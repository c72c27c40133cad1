package preempt

import (
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/labels"
)

// leads yields the nodes on which evictions might make room for a class, as options without
// victims, from the lowest bound. It lists only as many as are asked for.
type leads struct {
	*Evictor
	class *problem.Class
	nodes labels.Bitset // that have not been listed
	next  []tier        // from the lowest bound
	batch int           // how many to list next; zero once all have been
}

// tier is the leads that have one bound, in order. There are mostly few of them, and many nodes.
type tier struct {
	harm  queue.Harm
	nodes []int32
}

// firstLeads is the most that are listed at first, as a class may soon list them afresh.
const firstLeads = 128

func (e *Evictor) newLeads(c *problem.Class, within labels.Bitset, expected int) *leads {
	nodes := allowedWithin(c, within)
	if supplied := e.Candidates(c); supplied != nil && !isRemote(c) { // which no eviction adds to
		nodes.And(supplied)
	}
	repelled := func(r problem.Rule) bool { return r.Kind == problem.Apart && len(e.Counters[r.Counter].Bound) > 0 }
	if !slices.ContainsFunc(c.Rules, repelled) { // or its victims may be on other nodes
		for i := range c.Rules {
			e.keepMendable(&c.Rules[i], nodes)
		}
		if !e.onlyShare && !e.waived {
			e.Account.KeepTurf(c.First, e.Running.OnNode, nodes)
		}
	}
	return &leads{Evictor: e, class: c, nodes: nodes, batch: min(expected, firstLeads)}
}

// keepMendable takes out of a set the nodes where a spread or an affinity is broken whoever leaves them.
func (e *Evictor) keepMendable(r *problem.Rule, nodes labels.Bitset) {
	if r.Kind == problem.Apart {
		return
	}
	var counted []int // the nodes of pods whose leaving may even a spread out, or let a pod be the first of its kind
	if r.Kind == problem.Even || len(r.Founding) > 0 {
		for _, id := range append([]int32{r.Counter}, r.Founding...) {
			for _, pod := range e.Counters[id].Bound {
				if node := int(e.NodeOf(pod)); nodes.Has(node) {
					counted = append(counted, node)
				}
			}
		}
	}
	e.Keep(r, nodes)
	for _, node := range counted {
		nodes.Add(node)
	}
}

// allowedWithin returns a new set of the class's nodes among some, or among all if that is nil.
func allowedWithin(c *problem.Class, within labels.Bitset) labels.Bitset {
	nodes := c.Nodes.Allowed.Clone()
	if within != nil {
		nodes.And(within)
	}
	return nodes
}

// peek returns the next lead, if there is one.
func (l *leads) peek() (_ option, found bool) {
	if len(l.next) == 0 && l.batch > 0 {
		l.list()
	}
	if len(l.next) == 0 {
		return option{}, false
	}
	return option{node: l.next[0].nodes[0], harm: l.next[0].harm}, true
}

func (l *leads) remain() bool {
	_, found := l.peek()
	return found
}

func (l *leads) pop() int32 {
	first := &l.next[0]
	node := first.nodes[0]
	first.nodes = first.nodes[1:]
	if len(first.nodes) == 0 {
		l.next = l.next[1:]
	}
	return node
}

func (l *leads) list() {
	l.follow()
	l.keepUnblocked(l.class, l.nodes)
	l.keepUnderCeilings(l.class, l.nodes)
	reach, listed := l.reach(l.class), 0
	floors := l.floorsFor(l.class, reach)
	outdone := func(harm queue.Harm) bool { return listed == l.batch && harm.Compare(l.next[len(l.next)-1].harm) >= 0 }
	for node := range l.nodes.All() {
		if node%cancelEvery == 0 && l.ctx.Err() != nil {
			break
		}
		if floors != nil && (!floors.possible.Has(node) || outdone(floors.harms[node])) {
			continue
		}
		harm, possible := l.bound(l.class.Asks, reach, int32(node))
		if !possible || outdone(harm) {
			continue
		}
		if listed == l.batch {
			l.dropLast()
		}
		l.add(harm, int32(node))
		listed = min(listed+1, l.batch)
	}
	if listed < l.batch {
		l.batch = 0
		return
	}
	for _, t := range l.next {
		for _, node := range t.nodes {
			l.nodes.Remove(int(node))
		}
	}
	l.batch *= 8
}

func (l *leads) add(harm queue.Harm, node int32) {
	i, found := slices.BinarySearchFunc(l.next, harm, func(t tier, harm queue.Harm) int { return t.harm.Compare(harm) })
	if !found {
		l.next = slices.Insert(l.next, i, tier{harm: harm})
	}
	l.next[i].nodes = append(l.next[i].nodes, node)
}

func (l *leads) dropLast() {
	last := &l.next[len(l.next)-1]
	last.nodes = last.nodes[:len(last.nodes)-1]
	if len(last.nodes) == 0 {
		l.next = l.next[:len(l.next)-1]
	}
}

// Once leads have been listed floorsAfter times, classes whose asks agree in floorBits leading bits
// share floors, up to maxFloors of them for all nodes together. See BenchmarkAwkward/evicting_for_all_different.
const floorsAfter, floorBits, maxFloors = 64, 3, 1 << 20

// floors are the bounds of the nodes for some rounded asks, and so hold for any that are larger.
type floors struct {
	harms    []queue.Harm // by node
	possible labels.Bitset
	cursor   ledger.Cursor
}

// floorsFor returns some that hold for a class and are up to date, or nil.
func (e *Evictor) floorsFor(c *problem.Class, reach int64) *floors {
	e.listings++
	if e.listings <= floorsAfter {
		return nil
	}
	asks, key := slices.Clone(c.Asks), model.AppendInt(nil, reach)
	for i, ask := range asks {
		dropped := max(bits.Len64(uint64(ask.Amount))-floorBits, 0)
		asks[i].Amount = ask.Amount >> dropped << dropped
		key = model.AppendInt(model.AppendInt(key, ask.Resource), asks[i].Amount)
	}
	f := e.floors[string(key)]
	refresh := func(node int32) {
		var possible bool
		f.harms[node], possible = e.bound(asks, reach, node)
		f.possible.Remove(int(node))
		if possible {
			f.possible.Add(int(node))
		}
	}
	switch {
	case f != nil:
		e.Changed(&f.cursor, refresh)
	case (len(e.floors)+1)*len(e.Nodes) <= maxFloors:
		f = &floors{harms: make([]queue.Harm, len(e.Nodes)), possible: labels.NewBitset(len(e.Nodes)), cursor: e.Present()}
		for node := range int32(len(e.Nodes)) {
			if node%cancelEvery == 0 && e.ctx.Err() != nil {
				return nil
			}
			refresh(node)
		}
		e.floors[string(key)] = f
	}
	return f
}
