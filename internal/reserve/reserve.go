// Package reserve keeps nodes for the pods and gangs that have been overtaken, so that a stream of
// small pods cannot starve a large one.
//
// It looks at a finished plan. For each such unit that the plan leaves waiting, it plays out a
// future in which the pods that will end have left the nodes that should empty first. If the unit
// starts there, those nodes are closed to the pods after it in the queue. Nothing is remembered:
// the same nodes are chosen next time because they have gone on emptying.
package reserve

import (
	"context"
	"slices"
	"sort"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/labels"
)

const (
	// MaxFutures bounds for how many units a future is played out. Each may cost as much as
	// evicting every pod, which BenchmarkReserve would show.
	MaxFutures = 16
	// A gang waits for the slowest of its nodes, so it is given spareEighths more for every eight
	// that it needs, and takes those that empty first. See TestLargeGangsAreNotStarved: with none
	// it waits nearly twice as long, and with twice as many only the small pods' waits grow.
	spareEighths = 3
)

// Reservations are those of one plan.
type Reservations struct {
	List []model.Reservation
	// Closures say which pods are kept off which nodes, for a problem of the same queue.
	Closures problem.Closures
	// Keepers are the owners whose quota the plan has given to later ones.
	Keepers []*cluster.Pod
	// Broken is set if there are any, or if the plan has a pod on a node that is closed to it.
	Broken bool

	owners   []*cluster.Pod // by reservation
	finder   *finder
	searches []*search
}

// Against returns the reservations as they bear on a plan that has none of their owners, and no
// queues. They may be nil.
func (r *Reservations) Against(plan *solve.Outcome) *Reservations {
	if r == nil || len(r.List) == 0 {
		return &Reservations{}
	}
	against := &Reservations{List: r.List, Closures: problem.Closures{Masks: r.Closures.Masks, Of: make([]problem.Closed, len(plan.Pods))}}
	for rank := range int32(len(plan.Pods)) {
		for i, owner := range r.owners {
			if pod := &plan.Pods[rank]; pod.Gang != nil || queue.Compare(pod.Pod, owner) >= 0 {
				against.bar(plan, rank, i)
			}
		}
	}
	return against
}

// bar keeps a pod of a plan off the nodes of a reservation, unless it may use them or could not.
func (r *Reservations) bar(plan *solve.Outcome, rank int32, reservation int) {
	pod := &plan.Pods[rank]
	if pod.Hold != nil || mayBackfill(pod.Pod, r.List[reservation].BackfillSeconds) || plan.Infeasible[pod.Class.ID] && plan.Running == nil {
		return
	}
	r.Closures.Of[rank] |= 1 << reservation
	r.Broken = r.Broken || plan.IsPlaced(rank) && !r.Closures.Masks[reservation].Nodes.Has(int(plan.Node(rank)))
}

// finder plays out the future on a ledger of its own.
type finder struct {
	Reservations
	ctx   context.Context
	state *cluster.State
	plan  *solve.Outcome
	now   time.Time // zero if it is not known
	units []solve.Unit

	*room.Index
	mix      *pack.Mix
	placer   *joint.Placer
	owner    *cluster.Pod // of the reservation being found
	played   int          // how many units the ledger has been told of
	closed   labels.Bitset
	emptied  labels.Bitset // of the pods that will end, for good
	outlooks *Outlooks
	ends     []ends // of one node
}

// Find returns the reservations that a plan's waiting pods are owed. The state must be the plan's, and
// the outlooks must have followed it.
func Find(ctx context.Context, state *cluster.State, plan *solve.Outcome, now time.Time, outlooks *Outlooks) *Reservations {
	f := &finder{ctx: ctx, state: state, plan: plan, now: now, units: solve.Units(plan.Problem), outlooks: outlooks}
	if len(plan.Counts) > 0 { // what a pod frees of those also depends on other objects
		f.outlooks = &Outlooks{}
	}
	f.finder = f
	seen, futures := map[*problem.Class]bool{}, 0
	for i := 0; i < len(f.units) && futures < MaxFutures && ctx.Err() == nil; i++ {
		u := f.units[i]
		c := plan.Pods[u.Ranks[0]].Class
		if seen[c] || !f.waits(u) {
			continue
		}
		seen[c] = true // those after it in its class wait for it
		if rank := f.overtakenIn(u); rank >= 0 {
			futures++
			f.reserve(i, rank)
		}
	}
	return &f.Reservations
}

