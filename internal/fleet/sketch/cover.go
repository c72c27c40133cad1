package sketch

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// Cover seats as many of the pods as it can, as cheaply as it can.
func (b *Board) Cover(pods []int32) {
	m := b.newMarket(func(c *class) int { return c.size }, b.real)
	b.bound = m.solve()
	b.appraise(m)
	b.avoidSpoilers()
	b.cautious = true
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod int32) bool { return b.classOf(pod).wants == nil })
	b.pack(pods)
	if b.anyLeft(pods) && b.ctx.Err() == nil {
		b.packByTurns(pods)
	}
	b.cautious = false
	b.commit()
	b.improve()
	b.useRealRoom()
}

// Bound returns a price below which no new nodes make room for so many pods of each class.
func (b *Board) Bound(pods []int) float64 {
	count, bound := func(c *class) int { return pods[c.ID] }, b.bound
	if slices.ContainsFunc(b.classes, func(c class) bool { return c.wants != nil && c.size != count(&c) }) {
		bound = b.newMarket(count, b.real).solve()
	}
	return bound
}

func (b *Board) anyLeft(pods []int32) bool {
	return slices.ContainsFunc(pods, func(pod int32) bool { return b.at[pod] == nowhere })
}

func (b *Board) seatedOf(pods []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(pods), func(pod int32) bool { return b.at[pod] == nowhere })
}

// pack seats what it can of the pods that have no seat, without regard to the queue.
func (b *Board) pack(pods []int32) {
	var first, bulk []int32
	for _, pod := range pods {
		switch c := b.classOf(pod); {
		case b.at[pod] != nowhere:
		case len(c.cells) == 0 || c.Nominated >= 0 || b.huddles(c):
			first = append(first, pod)
		default:
			bulk = append(bulk, pod)
		}
	}
	// The classes take turns, so that each partner leaves room for its share of followers.
	progress := func(pod int32) float64 { return float64(b.Pods[pod].Index) / float64(len(b.Pods[pod].Class.Pods)) }
	b.largestFirst(first)
	slices.SortStableFunc(first, func(x, y int32) int {
		if cx, cy := b.classOf(x), b.classOf(y); !b.huddles(cx) || !b.huddles(cy) {
			return model.TrueFirst(!b.huddles(cx), !b.huddles(cy))
		}
		return cmp.Compare(progress(x), progress(y))
	})
	b.insertAll(first)
	b.packBulk(bulk)
	b.insertAll(slices.DeleteFunc(slices.Clone(pods), func(pod int32) bool { return b.at[pod] != nowhere }))
}

// huddles reports whether the class must share a host with some pods, or they with it.
func (b *Board) huddles(c *class) bool {
	return slices.ContainsFunc(c.adds, func(id int32) bool { return b.counters[id].host && b.counters[id].near }) ||
		slices.ContainsFunc(c.rules, func(r rule) bool { return r.Kind == problem.Near && b.counters[r.Counter].host })
}

// packByTurns is for when there is not room for all. It starts afresh and goes down the queue,
// to find which pods get room, and then tries to pack those together after all.
func (b *Board) packByTurns(pods []int32) {
	b.undo(0)
	for _, turn := range b.turns(pods) {
		b.packTogether(turn)
	}
	b.insertAll(slices.DeleteFunc(slices.Clone(pods), func(pod int32) bool { return b.at[pod] != nowhere || b.Pods[pod].Class.Gang != nil }))
	chosen, cost, byTurns := b.seatedOf(pods), b.cost, slices.Clone(b.journal)
	b.undo(0)
	b.pack(chosen)
	if b.anyLeft(chosen) || b.cost > cost {
		b.undo(0)
		b.redo(byTurns)
	}
}

// turns divides the pods, in queue order, into gangs, sets that must be near each other, and
// what is left of each tier.
func (b *Board) turns(pods []int32) (turns [][]int32) {
	type key struct {
		gang          *problem.Gang
		tier, founded int32
	}
	index := map[key]int{}
	for _, pod := range pods {
		c := b.classOf(pod)
		k := key{gang: c.Gang}
		if c.Gang == nil {
			k.tier, k.founded = c.Tier, -1
			if r := b.founding(c); r != nil {
				k.founded = r.Counter
			}
		}
		if _, known := index[k]; !known {
			index[k], turns = len(turns), append(turns, nil)
		}
		turns[index[k]] = append(turns[index[k]], pod)
	}
	return turns
}

