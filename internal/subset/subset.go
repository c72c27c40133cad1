// Package subset shrinks a set of pods to those that must leave.
package subset

import "slices"

// Minimal spares, in order, each member without which the rest still suffice. It rewrites
// the set, which must suffice as a whole.
func Minimal[T any](set []T, suffices func([]T) bool) []T {
	for i := 0; i < len(set); {
		spared := set[i]
		if set = slices.Delete(set, i, i+1); !suffices(set) {
			set = slices.Insert(set, i, spared)
			i++
		}
	}
	return set
}
