// Package joint places a set of pods all together or not at all: it picks their
// topology domains, fills those greedily, and searches exhaustively where greed fails
// and the set is small.
package joint

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Goal asks for Total more pods of some roles, with a minimum from each task.
type Goal struct {
	Roles []Role
	Tasks []int32 // the minimums
	Total int32
	Ties  []problem.Tie
	Stage ledger.Stage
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

// Placer meets goals on one ledger.
type Placer struct {
	ctx    context.Context
	ledger *ledger.Ledger
	groups *problem.Groups
	mix    *pack.Mix
	picker *pack.Picker

	reserve int // search steps left for all goals
	steps   int // and for this one

	indexOf []int32 // by domain, during a survey

	Goal
	start []int32 // by role: how many were placed before
}

// Searches are budgeted in nodes looked at. Each goal gets minSteps, which keeps the
// whole linear in the number of goals, and the first ones share a reserve besides.
const (
	minSteps     = 20_000
	maxSteps     = 3_000_000
	reserveSteps = 6_000_000
)

// scope is, by role, the nodes that it may use. Nil means all.
type scope []labels.Bitset

// NewPlacer returns a placer that picks nodes with the picker.
func NewPlacer(ctx context.Context, l *ledger.Ledger, groups *problem.Groups, mix *pack.Mix, picker *pack.Picker) *Placer {
	return &Placer{ctx: ctx, ledger: l, groups: groups, mix: mix, picker: picker, reserve: reserveSteps}
}

// ForGang returns the goal of bringing a gang, none of whose pods is placed, to its
// minimum. It prefers the first members.
func ForGang(p *problem.Problem, g *problem.Gang) Goal {
	goal := Goal{Total: int32(g.Need), Ties: g.Ties, Stage: ledger.Gang}
	taskOf, roleOf := map[string]int{}, map[*problem.Class]int{}
	for i, c := range g.Classes {
		if _, ok := taskOf[c.Task]; !ok {
			taskOf[c.Task], goal.Tasks = len(goal.Tasks), append(goal.Tasks, int32(g.TaskNeed[c.Task]))
		}
		roleOf[c], goal.Roles = i, append(goal.Roles, Role{Class: c, Task: taskOf[c.Task]})
	}
	short, free := slices.Clone(goal.Tasks), goal.Total-sum(goal.Tasks)
	for _, rank := range g.Members {
		if p.Pods[rank].Hold != nil {
			continue
		}
		role := &goal.Roles[roleOf[p.Pods[rank].Class]]
		if short[role.Task] > 0 {
			short[role.Task]--
			role.First++
		} else if free > 0 {
			free--
			role.First++
		}
	}
	return goal
}

func sum(counts []int32) (total int32) {
	for _, n := range counts {
		total += max(n, 0)
	}
	return total
}

// Place meets the goal, or else changes nothing.
func (p *Placer) Place(goal Goal) bool {
	p.begin(goal)
	granted := min(p.reserve, maxSteps)
	if goal.Modest {
		granted = 0
	}
	p.steps = minSteps + granted
	ok := goal.Total == 0 || p.tie(goal.Ties, make(scope, len(goal.Roles)))
	p.reserve -= granted - min(max(p.steps, 0), granted)
	return ok
}

func (p *Placer) begin(goal Goal) {
	p.Goal, p.start = goal, p.start[:0]
	p.Roles = slices.SortedFunc(slices.Values(goal.Roles), func(a, b Role) int { return p.mix.Larger(a.Class, b.Class) })
	for _, role := range p.Roles {
		p.start = append(p.start, p.ledger.Placed(role.Class))
	}
}

// progress is how far the goal is met.
type progress struct {
	short []int32 // by task; negative when exceeded
	owed  int32   // to the tasks together
	total int32   // still to place
}

func (p *Placer) newProgress() progress {
	return progress{slices.Clone(p.Tasks), sum(p.Tasks), p.Total}
}

// useful returns how many more pods of a task would bring the goal nearer.
func (s *progress) useful(task int) int32 { return max(s.short[task], 0) + s.total - s.owed }

func (s *progress) add(task int, pods int32) {
	s.owed += max(s.short[task]-pods, 0) - max(s.short[task], 0)
	s.short[task] -= pods
	s.total -= pods
}

// fill meets the goal within the scope, or else changes nothing.
func (p *Placer) fill(within scope) bool {
	several := len(p.Roles) > 1
	for _, plan := range []greed{firstMembers, largestFirst, smallestFirst} {
		if mark := p.ledger.Begin(); p.ledger.End(mark, p.greedy(within, plan, true) == 0) {
			return true
		}
		if !several {
			break
		}
	}
	return (several || len(p.Roles[0].Class.Rules) > 0) && p.search(within)
}

// greed is an order in which to try the roles.
type greed uint8

const (
	firstMembers greed = iota // the preferred members, largest first
	largestFirst
	smallestFirst
)

// greedy places what it can towards the goal, and returns how many pods it is short. If
// hasty, it stops once too many have found no room for the goal to be met.
func (p *Placer) greedy(within scope, plan greed, hasty bool) int32 {
	state, spare := p.newProgress(), -p.Total
	for _, role := range p.Roles {
		spare += p.ledger.Left(role.Class)
	}
	// Go round again for roles that wait for a partner, or for their turn in a spread.
	for before, round := int32(-1), 0; state.total > 0 && state.total != before; round++ {
		before = state.total
		for i := range p.Roles {
			if plan == smallestFirst {
				i = len(p.Roles) - 1 - i
			}
			role := &p.Roles[i]
			pods := min(p.ledger.Left(role.Class), state.useful(role.Task))
			if plan == firstMembers {
				pods = p.start[i] + role.First - p.ledger.Placed(role.Class)
			}
			patient := role.Class.Ordered || p.ledger.Reserved != nil
			if pods <= 0 || round > 0 && !patient {
				continue
			}
			placed := p.picker.Fill(role.Class, pods, within[i], p.Stage)
			if state.add(role.Task, placed); hasty && !patient {
				if spare -= pods - placed; spare < 0 {
					return state.total
				}
			}
		}
	}
	return state.total
}

// Attempt is a partial placement, to show how near a goal came.
type Attempt struct {
	Short   int32
	Key     string         // the topology of the domain that was tried, if any
	Class   *problem.Class // one that did not all fit
	Missing int32          // of its pods
	Nodes   labels.Bitset  // open to it; nil for all
}

// Approach places as much of a goal as greed can, in the roomiest domains that it
// requires. Undoing that is up to the caller.
func (p *Placer) Approach(goal Goal) (a Attempt) {
	p.begin(goal)
	within := make(scope, len(p.Roles))
	for _, tie := range p.Ties {
		if !tie.Required {
			continue
		}
		if domains := p.survey(tie, within); len(domains) > 0 {
			within, a.Key = p.narrow(within, tie, []domain{slices.MinFunc(domains, roomier)}), tie.Key
		}
	}
	best, fewest := firstMembers, p.Total+1
	for _, plan := range []greed{firstMembers, smallestFirst}[:min(len(p.Roles), 2)] {
		mark := p.ledger.Begin()
		if short := p.greedy(within, plan, false); short < fewest {
			best, fewest = plan, short
		}
		p.ledger.End(mark, false)
	}
	a.Short = p.greedy(within, best, false)
	for i, role := range p.Roles {
		if missing := p.start[i] + role.First - p.ledger.Placed(role.Class); missing > 0 && a.Class == nil {
			a.Class, a.Missing, a.Nodes = role.Class, min(missing, a.Short), within[i]
		}
	}
	return a
}
