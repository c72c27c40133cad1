package flow

import (
	"math"
	"math/bits"
)

// wide is a signed 192-bit sum, least significant word first. No sum of MaxSize
// products of two int64 values overflows it.
type wide [3]uint64

func (w *wide) add(x int64) { w.addWords(uint64(x), uint64(x>>63)) }

func (w *wide) addProduct(x, y int64) {
	hi, lo := bits.Mul64(uint64(x), uint64(y))
	w.addWords(lo, hi-uint64(x>>63&y)-uint64(y>>63&x))
}

func (w *wide) addWords(lo, hi uint64) {
	var carry uint64
	w[0], carry = bits.Add64(w[0], lo, 0)
	w[1], carry = bits.Add64(w[1], hi, carry)
	w[2] += uint64(int64(hi)>>63) + carry
}

// int64 returns the sum and whether it fits.
func (w *wide) int64() (int64, bool) {
	sign := uint64(int64(w[0]) >> 63)
	return int64(w[0]), w[1] == sign && w[2] == sign
}

// magnitude returns |x|, or MaxInt64 where that does not fit.
func magnitude(x int64) int64 { return max(x, -max(x, -math.MaxInt64)) }

// addCapped returns min(x+y, MaxInt64) for x, y >= 0.
func addCapped(x, y int64) int64 { return int64(min(uint64(x)+uint64(y), math.MaxInt64)) }

// mulCapped returns min(x*y, MaxInt64) for x, y >= 0.
func mulCapped(x, y int64) int64 {
	hi, lo := bits.Mul64(uint64(x), uint64(y))
	if hi != 0 {
		return math.MaxInt64
	}
	return int64(min(lo, math.MaxInt64))
}

// share returns min(x*part/whole, MaxInt64) for operands >= 0, and MaxInt64 if whole is 0.
func share(x, part, whole int64) int64 {
	hi, lo := bits.Mul64(uint64(x), uint64(part))
	if hi >= uint64(whole) {
		return math.MaxInt64
	}
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return int64(min(quotient, math.MaxInt64))
}
