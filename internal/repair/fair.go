package repair

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/sieve"
	"github.com/flowsched/flowsched/internal/subset"
	"github.com/flowsched/flowsched/labels"
)

// A claim compares this many workable nodes: few where each takes trials on the ledger,
// and more where it takes only arithmetic.
const trialNodes, arithmeticNodes = 8, 256

// settling is one pass down the queue.
type settling struct {
	*Bench
	// Bounds have, for each node, at least what would be free without the pods that
	// the one being served has a claim on: all later ones, or only those of lower priority.
	// That only falls during a pass, so a bound is renewed only when it seems to suffice. A
	// node found to have no such pods is of no more use, and its bound is zero.
	withoutLater, withoutLower *sieve.Sieve
	query                      sieve.Query
	room                       []int64
	later, victims             []int32
	start                      int // the node after the one where the last claim stopped
}

// Settle makes the plan maximal and fair for the classes. In queue order, each waiting
// pod takes a node where it fits, or else the room of pods that it has a claim on.
// A pass is followed by another only for the pods that its placements may have let in, and
// there are no more passes than pods.
func (b *Bench) Settle(classes []*problem.Class) {
	for changed, passes := true, len(b.Ledger.Pods); changed && passes >= 0 && b.Ctx.Err() == nil; passes-- {
		changed = (&settling{Bench: b}).pass(b.Waiting(classes))
	}
}

func (s *settling) pass(waiting []*problem.Class) (changed bool) {
	l := s.Ledger
	latestFirst := func(x, y int32) int { return cmp.Compare(y, x) }
	var queue []int32 // the due ranks of the classes' next pods; some may be out of date
	for _, c := range waiting {
		queue = append(queue, l.Pods[l.Next(c)].Due)
	}
	slices.SortFunc(queue, latestFirst)
	enqueue := func(c *problem.Class) {
		if s.Short(c) > 0 {
			due := l.Pods[l.Next(c)].Due
			if i, known := slices.BinarySearchFunc(queue, due, latestFirst); !known {
				queue = slices.Insert(queue, i, due)
			}
		}
	}
	for len(queue) > 0 && s.Ctx.Err() == nil {
		due := queue[len(queue)-1]
		c := l.Pods[due].Class
		if queue = queue[:len(queue)-1]; s.Short(c) == 0 || l.Pods[l.Next(c)].Due != due {
			continue
		}
		if s.Picker.Fill(c, 1, nil, ledger.Greedy) == 0 {
			node, victims := s.claim(c, due)
			if victims == nil {
				continue
			}
			l.Drop(victims)
			l.Place(c, node, ledger.Repair)
			for _, rank := range victims {
				enqueue(l.Pods[rank].Class)
			}
		}
		changed = true
		enqueue(c)
	}
	return changed
}

// claim finds a node where the class's next pod fits once some later pods leave, and
// those pods: as few as it can, and then the latest.
func (s *settling) claim(c *problem.Class, due int32) (best int32, fewest []int32) {
	l, compared := s.Ledger, trialNodes
	if due >= l.Latest() {
		return 0, nil
	}
	if len(c.Rules) == 0 && l.RulesDecide(c) {
		compared = arithmeticNodes
	}
	bounds := &s.withoutLower
	if c.Mobility == problem.Anywhere {
		bounds = &s.withoutLater
	}
	if *bounds == nil {
		*bounds = sieve.New(len(l.Nodes), s.Mix.Grades())
	}
	s.query.Ask(*bounds, c.Asks)
	s.query.Within(s.claimable(c))
	for at := range s.query.Around(0, len(l.Nodes), s.start) {
		node := int32(at)
		if !s.survey(c, node, due, *bounds) {
			continue
		}
		s.victims = s.needed(c, node, s.later, s.victims[:0])
		if compared--; fewest == nil || len(s.victims) < len(fewest) || len(s.victims) == len(fewest) && s.victims[0] > fewest[0] {
			best, fewest = node, append(fewest[:0], s.victims...)
		}
		if compared == 0 {
			s.start = at + 1
			break
		}
	}
	return best, fewest
}

// claimable leaves out of the open nodes those where a spread or an affinity bars the class.
// No pod that such a rule counts can be dropped.
func (s *settling) claimable(c *problem.Class) labels.Bitset {
	if !c.Ordered || len(c.Wide) == 0 {
		return s.open(c)
	}
	nodes := labels.NewBitset(len(s.Ledger.Nodes))
	for _, offer := range s.Groups.Offers[c.Nodes] {
		group := s.Groups.Nodes[offer.Group]
		if !slices.ContainsFunc(c.Wide, func(r problem.Rule) bool { return r.Kind != problem.Apart && !s.Ledger.Holds(&r, group[0]) }) {
			for _, node := range group {
				nodes.Add(int(node))
			}
		}
	}
	nodes.And(s.open(c))
	return nodes
}

// survey renews a node's bound, lists in queue order the pods there that the class has a
// claim on, and reports whether it fits without them.
func (s *settling) survey(c *problem.Class, node, due int32, bounds *sieve.Sieve) bool {
	l := s.Ledger
	s.room, s.later = append(s.room[:0], l.Room(node)...), s.later[:0]
	for _, rank := range l.On(node) {
		pod := &l.Pods[rank]
		if pod.Due <= due || c.Mobility != problem.Anywhere && pod.Class.Priority >= c.Priority || !l.Droppable(rank) {
			continue
		}
		for _, ask := range pod.Class.Asks {
			s.room[ask.Resource] += ask.Amount
		}
		s.later = append(s.later, rank)
	}
	if len(s.later) == 0 {
		clear(s.room)
	}
	bounds.Set(int(node), s.room)
	slices.Sort(s.later)
	return len(s.later) > 0 && s.fitsWithout(c, node, s.later)
}

// needed fills an empty list with a minimal set of the later pods, which are in queue
// order and together leave enough room.
func (b *Bench) needed(c *problem.Class, node int32, later, victims []int32) []int32 {
	for i := range slices.Backward(later) {
		if b.fitsWithout(c, node, later[i:i+1]) {
			return append(victims, later[i])
		}
	}
	return subset.Minimal(append(victims, later...), func(ranks []int32) bool { return b.fitsWithout(c, node, ranks) })
}

func (b *Bench) roomWithout(c *problem.Class, node int32, ranks []int32) bool {
	room := b.Ledger.Room(node)
	for _, ask := range c.Asks {
		free := room[ask.Resource]
		for _, rank := range ranks {
			free += b.Ledger.Pods[rank].Class.Request[ask.Resource]
		}
		if free < ask.Amount {
			return false
		}
	}
	return true
}

func (b *Bench) fitsWithout(c *problem.Class, node int32, ranks []int32) bool {
	l := b.Ledger
	if !b.roomWithout(c, node, ranks) {
		return false
	}
	if l.RulesDecide(c) && !slices.ContainsFunc(ranks, func(rank int32) bool { return c.Reads(l.Pods[rank].Class.Adds) }) {
		return l.Broken(c.Rules, node) == nil
	}
	mark := l.Begin()
	defer l.End(mark, false)
	l.Drop(ranks)
	return l.Fits(c, node)
}
