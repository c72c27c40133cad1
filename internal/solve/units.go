package solve

import (
	"slices"

	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

// Unit is what is admitted at once: one pod, or the minimum of a gang or of one more of its parts.
type Unit struct {
	Ranks   []int32
	Gang    *problem.Gang // that it is the minimum, or a spare member, of
	Minimum bool
}

// Units returns the pods that are not held as units, in queue order.
func Units(p *problem.Problem) []Unit { return unitsOf(p, false) }

// Chances is [Units], but lists a gang's first members again as spare ones, as it may start with others.
func Chances(p *problem.Problem) []Unit { return unitsOf(p, true) }

func unitsOf(p *problem.Problem, again bool) (units []Unit) {
	var minimums []Unit
	first := map[*problem.Class]int32{}
	for _, g := range p.Gangs {
		u := Unit{Gang: g, Minimum: true}
		for _, role := range joint.ForGang(p, g).Roles {
			first[role.Class], u.Ranks = role.First, append(u.Ranks, role.Class.Pods[:role.First]...)
		}
		if len(u.Ranks) > 0 {
			minimums = append(minimums, u)
		}
	}
	if again {
		clear(first)
	}
	parts := sparePartUnits(p, first)
	for rank := range len(p.Pods) + 1 {
		for ; len(minimums) > 0 && int(minimums[0].Gang.Turn) <= rank; minimums = minimums[1:] {
			units = append(units, minimums[0])
		}
		if u, ok := parts[int32(rank)]; ok {
			units = append(units, u)
		} else if rank < len(p.Pods) {
			if pod := &p.Pods[rank]; pod.Hold == nil && pod.Index >= first[pod.Class] {
				units = append(units, Unit{Ranks: []int32{int32(rank)}, Gang: pod.Class.Gang})
			}
		}
	}
	return units
}

// sparePartUnits returns, by the rank of its first pod, the minimum of each part that is not
// among its gang's first members. It counts those pods in first.
func sparePartUnits(p *problem.Problem, first map[*problem.Class]int32) map[int32]Unit {
	units := map[int32]Unit{}
	for _, g := range p.Gangs {
		for _, part := range g.Parts {
			ranks := joint.FirstOf(p, part)
			if len(ranks) == 0 || first[p.Pods[ranks[0]].Class] > 0 {
				continue
			}
			units[slices.Min(ranks)] = Unit{Ranks: ranks, Gang: g}
			for _, rank := range ranks {
				first[p.Pods[rank].Class]++
			}
		}
	}
	return units
}
