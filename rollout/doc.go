// Package rollout is the arithmetic of the Deployment, StatefulSet and DaemonSet
// controllers, as pure functions.
//
// A [Deployment] wants R replicas of one template, and owns a [Set] for each
// template it has had. The set with the current template is the new one and the
// others are old. A set is active if its size is above 0. During a rolling update
// the sizes may add up to R plus the surge S, and the available replicas may fall
// to R minus the unavailable U.
//
// [FromDeployment] and [FromReplicaSet] build that model from apps/v1 objects, and
// [FromMachineDeployment] and [FromMachineSet] from those of cluster.k8s.io.
// [Deployment.Next] returns the next step as data: a set to create, sets to update
// and sets to delete. A controller applies it, waits for a change, and asks again.
// The parts of a step are methods too.
//
// A [StatefulSet] and a [DaemonSet] own their pods directly. [StatefulSet.Next] and
// [DaemonSet.Next] take those, and return the pods to create and to delete.
//
// Nothing here modifies its arguments, reads a clock, or depends on the order of
// the sets, and nil sets are skipped. Everything is safe for concurrent use.
package rollout
