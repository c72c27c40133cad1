package gang

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Part is some members of a gang that have rules of their own: one part of a [SubGroup],
// or a pod set or slice of Kueue's. Two parts share members only if one is inside the other.
type Part struct {
	// Name is for messages, as in `sub-group "workers" 3`.
	Name   string
	Parent *Part // nil at the top
	// Members are in any phase, and include those of the parts inside it.
	Members []*v1.Pod
	// Minimum is how many members make it whole. None may be placed unless it then is.
	// Only a part without parts inside it has a minimum.
	Minimum int
	// Counted and Absent are as in [Gang].
	Counted, Absent int
	// Required and Preferred are as in [Gang], for the members of the part.
	Required, Preferred []string
	// SliceSize is set for a slice whose members have no ranks. Then others from its pod
	// set would do as well, and these are only one way to cut it.
	SliceSize int
}

// Quorum is the fewest of some parts that must be whole. No part is in two quorums.
type Quorum struct {
	Name    string
	Minimum int
	Parts   []*Part
}

// Need returns how many more members would make the part whole.
func (p *Part) Need() int { return max(0, p.Minimum-p.Counted) }

func (p *Part) count() { p.Counted = countPods(p.Members, counts) }

// completable reports whether the part has the candidates to be whole.
func (p *Part) completable() bool { return countPods(p.Members, isCandidate) >= p.Need() }

func countPods(pods []*v1.Pod, is func(*v1.Pod) bool) (n int) {
	for _, pod := range pods {
		if is(pod) {
			n++
		}
	}
	return n
}

// startable returns the candidates but for those of parts that have too few to be whole.
func (g *Gang) startable() []Member {
	stuck := map[*v1.Pod]bool{}
	for _, part := range g.Parts {
		if !part.completable() {
			for _, pod := range part.Members {
				stuck[pod] = true
			}
		}
	}
	if len(stuck) == 0 {
		return g.Candidates
	}
	return slices.DeleteFunc(slices.Clone(g.Candidates), func(m Member) bool { return stuck[m.Pod] })
}

// countQuorums raises Minimum to what the smallest parts of each quorum add up to, and
// Need to what the nearest to being whole lack.
func (g *Gang) countQuorums() error {
	least, lacking := 0, 0
	for _, quorum := range g.Quorums {
		var sizes, needs []int
		for _, part := range quorum.Parts {
			if part.completable() {
				sizes, needs = append(sizes, part.Minimum), append(needs, part.Need())
			}
		}
		if len(needs) < quorum.Minimum {
			return waiting("%s has the members for %d of the %d parts it needs", quorum.Name, len(needs), quorum.Minimum)
		}
		slices.Sort(sizes)
		slices.Sort(needs)
		for i := range quorum.Minimum {
			least, lacking = least+sizes[i], lacking+needs[i]
		}
	}
	g.Minimum, g.Need = max(g.Minimum, least), max(g.Need, lacking)
	return nil
}

func (g *Gang) partsAdmit(placed []Member) bool {
	if len(g.Parts) == 0 {
		return true
	}
	isPlaced := make(map[*v1.Pod]bool, len(placed))
	for _, member := range placed {
		isPlaced[member.Pod] = true
	}
	whole := map[*Part]bool{}
	for _, part := range g.Parts {
		n := countPods(part.Members, func(pod *v1.Pod) bool { return isPlaced[pod] })
		whole[part] = n >= part.Need()
		if n > 0 && !whole[part] {
			return false
		}
	}
	return !slices.ContainsFunc(g.Quorums, func(q *Quorum) bool {
		return len(slices.DeleteFunc(slices.Clone(q.Parts), func(part *Part) bool { return !whole[part] })) < q.Minimum
	})
}
