package flowsched_test

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

func in(name string) func(podBuilder) podBuilder {
	return func(p podBuilder) podBuilder { return p.gang(name) }
}

func later(p podBuilder) podBuilder { return p.created(50) }

func requireRack(g *gang.Group) { g.Required = []string{rack} }
func preferRack(g *gang.Group)  { g.Preferred = []string{rack} }

// percentGang is a Job of so many one-CPU pods, of which a percentage must run.
func percentGang(percent string, size int32) fixtures {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job", UID: "job"}, Spec: batchv1.JobSpec{Parallelism: &size}}
	return fixtures{raw{job}, replicas(int(size), "job", 1, func(p podBuilder) podBuilder {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		return p.annotate("firmament-gang-scheduling", percent)
	})}
}

func TestGangAdmission(t *testing.T) {
	task := func(name string) func(podBuilder) podBuilder {
		return func(p podBuilder) podBuilder { return p.gang("g").label(gang.VolcanoTaskKey, name) }
	}
	for _, c := range []struct {
		name    string
		cluster fixtures
		placed  counts
		reason  flowsched.Reason // of the first pending pod
	}{
		{"the older of two gangs gets the whole cluster",
			fixtures{workers(100, 1), group("old", 100, 1), group("new", 100, 2), replicas(100, "old", 1, in("old"), later), replicas(100, "new", 1, in("new"))},
			counts{"old": 100}, flowsched.GangDoesNotFit},
		{"a gang that cannot start leaves its room to others",
			fixtures{workers(9, 1), group("g", 10, 0), replicas(10, "member", 1, in("g")), replicas(9, "single", 1, later)},
			counts{"single": 9}, flowsched.GangDoesNotFit},
		{"older single pods come before a gang",
			fixtures{workers(4, 1), group("g", 3, 50), replicas(3, "member", 1, in("g"), later), replicas(2, "single", 1)},
			counts{"single": 2}, flowsched.GangDoesNotFit},
		{"but do not strand it",
			fixtures{zoned(zone, 2, 1, "a", "b"), group("g", 2, 50), replicas(2, "member", 1, in("g"), later, func(p podBuilder) podBuilder { return p.selects(zone, "a") }), replicas(2, "single", 1)},
			counts{"single": 2, "member": 2}, ""},
		{"mixed shapes are placed jointly",
			fixtures{node("six", 6), node("three", 3), group("g", 5, 0), pod("leader", 1).gang("g"), replicas(4, "worker", 2, in("g"), later)},
			counts{"leader": 1, "worker": 4}, ""},
		{"also where no greedy order works",
			fixtures{workers(2, 10), group("g", 6, 0), replicas(2, "four", 4, in("g")), replicas(4, "three", 3, in("g"))},
			counts{"four": 2, "three": 4}, ""},
		{"75% of 4", fixtures{node("a", 3), percentGang("75", 4)}, counts{"job": 3}, flowsched.NoRoom},
		{"80% of 5", fixtures{node("a", 3), percentGang("80", 5)}, counts{}, flowsched.GangDoesNotFit},
		{"a malformed minimum", fixtures{node("a", 9), percentGang("80%", 5)}, counts{}, flowsched.Invalid},
		{"running members count",
			fixtures{node("a", 4), group("g", 4, 0), replicas(3, "running", 1, in("g"), runningOn("a")), pod("fourth", 1).gang("g")},
			counts{"fourth": 1}, ""},
		{"a half-bound gang is completed first",
			fixtures{node("a", 3), group("old", 2, 0), group("half", 3, 9), replicas(2, "old", 1, in("old")), pod("bound", 1).gang("half").on("a"), replicas(2, "half", 1, in("half"), later)},
			counts{"half": 2}, flowsched.GangDoesNotFit},
		{"spare members compete as single pods",
			fixtures{node("a", 4), group("g", 2, 0), replicas(2, "first", 1, in("g")), replicas(2, "spare", 1, in("g"), later), pod("single", 1).created(9)},
			counts{"first": 2, "single": 1, "spare": 1}, flowsched.NoRoom},
		{"each task reaches its minimum",
			fixtures{node("a", 3), group("g", 3, 0).edit(func(g *gang.Group) { g.TaskMinimums = map[string]int{"ps": 1, "worker": 2} }),
				replicas(4, "worker", 1, task("worker")), replicas(1, "ps", 1, task("ps"), later)},
			counts{"ps": 1, "worker": 2}, flowsched.NoRoom},
		{"the group is missing", fixtures{node("a", 4), pod("member", 1).gang("g")}, counts{}, flowsched.WaitingForGang},
		{"a member is malformed",
			fixtures{node("a", 4), group("g", 2, 0), pod("a", 1).gang("g"), pod("b", -1).gang("g")}, counts{}, flowsched.WaitingForGang},
		{"minResources are not free",
			fixtures{node("a", 4), pod("member", 1).gang("g"), group("g", 1, 0).edit(func(g *gang.Group) { g.MinResources = v1.ResourceList{v1.ResourceCPU: resource.MustParse("5")} })},
			counts{}, flowsched.GangDoesNotFit},
		{"a gang waits for a partner that is later in the queue",
			fixtures{workers(2, 4), group("g", 2, 0), replicas(2, "member", 1, in("g"), func(p podBuilder) podBuilder { return p.near("cache", host) }), pod("cache", 1).created(9)},
			counts{"member": 2, "cache": 1}, ""},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			plan := planInAnyOrder(t, config, c.cluster)
			want(t, "placed", c.placed, byApp(plan))
			if c.reason != "" {
				want(t, "reason", c.reason, plan.Pending[0].Reason)
			}
		})
	}
}

