package device

import "slices"

// searchSteps is how many devices one search may look at. Counting and the skipping of alike devices
// settle the claims that drivers document within a few hundred; TestASearchForDevicesEnds has one that they do not.
const searchSteps = 1 << 18

// Why a node is refused, beside what the requests say themselves.
const (
	outOfReach = "node(s) could not reach the devices of an allocated claim"
	tooHard    = "node(s) had too many combinations of devices to search"
	tooMany    = "node(s) could not serve all of the pod's claims at once"
)

// search finds the devices for some claims on one node. It changes the usage while it runs, and
// leaves it as it was.
//
// It settles the alternatives first, taking the earliest of the first request that leaves a solution,
// then of the second, and so on. For each such choice it tries devices depth first. After its first
// dead end it counts before each step, and never tries a device that is like one that has failed.
type search struct {
	*usage
	node  int32
	skip  int
	steps int

	wishes []wish
	slots  []slot
	picks  []pick    // of the slots, once it has succeeded
	path   []pick    // so far
	values [][]int32 // by constraint of any part: of the devices on the path
	rules  []*constraint

	careful bool
	admin   bool    // some slot asks for admin access
	pool    []int32 // the memory of the slots' candidates
	seen    []int32
}

// wish is a request that is made on the node.
type wish struct {
	*request
	part  int32
	first int // among the search's constraints, of those of its part
}

// slot is a wish with one of its asks.
type slot struct {
	*ask
	part       int32
	first      int
	size       int32
	candidates []int32
}

// pick is one device for an ask.
type pick struct {
	ask    *ask
	part   int32
	device int32
}

func (s *search) begin(node int32, skip int) {
	s.node, s.skip, s.steps = node, skip, searchSteps
	s.wishes, s.slots, s.picks, s.rules, s.pool = s.wishes[:0], s.slots[:0], s.picks[:0], s.rules[:0], s.pool[:0]
}

// add enters a claim.
func (s *search) add(part int, spec *spec) {
	for i := range spec.requests {
		if q := &spec.requests[i]; !q.waivedOn(s.node) {
			s.wishes = append(s.wishes, wish{q, int32(part), len(s.rules)})
		}
	}
	for i := range spec.constraints {
		s.rules = append(s.rules, &spec.constraints[i])
	}
	for len(s.values) < len(s.rules) {
		s.values = append(s.values, nil)
	}
}

// lacking returns a wish for which too few devices are free, or nil.
func (s *search) lacking() *wish {
	for i := range s.wishes {
		if !slices.ContainsFunc(s.wishes[i].asks, s.plenty) {
			return &s.wishes[i]
		}
	}
	return nil
}

func (s *search) plenty(a *ask) bool {
	if !a.possible(s.node) {
		return false
	}
	short := a.size(s.node)
	for _, span := range s.hosts[s.node].spans {
		for d := span.from; d < span.to; d++ {
			if a.usable.Has(int(d)) && s.available(a, d) {
				short--
				if short == 0 {
					return true
				}
			}
		}
	}
	return false
}

// trivial reports whether there is a solution for certain, once nothing is lacking.
func (s *search) trivial() bool {
	return len(s.wishes) == 0 || len(s.wishes) == 1 && len(s.rules) == 0 && !slices.ContainsFunc(s.wishes[0].asks, func(a *ask) bool { return a.counted })
}

func (s *search) available(a *ask, d int32) bool {
	return (a.admin || s.holders[d].whole == 0) && (a.exclusive && !a.counted || s.hasRoom(d, a.match))
}

// choose settles the alternatives of the wishes that have no slot yet, and finds the devices.
func (s *search) choose() bool {
	if len(s.slots) == len(s.wishes) {
		return s.solve()
	}
	w := &s.wishes[len(s.slots)]
	if len(w.asks) > 1 && len(s.slots) > 0 && !s.solve() {
		return false
	}
	for i := 0; i < len(w.asks) && s.steps > 0; i++ {
		used := len(s.pool)
		opened := s.open(w, w.asks[(i+min(s.skip, len(w.asks)-1))%len(w.asks)])
		if opened && s.choose() {
			return true
		}
		s.slots, s.pool = s.slots[:len(s.slots)-1], s.pool[:used]
	}
	return false
}

// open adds a slot with the devices that are free for it, and reports whether those may be enough.
func (s *search) open(w *wish, a *ask) bool {
	from, size := len(s.pool), a.size(s.node)
	for _, span := range s.hosts[s.node].spans {
		s.steps -= int(span.to-span.from) / 16 // which are quickly looked at
		for d := span.from; d < span.to; d++ {
			if a.usable.Has(int(d)) && s.available(a, d) {
				s.pool = append(s.pool, d)
			}
		}
	}
	s.steps--
	s.slots = append(s.slots, slot{a, w.part, w.first, size, s.pool[from:len(s.pool):len(s.pool)]})
	return a.possible(s.node) && len(s.pool)-from >= int(size) && s.claimed(w.part) <= maxResults
}

// claimed returns how many devices the slots of a part take.
func (s *search) claimed(part int32) (devices int32) {
	for i := range s.slots {
		if s.slots[i].part == part {
			devices += s.slots[i].size
		}
	}
	return devices
}

