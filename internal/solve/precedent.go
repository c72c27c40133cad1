package solve

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

// precedents remembers the gangs that could not start on the ledger as it is, so that no gang like one of them is
// tried. Otherwise time grows as the gangs that wait times the nodes: see BenchmarkAwkward/gangs_for_one_host_and_too_many.
type precedents struct {
	refused map[string]precedent // by likeness
	sets    map[*problem.NodeSet]int
	asOf    ledger.Cursor
}

type precedent struct {
	gang    *problem.Gang
	refusal *explain.Explanation
}

// precedent returns the refusal of a gang that is like one that was refused, or nil.
func (a *attempt) precedent(g *problem.Gang, goal joint.Goal) *explain.Explanation {
	p := &a.precedents
	if p.asOf != a.Present() {
		clear(p.refused)
	}
	if len(p.refused) == 0 {
		return nil
	}
	first, known := p.refused[a.likeness(g, goal)]
	if !known {
		return nil
	}
	return explain.Likewise(first.refusal, first.gang, g)
}

// setPrecedent notes a refusal that followed a call of precedent, with no change kept in between.
func (a *attempt) setPrecedent(g *problem.Gang, goal joint.Goal, refusal *explain.Explanation) {
	p := &a.precedents
	if p.refused == nil {
		p.refused, p.sets = map[string]precedent{}, map[*problem.NodeSet]int{}
	}
	p.asOf = a.Present()
	if refusal == nil || refusal.Blocker != nil && refusal.Blocker.Gang != nil && *refusal.Blocker.Gang == g.Key {
		return
	}
	if likeness := a.likeness(g, goal); likeness != "" {
		p.refused[likeness] = precedent{g, refusal}
	}
}

// likeness is equal for gangs that fit the same ledgers. It is empty for one that is like no other.
func (a *attempt) likeness(g *problem.Gang, goal joint.Goal) string {
	begun := func(tie problem.Tie) bool { return a.Tally(tie.Counter).Sum > 0 }
	if a.Account != nil || a.Nominees != nil || goal.Divided || g.Counted > 0 || g.Resides || slices.ContainsFunc(goal.Ties, begun) {
		return ""
	}
	var key []byte
	number := func(all ...int32) {
		key = model.AppendInt(key, len(all))
		for _, n := range all {
			key = model.AppendInt(key, n)
		}
	}
	number(goal.Total, int32(len(goal.Ties)), int32(len(goal.Roles)))
	number(goal.Tasks...)
	for _, tie := range goal.Ties {
		key = strconv.AppendBool(model.AppendInt(model.AppendText(key, tie.Key), tie.Absent), tie.Required)
	}
	for _, role := range goal.Roles {
		c, sets := role.Class, a.precedents.sets
		if c.Stateful() || slices.ContainsFunc(c.Rules, func(r problem.Rule) bool { return r.Less > 0 }) {
			return ""
		}
		sets[c.Nodes] = cmp.Or(sets[c.Nodes], len(sets)+1)
		key = strconv.AppendBool(key, c.Preempts)
		number(int32(sets[c.Nodes]), c.Tier, int32(role.Task), role.First, a.Left(c))
		for _, amount := range c.Request {
			key = model.AppendInt(key, amount)
		}
		for _, tie := range goal.Ties {
			key = strconv.AppendBool(key, tie.Classes[c])
		}
		var own []int32 // the counters of its gang's topology, for which the ties stand
		for _, r := range c.Rules {
			if r.Cause == model.CauseGangTopology {
				own = append(own, r.Counter)
			} else {
				key = strconv.AppendBool(model.AppendText(key, string(r.Cause)), r.FromZero)
				number(int32(r.Kind), r.Counter, r.Slack)
				number(r.Founding...)
			}
		}
		number(slices.DeleteFunc(slices.Clone(c.Adds), func(id int32) bool { return slices.Contains(own, id) || len(a.Counters[id].Readers) == 0 })...)
	}
	return string(key)
}
