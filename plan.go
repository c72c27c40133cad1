package flowsched

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/model"
)

// Plan says what to do with every pending pod. Remove the evictions first, then
// bind the placements in the order listed.
type Plan struct {
	Placements []Placement `json:"placements"`
	// Pending is in queue order. A [Scheduler]'s plans share a long list, so clone it before changing it.
	Pending   []Pending    `json:"pending"`
	Evictions []Eviction   `json:"evictions"`
	Gangs     []GangResult `json:"gangs,omitempty"` // those that had members to place
	// Queues lists the tree of queues, each before its children.
	Queues       []QueueResult  `json:"queues,omitempty"`
	Reservations []ReservedRoom `json:"reservations,omitempty"`
	Warnings     []string       `json:"warnings,omitempty"`
	Stats        Stats          `json:"stats"`
}

// PodRef names a pod.
type PodRef struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

// String returns "namespace/name".
func (r PodRef) String() string { return r.Namespace + "/" + r.Name }

// Placement puts a pod on a node.
type Placement struct {
	PodRef
	Node string `json:"node"`
	// Gang is the name of the pod's gang, as in [Plan.Gangs], if it is in one.
	Gang string `json:"gang,omitempty"`
	// Claims are the pod's WaitForFirstConsumer claims, to be bound before it is.
	Claims []ClaimBinding `json:"claims,omitempty"`
	// Devices are those of the pod's resource claims, also of the ones that were allocated before.
	// [Scheduler.ClaimWrites] says what to write to the claims before the pod is bound.
	Devices []Device `json:"devices,omitempty"`
}

// ClaimBinding settles an unbound claim in the pod's namespace.
type ClaimBinding struct {
	Claim  string `json:"claim"`
	Volume string `json:"volume,omitempty"` // empty: provision one for the pod's node
}

// Eviction removes a running pod to make room for a more urgent one.
type Eviction struct {
	PodRef
	Node string `json:"node"`
	For  PodRef `json:"for"`
	// Reclaimed is set if it goes because its queue is above its share, and not for its priority.
	Reclaimed bool `json:"reclaimed,omitempty"`
}

