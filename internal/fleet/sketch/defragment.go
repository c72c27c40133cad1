package sketch

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/solve"
)

// This file makes room for waiting pods by moving others. It serves one pod, or one gang's minimum,
// at a time: first greedily, and then by an exhaustive search for fewer moves, while steps last.

const (
	// The whole gets some steps, and more for each pod and node.
	defragmentBase, defragmentSteps = 50_000_000, 20_000
	// The exhaustive searches get searchSteps each, and share searchReserve.
	searchSteps, searchReserve = 200_000, 1_000_000
	// blindMoves is how many moves such a search tries where greed has found no way.
	blindMoves = 4
	// maxClearings is how many nodes greed tries to clear for one pod, once it has cleared one.
	maxClearings = 8
)

// defragmentation is one search.
type defragmentation struct {
	*Board
	home    []int32 // by rank; nowhere for a waiting pod
	placed  []bool  // by rank: it has its seat from the turn that is being served
	moves   int     // that are left
	budget  int
	reserve int
	limited bool
}

// Defragment seats the running pods in their homes, and the waiting pods that fit where they have
// been placed. It then seats what others it can within so many moves. It returns the seats of the
// pods that are not at home, and whether that limit or its budget was in the way.
func (b *Board) Defragment(homes, placed []Seat, moves int) (seats []Seat, limited bool) {
	b.worth = make([]float64, b.width)
	b.appraiseRest()
	b.settle(slices.Concat(homes, placed))
	d := &defragmentation{
		Board: b, home: slices.Repeat([]int32{nowhere}, len(b.Pods)), placed: make([]bool, len(b.Pods)), moves: moves,
		budget: b.steps + defragmentBase + defragmentSteps*(len(b.Pods)+len(b.real)), reserve: searchReserve,
	}
	for _, seat := range homes {
		d.home[seat.Pod] = seat.Bin
	}
	var order []int32 // of the pods that have been seated, which is one in which they can bind
	refused := map[*problem.Class]bool{}
	for _, u := range solve.Chances(b.Problem) {
		pods := slices.DeleteFunc(slices.Clone(u.Ranks), func(pod int32) bool { return b.at[pod] != nowhere })
		if len(pods) == 0 || b.ctx.Err() != nil || refused[b.Pods[pods[0]].Class] || !d.hasTurn(u) {
			continue
		}
		refused[b.Pods[pods[0]].Class] = !d.serve(pods)
		d.moves -= d.moved(0)
		for _, e := range slices.Backward(b.journal) {
			order = append(order, e.pod)
		}
		b.commit()
	}
	for _, seat := range placed {
		order = append(order, seat.Pod)
	}
	listed := make([]bool, len(b.Pods))
	for _, pod := range order {
		if !listed[pod] && d.goHome(pod) != d.home[pod] {
			seats = append(seats, Seat{pod, b.at[pod]})
		}
		listed[pod] = true
	}
	return seats, d.limited
}

// hasTurn reports whether a unit may be seated: a gang's spare members only once it has started.
func (d *defragmentation) hasTurn(u solve.Unit) bool {
	return u.Gang == nil || u.Minimum && !d.started(u.Gang) || !u.Minimum && d.started(u.Gang)
}

func (d *defragmentation) started(g *problem.Gang) bool { return d.starts(g, d.seatedOf(g.Members)) }

// goHome puts back a moved pod for which there is room again, and returns its bin.
func (d *defragmentation) goHome(pod int32) int32 {
	c := d.classOf(pod)
	if home := d.home[pod]; home != nowhere && d.at[pod] != home && !c.Ordered {
		d.lift(pod)
		if !d.seat(pod, []int32{home}) {
			d.undo(0)
		}
		d.commit()
	}
	return d.at[pod]
}

// price returns how many more moves it takes to lift a pod.
func (d *defragmentation) price(pod int32) int {
	if d.at[pod] == d.home[pod] {
		return 1
	}
	return 0
}

// moved returns how many pods have left their homes since a mark.
func (d *defragmentation) moved(mark int) (count int) {
	for _, e := range d.journal[mark:] {
		if e.bin == d.home[e.pod] {
			count -= int(e.sign)
		}
	}
	return count
}

// serve seats all the pods of a turn in the fewest moves that it finds, or else none.
func (d *defragmentation) serve(pods []int32) bool {
	if d.steps > d.budget {
		d.limited = true
		return false
	}
	if !d.roomFor(pods) {
		return false
	}
	d.largestFirst(pods)
	best, fewest := d.greedy(pods)
	tries := min(fewest-1, d.moves)
	if best == nil {
		tries = min(blindMoves+len(pods)-1, d.moves)
	}
	stop := d.steps + min(searchSteps, d.reserve)
	d.reserve += d.steps
	for moves := 0; moves <= tries && d.steps < stop; moves++ {
		if d.search(pods, moves, stop) {
			best, fewest = slices.Clone(d.journal), moves
			d.undo(0)
			break
		}
	}
	d.reserve -= d.steps
	clear(d.placed)
	if best == nil || fewest > d.moves {
		d.limited = d.limited || best != nil
		return false
	}
	d.redo(best)
	return true
}

