// Package gang works out which pods must start together, and how many of them.
// It needs no scheduler and no cluster.
//
// [KeyOf] tells which gang a pod belongs to. [Resolve] takes all the pods of one
// key and says how many more must be placed at once. A pod that names several
// sources belongs to the first:
//
//	Source           A pod joins through                       The minimum is
//	Native           spec.schedulingGroup.podGroupName         the PodGroup's gang.minCount
//	Workload         spec.workloadRef: see [WorkloadRef]       that of the Workload's pod group
//	Volcano          annotation scheduling.k8s.io/group-name   the PodGroup's or the Job's, also per task
//	Coscheduling     label scheduling.x-k8s.io/pod-group       the PodGroup's minMember
//	Kueue            kueue.x-k8s.io/pod-group-name             annotation kueue.x-k8s.io/pod-group-total-count
//	Percent          annotation firmament-gang-scheduling      that percent of its controller's size
//	OldCoscheduling  label pod-group.scheduling.sigs.k8s.io    the PodGroup's minMember, or a label's
//	KAI              annotation pod-group-name                 the PodGroup's, also per sub-group
//	YuniKorn         a task group of its application           each task group's minMember
//
// Failing those, the pods of a workload are a gang if they ask for a topology of Kueue's, or
// if the workload states a minimum to Volcano or KAI.
//
// Members that are bound and unfinished, or have succeeded, count towards the
// minimum. Pods that have failed, are gated or are being deleted never do.
//
// Some members may form a [Part], with a minimum or a topology of their own. [Priority] and
// [Preemptible] say what a pod's group means for preemption.
//
// PodGroups, Workloads and Volcano Jobs become a [Group] through [FromUnstructured]. A Group
// can also be written by hand. [Job] has Volcano's rules for naming members.
//
// A [Queue] gives the pods and gangs of a team their share of a cluster. [QueueFromUnstructured]
// reads those of Volcano, Kueue, KAI and scheduler-plugins.
//
// No function modifies its arguments, and all are safe for concurrent use.
package gang
