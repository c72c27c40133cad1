package ledger

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

// entry is one change: a pod comes to a node, or with a sign of -1 leaves it. The same entry
// with the opposite sign undoes it. Moving any pod is two entries.
type entry struct {
	kind entryKind
	sign int8
	rank int32 // of a pending pod
	seat
	running *cluster.Pod
	class   *problem.Class // the nominee, or the class that a running pod leaves for
}

type entryKind uint8

const (
	pendingPod entryKind = iota
	runningPod
	nominatedPod
)

// Try keeps the changes that a trial makes only if it returns true, and returns that. Trials nest.
func (l *Ledger) Try(trial func() bool) bool {
	mark := l.Mark()
	l.trials++
	keep := trial()
	l.trials--
	if !keep {
		for i := len(l.journal) - 1; i >= mark; i-- {
			l.apply(&l.journal[i], -l.journal[i].sign)
		}
	}
	if !keep || l.trials == 0 {
		l.journal = l.journal[:mark]
	}
	return keep
}

// Probe undoes the changes that a trial makes, whatever it returns, and returns that.
func (l *Ledger) Probe(trial func() bool) (result bool) {
	l.Try(func() bool {
		result = trial()
		return false
	})
	return result
}

// Mark returns the present position in the journal. It is good until the trial around it ends.
func (l *Ledger) Mark() int { return len(l.journal) }

func (l *Ledger) write(e entry) {
	l.apply(&e, e.sign)
	if l.trials > 0 {
		l.journal = append(l.journal, e)
	}
}

func (l *Ledger) put(rank int32, s seat) { l.write(entry{sign: 1, rank: rank, seat: s}) }

func (l *Ledger) lift(rank int32) seat {
	l.write(entry{sign: -1, rank: rank, seat: l.seats[rank]})
	return l.seats[rank]
}

// apply is the one place where a ledger changes.
func (l *Ledger) apply(e *entry, sign int8) {
	switch e.kind {
	case pendingPod:
		c := l.Pods[e.rank].Class
		l.list(e.rank, e.seat, sign)
		l.placed[c.ID], l.total = l.placed[c.ID]+int32(sign), l.total+int(sign)
		l.charge(&c.Footprint, e.node, sign)
		if l.histories != nil {
			l.digestPlacement(c, e.turn, sign)
		}
		for i, need := range c.Needs {
			l.states[need.Rule].Apply((*e.grants)[i], e.node, int(sign))
			l.recount(need.Rule, e.node)
		}
	case runningPod:
		if sign < 0 {
			l.evictions++
			l.evicted[e.running] = eviction{e.class, l.evictions}
			l.digestEviction(e, 1)
		} else {
			l.digestEviction(e, -1)
			l.lasting = min(l.lasting, l.evicted[e.running].number-1)
			delete(l.evicted, e.running)
		}
		if l.Budgets != nil {
			l.Budgets.Charge(e.running.Object, -int32(sign))
		}
		if l.Account != nil {
			l.Account.Reside(e.running, int(sign))
		}
		l.reside(e.running, e.node, sign)
	case nominatedPod:
		l.count(e.class.Adds, e.node, sign)
		l.count(e.class.WhileNominated, e.node, sign)
		for i := range e.class.First.Rules.All() {
			l.states[i].Nominate(e.class.First.Object, e.node, int(sign))
		}
	}
}

// reside takes a running pod off its node, or puts it back. If that node is gone, the pod
// may still hold what only one of the others can reach.
func (l *Ledger) reside(pod *cluster.Pod, node int32, sign int8) {
	if node >= 0 {
		l.charge(l.running[pod], node, sign)
	}
	for i := range pod.Rules.All() {
		if l.states[i] == nil {
			continue
		}
		l.states[i].Reside(pod.Object, node, int(sign))
		if node >= 0 {
			l.recount(i, node)
		} else if slices.ContainsFunc(l.Counts, func(c problem.Count) bool { return c.Rule == i }) {
			for other := range int32(len(l.Nodes)) {
				l.recount(i, other)
				l.Touch(other)
			}
		}
	}
}

// list enters a pending pod in its node's list, or takes it out.
func (l *Ledger) list(rank int32, s seat, sign int8) {
	if l.onIndex[s.node] == 0 {
		size := max(4, 3*len(l.Pods)/(2*len(l.Nodes)))
		if len(l.unlisted) == 0 {
			l.unlisted = make([]int32, size*min(len(l.on), 256))
		}
		l.onIndex[s.node], l.on, l.unlisted = int32(len(l.on)), append(l.on, l.unlisted[:0:size]), l.unlisted[size:]
	}
	on := &l.on[l.onIndex[s.node]]
	if sign > 0 {
		l.seats[rank], *on, l.latest = s, append(*on, rank), max(l.latest, l.Pods[rank].Due)
		return
	}
	last := len(*on) - 1
	i := last // it is mostly the latest
	for (*on)[i] != rank {
		i--
	}
	(*on)[i], *on = (*on)[last], (*on)[:last]
}

func (l *Ledger) charge(f *problem.Footprint, node int32, sign int8) {
	room := l.Room(node)
	for r, amount := range f.Request {
		room[r] -= int64(sign) * amount
	}
	l.count(f.Adds, node, sign)
	l.changes.note(node, len(l.Nodes))
}

// recount sets a node's room to what a rule says is left of its counts, which a footprint only estimates.
func (l *Ledger) recount(r int, node int32) {
	for i := range l.Counts {
		if c := &l.Counts[i]; c.Rule == r && c.Nodes.Has(int(node)) {
			l.Room(node)[c.Resource] = l.states[r].(rule.CountingState).Count(c.Index, node)
		}
	}
}

// changes lists the nodes whose room has changed, undone changes included, for the indexes that follow it.
type changes struct {
	nodes     []int32
	forgotten int // how many came before those
}

// note forgets the older half of a long list: reading all the nodes afresh is then no dearer.
func (c *changes) note(node int32, nodes int) {
	if len(c.nodes) > 2*nodes {
		c.nodes, c.forgotten = slices.Delete(c.nodes, 0, nodes), c.forgotten+nodes
	}
	c.nodes = append(c.nodes, node)
}

// Cursor is how far one reader has followed the changes. The zero value is at their start.
type Cursor int

// Changed calls refresh for each node whose room may have changed since the cursor, and advances it.
func (l *Ledger) Changed(cursor *Cursor, refresh func(node int32)) {
	c, previous := &l.changes, int32(-1)
	if int(*cursor) < c.forgotten {
		for node := range int32(len(l.Nodes)) {
			refresh(node)
		}
	} else {
		for _, node := range c.nodes[int(*cursor)-c.forgotten:] {
			if node != previous {
				refresh(node)
			}
			previous = node
		}
	}
	*cursor = l.Present()
}

// Touch has the readers of the changes look at a node again.
func (l *Ledger) Touch(node int32) { l.changes.note(node, len(l.Nodes)) }

// Present returns the cursor of a reader that is up to date.
func (l *Ledger) Present() Cursor { return Cursor(l.changes.forgotten + len(l.changes.nodes)) }

// Touched calls visit for each node whose room may ever have changed.
func (l *Ledger) Touched(visit func(node int32)) { l.Changed(new(Cursor), visit) }
