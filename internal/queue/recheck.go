package queue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// Recheck says why a cluster's queues no longer allow a plan that may be out of date, or returns
// nil. The reclaimed pods are those of its victims that were taken for another queue.
func Recheck(state *cluster.State, placed, victims, reclaimed []*cluster.Pod) error {
	s := newSurvey(state, New(state.Pending()), Options{})
	limits, shares, holds := s.NewAccount(), s.NewAccount(), map[*cluster.Pod]*model.Hold{}
	for rank, hold := range s.holds {
		if hold != nil {
			holds[s.plain.Pods[rank]] = hold
		}
	}
	for _, victim := range victims {
		limits.Reside(victim, -1)
	}
	for _, pod := range placed {
		if hold := holds[pod]; hold != nil {
			return fmt.Errorf("pod %v: %s", pod.Key, hold.Message)
		}
		if m, req := s.of(pod); m.leaf != nil {
			if over := limits.excess(m.leaf, req.amounts); over.amount > 0 {
				return fmt.Errorf("pod %v: %s", pod.Key, strings.TrimSuffix(limits.describe(m.leaf, req.amounts, over), "."))
			}
		}
		limits.Place(pod)
		shares.Place(pod)
	}
	// A victim is counted only in the resource that it is measured by. In the others its queue may
	// fall below its share, and which victim came first is not known.
	for _, victim := range reclaimed {
		m, req := s.of(victim)
		if m.leaf == nil || victim.Terminating {
			continue
		}
		r := s.measureOf(victim)
		if r >= 0 {
			shares.row(shares.use, m.leaf)[r] -= req.amounts[r]
		}
		if m.leaf.KeepsLoans || r < 0 && (victim.Gang == nil || !slices.Contains(m.leaf.scarce, true)) || r >= 0 && shares.isBelow(m.leaf, r) {
			return fmt.Errorf("pod %v can no longer be reclaimed from %s", victim.Key, m.leaf.name)
		}
	}
	return nil
}
