package flowsched

import (
	"context"

	"github.com/flowsched/flowsched/internal/fleet"
)

// Provision says which nodes of a catalog to add so that the pending pods run, as cheaply as it
// can find. The answer has one step, and moves no pod.
//
// The room that the cluster has is used first. No new node is empty, and nothing is bought for a
// gang that still cannot start, or for a pod that is held or not admitted. A pod that no template
// helps is pending, and its message says why. Once nodes must be bought, their price comes before
// the pods' preferences and the policy.
//
// If the context ends, Provision returns its error together with a valid answer for the pods
// served so far. So do [Drain], [Consolidate] and [Defragment]. Any other error comes with no
// answer, and is about the arguments.
func Provision(ctx context.Context, snapshot *Snapshot, config Config, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Provision).ofSnapshot(ctx, snapshot, config, options)
}

// Provision is [Provision] for the cluster as the scheduler believes it to be. It changes nothing.
func (s *Scheduler) Provision(ctx context.Context, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Provision).of(ctx, s, options)
}
