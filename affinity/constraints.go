package affinity

import (
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels"
)

// Constraints is everything that a pod's spec asks of a scheduler. It shares no
// memory with the pod, and nothing in this module changes one after making it,
// so it is safe for concurrent use.
type Constraints struct {
	Footprint

	// NodeAffinity lists selectors that must all match: the pod's nodeSelector,
	// then its required node affinity.
	NodeAffinity   []NodeSelector
	PreferredNodes []NodePreference
	Tolerations    []v1.Toleration // without tolerationSeconds, which no filter reads
	Features       []string        // that the node must declare, sorted
	Spread         []Spread

	// Unsupported names what the pod needs that this package cannot evaluate: dynamic resource
	// allocation, which takes the scheduler. Such a pod must not be placed by these constraints alone.
	Unsupported string
	// Warnings describe values that were replaced by a default.
	Warnings []string
}

// Footprint is what a pod means to its neighbours once it is on a node.
type Footprint struct {
	Requests  []Request // sorted by name, without zeros and without the pod slot
	Bandwidth int64     // KB/s
	Class     TaskClass
	Ports     []Port

	Affinity      []Term // required
	AntiAffinity  []Term // required
	PreferredPods []WeightedTerm
}

// Request is an amount of one resource: CPU in millicores, the rest in whole units.
type Request struct {
	Name   v1.ResourceName
	Amount int64
}

// Port is a host port. IP is empty when the port is taken on every address.
type Port struct {
	IP       string
	Protocol v1.Protocol
	Number   int32
}

// NodeSelector matches a node that any of its terms matches. With no terms it
// matches nothing.
type NodeSelector []NodeTerm

// NodeTerm matches a node that meets both selectors. Fields is over the one key
// "metadata.name". A term with no requirement at all matches nothing.
type NodeTerm struct {
	Labels labels.Selector
	Fields labels.Selector
}

// NodePreference adds Weight, from 1 to 100, to the score of the nodes it matches.
type NodePreference struct {
	Term   NodeTerm
	Weight int32
}

// PodSelector picks pods by namespace and labels.
type PodSelector struct {
	// Namespaces is sorted. It is the pod's own when the term named none.
	Namespaces []string
	// NamespaceLabels adds the namespaces that it matches. Nil adds none.
	NamespaceLabels *labels.Selector
	// Labels has matchLabelKeys and mismatchLabelKeys merged in, in a canonical
	// order and without repeats.
	Labels labels.Selector
	// None is set when the selector picks no pod at all.
	None bool
}

// Term is about the pods that Pods picks, per value of the node label TopologyKey.
type Term struct {
	Pods        PodSelector
	TopologyKey string
}

// WeightedTerm is a preference. Weight is negative for anti-affinity.
type WeightedTerm struct {
	Term
	Weight int32
}

// Spread is a topology spread constraint. Its term picks the pods that count,
// terminating ones aside.
type Spread struct {
	Term
	MaxSkew    int32
	MinDomains int32 // at least 1
	Required   bool  // DoNotSchedule
	// Self reports that the pod adds one to its own domain in the skew test. An
	// empty selector does that although it counts no pods.
	Self bool
	// Domains leave out the nodes that fail the pod's node affinity, or whose
	// taints it does not tolerate.
	HonorNodeAffinity, HonorTaints bool
}