// roomFor reports whether all the bins together have as much free as some pods ask. Moves add nothing to that.
func (d *defragmentation) roomFor(pods []int32) bool {
	for r := range d.width {
		lacking := 0.0
		for _, pod := range pods {
			lacking += float64(d.classOf(pod).Request[r])
		}
		for i := 0; lacking > 0 && i < len(d.real); i++ {
			lacking -= float64(max(d.room(d.real[i])[r], 0))
		}
		if lacking > 0 {
			return false
		}
	}
	return true
}

// greedy returns the changes that seat some pods, and how many moves they are, or nil. If the pods
// must share a domain, it tries several.
func (d *defragmentation) greedy(pods []int32) (best []entry, fewest int) {
	for _, among := range d.domainsFor(pods) {
		left := slices.Clone(pods)
		for before := 0; len(left) > 0 && len(left) != before; { // some wait for a partner
			before = len(left)
			var refused *class
			left = slices.DeleteFunc(left, func(pod int32) bool {
				if c := d.classOf(pod); c == refused || !d.makeRoom(pod, among) {
					refused = c
					return false
				}
				d.placed[pod] = true
				return true
			})
		}
		if moves := d.moved(0); len(left) == 0 && d.partnered(0) && (best == nil || moves < fewest) {
			best, fewest = slices.Clone(d.journal), moves
		}
		d.undo(0)
		for _, pod := range pods {
			d.placed[pod] = false
		}
	}
	return best, fewest
}

// domainsFor returns the sets of bins in which to try some pods: all the bins, or if the pods must
// share a domain, those of the few domains that need the least cleared.
func (d *defragmentation) domainsFor(pods []int32) (sets [][]int32) {
	c := d.classOf(pods[0])
	r := d.founding(c)
	if r == nil || !d.founds(r) || len(pods) == 1 {
		return [][]int32{d.real}
	}
	type domain struct {
		bins        []int32
		now, atMost float64 // how many such pods it would hold as it is, and without the pods that may move
	}
	domains := make([]domain, r.Domains)
	for _, id := range d.real {
		if at := r.Domain[id]; at >= 0 {
			domains[at].bins = append(domains[at].bins, id)
			if c.Nodes.Allowed.Has(int(id)) {
				domains[at].now += slots(d.room(id), c)
				domains[at].atMost += math.Floor(slots(d.Free[int(id)*d.width:], c))
			}
		}
	}
	d.steps += len(d.real)
	enough := func(x domain) float64 { return min(x.atMost, float64(len(pods))) }
	slices.SortStableFunc(domains, func(x, y domain) int { return cmp.Or(cmp.Compare(enough(y), enough(x)), cmp.Compare(y.now, x.now)) })
	for _, domain := range domains[:min(len(domains), maxStarts)] {
		sets = append(sets, domain.bins)
	}
	return sets
}

// makeRoom seats a pod in one of some bins, moving the fewest others straight to free room.
func (d *defragmentation) makeRoom(pod int32, among []int32) bool {
	if d.seat(pod, among) {
		return true
	}
	type option struct {
		bin   int32
		least int
	}
	var options []option
	for _, id := range among {
		if c := d.classOf(pod); d.hopeful(c, id) {
			options = append(options, option{id, d.leastMoves(c, id)})
		}
	}
	slices.SortStableFunc(options, func(x, y option) int { return x.least - y.least })
	mark, best, fewest, cleared := d.mark(), int32(nowhere), math.MaxInt, 0
	for _, o := range options {
		if o.least >= fewest || cleared == maxClearings || d.steps > d.budget {
			break
		}
		if d.clear(pod, o.bin) && d.moved(mark) < fewest {
			best, fewest = o.bin, d.moved(mark)
		}
		if best != nowhere {
			cleared++
		}
		d.undo(mark)
	}
	return best != nowhere && d.clear(pod, best)
}

// hopeful reports whether a bin would have room for a class without all the pods that may move.
func (d *defragmentation) hopeful(c *class, id int32) bool {
	d.steps++
	return c.Nodes.Allowed.Has(int(id)) && hasRoom(d.Free[int(id)*d.width:], c)
}

// leastMoves returns a number of moves below which a bin has no room for a class.
func (d *defragmentation) leastMoves(c *class, id int32) (least int) {
	for _, ask := range c.Asks {
		lacking := ask.Amount - d.room(id)[ask.Resource]
		d.load = d.load[:0]
		for i := 0; lacking > 0 && i < len(d.bins[id].pods); i++ {
			pod := d.bins[id].pods[i]
			if amount := d.classOf(pod).Request[ask.Resource]; d.price(pod) == 0 {
				lacking -= amount
			} else {
				d.load = append(d.load, amount)
			}
		}
		slices.Sort(d.load)
		d.steps += len(d.load)
		moves := 0
		for ; lacking > 0 && moves < len(d.load); moves++ {
			lacking -= d.load[len(d.load)-1-moves]
		}
		least = max(least, moves)
	}
	return least
}

