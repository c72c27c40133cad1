// Package verify checks plans against snapshots.
//
// It is the scheduler's naive twin: it reads the Kubernetes objects themselves,
// tests one pod on one node at a time, and shares no code with the packages that
// make plans, except that package gang says who belongs to which gang. Its only
// concession to speed is to remember which pods a selector has matched.
package verify

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
)

// Plan is what the checks need of a plan. An empty UID matches any pod, an eviction need not name
// its node, and claims and devices that are left out are settled as kube-scheduler would settle them.
type Plan struct {
	Evictions    []model.Eviction
	Placements   []model.Placement
	Pending      []model.Ref
	Reservations []model.Reservation
	// Selectors compiles the CEL of device selectors. Without it, a placement that rests on one is a violation.
	Selectors affinity.SelectorCompiler
	// Moves says that the evictions are not preemptions, from which a pod may opt out.
	Moves bool
}

// Violation is one broken rule.
type Violation struct {
	Pod     model.Ref
	Node    string // empty if no node is involved
	Rule    Rule
	Message string
}

// Rule names a rule. Those that are filters share their names with the causes in a plan.
type Rule string

// The rules.
const (
	UnknownPod  Rule = "UnknownPod"
	UnknownNode Rule = "UnknownNode"
	ListedTwice Rule = "ListedTwice"

	Invalid         Rule = "Invalid"
	Unsupported     Rule = "Unsupported"
	SchedulingGated Rule = "SchedulingGated"
	Terminating     Rule = "Terminating"

	NodeUnschedulable    Rule = "NodeUnschedulable"
	Taint                Rule = "Taint"
	NodeAffinity         Rule = "NodeAffinity"
	NodeFeatures         Rule = "NodeFeatures"
	Volume               Rule = "Volume"
	HostPort             Rule = "HostPort"
	Resource             Rule = "Resource"
	Device               Rule = "Device"
	TopologySpread       Rule = "TopologySpread"
	PodAffinity          Rule = "PodAffinity"
	PodAntiAffinity      Rule = "PodAntiAffinity"
	ExistingAntiAffinity Rule = "ExistingAntiAffinity"
	NominatedPod         Rule = "NominatedPod"

	GangMinimum      Rule = "GangMinimum"
	GangTopology     Rule = "GangTopology"
	GangEviction     Rule = "GangEviction"
	DisruptionBudget Rule = "DisruptionBudget"
	MirrorPod        Rule = "MirrorPod"

	Queue     Rule = "Queue"
	OverQuota Rule = "OverQuota"
	Reserved  Rule = "Reserved"

	Unlisted   Rule = "Unlisted"
	NotMaximal Rule = "NotMaximal"
	Unfair     Rule = "Unfair"
)

// objection is a violation that does not yet name its pod and node.
type objection struct {
	rule    Rule
	message string
}

func object(rule Rule, format string, args ...any) *objection {
	return &objection{rule, fmt.Sprintf(format, args...)}
}

// Outcome is a cluster after a plan. It is not safe for concurrent use.
type Outcome struct {
	// Violations is empty if the plan is valid.
	Violations []Violation

	*cluster
	listed       map[*pod]bool
	moves        bool
	reservations []reservation
}

// Replay carries out the plan on a private view of the snapshot. A pod that breaks
// a rule still takes its room, so that each step is judged in the state that the
// plan describes. The error is for a snapshot with nil or repeated objects.
func Replay(s *model.Snapshot, plan Plan) (*Outcome, error) {
	c, err := newCluster(s, plan.Selectors)
	if err != nil {
		return nil, err
	}
	o := &Outcome{cluster: c, listed: map[*pod]bool{}, moves: plan.Moves}
	for _, step := range plan.Evictions {
		o.evict(step)
	}
	c.settle()
	mentioned := slices.Clone(plan.Pending)
	for _, step := range plan.Placements {
		mentioned = append(mentioned, step.Ref)
	}
	for _, ref := range mentioned {
		if p := c.podByName[keyOf(ref.Namespace, ref.Name)]; p != nil {
			p.mentioned = true
		}
	}
	for _, step := range plan.Placements {
		o.place(step)
	}
	for _, ref := range plan.Pending {
		o.take(ref, (*pod).unbound, "pending")
	}
	o.checkBudgets(s.PodDisruptionBudgets)
	o.checkGangs()
	o.checkQueues()
	o.checkReservations(plan.Reservations)
	return o, nil
}

func (o *Outcome) report(p *pod, node string, objections ...*objection) {
	for _, ob := range objections {
		o.Violations = append(o.Violations, p.violation(node, ob))
	}
}

// take returns the pod that the plan names, or nil after reporting why it may not.
func (o *Outcome) take(ref model.Ref, inState func(*pod) bool, state string) *pod {
	p := o.podByName[keyOf(ref.Namespace, ref.Name)]
	switch {
	case p == nil || !inState(p) || ref.UID != "" && p.UID != "" && ref.UID != p.UID:
		o.Violations = append(o.Violations, Violation{Pod: ref, Rule: UnknownPod, Message: "the snapshot has no such " + state + " pod"})
	case o.listed[p]:
		o.report(p, "", object(ListedTwice, "the plan lists the pod more than once"))
	default:
		o.listed[p] = true
		return p
	}
	return nil
}

func (o *Outcome) evict(step model.Eviction) {
	p := o.take(step.Ref, (*pod).bound, "running")
	if p == nil {
		return
	}
	if cmp.Or(step.Node, p.Spec.NodeName) != p.Spec.NodeName {
		o.report(p, step.Node, object(UnknownNode, "the pod runs on %q", p.Spec.NodeName))
	}
	p.evicted = true
}

func (o *Outcome) place(step model.Placement) {
	p := o.take(step.Ref, (*pod).unbound, "pending")
	if p == nil {
		return
	}
	n := o.nodeByName[step.Node]
	if n == nil {
		o.report(p, step.Node, object(UnknownNode, "the snapshot has no such node"))
		return
	}
	if ob := p.held(); ob != nil {
		o.report(p, n.Name, ob)
	}
	if ob := o.undecided(p, (*pod).bound); ob != nil {
		o.report(p, n.Name, ob)
	}
	t := o.newTrial(p)
	t.chosen, t.devices = map[string]string{}, step.Devices
	for _, b := range step.Claims {
		if volume, ok := t.chosen[b.Claim]; ok && volume != b.Volume {
			o.report(p, n.Name, object(Volume, "the plan settles the claim %q in two ways", b.Claim))
		}
		t.chosen[b.Claim] = b.Volume
	}
	o.report(p, n.Name, t.objections(n, n.pods)...)
	o.storage.reserve(p, n, t.chosen)
	if a, ob := t.allocate(n); a != nil && ob == nil {
		a.reserve(p, n)
	}
	p.placed = true
	o.add(p, n)
}

// Feasible returns the sorted names of the nodes that would take the pod next,
// whatever its gang needs. After an empty plan, that is the pod on its own.
func (o *Outcome) Feasible(obj *v1.Pod) []string {
	p := o.podByName[keyOf(obj.Namespace, obj.Name)]
	if p == nil || p.Pod != obj {
		p = newPod(obj)
	}
	var names []string
	for n := range o.feasible(p) {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return names
}
