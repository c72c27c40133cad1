package preempt

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/labels"
)

// Gang meets a gang's goal by evicting, or else changes nothing.
func (e *Evictor) Gang(goal joint.Goal) bool {
	if slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return !role.Class.Preempts }) {
		return false
	}
	goal.Roles = slices.SortedFunc(slices.Values(goal.Roles), func(a, b joint.Role) int { return e.mix.Larger(a.Class, b.Class) })
	return len(goal.Ties) > 0 && e.inOneDomain(goal, goal.Ties[0]) ||
		e.Try(func() bool { return e.memberwise(goal, problem.Tie{}, nil) }) || e.Try(func() bool { return e.wholesale(goal) })
}

// inOneDomain tries each domain of a tie, and keeps the least harmful.
func (e *Evictor) inOneDomain(goal joint.Goal, tie problem.Tie) bool {
	var best labels.Bitset
	var least queue.Harm
	for domain := int32(0); int(domain) < tie.Domains && e.ctx.Err() == nil; domain++ {
		e.Probe(func() bool {
			within, mark := tie.NodesIn(domain), e.Mark()
			met := e.memberwise(goal, tie, within)
			if harm := harmOf(e.occupants(e.VictimsSince(mark))); met && (best == nil || harm.Compare(least) < 0) {
				best, least = within, harm
			}
			return met
		})
	}
	return best != nil && e.Try(func() bool { return e.memberwise(goal, tie, best) })
}

// memberwise evicts for one member after another, keeping the tied ones within a set
// of nodes, and reports whether all are seated.
func (e *Evictor) memberwise(goal joint.Goal, tie problem.Tie, within labels.Bitset) bool {
	short := goal.Firsts()
	for before := int32(-1); short > 0 && short != before; {
		before = short
		for _, role := range goal.Roles {
			if pods := role.First - e.Placed(role.Class); pods > 0 && tie.Classes[role.Class] {
				short -= e.Fill(role.Class, pods, within)
			} else if pods > 0 {
				short -= e.Fill(role.Class, pods, nil)
			}
		}
	}
	return short == 0
}

// wholesale evicts all that it may, places the gang jointly, and brings back whoever
// is not in the way. It finds room for mixed shapes that member by member misses.
func (e *Evictor) wholesale(goal joint.Goal) bool {
	if len(goal.Roles) == 1 && !goal.Divided {
		return false
	}
	meekest := slices.MaxFunc(goal.Roles, func(a, b joint.Role) int { return cmp.Compare(a.Class.Tier, b.Class.Tier) }).Class
	var candidates []ledger.Occupant
	for node := range int32(len(e.Nodes)) {
		if e.ctx.Err() == nil && slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return role.Class.Nodes.Allowed.Has(int(node)) }) {
			candidates = append(candidates, e.candidates(meekest, node, nil)...)
		}
	}
	slices.SortFunc(candidates, byImportance)
	mark := e.Mark()
	for _, o := range slices.Backward(candidates) {
		if e.Evicted(o.Pod) || e.ctx.Err() != nil {
			continue
		}
		if victims, allowed := e.complete(meekest, []ledger.Occupant{o}); allowed && !slices.ContainsFunc(victims, e.supports) {
			e.Remove(victims, meekest)
		}
	}
	victims := e.VictimsSince(mark)
	placed := len(victims) > 0 && e.placer.Place(goal)
	if placed {
		e.Reprieve(victims)
	}
	return placed && e.ctx.Err() == nil
}
