// Package ledger is the exact state of one plan in the making. It says whether a class fits a
// node, and nothing enters a plan except through it. Every change is an entry in one journal, so
// that any trial can undo any of them.
//
// The placed pods of a class are always its first ones.
package ledger

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// seat is where and when a placed pod binds, and what the rules with state give it there.
type seat struct {
	node   int32
	turn   int64
	grants *[]rule.Grant // by need; nil for a class without any
}

// Ledger is not safe for concurrent use, queries included.
type Ledger struct {
	*problem.Problem
	// Budgets is what the evictions leave of the disruption budgets. It is nil unless pods may
	// be evicted, and only the ledger charges it.
	Budgets *disruption.Account
	// Account is what the queues use. It is nil where there are none, and may be unless pods may be
	// evicted. The ledger tells it of evictions, and not of placements.
	Account *queue.Account
	// Wary is set while placed pods may still be moved. No pod then fits by leaning on another: see [rule.LeaningState].
	Wary bool

	width    int
	free     []int64 // by node and resource
	tallies  []problem.Tally
	owned    []bool            // by counter: the tally is no longer the problem's
	occupied []labels.Bitset   // by counter, for those that a shortlist has read
	covering map[int32][]int32 // by node: see fewOn
	listed   labels.Bitset     // scratch, for a shortlist
	states   []rule.State      // by rule

	placed, pinned []int32   // by class
	seats          []seat    // by rank
	on             [][]int32 // the ranks on each node that has had any, after an empty list
	onIndex        []int32   // by node
	unlisted       []int32   // room for the next of those lists
	total          int
	turn           int64
	latest         int32
	fallback       int // which of their fallbacks needs are met by, counting from one

	running            map[*cluster.Pod]*problem.Footprint // made on first use
	evicted            map[*cluster.Pod]eviction
	departures         []Digest  // by node, made on first use
	histories          []History // by counter, likewise
	evictions, lasting int       // see their methods

	journal []entry
	trials  int // that are open
	changes changes
}

// New returns a ledger with nothing placed.
func New(p *problem.Problem) *Ledger {
	l := &Ledger{
		Problem: p, width: len(p.Resources), states: make([]rule.State, len(p.Rules)),
		tallies: make([]problem.Tally, len(p.Counters)), owned: make([]bool, len(p.Counters)),
		placed: make([]int32, len(p.Classes)), pinned: make([]int32, len(p.Classes)),
		seats: make([]seat, len(p.Pods)), on: make([][]int32, 1, 1+min(len(p.Pods), len(p.Nodes))),
		journal: make([]entry, 0, min(len(p.Pods), len(p.Nodes))),
	}
	l.free, l.onIndex = p.Lend(l)
	for i, c := range p.Counters {
		l.tallies[i] = c.Start
	}
	for i, r := range p.Rules {
		if r != nil {
			l.states[i] = r.NewState()
		}
	}
	if p.Running != nil {
		l.Budgets, l.Account = p.Running.Budgets.NewAccount(), p.Queue.NewAccount()
	}
	return l
}

// Rooms returns what is free, by node and resource. The caller must not change it.
func (l *Ledger) Rooms() []int64 { return l.free }

// Room returns the part of that for one node.
func (l *Ledger) Room(node int32) []int64 { return l.free[int(node)*l.width:][:l.width] }

// Tally returns the present counts of a counter. The caller must not change them.
func (l *Ledger) Tally(counter int32) *problem.Tally { return &l.tallies[counter] }

// Size returns how many pods are placed.
func (l *Ledger) Size() int { return l.total }

// Placed returns how many pods of the class are placed.
func (l *Ledger) Placed(c *problem.Class) int32 { return l.placed[c.ID] }

// Left returns how many pods of the class are not.
func (l *Ledger) Left(c *problem.Class) int32 { return int32(len(c.Pods)) - l.placed[c.ID] }

// Next returns the first pod of the class that is not placed. There must be one.
func (l *Ledger) Next(c *problem.Class) int32 { return c.Pods[l.placed[c.ID]] }

// IsPlaced reports whether a pod has a seat.
func (l *Ledger) IsPlaced(rank int32) bool {
	pod := &l.Pods[rank]
	return pod.Hold == nil && pod.Index < l.placed[pod.Class.ID]
}

// Node returns the node of a placed pod.
func (l *Ledger) Node(rank int32) int32 { return l.seats[rank].node }

// Bindings returns what the rules with state give a pod of the class that has a seat.
func (l *Ledger) Bindings(pod *cluster.Pod, rank int32) model.Bindings {
	if pod.Rules == 0 {
		return model.Bindings{}
	}
	var bindings model.Bindings
	for i := range pod.Rules.All() {
		var grant rule.Grant
		if at := slices.IndexFunc(l.Pods[rank].Class.Needs, func(n problem.Need) bool { return n.Rule == i }); at >= 0 {
			grant = (*l.seats[rank].grants)[at]
		}
		l.Rules[i].Describe(pod.Object, grant, &bindings)
	}
	return bindings
}

