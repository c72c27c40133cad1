package solve

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// closing is the last phase where there are queues. The attempts have placed only pods that the
// limits are sure to have room for, and have evicted as if none were placed. Now the account is
// told what was, and each pod that waits is judged by that: so one that found no room uses up
// no limit. What is placed of a queue stays placed.
type closing struct {
	*Solver
	units   []Unit
	runs    []int32  // by unit: how many of its lane in a row, from it on, are of its class
	late    *attempt // made on first use
	started map[*problem.Gang]bool
	stuck   map[*problem.Class]bool // in this pass

	changed, evicted bool // since the attempts
}

func (s *Solver) serveStandby() {
	if s.Queue.Queues == nil {
		return
	}
	if s.Account == nil {
		s.Account = s.Queue.NewAccount()
	}
	f := &closing{Solver: s, started: map[*problem.Gang]bool{}}
	if s.best != nil {
		f.started = s.best.started
	} else {
		s.Refused = newRefusals()
	}
	for _, c := range s.Classes {
		f.count(c, 0)
	}
	if s.Running == nil && !slices.ContainsFunc(s.Classes, func(c *problem.Class) bool { return c.Standby }) {
		return
	}
	f.listUnits()
	// Each pass but the last two places a pod.
	reprieved := false
	for again, passes := true, len(s.Pods)+2; again && passes > 0 && s.ctx.Err() == nil; passes-- {
		again = f.pass()
		if !again && f.evicted && !reprieved {
			s.Account.Rewind()
			f.late.evictor.Reprieve(s.Victims())
			again, reprieved = true, true
		}
	}
	if f.late != nil {
		s.Credit = f.late.finalCredit()
	}
}

// count tells the account of a class's placed pods from some index on.
func (f *closing) count(c *problem.Class, from int32) {
	for _, rank := range c.Pods[from:f.Placed(c)] {
		f.Account.Place(f.Pods[rank].Pod)
	}
	if c.Lane > 0 {
		f.Pin(c)
	}
}

func (f *closing) listUnits() {
	f.units = slices.DeleteFunc(Chances(f.Problem), func(u Unit) bool { return !u.Minimum && f.Pods[u.Ranks[0]].Class.Lane > 0 && f.IsPlaced(u.Ranks[0]) })
	f.runs = make([]int32, len(f.units))
	next := map[int32]int{} // by lane
	for i, u := range slices.Backward(f.units) {
		c := f.classOf(u)
		f.runs[i] = 1
		if j, known := next[c.Lane]; known && f.classOf(f.units[j]) == c {
			f.runs[i] += f.runs[j]
		}
		next[c.Lane] = i
	}
}

func (f *closing) classOf(u Unit) *problem.Class { return f.Pods[u.Ranks[0]].Class }

// attempt returns the means to place any class on the ledger as it is.
func (f *closing) attempt() *attempt {
	if f.late == nil {
		classes := slices.DeleteFunc(slices.Clone(f.Classes), func(c *problem.Class) bool { return len(c.Pods) == 0 })
		a := f.newBatch(context.WithoutCancel(f.ctx), f.Ledger, classes).attempt(f.ctx, f.Index, f.Policy)
		a.started, a.refused, a.credit, f.late = f.started, f.Refused, f.Credit, a
		if f.Running != nil {
			a.evictor = preempt.New(f.ctx, a.Ledger, a.mix, a.Picker, a.Placer)
		}
	}
	return f.late
}

// pass goes down the queue once, and reports whether it placed anything.
func (f *closing) pass() (placed bool) {
	f.Account.Rewind()
	f.OverLimit, f.stuck = map[*problem.Class]string{}, map[*problem.Class]bool{}
	for i, u := range f.units {
		switch c := f.classOf(u); {
		case f.ctx.Err() != nil:
		case u.Minimum && !f.started[u.Gang]:
			placed = f.start(u, nil) || placed
		case u.Minimum || f.stuck[c] || f.IsPlaced(u.Ranks[0]) || u.Gang != nil && !f.started[u.Gang]:
		case c.Part != nil && joint.Lacks(f.Ledger, c.Part):
			placed = f.start(u, c.Part) || placed
		case c.Lane == 0 && f.Running == nil: // its class has pods of other queues, and found no room
		default:
			placed = f.seat(c, f.runs[i]) || placed
		}
	}
	if f.evicted && placed {
		f.settleOutsiders()
	}
	return placed
}

// settleOutsiders restores fairness among the pods that are in no queue, now that room has been freed.
func (f *closing) settleOutsiders() {
	a := f.attempt()
	outsiders := slices.DeleteFunc(slices.Clone(a.classes), func(c *problem.Class) bool { return c.Lane > 0 || c.Gang != nil })
	for _, c := range outsiders {
		a.Want[c.ID] = int32(len(c.Pods))
	}
	a.settle(outsiders)
}

func (f *closing) podsAt(ranks []int32) []*cluster.Pod {
	pods := make([]*cluster.Pod, len(ranks))
	for i, rank := range ranks {
		pods[i] = f.Pods[rank].Pod
	}
	return pods
}

