// Package gang works out which pods must start together, and how many of them.
// It needs no scheduler and no cluster.
//
// [KeyOf] tells which gang a pod belongs to. [Resolve] takes all the pods of one
// key and says how many more must be placed at once. It understands five sources,
// and a pod that names several belongs to the first:
//
//	Source        A pod joins through                       The minimum is
//	Native        spec.schedulingGroup.podGroupName         the PodGroup's gang.minCount
//	Volcano       annotation scheduling.k8s.io/group-name   the PodGroup's or the Job's, also per task
//	Coscheduling  label scheduling.x-k8s.io/pod-group       the PodGroup's minMember
//	Kueue         kueue.x-k8s.io/pod-group-name             annotation kueue.x-k8s.io/pod-group-total-count
//	Percent       annotation firmament-gang-scheduling      that percent of its controller's size
//
// Members that are bound and unfinished, or have succeeded, count towards the
// minimum. Failed pods never do, nor do unbound pods that are gated or being deleted.
//
// PodGroups and Volcano Jobs become a [Group] through [FromUnstructured]. A Group
// can also be written by hand. [Job] has Volcano's rules for naming members.
//
// No function modifies its arguments, and all are safe for concurrent use.
package gang
