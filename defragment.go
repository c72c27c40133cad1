package flowsched

import (
	"context"

	"github.com/flowsched/flowsched/internal/fleet"
)

// Defragment says which running pods to move so that pending pods and gangs can start on the nodes
// that there are. No pod is lost, and every pod that would start without a move still does.
//
// It goes down the queue, and serves each pod or gang in the fewest moves that it finds. In a
// small cluster those are the fewest that there are.
func Defragment(ctx context.Context, snapshot *Snapshot, config Config, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Defragment).ofSnapshot(ctx, snapshot, config, options)
}

// Defragment is [Defragment] for the cluster as the scheduler believes it to be. It changes nothing.
func (s *Scheduler) Defragment(ctx context.Context, options FleetOptions) (*FleetPlan, error) {
	return fleetQuestion(fleet.Defragment).of(ctx, s, options)
}