func TestGangTopology(t *testing.T) {
	racks := fixtures{zoned(rack, 8, 1, "large"), zoned(rack, 4, 1, "medium"), zoned(rack, 2, 1, "small")}
	for _, c := range []struct {
		name   string
		gang   fixtures
		places counts
	}{
		{"the tightest rack that fits", fixtures{group("g", 3, 0).edit(requireRack), replicas(3, "m", 1, in("g"))}, counts{"m@medium": 3}},
		{"counting spare members", fixtures{group("g", 2, 0).edit(requireRack), replicas(5, "m", 1, in("g"))}, counts{"m@large": 5}},
		{"which never leave it", fixtures{group("g", 2, 0).edit(requireRack), replicas(9, "m", 1, in("g"))}, counts{"m@large": 8}},
		{"no rack is large enough", fixtures{group("g", 9, 0).edit(requireRack), replicas(9, "m", 1, in("g"))}, counts{}},
		{"running members have chosen", fixtures{group("g", 2, 0).edit(requireRack), pod("old", 1).gang("g").on("large-0"), pod("m", 1).gang("g")}, counts{"m@large": 1}},
		{"every role has a say",
			fixtures{group("g", 2, 0).edit(requireRack), pod("m", 1).gang("g"), pod("picky", 1).gang("g").selects(rack, "large").created(5)},
			counts{"m@large": 1, "picky@large": 1}},
		{"a preference that can be met", fixtures{group("g", 4, 0).edit(preferRack), replicas(4, "m", 1, in("g"))}, counts{"m@medium": 4}},
		{"one that cannot takes few racks", fixtures{group("g", 12, 0).edit(preferRack), replicas(12, "m", 1, in("g"))}, counts{"m@large": 8, "m@medium": 4}},
		{"Kueue's required topology", replicas(3, "m", 1, kueueGroup(3), kueue("podset-required-topology", rack)), counts{"m@medium": 3}},
		{"Kueue's preferred topology", replicas(5, "m", 1, kueueGroup(5), kueue("podset-preferred-topology", rack)), counts{"m@large": 5}},
		{"pod affinity to itself", fixtures{group("g", 3, 0), replicas(3, "m", 1, in("g"), func(p podBuilder) podBuilder { return p.near("m", rack) })}, counts{"m@medium": 3}},
		{"preferred pod affinity to itself", fixtures{group("g", 3, 0), replicas(3, "m", 1, in("g"), func(p podBuilder) podBuilder { return p.likes(1, "m", rack) })}, counts{"m@medium": 3}},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			want(t, "places", c.places, byPlace(planInAnyOrder(t, config, racks, c.gang)))
		})
	}
}