// founding returns the narrowest rule by which the class may start a domain, or nil.
func (b *Board) founding(c *class) (narrowest *rule) {
	for i := range c.rules {
		if r := &c.rules[i]; len(r.Founding) > 0 && (narrowest == nil || r.Domains > narrowest.Domains) {
			narrowest = r
		}
	}
	return narrowest
}

// maxStarts is how many real domains, and how many cells, are tried for pods that must share a domain.
const maxStarts = 8

// packTogether packs one turn. If its pods must share a domain and the first choice is too small,
// it tries others. A gang that stays short of its minimum gets nothing.
func (b *Board) packTogether(pods []int32) {
	mark, c := b.mark(), b.classOf(pods[0])
	starts := []func(){func() {}}
	if r := b.founding(c); r != nil && b.founds(r) {
		for _, id := range b.roomiest(c, r) {
			starts = append(starts, func() { b.seat(pods[0], []int32{id}) })
		}
		for _, cell := range c.cells[:min(len(c.cells), maxStarts)] {
			starts = append(starts, func() { b.seatOnLargest(pods[0], cell) })
		}
	}
	best, most := 0, -1
	for i, start := range starts {
		start()
		b.pack(pods)
		seated := b.seatedOf(pods)
		switch {
		case !b.starts(c.Gang, seated):
		case len(seated) == len(pods) || len(starts) == 1:
			return
		case len(seated) > most:
			best, most = i, len(seated)
		}
		b.undo(mark)
	}
	if most > 0 {
		starts[best]()
		b.pack(pods)
		if !b.starts(c.Gang, b.seatedOf(pods)) {
			b.undo(mark)
		}
	}
}

// starts reports whether so many members bring a gang, which may be nil, to its minimum.
func (b *Board) starts(g *problem.Gang, pods []int32) bool {
	if g == nil {
		return true
	}
	members := make([]gang.Member, len(pods))
	for i, pod := range pods {
		members[i] = gang.Member{Pod: b.Pods[pod].Object, Task: gang.TaskOf(b.Pods[pod].Object)}
	}
	return g.Admits(members)
}

// roomiest returns a bin that takes the class in each of the domains of a rule that would take most of its pods.
func (b *Board) roomiest(c *class, r *rule) (bins []int32) {
	holds, s := map[int32]float64{}, b.counters[r.Counter].scope
	b.prepare(c)
	for _, id := range b.all {
		if domain := b.domain(s, id); b.fits(c, id) {
			if holds[domain] == 0 {
				bins = append(bins, id)
			}
			holds[domain] += math.Floor(slots(b.room(id), c))
		}
	}
	b.steps += len(b.all)
	slices.SortStableFunc(bins, func(x, y int32) int { return cmp.Compare(holds[b.domain(s, y)], holds[b.domain(s, x)]) })
	return bins[:min(len(bins), maxStarts)]
}

func (b *Board) seatOnLargest(pod int32, cell *cell) {
	for _, k := range slices.Backward(cell.kinds) {
		if k.left > 0 && b.takes(k, b.classOf(pod)) {
			id := b.open(k)
			if !b.seat(pod, []int32{id}) {
				b.close(id)
			}
			return
		}
	}
}

// useRealRoom moves to real nodes the pods on new ones that fit there.
func (b *Board) useRealRoom() {
	refused, bought := map[*class]bool{}, b.bought()
	slices.SortStableFunc(bought, func(x, y int32) int { return len(b.bins[x].pods) - len(b.bins[y].pods) })
	for _, id := range bought {
		for _, pod := range slices.Clone(b.bins[id].pods) {
			c := b.classOf(pod)
			if len(b.real) == 0 || refused[c] || b.ctx.Err() != nil {
				continue
			}
			t := b.begin()
			b.lift(pod)
			if !b.seat(pod, b.real) || !b.consistent(t) {
				b.undo(t.mark)
				refused[c] = true
			}
		}
		t := b.begin()
		b.shrink(id)
		if len(b.bins[id].pods) > 0 && !b.consistent(t) {
			b.undo(t.mark)
		}
	}
	b.commit()
}
