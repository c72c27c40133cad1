package labels

import (
	"iter"
	"math/bits"
	"slices"
)

// Bitset is a set of positions in an [Index]. Methods that take a second set
// expect one of the same length.
type Bitset []uint64

// NewBitset returns an empty set with room for positions 0 to n-1.
func NewBitset(n int) Bitset { return make(Bitset, (n+63)/64) }

// FullBitset returns the set of positions 0 to n-1.
func FullBitset(n int) Bitset {
	b := NewBitset(n)
	for i := range b {
		b[i] = ^uint64(0)
	}
	if n%64 != 0 {
		b[len(b)-1] = 1<<(n%64) - 1
	}
	return b
}

// Has reports whether i is in the set.
func (b Bitset) Has(i int) bool { return b[i>>6]&(1<<(i&63)) != 0 }

// Add puts i in the set.
func (b Bitset) Add(i int) { b[i>>6] |= 1 << (i & 63) }

// Remove takes i out of the set.
func (b Bitset) Remove(i int) { b[i>>6] &^= 1 << (i & 63) }

// Clone returns a copy.
func (b Bitset) Clone() Bitset { return slices.Clone(b) }

// And keeps only the positions that are also in c.
func (b Bitset) And(c Bitset) {
	for i := range b {
		b[i] &= c[i]
	}
}

// AndNot drops the positions that are in c.
func (b Bitset) AndNot(c Bitset) {
	for i := range b {
		b[i] &^= c[i]
	}
}

// Or adds the positions that are in c.
func (b Bitset) Or(c Bitset) {
	for i := range b {
		b[i] |= c[i]
	}
}

// Count returns the number of positions in the set.
func (b Bitset) Count() int {
	n := 0
	for _, w := range b {
		n += bits.OnesCount64(w)
	}
	return n
}

// All yields the positions in ascending order.
func (b Bitset) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, w := range b {
			for ; w != 0; w &= w - 1 {
				if !yield(i<<6 + bits.TrailingZeros64(w)) {
					return
				}
			}
		}
	}
}
