// Package joint places a set of pods all together or not at all: it picks their
// topology domains, fills those greedily, and searches exhaustively where greed fails
// and the set is small. A gang with parts is filled one part after another.
package joint

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Placer meets goals on one ledger.
type Placer struct {
	ctx    context.Context
	ledger *ledger.Ledger
	groups *problem.Groups
	mix    *pack.Mix
	picker *pack.Picker

	reserve int // search steps left for all goals
	steps   int // and for this one
	// overdraft is how far below zero the steps may go to try one domain after another.
	overdraft int
	// Spent is the steps that all goals have taken.
	Spent int

	surveyed int              // nodes, by all the surveys
	glanceAt map[string]int32 // by topology key: the domain from which to glance
	mostRoom map[likeGoal]int32

	// These are scratch for a survey.
	open    labels.Bitset
	indexOf []int32 // by domain
	domains []domain
	slots   []int64 // by index into domains, for one role

	surveys []domain // of the ties that are being tried, one after another
	vacant  []int32  // the nodes of a search, role after role
}

// placing is the work on one goal.
type placing struct {
	*Placer
	Goal
	start []int32 // by role: how many were placed before
	stops []stop  // nil unless the goal is divided
}

// Searches are budgeted in nodes looked at. Each goal gets minSteps, which keeps the
// whole linear in the number of goals, and the first ones share a reserve besides.
const (
	minSteps     = 20_000
	maxSteps     = 3_000_000
	reserveSteps = 6_000_000
	// singleSteps is the most for pods in no gang, which a live scheduler would spend again in each
	// round while they wait. With too few, TestATinyBatchThatFitsIsPlacedWhole fails.
	singleSteps = 60_000
	// overdraftPerItem, for each node and pod, lets a gang try every domain of one tie, or
	// at least so many, but not every combination of the domains of several. See
	// BenchmarkAwkward/crossing_ties.
	overdraftPerItem = 64
)

// scope is, by role, the nodes that it may use. Nil means all.
type scope []labels.Bitset

// NewPlacer returns a placer that picks nodes with the picker.
func NewPlacer(ctx context.Context, l *ledger.Ledger, groups *problem.Groups, mix *pack.Mix, picker *pack.Picker) *Placer {
	return &Placer{ctx: ctx, ledger: l, groups: groups, mix: mix, picker: picker, reserve: reserveSteps, glanceAt: map[string]int32{}, mostRoom: map[likeGoal]int32{}}
}

// Place meets the goal, or else changes nothing.
func (p *Placer) Place(goal Goal) bool {
	met := p.place(goal)
	for n := 1; !met && goal.hasFallback(n); n++ {
		met = p.ledger.FallingBack(n, func() bool { return p.place(goal) })
	}
	return met
}

// hasFallback reports whether some member of a gang has a need with so many fallbacks.
func (g Goal) hasFallback(n int) bool {
	return slices.ContainsFunc(g.Roles, func(role Role) bool {
		return role.Class.Gang != nil && role.Class.Has(func(t *rule.Traits) bool { return len(t.Fallbacks) >= n })
	})
}

func (p *Placer) place(goal Goal) bool {
	g := p.begin(goal)
	granted := min(p.reserve, maxSteps)
	p.overdraft = overdraftPerItem * (len(p.ledger.Nodes) + int(goal.Total))
	if !slices.ContainsFunc(goal.Roles, func(role Role) bool { return role.Class.Gang != nil }) {
		granted = min(granted, singleSteps)
	}
	if goal.Modest {
		granted, p.overdraft = 0, 0
	}
	p.steps = minSteps + granted
	ok := goal.Total == 0 || g.tie(goal.Ties, make(scope, len(goal.Roles)), g.fill)
	p.Spent += minSteps + granted - p.steps
	p.reserve -= granted - min(max(p.steps, 0), granted)
	return ok
}

func (p *Placer) begin(goal Goal) *placing {
	g := &placing{Placer: p, Goal: goal, start: make([]int32, len(goal.Roles))}
	g.Roles = slices.Clone(goal.Roles)
	if goal.Divided {
		g.arrange()
	} else {
		slices.SortFunc(g.Roles, func(a, b Role) int { return p.mix.Larger(a.Class, b.Class) })
	}
	for i, role := range g.Roles {
		g.start[i] = p.ledger.Placed(role.Class)
	}
	return g
}

// fill meets the goal within the scope, or else changes nothing.
func (p *placing) fill(within scope) bool {
	if p.Divided {
		return p.walk(within) || p.search(within)
	}
	several, met := len(p.Roles) > 1, false
	for _, plan := range []greed{firstMembers, largestFirst, smallestFirst} {
		if met || !several && plan != firstMembers {
			break
		}
		met = p.ledger.Try(func() bool { return p.greedy(within, plan, true) == 0 })
	}
	return met || p.anchor(within) || (several || len(p.Roles[0].Class.Rules) > 0) && p.search(within)
}

// anchor meets the goal, if the first pod of some role decides where the others may go, by trying
// each node for that pod. Otherwise, or if none will do, it changes nothing.
func (p *placing) anchor(within scope) (met bool) {
	i := slices.IndexFunc(p.Roles, func(role Role) bool {
		return role.First > 0 && role.Class.Has(func(t *rule.Traits) bool { return t.Anchors })
	})
	if i < 0 {
		return false
	}
	c := p.Roles[i].Class
	for node := range p.allowed(c, within[i]) {
		if met || p.steps+p.overdraft < 0 || p.ctx.Err() != nil {
			break
		}
		met = p.ledger.Fits(c, node) && p.ledger.Try(func() bool {
			p.steps -= trySteps
			p.ledger.Place(c, node)
			state := p.newProgress()
			state.add(p.Roles[i].Task, 1)
			return p.greedyFrom(state, within, firstMembers, true) == 0
		})
	}
	return met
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
func (p *placing) greedy(within scope, plan greed, hasty bool) int32 {
	return p.greedyFrom(p.newProgress(), within, plan, hasty)
}

func (p *placing) greedyFrom(state progress, within scope, plan greed, hasty bool) int32 {
	spare := -state.total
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
			patient := role.Class.Ordered || p.ledger.Nominees != nil
			if pods <= 0 || round > 0 && !patient {
				continue
			}
			placed := p.picker.Fill(role.Class, pods, within[i])
			state.add(role.Task, placed)
			if hasty && !patient {
				spare -= pods - placed
				if spare < 0 {
					return state.total
				}
			}
		}
	}
	return state.total
}
