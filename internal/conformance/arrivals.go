package conformance

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/model"
)

// InRounds hands a cluster's unbound pods to a live scheduler so many at a time, in the order
// listed, and plans and assumes after each round. It returns the plan that the rounds add up to.
func InRounds(ctx context.Context, cluster *model.Snapshot, config flowsched.Config, size int) (*flowsched.Plan, error) {
	s, err := flowsched.New(config)
	if err != nil {
		return nil, err
	}
	start, sum := flowsched.Snapshot(*cluster), &flowsched.Plan{}
	start.Pods = slices.DeleteFunc(slices.Clone(cluster.Pods), func(p *v1.Pod) bool { return p.Spec.NodeName == "" })
	if err := s.Load(&start); err != nil {
		return nil, err
	}
	arrivals := slices.DeleteFunc(slices.Clone(cluster.Pods), func(p *v1.Pod) bool { return p.Spec.NodeName != "" })
	for pods := range slices.Chunk(arrivals, size) {
		for _, pod := range pods {
			if err := s.Upsert(pod); err != nil {
				return nil, err
			}
		}
		plan, err := s.Plan(ctx)
		if err == nil {
			err = s.Assume(plan)
		}
		if err != nil {
			return nil, err
		}
		sum.Placements, sum.Pending = append(sum.Placements, plan.Placements...), plan.Pending
	}
	return sum, nil
}
