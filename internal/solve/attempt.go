package solve

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/preempt"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/repair"
	"github.com/flowsched/flowsched/internal/route"
)

// batch is what the attempts at one set of classes share.
type batch struct {
	Options
	classes  []*problem.Class // by falling priority, then from large to small
	groups   *problem.Groups
	mix      *pack.Mix
	barriers []barrier // in queue order
	// exact is set if packing and repair have nothing to add: the pods are independent and
	// of one size, for which the flow is optimal, or they are all alike.
	exact bool
}

// barrier is a gang, a part that it could do without, or a nominated pod. Once placed it
// cannot give way to an earlier pod, so the pods before it in the queue must have had their turn.
type barrier struct {
	turn    int32
	gang    *problem.Gang
	part    *problem.Part // of the gang
	nominee *problem.Class
}

func newBatch(l *ledger.Ledger, classes []*problem.Class, options Options) *batch {
	b := &batch{Options: options, classes: classes, groups: l.Group(classes), mix: pack.NewMix(l, classes, len(l.Gangs) > 0)}
	slices.SortFunc(b.classes, b.order)
	for _, c := range classes {
		if c.Nominated >= 0 && c.Gang == nil {
			turn := sort.Search(len(l.Pods), func(rank int) bool { return l.Pods[rank].Priority <= c.Priority })
			b.barriers = append(b.barriers, barrier{turn: int32(turn), nominee: c})
		}
	}
	slices.SortFunc(b.barriers, func(x, y barrier) int { return cmp.Compare(x.nominee.ID, y.nominee.ID) })
	for _, g := range l.Gangs {
		if slices.ContainsFunc(g.Classes, func(c *problem.Class) bool { return len(c.Pods) > 0 }) {
			b.barriers = append(b.barriers, gangBarriers(g)...)
		}
	}
	slices.SortStableFunc(b.barriers, func(x, y barrier) int { return cmp.Compare(x.turn, y.turn) })
	oneSize := !slices.ContainsFunc(classes, func(c *problem.Class) bool { return !c.Plain() || !slices.Equal(c.Request, classes[0].Request) })
	b.exact = len(b.barriers) == 0 && !b.NoFlow && (oneSize || len(classes) == 1 && !repair.Helps(classes[0]))
	return b
}

func (b *batch) order(x, y *problem.Class) int {
	return cmp.Or(cmp.Compare(y.Priority, x.Priority), b.mix.Larger(x, y))
}

// attempt is one way to plan a batch.
//
// Under a policy it is hopeful: barriers go first, so that no flexible pod strands
// them, and then all other pods are routed at once. When packing tightly it keeps to
// queue order.
type attempt struct {
	*batch
	repair.Bench
	style   pack.Style
	router  *route.Router
	evictor *preempt.Evictor // nil unless pods may be evicted

	onShortage func() // is called when a pod finds no room
	rearranged bool   // by repair, which ignores the policy and the preferences
	fault      error  // of the router

	listed  []bool           // by class: it is in the batch
	served  int32            // the rank up to which pods have had their turn
	joining []*problem.Class // of the gangs started since
	started map[*problem.Gang]bool
	refused map[*problem.Gang]*explain.Explanation
	// parts has those that have had a turn of their own, with why if they did not start.
	parts map[*problem.Part]*explain.Explanation
}

func (b *batch) attempt(ctx context.Context, l *ledger.Ledger, style pack.Style) *attempt {
	a := &attempt{
		batch: b, style: style, onShortage: func() {}, listed: make([]bool, len(l.Classes)),
		Bench:   repair.Bench{Ctx: ctx, Ledger: l, Groups: b.groups, Mix: b.mix, Want: make([]int32, len(l.Classes))},
		router:  &route.Router{Ledger: l, Groups: b.groups, Mix: b.mix, Style: style},
		started: map[*problem.Gang]bool{}, refused: map[*problem.Gang]*explain.Explanation{},
		parts: map[*problem.Part]*explain.Explanation{},
	}
	for _, c := range b.classes {
		a.listed[c.ID] = true
	}
	a.pickBy(style)
	return a
}

func (a *attempt) pickBy(style pack.Style) {
	a.Picker = pack.NewPicker(a.Ctx, a.Ledger, a.groups, a.mix, style)
	a.Placer = joint.NewPlacer(a.Ctx, a.Ledger, a.groups, a.mix, a.Picker)
}

func (a *attempt) run() {
	for _, b := range a.barriers {
		if a.style == pack.Tight {
			a.serveUpTo(b.turn)
		}
		switch {
		case b.part != nil:
			a.admitPart(b.gang, b.part)
		case b.gang != nil:
			a.admit(b.gang)
		case a.evictor != nil:
			a.evictor.Fill(b.nominee, 1, nil)
		default:
			a.Picker.Fill(b.nominee, 1, nil, ledger.Greedy)
		}
	}
	a.serveUpTo(int32(len(a.Ledger.Pods)))
	a.finish()
}

// finish repeats the last stages until none has anything to add.
func (a *attempt) finish() {
	// Each round but the last two starts a gang or evicts for a pod.
	for again, reprieved, rounds := true, false, len(a.Ledger.Pods)+2; again && rounds > 0 && a.Ctx.Err() == nil; rounds-- {
		a.Settle(a.classes)
		again = a.retryGangs() || a.preempt(a.classes)
		if !again && !reprieved && a.evictor != nil {
			again, reprieved = a.evictor.Reprieve(0), true
		}
	}
}

// polish brings a tightly packed or repaired plan back towards the policy and the preferences.
func (a *attempt) polish(ctx context.Context) {
	if a.Ctx = ctx; a.style != pack.Tight && !a.rearranged || ctx.Err() != nil {
		return
	}
	a.pickBy(a.Policy)
	a.Polish(a.classes)
	a.finish()
}

// jumped reports whether a hopeful attempt let a barrier in while an earlier pod waits.
func (a *attempt) jumped() bool {
	if a.style == pack.Tight {
		return false
	}
	last := int32(0)
	for _, b := range a.barriers {
		if a.letIn(b) || b.nominee != nil && a.Ledger.Placed(b.nominee) > 0 {
			last = b.turn
		}
	}
	return slices.ContainsFunc(a.Waiting(a.classes), func(c *problem.Class) bool { return a.Ledger.Pods[a.Ledger.Next(c)].Due < last })
}
