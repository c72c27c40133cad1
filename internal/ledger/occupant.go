package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

// Occupant is a pod that might give up its room: one that the plan placed, or a running one.
type Occupant struct {
	*problem.Footprint
	Pod  *cluster.Pod
	Node int32 // -1 if it runs on a node that is unknown
	Rank int32 // -1 for a running pod
}

// Occupant returns a placed pod.
func (l *Ledger) Occupant(rank int32) Occupant {
	return Occupant{&l.Pods[rank].Class.Footprint, l.Pods[rank].Pod, l.seats[rank].node, rank}
}

// Resident returns a running pod.
func (l *Ledger) Resident(pod *cluster.Pod) Occupant {
	footprint := func(pod *cluster.Pod) *problem.Footprint {
		if l.running[pod] == nil {
			l.running[pod] = &problem.Footprint{}
		}
		return l.running[pod]
	}
	if l.running == nil {
		l.running, l.evicted = map[*cluster.Pod]*problem.Footprint{}, map[*cluster.Pod]eviction{}
		for id, counter := range l.Counters {
			for _, bound := range counter.Bound {
				f := footprint(bound)
				f.Adds = append(f.Adds, int32(id))
			}
		}
	}
	f := footprint(pod)
	if f.Request == nil {
		f.Request = l.Amounts(pod.Shape)
		for _, c := range l.Counts {
			if node := l.NodeOf(pod); node >= 0 && c.Nodes.Has(int(node)) && pod.Rules&(1<<c.Rule) != 0 {
				f.Request[c.Resource] = l.Rules[c.Rule].(rule.Counting).Frees(c.Index, pod.Object, node)
			}
		}
	}
	return Occupant{f, pod, l.NodeOf(pod), -1}
}

// Remove makes way for a class. It drops the placed pods, which must be droppable: it is the
// last placed pods of their classes that end up pending, and the others take over their seats.
// It evicts the running ones. Evictions come before all placements, so the caller answers for
// none resting on them.
func (l *Ledger) Remove(occupants []Occupant, heir *problem.Class) {
	if len(occupants) > 1 && occupants[0].Rank >= 0 {
		occupants = slices.Clone(occupants)
		slices.SortFunc(occupants, func(a, b Occupant) int { return cmp.Compare(l.Pods[b.Rank].Index, l.Pods[a.Rank].Index) })
	}
	for _, o := range occupants {
		if o.Rank < 0 {
			l.write(entry{kind: runningPod, sign: -1, seat: seat{node: o.Node}, running: o.Pod, class: heir})
			continue
		}
		c := l.Pods[o.Rank].Class
		last := c.Pods[l.placed[c.ID]-1]
		l.lift(o.Rank)
		if last != o.Rank {
			l.put(o.Rank, l.lift(last))
		}
	}
}

// Restore takes back the evictions of running pods.
func (l *Ledger) Restore(victims []Occupant) {
	for _, o := range victims {
		l.write(entry{kind: runningPod, sign: 1, seat: seat{node: o.Node}, running: o.Pod, class: l.evicted[o.Pod].heir})
	}
}

// Evicted reports whether a running pod is evicted.
func (l *Ledger) Evicted(pod *cluster.Pod) bool {
	_, gone := l.evicted[pod]
	return gone
}

// Heir returns the class that a pod is evicted for.
func (l *Ledger) Heir(victim *cluster.Pod) *problem.Class { return l.evicted[victim].heir }

// Victims returns the evicted pods, in no particular order.
func (l *Ledger) Victims() []*cluster.Pod { return slices.Collect(maps.Keys(l.evicted)) }

// VictimsSince returns the pods that a trial has evicted since a mark, if it has restored none.
func (l *Ledger) VictimsSince(mark int) (victims []*cluster.Pod) {
	for _, e := range l.journal[mark:] {
		if e.kind == runningPod {
			victims = append(victims, e.running)
		}
	}
	return victims
}

