package model

// The reasons for a pod to be pending. The root package documents them.
const (
	CannotFit        = "CannotFit"
	NoRoom           = "NoRoom"
	OutOfTime        = "OutOfTime"
	Invalid          = "Invalid"
	Unsupported      = "Unsupported"
	SchedulingGated  = "SchedulingGated"
	Terminating      = "Terminating"
	WaitingForVolume = "WaitingForVolume"
	WaitingForGang   = "WaitingForGang"
	GangDoesNotFit   = "GangDoesNotFit"
	NotAdmitted      = "NotAdmitted"
)

// The causes for a node to reject a pod.
const (
	CauseUnschedulable        = "NodeUnschedulable"
	CauseTaint                = "Taint"
	CauseNodeAffinity         = "NodeAffinity"
	CauseNodeFeatures         = "NodeFeatures"
	CauseFilterHook           = "FilterHook"
	CauseVolume               = "Volume"
	CauseHostPort             = "HostPort"
	CauseResource             = "Resource"
	CauseTopologySpread       = "TopologySpread"
	CausePodAffinity          = "PodAffinity"
	CausePodAntiAffinity      = "PodAntiAffinity"
	CauseExistingAntiAffinity = "ExistingAntiAffinity"
	CauseGangTopology         = "GangTopology"
	CauseNominatedPod         = "NominatedPod"
)
