package engine

import (
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/waitlist"
)

// Plan is the public Plan before it is written out. The root documents the fields.
type Plan struct {
	Placements   []model.Placement
	Pending      []Pending
	Evictions    []model.Eviction
	Gangs        []GangResult
	Queues       []queue.Result
	Reservations []model.Reservation
	Warnings     []string
	Stats        Stats

	Listing Listing
	// Abandoned is set if nothing is listed, and whatever a sink has taken is void.
	Abandoned bool
}

// Listing says whether a plan has to list the pending pods.
type Listing uint8

// The listings.
const (
	Listed Listing = iota
	Unlisted
)

type (
	// Pending is a pod without a node.
	Pending = waitlist.Entry
	// Why says why some pods are pending.
	Why = waitlist.Why
)

// GangResult converts to the public GangResult.
type GangResult struct {
	Namespace, Name                   string
	Minimum, Running, Placed, Pending int
	Message                           string
}

// Stats converts to the public Stats.
type Stats struct {
	Nodes, Classes       int
	FlowSolves, FlowArcs int

	PlacedByFlow, PlacedByGreedy, PlacedAsGang, PlacedByRepair, PlacedByPreemption int

	Repacked bool
}
