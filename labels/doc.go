// Package labels selects and edits Kubernetes label sets.
//
// A [Selector] tests one set. An [Index] answers the same question for many sets
// at once with a [Bitset], and groups them into topology domains. [Edits] changes
// a set all or nothing, or renders the change as a merge patch.
//
// The sub-packages apply labels to two jobs: profile picks each node's tuning
// profile, and dataset finds the nodes that cache a pod's data.
package labels
