package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// unit is what takes its turn at once: one pod, or the minimum of a gang.
type unit struct {
	leaf     *node   // nil outside the queues, and for a pod that is held
	ranks    []int32 // in the plain order
	amounts  []int64 // by column
	minimum  *unit   // for a spare member of a gang, which cannot start before that
	priority int32
	created  time.Time
	hopeless bool // it exceeds every node, or a limit, by itself

	idle, borrows, standby bool
	rank                   int32 // of its first pod, in the final order
	turn                   turn
}

// formUnits lists the pending pods as units, in plain order.
func (s *survey) formUnits() {
	pods := s.plain.Pods
	singles, ranks := make([]unit, len(pods)), make([]int32, len(pods))
	members := map[gang.Key][]int32{}
	s.fits = map[*cluster.Shape]bool{}
	for i, pod := range pods {
		u := &singles[i]
		ranks[i], u.ranks, u.priority, u.created = int32(i), ranks[i:i+1], pod.Priority, pod.Object.CreationTimestamp.Time
		if s.holds[i] != nil || pod.Hold() != nil {
			continue
		}
		if m, req := s.of(pod); m.leaf != nil {
			if _, known := s.fits[pod.Shape]; !known {
				s.fits[pod.Shape] = fitsEmptyNode(s.state, pod.Shape)
			}
			u.leaf, u.amounts, u.hopeless = m.leaf, req.amounts, !s.fits[pod.Shape]
		}
		if pod.Gang != nil {
			members[*pod.Gang] = append(members[*pod.Gang], int32(i))
		}
	}
	var gangs []gangUnits
	for key, ranks := range members {
		if g := s.joinGang(key, ranks, singles); g.Gang != nil {
			gangs = append(gangs, g)
		}
	}
	slices.SortFunc(gangs, func(a, b gangUnits) int { return cmp.Or(cmp.Compare(a.turn, b.turn), CompareGangs(a.Gang, b.Gang)) })
	for rank := range len(pods) + 1 {
		for ; len(gangs) > 0 && int(gangs[0].turn) <= rank; gangs = gangs[1:] {
			s.units = append(s.units, gangs[0].units...)
		}
		if rank < len(pods) && singles[rank].ranks != nil {
			s.units = append(s.units, &singles[rank])
		}
	}
	for _, u := range s.units {
		u.hopeless = u.leaf != nil && (u.hopeless || s.empty.excess(u.leaf, u.amounts).amount > 0 || u.minimum != nil && u.minimum.hopeless)
	}
}

// gangUnits are a gang's minimum, and the spare members that would otherwise come before it.
type gangUnits struct {
	*gang.Gang
	turn  int32
	units []*unit
}

// joinGang makes one unit of the minimum of a gang that is in a queue. It leaves the singles that
// it takes over without ranks.
func (s *survey) joinGang(key gang.Key, ranks []int32, singles []unit) gangUnits {
	if !slices.ContainsFunc(ranks, func(rank int32) bool { return singles[rank].leaf != nil }) {
		return gangUnits{}
	}
	g, err := s.state.Gang(key)
	if g == nil && err == nil {
		return gangUnits{}
	}
	leaf := singles[ranks[0]].leaf
	mixed := slices.ContainsFunc(ranks, func(rank int32) bool { return singles[rank].leaf != leaf })
	if err != nil || mixed || len(ranks) < g.Need { // compiling says why, unless the queues are to blame
		for _, rank := range ranks {
			singles[rank].leaf = nil
			if mixed {
				s.holds[rank] = holdFor(model.Invalid, "%v: its members are not all in one queue", key)
			}
		}
		return gangUnits{}
	}
	minimum := &unit{leaf: leaf, amounts: make([]int64, s.width), priority: g.Priority, created: g.Created}
	for _, rank := range s.firstMembers(g, ranks, singles) {
		minimum.ranks, minimum.hopeless = append(minimum.ranks, rank), minimum.hopeless || singles[rank].hopeless
		addAll(minimum.amounts, singles[rank].amounts)
		singles[rank].ranks = nil
	}
	if len(minimum.ranks) == 0 {
		return gangUnits{}
	}
	for r, capacity := range s.capacity {
		minimum.hopeless = minimum.hopeless || minimum.amounts[r] > capacity
	}
	joined := gangUnits{g, s.plain.Turn(g), []*unit{minimum}}
	for _, rank := range ranks {
		spare := &singles[rank]
		spare.minimum = minimum
		if spare.ranks != nil && rank < joined.turn {
			joined.units, spare.ranks = append(joined.units, new(*spare)), nil
		}
	}
	return joined
}

// firstMembers returns the members that would bring a gang to its minimums. Where parts decide
// that, it returns them all.
func (s *survey) firstMembers(g *gang.Gang, ranks []int32, singles []unit) (first []int32) {
	if len(g.Parts) > 0 && g.Need > 0 {
		return ranks
	}
	rankOf := make(map[*v1.Pod]int32, len(ranks))
	for _, rank := range ranks {
		rankOf[s.plain.Pods[rank].Object] = rank
	}
	byTask, others := maps.Clone(g.TaskNeed), g.Need
	for _, need := range byTask {
		others -= need
	}
	for _, hopeless := range []bool{false, true} {
		for _, candidate := range g.Candidates {
			rank, ready := rankOf[candidate.Pod]
			switch {
			case !ready || singles[rank].hopeless != hopeless:
			case byTask[candidate.Task] > 0:
				byTask[candidate.Task], first = byTask[candidate.Task]-1, append(first, rank)
			case others > 0:
				others, first = others-1, append(first, rank)
			}
		}
	}
	return first
}

func fitsEmptyNode(state *cluster.State, shape *cluster.Shape) bool {
	suits := state.Suits(shape)
	for node := range state.Table().Nodes {
		if suits(node) {
			return true
		}
	}
	return false
}
