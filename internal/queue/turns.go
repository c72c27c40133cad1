package queue

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// Standing is what a pending pod's queue means to the stages.
type Standing struct {
	Hold *model.Hold
	// Lane differs between pods whose queues a stage must tell apart, and is 0 for the others.
	Lane int32
	// Standby is set if a limit has no room for the pod should all before it be placed. It then
	// waits until the other pods have had their turn, and needs the word of an [Account].
	Standby bool
	// Entitled is set if it is within its queue's share should all before it be placed.
	Entitled bool
}

// ForCluster queues the pending pods of a cluster. Where that has queues, the pods within their
// shares come first and those that borrow after them, each by priority. Within a priority, the
// queues take turns.
func ForCluster(state *cluster.State, pods []*cluster.Pod, options Options) *Order {
	plain := New(pods)
	if !state.HasQueues() {
		return plain
	}
	s := &ordering{survey: newSurvey(state, plain, options), keepers: map[*cluster.Pod]keeping{}}
	s.findIdle()
	s.findBorrowers()
	s.takeTurns()
	s.findStandby()
	return s.order()
}

// ordering is the work of queueing the units of a survey.
type ordering struct {
	*survey
	keepers map[*cluster.Pod]keeping
	newest  map[*node]map[int32]time.Time // see overtaken
}

// keeping says what an overtaken unit keeps later ones from taking while it waits.
type keeping struct{ share, limit bool }

func (s *ordering) first(u *unit) *cluster.Pod { return s.plain.Pods[u.ranks[0]] }

// findBorrowers goes down each queue until its share is used up. A smaller unit may pass one that
// does not fit, unless that has been overtaken already.
func (s *ordering) findBorrowers() {
	account, closed := s.start.Fork(), make([]bool, len(s.nodes))
	for _, u := range s.units {
		switch {
		case u.leaf == nil:
		case u.hopeless || u.idle || closed[u.leaf.id] || u.minimum != nil && u.minimum.borrows:
			u.borrows, closed[u.leaf.id] = true, closed[u.leaf.id] || u.leaf.Strict
		case account.withinShare(u.leaf, u.amounts) && account.withinOwnLimits(u.leaf, u.amounts):
			account.addUse(u.leaf, u.amounts, 1)
		default:
			u.borrows, closed[u.leaf.id] = true, u.leaf.Strict
			if s.lasting.withinShare(u.leaf, u.amounts) && s.overtaken(u) {
				closed[u.leaf.id], s.keepers[s.first(u)] = true, keeping{share: true}
			}
		}
	}
}

// overtaken reports whether a unit's queue runs a pod that will end, was created after it, and is
// no higher in priority.
func (s *ordering) overtaken(u *unit) bool {
	if !s.state.MayEndAfter(u.created) {
		return false
	}
	if s.newest == nil {
		s.newest = map[*node]map[int32]time.Time{}
		for _, host := range s.state.Table().Hosts {
			for _, pod := range s.state.Residents(host) {
				if leaf := s.leafOf(pod); pod.Ends && leaf != nil {
					if s.newest[leaf] == nil {
						s.newest[leaf] = map[int32]time.Time{}
					}
					if created := pod.CreatedAt(); created.After(s.newest[leaf][pod.Priority]) {
						s.newest[leaf][pod.Priority] = created
					}
				}
			}
		}
	}
	for priority, created := range s.newest[u.leaf] {
		if priority <= u.priority && created.After(u.created) {
			return true
		}
	}
	return false
}

// turn orders the units of sibling queues.
type turn struct {
	beyond   bool  // the queue's guarantee
	priority int32 // the queue's
	level    float64
	position int32 // in the plain order
}

// takeTurns sorts the units: borrowers last, and within each priority the queues' units in turn,
// in the places that the plain order gives to such units.
func (s *ordering) takeTurns() {
	lines := make([][2][]*unit, len(s.nodes)) // by queue: those within the share, and borrowers
	for i, u := range s.units {
		u.turn.position = int32(i)
		if u.leaf != nil {
			line := &lines[u.leaf.id][band(u)]
			*line = append(*line, u)
		}
	}
	for _, n := range slices.Backward(s.nodes) {
		for _, child := range n.children {
			s.setTurns(child, lines[child.id])
			for b, line := range lines[child.id] {
				lines[n.id][b] = append(lines[n.id][b], line...)
			}
		}
		if len(n.children) > 1 {
			slices.SortStableFunc(lines[n.id][0], byTurn)
			slices.SortStableFunc(lines[n.id][1], byTurn)
		}
	}
	inTurn := slices.Concat(lines[0][0], lines[0][1])
	slices.SortStableFunc(inTurn, byTier)
	slices.SortStableFunc(s.units, byTier)
	for i, u := range s.units {
		if u.leaf != nil {
			s.units[i], inTurn = inTurn[0], inTurn[1:]
		}
	}
}

func band(u *unit) int {
	if u.borrows {
		return 1
	}
	return 0
}

func byTier(a, b *unit) int {
	return cmp.Or(cmp.Compare(band(a), band(b)), cmp.Compare(b.priority, a.priority))
}

func byTurn(a, b *unit) int {
	switch x, y := &a.turn, &b.turn; {
	case x.beyond != y.beyond:
		return model.TrueFirst(y.beyond, x.beyond)
	case x.priority != y.priority:
		return cmp.Compare(y.priority, x.priority)
	case x.level != y.level:
		return cmp.Compare(x.level, y.level)
	}
	return cmp.Compare(a.turn.position, b.turn.position)
}

