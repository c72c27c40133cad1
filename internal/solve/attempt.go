package solve

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/improve/repair"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/place/route"
	"github.com/flowsched/flowsched/internal/problem"
)

// attempt is one way to plan a batch.
//
// Under a policy the commitments go first, so that no flexible pod strands them, and then all
// other pods are routed at once. When packing tightly it keeps to queue order.
type attempt struct {
	*batch
	repair.Draft
	style   pack.Style
	router  *route.Router
	evictor *preempt.Evictor // nil unless pods may be evicted

	onShortage    func() // is called when a pod finds no room
	unrouted      bool   // it does without a network
	jammed        bool   // packing has left so many pods over that it has given up
	rearranged    bool   // by repair, which ignores the policy and the preferences
	fault         error  // of the router
	resting, rest int    // the turns that gathering sits out now, and the next time
	credit        Credit

	listed     []bool           // by class: it is in the batch
	served     int32            // the rank up to which pods have had their turn
	joining    []*problem.Class // of the gangs started since
	started    map[*problem.Gang]bool
	precedents precedents
	refused    Refusals // where a part that has started has nil
}

func (b *batch) attempt(ctx context.Context, x *room.Index, style pack.Style) *attempt {
	x.Wary = true
	a := &attempt{
		batch: b, style: style, onShortage: func() {}, listed: make([]bool, len(x.Classes)),
		Draft:   repair.Draft{Index: x, Ctx: ctx, Groups: b.groups, Mix: b.mix, Want: make([]int32, len(x.Classes))},
		router:  &route.Router{Ledger: x.Ledger, Groups: b.groups, Mix: b.mix, Style: style},
		started: map[*problem.Gang]bool{},
		refused: newRefusals(),
	}
	for _, c := range b.classes {
		a.listed[c.ID] = !c.Standby
	}
	a.pickBy(style)
	return a
}

func (a *attempt) pickBy(style pack.Style) {
	a.Picker = pack.NewPicker(a.Ctx, a.Index, a.groups, a.mix, style)
	a.Placer = joint.NewPlacer(a.Ctx, a.Ledger, a.groups, a.mix, a.Picker)
}

// run goes down the queue once, from one commitment to the next.
func (a *attempt) run() {
	for _, c := range a.commitments {
		if a.style == pack.Tight {
			a.serveUpTo(c.turn)
		}
		switch {
		case c.part != nil:
			a.startPart(c.gang, c.part)
		case c.gang != nil:
			a.startGang(c.gang)
		case a.evictor != nil:
			a.earn(&a.credit.Preemption, func() { a.evictor.Fill(c.nominee, 1, nil) })
		default:
			a.Picker.Fill(c.nominee, 1, nil)
		}
	}
	a.serveUpTo(int32(len(a.Pods)))
	if !a.jammed {
		a.finish()
	}
}

// finish repeats the last stages until none has anything to add. Each round but the last two
// starts a gang or evicts for a pod.
func (a *attempt) finish() {
	reprieved := a.evictor == nil
	for again, rounds := true, len(a.Pods)+2; again && rounds > 0 && a.Ctx.Err() == nil; rounds-- {
		a.settle(a.classes)
		again = a.retryGangs() || a.preempt(a.classes)
		if !again && !reprieved {
			again, reprieved = a.evictor.Reprieve(a.Victims()), true
		}
	}
}

// goOnEvicting takes a finished attempt that could not evict, and evicts for the pods of a larger batch
// that it leaves waiting, as the next plan would.
func (a *attempt) goOnEvicting(ctx context.Context, b *batch) *attempt {
	next := b.attempt(ctx, a.Index, a.style)
	next.started, next.refused, next.credit, next.served, next.rearranged, next.Want = a.started, a.refused, a.credit, a.served, a.rearranged, a.Want
	for _, c := range b.classes {
		if next.open(c) {
			next.Want[c.ID] = int32(len(c.Pods))
		}
	}
	next.evictor = preempt.New(next.Ctx, next.Ledger, next.mix, next.Picker, next.Placer)
	next.finish()
	return next
}

// polish is for a plan that was packed tightly or repaired. It may give a waiting pod a claim on several
// later ones. If that costs pods, and only the policy would gain, it is undone.
func (a *attempt) polish(ctx context.Context) {
	a.Ctx = ctx
	if a.style != pack.Tight && !a.rearranged || ctx.Err() != nil {
		return
	}
	a.pickBy(a.Policy)
	before, credit := a.Size(), a.credit
	var restore func()
	if len(a.commitments) == 0 && a.evictor == nil && len(a.Waiting(a.classes)) > 0 && !slices.ContainsFunc(a.classes, (*problem.Class).Prefers) {
		restore = a.Save()
	}
	a.Polish(a.classes)
	a.finish()
	if restore != nil && a.Size() < before {
		restore()
		a.credit = credit
	}
}

// earn credits a stage with the pods that some work adds to the plan.
func (a *attempt) earn(stage *int, work func()) {
	before := a.Size()
	work()
	*stage += a.Size() - before
}

// finalCredit gives greed what no stage has earned. Where repair has traded several small pods
// for an earlier large one, the loss is taken off the other stages.
func (a *attempt) finalCredit() Credit {
	c, left := a.credit, a.Size()
	for _, stage := range []*int{&c.Gangs, &c.Preemption, &c.Repair, &c.Flow} {
		*stage = min(max(*stage, 0), left)
		left -= *stage
	}
	c.Greedy = left
	return c
}
