// Package sieve finds the nodes that have room for a request without visiting the others.
//
// In a full cluster nearly every node lacks one resource or another, so the most that a
// range of nodes has free rules out little. A sieve keeps, for a few amounts of each
// resource, the set of nodes that have that much, and intersects them a word at a time.
package sieve

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// maxGrades is how many amounts of one resource a sieve tells apart.
const maxGrades = 64

// Grades lists, by resource and in ascending order, the amounts to keep sets for.
type Grades [][]int64

// GradesFor picks grades evenly from what the classes ask of so many resources.
func GradesFor(classes []*problem.Class, resources int) Grades {
	grades := make(Grades, resources)
	for _, c := range classes {
		for _, ask := range c.Asks {
			grades[ask.Resource] = append(grades[ask.Resource], ask.Amount)
		}
	}
	for r, asked := range grades {
		slices.Sort(asked)
		if grades[r] = slices.Compact(asked); len(grades[r]) > maxGrades {
			for i := range maxGrades {
				grades[r][i] = grades[r][i*len(grades[r])/maxGrades]
			}
			grades[r] = grades[r][:maxGrades]
		}
	}
	return grades
}

// reached returns how many grades of a resource an amount reaches.
func (g Grades) reached(resource int, amount int64) int {
	i, equal := slices.BinarySearch(g[resource], amount)
	if equal {
		i++
	}
	return i
}

// Sieve holds the room of some nodes, which the caller numbers from zero.
type Sieve struct {
	grades Grades
	rooms  []int64           // by node and resource
	having [][]labels.Bitset // by resource and grade
}

// New returns a sieve whose nodes all have unlimited room.
func New(nodes int, grades Grades) *Sieve {
	s := &Sieve{grades, slices.Repeat([]int64{math.MaxInt64}, nodes*len(grades)), make([][]labels.Bitset, len(grades))}
	for r := range grades {
		for range grades[r] {
			s.having[r] = append(s.having[r], labels.FullBitset(nodes))
		}
	}
	return s
}

func (s *Sieve) room(node int) []int64 { return s.rooms[node*len(s.grades):][:len(s.grades)] }

// Set records a node's room, by resource.
func (s *Sieve) Set(node int, room []int64) {
	held := s.room(node)
	for r, amount := range room {
		if amount == held[r] {
			continue
		}
		was, is := s.grades.reached(r, held[r]), s.grades.reached(r, amount)
		for _, set := range s.having[r][min(was, is):max(was, is)] {
			set[node/64] ^= 1 << (node % 64)
		}
		held[r] = amount
	}
}

// Query is a request prepared for one sieve. The zero value is ready for [Query.Ask].
type Query struct {
	sieve *Sieve
	asks  []problem.Ask
	sets  []labels.Bitset
}

// Ask makes the query look for room for the asks.
func (q *Query) Ask(s *Sieve, asks []problem.Ask) {
	q.sieve, q.asks, q.sets = s, asks, q.sets[:0]
	for _, ask := range asks {
		if reached := s.grades.reached(ask.Resource, ask.Amount); reached > 0 {
			q.sets = append(q.sets, s.having[ask.Resource][reached-1])
		}
	}
}

// Within confines the query to a set of nodes, until the next Ask.
func (q *Query) Within(nodes labels.Bitset) { q.sets = append(q.sets, nodes) }

// Around yields the nodes from lo to hi-1 that have the room. It starts at a node among
// them, or at hi, and wraps around. The room of a node may be set once it is yielded.
func (q *Query) Around(lo, hi, start int) iter.Seq[int] {
	return func(yield func(int) bool) { _ = q.between(start, hi, yield) && q.between(lo, start, yield) }
}

func (q *Query) between(lo, hi int, yield func(int) bool) bool {
	for ; lo < hi; lo = lo&^63 + 64 {
		word := ^uint64(0) << (lo % 64)
		for _, set := range q.sets {
			word &= set[lo/64]
		}
		for ; word != 0; word &= word - 1 {
			node := lo&^63 + bits.TrailingZeros64(word)
			if node >= hi {
				break
			}
			if q.holds(node) && !yield(node) {
				return false
			}
		}
	}
	return true
}

func (q *Query) holds(node int) bool {
	room := q.sieve.room(node)
	for _, ask := range q.asks {
		if room[ask.Resource] < ask.Amount {
			return false
		}
	}
	return true
}
