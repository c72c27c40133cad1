package repair

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// trialNodes is how many workable nodes are compared for a pod whose claim takes a
// trial on the ledger, and not mere arithmetic.
const trialNodes = 8

// Settle makes the plan maximal and fair for the classes. In queue order, each waiting
// pod takes a node where it fits, or else the room of pods that it has a claim on.
// Each such step serves the queue strictly better, so this ends.
func (b *Bench) Settle(classes []*problem.Class) {
	l := b.Ledger
	latestFirst := func(x, y int32) int { return cmp.Compare(y, x) }
	for changed := true; changed && b.Ctx.Err() == nil; {
		changed = false
		var queue []int32 // the due ranks of the classes' next pods; some may be out of date
		enqueue := func(c *problem.Class) {
			if b.Short(c) > 0 {
				due := l.Pods[l.Next(c)].Due
				if i, known := slices.BinarySearchFunc(queue, due, latestFirst); !known {
					queue = slices.Insert(queue, i, due)
				}
			}
		}
		for _, c := range b.Waiting(classes) {
			queue = append(queue, l.Pods[l.Next(c)].Due)
		}
		slices.SortFunc(queue, latestFirst)
		for len(queue) > 0 && b.Ctx.Err() == nil {
			due := queue[len(queue)-1]
			c := l.Pods[due].Class
			if queue = queue[:len(queue)-1]; b.Short(c) == 0 || l.Pods[l.Next(c)].Due != due {
				continue
			}
			if b.Picker.Fill(c, 1, nil, ledger.Greedy) == 0 {
				node, victims := b.claim(c, due)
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
	}
}

// claim finds a node where the class's next pod fits once some later pods leave, and
// those pods: as few as it can, and then the latest.
func (b *Bench) claim(c *problem.Class, due int32) (best int32, fewest []int32) {
	l, trials := b.Ledger, 0
	var later, victims []int32
	for i := range c.Nodes.Allowed.All() {
		node := int32(i)
		later = later[:0]
		for _, rank := range l.On(node) {
			if pod := &l.Pods[rank]; pod.Due > due && (c.Mobility == problem.Anywhere || pod.Priority < c.Priority) && l.Droppable(rank) {
				later = append(later, rank)
			}
		}
		if len(later) == 0 || !b.fitsWithout(c, node, later) {
			continue
		}
		slices.Sort(later)
		victims = b.needed(c, node, later, victims[:0])
		if fewest == nil || len(victims) < len(fewest) || len(victims) == len(fewest) && victims[0] > fewest[0] {
			best, fewest = node, append(fewest[:0], victims...)
		}
		if trials++; trials == trialNodes && !b.arithmetic(c) {
			break
		}
	}
	return best, fewest
}

// needed appends to victims a minimal set of the later pods, which are in queue order
// and together leave enough room.
func (b *Bench) needed(c *problem.Class, node int32, later, victims []int32) []int32 {
	for i := len(later) - 1; i >= 0; i-- {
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
