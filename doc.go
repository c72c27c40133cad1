// Package flowsched places Kubernetes pods by kube-scheduler's rules, a few at a time or in whole
// batches, with their gangs, queues and devices.
//
// Objects go in and a [Plan] comes out. The package talks to no cluster and keeps no
// global state, clock or log: the caller watches, binds and evicts.
//
//   - [Schedule] plans a [Snapshot] in one call.
//   - A [Scheduler] follows a cluster through events, plans as often as asked, and
//     forks for what-if questions.
//   - [ForecastRelease] says whether the rollouts of a release will finish.
//   - [Provision], [Drain], [Consolidate] and [Defragment] say which nodes to buy, remove
//     or replace, and which pods to move.
//   - [Verify] checks anyone's plan.
//
// # What a plan promises
//
// Queue order is priority, then creation time, then namespace and name. Where there are
// queues ([gang.Queue]), they take turns by their shares, and pods beyond those come last. A pod
// is independent if it is in no gang, is not nominated to a node, mounts no claim, and
// neither has nor is selected by a required rule between pods.
//
// A pod or gang that later ones have overtaken gets [ReservedRoom]. The promises below leave out
// the nodes that are reserved for an earlier pod.
//
//   - Valid: bound in the order listed, every placement passes kube-scheduler's default
//     filters. A pod that needs something that cannot be evaluated stays pending.
//   - Maximal: after the plan, no pending pod fits any node, but for those that are held,
//     those that a queue's limit has no room for, and the members of gangs that cannot start.
//   - Fair: no pod outside a gang waits if it would fit on a node without the independent
//     pods of lower priority that the plan put there. An independent pod has that claim
//     on all the independent pods after it in the queue. For pods in queues, shares decide.
//   - Atomic: a gang reaches its minimum or gets nothing.
//   - Optimal, for independent pods of one size without host ports or preferences about
//     pods: the placed set is the largest, the earliest in the queue, and the cheapest.
//     For other batches, how many are placed and where is a heuristic's best.
//   - Explained: each pending pod has a [Reason], and node counts by [Cause].
//   - Repeatable: the same objects give the same plan, in any order and on any number of
//     cores. Which of several equally good plans that is may change between releases.
package flowsched
