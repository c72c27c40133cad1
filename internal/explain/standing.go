package explain

import (
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
)

// Rooms is what is free of some resources, for standing explanations to follow.
type Rooms struct {
	names   []v1.ResourceName
	columns [][]int64 // by name and node
	before  []int64   // by name, on the node that was last set
	node    int32
}

// column returns the position of one of a ledger's resources, which it reads if that is new.
func (r *Rooms) column(l *room.Index, resource int) int {
	for i, name := range r.names {
		if name == l.Resources[resource] {
			return i
		}
	}
	column := make([]int64, len(l.Nodes))
	for node := range column {
		column[node] = l.Room(int32(node))[resource]
	}
	r.names, r.columns, r.before = append(r.names, l.Resources[resource]), append(r.columns, column), append(r.before, 0)
	return len(r.names) - 1
}

// Measure sets a node's room to that of a state, and reports whether that is a change.
func (r *Rooms) Measure(state *cluster.State, node int32) (changed bool) {
	r.node = node
	for i, name := range r.names {
		free := state.Free(name)
		r.before[i], r.columns[i][node] = r.columns[i][node], free.On(node)
		changed = changed || r.before[i] != r.columns[i][node]
	}
	return changed
}

// Take takes the room of a pod that fits a node.
func (r *Rooms) Take(shape *cluster.Shape, node int32) {
	r.node = node
	for i, name := range r.names {
		r.before[i] = r.columns[i][node]
		r.columns[i][node] -= shape.Amount(name)
	}
}

// Standing explains a class that fits no node, and keeps up with the room at the cost of what
// changes. It holds for as long as nothing else that bears on the class does.
type Standing struct {
	*census
	rooms   *Rooms
	columns []int // by ask
	// These are set when the nearest node has drawn away, or the blocker's has run out of room.
	nearestLost, blockerLost bool
	outdated                 bool
}

// NewStanding explains a class on a ledger that has the same room, and that stays empty.
func NewStanding(l *room.Index, c *problem.Class, rooms *Rooms) *Standing {
	s := &Standing{census: takeCensus(l, c, nil), rooms: rooms}
	for _, ask := range c.Asks {
		s.columns = append(s.columns, rooms.column(l, ask.Resource))
	}
	return s
}

// Outdated reports whether the last explanation may be.
func (s *Standing) Outdated() bool { return s.outdated }

// Follow takes in the last change to the rooms. If that has given a node room for the class,
// it returns false and the explanation is at an end.
func (s *Standing) Follow() bool {
	node := s.rooms.node
	if !s.open.Has(int(node)) {
		return true
	}
	wasShort, isShort, moved := false, false, false
	for i, ask := range s.class.Asks {
		before, after := s.rooms.before[s.columns[i]], s.rooms.columns[s.columns[i]][node]
		was, is := before < ask.Amount, after < ask.Amount
		switch {
		case is && !was:
			s.lacking[i]++
			s.outdated = true
		case was && !is:
			s.lacking[i]--
			s.outdated = true
		}
		wasShort, isShort, moved = wasShort || was, isShort || is, moved || (was || is) && before != after
	}
	if !moved || !isShort {
		return !moved
	}
	if !wasShort {
		s.after.add(s.objection(node), -1)
		s.blockerLost = s.blockerLost || s.blocker != nil && s.blockerNode == node
	}
	switch gap := s.gapOn(node); {
	case gap < s.gap || gap == s.gap && node <= s.nearest:
		s.nearest, s.gap, s.nearestLost, s.outdated = node, gap, false, true
	case node == s.nearest:
		s.nearestLost, s.outdated = true, true
	}
	return true
}

func (s *Standing) gapOn(node int32) (gap float64) {
	for i, ask := range s.class.Asks {
		gap += gapOf(ask.Amount, s.rooms.columns[s.columns[i]][node])
	}
	return gap
}

// Explanation returns the present one.
func (s *Standing) Explanation() *Explanation {
	if s.nearestLost {
		s.findNearest()
	}
	if s.blockerLost {
		s.findBlocker()
	}
	s.outdated = false
	return s.explain(func(ask int) int64 { return s.rooms.columns[s.columns[ask]][s.nearest] })
}

// findNearest looks for the next nearest node. None is nearer than the last was.
func (s *Standing) findNearest() {
	last := s.gap
	s.gap, s.nearestLost = math.Inf(1), false
	// A node is no nearer than what it lacks of the ask that the most nodes lack.
	worst := 0
	for i := range s.lacking {
		if s.lacking[i] > s.lacking[worst] {
			worst = i
		}
	}
	column, amount, bound := s.rooms.columns[s.columns[worst]], s.class.Asks[worst].Amount, int64(math.MinInt64)
	for node := range s.open.All() {
		if column[node] < bound {
			continue
		}
		if gap := s.gapOn(int32(node)); gap > 0 && gap < s.gap {
			s.nearest, s.gap, bound = int32(node), gap, nearerFrom(amount, gap)
			if gap == last {
				return
			}
		}
	}
}

func (s *Standing) findBlocker() {
	s.blocker, s.blockerLost = nil, false
	for node := range s.open.All() {
		if s.gapOn(int32(node)) == 0 {
			s.objection(int32(node))
		}
		if s.blocker != nil {
			return
		}
	}
}
