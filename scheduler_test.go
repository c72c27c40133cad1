package flowsched_test

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/testkit"
)

func loaded(snapshot *flowsched.Snapshot, config flowsched.Config) *flowsched.Scheduler {
	s := must(flowsched.New(config))
	return must(s, s.Load(snapshot))
}

func ok(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func identity(obj metav1.Object) string {
	if g, isGroup := obj.(*gang.Group); isGroup {
		return fmt.Sprint(g.Key(), g.FromJob())
	}
	if q, isQueue := obj.(*gang.Queue); isQueue {
		return fmt.Sprint(q.Source, q.Key())
	}
	namespace := obj.GetNamespace()
	if namespace == "" {
		namespace = "default"
	}
	return fmt.Sprintf("%T %s/%s", obj, namespace, obj.GetName())
}

// mirror is a scheduler beside a plain record of what it was told.
type mirror struct {
	*flowsched.Scheduler
	objects map[string]metav1.Object
	assumed map[string]string // nodes by identity
}

func (m mirror) fork() mirror { return mirror{m.Fork(), maps.Clone(m.objects), maps.Clone(m.assumed)} }

func (m mirror) upsert(t failer, obj metav1.Object) {
	id := identity(obj)
	if p, isPod := obj.(*v1.Pod); isPod && m.assumed[id] != "" {
		if p.UID != m.objects[id].GetUID() || p.Spec.NodeName != "" || p.Status.Phase == v1.PodSucceeded || p.Status.Phase == v1.PodFailed {
			delete(m.assumed, id)
		}
	}
	m.objects[id] = obj
	ok(t, m.Upsert(obj))
}

func (m mirror) snapshot() *flowsched.Snapshot {
	var objects []metav1.Object
	for id, obj := range m.objects {
		if node := m.assumed[id]; node != "" {
			obj = podBuilder{obj.(*v1.Pod).DeepCopy()}.edit(func(p *v1.Pod) { p.Spec.NodeName = node }).Pod
		}
		objects = append(objects, obj)
	}
	return must(flowsched.NewSnapshot(objects...))
}

// disrupting returns the budget with the victims among its disrupted pods.
func disrupting(b *policyv1.PodDisruptionBudget, evictions []flowsched.Eviction) *policyv1.PodDisruptionBudget {
	b = b.DeepCopy()
	b.Status.DisruptedPods = map[string]metav1.Time{}
	for _, e := range evictions {
		b.Status.DisruptedPods[e.Name] = metav1.Time{}
	}
	return b
}

func podIdentity(ref flowsched.PodRef) string { return "*v1.Pod " + ref.String() }

func TestEventsMatchAFreshLoad(t *testing.T) {
	// An assumed plan also binds claims, which the record cannot show.
	const features = testkit.All&^testkit.UnboundVolumes&^testkit.Devices | testkit.Turns
	rapid.Check(t, func(t *rapid.T) {
		// The two clusters reuse names, so objects are also replaced by unlike ones.
		pool := slices.Concat(objectsOf(drawCluster(t, features)), objectsOf(drawCluster(t, features)))
		config := drawConfig(t)
		m := mirror{must(flowsched.New(config)), map[string]metav1.Object{}, map[string]string{}}
		others := []mirror{}
		draw := func(t *rapid.T) metav1.Object { return pool[rapid.IntRange(0, len(pool)-1).Draw(t, "object")] }
		check := func(m mirror) {
			want(t, "plan", must(flowsched.Schedule(t.Context(), m.snapshot(), config)), must(m.Plan(t.Context())))
		}
		for _, obj := range pool[:rapid.IntRange(0, len(pool)).Draw(t, "start")] {
			m.upsert(t, obj)
		}
		t.Repeat(map[string]func(*rapid.T){
			"upsert": func(t *rapid.T) { m.upsert(t, draw(t)) },
			"delete": func(t *rapid.T) {
				obj := draw(t)
				if known := m.objects[identity(obj)]; known != nil {
					obj = known
				}
				ok(t, m.Delete(obj))
				delete(m.objects, identity(obj))
				delete(m.assumed, identity(obj))
			},
			"assume": func(t *rapid.T) {
				plan := must(m.Plan(t.Context()))
				ok(t, m.Assume(plan))
				if len(plan.Evictions) > 0 { // which ends the charges to them
					for _, b := range m.snapshot().PodDisruptionBudgets {
						m.upsert(t, disrupting(b, plan.Evictions))
					}
				}
				for _, e := range plan.Evictions {
					ok(t, m.Delete(m.objects[podIdentity(e.PodRef)]))
					delete(m.objects, podIdentity(e.PodRef))
					delete(m.assumed, podIdentity(e.PodRef))
				}
				for _, p := range plan.Placements {
					m.assumed[podIdentity(p.PodRef)] = p.Node
				}
			},
			"confirm or forget": func(t *rapid.T) {
				if len(m.assumed) == 0 {
					t.Skip()
				}
				id := rapid.SampledFrom(slices.Sorted(maps.Keys(m.assumed))).Draw(t, "pod")
				if p := m.objects[id].(*v1.Pod); rapid.Bool().Draw(t, "bound") {
					m.upsert(t, podBuilder{p.DeepCopy()}.on(m.assumed[id]).Pod)
				} else {
					m.Forget(flowsched.PodRef{Namespace: p.Namespace, Name: p.Name, UID: p.UID})
					delete(m.assumed, id)
				}
			},
			"fork": func(t *rapid.T) {
				others = append(others, m.fork())
				if rapid.Bool().Draw(t, "switch") {
					m, others[len(others)-1] = others[len(others)-1], m
				}
			},
			"check": func(*rapid.T) { check(m) },
		})
		for _, each := range append(others, m) {
			check(each)
		}
	})
}

func TestAFreshPlanIsNeverStale(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot := drawCluster(t, testkit.All|testkit.Turns)
		late := snapshot.Pods[len(snapshot.Pods)/2:]
		snapshot.Pods = snapshot.Pods[:len(snapshot.Pods)/2]
		s := loaded(snapshot, drawConfig(t))
		for pods := range slices.Chunk(late, 4) {
			for _, p := range pods {
				ok(t, s.Upsert(p))
			}
			plan := must(s.Plan(t.Context()))
			ok(t, flowsched.CheckPromises(s.Snapshot(), plan))
			s = s.Fork() // which has to check the plan, as it did not make it
			ok(t, s.Assume(plan))
		}
	})
}

