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

// domainLooks is how many of the domains that can be had are compared. See BenchmarkAwkward/evicting_for_gangs.
const domainLooks = 8

// domain is one of a tie's, and the harm of evicting there.
type domain struct {
	id   int32
	harm queue.Harm
}

func (d domain) compare(other domain) int {
	return cmp.Or(d.harm.Compare(other.harm), cmp.Compare(d.id, other.id))
}

// inOneDomain tries the most promising domains of a tie, and keeps the least harmful.
func (e *Evictor) inOneDomain(goal joint.Goal, tie problem.Tie) bool {
	var possible []domain
	for _, d := range e.domains(goal, tie) {
		if len(possible) == domainLooks || e.ctx.Err() != nil {
			break
		}
		e.Probe(func() bool {
			mark := e.Mark()
			met := e.memberwise(goal, tie, tie.NodesIn(d.id))
			if met {
				possible = append(possible, domain{d.id, harmOf(e.occupants(e.VictimsSince(mark)))})
			}
			return met
		})
	}
	return len(possible) > 0 && e.Try(func() bool { return e.memberwise(goal, tie, tie.NodesIn(slices.MinFunc(possible, domain.compare).id)) })
}

// domains returns those of a tie that might hold its members. They are in the order of a guess at
// the harm: that of the best nodes for the largest members, one on each.
func (e *Evictor) domains(goal joint.Goal, tie problem.Tie) (domains []domain) {
	tied := slices.DeleteFunc(slices.Clone(goal.Roles), func(role joint.Role) bool { return role.First == 0 || !tie.Classes[role.Class] })
	for id := int32(0); int(id) < tie.Domains && e.ctx.Err() == nil; id++ {
		nodes := tie.Members(id)
		switch {
		case len(tied) == 0:
			domains = append(domains, domain{id: id})
		case !slices.ContainsFunc(tied, func(role joint.Role) bool { return seats(e, role.Class, slices.Values(nodes), role.First) < role.First }):
			domains = append(domains, domain{id, e.guessHarm(tied[0], nodes)})
		}
	}
	slices.SortFunc(domains, domain.compare)
	return domains
}

func (e *Evictor) guessHarm(role joint.Role, nodes []int32) (sum queue.Harm) {
	var harms []queue.Harm
	c, reach := role.Class, e.reach(role.Class)
	for _, node := range nodes {
		if harm, possible := e.bound(c.Asks, reach, node); possible && c.Nodes.Allowed.Has(int(node)) {
			harms = append(harms, harm)
		}
	}
	slices.SortFunc(harms, queue.Harm.Compare)
	for i := 0; i < int(role.First) && len(harms) > 0; i++ {
		sum = sum.Plus(harms[i%len(harms)])
	}
	return sum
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
		for leads := e.leads(role.Class, nil, want); want > 0 && leads.peek() != nil; want-- {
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
			candidates = append(candidates, e.candidates(meekest, int32(node), nil)...)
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
