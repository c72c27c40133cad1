package preempt

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Gang meets a gang's goal by evicting, or else changes nothing.
func (e *Evictor) Gang(goal joint.Goal) bool {
	if slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return !role.Class.Preempts }) {
		return false
	}
	goal.Stage = ledger.Preemption
	goal.Roles = slices.SortedFunc(slices.Values(goal.Roles), func(a, b joint.Role) int { return e.mix.Larger(a.Class, b.Class) })
	if len(goal.Ties) > 0 && e.inOneDomain(goal, goal.Ties[0]) {
		return true
	}
	_, ok := e.memberwise(goal, problem.Tie{}, nil, true)
	return ok || e.wholesale(goal)
}

// inOneDomain tries each domain of a tie, and keeps the least harmful.
func (e *Evictor) inOneDomain(goal joint.Goal, tie problem.Tie) bool {
	var best labels.Bitset
	var least harm
	for domain := range int32(tie.Domains) {
		if e.ctx.Err() != nil {
			return false
		}
		within := tie.NodesIn(domain)
		if h, ok := e.memberwise(goal, tie, within, false); ok && (best == nil || h.compare(least) < 0) {
			best, least = within, h
		}
	}
	if best == nil {
		return false
	}
	_, ok := e.memberwise(goal, tie, best, true)
	return ok
}

// memberwise evicts for one member after another, keeping the tied ones within a set
// of nodes. Unless all are seated and keep is set, it undoes its work.
func (e *Evictor) memberwise(goal joint.Goal, tie problem.Tie, within labels.Bitset, keep bool) (h harm, ok bool) {
	l, short := e.ledger, goal.Firsts()
	placements, evictions := l.Begin(), len(l.Evictions())
	for before := int32(-1); short > 0 && short != before; {
		before = short
		for _, role := range goal.Roles {
			if pods := role.First - l.Placed(role.Class); pods > 0 && tie.Classes[role.Class] {
				short -= e.Fill(role.Class, pods, within)
			} else if pods > 0 {
				short -= e.Fill(role.Class, pods, nil)
			}
		}
	}
	h = harmOf(e.since(evictions))
	if !l.End(placements, keep && short == 0) {
		e.restoreTo(evictions)
	}
	return h, short == 0
}

// wholesale evicts all that it may, places the gang jointly, and brings back whoever
// is not in the way. It finds room for mixed shapes that member by member misses.
func (e *Evictor) wholesale(goal joint.Goal) bool {
	l := e.ledger
	if len(goal.Roles) == 1 && !goal.Divided {
		return false
	}
	meekest := slices.MinFunc(goal.Roles, func(a, b joint.Role) int { return cmp.Compare(a.Class.Priority, b.Class.Priority) }).Class
	var candidates []*cluster.Pod
	for node := range int32(len(l.Nodes)) {
		if e.ctx.Err() == nil && slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return role.Class.Nodes.Allowed.Has(int(node)) }) {
			candidates = append(candidates, e.candidates(meekest, node, nil)...)
		}
	}
	slices.SortFunc(candidates, cluster.Compare)
	mark := len(l.Evictions())
	for _, pod := range slices.Backward(candidates) {
		if l.Evicted(pod) || e.ctx.Err() != nil {
			continue
		}
		if victims, allowed := e.complete(meekest, []*cluster.Pod{pod}); allowed && !e.bearing(victims) {
			e.evict(victims, meekest)
		}
	}
	placements := l.Begin()
	if len(l.Evictions()) > mark && e.placer.Place(goal) {
		e.Reprieve(mark)
		if l.End(placements, e.ctx.Err() == nil) {
			return true
		}
	} else {
		l.End(placements, false)
	}
	e.restoreTo(mark)
	return false
}
