package flowsched

import (
	"context"
	"fmt"
	"math"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/fleet"
	"github.com/flowsched/flowsched/internal/model"
)

// This file has what the four questions about nodes share.

// NodeTemplate is a kind of node that can be bought.
type NodeTemplate struct {
	// Node has the template's name, and the labels, taints and allocatable resources of each
	// new node. That gets a name and a hostname label of its own.
	Node *v1.Node
	// Price is for one node, in any unit that all prices share. Zero means that it is free.
	Price float64
	// Max is how many one answer may add. Nil means any number.
	Max *int
	// Objects come with each new node, beside the pods of the cluster's DaemonSets: a CSINode
	// with its attach limits, ResourceSlices with its devices, and static pods.
	Objects []metav1.Object
}

// ReadCatalog makes a template of each Node, by its annotations flowsched.io/price and, if it has
// one, flowsched.io/max. The objects that name such a Node come with it, and other kinds are
// ignored. The error names the entry whose price is missing or negative, or whose name is repeated.
func ReadCatalog(objects ...metav1.Object) ([]NodeTemplate, error) {
	catalog, err := fleet.ReadCatalog(objects)
	if err != nil {
		return nil, err
	}
	return each(catalog, func(t fleet.Template) NodeTemplate { return NodeTemplate(t) }), nil
}

// FleetOptions say what an answer about nodes may do. The zero value buys nothing, and moves only
// pods that lose nothing by it.
type FleetOptions struct {
	// Catalog is what [Provision] and [Consolidate] may buy.
	Catalog []NodeTemplate
	// MaxMoves limits the evictions of [Consolidate] and [Defragment]. Nil means no limit.
	MaxMoves *int

	// MoveBare allows moving pods that have no controller. The caller must create them again.
	MoveBare bool
	// MoveLocalStorage allows moving pods that have an emptyDir volume, whose data is lost.
	MoveLocalStorage bool
	// MoveMarked allows moving pods, and removing nodes, that are marked not to be disrupted.
	MoveMarked bool
}

func (o FleetOptions) settings() (fleet.Options, error) {
	settings := fleet.Options{
		Catalog: each(o.Catalog, func(t NodeTemplate) fleet.Template { return fleet.Template(t) }), MaxMoves: math.MaxInt,
		Consent: disruption.Consent{Bare: o.MoveBare, LocalStorage: o.MoveLocalStorage, Marked: o.MoveMarked},
	}
	if o.MaxMoves != nil {
		settings.MaxMoves = *o.MaxMoves
	}
	if settings.MaxMoves < 0 {
		return settings, fmt.Errorf("FleetOptions.MaxMoves: %d is negative", settings.MaxMoves)
	}
	return settings, nil
}

// FleetPlan answers a question about nodes. Carry out its Steps in order; the fields before them
// say what they come to. A moved pod's name stands for the pod that replaces it, too.
type FleetPlan struct {
	// Nodes are added, and Removed are removed.
	Nodes   []NewNode `json:"nodes"`
	Removed []string  `json:"removed"`
	// Placements say where each pod that starts or moves ends up.
	Placements []Placement `json:"placements"`
	// Moves counts the evictions.
	Moves int `json:"moves"`
	// CostBefore and CostAfter add up the prices of the nodes that have one.
	CostBefore float64 `json:"costBefore"`
	CostAfter  float64 `json:"costAfter"`

	Steps []FleetStep `json:"steps"`

	// Pending are the pods that still wait or, for [Drain], those that stay on its nodes. Their
	// reasons are about the cluster as the steps leave it.
	Pending []Pending `json:"pending"`
	// LowerBound is, for [Provision], a price below which no new nodes hold the placed pods.
	LowerBound float64 `json:"lowerBound,omitempty"`
	// Kept are the nodes that [Consolidate] may not touch.
	Kept []KeptNode `json:"kept,omitempty"`
	// Limited reports that MaxMoves, or the search's own budget, may have kept it from doing more.
	Limited  bool     `json:"limited,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// FleetStep leaves a cluster in which every pod that ran before runs again. Do its parts in order,
// and wait for the placed pods to be ready before the next step: that restores the disruption
// budgets, within which each step's evictions stay.
type FleetStep struct {
	Added     []NewNode `json:"added,omitempty"`
	Cordoned  []string  `json:"cordoned,omitempty"`
	Evictions []Move    `json:"evictions,omitempty"`
	// Removed nodes have no pods left but those that go with them.
	Removed    []string    `json:"removed,omitempty"`
	Placements []Placement `json:"placements,omitempty"`
	// Saving is the price of the removed nodes, less that of the added ones.
	Saving float64 `json:"saving"`
}

// Move evicts a running pod, which the same step places again.
type Move struct {
	PodRef
	From string `json:"from"`
}

// NewNode is a node to add.
type NewNode struct {
	Name     string  `json:"name"`
	Template string  `json:"template"`
	Price    float64 `json:"price"`
	// Objects are the Node and what comes with it, to be upserted in a simulation. They share
	// memory with the template, and must not be modified.
	Objects []metav1.Object `json:"-"`
}

// KeptNode says why a node may not be removed.
type KeptNode struct {
	Node string `json:"node"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
}

// fleetQuestion is one of the four.
type fleetQuestion func(context.Context, *engine.Engine, fleet.Options) (*fleet.Plan, error)

// ofSnapshot loads the snapshot even if the context has ended, as an answer lists its pods.
func (ask fleetQuestion) ofSnapshot(ctx context.Context, snapshot *Snapshot, config Config, options FleetOptions) (*FleetPlan, error) {
	s, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := s.Load(snapshot); err != nil {
		return nil, err
	}
	return ask.of(ctx, s, options)
}

func (ask fleetQuestion) of(ctx context.Context, s *Scheduler, options FleetOptions) (*FleetPlan, error) {
	settings, err := options.settings()
	if err != nil {
		return nil, err
	}
	p, err := ask(ctx, s.engine, settings)
	if p == nil {
		return nil, err
	}
	return &FleetPlan{
		Nodes: each(p.Nodes, publicNode), Removed: append([]string{}, p.Removed...), Placements: each(p.Placements, publicPlacement), Moves: p.Moves,
		CostBefore: p.Before, CostAfter: p.After, Steps: each(p.Steps, publicFleetStep), Pending: new(pendingList).convert(p.Pending),
		LowerBound: p.LowerBound, Kept: some(p.Kept, func(k fleet.Kept) KeptNode { return KeptNode(k) }), Limited: p.Limited, Warnings: p.Warnings,
	}, err
}

func publicNode(n *fleet.Node) NewNode {
	return NewNode{Name: n.Name, Template: n.Template.Node.Name, Price: n.Template.Price, Objects: n.Objects}
}

func publicFleetStep(s fleet.Step) FleetStep {
	return FleetStep{
		Added: some(s.Added, publicNode), Cordoned: s.Cordoned, Evictions: some(s.Evictions, func(e model.Eviction) Move { return Move{PodRef(e.Ref), e.Node} }),
		Removed: s.Removed, Placements: some(s.Placements, publicPlacement), Saving: s.Saving,
	}
}
