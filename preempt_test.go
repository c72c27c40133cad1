package flowsched_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
)

func urgent(p podBuilder) podBuilder { return p.priority(100) }

// onEach puts a running pod of an app on each of the first n nodes with that prefix.
func onEach(n int, prefix, app string, cpus int64, edits ...func(podBuilder) podBuilder) fixtures {
	return replicas(n, app, cpus, append(edits, func(p podBuilder) podBuilder { return p.on(prefix + p.Name[len(app):]) })...)
}

func budget(app string, allowed int32) fixture {
	return raw{&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: appSelector(app)},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}}
}

func TestAPodThatHoldsAnUrgentPodsClaimElsewhereIsNotReprieved(t *testing.T) {
	// The first pod evicts the holder, whose room the second's victim then frees as well.
	holder, heir := pod("holder", 1).on("a"), pod("heir", 1).priority(50).selects(host, "b")
	withClaim := attaching(holder, "z")
	withClaim.objects()[1].(*v1.PersistentVolumeClaim).Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOncePod}
	heir.Spec.Volumes = holder.Spec.Volumes
	cluster := fixtures{
		node("a", 4).label(zone, "z"), node("b", 1).label(zone, "z"), withClaim, pod("large", 3).priority(5).on("a"),
		pod("first", 1).priority(100).selects(host, "a"), pod("second", 2).priority(90).selects(host, "a"), heir,
	}
	plan := planInAnyOrder(t, flowsched.Config{Preempt: true}, cluster)
	want(t, "placed", counts{"first": 1, "second": 1, "heir": 1}, byApp(plan))
	want(t, "evictions", 2, len(plan.Evictions))
}

func TestANominatedPodWaitsForTheVictimsOnItsOwnNode(t *testing.T) {
	leaving := onEach(3, "worker", "low", 2, func(p podBuilder) podBuilder { return p.edit(func(p *v1.Pod) { p.DeletionTimestamp = new(at(0)) }) })
	nominee := urgent(pod("new", 2)).edit(func(p *v1.Pod) { p.Status.NominatedNodeName = "worker-2" })
	want(t, "node", "worker-2", planInAnyOrder(t, flowsched.Config{Preempt: true}, workers(3, 2), leaving, nominee).Placements[0].Node)
}

func TestNoPodWaitsThatTheBudgetsLeaveRoomFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, apps := rapid.Int64Range(1, 4), []string{"a", "b", "c", "unguarded"}
		left, free, residents := counts{"unguarded": 100}, map[string]int64{}, map[string][]podBuilder{}
		var cluster fixtures
		for _, app := range apps[:3] {
			left[app] = rapid.IntRange(0, 3).Draw(t, "allowed")
			cluster = append(cluster, budget(app, int32(left[app])))
		}
		cpus := func(p podBuilder) int64 { return p.Spec.Containers[0].Resources.Requests.Cpu().Value() }
		for _, name := range []string{"x", "y", "z"} {
			for i := range rapid.IntRange(1, 5).Draw(t, "residents") {
				p := pod(fmt.Sprint(rapid.SampledFrom(apps).Draw(t, "app"), "-", name, i), size.Draw(t, "size")).on(name)
				cluster, residents[name], free[name] = append(cluster, p), append(residents[name], p), free[name]+cpus(p)
			}
			cluster, free[name] = append(cluster, node(name, free[name])), 0
		}
		pending := map[string]int64{}
		cluster = append(cluster, times(6, "new", func(name string) podBuilder {
			pending[name] = size.Draw(t, "size") + size.Draw(t, "size")
			return pod(name, pending[name]).priority(rapid.Int32Range(1, 3).Draw(t, "priority"))
		}))

		plan := checkedPlan(t, snapshotOf(cluster), flowsched.Config{Preempt: true})
		for _, e := range plan.Evictions {
			i := slices.IndexFunc(residents[e.Node], func(p podBuilder) bool { return p.Name == e.Name })
			free[e.Node] += cpus(residents[e.Node][i])
			left[appOf(e.Name)]--
			residents[e.Node] = slices.Delete(residents[e.Node], i, i+1)
		}
		for _, p := range plan.Placements {
			free[p.Node] -= pending[p.Name]
		}
		for name, pods := range residents {
			slices.SortFunc(pods, func(a, b podBuilder) int { return int(cpus(b) - cpus(a)) })
			most, drawn := free[name], counts{}
			for _, p := range pods {
				if drawn[appOf(p.Name)]++; drawn[appOf(p.Name)] <= left[appOf(p.Name)] {
					most += cpus(p)
				}
			}
			for _, p := range plan.Pending {
				if pending[p.Name] <= most {
					t.Fatalf("%s waits for %d CPUs, and %s could free %d", p.Name, pending[p.Name], name, most)
				}
			}
		}
	})
}