// Pending explains why a pod has no node. Replicas share their slices and
// pointers, so treat these as read-only.
type Pending struct {
	PodRef
	Reason Reason `json:"reason"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
	// Rejections counts nodes by cause, as things stand after the whole plan. A node
	// counts under the first rule it fails, and once for each resource it lacks.
	Rejections []Rejection `json:"rejections,omitempty"`
	// Nearest is the node that comes closest among those that lack resources.
	Nearest *Shortfall `json:"nearest,omitempty"`
	// Blocker is a pod whose host port or anti-affinity keeps this one off a node.
	Blocker *PodRef `json:"blocker,omitempty"`
}

// Reason says in one word why a pod is pending.
type Reason string

// The reasons for a pod to be pending.
const (
	// CannotFit means that no node would take the pod even without this plan's
	// placements, and that no pending pod could change that.
	CannotFit = Reason(model.CannotFit)
	// NoRoom means that the plan found no room, though the pod or its gang might
	// fit if other pending pods were placed differently.
	NoRoom = Reason(model.NoRoom)
	// OutOfTime means that the context ended before the pod had its turn.
	OutOfTime = Reason(model.OutOfTime)
	// Invalid means that a field of the pod, of its gang or of its queue is malformed.
	Invalid = Reason(model.Invalid)
	// Unsupported means that the pod, its gang or its queue needs something that cannot be evaluated.
	Unsupported = Reason(model.Unsupported)
	// SchedulingGated means that the pod has scheduling gates.
	SchedulingGated = Reason(model.SchedulingGated)
	// Terminating means that the pod is being deleted.
	Terminating = Reason(model.Terminating)
	// WaitingForVolume means that a claim or volume is missing or not yet bound.
	WaitingForVolume = Reason(model.WaitingForVolume)
	// WaitingForDevice means that a resource claim or a device class is missing, or
	// that a claim cannot be used as it is.
	WaitingForDevice = Reason(model.WaitingForDevice)
	// WaitingForGang means that the pod's gang lacks members, or the object that
	// states its minimum.
	WaitingForGang = Reason(model.WaitingForGang)
	// GangDoesNotFit means that the pod's gang cannot reach its minimum.
	GangDoesNotFit = Reason(model.GangDoesNotFit)
	// WaitingForQueue means that the pod's queue is missing or closed, or does not take
	// its namespace.
	WaitingForQueue = Reason(model.WaitingForQueue)
	// OverQuota means that a limit of the pod's queue, or of one above that, has no room for it.
	OverQuota = Reason(model.OverQuota)
	// NotAdmitted means that the caller's admission hook refused the pod, or that
	// [Scheduler.Hold] keeps it back.
	NotAdmitted = Reason(model.NotAdmitted)
)

// Rejection counts the nodes that one rule turned down.
type Rejection struct {
	Cause Cause `json:"cause"`
	// Detail is the resource, taint, hook message or owner of a reservation, where the cause has one.
	// After 32 rejections, the remaining taints are counted in one that has none.
	Detail string `json:"detail,omitempty"`
	Nodes  int    `json:"nodes"`
}

// Cause is a rule that keeps a pod off a node.
type Cause string

// The causes, in the order in which they are tested.
const (
	CauseUnschedulable        = Cause(model.CauseUnschedulable)
	CauseTaint                = Cause(model.CauseTaint)
	CauseNodeAffinity         = Cause(model.CauseNodeAffinity)
	CauseNodeFeatures         = Cause(model.CauseNodeFeatures)
	CauseFilterHook           = Cause(model.CauseFilterHook)
	CauseVolume               = Cause(model.CauseVolume)
	CauseReserved             = Cause(model.CauseReserved)
	CauseHostPort             = Cause(model.CauseHostPort)
	CauseResource             = Cause(model.CauseResource)
	CauseDevice               = Cause(model.CauseDevice)
	CauseTopologySpread       = Cause(model.CauseTopologySpread)
	CausePodAffinity          = Cause(model.CausePodAffinity)
	CausePodAntiAffinity      = Cause(model.CausePodAntiAffinity)
	CauseExistingAntiAffinity = Cause(model.CauseExistingAntiAffinity)
	CauseGangTopology         = Cause(model.CauseGangTopology)
	CauseNominatedPod         = Cause(model.CauseNominatedPod)
)

// Shortfall is what one node lacks for a pod.
type Shortfall struct {
	Node    string          `json:"node"`
	Missing v1.ResourceList `json:"missing"`
}

// GangResult is the outcome for one gang.
type GangResult struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Minimum   int    `json:"minimum"`
	Running   int    `json:"running"` // members that already count towards the minimum
	Placed    int    `json:"placed"`
	Pending   int    `json:"pending"`
	Message   string `json:"message,omitempty"` // why it could not start
}

// Stats says how the plan was made. The five Placed counts add up to the number
// of placements: each is the pods that a stage added, less those that it took out.
type Stats struct {
	Nodes   int `json:"nodes"`
	Classes int `json:"classes"` // sets of pending pods that were dealt with as one

	FlowSolves int `json:"flowSolves"`
	FlowArcs   int `json:"flowArcs"` // over all solves

	PlacedByFlow       int `json:"placedByFlow"`
	PlacedByGreedy     int `json:"placedByGreedy"`
	PlacedAsGang       int `json:"placedAsGang"`
	PlacedByRepair     int `json:"placedByRepair"`
	PlacedByPreemption int `json:"placedByPreemption"`

	// Repacked reports that pods waited under the configured policy, and that a
	// second plan, made by packing tightly, served the queue better.
	Repacked bool `json:"repacked"`
}
