package model

// Reason says in one word why a pod is pending.
type Reason string

// The reasons for a pod to be pending. The root package documents them.
const (
	CannotFit        Reason = "CannotFit"
	NoRoom           Reason = "NoRoom"
	OutOfTime        Reason = "OutOfTime"
	Invalid          Reason = "Invalid"
	Unsupported      Reason = "Unsupported"
	SchedulingGated  Reason = "SchedulingGated"
	Terminating      Reason = "Terminating"
	WaitingForVolume Reason = "WaitingForVolume"
	WaitingForDevice Reason = "WaitingForDevice"
	WaitingForGang   Reason = "WaitingForGang"
	GangDoesNotFit   Reason = "GangDoesNotFit"
	WaitingForQueue  Reason = "WaitingForQueue"
	OverQuota        Reason = "OverQuota"
	NotAdmitted      Reason = "NotAdmitted"
)

// Cause is a rule that keeps a pod off a node.
type Cause string

// The causes for a node to reject a pod.
const (
	CauseUnschedulable        Cause = "NodeUnschedulable"
	CauseTaint                Cause = "Taint"
	CauseNodeAffinity         Cause = "NodeAffinity"
	CauseNodeFeatures         Cause = "NodeFeatures"
	CauseFilterHook           Cause = "FilterHook"
	CauseVolume               Cause = "Volume"
	CauseReserved             Cause = "Reserved"
	CauseHostPort             Cause = "HostPort"
	CauseResource             Cause = "Resource"
	CauseDevice               Cause = "Device"
	CauseTopologySpread       Cause = "TopologySpread"
	CausePodAffinity          Cause = "PodAffinity"
	CausePodAntiAffinity      Cause = "PodAntiAffinity"
	CauseExistingAntiAffinity Cause = "ExistingAntiAffinity"
	CauseGangTopology         Cause = "GangTopology"
	CauseNominatedPod         Cause = "NominatedPod"
)

// Hold keeps a pod pending whatever room there is.
type Hold struct {
	Reason  Reason
	Message string
}

// Objection is a cause, with the resource, taint or message that it is about. The zero value is none.
type Objection struct {
	Cause  Cause
	Detail string
}
