package disruption

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
)

// Spares reports whether a running gang can do without some members. It is nil if its minimum is unknown.
func Spares(g *gang.Gang, mode gang.Disruption, lost []*v1.Pod) bool {
	if len(lost) == 0 {
		return true
	}
	if g == nil || mode == gang.DisruptAll || g.Need > 0 || len(lost) > g.Counted-g.Minimum {
		return false
	}
	byTask := map[string]int{}
	for _, pod := range lost {
		task := gang.TaskOf(pod)
		byTask[task]++
		if spare, limited := g.TaskSpare[task]; limited && byTask[task] > spare {
			return false
		}
	}
	return !slices.ContainsFunc(g.Quorums, func(q *gang.Quorum) bool { return wholeParts(q, lost) < q.Minimum })
}

func wholeParts(q *gang.Quorum, lost []*v1.Pod) (whole int) {
	for _, part := range q.Parts {
		spare := part.Counted - part.Minimum
		for _, pod := range lost {
			if slices.Contains(part.Members, pod) {
				spare--
			}
		}
		if spare >= 0 {
			whole++
		}
	}
	return whole
}
