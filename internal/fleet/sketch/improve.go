package sketch

import (
	"cmp"
	"math"
	"slices"
)

// This file improves a fleet by ruin and recreate (Schrimpf and others, 2000): it closes a few new
// bins, opens others at random, and seats their pods again.

// BenchmarkFleet shows the cost and the time that follow from these.
const (
	// The search's steps grow with the square of the pods, as their pairs do, and past some hundreds
	// of pods only with their number. So the time stays in proportion to that of reading them.
	leastSteps, pairSteps = 30_000, 14
	baseSteps, podSteps   = 1_000_000, 250
	// neighbours is how many new bins, and how many real ones, the pods of one trial may go to.
	neighbours = 24
	// A trial empties up to mostRuined bins or, with downsizeChance, makes one smaller. It also takes
	// up to mostShaken pods from each of as many others.
	mostRuined, downsizeChance, mostShaken = 2, 0.5, 3
	// detour is how much dearer than its best a small fleet may get at first, as a share.
	detour = 0.03
	// A trial opens a bin at random with openChance, and perhaps more. With shareChance, its pods
	// would rather make a bin larger than open another.
	openChance, shareChance = 0.5, 0.75
	// orderNoise is by what share a pod may seem larger than it is, in the order of seating.
	orderNoise = 0.5
)

// trial is how things stood before some changes.
type trial struct {
	mark    int
	changes []int // by scope
}

func (b *Board) begin() trial {
	t := trial{b.mark(), b.changes[:0]}
	for _, s := range b.scopes {
		t.changes = append(t.changes, s.changes)
	}
	b.changes = t.changes
	return t
}

// consistent reports whether the pods could still be bound in some order, as far as counts can tell.
func (b *Board) consistent(t trial) bool {
	b.stamp++
	check := func(id int32) bool {
		counter := &b.counters[id]
		known := counter.checked == b.stamp
		counter.checked = b.stamp
		return known || b.even(id)
	}
	for i, s := range b.scopes {
		if s.changes != t.changes[i] && slices.ContainsFunc(s.spreads, func(id int32) bool { return !check(id) }) {
			return false
		}
	}
	for _, e := range b.journal[t.mark:] {
		if e.change == seated && slices.ContainsFunc(b.classOf(e.pod).adds, func(id int32) bool { return !check(id) }) {
			return false
		}
	}
	return b.partnered(t.mark)
}

// improve lowers the cost. In a small fleet it also passes through dearer ones, ever less so.
func (b *Board) improve() {
	bought, pods := b.bought(), len(b.Pods)
	start, budget, best := b.steps, min(max(leastSteps, pairSteps*pods*pods), baseSteps+podSteps*pods), b.cost
	for len(bought) > 0 && b.steps-start < budget && best > b.bound*(1+tolerance) && b.ctx.Err() == nil {
		allowance := 0.0
		if len(bought) <= neighbours {
			allowance = detour * best * b.random.Float64() * (1 - float64(b.steps-start)/float64(budget))
		}
		t, before := b.begin(), b.cost
		limit := max(before, best+allowance) + tolerance*best
		if !b.recreate(b.neighbourhood(bought), limit) || !b.consistent(t) {
			b.undo(t.mark)
			continue
		}
		for _, e := range b.journal[t.mark:] {
			if e.change == opened {
				if i := slices.Index(bought, e.bin); e.sign > 0 {
					bought = append(bought, e.bin)
				} else {
					bought[i], bought = bought[len(bought)-1], bought[:len(bought)-1]
				}
			}
		}
		if b.cost <= best*(1+tolerance) {
			best = min(best, b.cost)
			b.commit()
		}
	}
	b.undo(0)
}