// On returns the pods placed on a node. The next change to the node rewrites it.
func (l *Ledger) On(node int32) []int32 { return l.on[l.onIndex[node]] }

// Latest returns a rank that no placed pod is due after.
func (l *Ledger) Latest() int32 { return l.latest }

// Pin keeps the pods of the class that are placed now from being dropped. It is not for trials.
func (l *Ledger) Pin(c *problem.Class) { l.pinned[c.ID] = l.placed[c.ID] }

// Droppable reports whether a placed pod may be taken out of the plan.
func (l *Ledger) Droppable(rank int32) bool {
	pod := &l.Pods[rank]
	return pod.Class.Mobility == problem.Anywhere && pod.Index >= l.pinned[pod.Class.ID]
}

// Place binds the next pod of the class, after all others, to a node where it fits.
func (l *Ledger) Place(c *problem.Class, node int32) { l.put(l.Next(c), l.lastSeat(c, node)) }

func (l *Ledger) lastSeat(c *problem.Class, node int32) seat {
	l.turn++
	s := seat{node: node, turn: l.turn}
	if c.Stateful() {
		s.grants = new(make([]rule.Grant, len(c.Needs)))
		for i, need := range c.Needs {
			if fallbacks := need.Traits().Fallbacks; l.fallback > 0 && len(fallbacks) > 0 {
				need.Need = fallbacks[min(l.fallback, len(fallbacks))-1]
			}
			(*s.grants)[i] = l.states[need.Rule].Choose(need.Need, node)
		}
	}
	return s
}

// FallingBack runs some work in which the pods that are placed make do with the n-th fallbacks of
// their needs, or their last, and returns what that returns.
func (l *Ledger) FallingBack(n int, work func() bool) bool {
	defer func(before int) { l.fallback = before }(l.fallback)
	l.fallback = n
	return work()
}

// Adopt is Place with the grants that a plan's bindings for any pod of a class stand for. It reports whether
// the pod fits so. The seat is that of the next of the class.
func (l *Ledger) Adopt(pod *problem.Pod, node int32, bindings *model.Bindings) bool {
	c := pod.Class
	if !l.fitsButForNeeds(c, node) {
		return false
	}
	l.turn++
	rank, s := l.Next(c), seat{node: node, turn: l.turn}
	if c.Stateful() {
		s.grants = new(make([]rule.Grant, len(c.Needs)))
		for i, need := range c.Needs {
			(*s.grants)[i] = l.states[need.Rule].Adopt(need.Need, node, pod.Object, bindings)
		}
		if slices.Contains(*s.grants, nil) {
			return false
		}
	}
	l.put(rank, s)
	return true
}

// Lift takes all the pods of a class out of the plan. The caller answers for no other
// placement resting on them.
func (l *Ledger) Lift(c *problem.Class) {
	for _, rank := range slices.Backward(c.Pods[:l.placed[c.ID]]) {
		l.lift(rank)
	}
}

// Move takes a placed pod to another node if it fits there. The caller answers for
// the pod's mobility.
func (l *Ledger) Move(rank, to int32) bool {
	return l.Try(func() bool { return l.reseat(rank, l.lift(rank), to) })
}

// Swap exchanges the nodes of two placed pods if both then fit, as for Move.
func (l *Ledger) Swap(a, b int32) bool {
	return l.Try(func() bool {
		seatA, seatB := l.lift(a), l.lift(b)
		return l.reseat(a, seatA, seatB.node) && l.reseat(b, seatB, seatA.node)
	})
}

func (l *Ledger) reseat(rank int32, old seat, to int32) bool {
	c := l.Pods[rank].Class
	if c.Mobility == problem.Anywhere {
		if !l.Fits(c, to) {
			return false
		}
		l.put(rank, l.lastSeat(c, to))
		return true
	}
	// The pod keeps its turn and its domains, so the rules that depend on the order
	// see what they saw. The others hold in any order if they hold at the end,
	// except where room is kept for a nominee.
	if len(l.NomineesOn(to)) > 0 || !l.Vacant(c, to) || !l.needsMet(c, to) {
		return false
	}
	s := l.lastSeat(c, to)
	s.turn = old.turn
	l.put(rank, s)
	return true
}

// Order returns the placed pods in binding order.
func (l *Ledger) Order() []int32 {
	turns := make([]model.Keyed[int32], 0, l.total)
	for _, c := range l.Classes {
		for _, rank := range c.Pods[:l.placed[c.ID]] {
			turns = append(turns, model.Keyed[int32]{Key: uint64(l.seats[rank].turn), Item: rank})
		}
	}
	order := make([]int32, len(turns))
	for i, turn := range model.SortByKey(turns) {
		order[i] = turn.Item
	}
	return order
}

// Save returns a function that brings back the present placements, if no pod has been evicted
// since. For work that changes most of them, that costs less than a trial.
func (l *Ledger) Save() (restore func()) {
	order, seats := l.Order(), slices.Clone(l.seats)
	return func() {
		for _, rank := range slices.Backward(l.Order()) {
			l.lift(rank)
		}
		for _, rank := range order {
			l.put(rank, seats[rank])
		}
	}
}
