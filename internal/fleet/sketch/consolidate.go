package sketch

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// This file closes real nodes, a few at a time, taking first those that save most for each pod moved.

// Action closes some real nodes, and saves more than it buys.
type Action struct {
	Close []int32
	Buy   []Purchase
	Moves []Seat // in order
}

// BenchmarkFleet shows the cost and the time that follow from these.
const (
	// leastSaving, as a share of the price of the nodes that go, is the least that is worth any
	// moves. Without it, whole clusters are moved for a last percent. The manual promises this number.
	leastSaving = 0.02
	// roomCharge is the share of its value that a moved pod is charged for the room that it takes.
	roomCharge = 0.5
	// A set is closed at once if it yields nearYield of what the next might, or on its last try.
	nearYield, maxTries = 0.9, 4
	// smallFleet is the number of nodes up to which every set of them is tried.
	smallFleet = 6
	// replacementWork, divided by the number of pods, is how many more ways to replace some nodes are tried.
	replacementWork = 200
	// maxDeferred is how many pods of those nodes may wait for a partner, or for their turn in a spread.
	maxDeferred = 8
	// consolidateSteps, for each pod and node, bounds a pass.
	consolidateSteps = 100_000
)

// groupSizes are how many neighbours in the order of waste are tried together.
var groupSizes = [...]int{2, 3, 5, 8}

// consolidation is one pass.
type consolidation struct {
	*Board
	prices  map[int32]float64 // of the bins that may be closed
	moves   int               // that are left
	refuted func(bins []int32) bool
	budget  int
	limited bool
	actions []Action

	// hosts are the bins that take pods, those least likely to be closed first.
	hosts []int32
	// skip is, by class, how many of those have no room for it. Their room only shrinks.
	skip []int
}

// candidate is some bins, and what closing them is thought to save for each move.
type candidate struct {
	bins  []int32
	yield float64
	tries int
}

// Consolidate seats the pods in their homes, and returns what saves most within so many moves. It
// also reports whether that limit, or its budget, was in the way.
func (b *Board) Consolidate(homes []Seat, prices map[int32]float64, moves int, refuted func([]int32) bool) (actions []Action, limited bool) {
	m := b.newMarket(func(c *class) int { return c.size }, nil)
	m.solve()
	b.appraise(m)
	b.appraiseRest()
	b.settle(homes)
	c := &consolidation{
		Board: b, prices: prices, moves: moves, refuted: refuted, budget: b.steps + consolidateSteps*(len(b.Pods)+len(b.real)),
		hosts: slices.Clone(b.real), skip: make([]int, len(b.classes)),
	}
	slices.SortStableFunc(c.hosts, func(x, y int32) int { return cmp.Compare(c.hope([]int32{x}), c.hope([]int32{y})) })
	if bins := slices.DeleteFunc(slices.Clone(c.real), c.stays); len(bins) <= smallFleet {
		c.closeBestSubset(bins)
	} else {
		c.closeBest(slices.Collect(slices.Chunk(bins, 1)))
		c.closeBest(c.groups())
	}
	return c.actions, c.limited
}

func (b *Board) settle(seats []Seat) {
	for _, seat := range seats {
		b.put(seat.Pod, seat.Bin)
	}
	b.commit()
}

// appraiseRest gives a worth to the resources, and a value to the classes, that no template has priced.
func (b *Board) appraiseRest() {
	if slices.Max(b.worth) == 0 {
		for r, amounts := range b.Total {
			total := 0.0
			for _, id := range b.real {
				total += float64(amounts[id])
			}
			b.worth[r] = 1 / max(total, 1)
		}
	}
	for i := range b.classes {
		if c := &b.classes[i]; c.wants == nil {
			c.value = b.worthOf(c.Request)
		}
	}
}

func (c *consolidation) stays(id int32) bool { return !c.bins[id].open || c.prices[id] == 0 }

func (c *consolidation) measure(bins []int32) (price, value float64, pods int) {
	for _, id := range bins {
		price, pods = price+c.prices[id], pods+len(c.bins[id].pods)
		for _, pod := range c.bins[id].pods {
			value += c.classOf(pod).value
		}
	}
	return price, value, pods
}

// hope returns the most that closing some bins could save for each move.
func (c *consolidation) hope(bins []int32) float64 {
	price, value, pods := c.measure(bins)
	return yield(price-roomCharge*value, pods)
}

func yield(saving float64, moves int) float64 { return saving / max(float64(moves), 1e-3) }

// groups returns sets of bins that might be replaced together.
func (c *consolidation) groups() (groups [][]int32) {
	bins := slices.DeleteFunc(slices.Clone(c.real), c.stays)
	cells, waste := map[int32]string{}, map[int32]float64{}
	for _, id := range bins {
		price, value, pods := c.measure([]int32{id})
		cells[id], waste[id] = string(c.appendCellKey(nil, id, nil)), yield(price-value, pods)
	}
	slices.SortStableFunc(bins, func(x, y int32) int { return cmp.Or(cmp.Compare(cells[x], cells[y]), cmp.Compare(waste[y], waste[x])) })
	// Where a group starts depends only on its first node, so that a change elsewhere leaves it
	// as it is. Otherwise each pass would try new groups, and find a little more.
	for first, id := range bins {
		draw := int(crc32.ChecksumIEEE([]byte(c.Nodes[id].Name)) >> 1)
		for _, size := range groupSizes {
			if first+size <= len(bins) && draw%(size/2) == 0 {
				groups = append(groups, bins[first:first+size])
			}
		}
	}
	return groups
}