func TestShortfallIsTheAmountLacking(t *testing.T) {
	for phrase, cluster := range map[string]fixtures{
		"short of 1 cpu":  {node("a", 7), group("g", 2, 0), replicas(2, "m", 4, in("g"))},
		"short of 3 cpu":  {node("a", 3), node("b", 2), node("c", 1), group("g", 2, 0), replicas(2, "m", 4, in("g"))},
		"short of 5 cpu":  {node("a", 7), group("g", 3, 0), replicas(3, "m", 4, in("g"))},
		"short of 10 cpu": {node("a", 0), group("g", 3, 0), replicas(2, "m", 4, in("g")), pod("launcher", 2).gang("g")},
	} {
		if message := planInAnyOrder(t, flowsched.Config{}, cluster).Pending[0].Message; !strings.Contains(message, phrase) {
			t.Errorf("message %q lacks %q", message, phrase)
		}
	}
}

func TestGangIsExplainedOnEveryMember(t *testing.T) {
	gpus := func(domain string, n int) fixtures {
		return times(n, domain, func(name string) nodeBuilder { return node(name, 96).has(gpu, 8).label(rack, domain) })
	}
	plan := planInAnyOrder(t, flowsched.Config{}, gpus("one", 5), gpus("two", 3), group("train", 8, 0).edit(requireRack),
		pod("launcher", 1).gang("train"), replicas(7, "worker", 8, in("train"), func(p podBuilder) podBuilder { return p.asks(gpu, 8) }))
	want(t, "pending", 8, len(plan.Pending))
	for _, p := range plan.Pending {
		if phrase := "6 of the 8 required fit; short of 16 GPUs in the best rack"; !strings.Contains(p.Message, phrase) {
			t.Errorf("%v: message %q lacks %q", p.PodRef, p.Message, phrase)
		}
	}
	want(t, "gangs", []flowsched.GangResult{{Namespace: "default", Name: "train", Minimum: 8, Pending: 8, Message: plan.Pending[0].Message}}, plan.Gangs)
}

// A gang that is like one which has just been refused is not tried. An idle toleration makes each unlike the others.
func TestGangsFareTheSameWhetherOrNotTheyAreAlike(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		cluster := fixtures{zoned(rack, 2, 4, "a", "b"), onEach(2, "a", "old", 2)}
		rules := []func(podBuilder) podBuilder{
			func(p podBuilder) podBuilder { return p },
			func(p podBuilder) podBuilder { return p.port(80) },
			func(p podBuilder) podBuilder { return p.apart("old", rack) },
			func(p podBuilder) podBuilder { return p.near("old", host) },
			func(p podBuilder) podBuilder { return p.apart(p.Labels["app"], host) },
			func(p podBuilder) podBuilder { return p.label("app", "all").spreads(rack, v1.DoNotSchedule) },
			func(p podBuilder) podBuilder { return p.selects(rack, "b") },
			urgent,
		}
		ties := []func(*gang.Group){func(*gang.Group) {}, requireRack, preferRack}
		traits, choices := make([]int, 5), []int{4, 2, 3, len(rules), len(ties)}
		for i := range 8 { // each differs from the last in one trait at most
			trait := rapid.IntRange(0, len(traits)-1).Draw(t, "trait")
			traits[trait] = rapid.IntRange(0, choices[trait]-1).Draw(t, "value")
			name, members := fmt.Sprint("g", i), 2+traits[0]
			cluster = append(cluster, group(name, members-traits[1], i).edit(ties[traits[4]]), replicas(members, name, int64(3-traits[2]), in(name), rules[traits[3]]))
		}
		snapshot, config := snapshotOf(cluster), drawConfig(t)
		outcomes := func() (started []bool) {
			for _, g := range checkedPlan(t, snapshot, config).Gangs {
				want(t, "message "+g.Message+" names its gang", g.Placed == 0, strings.Contains(g.Message, "/"+g.Name))
				started = append(started, g.Placed > 0)
			}
			return started
		}
		alike := outcomes()
		for _, p := range snapshot.Pods {
			p.Spec.Tolerations = []v1.Toleration{{Key: appOf(p.Name), Operator: v1.TolerationOpExists}}
		}
		want(t, "started", outcomes(), alike)
	})
}