// clear moves pods out of a waiting pod's way until it fits a bin, and seats it. It may leave
// changes behind if it fails.
func (d *defragmentation) clear(pod, id int32) bool {
	c, stuck, gone := d.classOf(pod), map[*class]bool{}, map[int32]bool{}
	for d.steps <= d.budget {
		d.prepare(c)
		if d.fits(c, id) {
			d.put(pod, id)
			return true
		}
		blockers := slices.DeleteFunc(d.blockers(c, id), func(other int32) bool { return gone[other] || stuck[d.classOf(other)] })
		if len(blockers) == 0 {
			return false
		}
		victim := slices.MaxFunc(blockers, func(x, y int32) int {
			return cmp.Or(d.price(y)-d.price(x), cmp.Compare(d.relief(c, id, x), d.relief(c, id, y)), cmp.Compare(d.classOf(y).value, d.classOf(x).value), int(x-y))
		})
		mark := d.mark()
		gone[victim] = true
		d.lift(victim)
		d.put(pod, id) // so that the victim keeps out of its way
		d.bins[id].open = false
		moved := d.seat(victim, d.real)
		d.bins[id].open = true
		d.lift(pod)
		if !moved {
			d.undo(mark)
			stuck[d.classOf(victim)] = true
		}
	}
	d.limited = true
	return false
}

// blockers returns the pods that might be what keeps a prepared class from a bin, in order.
func (d *defragmentation) blockers(c *class, id int32) (pods []int32) {
	for i := range c.rules {
		r := &c.rules[i]
		if d.holdsIn(r, id) {
			continue
		}
		if r.Kind == problem.Near || r.Domain[id] < 0 {
			return nil
		}
		for _, adder := range d.Counters[r.Counter].Adders {
			d.steps += len(adder.Pods)
			for _, pod := range adder.Pods {
				if d.at[pod] != nowhere && r.Counts(adder.Adds) && r.Domain[d.at[pod]] == r.Domain[id] {
					pods = append(pods, pod)
				}
			}
		}
		break
	}
	if pods == nil && d.obeys(c, id) {
		roomy := hasRoom(d.room(id), c)
		for _, pod := range d.bins[id].pods {
			if d.relief(c, id, pod) > 0 || roomy && d.classOf(pod).Stateful() {
				pods = append(pods, pod)
			}
		}
		d.steps += len(d.bins[id].pods)
	}
	slices.Sort(pods)
	return slices.DeleteFunc(pods, func(pod int32) bool { return d.placed[pod] })
}

// relief returns how much of what a bin lacks for a class another pod takes, as a sum of shares.
func (d *defragmentation) relief(c *class, id, other int32) (sum float64) {
	for _, ask := range c.Asks {
		if lacking := ask.Amount - d.room(id)[ask.Resource]; lacking > 0 && d.at[other] == id {
			sum += float64(min(d.classOf(other).Request[ask.Resource], lacking)) / float64(lacking)
		}
	}
	return sum
}

// search seats some pods within so many moves, trying every way until a number of steps is
// reached. A pod that gives way may take the room of yet others.
func (d *defragmentation) search(pods []int32, moves, stop int) bool {
	if len(pods) == 0 {
		return d.partnered(0)
	}
	pod := pods[0]
	for _, id := range d.real {
		if d.steps > stop {
			break
		}
		if id != d.home[pod] && d.hopeful(d.classOf(pod), id) && d.searchBin(pods, id, moves, stop, nil) {
			return true
		}
	}
	return false
}

// searchBin is search with the first pod in one bin. It leaves alone the pods that are spared,
// since every way without one of those has been tried.
func (d *defragmentation) searchBin(pods []int32, id int32, moves, stop int, spared []int32) bool {
	pod, mark := pods[0], d.mark()
	c := d.classOf(pod)
	d.prepare(c)
	if d.fits(c, id) {
		d.put(pod, id)
		d.placed[pod] = true
		if d.search(pods[1:], moves, stop) {
			return true
		}
		d.placed[pod] = false
		d.undo(mark)
		return false
	}
	if d.leastMoves(c, id) > moves {
		return false
	}
	for _, victim := range d.blockers(c, id) {
		price := d.price(victim)
		if price > moves || slices.Contains(spared, victim) || d.steps > stop {
			continue
		}
		d.lift(victim)
		if d.searchBin(append(slices.Clip(pods), victim), id, moves-price, stop, spared) {
			return true
		}
		d.undo(mark)
		spared = append(slices.Clip(spared), victim)
	}
	return false
}
