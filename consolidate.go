package flowsched

import (
	"context"

	"github.com/flowsched/flowsched/internal/fleet"
)

// Consolidate says which nodes to remove, or to replace with cheaper ones from a catalog. A node's
// price is its annotation flowsched.io/price, or else that of the template with its instance type,
// zone and capacity type.
//
// The steps from one that cordons nodes to the one that removes the last of them save something
// together, and those that save most for each move are sought first. Unless the answer is Limited, asking
// again once it has been carried out changes nothing. The pending pods that fit are placed first,
// and the others are in nobody's way.
func Consolidate(ctx context.Context, snapshot *Snapshot, config Config, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Consolidate).ofSnapshot(ctx, snapshot, config, options)
}

// Consolidate is [Consolidate] for the cluster as the scheduler believes it to be. It changes nothing.
func (s *Scheduler) Consolidate(ctx context.Context, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Consolidate).of(ctx, s, options)
}