// setTurns gives each unit of a queue the level that the queue has reached before it: the part of
// its guarantee that is used, and then its weighted dominant share. Turns never fall along a line.
func (s *ordering) setTurns(n *node, lines [2][]*unit) {
	use, weights := slices.Clone(s.start.row(s.start.use, n)), make([]float64, len(s.resources))
	for r, name := range s.resources {
		weights[r] = max(n.weight(name), math.SmallestNonzeroFloat32) * float64(max(s.capacity[r], 1))
	}
	for _, line := range lines {
		last := turn{priority: n.Priority}
		for _, u := range line {
			guaranteed, beyond := false, last.beyond
			var part, dominant float64
			for r, guarantee := range n.guarantee {
				above := use[r]
				if n.Source != gang.Volcano {
					above -= max(guarantee, 0)
				}
				dominant = max(dominant, float64(above)/weights[r])
				if u.amounts[r] > 0 && guarantee != unstated {
					guaranteed, beyond, part = true, beyond || use[r]+u.amounts[r] > guarantee, max(part, float64(use[r])/float64(max(guarantee, 1)))
				}
			}
			last.beyond, last.level, last.position = beyond || !guaranteed, max(last.level, part), max(last.position, u.turn.position)
			if last.beyond {
				last.level = dominant
			}
			u.turn = last
			if !u.hopeless && !u.idle {
				addAll(use, u.amounts)
			}
		}
	}
}

// findStandby draws on the limits in order, as if every unit were placed.
func (s *ordering) findStandby() {
	account, closed, kept := s.start.Fork(), make([]bool, len(s.nodes)), make([]bool, len(s.nodes))
	for _, u := range s.units {
		if u.leaf == nil {
			continue
		}
		over := account.excess(u.leaf, u.amounts)
		u.standby = over.amount > 0 || u.hopeless || u.idle || closed[u.leaf.id] || u.minimum != nil && u.minimum.standby
		draws := !u.standby
		if over.amount > 0 {
			closed[u.leaf.id] = u.leaf.Strict
		}
		if over.amount > 0 && !u.hopeless && !u.idle && (u.minimum == nil || !u.minimum.standby) {
			lent := !u.borrows && over.node != u.leaf // its own share is what others use
			if !kept[u.leaf.id] && s.start.excess(u.leaf, u.amounts).amount > 0 && s.lasting.excess(u.leaf, u.amounts).amount == 0 && (lent || s.overtaken(u)) {
				kept[u.leaf.id], draws = true, true
				s.keepers[s.first(u)] = keeping{s.keepers[s.first(u)].share, true}
			}
			// What it may evict for must not go to later units meanwhile.
			draws = draws || s.Preempt && (lent && u.leaf.Reclaims != gang.ReclaimNever || u.priority > u.leaf.lowest && !u.leaf.NeverPreempts)
		}
		if draws {
			account.addLoad(u.leaf, u.amounts, 1)
		}
	}
}

// Keeping returns the order with the limits kept for some more pods, and their units, while they wait.
func (o *Order) Keeping(pods []*cluster.Pod) *Order {
	o = new(*o)
	o.keepers, o.Standings = maps.Clone(o.keepers), slices.Clone(o.Standings)
	for _, pod := range pods {
		o.keepers[pod] = keeping{o.keepers[pod].share, true}
		o.Standings[slices.Index(o.Pods, pod)].Lane = int32(o.leafOf(pod).id)
	}
	return o
}

// Rivals reports whether a pod on standby may take quota that another needs.
func (o *Order) Rivals(standby, pod *cluster.Pod) bool {
	for n := o.leafOf(pod); n != nil; n = n.parent {
		if o.leafOf(standby).isUnder(n) && slices.Min(n.limit) < unlimited {
			return true
		}
	}
	return false
}

// order writes the units out by rank.
func (s *ordering) order() *Order {
	o := &Order{Queues: s.Queues, plain: s.plain, units: s.units, keepers: s.keepers, turns: map[gang.Key]int32{}, ranks: make([]int32, len(s.plain.Pods)+1)}
	o.Standings = make([]Standing, 0, len(s.plain.Pods))
	anyStandby, firstBorrower := slices.ContainsFunc(s.units, func(u *unit) bool { return u.standby }), int32(len(s.plain.Pods))
	for i, u := range s.units {
		u.rank = int32(len(o.Pods))
		if u.borrows {
			firstBorrower = min(firstBorrower, u.rank)
		}
		for j, was := range u.ranks {
			pod := s.plain.Pods[was]
			o.ranks[was] = int32(len(o.Pods))
			if pod.Gang != nil && u.leaf != nil {
				if _, seen := o.turns[*pod.Gang]; !seen {
					o.turns[*pod.Gang] = o.ranks[was]
				}
			}
			standing := Standing{Hold: s.holds[was], Standby: u.standby, Entitled: u.leaf != nil && !u.borrows}
			// A pod that waits for other pods may fit once those on standby are placed.
			awaits := anyStandby && pod.Shape != nil && len(pod.Shape.Affinity)+len(pod.Shape.Spread) > 0
			if u.leaf != nil && (s.Preempt || u.standby || awaits) {
				standing.Lane = int32(u.leaf.id)
			} else if awaits {
				standing.Lane = -1
			}
			o.Standings = append(o.Standings, standing)
			o.append(pod, j == 0 && (i == 0 || byTier(s.units[i-1], u) != 0))
		}
	}
	o.starts = append(o.starts, int32(len(o.Pods)))
	// A gang outside the queues comes before the same pods outside them as it would have.
	o.ranks[len(o.Pods)] = firstBorrower
	for was, pod := range slices.Backward(s.plain.Pods) {
		if s.leafOf(pod) != nil {
			o.ranks[was] = o.ranks[was+1]
		}
	}
	return o
}