// closeBestSubset closes the set of some bins that saves most.
func (c *consolidation) closeBestSubset(bins []int32) {
	var best []int32
	var changes []entry
	most, tooMany := 0.0, 0.0
	for set := 1; set < 1<<len(bins) && c.ctx.Err() == nil; set++ {
		var subset []int32
		for i, id := range bins {
			if set>>i&1 == 1 {
				subset = append(subset, id)
			}
		}
		if c.refuted(subset) {
			continue
		}
		_, _, pods := c.measure(subset)
		switch saving := c.replace(subset, most); {
		case pods > c.moves:
			tooMany = max(tooMany, saving)
		case saving > 0:
			best, changes, most = subset, slices.Clone(c.journal), saving
		}
		c.undo(0)
	}
	c.limited = tooMany > most
	if best != nil {
		c.redo(changes)
		c.record(best)
	}
}

// closeBest closes those of some sets of bins that save anything, the best first. A set is looked
// at again if it turns out to save less than the next one might.
func (c *consolidation) closeBest(sets [][]int32) {
	byYield := func(x, y candidate) int { return cmp.Compare(x.yield, y.yield) }
	queue := make([]candidate, len(sets))
	for i, bins := range sets {
		queue[len(sets)-1-i] = candidate{bins: bins, yield: c.hope(bins)}
	}
	slices.SortStableFunc(queue, byYield)
	for len(queue) > 0 && c.ctx.Err() == nil {
		next := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		if slices.ContainsFunc(next.bins, c.stays) || c.refuted(next.bins) {
			continue
		}
		_, value, pods := c.measure(next.bins)
		if c.steps > c.budget || pods > c.moves && c.limited {
			c.limited = true
			continue
		}
		saving := c.replace(next.bins, 0)
		next.yield, next.tries = yield(saving-roomCharge*value, pods), next.tries+1
		switch {
		case saving <= 0:
		case pods > c.moves:
			c.limited = true
		case len(queue) > 0 && next.yield < nearYield*queue[len(queue)-1].yield && next.tries < maxTries:
			i, _ := slices.BinarySearchFunc(queue, next, byYield)
			queue = slices.Insert(queue, i, next)
		default:
			c.record(next.bins)
		}
		c.undo(0)
	}
}

// record makes the changes since the last action into one.
func (c *consolidation) record(closed []int32) {
	a := Action{Close: closed}
	for _, e := range c.journal {
		switch bin := &c.bins[e.bin]; {
		case e.sign < 0 || !bin.open:
		case e.change == seated:
			a.Moves = append(a.Moves, Seat{e.pod, e.bin})
			delete(c.prices, e.bin) // so that no pod moves twice in one pass
		case e.change == opened:
			a.Buy, c.hosts = append(a.Buy, Purchase{e.bin, bin.kind.offer}), append(c.hosts, e.bin)
		}
	}
	c.actions, c.moves = append(c.actions, a), c.moves-len(a.Moves)
	c.commit()
}

// replace closes some bins in the cheapest way that it finds, and returns what that saves. If that
// is not more than some amount, it leaves the board as it was and returns zero.
func (c *consolidation) replace(bins []int32, amount float64) float64 {
	var pods []int32
	for _, id := range bins {
		pods = append(pods, c.bins[id].pods...)
	}
	c.largestFirst(pods)
	for _, pod := range pods {
		class := c.classOf(pod)
		for skip := &c.skip[class.ID]; *skip < len(c.hosts) && !c.mayHost(c.hosts[*skip], class); *skip++ {
			c.steps++
		}
	}
	price, _, _ := c.measure(bins)
	before, limit := c.cost, min(price*(1-leastSaving), price*(1-tolerance)-amount)
	var best []entry
	for way := 0; way < 2+replacementWork/(1+len(c.Pods)) && limit > 0; way++ {
		if way > 1 {
			c.random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		}
		if c.vacate(bins, pods, before+limit, way) {
			best, limit = slices.Clone(c.journal), (c.cost-before)*(1-tolerance)
		}
		c.undo(0)
	}
	if best == nil {
		return 0
	}
	c.redo(best)
	return price - (c.cost - before)
}

func (c *consolidation) mayHost(id int32, class *class) bool {
	return c.bins[id].open && hasRoom(c.room(id), class) && class.Nodes.Allowed.Has(int(c.bins[id].site))
}

// vacate closes some bins and seats their pods elsewhere, if that keeps the cost below a limit. The
// ways differ in whether a pod that needs a new bin would rather share one, and in whether all the
// pods leave at once.
func (c *consolidation) vacate(bins, pods []int32, limit float64, way int) bool {
	for _, id := range bins {
		c.close(id)
	}
	// A spread counts a pod until its turn comes, as budgets may make them go one by one.
	spreads := func(r rule) bool { return r.Kind == problem.Even }
	for _, pod := range pods {
		if way%4 > 1 || !slices.ContainsFunc(c.classOf(pod).rules, spreads) {
			c.lift(pod)
		}
	}
	var bought []int32
	seat := func(pod int32) bool {
		if c.at[pod] != nowhere {
			c.lift(pod)
		}
		if c.seat(pod, c.hosts[c.skip[c.Pods[pod].Class.ID]:]) {
			return true
		}
		id := c.insert(pod, bought, limit-c.cost, way%2 == 0)
		if id != nowhere && !slices.Contains(bought, id) {
			bought = append(bought, id)
		}
		return id != nowhere
	}
	var later []int32
	for _, pod := range pods {
		if !seat(pod) {
			if !c.classOf(pod).Ordered {
				return false
			}
			later = append(later, pod)
		}
		if len(later) > maxDeferred {
			return false
		}
	}
	return !slices.ContainsFunc(later, func(pod int32) bool { return !seat(pod) }) && c.partnered(0)
}
