package problem

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// Part is a part of a gang with members to place.
type Part struct {
	*gang.Part
	Index   int // in Gang.Parts
	Parent  *Part
	Classes []*Class // with those of the parts inside it
	Ranks   []int32  // of its members, in member order; empty if there are parts inside it
	Quorum  int      // in Gang.QuorumNeed, or -1
	Ties    []Tie
}

// holdStuckParts holds the pending members of the parts that have too few of them to
// become whole, and takes them out of rankOf.
func (c *compiler) holdStuckParts(g *gang.Gang, rankOf map[*v1.Pod]int32) {
	for _, part := range g.Parts {
		var ranks []int32
		for _, pod := range part.Members {
			if rank, ok := rankOf[pod]; ok {
				ranks = append(ranks, rank)
			}
		}
		if len(ranks) >= part.Need() {
			continue
		}
		message := fmt.Sprintf("%v: %s can place %d of the %d members it needs", g.Key, part.Name, part.Counted+len(ranks), part.Minimum)
		c.holdAll(ranks, &model.Hold{Reason: model.WaitingForGang, Message: message})
		for _, rank := range ranks {
			delete(rankOf, c.Pods[rank].Object)
		}
	}
}

// addParts lists the parts that have members to place, and tells those their innermost part.
func (c *compiler) addParts(g *Gang, rankOf map[*v1.Pod]int32) {
	compiled := map[*gang.Part]*Part{}
	for _, part := range g.Gang.Parts { // parents first, so that the innermost has the last word
		for _, pod := range part.Members {
			rank, ok := rankOf[pod]
			if !ok {
				continue
			}
			if compiled[part] == nil {
				compiled[part] = &Part{Part: part, Index: len(g.Parts), Parent: compiled[part.Parent], Quorum: -1}
				g.Parts = append(g.Parts, compiled[part])
			}
			c.members[rank].part = compiled[part]
		}
	}
	for _, rank := range g.Members {
		if part := c.members[rank].part; part != nil {
			part.Ranks = append(part.Ranks, rank)
		}
	}
	for i, quorum := range g.Quorums {
		need := int32(quorum.Minimum)
		for _, part := range quorum.Parts {
			if part.Need() == 0 {
				need--
			} else if compiled[part] != nil {
				compiled[part].Quorum = i
			}
		}
		g.QuorumNeed = append(g.QuorumNeed, max(need, 0))
	}
}

// hasQuorums reports whether enough parts have members to place.
func (g *Gang) hasQuorums() bool {
	short := slices.Clone(g.QuorumNeed)
	for _, part := range g.Parts {
		if part.Quorum >= 0 {
			short[part.Quorum]--
		}
	}
	return !slices.ContainsFunc(short, func(n int32) bool { return n > 0 })
}

// tieParts does for each part of a gang what tieGangs does for the whole.
func (c *compiler) tieParts(g *Gang, running []*cluster.Pod) {
	if len(g.Parts) == 0 {
		return
	}
	c.findTwins(g)
	for _, class := range g.Classes {
		for part := class.Part; part != nil; part = part.Parent {
			part.Classes = append(part.Classes, class)
		}
	}
	byObject := make(map[*v1.Pod]*cluster.Pod, len(running))
	for _, pod := range running {
		byObject[pod.Object] = pod
	}
	for _, part := range g.Parts {
		if len(part.Required)+len(part.Preferred) == 0 {
			continue
		}
		var bound []*cluster.Pod
		for _, object := range part.Members {
			if pod := byObject[object]; pod != nil {
				bound = append(bound, pod)
			}
		}
		classes := make(map[*Class]bool, len(part.Classes))
		for _, class := range part.Classes {
			classes[class] = true
		}
		part.Ties = c.tie(g, part.Classes, bound, part.Required, part.Preferred)
		for i := range part.Ties {
			part.Ties[i].Classes, part.Ties[i].Absent = classes, int32(part.Absent)
		}
		sortTies(part.Ties)
	}
}

// findTwins matches the classes of a gang that only their parts tell apart.
func (c *compiler) findTwins(g *Gang) {
	type likeness struct {
		source
		shape   *cluster.Shape
		task    string
		tier    int32
		nominee *cluster.Pod
	}
	first := map[likeness]*Class{}
	for _, class := range g.Classes {
		key := likeness{c.keys[class.ID].source, class.Shape, class.Task, class.Tier, nil}
		if class.Nominated >= 0 {
			key.nominee = class.First
		}
		if first[key] == nil {
			first[key] = class
		}
		class.Twin = first[key]
	}
}