// mayEvictFor reports whether evictions might help a class.
func (f *closing) mayEvictFor(c *problem.Class, entitled bool) bool {
	return f.Running != nil && c.Preempts && !f.Account.Stops(c.First) && (c.Lane > 0 || f.changed) && f.Account.HasVictims(c.First, queue.Grounds{Priority: true, Share: entitled})
}

// seat places the next pod of a class and, if it must evict for that, up to a run of them at once.
func (f *closing) seat(c *problem.Class, run int32) bool {
	before := f.Placed(c)
	next := f.podsAt(c.Pods[before:][:1])
	mayFit := f.changed || c.Standby && (f.Running != nil || !f.Infeasible[c.ID])
	if mayFit && f.Account.Allows(next) && f.attempt().Picker.Fill(c, 1, nil) == 1 {
		f.count(c, before)
		f.changed = true
		return true
	}
	if entitled := f.Account.Entitled(next, c.Entitled) > 0; f.mayEvictFor(c, entitled) {
		if c.Entitled && entitled && !f.Account.InOrder(c.First) {
			run = f.Left(c)
		}
		run = min(run, f.Left(c))
		if entitled {
			run = int32(f.Account.Entitled(f.podsAt(c.Pods[before:][:run]), c.Entitled))
		}
		a := f.attempt()
		for ; run > 0; run /= 2 { // fewer may leave the limits less to make up
			paid := f.pay([]*problem.Class{c}, entitled, func() bool {
				run = a.evictor.Fill(c, run, nil)
				return run > 0
			})
			if paid {
				a.credit.Preemption += int(run)
				return true
			}
		}
	}
	f.wait(next, c.Entitled, c)
	return false
}

// start brings a gang to its minimum or, if it has started, makes one of its parts whole.
func (f *closing) start(u Unit, part *problem.Part) bool {
	g, first, pods := u.Gang, f.classOf(u), f.podsAt(u.Ranks)
	classes, refusal := g.Classes, f.Refused.Gangs[g]
	if part != nil {
		classes, refusal = part.Classes, f.Refused.Parts[part]
	}
	entitled := f.Account.Entitled(pods, first.Entitled) == len(pods)
	standby := slices.ContainsFunc(classes, func(c *problem.Class) bool { return c.Standby })
	if f.mayEvictFor(first, entitled) || (standby || f.changed) && f.Account.Allows(pods) {
		a, goal := f.attempt(), joint.ForGang(f.Problem, g)
		obstacle := a.obstacle(g, goal)
		if part != nil {
			goal, obstacle = joint.ForPart(f.Problem, g, part), nil
		}
		started := obstacle == nil && f.pay(classes, entitled, func() bool { return a.place(goal) })
		if started {
			a.begin(g, part)
			return true
		}
		refusal = cmp.Or(refusal, obstacle) // one from its own turn says more
		if refusal == nil {
			refusal = a.refusal(g, part, goal)
		}
	}
	why := f.wait(pods, first.Entitled, classes...)
	if why != "" {
		refusal = &explain.Explanation{Message: g.Key.String() + ": " + why}
		for _, c := range classes {
			f.OverLimit[c] = refusal.Message
		}
	}
	if part != nil {
		f.Refused.Parts[part] = refusal
	} else if refusal != nil {
		f.Refused.Gangs[g] = refusal
	}
	return false
}

// wait notes that some pods were not placed at their turn, and returns the limit to blame, if any.
func (f *closing) wait(pods []*cluster.Pod, entitled bool, classes ...*problem.Class) string {
	why := f.Account.Wait(f.Queue, pods, entitled)
	for _, c := range classes {
		f.stuck[c] = true
		if why != "" {
			f.OverLimit[c] = why
		}
	}
	return why
}

// pay keeps what some work places of the classes if the limits have room for it, or can be given
// that by evictions.
func (f *closing) pay(classes []*problem.Class, entitled bool, work func() bool) bool {
	a, before := f.attempt(), make([]int32, len(classes))
	for i, c := range classes {
		before[i] = f.Placed(c)
	}
	if a.evictor != nil {
		a.evictor.Entitled = func(*problem.Class) bool { return entitled }
	}
	var victims []*cluster.Pod
	credit := a.credit
	paid := f.Try(func() bool {
		mark := f.Mark()
		if !work() {
			return false
		}
		var pods []*cluster.Pod
		for i, c := range classes {
			pods = append(pods, f.podsAt(c.Pods[before[i]:f.Placed(c)])...)
		}
		allowed := len(pods) > 0 && (f.Account.Allows(pods) || a.evictor != nil && a.evictor.Pay(classes[0], pods))
		victims = f.VictimsSince(mark)
		return allowed
	})
	if !paid {
		a.credit = credit
		return false
	}
	for i, c := range classes {
		f.count(c, before[i])
	}
	if len(victims) > 0 {
		a.evictor.Reprieve(victims)
		a.closeUnderminedGangs()
	}
	f.changed, f.evicted = true, f.evicted || len(victims) > 0
	return true
}