func TestAGangStartsBehindManyThatABudgetHoldsBack(t *testing.T) {
	t.Parallel()
	const nodes, hopeless = 600, 80
	cluster := fixtures{workers(nodes, 1), onEach(nodes, "worker", "low", 1), budget("low", 3)}
	for i := range hopeless {
		g := fmt.Sprint("large", i)
		cluster = append(cluster, group(g, 4+i, i), replicas(4+i, g, 1, urgent, in(g)))
	}
	cluster = append(cluster, group("small", 3, hopeless), replicas(3, "small", 1, urgent, in("small")))
	want(t, "placed", counts{"small": 3}, byApp(checkedPlan(t, snapshotOf(cluster), flowsched.Config{Preempt: true})))
}

func TestPreemption(t *testing.T) {
	never := func(p *v1.Pod) { p.Spec.PreemptionPolicy = new(v1.PreemptNever) }
	for _, c := range []struct {
		name            string
		cluster         fixtures
		placed, evicted counts
	}{
		{"free room comes first",
			fixtures{workers(2, 1), pod("low", 1).on("worker-0"), urgent(pod("new", 1))}, counts{"new": 1}, counts{}},
		{"the lowest priority goes",
			fixtures{workers(2, 1), pod("mid", 1).priority(5).on("worker-0"), pod("low", 1).on("worker-1"), urgent(pod("new", 1))},
			counts{"new": 1}, counts{"low": 1}},
		{"one large pod goes rather than several small ones",
			fixtures{node("a", 6), replicas(3, "small", 1, runningOn("a")), pod("large", 3).on("a"), urgent(pod("new", 3))},
			counts{"new": 1}, counts{"large": 1}},
		{"the room of one victim serves several pods",
			fixtures{workers(2, 4), onEach(2, "worker", "low", 4), replicas(3, "new", 1, urgent)}, counts{"new": 3}, counts{"low": 1}},
		{"equal priority is safe", fixtures{node("a", 1), pod("old", 1).on("a"), pod("new", 1)}, counts{}, counts{}},
		{"preemptionPolicy Never", fixtures{node("a", 1), pod("low", 1).on("a"), urgent(pod("new", 1)).edit(never)}, counts{}, counts{}},
		{"a budget counts across the plan",
			fixtures{workers(4, 1), onEach(4, "worker", "low", 1), budget("low", 2), replicas(2, "new", 1, urgent), pod("newer", 1).priority(50)},
			counts{"new": 2}, counts{"low": 2}},
		{"an unprotected pod goes instead",
			fixtures{node("a", 2), pod("low", 1).on("a"), pod("mid", 1).priority(5).on("a"), budget("low", 0), urgent(pod("new", 1))},
			counts{"new": 1}, counts{"mid": 1}},
		{"nothing goes for a gang that still cannot start",
			fixtures{workers(3, 1), onEach(3, "worker", "low", 1), group("g", 4, 0), replicas(4, "new", 1, urgent, in("g"))}, counts{}, counts{}},
		{"a budget that such a gang has spent in vain is there for the next pod",
			fixtures{workers(3, 1), onEach(3, "worker", "low", 1), budget("low", 1), group("g", 2, 0), replicas(2, "new", 1, urgent, in("g")),
				pod("newer", 1).priority(50).selects(host, "worker-2"), node("a", 1), pod("free", 1).on("a"), pod("first", 1).priority(1e6).selects(host, "a")},
			counts{"first": 1, "newer": 1}, counts{"free": 1, "low": 1}},
		{"a gang takes free room and evicts for the rest",
			fixtures{workers(5, 1), onEach(3, "worker", "low", 1), group("g", 4, 0), replicas(4, "new", 1, urgent, in("g")), pod("meek", 1)},
			counts{"new": 4}, counts{"low": 2}},
		{"in the rack where that costs least",
			fixtures{zoned(rack, 2, 1, "a", "b"), onEach(2, "a", "many", 1), onEach(1, "b", "few", 1), group("g", 2, 0).edit(requireRack), replicas(2, "new", 1, urgent, in("g"))},
			counts{"new": 2}, counts{"few": 1}},
		{"a running gang gives up a spare member",
			fixtures{workers(3, 1), group("g", 2, 0), onEach(3, "worker", "low", 1, in("g")), urgent(pod("new", 1))}, counts{"new": 1}, counts{"low": 1}},
		{"or else goes whole",
			fixtures{workers(3, 1), group("g", 3, 0), onEach(3, "worker", "low", 1, in("g")), urgent(pod("new", 1))}, counts{"new": 1}, counts{"low": 3}},
		{"so a single pod is the cheaper victim",
			fixtures{workers(3, 1), group("g", 2, 0), onEach(2, "worker", "member", 1, in("g")), pod("single", 1).on("worker-2"), urgent(pod("new", 1))},
			counts{"new": 1}, counts{"single": 1}},
		{"a gang in two racks is not left to grow in the one it was evicted from",
			fixtures{node("a", 3).label(rack, "a"), node("b", 2).label(rack, "b"), group("g", 1, 0).edit(requireRack), pod("low-0", 2).gang("g").on("a"), pod("low-1", 2).gang("g").on("b"),
				pod("spare", 1).gang("g"), urgent(pod("new", 2)).selects(rack, "a")},
			counts{"new": 1}, counts{"low": 1}},
		{"the last pod that a placed one has joined stays",
			fixtures{zoned(rack, 2, 1, "a"), onEach(2, "a", "low", 1), replicas(2, "new", 1, urgent, func(p podBuilder) podBuilder { return p.near("low", rack) })},
			counts{"new": 1}, counts{"low": 1}},
		{"another pod on its node goes in its stead",
			fixtures{node("a", 3), pod("cache", 1).on("a"), pod("mid", 1).priority(5).on("a"), pod("reader", 1).priority(200).near("cache", host), urgent(pod("new", 1))},
			counts{"reader": 1, "new": 1}, counts{"mid": 1}},
		{"a pod that only a failed gang had joined may go",
			fixtures{node("a", 3), pod("cache", 1).on("a"), group("g", 2, 0), urgent(pod("reader", 2)).near("cache", host).gang("g"), urgent(pod("worker", 1)).gang("g"),
				pod("newer", 3).priority(50), node("b", 1), pod("low", 1).on("b"), pod("first", 1).priority(1e6).selects(host, "b")},
			counts{"first": 1, "newer": 1}, counts{"cache": 1, "low": 1}},
		{"a pod on every node repels the urgent one",
			fixtures{workers(5, 64), onEach(5, "worker", "low", 1, func(p podBuilder) podBuilder { return p.apart("new", host) }), urgent(pod("new", 1))},
			counts{"new": 1}, counts{"low": 1}},
		{"a pod elsewhere in the zone does",
			fixtures{zoned(zone, 2, 8, "a"), pod("low", 1).on("a-0"), urgent(pod("new", 1)).apart("low", zone).selects(host, "a-1")},
			counts{"new": 1}, counts{"low": 1}},
		{"a host port is taken",
			fixtures{node("a", 8), pod("low", 1).port(80).on("a"), pod("idle", 1).on("a"), urgent(pod("new", 1)).port(80)}, counts{"new": 1}, counts{"low": 1}},
		{"a needed partner stays",
			fixtures{node("a", 3), pod("cache", 1).on("a"), replicas(2, "low", 1, runningOn("a")), urgent(pod("new", 2)).near("cache", host)},
			counts{"new": 1}, counts{"low": 2}},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			want(t, "evictions without Preempt", 0, len(planInAnyOrder(t, config, c.cluster).Evictions))
			config.Preempt = true
			plan, evicted := planInAnyOrder(t, config, c.cluster), counts{}
			for _, e := range plan.Evictions {
				evicted[appOf(e.Name)]++
				if !slices.ContainsFunc(plan.Placements, func(p flowsched.Placement) bool { return p.PodRef == e.For }) {
					t.Errorf("%v is evicted for %v, which is not placed", e.PodRef, e.For)
				}
			}
			want(t, "placed", c.placed, byApp(plan))
			want(t, "evicted", c.evicted, evicted)
		})
	}
}
