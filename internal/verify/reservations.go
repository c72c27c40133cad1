package verify

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// reservation is one that a plan lists, with the pod that it is for.
type reservation struct {
	model.Reservation
	pod *pod
}

// checkReservations reports the pods that take a node that is reserved for an earlier one. Between
// queues it cannot tell which is the earlier, as that depends on their shares.
func (o *Outcome) checkReservations(list []model.Reservation) {
	for _, r := range list {
		p := o.podByName[keyOf(r.For.Namespace, r.For.Name)]
		if p == nil || !p.unbound() {
			o.Violations = append(o.Violations, Violation{Pod: r.For, Rule: UnknownPod, Message: "room is reserved for it, but the snapshot has no such pending pod"})
			continue
		}
		o.reservations = append(o.reservations, reservation{r, p})
		for _, name := range r.Nodes {
			n := o.nodeByName[name]
			if n == nil {
				o.report(p, name, object(UnknownNode, "the snapshot has no such node to reserve"))
				continue
			}
			for _, other := range where(n.pods, func(other *pod) bool { return other.placed && other.queue == p.queue }) {
				if !other.mayBackfill(r) && o.comesAfter(other, p) {
					o.report(other, name, object(Reserved, "the node is reserved for %q", p.key))
				}
			}
		}
	}
}

func (p *pod) mayBackfill(r model.Reservation) bool {
	owner, deadline := metav1.GetControllerOfNoCopy(p), p.Spec.ActiveDeadlineSeconds
	return p.Status.NominatedNodeName != "" || owner != nil && owner.Kind == "DaemonSet" || deadline != nil && *deadline <= r.BackfillSeconds && r.BackfillSeconds > 0
}

// comesAfter reports whether a pod, or its gang, is plainly less urgent or younger than another.
func (c *cluster) comesAfter(p, other *pod) bool {
	a, b := c.standing(p), c.standing(other)
	return !a.started && cmp.Or(cmp.Compare(b.priority, a.priority), a.created.Compare(b.created)) > 0
}

type standing struct {
	priority int32
	created  time.Time
	started  bool // its gang has
}

func (c *cluster) standing(p *pod) standing {
	key, ok := gang.KeyOf(p.Pod)
	if _, known := c.resolved[key]; ok && !known {
		members := where(c.pods, func(other *pod) bool {
			its, ok := gang.KeyOf(other.Pod)
			return ok && its == key
		})
		c.resolved[key], _ = gang.Resolve(key, objectsOf(members), c.lookup) // a fault is reported with the gangs
	}
	if g := c.resolved[key]; ok && g != nil && g.Need > 0 {
		return standing{g.Priority, g.Created, g.Counted > 0}
	} else if ok && g != nil {
		return standing{p.priority, p.CreationTimestamp.Time, true}
	}
	return standing{priority: p.priority, created: p.CreationTimestamp.Time}
}

// mayBeClosed reports whether a reservation may be what keeps a pod off a node.
func (o *Outcome) mayBeClosed(p *pod, n *node) bool {
	return slices.ContainsFunc(o.reservations, func(r reservation) bool {
		plain := p.queue == nil && r.pod.queue == nil && p.gang == nil && r.pod.gang == nil
		return slices.Contains(r.Nodes, n.Name) && !p.mayBackfill(r.Reservation) && (!plain || queueOrder(p, r.pod) > 0)
	})
}

func (p *pod) ends() bool {
	return cmp.Or(p.Spec.RestartPolicy, v1.RestartPolicyAlways) != v1.RestartPolicyAlways || p.Spec.ActiveDeadlineSeconds != nil
}

// Justified reports the nodes that are reserved for a pod that has not been overtaken, or for which
// none of them would have the resources once the pods that will end have gone.
func (o *Outcome) Justified() (found []Violation) {
	for _, r := range where(o.reservations, func(r reservation) bool { return len(r.Nodes) > 0 }) {
		p, t := r.pod, o.newTrial(r.pod)
		overtakes := func(other *pod) bool {
			younger := other.CreationTimestamp.After(p.CreationTimestamp.Time) && other.priority <= p.priority
			return other.bound() && other.ends() && (younger || p.queue != nil && other.queue != p.queue)
		}
		if !slices.ContainsFunc(o.pods, overtakes) {
			found = append(found, p.violation("", object(Reserved, "it has not been overtaken")))
		}
		hasRoom := func(name string) bool {
			n := o.nodeByName[name]
			return n != nil && t.checkResources(site{n, where(n.pods, func(other *pod) bool { return other.bound() && !other.ends() }), nil}) == nil
		}
		if _, inGang := gang.KeyOf(p.Pod); !inGang && !slices.ContainsFunc(r.Nodes, hasRoom) {
			found = append(found, p.violation("", object(Reserved, "it could never start on %v", r.Nodes)))
		}
	}
	return found
}
