// Package preempt seats pods and gangs by evicting running pods of lower priority.
package preempt

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Evictor makes the evictions of one ledger, whose problem must list the running pods.
type Evictor struct {
	ctx    context.Context
	ledger *ledger.Ledger
	picker *pack.Picker
	placer *joint.Placer
	mix    *pack.Mix

	budgets budgets
	pending map[gang.Key]*problem.Gang
	sorted  [][]*cluster.Pod // by node, in queue order; made on first use
}

// New returns an evictor.
func New(ctx context.Context, l *ledger.Ledger, mix *pack.Mix, picker *pack.Picker, placer *joint.Placer) *Evictor {
	e := &Evictor{
		ctx: ctx, ledger: l, picker: picker, placer: placer, mix: mix, budgets: budgets{Account: l.Running.Budgets.NewAccount()},
		pending: map[gang.Key]*problem.Gang{}, sorted: make([][]*cluster.Pod, len(l.Nodes)),
	}
	for _, g := range l.Gangs {
		e.pending[g.Key] = g
	}
	return e
}

// harm ranks sets of victims: by the most important, then by number, then by the sum
// of priorities. Pods that are terminating anyway do not count.
type harm struct{ highest, pods, sum int64 }

func harmOf(victims []*cluster.Pod) harm {
	h := harm{highest: math.MinInt64}
	for _, pod := range victims {
		if !pod.Terminating {
			h = harm{max(h.highest, int64(pod.Priority)), h.pods + 1, h.sum + int64(pod.Priority)}
		}
	}
	return h
}

func (h harm) compare(other harm) int {
	return cmp.Or(cmp.Compare(h.highest, other.highest), cmp.Compare(h.pods, other.pods), cmp.Compare(h.sum, other.sum))
}

// option is a node, and who must leave for a pod to fit there.
type option struct {
	node    int32
	victims []*cluster.Pod
	harm    harm
}

func (a option) compare(b option) int {
	return cmp.Or(a.harm.compare(b.harm), cmp.Compare(a.node, b.node))
}

// Fill seats up to n pods of the class within a set of nodes, or anywhere if that is
// nil, evicting only for those that fit no other way. It returns how many.
func (e *Evictor) Fill(c *problem.Class, n int32, within labels.Bitset) int32 {
	seated := e.fill(c, n, within)
	if seated < n && e.ledger.Running.Waivable {
		e.budgets.waived = true
		seated += e.fill(c, n-seated, within)
		e.budgets.waived = false
	}
	return seated
}

func (e *Evictor) fill(c *problem.Class, n int32, within labels.Bitset) int32 {
	left := n - e.picker.Fill(c, n, within, ledger.Preemption)
	// Options are kept from pod to pod and checked before use. Once they run out, the
	// evictions made meanwhile may have opened new ones.
	for before := int32(0); left > 0 && left != before && c.Preempts && e.ctx.Err() == nil; {
		before = left
		options := e.options(c, within)
		for left > 0 && len(options) > 0 && e.ctx.Err() == nil {
			stale := options[0]
			options = options[1:]
			fresh, ok := e.option(c, stale.node)
			if ok && fresh.compare(stale) <= 0 {
				if !e.seat(c, fresh) {
					continue
				}
				left--
				left -= e.picker.Fill(c, left, within, ledger.Preemption)
				fresh, ok = e.option(c, stale.node)
			}
			if ok {
				i, _ := slices.BinarySearchFunc(options, fresh, option.compare)
				options = slices.Insert(options, i, fresh)
			}
		}
	}
	return n - left
}

func (e *Evictor) options(c *problem.Class, within labels.Bitset) (options []option) {
	for node := range c.Nodes.Allowed.All() {
		if (within == nil || within.Has(node)) && e.ctx.Err() == nil {
			if o, ok := e.option(c, int32(node)); ok {
				options = append(options, o)
			}
		}
	}
	slices.SortFunc(options, option.compare)
	return options
}

