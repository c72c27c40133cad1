package cluster

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// Phase is where a pod stands with the scheduler.
type Phase uint8

// The phases.
const (
	Pending  Phase = iota
	Bound          // or assumed to be
	Finished       // kept only to count towards its gang
	Foreign        // unbound, and another scheduler's to place
)

// Pod is a pod with what plans read of it at hand. It is immutable once stored.
type Pod struct {
	model.Key
	UID types.UID
	// Object lacks its node name if the pod is plain and only assumed to be bound. [Pod.Believed] has it.
	Object  *v1.Pod
	Node    string      // that it is bound to, or assumed to be
	Shape   *Shape      // nil unless bound, or valid and pending, or nominated
	invalid *model.Hold // why a pending pod is not valid
	Gang    *gang.Key   // nil outside a gang
	Ticket  *Ticket     // nil until the cluster has had a queue
	// Labelling is set only for pending pods.
	Labelling Labelling

	Created      int64 // Unix seconds
	CreatedNanos int32
	Priority     int32 // its group's, if that states one
	OwnPriority  int32
	host         int32

	Phase                               Phase
	Rules                               rule.Set // that concern it
	Terminating, Gated, Held, Nominated bool
	Ends                                bool // of its own accord
	plainlyAssumed                      bool // so that Node is its whole assumption

	assumed *assumption
}

// PhaseOf classifies a pod for the scheduler of that name.
func PhaseOf(pod *v1.Pod, schedulerName string) Phase {
	switch {
	case pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed:
		return Finished
	case pod.Spec.NodeName != "":
		return Bound
	case schedulerName != "" && schedulerName != cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName):
		return Foreign
	}
	return Pending
}

// Identify returns a pod with only its name and its place in the queue.
func Identify(obj *v1.Pod) *Pod {
	created := obj.CreationTimestamp.Time
	pod := &Pod{Key: model.NewKey(obj.Namespace, obj.Name), UID: obj.UID, Object: obj, Node: obj.Spec.NodeName, Created: created.Unix(), CreatedNanos: int32(created.Nanosecond())}
	if obj.Spec.Priority != nil {
		pod.Priority, pod.OwnPriority = *obj.Spec.Priority, *obj.Spec.Priority
	}
	return pod
}

// read makes the record of a pod. It changes nothing but the cache, so that goroutines
// with a cache each can read pods side by side.
func (s *State) read(obj *v1.Pod, shapes *shapeCache) *Pod {
	pod := s.translate(obj, shapes)
	if s.ticketed {
		pod.Ticket = shapes.ticket(pod)
	}
	return pod
}

func (s *State) translate(obj *v1.Pod, shapes *shapeCache) *Pod {
	pod := Identify(obj)
	pod.Ends = ends(obj)
	pod.Phase, pod.Terminating = PhaseOf(obj, s.schedulerName), obj.DeletionTimestamp != nil
	switch pod.Phase {
	case Foreign:
		pod.Nominated = obj.Status.NominatedNodeName != ""
		if !pod.Nominated {
			return pod
		}
		pod.Shape, pod.Labelling = shapes.bound(obj), s.seeds.ofLabels(pod.Namespace, obj.Labels)
	case Pending:
		var err error
		if pod.Shape, err = shapes.pending(obj); err != nil {
			pod.invalid = &model.Hold{Reason: model.Invalid, Message: err.Error()}
		}
		pod.Labelling = s.seeds.ofLabels(pod.Namespace, obj.Labels)
		pod.Gated, pod.Nominated = len(obj.Spec.SchedulingGates) > 0, obj.Status.NominatedNodeName != ""
		if err != nil && pod.Nominated {
			pod.Shape = shapes.bound(obj) // it still reserves its room
		}
	case Bound:
		pod.Shape = shapes.bound(obj)
	}
	for i, store := range s.Rules {
		if store.Concerns(obj) {
			pod.Rules |= 1 << i
		}
	}
	if key, ok := gang.KeyOf(obj); ok && pod.Phase != Foreign {
		if shapes.gang == nil || *shapes.gang != key {
			shapes.gang = new(key)
		}
		pod.Gang = shapes.gang
	}
	return pod
}

