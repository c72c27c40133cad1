package cluster

import (
	"cmp"
	"iter"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/marks"
	"github.com/flowsched/flowsched/internal/model"
)

// This file keeps count of the bound pods for queues and reservations. Which queue a pod is in
// also depends on its group, its controller and its namespace. So pods are counted by what they
// say themselves, and each plan looks the rest up: no event of another kind can outdate a count.

// Marks are all that a pod itself says about its queue, and its standing there.
type Marks struct {
	Namespace, Scheduler string
	Gang                 gang.Key
	OwnerKind, Owner     string // its controller

	Native, Volcano, Kueue, KAI string // the queues that it names
	Project                     string // which KAI reads as a queue's name
	Admitted                    bool   // by Kueue

	Priority              int32 // its own
	InGang, OptsOut, Ends bool
}

// Ticket is shared by pods with equal marks. Pointers may differ, as the cache forgets. A pod with
// resource claims has one to itself, since queues count those.
type Ticket struct {
	Marks
	Sample *v1.Pod // one such pod
}

// Lot is some bound pods that count alike towards a queue.
type Lot struct {
	*Ticket
	Shape       *Shape
	Terminating bool
}

// ends reports whether a pod will finish of its own accord.
func ends(obj *v1.Pod) bool {
	return obj.Spec.RestartPolicy == v1.RestartPolicyNever || obj.Spec.RestartPolicy == v1.RestartPolicyOnFailure || obj.Spec.ActiveDeadlineSeconds != nil
}

func (c *shapeCache) ticket(pod *Pod) *Ticket {
	obj := pod.Object
	m := Marks{Namespace: pod.Namespace, Scheduler: obj.Spec.SchedulerName, Priority: pod.OwnPriority, Ends: pod.Ends, OptsOut: !gang.Preemptible(obj, gang.Lookup{})}
	if pod.Gang != nil {
		m.Gang, m.InGang = *pod.Gang, true
	}
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		m.OwnerKind, m.Owner = owner.Kind, owner.Name
	}
	m.Native, m.KAI, m.Project = obj.Labels[gang.QueueLabel], obj.Labels[marks.KAIQueue], obj.Labels["project"]
	m.Volcano, m.Kueue = obj.Annotations[marks.VolcanoQueue], cmp.Or(obj.Labels["kueue.x-k8s.io/local-queue-name"], obj.Labels[marks.KueueQueue])
	m.Admitted = obj.Labels["kueue.x-k8s.io/podset"] != "" || obj.Annotations["kueue.x-k8s.io/workload"] != ""
	if len(obj.Spec.ResourceClaims) > 0 {
		return &Ticket{m, obj}
	}
	t := c.tickets[m]
	if t == nil {
		if c.tickets == nil {
			c.tickets = map[Marks]*Ticket{}
		}
		t = &Ticket{m, obj}
		c.tickets[m] = t
	}
	return t
}

// issueTickets gives every pod a ticket, now and from now on. A cluster that never has a queue
// does not pay for them.
func (s *State) issueTickets() {
	if s.ticketed {
		return
	}
	s.ticketed = true
	var pods []*Pod
	for _, pod := range s.pods.All() {
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		ticketed := *pod
		ticketed.Ticket = s.shapes.ticket(pod)
		s.replace(pod, &ticketed)
	}
}

// countBound enters a bound pod in its lot and among the pods that will end, or with -1 takes it out.
func (s *State) countBound(pod *Pod, sign int) {
	if pod.Ticket != nil {
		lot := Lot{pod.Ticket, pod.Shape, pod.Terminating}
		pods := s.lots.Get(lot) + sign
		store(&s.lots, lot, pods, pods)
	}
	if pod.Ends {
		s.ending.count(pod, sign)
		s.hosts[pod.host].ending.count(pod, sign)
	}
}

// Lots yields the bound pods by lot, with their numbers, in no particular order. It yields none
// until the cluster has had a queue.
func (s *State) Lots() iter.Seq2[Lot, int] { return s.lots.All() }

// HasQueues reports whether there is any queue.
func (s *State) HasQueues() bool { return s.ticketed && model.Len[*gang.Queue](&s.Objects) > 0 }

// ending sums up some bound pods that will end. What it says of their age may be of pods that have
// gone, so it serves only to rule out that any is younger than some other pod.
type ending struct {
	pods   int
	newest int64 // none was created after this second
}

func (e *ending) count(pod *Pod, sign int) {
	if sign > 0 && (e.pods == 0 || pod.Created > e.newest) {
		e.newest = pod.Created
	}
	e.pods += sign
}

func (e ending) since(second int64) bool { return e.pods > 0 && e.newest >= second }

// Ending reports whether any bound pod will end.
func (s *State) Ending() bool { return s.ending.pods > 0 }

// MayEndAfter is false if no bound pod that will end was created after a time, or if that is zero.
func (s *State) MayEndAfter(created time.Time) bool {
	return s.ending.since(created.Unix()) && !created.IsZero()
}

// MayHostEnding is false if no pod on a host that will end was created in or after a second.
func (s *State) MayHostEnding(host int32, since int64) bool { return s.hosts[host].ending.since(since) }

// PendingBeforeEnding yields at least the pending pods that are older than a bound one that will end.
func (s *State) PendingBeforeEnding() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, pod := range s.pending.pods {
			if s.ending.since(pod.Created) && !s.pending.gone[pod] && !yield(pod) {
				return
			}
		}
	}
}
