package profile

import "slices"

// podLabel is something that a pod test can ask for: a label, or just its key.
type podLabel struct {
	key, value string
	anyValue   bool
}

type labelID int32

// labelCounts holds, for one node, how many pods have each label and how many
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

// labelTable numbers the pod labels that some node has, and reuses the numbers
// of those that none has any more.
type labelTable struct {
	ids     map[podLabel]labelID
	entries []labelEntry // by ID
	free    []labelID
}

type labelEntry struct {
	podLabel
	keyID labelID // of the same key with any value
	nodes int32
}

// intern returns the ID of l, which the caller must go on to add to a node.
func (t *labelTable) intern(l podLabel) labelID {
	if id, known := t.ids[l]; known {
		return id
	}
	entry := labelEntry{podLabel: l}
	if !l.anyValue {
		entry.keyID = t.intern(podLabel{key: l.key, anyValue: true})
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

// resolvedTest is a pod test whose label some node has.
type resolvedTest struct {
	label  labelID
	number int
}

// resolve returns the tests that can pass, sorted by label.
func (t *labelTable) resolve(index testIndex) []resolvedTest {
	var resolved []resolvedTest
	try := func(l podLabel, number int) {
		if id, known := t.ids[l]; known {
			resolved = append(resolved, resolvedTest{id, number})
		}
	}
	for key, tests := range index {
		try(podLabel{key: key, anyValue: true}, tests.anyValue)
		for value, number := range tests.byValue {
			try(podLabel{key: key, value: value}, number)
		}
	}
	slices.SortFunc(resolved, func(a, b resolvedTest) int { return int(a.label - b.label) })
	return resolved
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
	if (*c)[i].n--; (*c)[i].n > 0 {
		return false
	}
	*c = slices.Delete(*c, i, i+1)
	entry := &t.entries[id]
	if !entry.anyValue {
		t.remove(c, entry.keyID)
	}
	if entry.nodes--; entry.nodes == 0 {
		delete(t.ids, entry.podLabel)
		*entry, t.free = labelEntry{}, append(t.free, id)
		if len(t.ids) == 0 {
			*t = labelTable{}
		}
	}
	return true
}