// RoomWithout reports whether a node has the resources for a pod of the class, once those of
// the occupants that are on it have left.
func (l *Ledger) RoomWithout(c *problem.Class, node int32, leaving []Occupant) bool {
	room := l.Room(node)
	for _, ask := range c.Asks {
		free := room[ask.Resource]
		for i := 0; i < len(leaving) && free < ask.Amount; i++ {
			if leaving[i].Node == node {
				free += leaving[i].Request[ask.Resource]
			}
		}
		if free < ask.Amount {
			return false
		}
	}
	return true
}

// Bystanders reports whether the occupants matter to the class only by the room that they take.
func (l *Ledger) Bystanders(c *problem.Class, occupants []Occupant) bool {
	counted := func(o Occupant) bool { return c.Reads(o.Adds) }
	return !c.Stateful() && l.Nominees == nil && (len(c.Rules) == 0 || !slices.ContainsFunc(occupants, counted))
}

// FitsWithout reports whether a pod of the class would fit an allowed node once the occupants have left.
func (l *Ledger) FitsWithout(c *problem.Class, node int32, leaving []Occupant) bool {
	switch {
	case !l.RoomWithout(c, node, leaving):
		return false
	case l.Bystanders(c, leaving):
		return l.Broken(c.Rules, node) == nil
	case l.staysRepelled(c, node, leaving):
		return false
	case !c.Stateful() && l.Nominees == nil && !slices.ContainsFunc(leaving, func(o Occupant) bool { return o.Node != node }):
		return l.holdWithout(c.Rules, node, leaving)
	}
	return l.Probe(func() bool {
		l.Remove(leaving, c)
		return l.Fits(c, node)
	})
}

// holdWithout reports whether the rules that do not repel would hold on a node once some of its own pods had left.
func (l *Ledger) holdWithout(rules []problem.Rule, node int32, leaving []Occupant) bool {
	lost := func(counter int32) (pods int32) {
		for _, o := range leaving {
			if slices.Contains(o.Adds, counter) && l.Counters[counter].DomainOf(node) >= 0 {
				pods++
			}
		}
		return pods
	}
	remains := func(counter int32) bool { return l.tallies[counter].Sum > lost(counter) }
	for i := range rules {
		r := &rules[i]
		if r.Kind == problem.Apart {
			continue
		}
		tally, domain := &l.tallies[r.Counter], r.Domain[node]
		count, least := tally.Get(domain)-lost(r.Counter), tally.Min
		if r.FromZero {
			least = 0
		}
		switch {
		case domain < 0:
			return false
		case r.Kind == problem.Even && count-min(least, count) > r.Slack:
			return false
		case r.Kind == problem.Near && count == 0 && (len(r.Founding) == 0 || slices.ContainsFunc(r.Founding, remains)):
			return false
		}
	}
	return true
}

// staysRepelled reports whether more pods repel the class from a node than are leaving, which saves a trial.
func (l *Ledger) staysRepelled(c *problem.Class, node int32, leaving []Occupant) bool {
	for i := range c.Rules {
		r := &c.Rules[i]
		if r.Kind != problem.Apart {
			continue
		}
		left := l.Count(r.Net, r.Domain[node])
		for j := 0; j < len(leaving) && left > 0; j++ {
			if r.Counts(leaving[j].Adds) {
				left--
			}
		}
		if left > 0 {
			return true
		}
	}
	return false
}

// Spare shrinks a set of occupants without which the class fits the node, until each of them has
// to leave. It spares them in order, but for the first few, which leave anyway. It rewrites the list.
func (l *Ledger) Spare(c *problem.Class, node int32, leaving []Occupant, anyway int) []Occupant {
	for i := anyway; i < len(leaving); {
		spared := leaving[i]
		leaving = slices.Delete(leaving, i, i+1)
		if !l.FitsWithout(c, node, leaving) {
			leaving = slices.Insert(leaving, i, spared)
			i++
		}
	}
	return leaving
}

// eviction is the class that a running pod leaves for, and a number that is above those of all earlier evictions.
type eviction struct {
	heir   *problem.Class
	number int
}

// Evictions returns the number of the last eviction.
func (l *Ledger) Evictions() int { return l.evictions }

// Lasting returns the number up to which no eviction has been taken back since the last call. It has one caller at a time.
func (l *Ledger) Lasting() (number int) {
	number, l.lasting = l.lasting, math.MaxInt
	return number
}
