package gang

import (
	"cmp"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// QueueLabel is the label by which a pod, or its controller, names a native queue.
const QueueLabel = "flowsched/queue"

// Queue is a team's claim on the cluster. Queues form a tree, whose leaves hold pods. Each
// queue's share is divided among its children: first their guarantees, and then the rest by
// weighted dominant-resource fairness. A share that is not used is lent.
//
// [QueueFromUnstructured] makes one from another scheduler's object. To state one directly,
// give it a name, leave Source at Native, and label its pods with [QueueLabel] or name it in
// their [Group]. All else is optional.
type Queue struct {
	metav1.TypeMeta // of the object it was read from, if any
	metav1.ObjectMeta

	// Source says how pods name the queue, and whose rules its tree follows.
	Source Source
	// Parent is a queue of the same source, or "" at the top.
	Parent string

	// Weight is its claim beside its siblings', and 1 if nil. Weights takes its place for
	// some resources. A queue of weight 0 has no share beyond its guarantee, but may borrow.
	Weight  *float64
	Weights map[v1.ResourceName]float64
	// Priority gives it all that it wants before its siblings of lower priority get more
	// than their guarantees.
	Priority int32

	// Guarantee is its share whenever it wants that much. For a resource that is left out, a
	// parent has the sum of its children's.
	Guarantee v1.ResourceList
	// Cap is the most that its pods may request together.
	Cap v1.ResourceList
	// BorrowLimit is the most that they may request beyond the guarantee.
	BorrowLimit v1.ResourceList
	// LendLimit is the most of its guarantee that other queues may use while it does not.
	LendLimit v1.ResourceList

	// Closed keeps its pending pods waiting, and those of the queues below it.
	Closed bool
	// Namespaces selects those whose pods it takes. If it is nil, it takes any.
	Namespaces *metav1.LabelSelector
	// Strict lets no pod pass one that waits for the queue's limits.
	Strict bool

	// Reclaims says which pods it may evict from queues that are above their shares, while it
	// is below its own.
	Reclaims Reclaim
	// KeepsLoans spares its pods from that.
	KeepsLoans bool
	// NeverPreempts keeps its pods from evicting each other by priority.
	NeverPreempts bool
	// ReclaimAfter and PreemptAfter are how long a pod runs before another queue, or its own,
	// may evict it. If nil, the parent's apply. Without a clock they never pass.
	ReclaimAfter, PreemptAfter *time.Duration

	// Flavors names, by resource, the Kueue ResourceFlavors that its amounts are of.
	Flavors map[v1.ResourceName][]string

	// Err is what was wrong with the object that the queue was read from. It holds the
	// queue's pods.
	Err error
}

// Reclaim says which pods a queue may take its share back from.
type Reclaim uint8

// The choices.
const (
	ReclaimAny   Reclaim = iota
	ReclaimLower         // those of lower priority than the pod that needs the room
	ReclaimNever
)

// QueueKey identifies a queue.
type QueueKey struct {
	Source Source
	// Kind is Queue, ElasticQuota, or for Kueue one of ClusterQueue, Cohort, LocalQueue
	// and ResourceFlavor.
	Kind      string
	Namespace string // of a LocalQueue or ElasticQuota
	Name      string
}

// Key returns the queue's key.
func (q *Queue) Key() QueueKey {
	key := QueueKey{Source: q.Source, Kind: "Queue", Name: q.Name}
	switch q.Source {
	case Kueue:
		key.Kind = cmp.Or(q.Kind, "ClusterQueue")
	case Coscheduling, OldCoscheduling:
		key.Kind = "ElasticQuota"
	}
	if key.Kind == "LocalQueue" || key.Kind == "ElasticQuota" {
		key.Namespace = namespaceOf(&q.ObjectMeta)
	}
	return key
}

// String returns, for example, "queue vision", "volcano queue vision" or "LocalQueue lab/main".
func (k QueueKey) String() string {
	switch {
	case k.Namespace != "":
		return k.Kind + " " + k.Namespace + "/" + k.Name
	case k.Kind != "Queue":
		return k.Kind + " " + k.Name
	case k.Source != Native:
		return k.Source.String() + " queue " + k.Name
	}
	return "queue " + k.Name
}

// Compare orders keys by source, kind, namespace and name.
func (k QueueKey) Compare(other QueueKey) int {
	return cmp.Or(cmp.Compare(k.Source, other.Source), cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// QueueFromUnstructured reads, in any version, a Queue of scheduling.volcano.sh or
// scheduling.run.ai, an ElasticQuota of scheduling.x-k8s.io or scheduling.sigs.k8s.io, or a
// ClusterQueue, Cohort, LocalQueue or ResourceFlavor of kueue.x-k8s.io. The last two have no
// share: a LocalQueue passes its pods on to its Parent, and a ResourceFlavor has only its Err.
// It returns nil, nil for other kinds.
//
// Faults are treated as [FromUnstructured] treats them.
func QueueFromUnstructured(u *unstructured.Unstructured) (*Queue, error) {
	if u == nil {
		return nil, invalid("object is nil")
	}
	q := &Queue{TypeMeta: metav1.TypeMeta{APIVersion: u.GetAPIVersion(), Kind: u.GetKind()}}
	var read func(*unstructured.Unstructured, *Queue) error
	switch u.GroupVersionKind().GroupKind().String() {
	case "Queue.scheduling.volcano.sh":
		q.Source, read = Volcano, readVolcanoQueue
	case "Queue.scheduling.run.ai":
		q.Source, read = KAI, readKAIQueue
	case "ElasticQuota.scheduling.x-k8s.io":
		q.Source, read = Coscheduling, readElasticQuota
	case "ElasticQuota.scheduling.sigs.k8s.io":
		q.Source, read = OldCoscheduling, readElasticQuota
	case "ClusterQueue.kueue.x-k8s.io":
		q.Source, read = Kueue, readClusterQueue
	case "Cohort.kueue.x-k8s.io":
		q.Source, read = Kueue, readCohort
	case "LocalQueue.kueue.x-k8s.io":
		q.Source, read = Kueue, readLocalQueue
	case "ResourceFlavor.kueue.x-k8s.io":
		q.Source, read = Kueue, readFlavor
	default:
		return nil, nil
	}
	if err := readMetadata(u, &q.ObjectMeta); err != nil {
		return nil, err
	}
	q.Err = read(u, q)
	return q, nil
}

// Validate returns why the queue cannot take pods as it is stated, or nil. The error matches
// [ErrInvalid], and also [errors.ErrUnsupported] if a field cannot be evaluated.
func (q *Queue) Validate() error {
	if q.Err != nil {
		return &holdError{q.Err.Error(), []error{ErrInvalid, q.Err}}
	}
	if q.Weight != nil && !isWeight(*q.Weight) {
		return invalid("its weight is %v, must be 0 or from %v to %v", *q.Weight, 1/maxWeight, maxWeight)
	}
	if name, found := firstWhere(q.Weights, func(w float64) bool { return !isWeight(w) }); found {
		return invalid("its weight for %s is %v, must be 0 or from %v to %v", name, q.Weights[name], 1/maxWeight, maxWeight)
	}
	if _, err := metav1.LabelSelectorAsSelector(q.Namespaces); err != nil {
		return invalid("its namespace selector: %v", err)
	}
	return cmp.Or(
		notNegative("Guarantee", q.Guarantee), notNegative("Cap", q.Cap),
		notNegative("BorrowLimit", q.BorrowLimit), notNegative("LendLimit", q.LendLimit),
	)
}

// maxWeight keeps the arithmetic of shares far from overflow.
const maxWeight = 1e12

func isWeight(w float64) bool { return w == 0 || w > 0 && math.Max(w, 1/w) <= maxWeight }

func notNegative(field string, amounts v1.ResourceList) error {
	if name, found := firstWhere(amounts, func(q resource.Quantity) bool { return q.Sign() < 0 }); found {
		return invalid("%s[%q] is negative", field, name)
	}
	return nil
}

// firstWhere returns the first name, in order, whose value passes a test.
func firstWhere[M ~map[v1.ResourceName]V, V any](m M, test func(V) bool) (first v1.ResourceName, found bool) {
	for name, value := range m {
		if test(value) && (!found || name < first) {
			first, found = name, true
		}
	}
	return first, found
}
