package flowsched

import (
	"context"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/fleet"
)

// CannotLeave is the reason, in a drain only, for a running pod that may not be evicted.
const CannotLeave = Reason(fleet.CannotLeave)

// Drain says whether some nodes can go, and where their pods would. They can if the answer has no
// pending pod. Each step is a wave of evictions that keeps every disruption budget.
//
// The pods of DaemonSets, mirror pods and terminating pods go with their node. Any other must find
// room, whoever scheduled it, after the pending pods that fit now. A gang that cannot spare a member
// is moved whole. A pod that may not be evicted or finds no room stays, and so does its node, cordoned.
func Drain(ctx context.Context, snapshot *Snapshot, config Config, nodes []string, options FleetOptions) (*FleetPlan, error) {
	return draining(nodes).ofSnapshot(ctx, snapshot, config, options)
}

// Drain is [Drain] for the cluster as the scheduler believes it to be. It changes nothing.
func (s *Scheduler) Drain(ctx context.Context, nodes []string, options FleetOptions) (*FleetPlan, error) {
	return draining(nodes).of(ctx, s, options)
}

func draining(nodes []string) fleetQuestion {
	return func(ctx context.Context, e *engine.Engine, options fleet.Options) (*fleet.Plan, error) {
		return fleet.Drain(ctx, e, nodes, options)
	}
}
