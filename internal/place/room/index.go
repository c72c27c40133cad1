package room

import (
	"math/bits"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// gradeAfter is how many passes over the nodes cost about as much as grading a sieve. With
// fewer, BenchmarkLive pays for one that it hardly uses.
const gradeAfter = 32

// Index is a ledger with a sieve that follows its free room.
type Index struct {
	*ledger.Ledger
	sieve    Sieve
	grades   grades // made on first use
	cursor   ledger.Cursor
	passes   int
	records  records
	refusals refusals
}

// New returns the index of a ledger.
func New(l *ledger.Ledger) *Index {
	return &Index{Ledger: l, sieve: Sieve{rooms: l.Rooms(), width: len(l.Resources)}}
}

func (x *Index) sharedGrades() grades {
	if x.grades == nil {
		x.grades = gradesFor(x.Classes, len(x.Resources))
	}
	return x.grades
}

// Scanned notes a pass over the nodes that a graded sieve would have made quicker.
func (x *Index) Scanned() { x.passes++ }

// Graded reports whether queries skip the nodes that have no room.
func (x *Index) Graded() bool { return x.passes >= gradeAfter }

// Sieve returns the sieve, up to date. It stays good for queries while pods are only placed.
func (x *Index) Sieve() *Sieve {
	if x.Graded() && x.sieve.grades == nil {
		x.sieve.grade(x.sharedGrades())
		x.cursor = x.Present()
	}
	if x.sieve.grades != nil {
		x.Changed(&x.cursor, x.sieve.refresh)
	}
	return &x.sieve
}

// Measure gives a sieve of the caller's own, which may be the zero value, the amounts that some work
// writes by node and resource over zeros.
func (x *Index) Measure(s *Sieve, write func(amounts []int64)) {
	if s.rooms == nil {
		s.rooms, s.width = make([]int64, len(x.Rooms())), len(x.Resources)
	}
	clear(s.rooms)
	write(s.rooms)
	s.grade(x.sharedGrades())
}

// Lacking sets into to those of the nodes that do not have an ask free.
func (x *Index) Lacking(ask problem.Ask, nodes, into labels.Bitset) {
	// Only the nodes between the grades on either side of the amount need a look.
	var mayHave, have labels.Bitset
	if s := x.Sieve(); s.grades != nil {
		sets := s.having[ask.Resource]
		if reached := s.grades.reached(ask.Resource, ask.Amount); reached > 0 {
			mayHave = sets[reached-1]
		}
		if below := s.grades.reached(ask.Resource, ask.Amount-1); below < len(sets) {
			have = sets[below]
		}
	}
	rooms, width := x.Rooms()[min(ask.Resource, len(x.Rooms())):], len(x.Resources)
	for i, doubt := range nodes {
		into[i] = 0
		if mayHave != nil {
			into[i], doubt = doubt&^mayHave[i], doubt&mayHave[i]
		}
		if have != nil {
			doubt &^= have[i]
		}
		for ; doubt != 0; doubt &= doubt - 1 {
			bit := bits.TrailingZeros64(doubt)
			into[i] |= uint64(rooms[(64*i+bit)*width]-ask.Amount) >> 63 << bit
		}
	}
}
