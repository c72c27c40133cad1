package preempt

import (
	"cmp"
	"iter"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// This file guesses what it would cost to evict for a gang in each domain of a tie.

// domain is one of a tie's, and the harm of evicting there.
type domain struct {
	id   int32
	harm queue.Harm
}

func (d domain) compare(other domain) int {
	return cmp.Or(d.harm.Compare(other.harm), cmp.Compare(d.id, other.id))
}

// guesses are those for goals that are alike. See BenchmarkAwkward/evicting_for_many_gangs.
type guesses struct {
	harms    []queue.Harm // by domain
	possible []bool
	known    []bool // since the domain last changed
	cursor   ledger.Cursor
}

type guessKey struct {
	topology *cluster.Topology
	nodes    *problem.NodeSet
	roles    string
}

// guessesFor returns those for the tied roles of a goal, having forgotten the ones that are out of date.
func (e *Evictor) guessesFor(tied []joint.Role, t *cluster.Topology) *guesses {
	key, shared := guessKey{topology: t}, true
	var text []byte
	for _, role := range tied {
		key.nodes, shared = role.Class.Nodes, shared && role.Class.Nodes == tied[0].Class.Nodes
		text = model.AppendInt(model.AppendInt(text, role.First), e.reach(role.Class))
		for _, amount := range role.Class.Request {
			text = model.AppendInt(text, amount)
		}
	}
	key.roles = string(text)
	g := e.guesses[key]
	if g == nil || !shared {
		g = &guesses{make([]queue.Harm, t.Domains), make([]bool, t.Domains), make([]bool, t.Domains), e.Present()}
		if shared && (len(e.guesses)+1)*t.Domains <= maxFloors {
			e.guesses[key] = g
		}
	}
	e.follow()
	e.Changed(&g.cursor, func(node int32) {
		if id := t.Domain[node]; id >= 0 {
			g.known[id] = false
		}
	})
	return g
}

// domains yields those of a tie that might hold its members. They are in the order of a guess at
// the harm: that of the best nodes for the largest members, one on each.
func (e *Evictor) domains(goal joint.Goal, tie problem.Tie) iter.Seq[domain] {
	tied := slices.DeleteFunc(slices.Clone(goal.Roles), func(role joint.Role) bool { return role.First == 0 || !tie.Classes[role.Class] })
	g, all := e.guessesFor(tied, tie.Topology), e.listed[:0]
	settled := tie.Required && e.Tally(tie.Counter).Sum > 0
	for id := int32(0); int(id) < tie.Domains && e.ctx.Err() == nil; id++ {
		if settled && e.Tally(tie.Counter).Get(id) == 0 {
			continue
		}
		if !g.known[id] {
			g.harms[id], g.possible[id] = e.guess(tied, tie.Members(id))
			g.known[id] = true
		}
		if g.possible[id] {
			all = append(all, domain{id, g.harms[id]})
		}
	}
	e.listed = all
	return func(yield func(domain) bool) {
		for i := range all { // mostly, only the first few are asked for
			if i < domainLooks {
				best := i + slices.Index(all[i:], slices.MinFunc(all[i:], domain.compare))
				all[i], all[best] = all[best], all[i]
			} else if i == domainLooks {
				slices.SortFunc(all[i:], domain.compare)
			}
			if !yield(all[i]) {
				return
			}
		}
	}
}

func (e *Evictor) guess(tied []joint.Role, nodes []int32) (sum queue.Harm, possible bool) {
	short := func(role joint.Role) bool { return seats(e, role.Class, slices.Values(nodes), role.First) < role.First }
	if len(tied) == 0 || slices.ContainsFunc(tied, short) {
		return sum, len(tied) == 0
	}
	c, reach, harms := tied[0].Class, e.reach(tied[0].Class), make([]queue.Harm, 0, 32)
	for _, node := range nodes {
		if harm, possible := e.bound(c.Asks, reach, node); possible && c.Nodes.Allowed.Has(int(node)) {
			harms = append(harms, harm)
		}
	}
	slices.SortFunc(harms, queue.Harm.Compare)
	for i := 0; i < int(tied[0].First) && len(harms) > 0; i++ {
		sum = sum.Plus(harms[i%len(harms)])
	}
	return sum, true
}
