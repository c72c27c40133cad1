package solve

import (
	"slices"
	"sort"

	"github.com/flowsched/flowsched/internal/improve/repair"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/route"
	"github.com/flowsched/flowsched/internal/problem"
)

// Repair is budgeted in steps for each pod served. With fewer, BenchmarkStages places fewer pods,
// and more only take longer.
const (
	evacuateSteps = 200
	evacuatePods  = 40_000 // beyond which evacuating gets no more: see BenchmarkHuge
	gatherSteps   = 6000
	gatherPods    = 1000   // beyond which gathering gets no more: it levels off
	rejoinPods    = 16_000 // and rejoining
	rejoinSteps   = 64     // and for each node
)

// minor reports whether so many pods between two commitments are too few to be worth a network,
// or a fairness pass before the last.
func (a *attempt) minor(pods int) bool {
	const nodesPerPod = 64 // see BenchmarkSchedule/gangs
	return len(a.commitments) > 0 && pods*nodesPerPod < len(a.Nodes)
}

// serveUpTo gives their turn to the single pods, and the spare members of started
// gangs, that come before a rank. When evicting it goes one tier at a time, so that
// room that an urgent pod could add to is not given away first.
func (a *attempt) serveUpTo(end int32) {
	pods := a.Pods
	for a.Ctx.Err() == nil && (a.served < end || len(a.joining) > 0) {
		from, to := a.served, max(end, a.served)
		if a.evictor != nil && from < to {
			_, next := a.Queue.Span(a.Queue.Tiers[from])
			to = min(to, next)
		}
		a.served = to
		var due []*problem.Class
		call := func(c *problem.Class, pods int32) {
			if pods > a.Want[c.ID] {
				a.Want[c.ID], due = pods, append(due, c)
			}
		}
		for _, c := range a.joining {
			call(c, a.dueBy(c, to))
		}
		a.joining = nil
		for rank := from; rank < to; rank++ {
			if pod := &pods[rank]; pod.Hold == nil && pod.Index >= a.Want[pod.Class.ID] && a.open(pod.Class) {
				call(pod.Class, a.dueBy(pod.Class, to))
			}
		}
		a.sort(due)
		due = a.Waiting(due)
		if len(due) > 0 {
			a.serve(due)
		}
	}
}

// dueBy returns how many pods of the class are due before a rank.
func (a *attempt) dueBy(c *problem.Class, rank int32) int32 {
	return int32(sort.Search(len(c.Pods), func(i int) bool { return a.Pods[c.Pods[i]].Due >= rank }))
}

// open reports whether the pods of a class may be placed one by one.
func (a *attempt) open(c *problem.Class) bool {
	return a.listed[c.ID] && (c.Gang == nil || a.started[c.Gang] && !a.awaitsPart(c))
}

// serve places the wanted pods of the classes.
func (a *attempt) serve(classes []*problem.Class) {
	pods, wanted := 0, make([]int32, len(classes))
	for i, c := range classes {
		pods, wanted[i] = pods+int(a.Short(c)), a.Want[c.ID]
	}
	// Until repair is done, only the pods that the flow accepts are wanted: the others
	// would take the room that it gathers.
	routes := a.route(classes, pods)
	a.pack(classes, routes)
	a.jammed = a.jams(classes, pods)
	if a.jammed {
		return
	}
	a.repair(classes, pods)
	for i, c := range classes {
		a.Want[c.ID] = wanted[i]
	}
	a.Sweep(classes)
	if len(a.Waiting(classes)) > 0 && (!a.minor(pods) || a.evictor != nil) {
		a.settle(classes)
		a.repair(classes, pods/4+1)
		a.settle(classes)
		a.preempt(classes)
	}
}

