package cow

import "iter"

// Multimap maps each key to a set of members. The zero value is empty and ready
// to use.
type Multimap[K, M comparable] struct {
	sets Map[K, *part[M, struct{}]]
}

// Fork returns an independent copy.
func (m *Multimap[K, M]) Fork() Multimap[K, M] { return Multimap[K, M]{m.sets.Fork()} }

// Len returns the number of keys that have members.
func (m *Multimap[K, M]) Len() int { return m.sets.Len() }

// Members returns the set of key, which the caller must not change.
func (m *Multimap[K, M]) Members(key K) map[M]struct{} {
	if set := m.sets.Get(key); set != nil {
		return set.entries
	}
	return nil
}

// Keys yields the keys that have members, in no particular order.
func (m *Multimap[K, M]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		for key := range m.sets.All() {
			if !yield(key) {
				return
			}
		}
	}
}

// Add puts member in the set of key.
func (m *Multimap[K, M]) Add(key K, member M) { m.edit(key)[member] = struct{}{} }

// Remove takes member out of the set of key, if it is there.
func (m *Multimap[K, M]) Remove(key K, member M) {
	members := m.Members(key)
	switch _, ok := members[member]; {
	case !ok:
	case len(members) == 1:
		m.sets.Delete(key)
	default:
		delete(m.edit(key), member)
	}
}

func (m *Multimap[K, M]) edit(key K) map[M]struct{} {
	set := m.sets.Get(key)
	if own := set.writable(m.sets.owner); own != set {
		m.sets.Set(key, own)
		own.owner, set = m.sets.owner, own // the first Set makes the owner
	}
	return set.entries
}

// File is Add for a sign of 1, and Remove for -1. It reports whether the member is, or was, the only one.
func (m *Multimap[K, M]) File(key K, member M, sign int) (only bool) {
	if sign > 0 {
		set := m.edit(key)
		set[member] = struct{}{}
		return len(set) == 1
	}
	keys := m.Len()
	m.Remove(key, member)
	return m.Len() < keys
}
