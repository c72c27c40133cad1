package cow

import (
	"iter"
	"slices"
)

// Multimap maps each key to a set of members. The zero value is empty and ready
// to use.
type Multimap[K, M comparable] struct {
	sets Map[K, *set[M]]
}

// set is a list, since most are only filled and read. It gets an index once searching it has cost as much.
type set[M comparable] struct {
	owner    *owner
	members  []M
	index    map[M]int32
	searched int // members, so far
}

// A set is searched for so many times its length before it is indexed, and a short one always.
const searchesPerIndex, shortSet = 16, 64

// Fork returns an independent copy.
func (m *Multimap[K, M]) Fork() Multimap[K, M] { return Multimap[K, M]{m.sets.Fork()} }

// Len returns the number of keys that have members.
func (m *Multimap[K, M]) Len() int { return m.sets.Len() }

// Members returns the set of key, in no particular order. It is read-only, and the next write may rewrite it.
func (m *Multimap[K, M]) Members(key K) []M {
	if s := m.sets.Get(key); s != nil {
		return slices.Clip(s.members)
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

// Add puts some members in the set of key, and reports whether that was empty. They must be new to it,
// though one may be added several times in a row.
func (m *Multimap[K, M]) Add(key K, members ...M) (first bool) {
	s := m.edit(key, m.sets.Get(key))
	first, s.members = len(s.members) == 0, slices.Grow(s.members, len(members))
	for _, member := range members {
		at := len(s.members)
		if at > 0 && s.members[at-1] == member {
			continue
		}
		s.members = append(s.members, member)
		if s.index != nil {
			s.index[member] = int32(at)
		}
	}
	return first
}

// Remove takes member out of the set of key, if it is there, and reports whether it was the only one.
func (m *Multimap[K, M]) Remove(key K, member M) (last bool) {
	s := m.sets.Get(key)
	if s == nil {
		return false
	}
	if len(s.members) == 1 && s.members[0] == member {
		m.sets.Delete(key)
		return true
	}
	m.edit(key, s).remove(member)
	return false
}

// File is Add for a sign of 1, and Remove for -1.
func (m *Multimap[K, M]) File(key K, member M, sign int) (only bool) {
	if sign > 0 {
		return m.Add(key, member)
	}
	return m.Remove(key, member)
}

// edit returns the set of a key, or a copy of it that may be written. The set may be nil.
func (m *Multimap[K, M]) edit(key K, s *set[M]) *set[M] {
	if s != nil && s.owner == m.sets.owner {
		return s
	}
	own := &set[M]{}
	if s != nil {
		own.members = slices.Clone(s.members)
	}
	m.sets.Set(key, own)
	own.owner = m.sets.owner // which the first Set makes
	return own
}

func (s *set[M]) remove(member M) {
	at, last := s.find(member), len(s.members)-1
	if at < 0 {
		return
	}
	if s.index != nil {
		s.index[s.members[last]] = int32(at)
		delete(s.index, member)
	}
	s.members[at] = s.members[last]
	s.members = slices.Delete(s.members, last, last+1)
	if 4*last < cap(s.members) { // neither a list nor a Go map shrinks by itself
		*s = set[M]{owner: s.owner, members: slices.Clone(s.members)}
	}
}

// find returns the position of a member, or -1.
func (s *set[M]) find(member M) int {
	if s.index == nil && len(s.members) > shortSet && s.searched > searchesPerIndex*len(s.members) {
		s.index = make(map[M]int32, len(s.members))
		for at, other := range s.members {
			s.index[other] = int32(at)
		}
	}
	if s.index != nil {
		if at, known := s.index[member]; known {
			return int(at)
		}
		return -1
	}
	at := len(s.members) - 1 // the newest are the likeliest to go
	for at >= 0 && s.members[at] != member {
		at--
	}
	s.searched += len(s.members) - at
	return at
}