func (a *attempt) route(classes []*problem.Class, pods int) []route.Route {
	if a.NoFlow || a.unrouted || pods == 1 || a.minor(pods) {
		return make([]route.Route, len(classes))
	}
	demands := make([]route.Demand, len(classes))
	for i, c := range classes {
		demands[i] = route.Demand{Class: c, Pods: a.Short(c)}
	}
	routes, err := a.router.Route(a.Ctx, demands)
	if err != nil {
		if a.Ctx.Err() == nil {
			a.fault = err
		}
		return make([]route.Route, len(classes))
	}
	for i, c := range classes {
		a.Want[c.ID] = a.Placed(c) + routes[i].Accepted
		if routes[i].Accepted < demands[i].Pods && !a.exact {
			a.onShortage()
		}
	}
	return routes
}

// pack follows the routes one tier at a time, and then finds other nodes for the
// pods of that tier that they did not seat.
func (a *attempt) pack(classes []*problem.Class, routes []route.Route) {
	first := 0
	for i, c := range classes {
		if a.Ctx.Err() != nil {
			return
		}
		if len(routes[i].Areas) > 0 {
			a.earn(&a.credit.Flow, func() { a.Picker.FillAreas(c, a.Short(c), routes[i].Areas) })
		}
		a.Colocate(c)
		if a.style == pack.Tight && !c.Ordered { // while the room that its size needs is still there
			a.Picker.Fill(c, a.Short(c), nil)
		}
		if i+1 == len(classes) || classes[i+1].Tier != c.Tier {
			a.Sweep(classes[first : i+1])
			first = i + 1
		}
	}
}

// jams reports whether an attempt by the policy, of a large batch that the flow has room for, has
// left over more pods than repair would soon seat. See BenchmarkSchedule/tight.
func (a *attempt) jams(classes []*problem.Class, pods int) bool {
	const podsPerLeftOver = 10
	if a.style == pack.Tight || len(a.commitments) > 0 || a.exact || a.NoFlow || a.NoRepair || pods <= maxSmall || a.Ctx.Err() != nil {
		return false
	}
	accepted := 0
	for _, c := range classes {
		accepted += int(a.Want[c.ID])
	}
	return accepted == pods && (pods-a.Size())*podsPerLeftOver > pods && !slices.ContainsFunc(a.Waiting(classes), repair.Helps)
}

func (a *attempt) repair(classes []*problem.Class, pods int) {
	if a.exact || a.Ctx.Err() != nil || len(a.Waiting(classes)) == 0 {
		return
	}
	a.onShortage()
	if a.NoRepair {
		return
	}
	a.rearranged = true
	a.earn(&a.credit.Repair, func() {
		a.Tidy(classes)
		a.Evacuate(classes, evacuateSteps*min(pods, evacuatePods))
		a.gather(classes, pods)
		if !a.minor(pods) {
			pods += len(a.Nodes)
		}
		a.Rejoin(classes, rejoinSteps*min(pods, rejoinPods))
	})
}

// gather seldom pays where it has just seated nothing. So until the end of the queue, each such time doubles the
// turns that it sits out. See BenchmarkAwkward/gangs_among_single_pods.
func (a *attempt) gather(classes []*problem.Class, pods int) {
	if a.resting > 0 && int(a.served) < len(a.Pods) {
		a.resting--
		return
	}
	before := a.Size()
	a.Gather(classes, gatherSteps*min(pods, gatherPods))
	switch {
	case a.Size() > before:
		a.rest = 0
	case len(a.Waiting(classes)) > 0:
		a.resting, a.rest = a.rest, 2*a.rest+1
	}
}

func (a *attempt) settle(classes []*problem.Class) {
	a.earn(&a.credit.Repair, func() { a.Settle(classes) })
}

// preempt evicts for the waiting pods of the classes, and reports whether it seated any.
func (a *attempt) preempt(classes []*problem.Class) bool {
	if a.evictor == nil {
		return false
	}
	before, waiting := a.Size(), a.Waiting(classes)
	slices.SortFunc(waiting, a.QueueOrder)
	for _, c := range waiting {
		a.credit.Preemption += int(a.evictor.Fill(c, a.Short(c), nil))
		a.closeUnderminedGangs()
	}
	return a.Size() > before
}
