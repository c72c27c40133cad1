// Package affinity turns a pod into the constraints that a solver needs, and
// evaluates those that depend on the node alone. It works without the scheduler.
//
// [Translate] reads a pending pod: its requests, host ports, node affinity, pod
// affinity and anti-affinity, topology spread, tolerations, bandwidth and task
// class. [FootprintOf] reads the part that still matters once a pod is bound.
// Both follow kube-scheduler 1.37 with default feature gates, and apply the API
// server's defaults themselves, so a raw manifest and a cluster dump give the
// same result. [AppendKey] and [AppendFootprintKey] let replicas share one.
//
// [Nodes] answers "which nodes?" with bitsets. [Storage] adds the constraints
// that come from a pod's bound volumes and cached datasets. [WorkloadOf], [IdentityOf] and
// [OwnerOf] say who a pod is.
//
// No function modifies its arguments.
package affinity