// seat evicts the victims and places a pod, unless earlier placements rest on them.
func (e *Evictor) seat(c *problem.Class, o option) bool {
	mark := len(e.ledger.Evictions())
	e.evict(o.victims, c)
	if !e.ledger.Fits(c, o.node) || e.bearing(o.victims) && !e.replays() {
		e.restoreTo(mark)
		return false
	}
	e.ledger.Place(c, o.node, ledger.Preemption)
	return true
}

// bearing reports whether the binding order of placed pods may depend on the victims.
func (e *Evictor) bearing(victims []*cluster.Pod) bool {
	l := e.ledger
	for _, pod := range victims {
		for _, id := range l.CountersOf(pod) {
			if counter := l.Counters[id]; counter.Ordering && slices.ContainsFunc(counter.Readers, e.hasPlaced) {
				return true
			}
		}
		// A placed pod may have shared the victim's attachment, on a node over its limit.
		if pod.UsesVolumes && e.sharesNodeWithVolumes(pod) {
			return true
		}
	}
	return false
}

func (e *Evictor) hasPlaced(c *problem.Class) bool { return e.ledger.Placed(c) > 0 }

func (e *Evictor) sharesNodeWithVolumes(pod *cluster.Pod) bool {
	node := e.ledger.NodeOf(pod)
	return node >= 0 && slices.ContainsFunc(e.ledger.On(node), func(rank int32) bool { return e.ledger.Pods[rank].Class.Need != nil })
}

func (e *Evictor) replays() bool { return e.ledger.Replay(e.ledger.Order()) < 0 }

func (e *Evictor) evict(victims []*cluster.Pod, c *problem.Class) {
	for _, pod := range victims {
		e.ledger.Evict(pod, c)
		e.budgets.charge(pod, 1)
	}
}

func (e *Evictor) restore(victims []*cluster.Pod) {
	for _, pod := range slices.Backward(victims) {
		e.ledger.Restore(pod)
		e.budgets.charge(pod, -1)
	}
}

// since returns the victims of the evictions from the mark on.
func (e *Evictor) since(mark int) (victims []*cluster.Pod) {
	for _, eviction := range e.ledger.Evictions()[mark:] {
		victims = append(victims, eviction.Pod)
	}
	return victims
}

func (e *Evictor) restoreTo(mark int) { e.restore(e.since(mark)) }

// Reprieve takes back the evictions, from the mark on, that the placements can do
// without: the most important pods first, and a gang's together. It reports whether
// there were any.
func (e *Evictor) Reprieve(mark int) (spared bool) {
	l := e.ledger
	evictions := slices.Clone(l.Evictions()[mark:])
	slices.SortFunc(evictions, func(a, b ledger.Eviction) int { return cluster.Compare(a.Pod, b.Pod) })
	for _, eviction := range evictions {
		if !l.Evicted(eviction.Pod) || e.ctx.Err() != nil {
			continue
		}
		unit := []*cluster.Pod{eviction.Pod}
		if g := e.gangOf(eviction.Pod); g != nil && e.short(g, nil) {
			unit = slices.DeleteFunc(slices.SortedFunc(slices.Values(g.Bound), cluster.Compare), func(pod *cluster.Pod) bool { return !l.Evicted(pod) })
		}
		if e.restore(unit); e.tolerated(unit) {
			spared = true
		} else {
			e.evict(unit, eviction.For)
		}
	}
	return spared
}

// tolerated reports whether the placements still stand now that the pods are back.
func (e *Evictor) tolerated(pods []*cluster.Pod) bool {
	l, replay := e.ledger, false
	for _, pod := range pods {
		node := l.NodeOf(pod)
		if node < 0 {
			continue
		}
		for _, rank := range l.On(node) {
			if slices.ContainsFunc(l.Pods[rank].Class.Asks, func(ask problem.Ask) bool { return l.Room(node)[ask.Resource] < 0 }) {
				return false
			}
		}
		replay = replay || pod.UsesVolumes || l.Reserved != nil && len(l.Reserved[node]) > 0 ||
			slices.ContainsFunc(l.CountersOf(pod), func(id int32) bool { return slices.ContainsFunc(l.Counters[id].Readers, e.hasPlaced) })
	}
	return !replay || e.replays()
}
