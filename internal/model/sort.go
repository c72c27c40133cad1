package model

import (
	"cmp"
	"slices"
)

// Keyed is an item with the number that it is sorted by.
type Keyed[T any] struct {
	Key  uint64
	Item T
}

// SortByKey returns the items in the order of their keys, and rewrites the list. A long one takes a
// pass for each byte in which the keys differ.
func SortByKey[T any](items []Keyed[T]) []Keyed[T] {
	const short = 256
	byKey := func(a, b Keyed[T]) int { return cmp.Compare(a.Key, b.Key) }
	if len(items) < short || slices.IsSortedFunc(items, byKey) {
		slices.SortFunc(items, byKey)
		return items
	}
	var differing uint64
	for i := range items {
		differing |= items[i].Key ^ items[0].Key
	}
	sorted := make([]Keyed[T], len(items))
	for shift := 0; differing>>shift != 0; shift += 8 {
		if uint8(differing>>shift) == 0 {
			continue
		}
		var next [1 << 8]int
		for i := range items {
			next[uint8(items[i].Key>>shift)]++
		}
		at := 0
		for digit, count := range next {
			next[digit], at = at, at+count
		}
		for _, item := range items {
			digit := uint8(item.Key >> shift)
			sorted[next[digit]] = item
			next[digit]++
		}
		items, sorted = sorted, items
	}
	return items
}
