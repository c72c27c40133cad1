package preempt

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Gang meets a gang's goal by evicting, or else changes nothing.
func (e *Evictor) Gang(goal joint.Goal) bool {
	before := e.looked
	e.hasty = e.inVain > maxInVain
	met := e.gang(goal)
	e.hasty = false
	if !met {
		e.inVain += e.looked - before
	}
	return met
}

// maxInVain is how many nodes are looked at for gangs that then do not start, before each further gang gives up
// after a few nodes or domains that come to nothing. See BenchmarkAwkward/evicting_for_gangs_past_a_budget.
const maxInVain, hastyMisses, hastyDomains = 30_000, 32, 4

func (e *Evictor) gang(goal joint.Goal) bool {
	if slices.ContainsFunc(goal.Roles, func(role joint.Role) bool { return !role.Class.Preempts }) {
		return false
	}
	goal.Roles = slices.SortedFunc(slices.Values(goal.Roles), func(a, b joint.Role) int { return e.mix.Larger(a.Class, b.Class) })
	most := make([]int32, len(goal.Roles))
	for i, role := range goal.Roles {
		most[i] = seats(e, role.Class, role.Class.Nodes.Allowed.All(), e.Left(role.Class))
	}
	if !goal.Reachable(most) {
		return false
	}
	return len(goal.Ties) > 0 && e.inOneDomain(goal, goal.Ties[0]) ||
		e.Try(func() bool { return e.memberwise(goal, problem.Tie{}, nil) }) || e.Try(func() bool { return e.wholesale(goal) })
}

// domainLooks is how many of the domains that can be had are compared. Very many gangs share a budget, down to two each.
// See BenchmarkAwkward/evicting_for_gangs.
const domainLooks, allDomainLooks = 8, 1024

// inOneDomain tries the most promising domains of a tie, and keeps the least harmful.
func (e *Evictor) inOneDomain(goal joint.Goal, tie problem.Tie) bool {
	var possible []domain
	tried := 0
	for d := range e.domains(goal, tie) {
		tried++
		e.Probe(func() bool {
			mark := e.Mark()
			met := e.memberwise(goal, tie, tie.NodesIn(d.id))
			if met {
				possible = append(possible, domain{d.id, harmOf(e.occupants(e.VictimsSince(mark)))})
			}
			return met
		})
		enough := len(possible) == min(max(allDomainLooks/len(e.Gangs), 2), domainLooks)
		if enough || e.hasty && tried-len(possible) == hastyDomains || e.ctx.Err() != nil {
			break
		}
	}
	return len(possible) > 0 && e.Try(func() bool { return e.memberwise(goal, tie, tie.NodesIn(slices.MinFunc(possible, domain.compare).id)) })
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

// maxCleared is how many pods are evicted on trial before each further gang makes do with a few nodes.
// Without it, time grows as the gangs that cannot start times the running pods.
const maxCleared = 100_000

// toClear returns the nodes that are worth clearing for a goal.
func (e *Evictor) toClear(goal joint.Goal) labels.Bitset {
	nodes := labels.NewBitset(len(e.Nodes))
	for _, role := range goal.Roles {
		if e.cleared < maxCleared {
			nodes.Or(role.Class.Nodes.Allowed)
			continue
		}
		want := int(e.Left(role.Class)) + moreLooks
		for leads := e.newLeads(role.Class, nil, want); want > 0 && leads.remain(); want-- {
			nodes.Add(int(leads.pop()))
		}
	}
	return nodes
}

// wholesale evicts all that it may, places the gang jointly, and brings back whoever
// is not in the way. It finds room for mixed shapes that member by member misses.
func (e *Evictor) wholesale(goal joint.Goal) bool {
	if len(goal.Roles) == 1 && !goal.Divided {
		return false
	}
	meekest := slices.MaxFunc(goal.Roles, func(a, b joint.Role) int { return cmp.Compare(a.Class.Tier, b.Class.Tier) }).Class
	var candidates []ledger.Occupant
	for node := range e.toClear(goal).All() {
		if e.ctx.Err() == nil {
			candidates = append(candidates, e.appendCandidates(nil, meekest, int32(node))...)
		}
	}
	e.cleared += len(candidates)
	slices.SortFunc(candidates, byImportance)
	mark := e.Mark()
	for _, o := range slices.Backward(candidates) {
		if e.Evicted(o.Pod) || e.ctx.Err() != nil {
			continue
		}
		if victims, allowed := e.complete(meekest, []ledger.Occupant{o}); allowed && !slices.ContainsFunc(victims, e.supports) {
			e.remove(victims, meekest)
		}
	}
	victims := e.VictimsSince(mark)
	placed := len(victims) > 0 && e.placer.Place(goal)
	if placed {
		e.Reprieve(victims)
	}
	return placed && e.ctx.Err() == nil
}
