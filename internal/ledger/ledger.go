// Package ledger is the exact state of one plan in the making. It says whether a
// class fits a node, and applies and undoes placements. Nothing enters a plan
// except through it.
//
// The placed pods of a class are always its first ones.
package ledger

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/volume"
	"github.com/flowsched/flowsched/labels"
)

// Stage is the part of the scheduler that admitted a pod.
type Stage uint8

// The stages.
const (
	Flow Stage = iota
	Greedy
	Gang
	Repair
	Preemption
	Stages // their number
)

// Seat is where and when a placed pod binds.
type Seat struct {
	Node  int32
	Stage Stage
	turn  int64
}

// Ledger is not safe for concurrent use, queries included.
type Ledger struct {
	*problem.Problem

	width    int
	free     []int64
	spans    []Span // by block and resource
	spanned  []bool // by block: its spans are up to date
	tallies  []problem.Tally
	owned    []bool          // by counter: the tally is no longer the problem's
	occupied []labels.Bitset // by counter, for those that a shortlist has read
	book     *volume.Book

	placed, floor []int32   // by class
	seats         []Seat    // by rank
	on            [][]int32 // the ranks on each node that has had any, after an empty list
	onIndex       []int32   // by node
	bindings      map[int32][]volume.Binding
	turn          int64
	latest        int32
	evictions     evictions

	journal []entry
	trials  int

	changed   []int32
	isChanged []bool
}

// entry is one step to undo: a pod put in a seat or lifted from it.
type entry struct {
	rank int32
	seat Seat
	put  bool
}

// New returns a ledger with nothing placed.
func New(p *problem.Problem) *Ledger {
	l := &Ledger{
		Problem: p, width: len(p.Resources), free: p.CopyFree(), spanned: make([]bool, (len(p.Nodes)+blockNodes-1)/blockNodes),
		book:    p.Volumes.NewBook(),
		tallies: make([]problem.Tally, len(p.Counters)), owned: make([]bool, len(p.Counters)),
		placed: make([]int32, len(p.Classes)), floor: make([]int32, len(p.Classes)),
		seats: make([]Seat, len(p.Pods)), on: make([][]int32, 1), onIndex: p.NumberPerNode(),
		bindings: map[int32][]volume.Binding{}, isChanged: make([]bool, len(p.Nodes)),
	}
	for i, c := range p.Counters {
		l.tallies[i] = c.Start
	}
	return l
}

// Room returns what is free on a node, by resource. The caller must not change it.
func (l *Ledger) Room(node int32) []int64 {
	return l.free[int(node)*l.width:][:l.width]
}

// Tally returns the present counts of a counter. The caller must not change them.
func (l *Ledger) Tally(counter int32) *problem.Tally { return &l.tallies[counter] }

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

// Seat returns the seat of a placed pod.
func (l *Ledger) Seat(rank int32) Seat { return l.seats[rank] }

// Bindings returns how a placed pod's unbound claims were settled.
func (l *Ledger) Bindings(rank int32) []volume.Binding { return l.bindings[rank] }

// On returns the pods placed on a node. The next change to the node rewrites it.
func (l *Ledger) On(node int32) []int32 { return l.on[l.onIndex[node]] }

// Latest returns a rank that no placed pod is due after.
func (l *Ledger) Latest() int32 { return l.latest }

// Pin keeps the pods of the class that are placed now from being dropped.
func (l *Ledger) Pin(c *problem.Class) { l.floor[c.ID] = l.placed[c.ID] }

// Droppable reports whether a placed pod may be taken out of the plan.
func (l *Ledger) Droppable(rank int32) bool {
	pod := &l.Pods[rank]
	return pod.Class.Mobility == problem.Anywhere && pod.Index >= l.floor[pod.Class.ID]
}

// Place binds the next pod of the class, after all others, to a node where it fits.
func (l *Ledger) Place(c *problem.Class, node int32, stage Stage) {
	l.put(l.Next(c), l.lastSeat(node, stage))
}

func (l *Ledger) lastSeat(node int32, stage Stage) Seat {
	l.turn++
	return Seat{node, stage, l.turn}
}

// Pop takes the last placed pod of the class out of the plan, and returns its seat.
// The caller answers for no other placement resting on it.
func (l *Ledger) Pop(c *problem.Class) Seat { return l.lift(c.Pods[l.placed[c.ID]-1]) }

// Drop empties the seats of droppable pods. It is the last placed pods of their
// classes that end up pending: the others take over their seats.
func (l *Ledger) Drop(ranks []int32) {
	ranks = slices.Clone(ranks)
	slices.SortFunc(ranks, func(a, b int32) int { return cmp.Compare(l.Pods[b].Index, l.Pods[a].Index) })
	for _, rank := range ranks {
		c := l.Pods[rank].Class
		last := c.Pods[l.placed[c.ID]-1]
		if l.lift(rank); last != rank {
			l.put(rank, l.lift(last))
		}
	}
}

// Move takes a placed pod to another node if it fits there. The caller answers for
// the pod's mobility.
func (l *Ledger) Move(rank, to int32) bool {
	mark := l.Begin()
	return l.End(mark, l.reseat(rank, l.lift(rank), to))
}

// Swap exchanges the nodes of two placed pods if both then fit, as for Move.
func (l *Ledger) Swap(a, b int32) bool {
	mark := l.Begin()
	seatA, seatB := l.lift(a), l.lift(b)
	return l.End(mark, l.reseat(a, seatA, seatB.Node) && l.reseat(b, seatB, seatA.Node))
}

