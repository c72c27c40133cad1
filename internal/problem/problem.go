// Package problem compiles a cluster's pending pods into the dense, immutable form
// that the later stages work on: pods into classes of interchangeable pods, node
// rules into bitsets, and every rule between pods into a test of a counter.
package problem

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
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
	Queue    *queue.Order
	// Rules are those with state. One that concerns none of the pods is nil.
	Rules     []rule.Rule
	Counts    []Count
	concerned []cluster.Demand // by rule, of the bound pods, if there are counts
	// Nominees lists, by node, the nominated pods' classes. It is nil if there are none.
	Nominees [][]*Class
	// Running is set only when pods may be evicted.
	Running *Running

	Warnings []string

	sheet  *sheet
	market *market
}

// NomineesOn returns the classes of the pods that are nominated to a node.
func (p *Problem) NomineesOn(node int32) []*Class {
	if p.Nominees == nil {
		return nil
	}
	return p.Nominees[node]
}

// Amounts returns what a shape takes, by resource.
func (p *Problem) Amounts(s *cluster.Shape) []int64 {
	amounts := make([]int64, len(p.Resources))
	for r, name := range p.Resources {
		amounts[r] = s.Amount(name)
	}
	return amounts
}

// Pod is a pending pod. Unless it has a hold, it is among the pods of its class.
type Pod struct {
	*cluster.Pod
	Class *Class
	Index int32 // in Class.Pods
	// Due is the rank by which it should be placed. That is its own, but a member of a gang
	// also waits for those before it in its class, whose ranks may be later.
	Due  int32
	Hold *model.Hold
}

// Footprint is what a pod means to the others while it is on a node.
type Footprint struct {
	Request []int64 // by resource
	Adds    []int32 // the counters that count it, in ascending order
}

// Need is what a class asks of a rule with state.
type Need struct {
	rule.Need
	Rule int // in Problem.Rules
}

// Class is a set of pods that no rule tells apart. A batch may have as many as pods, and the stages go
// from one to another, so what they read most lies together.
type Class struct {
	ID    int32
	Tier  int32
	Nodes *NodeSet
	Asks  []Ask // the resources that it takes
	Footprint
	Pods []int32 // by rank; in a gang, in member order
	*Relations
	Gang *Gang
	// Nominated is the node, or -1, on which room is kept for its one pod, even while that is held.
	Nominated int32
	Mobility  Mobility
	// Ordered reports that whether it may bind, or whether others may, depends on
	// what was bound before.
	Ordered bool
	// Sequential reports that what a rule with state gives it depends on that order too.
	Sequential bool
	// Liftable reports that no other class's placements rest on its own.
	Liftable bool

	First *cluster.Pod // which stands for them all
	Shape *cluster.Shape
	// These are as in [queue.Standing].
	Lane              int32
	Standby, Entitled bool
	Preempts          bool

	Task string
	Part *Part // the innermost, if any
	// Twin is, in a gang with parts, the first class that differs from this one only in its part.
	Twin *Class
}

// Relations is how a class depends on other pods. Those of a problem that do not share an empty one.
type Relations struct {
	Needs []Need // the stateful ones
	Rules []Rule // in the order of their causes
	// Wide and Local split the rules, and WideSoft and LocalSoft the preferences
	// about pods, into those that are alike across a group of nodes and the rest.
	Wide, Local         []Rule
	WideSoft, LocalSoft []Soft
	softs               []Soft
	// WhileNominated lists counters that count a nominee's reservation, but not the pod once bound.
	WhileNominated []int32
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
	return len(c.Rules)+len(c.WideSoft)+len(c.LocalSoft) == 0 && !c.Stateful()
}

// Prefers reports whether the class likes some nodes better than others.
func (c *Class) Prefers() bool {
	return len(c.WideSoft)+len(c.LocalSoft)+len(c.Nodes.Charges) > 0 || c.Nodes.Extra != nil
}

// Stateful reports whether a rule with state has to be asked about each node.
func (c *Class) Stateful() bool { return len(c.Needs) > 0 }

// Reads reports whether a hard rule of the class tests any of the counters.
func (c *Class) Reads(counters []int32) bool {
	for i := range c.Rules {
		if c.Rules[i].Counts(counters) {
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
	Masks   []rule.Mask // beyond Base
	Charges []Charge
	Extra   []int64 // the caller's cost by node, or nil
	floor   int64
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

// Floor returns a cost that no node is below.
func (s *NodeSet) Floor() int64 { return s.floor }

// Net is a count of the pods of one counter, less those of another that counts only some of them.
type Net struct {
	Counter int32
	Less    int32 // plus one; only what repels has it
}

// Counts reports whether that takes in a pod which adds to some counters.
func (c Net) Counts(adds []int32) bool {
	return slices.Contains(adds, c.Counter) && (c.Less == 0 || !slices.Contains(adds, c.Less-1))
}

// Rule is a hard test of a counter in the node's domain.
type Rule struct {
	*cluster.Topology
	Net
	Kind  RuleKind
	Cause model.Cause
	Self  bool // the class adds to the counter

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
	Net
	Weight   int64
	Attracts bool
	Self     bool // the class adds to the counter
}
