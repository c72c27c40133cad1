package joint

import (
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Attempt is a partial placement, to show how near a goal came.
type Attempt struct {
	Placed, Short int32
	// Missing has the roles that did not all fit, with First the number of their pods left out.
	Missing []Role
	Nodes   labels.Bitset // open to the first of those; nil for all
	Key     string        // the topology of the domain that those nodes are, if any
}

// Approach places as much of a goal as greed can, in the roomiest domains that it
// requires. Undoing that is up to the caller.
func (p *Placer) Approach(goal Goal) (a Attempt) {
	g := p.begin(goal)
	within, keys := make(scope, len(g.Roles)), make([]string, len(g.Roles))
	g.confine(within, keys)
	if goal.Divided {
		a.Short = g.approachParts(within, keys)
	} else {
		a.Short = g.approach(within)
	}
	a.Placed = goal.Firsts() - a.Short
	left := a.Short
	for i, role := range g.Roles {
		role.First = min(g.start[i]+role.First-p.ledger.Placed(role.Class), left)
		if role.First <= 0 {
			continue
		}
		if a.Missing == nil {
			a.Nodes, a.Key = within[i], keys[i]
		}
		a.Missing, left = append(a.Missing, role), left-role.First
	}
	return a
}

// confine narrows a scope to the roomiest domain of each required tie, and notes for each
// role the key of the last.
func (p *placing) confine(within scope, keys []string) {
	for _, tie := range p.Ties {
		if !tie.Required {
			continue
		}
		if roomiest := p.roomiest(tie, within); roomiest != nil {
			copy(within, p.narrow(within, tie, roomiest))
			for i := range keys {
				keys[i] = tie.Key
			}
		}
	}
}

// likeGoal is equal for goals of one role that the same domains are likely to have room for.
type likeGoal struct {
	key         string
	cpu, memory int64
	nodes       *problem.NodeSet
	pods        int32
}

// roomiest returns the domain with the most room, or nil. Where it may glance, one will do that has as
// much as the last survey found for a like goal. See BenchmarkAwkward/together_by_host.
func (p *placing) roomiest(tie problem.Tie, within scope) []domain {
	c := p.Roles[0].Class
	like, plain := likeGoal{tie.Key, c.Request[problem.CPU], c.Request[problem.Memory], c.Nodes, p.Total}, len(p.Roles) == 1 && c.Gang == nil
	if most, known := p.mostRoom[like]; known && plain {
		if found := p.glance(tie, within, most); found != nil {
			return found
		}
	}
	domains := p.survey(tie, within)
	if len(domains) == 0 {
		return nil
	}
	best := slices.MinFunc(domains, roomier)
	if plain && within[0] == nil {
		p.mostRoom[like] = best.room
	}
	return []domain{best}
}

func (p *placing) approach(within scope) (short int32) {
	if len(p.Roles) <= 1 {
		return p.greedy(within, firstMembers, false)
	}
	best, fewest := firstMembers, p.Total+1
	for _, plan := range []greed{firstMembers, smallestFirst} {
		p.ledger.Probe(func() bool {
			short = p.greedy(within, plan, false)
			return short == 0
		})
		if short < fewest {
			best, fewest = plan, short
		}
	}
	return p.greedy(within, best, false)
}

// approachSteps is how many nodes may be surveyed to explain one gang with parts. It is
// enough for each pod set in a large cluster, but not for each of a thousand slices that
// form no run. See BenchmarkGangParts.
const approachSteps = 100_000

// approachParts tries the first members, part by part. It gives up on a run at the first
// part that falls short.
func (p *placing) approachParts(within scope, keys []string) (short int32) {
	short, steps, choices := p.Firsts(), approachSteps, make([]choice, len(p.stops))
	for i := 0; i < len(p.stops) && p.ctx.Err() == nil; {
		s, pods := &p.stops[i], int32(0)
		for _, role := range p.Roles[s.from:s.to] {
			pods += role.First
		}
		sub, own := p.at(s, pods), within[s.from:s.to]
		if s.previous >= 0 {
			choices[i] = choices[s.previous]
		} else if s.past > s.end && len(sub.Ties) > 0 {
			choices[i].domains = slices.SortedFunc(slices.Values(sub.survey(sub.Ties[0], own)), roomier)
		}
		found := sub.advance(&choices[i], own)
		if !found && steps > 0 {
			steps -= len(sub.Ties) * len(p.ledger.Nodes)
			sub.confine(own, keys[s.from:s.to])
		}
		var missing int32
		if p.isLeaf(i) {
			missing = sub.greedy(own, firstMembers, false)
			short -= pods - missing
		}
		i++
		if missing > 0 {
			i = s.past
		}
	}
	return short
}

// advance narrows a scope to the next of some domains that has room for the goal now, and
// reports whether there is one.
func (p *placing) advance(c *choice, within scope) bool {
	for ; c.at < len(c.domains); c.at++ {
		narrowed := p.narrow(within, p.Ties[0], c.domains[c.at:c.at+1])
		if now := p.survey(p.Ties[0], narrowed); len(now) > 0 && now[0].room >= p.Total {
			copy(within, narrowed)
			return true
		}
	}
	return false
}

// Cramped returns a required tie that no domain has room for, counting the pods that are
// still to be created. It is for a goal whose pods are alike, and that is not met already.
func (p *Placer) Cramped(goal Goal) (tie problem.Tie, found bool) {
	if goal.Total == 0 {
		return problem.Tie{}, false
	}
	for _, tie := range goal.Ties {
		if !tie.Required || tie.Absent == 0 || p.ledger.Tally(tie.Counter).Sum > 0 {
			continue
		}
		g, pods := p.begin(goal), int64(tie.Absent)
		for _, role := range g.Roles {
			pods += int64(p.ledger.Left(role.Class))
		}
		if !slices.ContainsFunc(g.survey(tie, make(scope, len(g.Roles))), func(d domain) bool { return d.slots >= pods }) {
			return tie, true
		}
	}
	return problem.Tie{}, false
}
