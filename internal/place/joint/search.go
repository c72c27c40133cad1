package joint

import (
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// maxSearchPods is the largest goal that is searched exhaustively.
const maxSearchPods = 64

// search is a depth-first search over placements. It is exact but for its budget.
//
// If no rule depends on the binding order, roles and nodes are taken in one canonical
// order. Otherwise any role may come next, and states already seen are remembered.
// Nodes that are alike in every way are tried only once at each step.
type search struct {
	*placing
	progress
	nodes   [][]int32 // by role: where it has room at the start
	local   []int32   // the counters of the roles' rules about single nodes
	ordered bool
	unique  bool // no two nodes can be taken as alike
	seen    map[uint64]bool
}

func (p *placing) search(within scope) bool {
	if p.Total > maxSearchPods || p.steps <= 0 {
		return false
	}
	s := &search{placing: p, progress: p.newProgress(), nodes: make([][]int32, len(p.Roles)), seen: map[uint64]bool{}, unique: p.ledger.Nominees != nil}
	p.vacant = p.vacant[:0]
	for i, role := range p.Roles {
		c, from := role.Class, len(p.vacant)
		if p.steps < 0 {
			return false
		}
		for node := range p.openTo(c, within[i]).All() {
			p.steps--
			if p.ledger.Vacant(c, int32(node)) {
				p.vacant = append(p.vacant, int32(node))
			}
		}
		s.nodes[i] = p.vacant[from:]
		for _, r := range c.Local {
			s.local = append(s.local, r.Counter)
			if r.Less > 0 {
				s.local = append(s.local, r.Less-1)
			}
		}
		s.ordered, s.unique = s.ordered || c.Ordered || p.ledger.Nominees != nil, s.unique || c.Stateful()
	}
	return s.from(0, 0, 0)
}

// from completes the goal with the roles from first on, that one using its nodes
// from position at on. State is a hash of the placements so far.
func (s *search) from(first, at int, state uint64) bool {
	if s.met() && (!s.Divided || s.allows(s.placed(), s.placed())) {
		return true
	}
	if !s.promising(first, at) {
		return false
	}
	for i := first; i < len(s.Roles); i, at = i+1, 0 {
		role := s.Roles[i]
		if s.ledger.Left(role.Class) == 0 || s.useful(role.Task) == 0 && !s.inShortPart(role) {
			continue
		}
		var tried []uint64
		for j := at; j < len(s.nodes[i]); j++ {
			s.steps -= 1 + len(tried)/16
			if s.steps < 0 || s.ctx.Err() != nil {
				return false
			}
			node := s.nodes[i][j]
			if !s.ledger.Fits(role.Class, node) {
				continue
			}
			likeness := s.likeness(node)
			if slices.Contains(tried, likeness) {
				continue
			}
			tried = append(tried, likeness)
			if s.try(i, j, state+mix(uint64(i)<<32|uint64(node))) {
				return true
			}
		}
	}
	return false
}

func (s *search) try(i, j int, state uint64) bool {
	role, node := s.Roles[i], s.nodes[i][j]
	if s.ordered {
		if s.seen[state] {
			return false
		}
		// What a sequential need is granted depends on the order, so its states never recur.
		s.seen[state], i, j = !role.Class.Sequential, 0, 0
	}
	return s.ledger.Try(func() bool {
		s.ledger.Place(role.Class, node)
		s.add(role.Task, 1)
		defer s.add(role.Task, -1)
		return s.from(i, j, state)
	})
}

// promising reports whether the roles might still meet the goal if each had the nodes
// to itself.
func (s *search) promising(first, at int) bool {
	if s.Divided {
		most := s.placed()
		for i := first; i < len(s.Roles); i, at = i+1, 0 {
			most[i] += s.room(i, at, s.ledger.Left(s.Roles[i].Class))
		}
		return s.allows(s.placed(), most)
	}
	best := progress{slices.Clone(s.short), s.owed, s.total}
	for i := first; i < len(s.Roles); i, at = i+1, 0 {
		role := s.Roles[i]
		best.add(role.Task, s.room(i, at, min(s.ledger.Left(role.Class), best.useful(role.Task))))
	}
	return best.met()
}

// room returns for how many of some pods of a role its nodes, from position at on, have room.
func (s *search) room(role, at int, pods int32) int32 {
	var slots int64
	for _, node := range s.nodes[role][at:] {
		s.steps--
		if slots >= int64(pods) {
			break
		}
		slots += int64(s.ledger.Slots(s.Roles[role].Class, node))
	}
	return int32(min(int64(pods), slots))
}

// placed returns how many pods of each role the search has placed.
func (s *search) placed() []int32 {
	pods := make([]int32, len(s.Roles))
	for i, role := range s.Roles {
		pods[i] = s.ledger.Placed(role.Class) - s.start[i]
	}
	s.steps -= len(pods)
	return pods
}

// inShortPart reports whether a pod of the role would bring its part nearer to being whole.
func (s *search) inShortPart(role Role) bool {
	return s.Divided && role.Class.Part != nil && Lacks(s.ledger, role.Class.Part)
}

// likeness hashes all that the roles can tell of a node.
func (s *search) likeness(node int32) uint64 {
	if s.unique {
		return uint64(node)
	}
	hash := uint64(s.groups.Of[node])
	for _, free := range s.ledger.Room(node) {
		hash = mix(hash) + uint64(free)
	}
	for _, id := range s.local {
		hash = mix(hash) + uint64(countOn(s.ledger.Counters[id], s.ledger.Tally(id), node))
	}
	return hash
}

// countOn returns the count of a node's domain, or below zero if the node has none or
// does not count.
func countOn(counter *problem.Counter, tally *problem.Tally, node int32) int32 {
	switch domain := counter.DomainOf(node); {
	case domain >= 0:
		return tally.Get(domain)
	case counter.Domain[node] >= 0:
		return -1
	}
	return -2
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