func (l *Ledger) reseat(rank int32, seat Seat, to int32) bool {
	c := l.Pods[rank].Class
	if c.Mobility == problem.Anywhere {
		if !l.Fits(c, to) {
			return false
		}
		l.put(rank, l.lastSeat(to, seat.Stage))
		return true
	}
	// The pod keeps its turn and its domains, so the rules that depend on the order
	// see what they saw. The others hold in any order if they hold at the end,
	// except where room is reserved.
	if l.Reserved != nil && len(l.Reserved[to]) > 0 || !l.Vacant(c, to) || l.VolumeObjection(c, to) != "" {
		return false
	}
	seat.Node = to
	l.put(rank, seat)
	return true
}

// Begin starts a trial. Trials nest.
func (l *Ledger) Begin() (mark int) {
	l.trials++
	return len(l.journal)
}

// End ends a trial, undoing its placements and moves unless keep is set. It returns keep.
func (l *Ledger) End(mark int, keep bool) bool {
	open := l.trials - 1
	if l.trials = 0; !keep {
		for _, e := range slices.Backward(l.journal[mark:]) {
			if e.put {
				l.lift(e.rank)
			} else {
				l.put(e.rank, e.seat)
			}
		}
		l.journal = l.journal[:mark]
	}
	if l.trials = open; open == 0 {
		l.journal = l.journal[:0]
	}
	return keep
}

func (l *Ledger) put(rank int32, seat Seat) {
	c := l.Pods[rank].Class
	if l.onIndex[seat.Node] == 0 {
		l.onIndex[seat.Node], l.on = int32(len(l.on)), append(l.on, make([]int32, 0, 4))
	}
	on := &l.on[l.onIndex[seat.Node]]
	l.seats[rank], *on = seat, append(*on, rank)
	l.charge(c, seat.Node, 1)
	l.latest = max(l.latest, l.Pods[rank].Due)
	if c.Need != nil {
		l.bindings[rank] = l.book.Add(c.Need, seat.Node)
	}
	if l.trials > 0 {
		l.journal = append(l.journal, entry{rank, seat, true})
	}
}

func (l *Ledger) lift(rank int32) Seat {
	c, seat := l.Pods[rank].Class, l.seats[rank]
	on := l.On(seat.Node)
	i := len(on) - 1 // it is mostly the latest
	for on[i] != rank {
		i--
	}
	on[i], l.on[l.onIndex[seat.Node]] = on[len(on)-1], on[:len(on)-1]
	l.charge(c, seat.Node, -1)
	if c.Need != nil {
		l.book.Remove(c.Need, seat.Node)
	}
	if l.trials > 0 {
		l.journal = append(l.journal, entry{rank, seat, false})
	}
	return seat
}

func (l *Ledger) charge(c *problem.Class, node, pods int32) {
	room := l.Room(node)
	for _, ask := range c.Asks {
		room[ask.Resource] -= int64(pods) * ask.Amount
	}
	l.placed[c.ID] += pods
	l.count(c.Adds, node, pods)
	l.touch(node)
}

func (l *Ledger) count(counters []int32, node, pods int32) {
	for _, id := range counters {
		if domain := l.Counters[id].DomainOf(node); domain >= 0 {
			if !l.owned[id] {
				l.tallies[id], l.owned[id] = l.tallies[id].Clone(), true
			}
			if l.tallies[id].Add(domain, pods); l.occupied != nil {
				l.noteOccupied(id, node, domain)
			}
		}
	}
}

func (l *Ledger) touch(node int32) {
	if l.spanned[node/blockNodes] = false; !l.isChanged[node] {
		l.isChanged[node], l.changed = true, append(l.changed, node)
	}
}

// Changed returns the nodes whose room has changed since the last call. The next
// change rewrites it.
func (l *Ledger) Changed() []int32 {
	nodes := l.changed
	for _, node := range nodes {
		l.isChanged[node] = false
	}
	l.changed = l.changed[:0]
	return nodes
}

// Order returns the placed pods in binding order.
func (l *Ledger) Order() []int32 {
	type turn struct {
		at   int64
		rank int32
	}
	var turns []turn
	for _, c := range l.Classes {
		for _, rank := range c.Pods[:l.placed[c.ID]] {
			turns = append(turns, turn{l.seats[rank].turn, rank})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(a.at, b.at) })
	order := make([]int32, len(turns))
	for i, t := range turns {
		order[i] = t.rank
	}
	return order
}

// Replay lifts the pods, given in binding order, and binds them again one by one after
// all the evictions. It returns the first that does not fit, or -1, and leaves the
// ledger as it was.
func (l *Ledger) Replay(order []int32) (misfit int32) {
	trials := l.trials
	l.trials, misfit = 0, -1
	for _, rank := range slices.Backward(order) {
		l.lift(rank)
	}
	for _, rank := range order {
		if misfit < 0 && !l.Fits(l.Pods[rank].Class, l.seats[rank].Node) {
			misfit = rank
		}
		l.put(rank, l.seats[rank])
	}
	l.trials = trials
	return misfit
}

// Credit sets the stages that admitted the first pods of the class.
func (l *Ledger) Credit(c *problem.Class, stages []Stage) {
	for i, stage := range stages {
		l.seats[c.Pods[i]].Stage = stage
	}
}
