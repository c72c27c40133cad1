package joint

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Goal asks for Total more pods of some roles, with a minimum from each task.
type Goal struct {
	Roles []Role
	Tasks []int32 // the minimums
	Total int32
	Ties  []problem.Tie
	// Divided is set if the roles' parts count: each keeps to its own ties, and gets what it
	// needs or nothing. Then it may take more than Total pods to meet the goal.
	Divided bool
	Quorums []int32 // how many parts each needs

	// Modest keeps a search from drawing on the reserve of steps.
	Modest bool
}

// Role is a class's part in a goal.
type Role struct {
	Class *problem.Class
	Task  int
	// First is how many of its pods to try first. Together they meet the goal.
	First int32
}

// Firsts returns how many pods are tried first, or the Total if too few are left to meet the goal.
func (g *Goal) Firsts() (pods int32) {
	for _, role := range g.Roles {
		pods += role.First
	}
	return max(pods, g.Total)
}

// Reachable reports whether the goal's minimums would be met with so many pods of each role.
func (g *Goal) Reachable(pods []int32) bool {
	state := g.newProgress()
	for i, role := range g.Roles {
		state.add(role.Task, pods[i])
	}
	return state.met()
}

// ForGang returns the goal of bringing a gang, none of whose pods is placed, to its
// minimums. It prefers the first members that are not on standby.
func ForGang(p *problem.Problem, g *problem.Gang) Goal {
	goal := Goal{Total: int32(g.Need), Ties: g.Ties, Divided: len(g.Parts) > 0, Quorums: g.QuorumNeed}
	taskOf, roleOf := map[string]int{}, map[*problem.Class]int{}
	for i, c := range g.Classes {
		if _, ok := taskOf[c.Task]; !ok {
			taskOf[c.Task], goal.Tasks = len(goal.Tasks), append(goal.Tasks, int32(g.TaskNeed[c.Task]))
		}
		roleOf[c], goal.Roles = i, append(goal.Roles, Role{Class: c, Task: taskOf[c.Task]})
	}
	state, begun := goal.newProgress(), make([]bool, len(g.Parts))
	take := func(rank int32) {
		role := &goal.Roles[roleOf[p.Pods[rank].Class]]
		role.First++
		state.add(role.Task, 1)
	}
	begin := func(part *problem.Part) bool {
		if !begun[part.Index] {
			ranks := FirstOf(p, part)
			for _, rank := range ranks {
				take(rank)
			}
			begun[part.Index] = len(ranks) == part.Need()
		}
		return begun[part.Index]
	}
	quorums := slices.Clone(g.QuorumNeed)
	for _, part := range g.Parts {
		if part.Quorum >= 0 && quorums[part.Quorum] > 0 && begin(part) {
			quorums[part.Quorum]--
		}
	}
	for _, standby := range []bool{false, true} {
		for _, rank := range g.Members {
			pod := &p.Pods[rank]
			if pod.Hold != nil || pod.Class.Standby != standby {
				continue
			}
			role := &goal.Roles[roleOf[pod.Class]]
			if state.useful(role.Task) > 0 && (pod.Class.Part == nil || begin(pod.Class.Part)) && pod.Index >= role.First {
				take(rank)
			}
		}
	}
	return goal
}

// Unreserved returns what the cluster lacks of a gang's minResources, if anything.
func Unreserved(l *ledger.Ledger, g *problem.Gang) problem.Ask {
	for _, ask := range g.Reserve {
		for node := range int32(len(l.Nodes)) {
			ask.Amount -= min(max(l.Room(node)[ask.Resource], 0), ask.Amount)
		}
		if ask.Amount > 0 {
			return ask
		}
	}
	return problem.Ask{}
}

// FirstOf returns the first members that would make a part whole, or none if too many are held.
func FirstOf(p *problem.Problem, part *problem.Part) (ranks []int32) {
	for _, rank := range part.Ranks {
		if len(ranks) < part.Need() && p.Pods[rank].Hold == nil {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) < part.Need() {
		return nil
	}
	return ranks
}

// Lacks reports whether a part is not whole with the pods that are placed.
func Lacks(l *ledger.Ledger, part *problem.Part) bool {
	need := int32(part.Need())
	for i := 0; need > 0 && i < len(part.Classes); i++ {
		need -= l.Placed(part.Classes[i])
	}
	return need > 0
}

// ForPart returns the goal of making whole one more part of a gang that has started. None
// of the part's pods is placed.
func ForPart(p *problem.Problem, g *problem.Gang, part *problem.Part) Goal {
	goal := Goal{Total: int32(part.Need()), Tasks: []int32{0}}
	for above := part; above != nil; above = above.Parent {
		goal.Ties = slices.Concat(above.Ties, goal.Ties)
	}
	goal.Ties = slices.Concat(g.Ties, goal.Ties)
	first := map[*problem.Class]int32{}
	for _, rank := range FirstOf(p, part) {
		first[p.Pods[rank].Class]++
	}
	for _, c := range part.Classes {
		goal.Roles = append(goal.Roles, Role{Class: c, First: first[c]})
	}
	return goal
}

func sum(counts []int32) (total int32) {
	for _, n := range counts {
		total += max(n, 0)
	}
	return total
}

// progress is how far a goal's total and tasks are met.
type progress struct {
	short []int32 // by task; negative when exceeded
	owed  int32   // to the tasks together
	total int32   // still to place; negative when exceeded
}

func (g *Goal) newProgress() progress {
	return progress{slices.Clone(g.Tasks), sum(g.Tasks), g.Total}
}

func (s *progress) met() bool { return s.total <= 0 && s.owed == 0 }

// useful returns how many more pods of a task would bring the goal nearer.
func (s *progress) useful(task int) int32 { return max(s.short[task], 0) + max(s.total-s.owed, 0) }

func (s *progress) add(task int, pods int32) {
	s.owed += max(s.short[task]-pods, 0) - max(s.short[task], 0)
	s.short[task] -= pods
	s.total -= pods
}