// neighbourhood returns some bins, the new ones first. Those with much unused room are more often among them.
func (b *Board) neighbourhood(bought []int32) []int32 {
	near := b.near[:0]
	for _, pool := range [][]int32{bought, b.real} {
		if len(pool) <= neighbours {
			near = append(near, pool...)
			part := near[len(near)-len(pool):]
			b.random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
			continue
		}
		for range neighbours {
			id, other := pool[b.random.IntN(len(pool))], pool[b.random.IntN(len(pool))]
			if b.unused(other) > b.unused(id) {
				id = other
			}
			if !slices.Contains(near, id) {
				near = append(near, id)
			}
		}
	}
	b.near, b.steps = near, b.steps+len(near)
	return near
}

// unused returns the share of a bin that is free, by worth.
func (b *Board) unused(id int32) float64 {
	if k := b.bins[id].kind; k != nil {
		return b.worthOf(b.room(id)) / b.worthOf(k.room)
	}
	return b.worthOf(b.room(id))
}

// recreate ruins the first of some bins, seats the pods again among them, and reports whether
// that costs less than a limit.
func (b *Board) recreate(near []int32, limit float64) bool {
	before := b.cost
	b.loose = b.loose[:0]
	ruined, downsize := 1+b.random.IntN(mostRuined), b.random.Float64() < downsizeChance
	for i, id := range near {
		switch bin := &b.bins[id]; {
		case i == 0 && downsize && b.downsize(id):
			ruined = 1
		case i < ruined && bin.kind != nil:
			b.loosen(id, len(bin.pods))
			b.close(id)
		case i < ruined+mostShaken:
			b.loosen(id, b.random.IntN(mostShaken+1))
		}
	}
	pods := b.loose
	slices.SortFunc(pods, func(x, y loosePod) int { return cmp.Compare(y.size, x.size) })
	for tries := 0; tries <= mostRuined && len(pods) > 0 && b.random.Float64() < openChance; tries++ {
		near = b.openAtRandom(near, b.classOf(pods[b.random.IntN(len(pods))].pod), before-b.cost)
	}
	share := b.random.Float64() < shareChance
	for _, loose := range pods {
		id := b.insert(loose.pod, near, limit-b.cost, share)
		if id == nowhere {
			return false
		}
		if !slices.Contains(near, id) {
			near = append(near, id)
		}
	}
	for _, id := range near {
		b.shrink(id)
	}
	b.near = near
	return b.cost <= limit
}

// loosen lifts up to so many pods of a bin, at random.
func (b *Board) loosen(id int32, pods int) {
	for bin := &b.bins[id]; pods > 0 && len(bin.pods) > 0; pods-- {
		pod := bin.pods[b.random.IntN(len(bin.pods))]
		b.lift(pod)
		b.loose = append(b.loose, loosePod{pod, b.classOf(pod).value * (1 + orderNoise*b.random.Float64())})
	}
}

// downsize lifts pods of a new bin until a cheaper kind holds the rest, and reports whether one does.
func (b *Board) downsize(id int32) bool {
	for bin := &b.bins[id]; bin.kind != nil && len(bin.pods) > 1; {
		b.loosen(id, 1+len(bin.pods)/8)
		if k := b.cheapest(id, nil, bin.kind.cost); k != nil {
			b.resize(id, k)
			return true
		}
	}
	return false
}

// loosePod is a lifted pod, and how large it is taken to be.
type loosePod struct {
	pod  int32
	size float64
}

// openAtRandom adds to some bins a new one that takes the class, and costs at most so much.
func (b *Board) openAtRandom(bins []int32, c *class, most float64) []int32 {
	if len(c.cells) == 0 {
		return bins
	}
	var chosen *kind
	least := math.Inf(1)
	for _, k := range c.cells[b.random.IntN(len(c.cells))].kinds {
		b.steps++
		if k.cost > most {
			break
		}
		if k.left > 0 && b.takes(k, c) {
			if draw := b.random.Float64() / k.cost; draw < least {
				chosen, least = k, draw
			}
		}
	}
	if chosen == nil {
		return bins
	}
	if id := b.open(chosen); !slices.Contains(bins, id) {
		bins = append(bins, id)
	}
	return bins
}
