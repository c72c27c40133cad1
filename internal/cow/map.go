// Package cow provides maps that fork in constant time and copy on write.
//
// None is safe for concurrent use, and Fork counts as a write. After a fork the
// two maps may be used by different goroutines.
package cow

import (
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"github.com/flowsched/flowsched/internal/parallel"
)

// A map has fewShards until those average maxShard entries, and then manyShards. A shard is what the
// first write to it after a fork has to copy.
const fewShards, manyShards, maxShard = 256, 4096, 1024

// owner marks the parts that one map may write in place. It has a size so that
// two owners never share an address.
type owner struct{ _ byte }

type part[K comparable, V any] struct {
	owner   *owner
	entries map[K]V
}

// newPart returns nil if there are no keys.
func newPart[K comparable, V any](o *owner, keys []K, values []V) *part[K, V] {
	if len(keys) == 0 {
		return nil
	}
	entries := make(map[K]V, len(keys))
	for i, key := range keys {
		entries[key] = values[i]
	}
	return &part[K, V]{o, entries}
}

// writable returns p, or a copy of it that belongs to o.
func (p *part[K, V]) writable(o *owner) *part[K, V] {
	switch {
	case p == nil:
		return &part[K, V]{o, map[K]V{}}
	case p.owner != o:
		return &part[K, V]{o, maps.Clone(p.entries)}
	}
	return p
}

// Map is a hash map. The zero value is empty and ready to use.
type Map[K comparable, V any] struct {
	owner  *owner
	seed   maphash.Seed
	shards []*part[K, V] // a power of two of them
	len    int
}

// Fork returns an independent copy. Values are shared, so they must be immutable.
func (m *Map[K, V]) Fork() Map[K, V] {
	if m.shards == nil {
		return Map[K, V]{}
	}
	m.owner = new(owner)
	return Map[K, V]{new(owner), m.seed, slices.Clone(m.shards), m.len}
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return m.len }

func (m *Map[K, V]) shard(key K) **part[K, V] {
	return &m.shards[m.shardOf(key)]
}

func (m *Map[K, V]) shardOf(key K) uint64 {
	return maphash.Comparable(m.seed, key) & uint64(len(m.shards)-1)
}

// Get returns the value of key, or the zero value.
func (m *Map[K, V]) Get(key K) (value V) {
	if m.len > 0 {
		if p := *m.shard(key); p != nil {
			value = p.entries[key]
		}
	}
	return value
}

// init empties the map, and readies it for so many entries.
func (m *Map[K, V]) init(entries int) {
	shards := fewShards
	if entries >= fewShards*maxShard {
		shards = manyShards
	}
	m.owner, m.seed, m.shards, m.len = cmp.Or(m.owner, new(owner)), maphash.MakeSeed(), make([]*part[K, V], shards), 0
}

// Fill replaces the entries. Of those with one key, the last counts. Each core takes one shard after
// another, so that a large map is written in the cache. If the context ends, some are left out.
func (m *Map[K, V]) Fill(ctx context.Context, keys []K, values []V) {
	m.init(len(keys))
	shardOf := make([]uint16, len(keys))
	parallel.Ranges(ctx, len(keys), parallel.Light, func(from, to int) {
		for i := from; i < to; i++ {
			shardOf[i] = uint16(m.shardOf(keys[i]))
		}
	})
	ends, sorted := make([]int32, len(m.shards)+1), make([]int32, len(keys))
	for _, at := range shardOf {
		ends[at+1]++
	}
	for at := range m.shards {
		ends[at+1] += ends[at]
	}
	starts := slices.Clone(ends)
	for i, at := range shardOf {
		sorted[ends[at]] = int32(i)
		ends[at]++
	}
	parallel.Ranges(ctx, len(m.shards), parallel.Light*len(m.shards)/(len(keys)+1)+1, func(from, to int) {
		var ownKeys []K
		var ownValues []V
		for at := from; at < to; at++ {
			ownKeys, ownValues = ownKeys[:0], ownValues[:0]
			for _, i := range sorted[starts[at]:ends[at]] { // apart from the writes, so that the reads overlap
				ownKeys, ownValues = append(ownKeys, keys[i]), append(ownValues, values[i])
			}
			m.shards[at] = newPart(m.owner, ownKeys, ownValues)
		}
	})
	for _, p := range m.shards {
		if p != nil {
			m.len += len(p.entries)
		}
	}
}

// Set stores value under key.
func (m *Map[K, V]) Set(key K, value V) {
	if m.shards == nil {
		m.init(0)
	}
	if m.len >= fewShards*maxShard && len(m.shards) == fewShards {
		m.divide()
	}
	p := m.shard(key)
	*p = (*p).writable(m.owner)
	before := len((*p).entries)
	(*p).entries[key] = value
	m.len += len((*p).entries) - before
}

func (m *Map[K, V]) divide() {
	keys, values := make([]K, 0, m.len), make([]V, 0, m.len)
	for key, value := range m.All() {
		keys, values = append(keys, key), append(values, value)
	}
	m.Fill(context.Background(), keys, values)
}

// Delete removes key, if it is there.
func (m *Map[K, V]) Delete(key K) {
	if m.len == 0 {
		return
	}
	p := m.shard(key)
	if *p == nil {
		return
	}
	if _, ok := (*p).entries[key]; !ok {
		return
	}
	m.len--
	if len((*p).entries) == 1 {
		*p = nil // a Go map never shrinks
		return
	}
	*p = (*p).writable(m.owner)
	delete((*p).entries, key)
}

// All yields the entries in no particular order. The map must not change meanwhile.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if m.len == 0 {
			return
		}
		for _, p := range m.shards {
			if p == nil {
				continue
			}
			for key, value := range p.entries {
				if !yield(key, value) {
					return
				}
			}
		}
	}
}
