package flowsched_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/testkit"
)

// stream is a scheduler whose nodes stay the same, so that what it keeps between plans lasts.
type stream struct {
	*flowsched.Scheduler
	config flowsched.Config
	kinds  []*v1.Pod // of which copies arrive
	made   int
}

func (s *stream) arrive(t *rapid.T, copies int) {
	kind := s.kinds[rapid.IntRange(0, len(s.kinds)-1).Draw(t, "kind")]
	for range copies {
		p := kind.DeepCopy()
		s.made++
		p.Name, p.UID = fmt.Sprint(p.Name, "-", s.made%7, "-", s.made), types.UID(fmt.Sprint("copy-", s.made))
		ok(t, s.Upsert(p))
	}
}

func (s *stream) somePod(t *rapid.T) *v1.Pod {
	pods := s.Snapshot().Pods
	if len(pods) == 0 {
		t.Skip("there are no pods")
	}
	return pods[rapid.IntRange(0, len(pods)-1).Draw(t, "pod")]
}

func (s *stream) plan(t *rapid.T) *flowsched.Plan {
	plan := must(s.Plan(t.Context()))
	want(t, "plan, against that of a fresh load", must(flowsched.Schedule(t.Context(), s.Snapshot(), s.config)), plan)
	return plan
}

func (s *stream) decide(t *rapid.T) {
	plan, fresh := must(s.Decide(t.Context())), must(flowsched.Schedule(t.Context(), s.Snapshot(), s.config))
	fresh.Pending = nil
	want(t, "decision, against the plan of a fresh load", fresh, plan)
	if rapid.Bool().Draw(t, "assume") {
		ok(t, s.Assume(plan))
	}
}

// round also checks the explanations against those of a plan that carries every pod along, as
// one with a Filter hook must, once the placements are made.
func (s *stream) round(t *rapid.T) {
	plan := s.plan(t)
	ok(t, s.Assume(plan))
	config := flowsched.Config{Selectors: s.config.Selectors, Hooks: flowsched.Hooks{Filter: func(*v1.Pod, *v1.Node) error { return nil }}}
	after := must(flowsched.Schedule(t.Context(), s.Snapshot(), config))
	binds := func(p flowsched.Placement) bool { return len(p.Claims)+len(p.Devices) > 0 } // a bound claim objects in other words
	if len(plan.Evictions)+len(after.Placements)+len(plan.Queues)+len(plan.Reservations) > 0 || slices.ContainsFunc(plan.Placements, binds) {
		return
	}
	for _, p := range plan.Pending {
		i := slices.IndexFunc(after.Pending, func(later flowsched.Pending) bool { return later.PodRef == p.PodRef })
		if p.Reason == flowsched.CannotFit && after.Pending[i].Reason == p.Reason {
			want(t, "explanation", after.Pending[i], p)
		}
	}
}

