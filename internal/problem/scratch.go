package problem

import (
	"slices"
	"sync/atomic"
)

// Scratch is memory that one problem after another uses for its largest arrays. Allocating
// them afresh, and collecting them, would cost a small plan a third of its time. The zero
// value is ready to use. Using it again ends the life of the last problem and its ledgers.
type Scratch struct {
	amounts stock[int64] // by node and resource
	numbers stock[int32] // by node
}

// stock hands out zeroed arrays of one length, from memory of its own while that lasts.
type stock[T int32 | int64] struct {
	memory []T
	length int
	taken  atomic.Int32
}

func (s *stock[T]) reset(arrays, length int) {
	s.memory, s.length = slices.Grow(s.memory[:0], arrays*length)[:arrays*length], length
	s.taken.Store(0)
}

func (s *stock[T]) take() []T {
	end := int(s.taken.Add(1)) * s.length
	if end > len(s.memory) {
		return make([]T, s.length)
	}
	array := s.memory[end-s.length : end : end]
	clear(array)
	return array
}

// reset makes room for what a problem, its groups and one ledger need.
func (s *Scratch) reset(nodes, resources int) {
	s.amounts.reset(2, nodes*resources)
	s.numbers.reset(3, nodes)
}

// CopyFree returns a copy of Free.
func (p *Problem) CopyFree() []int64 { return append(p.scratch.amounts.take()[:0], p.Free...) }

// NumberPerNode returns a zero for each node.
func (p *Problem) NumberPerNode() []int32 { return p.scratch.numbers.take() }