// Run with -race, this also shows that plans and forks share nothing that events write.
func TestEventsDuringPlansAndForks(t *testing.T) {
	snapshot := scenario("mixed", 0.02)
	s := loaded(snapshot, flowsched.Config{Preempt: true})
	expected := must(s.Plan(t.Context()))
	churn := func(s *flowsched.Scheduler, objects []metav1.Object) {
		for _, obj := range objects {
			if err := errors.Join(s.Delete(obj), s.Upsert(obj)); err != nil {
				t.Error(err)
			}
		}
	}
	var busy sync.WaitGroup
	busy.Go(func() { churn(s, objectsOf(snapshot)) })
	for range 3 {
		busy.Go(func() {
			fork := s.Fork()
			churn(fork, objectsOf(snapshot))
			for _, each := range []*flowsched.Scheduler{s, fork} {
				if _, err := each.Plan(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	busy.Wait()
	want(t, "plan once the events are over", expected, must(s.Plan(t.Context())))
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryReturnsAfterAMillionPods(t *testing.T) {
	const batch = 1000
	total := 1_000_000
	if testing.Short() {
		total = 50_000
	}
	s := loaded(snapshotOf(workers(50, 1<<20), pod("resident", 1).on("worker-0")), flowsched.Config{})
	before := heapInUse()
	pods := make([]*v1.Pod, batch)
	for round := range total / batch {
		// Each round has its own namespace, labels, rules, gang, port, request and unknown node.
		app := fmt.Sprint("app", round)
		template := pod(app, int64(round)).apart(app, host).port(int32(1+round)).gang(app).label(app, "")
		template.Namespace = app
		for i := range pods {
			pods[i] = new(*template.Pod)
			pods[i].Name = fmt.Sprint(i)
			if i > 10 {
				pods[i].Spec.NodeName = fmt.Sprint("worker-", i%(51+round))
			}
			ok(t, s.Upsert(pods[i]))
		}
		ok(t, s.Upsert(group(app, 1, 0).edit(func(g *gang.Group) { g.Namespace = app }).Group))
		ok(t, s.Assume(must(s.Plan(t.Context()))))
		ok(t, s.Delete(group(app, 1, 0).edit(func(g *gang.Group) { g.Namespace = app }).Group))
		for _, p := range pods {
			ok(t, s.Delete(p))
		}
	}
	clear(pods)
	if grown := heapInUse() - before; grown > 512<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(s)
}
