package repair

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// A claim compares this many workable nodes: few where each takes trials on the ledger,
// and more where it takes only arithmetic.
const trialNodes, arithmeticNodes = 8, 256

// settling is one pass down the queue.
type settling struct {
	*Bench
	// Bounds have, by node and resource, at least what would be free without the pods that
	// the one being served has a claim on: all later ones, or only those of lower priority.
	// That only falls during a pass, so a bound is renewed only when it seems to suffice.
	withoutLater, withoutLower []int64
	later, victims             []int32
	start                      int // the node where the last claim stopped
}

// Settle makes the plan maximal and fair for the classes. In queue order, each waiting
// pod takes a node where it fits, or else the room of pods that it has a claim on.
// Each such step serves the queue strictly better, so this ends.
func (b *Bench) Settle(classes []*problem.Class) {
	for changed := true; changed && b.Ctx.Err() == nil; {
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
	if s.arithmetic(c) {
		compared = arithmeticNodes
	}
	bounds := &s.withoutLower
	if c.Mobility == problem.Anywhere {
		bounds = &s.withoutLater
	}
	if *bounds == nil {
		*bounds = slices.Repeat([]int64{math.MaxInt64}, len(l.Free))
	}
	width, nodes := len(l.Resources), len(l.Nodes)
scan:
	for left := nodes; left > 0 && compared > 0; left-- {
		if s.start++; s.start >= nodes {
			s.start = 0
		}
		node, bound := int32(s.start), (*bounds)[s.start*width:][:width]
		for _, ask := range c.Asks {
			if bound[ask.Resource] < ask.Amount {
				continue scan
			}
		}
		if !c.Nodes.Allowed.Has(s.start) || !s.survey(c, node, due, bound) {
			continue
		}
		s.victims = s.needed(c, node, s.later, s.victims[:0])
		if compared--; fewest == nil || len(s.victims) < len(fewest) || len(s.victims) == len(fewest) && s.victims[0] > fewest[0] {
			best, fewest = node, append(fewest[:0], s.victims...)
		}
	}
	return best, fewest
}

// survey renews a node's bound, lists in queue order the pods there that the class has a
// claim on, and reports whether it fits without them.
func (s *settling) survey(c *problem.Class, node, due int32, bound []int64) bool {
	l := s.Ledger
	copy(bound, l.Room(node))
	s.later = s.later[:0]
	for _, rank := range l.On(node) {
		pod := &l.Pods[rank]
		if pod.Due <= due || c.Mobility != problem.Anywhere && pod.Class.Priority >= c.Priority || !l.Droppable(rank) {
			continue
		}
		for _, ask := range pod.Class.Asks {
			bound[ask.Resource] += ask.Amount
		}
		s.later = append(s.later, rank)
	}
	slices.Sort(s.later)
	return len(s.later) > 0 && s.fitsWithout(c, node, s.later)
}

// needed appends to victims a minimal set of the later pods, which are in queue order
// and together leave enough room.
func (b *Bench) needed(c *problem.Class, node int32, later, victims []int32) []int32 {
	for i := range slices.Backward(later) {
		if b.fitsWithout(c, node, later[i:i+1]) {
			return append(victims, later[i])
		}
	}
	victims = append(victims, later...)
	for i := 0; i < len(victims); {
		spared := victims[i]
		if victims = slices.Delete(victims, i, i+1); !b.fitsWithout(c, node, victims) {
			victims = slices.Insert(victims, i, spared)
			i++
		}
	}
	return victims
}

// arithmetic reports whether room alone decides if the class fits an allowed node.
func (b *Bench) arithmetic(c *problem.Class) bool {
	return len(c.Rules) == 0 && c.Need == nil && b.Ledger.Reserved == nil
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
	if hasRoom := b.roomWithout(c, node, ranks); !hasRoom || b.arithmetic(c) {
		return hasRoom
	}
	mark := l.Begin()
	defer l.End(mark, false)
	l.Drop(ranks)
	return l.Fits(c, node)
}
