package solve

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Screen finds, on an empty ledger, the classes that no node would take whatever else
// is placed. Only a spread or an affinity can be mended by placing other pods, and
// only by those of a class that is feasible itself.
func Screen(ctx context.Context, l *room.Index) (infeasible []bool) {
	infeasible = slices.Repeat([]bool{true}, len(l.Classes))
	growing := make([]bool, len(l.Counters))
	queue := slices.Clone(l.Classes)
	for i := 0; i < len(queue); i++ {
		if ctx.Err() != nil {
			return make([]bool, len(l.Classes))
		}
		c := queue[i]
		if !infeasible[c.ID] || len(c.Pods) == 0 || !mightFit(l, c, growing) {
			continue
		}
		infeasible[c.ID] = false
		for _, id := range c.Adds {
			if !growing[id] && l.Counters[id].Ordering {
				growing[id], queue = true, append(queue, l.Counters[id].Readers...)
			}
		}
	}
	return infeasible
}

func mightFit(l *room.Index, c *problem.Class, growing []bool) bool {
	takes := func(node int32) bool {
		for i := range c.Rules {
			if r := &c.Rules[i]; !l.Holds(r, node) && (r.Kind == problem.Apart || r.Domain[node] < 0 || !growing[r.Counter]) {
				return false
			}
		}
		return l.Objection(c, node).Cause == ""
	}
	var query room.Query
	query.Ask(l.Sieve(), c.Asks)
	if l.Graded() {
		query.Within(l.Open(c, new(labels.Bitset)))
	}
	for i := range c.Rules {
		if r := &c.Rules[i]; r.Kind == problem.Near && r.Fine() && !growing[r.Counter] && !l.Founds(r) {
			query.Within(r.NodesIn(l.Tally(r.Counter).Occupied()...))
		}
	}
	for node := range query.Among(c.Nodes.Allowed, 0) {
		if takes(node) {
			if node > int32(len(l.Nodes)/2) {
				l.Scanned()
			}
			return true
		}
	}
	l.Scanned()
	return false
}