func TestRoundsMatchFreshLoads(t *testing.T) {
	t.Parallel()
	const ordinary = testkit.Resources | testkit.Priorities | testkit.Selectors | testkit.Taints | testkit.Lifecycle
	for name, sets := range map[string][]testkit.Features{
		"ordinary": {testkit.All, ordinary, testkit.Devices | testkit.Resources | testkit.Priorities, testkit.Volumes},
		"together": {testkit.InterPod, testkit.PodAntiAffinity | testkit.Spread | testkit.Ports | testkit.Soft | testkit.Namespaces | testkit.Nominated},
		"in turn": {
			testkit.Turns | testkit.Priorities, testkit.Ending | testkit.Priorities | testkit.Selectors | testkit.PodAntiAffinity | testkit.Spread,
			testkit.Ending | testkit.Volumes | testkit.Ports,
		},
	} {
		t.Run(name, inParallel(func(t *rapid.T) {
			snapshot, config := drawCluster(t, rapid.SampledFrom(sets).Draw(t, "features")), drawConfig(t)
			s := &stream{Scheduler: loaded(snapshot, config), config: config, kinds: append(snapshot.Pods, pod("plain", 1).Pod)}
			others := slices.DeleteFunc(objectsOf(snapshot), func(obj metav1.Object) bool {
				_, isPod := obj.(*v1.Pod)
				_, isNode := obj.(*v1.Node)
				return isPod || isNode
			})
			t.Repeat(map[string]func(*rapid.T){
				"arrive": func(t *rapid.T) { s.arrive(t, rapid.IntRange(1, 6).Draw(t, "copies")) },
				"arrive and round": func(t *rapid.T) {
					s.arrive(t, rapid.IntRange(1, 3).Draw(t, "copies"))
					s.round(t)
				},
				"leave":  func(t *rapid.T) { ok(t, s.Delete(s.somePod(t))) },
				"update": func(t *rapid.T) { ok(t, s.Upsert(s.somePod(t).DeepCopy())) },
				"object": func(t *rapid.T) {
					if len(others) == 0 {
						t.Skip("there are no other objects")
					}
					event := rapid.SampledFrom([]func(metav1.Object) error{s.Upsert, s.Delete}).Draw(t, "event")
					ok(t, event(others[rapid.IntRange(0, len(others)-1).Draw(t, "object")]))
				},
				"plan":   func(t *rapid.T) { s.plan(t) },
				"round":  s.round,
				"decide": s.decide,
				"cancel": func(t *rapid.T) {
					ctx := &countdown{Context: context.Background()}
					ctx.left.Store(rapid.Int64Range(0, 60).Draw(t, "looks"))
					cut, _ := s.Plan(ctx)
					ok(t, flowsched.VerifyWith(s.Snapshot(), cut, config.Selectors))
					whole := s.plan(t)
					want(t, "pods accounted for", len(whole.Placements)+len(whole.Pending), len(cut.Placements)+len(cut.Pending))
				},
			})
		}))
	}
}

func TestLargeAndSmallRoundsMatchFreshLoads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		s := &stream{Scheduler: loaded(snapshotOf(workers(4, 64), pod("old", 1).on("worker-0")), config), config: config, kinds: []*v1.Pod{
			pod("small", 1).Pod, pod("huge", 100).Pod, pod("alone", 1).apart("alone", host).Pod, pod("urgent", 40).priority(1).Pod,
		}}
		for range 3 {
			s.arrive(t, rapid.SampledFrom([]int{1, 30, 100, 260}).Draw(t, "copies"))
			s.round(t)
		}
	})
}

// The reservations of parked pods are kept from plan to plan, until an event could move them.
func TestKeptReservationsMatchFreshLoads(t *testing.T) {
	t.Parallel()
	const nodes = 12
	rapid.Check(t, func(t *rapid.T) {
		made := 0
		draw := func(most int64) podBuilder {
			made++
			p := pod(fmt.Sprint("p-", made), rapid.Int64Range(1, most).Draw(t, "cpu")).created(rapid.IntRange(0, 40).Draw(t, "created"))
			p.Spec.RestartPolicy = rapid.SampledFrom([]v1.RestartPolicy{v1.RestartPolicyNever, v1.RestartPolicyNever, v1.RestartPolicyAlways}).Draw(t, "ends")
			if rapid.IntRange(0, 3).Draw(t, "port") == 0 {
				p.port(80)
			}
			return p
		}
		running := func() podBuilder { return draw(3).on(fmt.Sprint("n-", rapid.IntRange(0, nodes-1).Draw(t, "node"))) }
		cluster := fixtures{pod("large", 8).created(5), pod("medium", 6).port(80).created(20), pod("shy", 5).apart("p", zone).created(10)}
		for i := range nodes {
			name := fmt.Sprint("n-", i)
			cluster = append(cluster, node(name, 8).label(zone, fmt.Sprint("z", i/2)), draw(3).on(name), draw(3).on(name), draw(2).on(name))
		}
		cluster = cluster[rapid.IntRange(0, 1).Draw(t, "first"):]
		if rapid.Bool().Draw(t, "no rules") {
			cluster = slices.DeleteFunc(cluster, func(f fixture) bool { return f.objects()[0].GetName() == "shy" })
		}
		s := &stream{Scheduler: loaded(snapshotOf(cluster), flowsched.Config{})}
		t.Repeat(map[string]func(*rapid.T){
			"start":  func(t *rapid.T) { ok(t, s.Upsert(running().Pod)) },
			"end":    func(t *rapid.T) { ok(t, s.Delete(s.somePod(t))) },
			"arrive": func(t *rapid.T) { ok(t, s.Upsert(draw(2).Pod)) },
			"": func(t *rapid.T) {
				ok(t, s.Assume(s.plan(t)))
			},
		})
		ok(t, s.Upsert(draw(2).Pod))
		checkedPlan(t, s.Snapshot(), s.config)
	})
}

