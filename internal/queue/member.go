package queue

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/marks"
	"github.com/flowsched/flowsched/internal/model"
)

// member is where the pods of one ticket stand in the tree.
type member struct {
	// counted is the queue whose limits they count towards, or nil. It is also their leaf, unless
	// it has children: then they have no share, and no more are placed.
	counted, leaf *node
	hold          *model.Hold // for those that are pending
	admitted      bool        // by Kueue, which has then seen to all but the amounts
	firm          bool        // they cannot be evicted, so KAI lets them borrow nothing

	charges    []affinity.Request // beyond what they request
	chargesKey string             // equal if those are
}

func (t *tree) memberOf(state *cluster.State, lookup gang.Lookup, ticket *cluster.Ticket) *member {
	keys := t.named(state, lookup, ticket)
	if len(keys) == 0 {
		return &member{}
	}
	m, n := &member{admitted: ticket.Admitted && keys[0].Source == gang.Kueue}, t.byKey[keys[0]]
	if len(keys) > 1 {
		m.hold = holdFor(model.Unsupported, "the pod is in both %v and %v", keys[0], keys[1])
	}
	if key := keys[0]; n != nil && key.Kind == "LocalQueue" {
		m.hold, keys[0] = cmp.Or(m.hold, n.hold), gang.QueueKey{Source: gang.Kueue, Kind: "ClusterQueue", Name: n.Parent}
		n = t.byKey[keys[0]]
	}
	switch {
	case n == nil:
		m.hold = cmp.Or(m.hold, holdFor(model.WaitingForQueue, "%v is not found", keys[0]))
	case n.id == 0:
		m.hold = cmp.Or(m.hold, t.strayed(n))
	case len(n.children) > 0:
		m.counted, m.hold = n, cmp.Or(m.hold, holdFor(model.Invalid, "%s has queues below it, and only those take pods", n.name))
	default:
		m.counted, m.leaf, m.hold = n, n, cmp.Or(m.hold, n.hold, n.refusesNamespace(state, ticket.Namespace))
		m.firm = n.Source == gang.KAI && !gang.Preemptible(ticket.Sample, lookup)
	}
	if m.admitted {
		m.hold = nil
	}
	return m
}

// named returns the queues that a ticket's pods are in, of the sources that have any.
func (t *tree) named(state *cluster.State, lookup gang.Lookup, ticket *cluster.Ticket) (keys []gang.QueueKey) {
	owner := ownerLabels(state, ticket)
	grouped := func(source gang.Source) string {
		if !ticket.InGang || ticket.Gang.Source != source {
			return ""
		}
		return cmp.Or(lookup.GroupOf(ticket.Gang), &gang.Group{}).Queue
	}
	add := func(source gang.Source, name string) {
		if name != "" && t.sources[source] {
			keys = append(keys, gang.QueueKey{Source: source, Kind: "Queue", Name: name})
		}
	}
	add(gang.Native, cmp.Or(grouped(gang.Native), ticket.Native, owner[gang.QueueLabel]))

	volcano := cmp.Or(grouped(gang.Volcano), ticket.Volcano)
	if volcano == "default" || volcano == "" && (ticket.Scheduler == "volcano" || ticket.InGang && ticket.Gang.Source == gang.Volcano) {
		namespace := cmp.Or(model.Get[*v1.Namespace](&state.Objects, "", ticket.Namespace), &v1.Namespace{})
		volcano = cmp.Or(namespace.Annotations[marks.VolcanoQueue], "default")
	}
	add(gang.Volcano, volcano)

	kai := cmp.Or(grouped(gang.KAI), owner[marks.KAIQueue], ticket.KAI)
	if ticket.Scheduler == "kai-scheduler" {
		kai = cmp.Or(kai, owner["project"], ticket.Project, "default-queue")
	}
	add(gang.KAI, kai)

	if quota := t.quotaOf[ticket.Namespace]; quota != nil {
		keys = append(keys, quota.key)
	}
	// A pod that Kueue has admitted is left to the queue that is still to admit it, if there is one.
	if name := cmp.Or(ticket.Kueue, owner[marks.KueueQueue]); name != "" && t.sources[gang.Kueue] && (!ticket.Admitted || len(keys) == 0) {
		keys = append(keys, gang.QueueKey{Source: gang.Kueue, Kind: "LocalQueue", Namespace: ticket.Namespace, Name: name})
	}
	return keys
}

// ownerLabels returns the labels of the workload that a ticket's pods are of.
func ownerLabels(state *cluster.State, ticket *cluster.Ticket) map[string]string {
	switch ticket.OwnerKind {
	case "Job":
		return labelsOf[*batchv1.Job](state, ticket.Namespace, ticket.Owner)
	case "StatefulSet":
		return labelsOf[*appsv1.StatefulSet](state, ticket.Namespace, ticket.Owner)
	case "ReplicaSet":
		set := model.Get[*appsv1.ReplicaSet](&state.Objects, ticket.Namespace, ticket.Owner)
		if set == nil {
			return nil
		}
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil && owner.Kind == "Deployment" {
			return labelsOf[*appsv1.Deployment](state, ticket.Namespace, owner.Name)
		}
		return set.Labels
	case "Deployment":
		return labelsOf[*appsv1.Deployment](state, ticket.Namespace, ticket.Owner)
	}
	return nil
}

func labelsOf[T interface {
	comparable
	metav1.Object
}](state *cluster.State, namespace, name string) map[string]string {
	var none T
	if obj := model.Get[T](&state.Objects, namespace, name); obj != none {
		return obj.GetLabels()
	}
	return nil
}

func (n *node) refusesNamespace(state *cluster.State, name string) *model.Hold {
	selector, err := metav1.LabelSelectorAsSelector(n.Namespaces)
	if n.Namespaces == nil || err != nil || selector.Empty() { // a malformed one has closed the queue
		return nil
	}
	requirements, _ := selector.Requirements()
	known := state.Namespace(name)
	switch {
	case known == nil && slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != v1.LabelMetadataName }):
		return holdFor(model.WaitingForQueue, "%s selects namespaces by their labels, and Namespace %s is not found", n.name, name)
	case !selector.Matches(labels.Merge(known, labels.Set{v1.LabelMetadataName: name})):
		return holdFor(model.WaitingForQueue, "%s does not select the namespace %s", n.name, name)
	}
	return nil
}

// refusesResource says why a ClusterQueue cannot admit a pod that requests a resource, or returns nil.
func (t *tree) refusesResource(n *node, name v1.ResourceName) *model.Hold {
	if _, covered := n.Guarantee[name]; !covered {
		return holdFor(model.OverQuota, "%s has no quota of %s", n.name, name)
	}
	flavors := n.flavors[name]
	if len(flavors) > 1 {
		return holdFor(model.Unsupported, "%s: a choice among the flavors %s of %s, in it or its cohort, cannot be evaluated", n.name, strings.Join(flavors, ", "), name)
	}
	for _, flavor := range flavors {
		if f := t.byKey[gang.QueueKey{Source: gang.Kueue, Kind: "ResourceFlavor", Name: flavor}]; f != nil && f.Err != nil {
			return f.hold
		}
	}
	return nil
}
