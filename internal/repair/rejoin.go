package repair

import (
	"slices"

	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

const (
	// tinyPods is the size up to which all the pods are searched together.
	tinyPods = 16
	// maxCircle is the most classes that are placed afresh together.
	maxCircle = 64
)

// Rejoin helps pods stranded by the choices of their partners. It lifts every circle
// of classes that hard rules link to a waiting pod, and places it again as a whole
// with more pods.
func (b *Bench) Rejoin(classes []*problem.Class) {
	done := map[*problem.Class]bool{}
	var pods int32
	for _, c := range classes {
		pods += b.Want[c.ID]
	}
	for _, c := range b.Waiting(classes) {
		if !done[c] && len(c.Rules) > 0 {
			b.regrow(b.circle([]*problem.Class{c}, done))
		}
	}
	if pods <= tinyPods && len(b.Waiting(classes)) > 0 {
		b.regrow(b.circle(slices.Clone(classes), map[*problem.Class]bool{}))
	}
}

// circle extends the classes by all those whose placements bear on theirs through a
// hard rule, or the other way round, and marks them as seen.
func (b *Bench) circle(classes []*problem.Class, seen map[*problem.Class]bool) []*problem.Class {
	for _, c := range classes {
		seen[c] = true
	}
	visited := map[int32]bool{}
	visit := func(id int32) {
		counter := b.Ledger.Counters[id]
		if visited[id] || len(counter.Readers) == 0 {
			return
		}
		visited[id] = true
		for _, other := range slices.Concat(counter.Readers, counter.Adders) {
			if !seen[other] && max(b.Want[other.ID], b.Ledger.Placed(other)) > 0 {
				seen[other], classes = true, append(classes, other)
			}
		}
	}
	for i := 0; i < len(classes); i++ {
		for _, r := range classes[i].Rules {
			visit(r.Counter)
		}
		for _, id := range classes[i].Adds {
			visit(id)
		}
	}
	return classes
}

// regrow tries the circle with all its waiting pods, and then with one more at a time.
func (b *Bench) regrow(circle []*problem.Class) {
	// A gang's domain, a nominee's reservation and a claim's volume are settled for good.
	settled := func(c *problem.Class) bool {
		return b.Ledger.Placed(c) > 0 && (c.Gang != nil || c.Nominated >= 0 || c.Need != nil && c.Need.Ordered)
	}
	if len(circle) > maxCircle || slices.ContainsFunc(circle, func(c *problem.Class) bool { return settled(c) && c.Ordered }) {
		return
	}
	circle = slices.DeleteFunc(circle, settled)
	if b.replace(circle, b.Short) {
		return
	}
	waiting := b.Waiting(circle)
	slices.SortFunc(waiting, b.QueueOrder)
	for _, c := range waiting {
		// Doubling finds a domain that holds many more in few tries.
		for more, tries := int32(1), 0; more > 0 && b.Short(c) > 0 && tries < 2*tinyPods; tries++ {
			pods := min(more, b.Short(c))
			extra := func(other *problem.Class) int32 {
				if other == c {
					return pods
				}
				return 0
			}
			if more = 2 * pods; !b.replace(circle, extra) {
				more = pods / 2
			}
		}
	}
}

// replace places the circle afresh with some more pods of each class, or changes nothing.
func (b *Bench) replace(circle []*problem.Class, more func(*problem.Class) int32) bool {
	l := b.Ledger
	goal := joint.Goal{Stage: ledger.Repair}
	var classes []*problem.Class
	for _, c := range circle {
		if pods := l.Placed(c) + more(c); pods > 0 {
			goal.Roles = append(goal.Roles, joint.Role{Class: c, Task: len(goal.Tasks), First: pods})
			goal.Tasks, goal.Total, classes = append(goal.Tasks, pods), goal.Total+pods, append(classes, c)
		}
	}
	goal.Ties = slices.DeleteFunc(l.Ties(classes), func(tie problem.Tie) bool { return !tie.Required })
	mark := l.Begin()
	stages := make([][]ledger.Stage, len(classes))
	for i, c := range classes {
		stages[i] = b.lift(c)
	}
	if !l.End(mark, b.Ctx.Err() == nil && b.Placer.Place(goal)) {
		return false
	}
	for i, c := range classes {
		l.Credit(c, stages[i])
	}
	return true
}

// lift takes all the pods of a class out of the plan, and returns the stages that had
// admitted them.
func (b *Bench) lift(c *problem.Class) []ledger.Stage {
	stages := make([]ledger.Stage, b.Ledger.Placed(c))
	for i := range slices.Backward(stages) {
		stages[i] = b.Ledger.Pop(c).Stage
	}
	return stages
}
