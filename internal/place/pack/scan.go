package pack

import (
	"iter"
	"math"
	"slices"
)

const (
	// Tight and Ahead compare only so many spare nodes of a group, and fewer as the classes get very
	// many, so that its cost does not grow with classes times nodes. Narrower windows place fewer
	// pods in BenchmarkStages, and wider ones slow BenchmarkAwkward/all_different_and_too_many.
	widestWindow, narrowestWindow = 2048, 128
	windowBudget                  = widestWindow * 1024

	// However many groups there are, Tight fills only so many windows. See BenchmarkAwkward/many_small_gangs.
	fullWindows = 2

	// Ahead has a smaller budget, as it is not there to place more of this batch. A class shares its
	// window among its groups. Each gets some nodes, unless there are so many that no rule tells apart.
	aheadBudget, narrowestShare, fullShares = widestWindow * 192, 8, 64

	// It fills at most so many windows with nodes whose pods repel the class. See BenchmarkAwkward/task_classes.
	repelledWindows = 8

	// The members of gangs, each of which is tried several times, compare fewer nodes still, and only those
	// of the first groups that have so many. See BenchmarkSchedule/gangs.
	gangBudget, narrowestForGangs = widestWindow * 16, 48

	// fewNodes is how many nodes are quicker to scan than to search a tree or a sieve for. See
	// BenchmarkAwkward/each_with_its_own_nodes.
	fewNodes = 16
)

// setWindow shares out the budget among the classes, or among the turns of those that wait for one another, if they are more.
// See BenchmarkAwkward/spread_with_volumes_in_each_zone.
func (p *Picker) setWindow() {
	if p.class.Ordered {
		p.turns++
	}
	sharers := max(p.mix.classes, p.turns, 1)
	p.window = min(max(windowBudget/sharers, narrowestWindow), widestWindow)
	if p.style == Ahead {
		p.window = min(aheadBudget/sharers, widestWindow)
	}
}

// roomy yields the nodes of a group that have room for the class, from some node on and
// wrapping around.
func (p *Picker) roomy(group, start int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		nodes := p.groups.Nodes[group]
		if p.ledger.Graded() && len(nodes) > max(fewNodes, len(p.ledger.Nodes)/64) {
			p.query.Among(p.groups.Set(group), start)(yield)
			return
		}
		at, _ := slices.BinarySearch(nodes, start)
		for range nodes {
			if at == len(nodes) {
				at = 0
			}
			if !p.ledger.HasRoom(p.class, nodes[at]) {
				p.passed++
			} else if !yield(nodes[at]) {
				return
			}
			at++
		}
	}
}

// worthScanning reports whether Spread or Pack should scan a group and not search its tree.
func (p *Picker) worthScanning(group int32) bool {
	nodes := p.groups.Nodes[group]
	switch {
	case len(nodes) <= fewNodes:
		return true
	case p.trees[group] == nil && p.scanned < 2*len(p.ledger.Nodes): // about what the trees cost
		p.scanned += len(nodes)
		return true
	case !p.ledger.Graded():
		return false
	}
	found := 0
	for range p.roomy(group, 0) {
		found++
		if found > fewNodes {
			return false
		}
	}
	return true
}

// enough returns after how many candidates, of all groups together, the class looks no further. There
// is a limit only for those that are indifferent to the group: members of gangs, and pods that are packed tightly.
func (p *Picker) enough() int {
	switch c := p.class; {
	case c.Gang == nil && p.style == Tight && len(c.Wide) == 0:
		return fullWindows*p.window + int(p.wanted)
	case c.Gang == nil || !p.style.scans() || len(c.Wide) > 0 || c.Prefers():
		return math.MaxInt
	}
	return p.gangWindow()
}

func (p *Picker) gangWindow() int {
	return max(gangBudget/max(p.mix.classes, 1), narrowestForGangs) + int(p.wanted)
}

// scan lists the nodes of the cursor's group where the class fits. Tight and Ahead stop once their
// window is full, and go on from there the next time.
func (p *Picker) scan(cur *cursor) {
	limit := math.MaxInt
	switch p.style {
	case Tight:
		limit = p.window + int(min(p.wanted, cur.Quota))
	case Ahead:
		least := narrowestShare
		if len(p.class.Wide)+len(p.class.WideSoft) == 0 {
			least = min(least, fullShares*narrowestShare/len(p.cursors))
		}
		limit = max(p.sight.window(p.window)/len(p.cursors), least) + int(min(p.wanted, cur.Quota, 2*(p.wanted/p.sharers+1)))
	}
	looks := math.MaxInt
	if p.style == Ahead && !p.partners.many {
		looks = repelledWindows * limit
	}
	partners := p.partners.in(cur.Group)
	for _, partner := range partners {
		p.consider(cur, partner.node())
	}
	for node := range p.roomy(cur.Group, p.scanAt[cur.Group]) {
		if _, done := slices.BinarySearch(partners, spotOf(cur.Group, node)); done {
			continue
		}
		found := p.found
		limit -= p.consider(cur, node)
		looks -= p.found - found
		if limit == 0 || looks == 0 {
			p.scanAt[cur.Group] = node + 1
			break
		}
	}
}

// consider makes a node a candidate if the class fits it, and returns 1 if it takes up a place in
// the window: Ahead goes on past those that miss a preference. If one pod is wanted, only the best candidate is kept.
func (p *Picker) consider(cur *cursor, node int32) int {
	if !p.ledger.FitsLocally(p.class, node) {
		p.passed++
		return 0
	}
	p.found++
	c := p.exact(node)
	if p.wanted > 1 || len(cur.candidates) == 0 {
		cur.candidates = append(cur.candidates, c)
	} else if c.less(cur.candidates[0]) {
		cur.candidates[0] = c
	}
	if p.style == Ahead && c.cost > p.partners.missed<<p.shift+scoreSpan {
		return 0
	}
	return 1
}
