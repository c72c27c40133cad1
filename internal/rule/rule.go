// Package rule is the seam for rules with state, such as volumes and devices: those whose verdict on a node
// depends on what other pods have been given, and which give a placed pod something to bind.
//
// A rule is a package that implements the three interfaces here, one for each lifetime: a [Store]
// lasts as long as the cluster, a [Rule] for one plan, and a [State] for one attempt at it. The
// stages read only a need's [Traits], and never know which rule it is of.
package rule

import (
	"context"
	"iter"
	"math/bits"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// Store holds a rule's indexes of a cluster. A sign of 1 adds something, and -1 takes it out.
type Store interface {
	// Fork returns an independent copy. It counts as a write.
	Fork() Store
	// Index is told of every object but pods and nodes.
	Index(obj metav1.Object, sign int)
	// Concerns reports whether the rule may bear on a pod. It must read nothing but the pod.
	Concerns(pod *v1.Pod) bool
	// Supplies returns the resources that an object lets the rule provide on nodes that have none. While
	// there is such an object, the rule also concerns the pods that request them.
	Supplies(obj metav1.Object) []v1.ResourceName
	// Reside is told of the bound pods that the rule concerns.
	Reside(pod *v1.Pod, sign int)
	// HasCounts reports whether the rule has counts for the look-ahead, and so takes part even in a plan
	// for pods that it does not concern.
	HasCounts() bool
	// Begin starts a plan for the pending pods that the rule concerns.
	Begin(scene Scene, pods []*v1.Pod) Rule
	// Writes returns what a binder writes for the rule's part of a pod's bindings.
	Writes(scene Scene, pod *v1.Pod, node string, bindings *model.Bindings) []model.Write
}

// Releasing is a store whose objects change once a bound pod has gone.
type Releasing interface {
	// Release returns what the cluster's controllers then do to each object that the pod has held.
	Release(objects *model.Store, pod *v1.Pod) []Release
}

// Sharing is a store under which pods bear on each other only on their own nodes, or through an object that both name.
type Sharing interface {
	// Names returns those objects.
	Names(pod *v1.Pod) []model.Key
}

// Metered is a store whose objects give pods something that queues count.
type Metered interface {
	// Charges returns what each of a pod's objects counts for.
	Charges(scene Scene, pod *v1.Pod) []Charge
	// Stock returns how much the rule has of a resource that it supplies, and how much of that is
	// free on some nodes, if that can be known.
	Stock(scene Scene, name v1.ResourceName, open labels.Bitset) (total, free int64, known bool)
}

// Charge is what one object counts for.
type Charge struct {
	Object  model.Key
	Amounts map[v1.ResourceName]int64
	// Made is set if the pod has it already. If not, other pending pods may be charged for it too.
	Made bool
}

// Release is an object before and after. After is nil if the object is deleted.
type Release struct{ Before, After metav1.Object }

// Scene is the cluster that a plan is made for. Nodes are known by their positions.
type Scene struct {
	Ctx     context.Context
	Objects *model.Store
	Nodes   []*v1.Node
	Index   *affinity.Nodes
	// Remember keeps a set of nodes that depends only on the nodes, from one plan to the next.
	Remember func(key string, evaluate func() labels.Bitset) labels.Bitset
	// Capacity returns what each node offers of a resource.
	Capacity func(name v1.ResourceName) []int64
	// Evictions is set if running pods may be taken off their nodes.
	Evictions bool
}

// Rule is a rule as one plan sees it. The store and the objects hold still until the last call of
// Need. After that they may change, and the other methods may be called concurrently.
type Rule interface {
	// Need returns what a pod asks of the rule, or else why the pod must wait. Pods that are
	// interchangeable get equal needs, which is what puts them in one class.
	Need(pod *v1.Pod) (Need, *model.Hold)
	// NewState starts an attempt in which nothing is placed.
	NewState() State
	// Describe adds what a placed pod has been given to its bindings. The grant may be nil.
	Describe(pod *v1.Pod, grant Grant, into *model.Bindings)
}

// Counting is a rule that sums up what it has on each node as resources, which the stages route and
// pack by. Its states are [CountingState]s. A need that can be met on a node must have room there.
type Counting interface {
	Counts() []Count
	// Frees returns no less than what evicting a bound pod would add to one of the counts on its node.
	Frees(count int, pod *v1.Pod, node int32) int64
}

// CountingState knows what is left of its rule's counts. A change on one node must leave the others' alone.
type CountingState interface {
	Count(count int, node int32) int64
	// Offcut returns, for a need that [Traits.Splits], how much it would leave of the things that it takes
	// parts of on a node, where a whole one is 1. The sums of a count do not show that.
	Offcut(need Need, node int32) float32
}

// LeaningState is a state in which giving back one grant may invalidate another on a nominee's node.
type LeaningState interface {
	// Leans reports whether a need that passes, with the nominees counted, might not without some placed pod.
	Leans(need Need, node int32) bool
}

// Count is a resource whose amounts on some nodes are the rule's to say. It is either one that the
// rule supplies, which on the other nodes is ordinary, or one of its own for [Traits.Takes].
type Count struct {
	Name        v1.ResourceName
	Nodes       labels.Bitset
	Total, Free []int64 // by node
}

// Need is what a class of pods asks of a rule. It is comparable and immutable.
type Need interface {
	Traits() *Traits
}

// Traits are all that the stages know of a need.
type Traits struct {
	Masks     []Mask // the nodes that it rules out for good
	Preferred []Preference
	// Stateful is set if a [State] has to be asked. Then no two nodes are alike.
	Stateful bool
	// Sequential is set if what a pod is given depends on the binding order. Such a pod is not
	// moved, and is taken out only last in, first out.
	Sequential bool
	// Spanning is set if evicting a pod from another node may invalidate what a pod was given.
	Spanning bool
	// Local is set if only the pods of its own node, running or placed, bear on whether a grant stands.
	Local bool
	// Anchors is set if what the first pod is given may confine the others to some nodes.
	Anchors bool
	// Takes is the least that a pod takes of the rule's own counts, wherever it goes.
	Takes []affinity.Request
	// Splits is set if a pod takes only parts of the things that are counted.
	Splits bool
	// Fallbacks can be met wherever the need can, but with grants that the pod likes less. They are
	// for a gang that cannot start otherwise.
	Fallbacks []Need
	// Spent is what [State.Check] says of every node outside [State.Candidates], or "" if that varies.
	Spent string
	// Cause is that of the objections of [State.Check].
	Cause model.Cause
}

// Mask admits only its nodes. Equal sets should share their memory, which is read-only.
type Mask struct {
	model.Objection
	Nodes labels.Bitset
}

// Preference adds a weight from 1 to 100 to the score of some nodes. The set is read-only.
type Preference struct {
	Weight int32
	Nodes  labels.Bitset
}

// Grant is what a rule gives one pod on one node. It is immutable.
type Grant interface {
	// Need returns the need that it meets.
	Need() Need
}

// State is how one attempt differs from the store. Only the ledger changes it, and undoes a
// change by repeating it with the opposite sign.
type State interface {
	// Check returns why the need cannot be met on a node of its masks, or "".
	Check(need Need, node int32) (detail string)
	// Candidates returns a set outside which Check fails, or nil. It holds until a grant is undone.
	Candidates(need Need) labels.Bitset
	// Prospects is a set like that, or nil, which holds only until a grant is undone or a pod leaves.
	Prospects(need Need) labels.Bitset
	// Choose returns what a pod would be given on a node where Check passes.
	Choose(need Need, node int32) Grant
	// Adopt returns what a pod would be given on a node of its masks if it followed the bindings of
	// a plan as far as the rule leaves a choice, or nil if it cannot be.
	Adopt(need Need, node int32, pod *v1.Pod, bindings *model.Bindings) Grant
	// Confirms reports whether a grant that was chosen earlier may be given now, so that Check need not be asked.
	Confirms(grant Grant, node int32) bool
	// Apply gives a grant.
	Apply(grant Grant, node int32, sign int)
	// Reside puts a bound pod that the rule concerns on a node, or with -1 takes it off. The node is -1 if it is gone.
	Reside(pod *v1.Pod, node int32, sign int)
	// Nominate counts a pending pod that the rule concerns as being on a node.
	Nominate(pod *v1.Pod, node int32, sign int)
}

// Set is a set of rules, by their positions in a cluster's list.
type Set uint8

// All yields the positions.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros8(uint8(rest))) {
				return
			}
		}
	}
}
