package repair

import (
	"cmp"
	"slices"
	"sort"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// A claim compares this many workable nodes: few where each takes trials on the ledger,
// and more where it takes only arithmetic. More drop fewer pods, which BenchmarkStages would
// show, and take longer in BenchmarkAwkward/all_different_and_too_many.
// The classes that wait share a budget of them.
const trialNodes, arithmeticNodes, arithmeticBudget = 8, 256, 256 * 64

// fewAdders is how many classes are quicker to search for a pod to avoid than nodes are. See BenchmarkAwkward/apart_by_zone_and_too_many.
const fewAdders = 64

// settling is one pass down the queue.
type settling struct {
	*Draft
	bound  []int64
	later  []ledger.Occupant
	wanted int   // how many pods would be placed if none of these classes waited
	window int   // for claims that take only arithmetic
	start  int32 // the node after the one where the last claim stopped
}

// Settle makes the plan maximal and fair for the classes. In queue order, each waiting
// pod takes a node where it fits, or else the room of pods that it has a claim on.
// A pass is followed by another only for the pods that its placements may have let in, and
// there are no more passes than pods.
func (d *Draft) Settle(classes []*problem.Class) {
	waiting := d.Waiting(classes)
	for changed, passes := true, len(d.Pods); changed && passes >= 0 && d.Ctx.Err() == nil; passes-- {
		changed = (&settling{Draft: d}).pass(waiting)
		// A class that wants only room has had a claim on all that later pods have done with it since.
		waiting = slices.DeleteFunc(d.Waiting(classes), func(c *problem.Class) bool {
			return c.Mobility == problem.Anywhere && c.Gang == nil && len(c.Rules) == 0 && d.Bystanders(c, nil)
		})
	}
}

func (s *settling) pass(waiting []*problem.Class) (changed bool) {
	s.withoutLater.reset()
	s.withoutLower.reset()
	s.window = min(max(arithmeticBudget/max(len(waiting), 1), trialNodes), arithmeticNodes)
	latestFirst := func(x, y int32) int { return cmp.Compare(y, x) }
	var queue []int32 // the due ranks of the classes' next pods; some may be out of date
	s.wanted = s.Size()
	for _, c := range waiting {
		s.wanted += int(s.Short(c))
		queue = append(queue, s.Pods[s.Next(c)].Due)
	}
	slices.SortFunc(queue, latestFirst)
	enqueue := func(c *problem.Class) {
		if s.Short(c) > 0 {
			due := s.Pods[s.Next(c)].Due
			if i, known := slices.BinarySearchFunc(queue, due, latestFirst); !known {
				queue = slices.Insert(queue, i, due)
			}
		}
	}
	for len(queue) > 0 && s.Ctx.Err() == nil {
		due := queue[len(queue)-1]
		c := s.Pods[due].Class
		queue = queue[:len(queue)-1]
		if s.Short(c) == 0 || s.Pods[s.Next(c)].Due != due {
			continue
		}
		if s.Picker.Fill(c, 1, nil) == 0 {
			node, victims := s.claim(c, due)
			if victims == nil {
				continue
			}
			s.Remove(victims, c)
			s.Place(c, node)
			for _, victim := range victims {
				enqueue(s.Pods[victim.Rank].Class)
			}
		}
		changed = true
		enqueue(c)
	}
	return changed
}

// claim finds a node where the class's next pod fits once some later pods leave, and
// those pods: as few as it can, and then those of the least standing.
func (s *settling) claim(c *problem.Class, due int32) (best int32, fewest []ledger.Occupant) {
	l, compared := s.Ledger, trialNodes
	if due >= l.Latest() {
		return 0, nil
	}
	if len(c.Rules) == 0 && l.Bystanders(c, nil) {
		compared = s.window
	}
	bounds := &s.withoutLower
	if c.Mobility == problem.Anywhere {
		bounds = &s.withoutLater
	}
	later := func(other *problem.Class) []int32 {
		placed := other.Pods[:l.Placed(other)]
		return placed[sort.Search(len(placed), func(i int) bool { return s.yields(placed[i], c, due) }):]
	}
	for node := range s.hopeful(bounds, c, s.claimable(c, later), s.start, later) {
		if !s.survey(c, node, due, bounds) {
			continue
		}
		victims := s.needed(c, node)
		if fewest == nil || len(victims) < len(fewest) || len(victims) == len(fewest) && s.standing(c, victims[0]) < s.standing(c, fewest[0]) {
			best, fewest = node, append(fewest[:0], victims...)
		}
		compared--
		if compared == 0 {
			s.start = node + 1
			break
		}
	}
	return best, fewest
}

// standing says how much it takes to drop a pod for a class: how far from the end of the queue the pod is
// that then waits, for each waiting pod like those of the class that its room would seat. So one
// large pod gives way before several small ones that are hardly later.
func (s *settling) standing(c *problem.Class, o ledger.Occupant) float64 {
	lead, own := s.Mix.Layers[s.Mix.LayerOf(c)].Lead, s.Pods[o.Rank].Class
	seats := min(max(float64(o.Request[lead])/float64(c.Request[lead]), 1), float64(max(s.wanted-s.Size(), 1)))
	return float64(s.Latest()-own.Pods[s.Placed(own)-1]+1) / seats
}

// claimable leaves out of the open nodes those where a spread or an affinity bars the class, as no pod that
// such a rule counts can be dropped. Of a large domain with a pod to avoid, it leaves only the nodes where that may be dropped.
func (s *settling) claimable(c *problem.Class, later func(*problem.Class) []int32) labels.Bitset {
	open := s.open(c)
	if len(c.Wide) == 0 {
		return open
	}
	nodes := open.Clone()
	for i := range c.Wide {
		r := &c.Wide[i]
		if r.Kind != problem.Apart {
			s.Keep(r, nodes)
		} else if adders := s.Counters[r.Counter].Adders; !r.Fine() && len(adders) <= fewAdders {
			free := open.Clone()
			s.Keep(r, free)
			for _, adder := range adders {
				for _, rank := range later(adder) {
					free.Add(int(s.Node(rank)))
				}
			}
			nodes.And(free)
		}
	}
	return nodes
}

// yields reports whether a pod of a class that is due at some rank has a claim on a placed pod's room.
// If so, it has one on that of the pods after it in its class.
func (s *settling) yields(rank int32, c *problem.Class, due int32) bool {
	pod := &s.Pods[rank]
	return pod.Due > due && (c.Mobility == problem.Anywhere || pod.Class.Tier > c.Tier) && s.Droppable(rank)
}

// survey renews a node's bound, lists in queue order the pods there that the class has a
// claim on, and reports whether it fits without them.
func (s *settling) survey(c *problem.Class, node, due int32, bounds *bounds) bool {
	s.bound, s.later = append(s.bound[:0], s.Room(node)...), s.later[:0]
	for _, rank := range s.On(node) {
		if !s.yields(rank, c, due) {
			continue
		}
		for _, ask := range s.Pods[rank].Class.Asks {
			s.bound[ask.Resource] += ask.Amount
		}
		s.later = append(s.later, s.Occupant(rank))
	}
	if len(s.later) == 0 {
		clear(s.bound)
	}
	bounds.renew(c, node, s.bound)
	slices.SortFunc(s.later, func(a, b ledger.Occupant) int { return cmp.Compare(a.Rank, b.Rank) })
	return len(s.later) > 0 && s.FitsWithout(c, node, s.later)
}

// needed returns a minimal set of the later pods, which together leave enough room: the
// latest that does so alone, if there is one. It rewrites their list.
func (s *settling) needed(c *problem.Class, node int32) []ledger.Occupant {
	for i := range slices.Backward(s.later) {
		if s.FitsWithout(c, node, s.later[i:i+1]) {
			return s.later[i : i+1]
		}
	}
	return s.Spare(c, node, s.later, 0)
}
