package joint

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// stop is one part of a gang, in a list where each part is followed by those inside it.
// The roles outside any part have a stop of their own.
type stop struct {
	*problem.Part     // one that needs nothing, for the roles outside any part
	from, to      int // its roles
	end           int // the first stop that is not inside it

	// Parts that follow one another and are interchangeable, as slices mostly are, form a run.
	previous int // in its run, or -1
	past     int // the first stop after its run

	laterPeers int32 // the parts of its quorum that come after its run
}

func (p *placing) isLeaf(i int) bool { return p.stops[i].end == i+1 }

// arrange lists the stops, and sorts the roles so that those of each part lie together.
// Among the parts of one parent, those with the largest pods come first.
func (p *placing) arrange() {
	type branch struct {
		part     *problem.Part
		roles    []Role
		children []*branch
	}
	root, branches := &branch{}, map[*problem.Part]*branch{}
	var branchOf func(*problem.Part) *branch
	branchOf = func(part *problem.Part) *branch {
		if branches[part] == nil {
			parent := root
			if part != nil && part.Parent != nil {
				parent = branchOf(part.Parent)
			}
			branches[part] = &branch{part: part}
			parent.children = append(parent.children, branches[part])
		}
		return branches[part]
	}
	index := func(c *problem.Class) int {
		if c.Part == nil {
			return -1
		}
		return c.Part.Index
	}
	slices.SortStableFunc(p.Roles, func(a, b Role) int {
		return cmp.Or(p.mix.Larger(a.Class.Twin, b.Class.Twin), cmp.Compare(index(a.Class), index(b.Class)))
	})
	for _, role := range p.Roles {
		b := branchOf(role.Class.Part)
		b.roles = append(b.roles, role)
	}
	p.Roles = p.Roles[:0]
	var list func(*branch)
	list = func(parent *branch) {
		for _, b := range parent.children {
			i := len(p.stops)
			p.stops, p.Roles = append(p.stops, stop{Part: cmp.Or(b.part, &problem.Part{Part: &gang.Part{}, Index: -1, Quorum: -1}), from: len(p.Roles), previous: -1}), append(p.Roles, b.roles...)
			list(b)
			p.stops[i].to, p.stops[i].end = len(p.Roles), len(p.stops)
		}
	}
	list(root)
	p.findRuns()
}

func (p *placing) findRuns() {
	peers := make([]int32, len(p.Quorums))
	for i := range p.stops {
		if q := p.stops[i].Quorum; q >= 0 {
			peers[q]++
		}
	}
	later := make([]int32, len(p.Quorums))
	for i := range slices.Backward(p.stops) {
		s := &p.stops[i]
		s.past = s.end
		if q := s.Quorum; q >= 0 {
			s.laterPeers = later[q]
			later[q]++
		}
		if next := s.end; next < len(p.stops) && p.interchangeable(i, next, peers) {
			s.past, s.laterPeers, p.stops[next].previous = p.stops[next].past, p.stops[next].laterPeers, i
		}
	}
}

// interchangeable reports whether two parts could trade places in any plan. Peers is how
// many parts each quorum has.
func (p *placing) interchangeable(i, j int, peers []int32) bool {
	alone := func(s stop) bool { return s.Quorum >= 0 && peers[s.Quorum] == 1 && p.Quorums[s.Quorum] == 1 }
	sameTie := func(a, b problem.Tie) bool { return a.Topology == b.Topology && a.Required == b.Required }
	sameRole := func(a, b Role) bool {
		// A spread or an affinity may need the parts to take turns between domains.
		takesTurns := func(r problem.Rule) bool { return r.Kind != problem.Apart && r.Cause != model.CauseGangTopology }
		return a.Class.Twin == b.Class.Twin && p.ledger.Left(a.Class) == p.ledger.Left(b.Class) && !slices.ContainsFunc(a.Class.Rules, takesTurns)
	}
	a, b := p.stops[i], p.stops[j]
	return a.Index >= 0 && b.Index >= 0 && a.Parent == b.Parent && slices.EqualFunc(p.stops[i:a.end], p.stops[j:b.end], func(a, b stop) bool {
		return a.Counted+b.Counted == 0 && a.Minimum == b.Minimum && (a.Quorum == b.Quorum || alone(a) && alone(b)) &&
			slices.EqualFunc(a.Ties, b.Ties, sameTie) && slices.EqualFunc(p.Roles[a.from:a.to], p.Roles[b.from:b.to], sameRole)
	})
}

// allows reports whether some number of pods of each role, from the least to the most,
// meets every minimum and leaves no part begun but short.
func (p *placing) allows(least, most []int32) bool {
	state, quorums := p.newProgress(), slices.Clone(p.Quorums)
	for i := range p.stops {
		s := &p.stops[i]
		if !p.isLeaf(i) {
			continue
		}
		if sum(most[s.from:s.to]) < int32(s.Need()) {
			if sum(least[s.from:s.to]) > 0 {
				return false
			}
			continue
		}
		if q := s.Quorum; q >= 0 {
			quorums[q]--
		}
		for r := s.from; r < s.to; r++ {
			state.add(p.Roles[r].Task, most[r])
		}
	}
	return state.met() && sum(quorums) == 0
}

// at returns the placing of so many pods of one stop, from any of its roles.
func (p *placing) at(s *stop, pods int32) *placing {
	sub := &placing{
		Placer: p.Placer, start: p.start[s.from:s.to],
		Goal: Goal{Roles: slices.Clone(p.Roles[s.from:s.to]), Tasks: []int32{0}, Total: pods, Ties: s.Ties},
	}
	for i := range sub.Roles {
		role := &sub.Roles[i]
		role.Task, role.First = 0, min(role.First, pods)
		pods -= role.First
	}
	for i := range sub.Roles {
		role := &sub.Roles[i]
		more := min(p.ledger.Left(role.Class)-role.First, pods)
		role.First, pods = role.First+more, pods-more
	}
	return sub
}
