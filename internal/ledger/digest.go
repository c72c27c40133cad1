package ledger

import "github.com/flowsched/flowsched/internal/problem"

// Digest stands for a set of evictions, or of placements, so that what is learned of it outlives a trial. It is equal at two times
// only if the same ones stand at both: as many, and since each new one has a higher number, none in place of another.
type Digest struct{ count, numbers int64 }

func (d *Digest) add(number int64, sign int8) {
	d.count, d.numbers = d.count+int64(sign), d.numbers+int64(sign)*number
}

// Departures returns that of the evictions from a node. It is zero if there are none.
func (l *Ledger) Departures(node int32) Digest {
	if l.departures == nil {
		return Digest{}
	}
	return l.departures[node]
}

// History stands for the changes to what a counter counts, and to the pods whose rules read it.
type History struct{ evictions, placements Digest }

// History returns that of a counter. It is kept from the first call on.
func (l *Ledger) History(counter int32) History {
	if l.histories == nil {
		l.histories = make([]History, len(l.Counters))
	}
	return l.histories[counter]
}

// digestEviction counts an eviction or, with a sign of -1, takes it back.
func (l *Ledger) digestEviction(e *entry, sign int8) {
	if e.node < 0 {
		return
	}
	if l.departures == nil {
		l.departures = make([]Digest, len(l.Nodes))
	}
	number := int64(l.evicted[e.running].number)
	l.departures[e.node].add(number, sign)
	if l.histories != nil {
		for _, id := range l.running[e.running].Adds {
			l.histories[id].evictions.add(number, sign)
		}
	}
}

func (l *Ledger) digestPlacement(c *problem.Class, turn int64, sign int8) {
	for _, id := range c.Adds {
		l.histories[id].placements.add(turn, sign)
	}
	for i := range c.Rules {
		l.histories[c.Rules[i].Counter].placements.add(turn, sign)
	}
}