// waits reports whether a unit lacks only room.
func (f *finder) waits(u solve.Unit) bool {
	c := f.plan.Pods[u.Ranks[0]].Class
	switch {
	case f.plan.OverLimit[c] != "":
		return false
	case u.Minimum:
		return f.plan.Refused.Gangs[u.Gang] != nil
	}
	return !f.plan.IsPlaced(u.Ranks[0]) && (u.Gang == nil || u.Gang.Need == 0)
}

// overtakenIn returns the rank of a pod of the unit that is owed room, or -1. The first of each
// class stands for it.
func (f *finder) overtakenIn(u solve.Unit) int32 {
	var last *problem.Class
	for _, rank := range u.Ranks {
		if c := f.plan.Pods[rank].Class; c != last && f.plan.Queue.MayReserve(f.state, rank) {
			return rank
		}
		last = f.plan.Pods[rank].Class
	}
	return -1
}

// catchUp places on the ledger what the plan places before a unit, and will not end.
func (f *finder) catchUp(unit int) {
	if f.Index == nil {
		f.Index = room.New(ledger.New(f.plan.Problem))
		classes := slices.DeleteFunc(slices.Clone(f.Classes), func(c *problem.Class) bool { return f.plan.Left(c) == 0 && c.Gang == nil })
		groups := f.Group(context.WithoutCancel(f.ctx), classes)
		f.mix = pack.NewMix(f.Ledger, classes, true)
		style := pack.Tight
		if len(f.Gangs) == 0 { // then no node matters but those that the pods may use
			style = pack.Pack
		}
		f.placer = joint.NewPlacer(f.ctx, f.Ledger, groups, f.mix, pack.NewPicker(f.ctx, f.Index, groups, f.mix, style))
		f.closed, f.emptied, f.ends = labels.NewBitset(len(f.Nodes)), labels.NewBitset(len(f.Nodes)), make([]ends, len(f.Resources))
	}
	for ; f.played < unit; f.played++ {
		for _, rank := range f.units[f.played].Ranks {
			if pod := &f.Pods[rank]; f.plan.IsPlaced(rank) && !pod.Ends && f.Left(pod.Class) > 0 && f.Fits(pod.Class, f.plan.Node(rank)) {
				f.Place(pod.Class, f.plan.Node(rank))
			}
		}
	}
}

func (f *finder) goalOf(u solve.Unit) joint.Goal {
	c := f.Pods[u.Ranks[0]].Class
	switch {
	case u.Minimum:
		return joint.ForGang(f.Problem, u.Gang)
	case c.Part != nil && joint.Lacks(f.Ledger, c.Part):
		return joint.ForPart(f.Problem, u.Gang, c.Part)
	}
	return joint.Goal{Roles: []joint.Role{{Class: c, First: 1}}, Tasks: []int32{0}, Total: 1}
}

// reserve finds the fewest of the nodes that should empty first on which a unit would start. It
// stays there on the ledger, so that later units are given what it leaves.
func (f *finder) reserve(unit int, rank int32) {
	f.catchUp(unit)
	u := f.units[unit]
	f.owner = f.Pods[rank].Pod
	goal := f.goalOf(u)
	prospects := f.candidates(goal)
	nodes := make([]int32, len(prospects))
	for i, p := range prospects {
		nodes[i] = p.node
	}
	starts := func(emptied []int32) bool {
		for _, node := range emptied {
			f.Remove(f.holders(node), nil)
		}
		if _, cramped := f.placer.Cramped(goal); cramped || u.Minimum && joint.Unreserved(f.Ledger, u.Gang).Amount > 0 {
			return false
		}
		return f.placer.Place(goal)
	}
	enough := func(first int) bool { return f.Probe(func() bool { return starts(nodes[:first]) }) }
	fewer, first := -1, min(1, len(nodes))
	for len(nodes) == 0 || !enough(first) {
		if first == len(nodes) || f.ctx.Err() != nil {
			f.note(goal.Roles[0].Class, prospects, first, false)
			return
		}
		fewer, first = first, min(2*first, len(nodes))
	}
	// With more candidates, it would have tried more before it went back.
	search := f.note(goal.Roles[0].Class, prospects, first, first < len(nodes))
	first = fewer + 1 + sort.Search(first-fewer-1, func(i int) bool { return enough(fewer + 1 + i) })

	// Only the nodes that it lands on stay emptied.
	var needed []int32
	var backfill int64
	f.Probe(func() bool {
		before := f.placedOf(goal)
		if starts(nodes[:first]) {
			needed = f.nodesOf(goal, before)
			backfill = f.secondsUntilFree(needed, goal)
		}
		return false
	})
	if u.Minimum && len(u.Gang.Reserve) > 0 && len(needed) > 0 { // which asks for more room than its members take
		needed = slices.Concat(needed, nodes[:first])
	}
	closed := f.withSpares(needed, nodes, goal)
	search.closed = f.closedAmong(closed, nodes)
	if len(needed) == 0 || 2*search.closed > len(nodes) {
		return
	}
	f.Try(func() bool { return starts(needed) })
	for _, node := range needed {
		f.emptied.Add(int(node))
	}
	f.close(unit, rank, closed, backfill)
}

