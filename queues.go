package flowsched

import v1 "k8s.io/api/core/v1"

// QueueResult is where one queue stands. Its amounts are those of the pods in it and in the
// queues below it, for each resource that they request. Treat them as read-only.
type QueueResult struct {
	// Name also says of what kind it is, as in "queue vision" or "ClusterQueue vision".
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// Use is what its pods request after the plan, but for those that are terminating.
	Use v1.ResourceList `json:"use"`
	// Share is what it is due, and at most its demand. It may borrow more.
	Share v1.ResourceList `json:"share"`
	// Demand is what its running pods request, and those pending pods that could ever start.
	Demand v1.ResourceList `json:"demand"`
	// Cap is the least of its limits, where it has any.
	Cap v1.ResourceList `json:"cap,omitempty"`
	// Dominant is the resource that says the most about it, and is empty if it has no demand.
	Dominant v1.ResourceName `json:"dominant,omitempty"`
	Message  string          `json:"message,omitempty"` // why it takes no pods
}

// ReservedRoom is kept for a pod, or for its gang, that later pods have overtaken.
type ReservedRoom struct {
	For  PodRef `json:"for"`
	Gang string `json:"gang,omitempty"`
	// Nodes are closed to the pods after it in the queue.
	Nodes []string `json:"nodes,omitempty"`
	// BackfillSeconds is the longest activeDeadlineSeconds with which such a pod may use them anyway.
	BackfillSeconds int64 `json:"backfillSeconds,omitempty"`
	// Queue is set in place of Nodes if it waits for a limit of that queue, as in [Plan.Queues].
	Queue string `json:"queue,omitempty"`
}
