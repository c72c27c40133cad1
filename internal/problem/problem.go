// Package problem compiles a cluster's pending pods into the dense, immutable form
// that the later stages work on: pods into classes of interchangeable pods, node
// rules into bitsets, and every rule between pods into a test of a counter.
package problem

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/volume"
	"github.com/flowsched/flowsched/labels"
)

// The resources that every problem has, by index.
const (
	CPU = iota
	Memory
	PodSlots
)

// Preference is the cost of one wholly missed preference. It dwarfs the cost of
// load, so a policy only chooses among nodes that serve the preferences equally.
const Preference = 1 << 20

// MinFree is the floor of what is free, so that taking any request from it cannot overflow.
const MinFree = -1 << 61

// Problem is one batch to place. Nodes are numbered as in the table, and pods by
// their place in the queue, their rank.
type Problem struct {
	*cluster.Table
	Resources []v1.ResourceName
	Total     [][]int64 // allocatable, by resource and node
	Free      []int64   // by node and resource; negative where overcommitted

	Pods     []Pod
	Classes  []*Class // in order of their first pods
	Counters []*Counter
	Gangs    []*Gang // in gang order
	Volumes  *volume.Rules
	// Reserved lists, by node, the nominated pods' classes. It is nil if there are none.
	Reserved [][]*Class
	// Running is set only when pods may be evicted.
	Running *Running

	Warnings []string

	scratch *Scratch
}

// Provisions returns those bindings of a pod's claims that are the same wherever it goes.
func (p *Problem) Provisions(pod *cluster.Pod) []volume.Binding {
	if !pod.UsesVolumes {
		return nil
	}
	return p.Volumes.Provisions(pod.Object)
}

// Pod is a pending pod. Unless it has a hold, it is among the pods of its class.
type Pod struct {
	*cluster.Pod
	Class *Class
	Index int32 // in Class.Pods
	// Due is its rank, or in a gang the latest among it and the members before it in
	// its class, so that it never falls along a class.
	Due  int32
	Hold *Hold
}

// Hold keeps a pod pending whatever room there is.
type Hold struct{ Reason, Message string }

// Class is a set of pods that no rule tells apart.
type Class struct {
	// Repair reads the first fields of one class after another, so they lie together.
	ID       int32
	Mobility Mobility
	Nodes    *NodeSet
	Asks     []Ask   // the resources that it takes
	Request  []int64 // the same by resource, with zeros

	Pods     []int32 // by rank; in a gang, in member order
	Shape    *cluster.Shape
	Priority int32
	Preempts bool
	Need     *volume.Need // nil unless its volumes depend on other pods

	Rules []Rule // in the order of their causes
	// Wide and Local split the rules, and WideSoft and LocalSoft the preferences
	// about pods, into those that are alike across a group of nodes and the rest.
	Wide, Local         []Rule
	WideSoft, LocalSoft []Soft
	Adds                []int32 // the counters that count its pods

	Gang *Gang
	Task string
	Part *Part // the innermost, if any
	// Twin is, in a gang with parts, the first class that differs from this one only in its part.
	Twin *Class

	Nominated int32   // node, or -1
	Nominee   *v1.Pod // its one pod, which reserves that node even while it is held
	// WhileNominated lists counters that count the reservation, but not the pod once bound.
	WhileNominated []int32

	// Ordered reports that whether it may bind, or whether others may, depends on
	// what was bound before.
	Ordered bool
	// Liftable reports that no other class's placements rest on its own.
	Liftable bool
}

// Ask is an amount of one resource.
type Ask struct {
	Resource int
	Amount   int64
}

// Mobility says where a placed pod may move without upsetting the binding order.
type Mobility uint8

// The mobilities.
const (
	Anywhere    Mobility = iota // and it may be taken out of the plan
	WithinGroup                 // keeping its turn: every count that it is in stays the same
	Fixed
)

// Plain reports that only node rules and resources decide where the class goes.
func (c *Class) Plain() bool {
	return len(c.Rules)+len(c.WideSoft)+len(c.LocalSoft) == 0 && c.Need == nil
}

// Reads reports whether a hard rule of the class tests any of the counters.
func (c *Class) Reads(counters []int32) bool {
	for i := range c.Rules {
		if slices.Contains(counters, c.Rules[i].Counter) {
			return true
		}
	}
	return false
}

// NodeSet is what the nodes alone mean to a class.
type NodeSet struct {
	Allowed labels.Bitset
	Size    int // of Allowed
	Base    *cluster.NodeRules
	Masks   []Mask // beyond Base
	Charges []Charge
	Extra   []int64 // the caller's cost by node, or nil
}

// Mask admits only its nodes.
type Mask struct {
	Cause, Detail string
	Nodes         labels.Bitset
}

// Charge is a cost for being on, or else for being off, a set of nodes.
type Charge struct {
	Nodes labels.Bitset
	On    bool
	Cost  int64
}

// Cost returns the cost of the node preferences that a node leaves unmet.
func (s *NodeSet) Cost(node int32) (cost int64) {
	for i := range s.Charges {
		if c := &s.Charges[i]; c.Nodes.Has(int(node)) == c.On {
			cost += c.Cost
		}
	}
	if s.Extra != nil {
		cost += s.Extra[node]
	}
	return cost
}

// Rule is a hard test of a counter in the node's domain.
type Rule struct {
	*cluster.Topology
	Kind    RuleKind
	Counter int32
	Cause   string
	Self    bool // the class adds to the counter

	// Slack is how far above the emptiest domain this one may be (Even).
	Slack int32
	// FromZero takes the emptiest domain to be empty, for want of domains (Even).
	FromZero bool
	// Founding lists counters which, while all are zero, let the pod start a domain
	// of its own (Near). It is empty if the pod may not.
	Founding []int32
}

// RuleKind is what a rule asks of the count.
type RuleKind uint8

// The kinds of rule.
const (
	Apart RuleKind = iota // zero, or the node has no domain
	Near                  // above zero
	Even                  // near the lowest count of any domain
)

// Soft is a cost that follows a counter in the node's domain: Weight for each pod
// there, or when it attracts, twice Weight divided by one more than their number.
type Soft struct {
	*cluster.Topology
	Counter  int32
	Weight   int64
	Attracts bool
	Self     bool // the class adds to the counter
}
