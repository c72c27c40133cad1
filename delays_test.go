package flowsched_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
)

// server models an API server and its controllers. Each kind's events reach the scheduler in
// order, but with a delay of their own. It fails the test when a write breaks a promise.
type server struct {
	t         *rapid.T
	scheduler *flowsched.Scheduler
	objects   map[string]metav1.Object // by identity
	events    map[string][]func()      // by type
	serial    int

	plans []*flowsched.Plan // what is left to do of those that were assumed
}

const (
	nodeCPUs       = 4
	desiredHealthy = 2
	gangMinimum    = 2
)

func (s *server) emit(obj metav1.Object, event func(metav1.Object) error) {
	kind := fmt.Sprintf("%T", obj)
	s.events[kind] = append(s.events[kind], func() { ok(s.t, event(obj)) })
}

func (s *server) put(objects ...metav1.Object) {
	for _, obj := range objects {
		s.objects[identity(obj)] = obj
		s.emit(obj, s.scheduler.Upsert)
	}
}

func (s *server) remove(obj metav1.Object) {
	delete(s.objects, identity(obj))
	s.emit(obj, s.scheduler.Delete)
}

func (s *server) deliver(kind string, count int) {
	count = min(count, len(s.events[kind]))
	for _, event := range s.events[kind][:count] {
		event()
	}
	s.events[kind] = s.events[kind][count:]
}

func (s *server) deliverAll() {
	for _, kind := range slices.Sorted(maps.Keys(s.events)) {
		s.deliver(kind, len(s.events[kind]))
	}
}

func (s *server) snapshot() *flowsched.Snapshot {
	var objects []metav1.Object
	for _, id := range slices.Sorted(maps.Keys(s.objects)) {
		objects = append(objects, s.objects[id])
	}
	return must(flowsched.NewSnapshot(objects...))
}

func (s *server) pod(ref flowsched.PodRef) *v1.Pod {
	p, _ := s.objects[podIdentity(ref)].(*v1.Pod)
	return p
}

func (s *server) running(app string) []*v1.Pod {
	return slices.DeleteFunc(s.snapshot().Pods, func(p *v1.Pod) bool { return p.Labels["app"] != app || p.DeletionTimestamp != nil })
}

func ready(p podBuilder) podBuilder {
	p.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	return p
}

// runControllers removes terminating pods, binds claims to the volumes set aside for them, or
// brings the budget's status up to date.
func (s *server) runControllers(which int) {
	all := s.snapshot()
	switch which {
	case 0:
		for _, p := range all.Pods {
			if p.DeletionTimestamp != nil {
				s.remove(p)
			}
		}
	case 1:
		for _, pv := range all.PersistentVolumes {
			for _, c := range all.PersistentVolumeClaims {
				if pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Name == c.Name && c.Spec.VolumeName == "" {
					c = c.DeepCopy()
					c.Spec.VolumeName, c.Status.Phase = pv.Name, v1.ClaimBound
					s.put(c)
				}
			}
		}
	default:
		b, healthy := all.PodDisruptionBudgets[0].DeepCopy(), int32(len(s.running("web")))
		b.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: healthy, DesiredHealthy: desiredHealthy, DisruptionsAllowed: healthy - desiredHealthy}
		s.put(b)
	}
}

func (s *server) evict(p *v1.Pod) {
	if p.Labels["app"] == "web" {
		b := s.snapshot().PodDisruptionBudgets[0].DeepCopy()
		if len(s.running("web")) <= desiredHealthy {
			s.t.Fatalf("%s is evicted past its budget", p.Name)
		}
		b.Status.DisruptionsAllowed--
		if b.Status.DisruptionsAllowed < 0 { // the controller has not seen a replacement yet
			s.abandonPlans()
			return
		}
		b.Status.DisruptedPods = map[string]metav1.Time{p.Name: p.CreationTimestamp}
		s.put(b)
	}
	s.put(podBuilder{p.DeepCopy()}.edit(func(p *v1.Pod) { p.DeletionTimestamp = new(at(1)) }).Pod)
}

func (s *server) bind(p *v1.Pod, placement flowsched.Placement) {
	all := s.snapshot()
	for _, b := range placement.Claims {
		for _, pv := range all.PersistentVolumes {
			if ref := pv.Spec.ClaimRef; ref != nil && (ref.Name == b.Claim) != (pv.Name == b.Volume) {
				s.t.Fatalf("%s is given to %s, but %s has %s", b.Volume, b.Claim, ref.Name, pv.Name)
			} else if pv.Name == b.Volume {
				pv = pv.DeepCopy()
				pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: p.Namespace, Name: b.Claim}
				s.put(pv)
			}
		}
	}
	var used int64
	for _, other := range all.Pods {
		if other == p || other.Spec.NodeName == placement.Node {
			used += other.Spec.Containers[0].Resources.Requests.Cpu().Value()
		}
	}
	if used > nodeCPUs {
		s.t.Fatalf("%s overcommits %s", p.Name, placement.Node)
	}
	s.put(podBuilder{p.DeepCopy()}.on(placement.Node).Pod)
}

