package cluster

import (
	"cmp"
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file keeps what has been assumed and not yet confirmed. Each assumption changes a copy of
// one object, and ends with an event for that very object: the events of different kinds come
// in any order, so a pod's says nothing about its volume or its budget.

// assumption is how a pod is believed to differ from its last event.
type assumption struct {
	seen    *v1.Pod
	node    string        // that it is being bound to, or ""
	writes  []model.Write // that binding it makes
	evicted bool
	held    bool   // out of plans, by the caller
	heldOn  string // the node on which room is kept for it meanwhile, or ""
}

// believe stores a pod with those parts of an assumption that its last event has not settled.
func (s *State) believe(old *Pod, a assumption) {
	phase := PhaseOf(a.seen, s.schedulerName)
	if phase != Pending {
		a.node, a.writes, a.held = "", slices.DeleteFunc(slices.Clone(a.writes), outlivesPod), false
	}
	a.evicted = a.evicted && phase != Finished && a.seen.DeletionTimestamp == nil
	if a.node == "" && !a.evicted && !a.held && len(a.writes) == 0 {
		s.replace(old, s.read(a.seen, &s.shapes))
		return
	}
	if a.node != "" && !a.evicted && !a.held && len(a.writes) == 0 && old.bindsPlainly(a.seen) {
		s.replace(old, s.bind(old, a.node))
		return
	}
	believed := *a.seen
	if a.node != "" {
		believed.Spec.NodeName = a.node
	}
	if a.held {
		believed.Status.NominatedNodeName = a.heldOn
	}
	if a.evicted {
		believed.DeletionTimestamp = new(metav1.Unix(1, 0)) // any time will do
	}
	pod := s.read(&believed, &s.shapes)
	pod.assumed, pod.Held = new(a), a.held
	s.replace(old, pod)
}

// bindsPlainly reports whether a pod is the record of an object that is pending, and of which a node
// would change nothing but the phase and the shape.
func (p *Pod) bindsPlainly(obj *v1.Pod) bool {
	status := &obj.Status
	return p != nil && p.Object == obj && p.Phase == Pending && p.assumed == nil && p.invalid == nil && p.Rules == 0 && p.Gang == nil &&
		len(status.ContainerStatuses)+len(status.InitContainerStatuses)+len(status.AllocatedResources) == 0 && status.Resources == nil
}

// bind returns the record of such a pod on a node. To copy its object and read that would take
// a fifth of BenchmarkArrivals.
func (s *State) bind(old *Pod, node string) *Pod {
	pod := *old
	pod.Node, pod.Phase, pod.Shape = node, Bound, s.shapes.onceBound(old.Shape, old.Object)
	pod.Labelling, pod.Gated, pod.Nominated, pod.plainlyAssumed = Labelling{}, false, false, true
	return &pod
}

// Believed returns the object with all that is assumed of it.
func (p *Pod) Believed() *v1.Pod {
	if !p.plainlyAssumed {
		return p.Object
	}
	believed := *p.Object
	believed.Spec.NodeName = p.Node
	return &believed
}

func outlivesPod(w model.Write) bool {
	_, creates := w.(model.Creation)
	return !creates
}

func (p *Pod) assumption() assumption {
	switch {
	case p.assumed != nil:
		return *p.assumed
	case p.plainlyAssumed:
		return assumption{seen: p.Object, node: p.Node}
	}
	return assumption{seen: p.Object}
}

// Replace puts a pending pod of the same name in the place of a bound one, as its controller would.
// That is ours to place, and once bound it is as ready as the old one was. The old one gives back its
// devices, and whatever else was assumed to be written for it stands.
func (s *State) Replace(pod *Pod) {
	next := *pod.Object
	next.Spec.NodeName, next.Spec.SchedulerName = "", cmp.Or(s.schedulerName, next.Spec.SchedulerName)
	next.Status = v1.PodStatus{Phase: next.Status.Phase, Conditions: next.Status.Conditions, ResourceClaimStatuses: next.Status.ResourceClaimStatuses}
	for i := range pod.Rules.All() {
		if store, ok := s.Rules[i].(rule.Releasing); ok {
			s.release(store.Release(&s.Objects, pod.Object))
		}
	}
	s.believe(pod, assumption{seen: &next})
}

func (s *State) release(all []rule.Release) {
	for _, r := range all {
		s.Delete(r.Before) // and with it the writes that it was assumed to show
		if r.After != nil {
			s.Upsert(r.After)
		}
	}
}

// Assume counts a pending pod as bound to a node, and its bindings as written.
func (s *State) Assume(pod *Pod, node string, bindings *model.Bindings) {
	a := pod.assumption()
	a.node, a.held = node, false
	for i := range pod.Rules.All() {
		a.writes = append(a.writes, s.Rules[i].Writes(s.Scene(context.Background()), pod.Object, node, bindings)...)
	}
	s.believe(pod, a)
	for _, w := range a.writes {
		s.expect(w, func(all []ownedWrite) []ownedWrite { return append(all, ownedWrite{w, pod.Ref()}) })
	}
}

// Forget takes back a pod's assumed placement or its hold, if it has one.
func (s *State) Forget(pod *Pod) { s.unplace(pod, false, "") }

// Hold is Forget, but keeps the pod out of plans, and keeps its room on a node unless that is "".
func (s *State) Hold(pod *Pod, node string) { s.unplace(pod, true, node) }

func (s *State) unplace(pod *Pod, held bool, node string) {
	if a := pod.assumption(); a.node != "" || a.held || held {
		s.withdrawWrites(pod)
		a.node, a.writes, a.held, a.heldOn = "", nil, held, node
		s.believe(pod, a)
	}
}

// AssumeEviction counts a bound pod as terminating, and charges its disruption budget.
func (s *State) AssumeEviction(pod *Pod) {
	if a := pod.assumption(); !pod.Terminating {
		s.budgets.Assume(pod.Object)
		a.evicted = true
		s.believe(pod, a)
	}
}

// ForgetEviction takes back a pod's assumed eviction, if it has one.
func (s *State) ForgetEviction(pod *Pod) {
	if a := pod.assumption(); a.evicted {
		s.budgets.Refund(pod.Key)
		a.evicted = false
		s.believe(pod, a)
	}
}

// Budgets returns a copy of the disruption budgets, less what assumed evictions have drawn.
func (s *State) Budgets() *disruption.Budgets {
	s.budgets.Reconcile(s.running)
	return s.budgets.Fork()
}

func (s *State) running(namespace string, selector labels.Selector) iter.Seq[*v1.Pod] {
	return func(yield func(*v1.Pod) bool) {
		pods := &affinity.PodSelector{Namespaces: []string{namespace}, Labels: selector}
		_ = s.Index(context.Background(), []*affinity.PodSelector{pods}) // only a context can make it fail
		for pod := range s.Search().Matching(pods) {
			if !yield(pod.Object) {
				return
			}
		}
	}
}

// objectKey names an object of any kind.
type objectKey struct {
	list *model.List
	model.Key
}

func keyOf(obj metav1.Object) objectKey {
	list := model.ListOf(obj)
	return objectKey{list, list.KeyOf(obj)}
}

// expectation is an object's last event, and the writes that are still to show in one. It is immutable.
type expectation struct {
	seen   metav1.Object
	writes []ownedWrite
	// unborn is set if there has been no event yet, and what is seen is the target of a creation.
	unborn bool
}

type ownedWrite struct {
	model.Write
	pod model.Ref
}

// expect changes the writes that are assumed of a write's object, if that exists or is created by it.
func (s *State) expect(w model.Write, change func([]ownedWrite) []ownedWrite) {
	key := keyOf(w.Target())
	e := s.expected.Get(key)
	if e == nil {
		e = &expectation{seen: s.Objects.Lookup(key.list, key.Key)}
	}
	if e.seen == nil && !outlivesPod(w) {
		e.seen, e.unborn = w.Target(), true
	}
	switch writes := change(slices.Clone(e.writes)); {
	case e.unborn && len(writes) == 0:
		s.Delete(e.seen)
	case e.seen != nil:
		s.expected.Set(key, &expectation{e.seen, writes, e.unborn})
		s.upsert(e.seen)
	}
}

func (s *State) withdrawWrites(pod *Pod) {
	for _, w := range pod.assumption().writes {
		s.expect(w, func(all []ownedWrite) []ownedWrite {
			return slices.DeleteFunc(all, func(o ownedWrite) bool { return o.pod.Key() == pod.Key })
		})
	}
}

// withWrites takes note of an event, and returns its object with the writes that it does not show yet.
func (s *State) withWrites(obj metav1.Object) metav1.Object {
	if s.expected.Len() == 0 {
		return obj
	}
	key := keyOf(obj)
	e := s.expected.Get(key)
	if e == nil {
		return obj
	}
	open := slices.DeleteFunc(slices.Clone(e.writes), func(w ownedWrite) bool { return w.Settled(obj) })
	if len(open) == 0 || !model.SameUID(e.seen.GetUID(), obj.GetUID()) {
		s.expected.Delete(key)
		return obj
	}
	s.expected.Set(key, &expectation{obj, open, e.unborn && obj == e.seen})
	for _, w := range open {
		obj = w.Apply(obj)
	}
	return obj
}
