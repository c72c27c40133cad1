package repair

import (
	"slices"

	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

const (
	// Up to tinyPods pods on tinyNodes nodes are searched all together, which
	// TestATinyBatchThatFitsIsPlacedWhole would miss. Beyond that a search seldom ends within its budget.
	tinyPods  = 16
	tinyNodes = 64
	// maxCircle is the most classes that are placed afresh together. A joint search takes no more
	// pods than that, and larger circles only slow BenchmarkAwkward/a_chain_of_partners.
	maxCircle = 64
)

type rejoining struct {
	*Draft
	steps int
	tiny  bool // a long search may pay; in larger batches it seldom seats more
}

// Helps reports whether placing a class afresh, on its own, may seat more of it. Alike pods
// fill the same slots in any order, unless they choose a domain or a grant together; and
// only few pods on few nodes are searched for the rare order that two crossing topologies need.
func Helps(c *problem.Class) bool {
	near := func(r problem.Rule) bool { return r.Kind == problem.Near }
	return c.Stateful() || slices.ContainsFunc(c.Rules, near) || len(c.Rules) > 1 && len(c.Pods) <= tinyPods && c.Nodes.Size <= tinyNodes
}

// Rejoin helps pods stranded by the choices of their partners. It lifts every circle
// of classes that hard rules link to a waiting pod, and places it again as a whole
// with more pods. Each try uses up a step for each node and pod, and those of its search.
func (d *Draft) Rejoin(classes []*problem.Class, steps int) {
	var pods int32
	for _, c := range classes {
		pods += d.Want[c.ID]
	}
	r, done := &rejoining{d, steps, pods <= tinyPods}, map[*problem.Class]bool{}
	for _, c := range d.Waiting(classes) {
		if !done[c] && len(c.Rules) > 0 && d.Ctx.Err() == nil {
			r.regrow(d.circle([]*problem.Class{c}, done))
		}
	}
	if r.tiny && len(d.Waiting(classes)) > 0 {
		r.regrow(d.circle(slices.Clone(classes), map[*problem.Class]bool{}))
	}
}

// circle extends the classes by all those whose placements bear on theirs through a
// hard rule, or the other way round, and marks them as seen.
func (d *Draft) circle(classes []*problem.Class, seen map[*problem.Class]bool) []*problem.Class {
	for _, c := range classes {
		seen[c] = true
	}
	visited := map[int32]bool{}
	visit := func(id int32) {
		counter := d.Counters[id]
		if visited[id] || len(counter.Readers) == 0 {
			return
		}
		visited[id] = true
		for _, other := range slices.Concat(counter.Readers, counter.Adders) {
			if !seen[other] && max(d.Want[other.ID], d.Placed(other)) > 0 {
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
func (r *rejoining) regrow(circle []*problem.Class) {
	// A gang's domain, a nominee's reservation and a sequential grant are settled for good.
	settled := func(c *problem.Class) bool {
		return r.Placed(c) > 0 && (c.Gang != nil || c.Nominated >= 0 || c.Sequential)
	}
	if len(circle) > maxCircle || slices.ContainsFunc(circle, func(c *problem.Class) bool { return settled(c) && c.Ordered }) {
		return
	}
	circle = slices.DeleteFunc(circle, settled)
	if len(circle) == 1 && !Helps(circle[0]) || r.replace(circle, r.Short) {
		return
	}
	waiting := r.Waiting(circle)
	slices.SortFunc(waiting, r.QueueOrder)
	for _, c := range waiting {
		// Doubling finds a domain that holds many more in few tries.
		for more, tries := int32(1), 0; more > 0 && r.Short(c) > 0 && tries < 2*tinyPods; tries++ {
			pods := min(more, r.Short(c))
			extra := func(other *problem.Class) int32 {
				if other == c {
					return pods
				}
				return 0
			}
			more = 2 * pods
			if !r.replace(circle, extra) {
				more = pods / 2
			}
		}
	}
}

// replace places the circle afresh with some more pods of each class, or changes nothing.
func (r *rejoining) replace(circle []*problem.Class, more func(*problem.Class) int32) bool {
	goal := joint.Goal{Modest: !r.tiny}
	var classes []*problem.Class
	for _, c := range circle {
		if pods := r.Placed(c) + more(c); pods > 0 {
			goal.Roles = append(goal.Roles, joint.Role{Class: c, Task: len(goal.Tasks), First: pods})
			goal.Tasks, goal.Total, classes = append(goal.Tasks, pods), goal.Total+pods, append(classes, c)
		}
	}
	r.steps -= len(r.Nodes) + int(goal.Total)
	if r.steps < 0 {
		return false
	}
	goal.Ties = slices.DeleteFunc(r.Ties(classes), func(tie problem.Tie) bool { return !tie.Required })
	spent := r.Placer.Spent
	placed := r.Try(func() bool {
		for _, c := range classes {
			r.Lift(c)
		}
		return r.Ctx.Err() == nil && r.Placer.Place(goal)
	})
	if !r.tiny {
		r.steps -= r.Placer.Spent - spent
	}
	return placed
}

// Colocate places a class whose pods must share one of many small domains, and of which none runs
// yet. If the best domain for one of them does not hold them all, it takes the one that holds the most.
func (d *Draft) Colocate(c *problem.Class) {
	l, pods := d.Ledger, d.Short(c)
	i := slices.IndexFunc(c.Rules, func(r problem.Rule) bool { return r.Kind == problem.Near && r.Fine() && l.Founds(&r) })
	if pods < 2 || i < 0 {
		return
	}
	founded := false
	together := l.Try(func() bool {
		founded = d.Picker.Fill(c, 1, nil) == 1
		if r := &c.Rules[i]; founded {
			d.Picker.Fill(c, pods-1, r.NodesIn(r.Domain[l.Node(c.Pods[l.Placed(c)-1])]))
		}
		return d.Short(c) == 0
	})
	if founded && !together {
		d.Placer.Approach(joint.Goal{
			Roles: []joint.Role{{Class: c, First: pods}}, Tasks: []int32{pods}, Total: pods, Ties: l.Ties([]*problem.Class{c}),
		})
	}
}
