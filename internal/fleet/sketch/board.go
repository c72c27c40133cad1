// Package sketch searches for good fleets on a model in which nodes can be opened, closed and
// resized, which a ledger does not allow.
//
// The model follows every rule of a problem, but not what depends on the binding order alone, nor
// what a rule with state shares between nodes. So a sketch is only a proposal, for the engine to prove.
//
// A site is a node of the problem: a real one, or the sample of a template. A bin is a node of
// the sketch. It stands at a site, and many new bins may stand at one sample.
package sketch

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Offer is a template that may be bought.
type Offer struct {
	Site  int32
	Price float64
	Stock int
	// Room is what a node has of each resource, whatever its sample has. The board takes it over.
	Room []int64
	// Residents are the pods that come with each node. They are in the problem only to be measured.
	Residents []*problem.Pod
	// Equipment is equal for offers to which the rules with state give the same limits.
	Equipment string
}

// Seat puts a pod, known by its rank, in a bin. A real node's bin has the number of its site.
type Seat struct{ Pod, Bin int32 }

// Purchase is a new bin, and the offer that it is made from.
type Purchase struct {
	Bin   int32
	Offer int
}

// tolerance is the share by which sums of the same prices may differ.
const tolerance = 1e-9

// nowhere is the bin of a pod that has none.
const nowhere = -1

// Board is a fleet in the making. It is not safe for concurrent use.
type Board struct {
	*problem.Problem
	ctx    context.Context
	ledger *ledger.Ledger // stays empty, and is asked about the rules with state
	random *rand.Rand
	width  int
	steps  int // spent so far; one is about a look at one bin for one pod

	classes  []class            // by ID
	sets     []*problem.NodeSet // of those that have pods to seat
	counters []counter
	scopes   []*scope
	kinds    []*kind // cheapest first
	cells    []*cell
	worth    []float64 // of one unit of each resource
	bound    float64   // on the price of seating all the pods

	bins    []bin
	free    []int64 // by bin and resource
	real    []int32 // the bins of the real nodes
	all     []int32 // those, and then the new ones, open or not
	spare   []int32 // new bins that were closed, and may still be
	at      []int32 // by rank
	cost    float64 // of the open new bins
	journal []entry
	// cautious reckons every spread with the domains that could still be bought.
	cautious bool

	// Scratch:
	load    []int64
	changes []int
	near    []int32
	loose   []loosePod
	stamp   int
}

type bin struct {
	site int32
	kind *kind // nil for a real node
	open bool
	pods []int32
}

// New returns a board with the real nodes open, and no pod seated. Of the problem's pods, only
// those given may be seated.
func New(ctx context.Context, p *problem.Problem, offers []Offer, pods []int32) *Board {
	b := &Board{
		Problem: p, ctx: ctx, ledger: ledger.New(p), random: rand.New(rand.NewPCG(1, 1)), width: len(p.Resources),
		bins: make([]bin, len(p.Nodes), len(p.Nodes)+64), free: slices.Clone(p.Free), at: slices.Repeat([]int32{nowhere}, len(p.Pods)),
	}
	b.readRules(pods)
	b.readOffers(offers)
	sample := make([]bool, len(p.Nodes))
	for _, offer := range offers {
		sample[offer.Site] = true
	}
	for site := range int32(len(p.Nodes)) {
		b.bins[site].site = site
		if !sample[site] {
			b.real = append(b.real, site)
			b.apply(entry{change: opened, bin: site}, 1)
		}
		for _, nominee := range p.NomineesOn(site) {
			if b.classes[nominee.ID].size == 0 {
				take(b.room(site), nominee.Request, 1)
			}
		}
	}
	b.all = slices.Clone(b.real)
	return b
}

// Bin returns the bin of a pod, or -1.
func (b *Board) Bin(pod int32) int32 { return b.at[pod] }

// Purchases returns the open new bins.
func (b *Board) Purchases() (all []Purchase) {
	for _, id := range b.bought() {
		all = append(all, Purchase{id, b.bins[id].kind.offer})
	}
	return all
}

func (b *Board) bought() []int32 {
	return slices.DeleteFunc(slices.Clone(b.all[len(b.real):]), func(id int32) bool { return !b.bins[id].open })
}

func (b *Board) room(id int32) []int64 { return b.free[int(id)*b.width:][:b.width] }