// Read returns the record that a pod would have if it were pending here.
func (s *State) Read(obj *v1.Pod) *Pod {
	unbound := *obj
	unbound.Spec.NodeName, unbound.Spec.SchedulerName, unbound.Status.Phase = "", s.schedulerName, v1.PodPending
	pod := s.read(&unbound, &shapeCache{})
	pod.Priority, pod.Rules = s.priorityOf(pod), pod.Rules|s.suppliersOf(pod)
	return pod
}

// Pod returns the pod of that name, or nil.
func (s *State) Pod(key model.Key) *Pod { return s.pods.Get(s.seeds.of(key)) }

// Ref returns the pod's name in a plan.
func (p *Pod) Ref() model.Ref { return model.Ref{Namespace: p.Namespace, Name: p.Name, UID: p.UID} }

// CreatedAt returns when the pod was created, which is the zero time if that is not known.
func (p *Pod) CreatedAt() time.Time { return time.Unix(p.Created, int64(p.CreatedNanos)) }

// InGangOf reports whether both pods are members of one gang.
func (p *Pod) InGangOf(other *Pod) bool {
	return p.Gang != nil && other.Gang != nil && *p.Gang == *other.Gang
}

// Is reports whether the pod may be the one with that UID, which may be unknown.
func (p *Pod) Is(uid types.UID) bool { return model.SameUID(p.UID, uid) }

func (s *State) upsertPod(obj *v1.Pod) (replaced bool) {
	old := s.Pod(model.KeyOf(obj))
	if old != nil && !old.Is(obj.UID) {
		s.deletePod(old.Object)
		old, replaced = nil, true
	}
	a := assumption{}
	if old != nil {
		a, replaced = old.assumption(), true
	}
	if a.node != "" && obj.Spec.NodeName != "" && obj.Spec.NodeName != a.node {
		s.withdrawWrites(old) // someone else has bound it
	}
	if obj.DeletionTimestamp != nil || PhaseOf(obj, s.schedulerName) == Finished {
		s.budgets.Leaving(model.KeyOf(obj))
	}
	a.seen = obj
	s.believe(old, a)
	return replaced
}

func (s *State) deletePod(obj *v1.Pod) {
	if old := s.Pod(model.KeyOf(obj)); old != nil && old.Is(obj.UID) {
		s.withdrawWrites(old)
		s.budgets.Leaving(old.Key)
		s.remove(old)
		s.pods.Delete(s.seeds.of(old.Key))
		s.shapes.trim(s.pods.Len())
	}
}

func (s *State) replace(old, pod *Pod) {
	if old != nil {
		s.remove(old)
	}
	s.pods.Set(s.seeds.of(pod.Key), pod)
	if pod.Phase == Bound {
		pod.host = s.host(pod.Node)
	}
	s.enter(pod)
	s.shapes.trim(s.pods.Len())
}

// enter puts a pod, which has its host if it is bound, in everything but s.pods. Remove undoes that.
func (s *State) enter(pod *Pod) {
	pod.Rules |= s.suppliersOf(pod)
	if pod.Gang != nil {
		s.enterGang(pod)
	}
	if pod.Nominated {
		s.nominees.Set(pod, struct{}{})
	}
	switch pod.Phase {
	case Pending:
		s.pending.pods = append(s.pending.pods, pod)
	case Bound:
		s.occupy(pod)
		s.bound.file(pod, 1)
		s.countBound(pod, 1)
		for i := range pod.Rules.All() {
			s.reside(i, pod, 1)
		}
	}
	s.note(pod, 1)
}

func (s *State) remove(pod *Pod) {
	s.note(pod, -1)
	if pod.Gang != nil {
		s.members.Remove(*pod.Gang, pod)
	}
	s.nominees.Delete(pod)
	switch pod.Phase {
	case Pending:
		s.pending.remove(pod)
	case Bound:
		s.countBound(pod, -1)
		s.vacate(pod)
		s.bound.file(pod, -1)
		for i := range pod.Rules.All() {
			s.reside(i, pod, -1)
		}
	}
}

// Hold returns the hold that an unbound pod has whatever the other objects are, or nil.
func (p *Pod) Hold() *model.Hold {
	switch {
	case p.Terminating:
		return &model.Hold{Reason: model.Terminating, Message: "the pod is being deleted"}
	case p.Held || p.Phase == Foreign:
		return &model.Hold{Reason: model.NotAdmitted, Message: "the caller holds the pod back"}
	case p.Gated:
		return &model.Hold{Reason: model.SchedulingGated, Message: "the pod has scheduling gates"}
	}
	return p.invalid
}
