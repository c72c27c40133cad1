package solve

import (
	"slices"

	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
)

// A batch is small up to alwaysSmall pods, or up to maxSmall with no more than podsPerClass for each
// class. Past that, a network and one look at the nodes for each class cost less than one for each pod.
const alwaysSmall, maxSmall, podsPerClass = 32, 512, 8

// choice is a pod of a class on a node.
type choice struct {
	class *problem.Class
	node  int32
}

// placeDirectly places a small batch one pod at a time, in queue order, as if each had come
// alone. That is the plan if every pod gets a node, and none may have lost a better one to another.
// Otherwise it is undone, and is where the first attempt may start from.
func (s *Solver) placeDirectly() {
	if s.outlook == nil || !s.small() {
		return
	}
	direct, seated, content := pack.NewDirect(s.Ledger, s.outlook), true, true
	s.done = s.Try(func() bool {
		for rank := range int32(len(s.Pods)) {
			pod := &s.Pods[rank]
			if pod.Hold != nil || pod.Class.Standby || s.Infeasible[pod.Class.ID] || s.Next(pod.Class) != rank {
				continue
			}
			node := direct.Best(pod.Class)
			if node < 0 || s.ctx.Err() != nil {
				seated = false
				continue
			}
			s.Place(pod.Class, node)
			content = content && !s.outbid(pod.Class, node)
			s.headStart = append(s.headStart, choice{pod.Class, node})
		}
		return seated && content
	})
	if s.done {
		s.Credit.Greedy = s.Size()
	}
	if seated {
		s.headStart = nil // the flow is to weigh their preferences
	}
}

// outbid reports whether a pod of another class has gone to a node that the class prefers to its own.
func (s *Solver) outbid(c *problem.Class, node int32) bool {
	cost := c.Nodes.Cost(node)
	return cost > c.Nodes.Floor() && slices.ContainsFunc(s.headStart, func(other choice) bool {
		return other.class != c && c.Nodes.Allowed.Has(int(other.node)) && c.Nodes.Cost(other.node) < cost
	})
}

func (s *Solver) small() bool {
	pods := 0
	for _, c := range s.feasible {
		pods += len(c.Pods)
	}
	return len(s.Gangs) == 0 && s.Running == nil && !slices.ContainsFunc(s.feasible, func(c *problem.Class) bool { return c.Nominated >= 0 }) &&
		pods <= min(max(alwaysSmall, podsPerClass*len(s.feasible)), maxSmall)
}