func (f *finder) placedOf(goal joint.Goal) (placed []int32) {
	for _, role := range goal.Roles {
		placed = append(placed, f.Placed(role.Class))
	}
	return placed
}

// nodesOf returns the nodes of the goal's pods that have been placed since.
func (f *finder) nodesOf(goal joint.Goal, before []int32) (nodes []int32) {
	for i, role := range goal.Roles {
		for _, rank := range role.Class.Pods[before[i]:f.Placed(role.Class)] {
			nodes = append(nodes, f.Node(rank))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// withSpares adds to the needed nodes the next candidates that are in the same domains.
func (f *finder) withSpares(needed, candidates []int32, goal joint.Goal) labels.Bitset {
	nodes := labels.NewBitset(len(f.Nodes))
	for _, node := range needed {
		nodes.Add(int(node))
	}
	spares := len(needed) * spareEighths / 8
	for _, node := range candidates {
		apart := func(tie problem.Tie) bool { return tie.Required && tie.Domain[node] != tie.Domain[needed[0]] }
		if spares > 0 && !nodes.Has(int(node)) && !f.closed.Has(int(node)) && !slices.ContainsFunc(goal.Ties, apart) {
			nodes.Add(int(node))
			spares--
		}
	}
	return nodes
}

// closedAmong returns how many of the nodes that a unit could use would be closed, for it and for
// earlier ones, which may be at most half. For the first to want any of them it returns zero.
func (f *finder) closedAmong(nodes labels.Bitset, candidates []int32) int {
	earlier, all := 0, 0
	for _, node := range candidates {
		if f.closed.Has(int(node)) {
			earlier++
		}
		if f.closed.Has(int(node)) || nodes.Has(int(node)) {
			all++
		}
	}
	if earlier == 0 {
		return 0
	}
	return all
}

// close lists a reservation, and keeps the units after its own off its nodes.
func (f *finder) close(unit int, rank int32, nodes labels.Bitset, backfill int64) {
	owner := f.units[unit]
	r := model.Reservation{For: f.Pods[rank].Ref(), BackfillSeconds: backfill}
	for node := range nodes.All() {
		r.Nodes = append(r.Nodes, f.Nodes[node].Name)
	}
	detail := r.For.String()
	if owner.Gang != nil {
		r.Gang, detail = owner.Gang.Key.Name, owner.Gang.Key.String()
	}
	if f.Closures.Of == nil {
		f.Closures.Of = make([]problem.Closed, len(f.Pods))
	}
	f.List, f.owners = append(f.List, r), append(f.owners, f.owner)
	f.Closures.Masks = append(f.Closures.Masks, rule.Mask{Objection: model.Objection{Cause: model.CauseReserved, Detail: detail}, Nodes: f.Without(nodes)})
	f.closed.Or(nodes)

	earlier := map[*problem.Gang]bool{} // whose spare members come with them
	for _, u := range f.units[:unit+1] {
		earlier[u.Gang] = earlier[u.Gang] || u.Minimum
	}
	rivalled := false
	bar := func(rank int32) {
		pod := &f.Pods[rank]
		rivalled = rivalled || f.plan.IsPlaced(rank) && pod.Class.Standby && f.Queue.Rivals(pod.Pod, f.Pods[owner.Ranks[0]].Pod)
		f.bar(f.plan, rank, len(f.List)-1)
	}
	for _, u := range f.units[unit+1:] {
		ranks := u.Ranks
		if u.Minimum {
			ranks = u.Gang.Members
		}
		for _, rank := range ranks {
			if !earlier[u.Gang] {
				bar(rank)
			}
		}
	}
	if rivalled {
		f.Keepers, f.Broken = append(f.Keepers, f.Pods[owner.Ranks[0]].Pod), true
	}
}

// mayBackfill reports whether a pod may use reserved nodes: it will end in time, has a node of its
// own to go to, or has had room made for it.
func mayBackfill(pod *cluster.Pod, seconds int64) bool {
	owner, deadline := metav1.GetControllerOfNoCopy(pod.Object), pod.Object.Spec.ActiveDeadlineSeconds
	return seconds > 0 && deadline != nil && *deadline <= seconds || owner != nil && owner.Kind == "DaemonSet" || pod.Nominated
}