// step does the next thing in a plan, as the embedding guide says to: evict, wait, and then bind.
func (s *server) step(plan *flowsched.Plan, fails bool) {
	for _, e := range plan.Evictions {
		if p := s.pod(e.PodRef); p != nil && p.DeletionTimestamp == nil {
			if fails {
				s.abandonPlans()
			} else {
				s.evict(p)
			}
			return
		}
	}
	if len(plan.Placements) == 0 || slices.ContainsFunc(plan.Evictions, func(e flowsched.Eviction) bool { return s.pod(e.PodRef) != nil }) {
		return
	}
	placement := plan.Placements[0]
	plan.Placements = plan.Placements[1:]
	if p := s.pod(placement.PodRef); fails || p == nil || p.DeletionTimestamp != nil {
		s.scheduler.Forget(placement.PodRef)
	} else {
		s.bind(p, placement)
	}
}

func (s *server) abandonPlans() {
	for _, plan := range s.plans {
		for _, e := range plan.Evictions {
			if p := s.pod(e.PodRef); p != nil && p.DeletionTimestamp == nil {
				s.scheduler.ForgetEviction(e.PodRef)
			}
		}
		for _, p := range plan.Placements {
			s.scheduler.Forget(p.PodRef)
		}
	}
	s.plans = nil
}

// round plans, lets some events through, and assumes.
func (s *server) round(between func()) {
	plan := must(s.scheduler.Plan(s.t.Context()))
	ok(s.t, s.scheduler.Fork().Assume(plan))
	between()
	if err := s.scheduler.Assume(plan); errors.Is(err, flowsched.ErrStale) {
		return
	}
	s.plans = append(s.plans, plan)
	doomed := func(p *v1.Pod) bool {
		return slices.ContainsFunc(s.plans, func(plan *flowsched.Plan) bool {
			return slices.ContainsFunc(plan.Evictions, func(e flowsched.Eviction) bool { return e.Name == p.Name })
		})
	}
	members := s.running("member")
	if left := len(slices.DeleteFunc(slices.Clone(members), doomed)); left > 0 && left < min(gangMinimum, len(members)) {
		s.t.Fatalf("the gang is left with %d members", left)
	}
}

func TestPromisesHoldWhileEventsAreDelayed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := flowsched.Config{Preempt: true}
		s := &server{t: t, scheduler: must(flowsched.New(config)), objects: map[string]metav1.Object{}, events: map[string][]func(){}}
		s.put(fixtures{
			workers(3, nodeCPUs), localClass(), budget("web", 0), group("g", gangMinimum, 0),
			onEach(3, "worker", "web", 2, ready), onEach(3, "worker", "member", 1, in("g")),
			localVolume("disk-0", "worker-0", 1), localVolume("disk-1", "worker-0", 1), localVolume("disk-2", "worker-1", 1),
		}.objects()...)
		s.runControllers(2)
		s.deliverAll()
		deliver := func() {
			s.deliver(rapid.SampledFrom(slices.Sorted(maps.Keys(s.events))).Draw(t, "kind"), rapid.IntRange(0, 4).Draw(t, "events"))
		}
		advance := func(t *rapid.T) {
			for i := 0; i < len(s.plans); i++ { // a step may abandon them all
				s.step(s.plans[i], rapid.IntRange(0, 9).Draw(t, "fault") == 9)
			}
		}
		arrive := func(t *rapid.T) {
			s.serial++
			p := pod(fmt.Sprint("new-", s.serial), rapid.Int64Range(0, 3).Draw(t, "cpus")).priority(rapid.Int32Range(0, 3).Draw(t, "priority"))
			if rapid.Bool().Draw(t, "claim") {
				s.put(claiming(p, 1).objects()...)
				s.deliver("*v1.PersistentVolumeClaim", 4)
			} else {
				s.put(p.Pod)
			}
			s.deliver("*v1.Pod", rapid.IntRange(0, 8).Draw(t, "events"))
			s.round(deliver)
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": arrive, "arrive again": arrive, "advance": advance, "advance again": advance,
			"round":   func(*rapid.T) { s.round(deliver) },
			"deliver": func(*rapid.T) { deliver() },
			"control": func(t *rapid.T) { s.runControllers(rapid.IntRange(0, 2).Draw(t, "controller")) },
			"replace": func(*rapid.T) {
				s.serial++
				if len(s.running("web")) < 3 {
					s.put(ready(pod(fmt.Sprint("web-r", s.serial), 1).on("elsewhere")).Pod)
				}
			},
		})
		// Once everything has been heard, no assumption is left.
		s.abandonPlans()
		s.deliverAll()
		want(t, "plan", must(flowsched.Schedule(t.Context(), s.snapshot(), config)), must(s.scheduler.Plan(t.Context())))
	})
}
