// Package room finds the nodes that have room for a request without visiting the others.
//
// In a full cluster nearly every node lacks one resource or another, so the most that a
// range of nodes has free rules out little. A sieve keeps, for a few amounts of each
// resource, the set of nodes that have that much, and intersects them a word at a time.
package room

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// maxGrades is how many amounts of one resource a sieve tells apart. More make each change
// dearer, and fewer let more nodes through. See BenchmarkAwkward/all_different_and_too_many.
const maxGrades = 64

// grades lists, by resource and in ascending order, the amounts to keep sets for.
type grades [][]int64

// gradesFor picks grades evenly from what the classes ask of so many resources.
func gradesFor(classes []*problem.Class, resources int) grades {
	g := make(grades, resources)
	for r := range g {
		g[r] = make([]int64, 0, len(classes)+1)
	}
	for _, c := range classes {
		for _, ask := range c.Asks {
			g[ask.Resource] = append(g[ask.Resource], ask.Amount)
		}
	}
	for r, asked := range g {
		asked = append(asked, 1) // so that the nodes with none at all stand apart
		slices.Sort(asked)
		g[r] = slices.Compact(asked)
		if len(g[r]) > maxGrades {
			for i := range maxGrades {
				g[r][i] = g[r][i*len(g[r])/maxGrades]
			}
			g[r] = g[r][:maxGrades]
		}
	}
	return g
}

// reached returns how many grades of a resource an amount reaches. It searches without a branch, which
// would be hard to predict.
func (g grades) reached(resource int, amount int64) (reached int) {
	amounts := g[resource]
	for left := len(amounts); left > 0; {
		half := (left + 1) / 2
		reached += half &^ int((amount-amounts[reached+half-1])>>63)
		left -= half
	}
	return reached
}

// Sieve indexes an array of amounts by node and resource. Until it is graded, a query looks at every node.
type Sieve struct {
	rooms   []int64
	width   int
	grades  grades
	reached []uint8           // by node and resource
	having  [][]labels.Bitset // by resource and grade
}

// grade starts keeping the sets, or makes them afresh.
func (s *Sieve) grade(g grades) {
	nodes := len(s.rooms) / s.width
	if s.grades == nil {
		s.grades, s.reached, s.having = g, make([]uint8, len(s.rooms)), make([][]labels.Bitset, s.width)
		for r := range g {
			for range g[r] {
				s.having[r] = append(s.having[r], labels.NewBitset(nodes))
			}
		}
	}
	for first := 0; first < nodes; first += 64 {
		for r, sets := range s.having {
			var exactly [maxGrades + 1]uint64
			for node := first; node < min(first+64, nodes); node++ {
				reached := g.reached(r, s.rooms[node*s.width+r])
				s.reached[node*s.width+r] = uint8(reached)
				exactly[reached] |= 1 << (node % 64)
			}
			var having uint64
			for i, set := range slices.Backward(sets) {
				having |= exactly[i+1]
				set[first/64] = having
			}
		}
	}
}

func (s *Sieve) room(node int) []int64 { return s.rooms[node*s.width:][:s.width] }

// Set records a node's room.
func (s *Sieve) Set(node int32, room []int64) {
	copy(s.room(int(node)), room)
	s.refresh(node)
}

func (s *Sieve) refresh(node int32) {
	reached := s.reached[int(node)*s.width:]
	for r, amount := range s.room(int(node)) {
		was, is := int(reached[r]), s.grades.reached(r, amount)
		for _, set := range s.having[r][min(was, is):max(was, is)] {
			set[node/64] ^= 1 << (node % 64)
		}
		reached[r] = uint8(is)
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
	for i := 0; i < len(asks) && s.grades != nil; i++ {
		if reached := s.grades.reached(asks[i].Resource, asks[i].Amount); reached > 0 {
			q.sets = append(q.sets, s.having[asks[i].Resource][reached-1])
		}
	}
}

// Within makes the query skip the nodes outside a set, unless that is nil.
func (q *Query) Within(nodes labels.Bitset) {
	if nodes != nil {
		q.sets = append(q.sets, nodes)
	}
}

// Among yields those nodes of a set that have the room. It starts at some node, and wraps around.
// Between nodes, the query may be made stricter and the room of a yielded node may be set.
func (q *Query) Among(nodes labels.Bitset, start int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		_ = q.between(nodes, int(start), 64*len(nodes), yield) && q.between(nodes, 0, int(start), yield)
	}
}

func (q *Query) between(nodes labels.Bitset, lo, hi int, yield func(int32) bool) bool {
	for ; lo < hi; lo = lo&^63 + 64 {
		word := nodes[lo/64] &^ (1<<(lo%64) - 1)
		for i := 0; i < len(q.sets) && word != 0; i++ {
			word &= q.sets[i][lo/64]
		}
		for ; word != 0; word &= word - 1 {
			node := lo&^63 + bits.TrailingZeros64(word)
			if node >= hi {
				break
			}
			if q.holds(node) && !yield(int32(node)) {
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