func TestAWaitingPodIsTriedOnlyWhenSomethingCouldHelpIt(t *testing.T) {
	tried := map[string]bool{}
	note := func(pod *v1.Pod, _ *v1.Node) int32 {
		tried[pod.Labels["app"]] = true
		return 0
	}
	hog, rival := pod("hog", 6).on("a"), pod("rival", 1).on("a")
	s := loaded(snapshotOf(node("a", 10), hog, rival, pod("large", 7), pod("shy", 1).apart("rival", host)), flowsched.Config{Hooks: flowsched.Hooks{Cost: note}})
	round := func(event error) map[string]bool {
		ok(t, event)
		clear(tried)
		ok(t, s.Assume(must(s.Plan(t.Context()))))
		return tried
	}
	want(t, "at first", map[string]bool{"large": true, "shy": true}, round(nil))
	want(t, "after an arrival", map[string]bool{"new": true}, round(s.Upsert(pod("new", 1).Pod)))
	want(t, "after one more of a waiting kind", map[string]bool{}, round(s.Upsert(pod("large", 7).edit(func(p *v1.Pod) { p.Name = "second" }).Pod)))
	want(t, "after its rival left", map[string]bool{"shy": true}, round(s.Delete(rival.Pod)))
	want(t, "after room was freed", map[string]bool{"large": true}, round(s.Delete(hog.Pod)))
}

func TestAPodWithoutRoomIsTriedOnlyBesideThoseThatShareItsClaim(t *testing.T) {
	tried := map[string]bool{}
	note := func(pod *v1.Pod, _ *v1.Node) int32 {
		tried[pod.Labels["app"]] = true
		return 0
	}
	large, stranger, sharer := pod("large", 20), pod("stranger", 1), pod("sharer", 1)
	strangersClaim := claiming(stranger, 1).objects()[1]
	cluster := snapshotOf(node("a", 10), localClass(), localVolume("x", "a", 1), localVolume("y", "a", 1), claiming(large, 1), raw{strangersClaim})
	sharer.Spec.Volumes = large.Spec.Volumes
	s := loaded(cluster, flowsched.Config{Hooks: flowsched.Hooks{Cost: note}})
	after := func(event error) map[string]bool {
		ok(t, event)
		clear(tried)
		must(s.Plan(t.Context()))
		return tried
	}
	want(t, "at first", map[string]bool{"large": true}, after(nil))
	want(t, "beside another claim", map[string]bool{"stranger": true}, after(s.Upsert(stranger.Pod)))
	want(t, "beside its own", map[string]bool{"large": true, "stranger": true, "sharer": true}, after(s.Upsert(sharer.Pod)))
}

func TestChangingAPlanLeavesTheNextAlone(t *testing.T) {
	for _, waiting := range []int{3, 1000} {
		s := loaded(snapshotOf(node("a", 2), replicas(waiting, "large", 7), pod("small", 1)), flowsched.Config{})
		fresh := must(flowsched.Schedule(t.Context(), s.Snapshot(), flowsched.Config{}))
		for _, change := range []func(*flowsched.Plan){
			func(p *flowsched.Plan) { clear(p.Placements) },
			func(p *flowsched.Plan) { slices.Reverse(p.Pending) },
			func(p *flowsched.Plan) { p.Pending = slices.Delete(p.Pending, 1, 2) },
			func(p *flowsched.Plan) { p.Pending = append(p.Pending, flowsched.Pending{}) },
		} {
			change(must(s.Plan(t.Context())))
			want(t, "plan", fresh, must(s.Plan(t.Context())))
		}
	}
}