// solve finds devices for the slots, trying their candidates in order.
func (s *search) solve() bool {
	s.careful, s.admin = false, slices.ContainsFunc(s.slots, func(t slot) bool { return t.admin })
	return s.fill(-1, 0, 0)
}

// fill gives slot i so many more of its candidates from some position on, and then fills the later slots.
func (s *search) fill(i, from int, short int32) bool {
	if short == 0 {
		if i+1 < len(s.slots) {
			return s.fill(i+1, 0, s.slots[i+1].size)
		}
		s.picks = append(s.picks[:0], s.path...)
		return true
	}
	t, counted := &s.slots[i], false
	for at := from; at+int(short) <= len(t.candidates) && s.steps > 0; at++ {
		s.steps--
		d := t.candidates[at]
		if !s.admits(t, d) || s.careful && slices.ContainsFunc(t.candidates[from:at], func(failed int32) bool { return s.alike(i, failed, d) }) {
			continue
		}
		if s.careful && !counted && !s.enough(i, at, short) {
			return false
		}
		counted = s.careful
		drew := s.take(t, d)
		found := s.fill(i, at+1, short-1)
		s.giveBack(t, d, drew)
		if found {
			return true
		}
	}
	s.careful = true
	return false
}

// admits reports whether a slot may have a candidate beside those on the path. With admin access a
// claim may have a device that is in use, but not twice.
func (s *search) admits(t *slot, d int32) bool {
	for _, c := range t.constraints {
		if !s.rules[t.first+c].admits(s.values[t.first+c], d) {
			return false
		}
	}
	if t.admin && !s.devices[d].shareable && slices.ContainsFunc(s.path, func(p pick) bool { return p.part == t.part && p.device == d }) {
		return false
	}
	return s.available(t.ask, d)
}

// take adds a device to the path, and reports whether it drew on counters. Within one pod, admin
// access takes what any other request would.
func (s *search) take(t *slot, d int32) (drew bool) {
	drew = t.counted && s.holders[d].shares == 0
	if drew {
		s.draw(d, 1)
	}
	s.mark(d, t.portion(&s.devices[d]), 1)
	for _, c := range t.constraints {
		s.values[t.first+c] = append(s.values[t.first+c], s.rules[t.first+c].values[d])
	}
	s.path = append(s.path, pick{t.ask, t.part, d})
	return drew
}

func (s *search) giveBack(t *slot, d int32, drew bool) {
	if drew {
		s.draw(d, -1)
	}
	s.mark(d, t.portion(&s.devices[d]), -1)
	for _, c := range t.constraints {
		s.values[t.first+c] = s.values[t.first+c][:len(s.values[t.first+c])-1]
	}
	s.path = s.path[:len(s.path)-1]
}

// alike reports whether nothing that is left of the search, from slot i on, tells two devices apart.
func (s *search) alike(i int, a, b int32) bool {
	s.steps--
	x, y := &s.devices[a], &s.devices[b]
	switch {
	case slices.ContainsFunc(s.rules, func(c *constraint) bool { return c.values[a] != c.values[b] }),
		s.holders[a] != s.holders[b], s.admin && s.holders[a] != holders{},
		x.shareable != y.shareable, x.pool != y.pool, !slices.Equal(x.draws, y.draws),
		x.shareable && (x.profile != y.profile || !slices.Equal(s.consumedOf(x), s.consumedOf(y))):
		return false
	}
	return !slices.ContainsFunc(s.slots[i:], func(t slot) bool { return t.usable.Has(int(a)) != t.usable.Has(int(b)) })
}

// enough reports whether counting leaves hope for the slots from i on. Each needs its number of
// devices, those that cannot share need their sum, and those that must differ need as many values.
func (s *search) enough(i, from int, short int32) bool {
	// suffices counts the distinct keys of the devices that some slots admit.
	suffices := func(covers func(j int) bool, key func(d int32) int32) bool {
		needed := 0
		s.seen = s.seen[:0]
		for j := i; j < len(s.slots); j++ {
			t := &s.slots[j]
			if !covers(j) {
				continue
			}
			candidates, size := t.candidates, t.size
			if j == i {
				candidates, size = candidates[from:], short
			}
			s.steps, needed = s.steps-len(candidates), needed+int(size)
			for _, d := range candidates {
				if s.admits(t, d) {
					s.seen = append(s.seen, key(d))
				}
			}
		}
		if len(s.seen) < needed {
			return false
		}
		slices.Sort(s.seen)
		return len(slices.Compact(s.seen)) >= needed
	}
	itself := func(d int32) int32 { return d }
	for j := i; j < len(s.slots); j++ {
		if !suffices(func(k int) bool { return k == j }, itself) {
			return false
		}
	}
	for c, rule := range s.rules {
		covers := func(j int) bool { return slices.Contains(s.slots[j].constraints, c-s.slots[j].first) }
		if rule.distinct && !suffices(covers, func(d int32) int32 { return rule.values[d] }) {
			return false
		}
	}
	return i+1 == len(s.slots) || suffices(func(j int) bool { return s.slots[j].exclusive && !s.slots[j].admin }, itself)
}
