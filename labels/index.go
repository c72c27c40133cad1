package labels

import (
	"slices"
	"sync"
)

// Index is an inverted index over a fixed list of label sets, which it knows by
// position. A key is interned when a selector first reads it, so labels that
// nobody selects on cost nothing. It is safe for concurrent use.
type Index struct {
	sets []map[string]string

	mu      sync.Mutex
	columns map[string]*column
}

// column holds one key. Postings are lists, not bitsets: a key such as the host
// name has as many values as there are sets.
type column struct {
	present  Bitset
	value    []int32 // by position; -1 where the key is absent
	values   []string
	number   map[string]int32
	postings [][]int32 // by value
}

// NewIndex indexes sets. The maps must not change while the index is in use.
func NewIndex(sets []map[string]string) *Index {
	return &Index{sets: slices.Clone(sets), columns: map[string]*column{}}
}

// Len returns the number of label sets.
func (x *Index) Len() int { return len(x.sets) }

// Select returns the positions of the sets that match s.
func (x *Index) Select(s Selector) Bitset {
	result, hits := FullBitset(x.Len()), NewBitset(x.Len())
	for i := range s {
		r, c := &s[i], x.column(s[i].Key)
		clear(hits)
		c.collect(r, hits)
		if r.Operator == NotIn || r.Operator == DoesNotExist {
			result.AndNot(hits)
		} else {
			result.And(hits)
		}
	}
	return result
}

// Domains partitions the sets by their value of key. It returns each position's
// index into values, or -1 where the key is absent. Values are in order of first
// appearance.
func (x *Index) Domains(key string) (domain []int32, values []string) {
	c := x.column(key)
	return slices.Clone(c.value), slices.Clone(c.values)
}

// collect adds the positions that r names, before any negation.
func (c *column) collect(r *Requirement, hits Bitset) {
	add := func(value int32) {
		for _, position := range c.postings[value] {
			hits.Add(int(position))
		}
	}
	switch r.Operator {
	case In, NotIn:
		for _, v := range r.Values {
			if value, ok := c.number[v]; ok {
				add(value)
			}
		}
	case Exists, DoesNotExist:
		hits.Or(c.present)
	case Gt, Lt:
		for value, v := range c.values {
			if r.holds(v, true) {
				add(int32(value))
			}
		}
	}
}

func (x *Index) column(key string) *column {
	x.mu.Lock()
	defer x.mu.Unlock()
	if c := x.columns[key]; c != nil {
		return c
	}
	c := &column{present: NewBitset(x.Len()), value: make([]int32, x.Len()), number: map[string]int32{}}
	// The sets lie far apart. A loop that only looks them up waits for several at once.
	found := make([]string, x.Len())
	for position, set := range x.sets {
		var ok bool
		if found[position], ok = set[key]; ok {
			c.present.Add(position)
		}
	}
	for position, v := range found {
		if !c.present.Has(position) {
			c.value[position] = -1
			continue
		}
		value, known := c.number[v]
		if !known {
			value = int32(len(c.values))
			c.number[v], c.values, c.postings = value, append(c.values, v), append(c.postings, nil)
		}
		c.value[position], c.postings[value] = value, append(c.postings[value], int32(position))
	}
	x.columns[key] = c
	return c
}
