package engine

import (
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/volume"
)

// Plan is the public Plan before it is written out. The root documents the fields.
type Plan struct {
	Placements []Placement
	Pending    []Pending
	Evictions  []Eviction
	Gangs      []GangResult
	Warnings   []string
	Stats      Stats
}

// Placement puts a pod on a node.
type Placement struct {
	model.Ref
	Node   string
	Claims []volume.Binding
}

// Pending is a pod without a node. Pods that wait for the same reason share a Why.
type Pending struct {
	model.Ref
	*Why
}

// Why says why some pods are pending.
type Why struct {
	Reason string
	explain.Explanation
}

// Eviction removes a running pod.
type Eviction struct {
	model.Ref
	Node string
	For  model.Ref
}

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
