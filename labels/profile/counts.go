package profile

import (
	"slices"

	"github.com/flowsched/flowsched/labels"
)

// label is something that a test can ask for: a label, or just its key.
type label struct {
	key, value string
	anyValue   bool
}

type labelID int32

// labelCounts holds, for one node, how many label sets have each label and how many
// values each key has. It is sorted by ID and has no zero counts. In a large
// cluster an event's time goes on cache misses, and these few contiguous lines
// cost far fewer than a map of strings (BenchmarkPodEvent).
type labelCounts []labelCount

type labelCount struct {
	id labelID
	n  int32
}

// scanLength is the most entries that find reads in a row. The processor fetches
// ahead of a scan, but waits for each step of a bisection.
const scanLength = 128

// find returns where id is, or would be inserted.
func (c labelCounts) find(id labelID) (position int, found bool) {
	for end := len(c); end-position > scanLength; {
		if middle := (position + end) / 2; c[middle].id < id {
			position = middle + 1
		} else {
			end = middle
		}
	}
	for position < len(c) && c[position].id < id {
		position++
	}
	return position, position < len(c) && c[position].id == id
}

// labelTable numbers the labels that some node has, and reuses the numbers
// of those that none has any more.
type labelTable struct {
	ids     map[label]labelID
	entries []labelEntry // by ID
	free    []labelID
}

type labelEntry struct {
	label
	keyID labelID // of the same key with any value
	nodes int32
}

// intern returns the ID of l, which the caller must go on to add to a node.
func (t *labelTable) intern(l label) labelID {
	if id, known := t.ids[l]; known {
		return id
	}
	entry := labelEntry{label: l}
	if !l.anyValue {
		entry.keyID = t.intern(label{key: l.key, anyValue: true})
	}
	id := labelID(len(t.entries))
	if last := len(t.free) - 1; last >= 0 {
		id, t.free = t.free[last], t.free[:last]
		t.entries[id] = entry
	} else {
		t.entries = append(t.entries, entry)
	}
	put(&t.ids, l, id)
	return id
}

// resolvedTest is a test whose label some node has.
type resolvedTest struct {
	id     labelID
	number int
}

// resolve returns the tests that can pass, sorted by ID.
func (t *labelTable) resolve(index testIndex) []resolvedTest {
	var resolved []resolvedTest
	try := func(l label, number int) {
		if id, known := t.ids[l]; known {
			resolved = append(resolved, resolvedTest{id, number})
		}
	}
	for key, tests := range index {
		try(label{key: key, anyValue: true}, tests.anyValue)
		for value, number := range tests.byValue {
			try(label{key: key, value: value}, number)
		}
	}
	slices.SortFunc(resolved, func(a, b resolvedTest) int { return int(a.id - b.id) })
	return resolved
}

// mark adds to passed the tests whose label is counted.
func (c labelCounts) mark(passed labels.Bitset, tests []resolvedTest) {
	for i := 0; i < len(c) && len(tests) > 0; {
		switch {
		case c[i].id < tests[0].id:
			i++
		case c[i].id == tests[0].id:
			passed.Add(tests[0].number)
			fallthrough
		default:
			tests = tests[1:]
		}
	}
}

// addSet counts a label set on a node. It returns the IDs with which to remove it,
// and whether any label is new there.
func (t *labelTable) addSet(c *labelCounts, set map[string]string) (ids []labelID, grew bool) {
	ids = make([]labelID, 0, len(set))
	for key, value := range set {
		id := t.intern(label{key: key, value: value})
		ids, grew = append(ids, id), t.add(c, id) || grew
	}
	return ids, grew
}

// removeSet undoes addSet, and reports whether any label is gone from the node.
func (t *labelTable) removeSet(c *labelCounts, ids []labelID) (shrank bool) {
	for _, id := range ids {
		shrank = t.remove(c, id) || shrank
	}
	return shrank
}

// add counts a label on a node, and reports whether it is new there.
func (t *labelTable) add(c *labelCounts, id labelID) bool {
	i, found := c.find(id)
	if found {
		(*c)[i].n++
		return false
	}
	*c = slices.Insert(*c, i, labelCount{id, 1})
	entry := &t.entries[id]
	entry.nodes++
	if !entry.anyValue {
		t.add(c, entry.keyID)
	}
	return true
}

// remove undoes add, and reports whether the label is gone from the node.
func (t *labelTable) remove(c *labelCounts, id labelID) bool {
	i, _ := c.find(id)
	(*c)[i].n--
	if (*c)[i].n > 0 {
		return false
	}
	*c = slices.Delete(*c, i, i+1)
	entry := &t.entries[id]
	if !entry.anyValue {
		t.remove(c, entry.keyID)
	}
	entry.nodes--
	if entry.nodes == 0 {
		delete(t.ids, entry.label)
		*entry, t.free = labelEntry{}, append(t.free, id)
		if len(t.ids) == 0 {
			*t = labelTable{}
		}
	}
	return true
}