func (b *Board) classOf(pod int32) *class { return &b.classes[b.Pods[pod].Class.ID] }

// take subtracts some pods' requests from a room, or with a negative count gives them back.
func take(room, request []int64, pods int64) {
	for r, amount := range request {
		room[r] -= pods * amount
	}
}

func hasRoom(room []int64, c *class) bool {
	for _, ask := range c.Asks {
		if room[ask.Resource] < ask.Amount {
			return false
		}
	}
	return true
}

// entry is one change. The same entry with the opposite sign undoes it.
type entry struct {
	change   change
	sign     int8
	bin, pod int32
	from, to *kind
}

type change uint8

const (
	seated change = iota
	opened
	resized
)

func (b *Board) put(pod, id int32) { b.write(entry{change: seated, sign: 1, bin: id, pod: pod}) }

func (b *Board) lift(pod int32) { b.write(entry{change: seated, sign: -1, bin: b.at[pod], pod: pod}) }

func (b *Board) close(id int32) { b.write(entry{change: opened, sign: -1, bin: id}) }

// open buys a bin.
func (b *Board) open(k *kind) int32 {
	id := b.spareBin()
	b.resize(id, k)
	b.write(entry{change: opened, sign: 1, bin: id})
	return id
}

func (b *Board) spareBin() int32 {
	for len(b.spare) > 0 {
		id := b.spare[len(b.spare)-1]
		b.spare = b.spare[:len(b.spare)-1]
		if !b.bins[id].open {
			return id
		}
	}
	id, k := int32(len(b.bins)), b.kinds[0]
	b.bins, b.free, b.all = append(b.bins, bin{site: k.Site, kind: k}), append(b.free, k.room...), append(b.all, id)
	return id
}

// resize makes a new bin one of another kind. While it is open, that must be of the same cell.
func (b *Board) resize(id int32, k *kind) {
	if old := b.bins[id].kind; old != k {
		b.write(entry{change: resized, sign: 1, bin: id, from: old, to: k})
	}
}

func (b *Board) write(e entry) {
	b.apply(e, e.sign)
	b.journal = append(b.journal, e)
}

// mark returns the present position in the journal.
func (b *Board) mark() int { return len(b.journal) }

// undo takes back the changes since a mark.
func (b *Board) undo(mark int) {
	for _, e := range slices.Backward(b.journal[mark:]) {
		b.apply(e, -e.sign)
	}
	b.journal = b.journal[:mark]
}

// redo makes again some changes that were undone.
func (b *Board) redo(changes []entry) {
	for _, e := range changes {
		b.write(e)
	}
}

// commit makes the changes so far final.
func (b *Board) commit() { b.journal = b.journal[:0] }

// apply is the one place where a board changes.
func (b *Board) apply(e entry, sign int8) {
	bin := &b.bins[e.bin]
	b.steps++
	switch e.change {
	case seated:
		c := b.classOf(e.pod)
		take(b.room(e.bin), c.Request, int64(sign))
		b.count(c.adds, e.bin, sign)
		if sign > 0 {
			b.at[e.pod], bin.pods = e.bin, append(bin.pods, e.pod)
			return
		}
		last := len(bin.pods) - 1
		i := last // it is mostly the latest
		for bin.pods[i] != e.pod {
			i--
		}
		b.at[e.pod], bin.pods[i], bin.pods = nowhere, bin.pods[last], bin.pods[:last]
	case opened:
		bin.open = sign > 0
		for _, s := range b.scopes {
			s.enter(bin, int32(sign))
		}
		if bin.kind == nil {
			return
		}
		b.count(bin.kind.adds, e.bin, sign)
		b.charge(bin.kind, int(sign))
		if sign < 0 {
			b.spare = append(b.spare, e.bin)
		}
	case resized:
		from, to := e.from, e.to
		if sign < 0 {
			from, to = to, from
		}
		take(b.room(e.bin), from.room, 1)
		take(b.room(e.bin), to.room, -1)
		bin.site, bin.kind = to.Site, to
		if bin.open {
			b.charge(from, -1)
			b.charge(to, 1)
		}
	}
}

func (b *Board) charge(k *kind, nodes int) {
	k.left -= nodes
	b.cost += float64(nodes) * k.cost
}
