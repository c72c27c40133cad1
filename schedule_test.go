package flowsched_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched"
)

func workers(n int, cpus int64) fixtures {
	return times(n, "worker", func(name string) nodeBuilder { return node(name, cpus) })
}

// zoned makes n nodes in each zone, named after it.
func zoned(key string, n int, cpus int64, domains ...string) (list fixtures) {
	for _, domain := range domains {
		list = append(list, times(n, domain, func(name string) nodeBuilder { return node(name, cpus).label(key, domain) }))
	}
	return list
}

func replicas(n int, app string, cpus int64, edits ...func(podBuilder) podBuilder) fixtures {
	return times(n, app, func(name string) podBuilder {
		p := pod(name, cpus)
		for _, edit := range edits {
			p = edit(p)
		}
		return p
	})
}

func runningOn(node string) func(podBuilder) podBuilder {
	return func(p podBuilder) podBuilder { return p.on(node) }
}

func spreadBy(key string, when v1.UnsatisfiableConstraintAction) func(podBuilder) podBuilder {
	return func(p podBuilder) podBuilder { return p.spreads(key, when) }
}

func withInit(containers ...v1.Container) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Spec.InitContainers = containers }
}

func initContainer(name, cpu string, sidecar bool) v1.Container {
	c := v1.Container{Name: name, Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu)}}}
	if sidecar {
		c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	}
	return c
}

func TestWhoIsPlaced(t *testing.T) {
	sidecar, setup := initContainer("sidecar", "2", true), initContainer("setup", "5", false)
	tainted := node("control", 8).taint("control-plane", v1.TaintEffectNoSchedule)
	honour := func(p podBuilder) podBuilder {
		p.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor)
		return p
	}
	nominated := func(node string) func(*v1.Pod) {
		return func(p *v1.Pod) { p.Status.NominatedNodeName = node }
	}
	for _, c := range []struct {
		name    string
		cluster fixtures
		placed  counts
		message string // part of the first pending pod's
	}{
		{"the small pod leaves the large node to the large pod",
			fixtures{node("a", 53), node("b", 31), pod("small", 30), pod("tall", 50).created(1)},
			counts{"small": 1, "tall": 1}, ""},
		{"pod slots run out",
			fixtures{workers(2, 4), replicas(10, "left", 0, runningOn("worker-0")), replicas(10, "right", 0, runningOn("worker-1")), replicas(300, "tiny", 0)},
			counts{"tiny": 200}, "0/2 nodes are available: 2 Too many pods."},
		{"a tainted node is an empty domain",
			fixtures{workers(3, 8), tainted, replicas(7, "web", 1, spreadBy(host, v1.DoNotSchedule))},
			counts{"web": 3}, "1 node(s) had untolerated taint {control-plane: }, 3 node(s) didn't match pod topology spread constraints."},
		{"unless taints are honoured",
			fixtures{workers(3, 8), tainted, replicas(7, "web", 1, spreadBy(host, v1.DoNotSchedule), honour)},
			counts{"web": 7}, ""},
		{"a sidecar counts beside a later init container",
			fixtures{node("a", 6), pod("app", 1).edit(withInit(sidecar, setup))}, counts{}, "Insufficient cpu"},
		{"and then seven CPUs are enough",
			fixtures{node("a", 7), pod("app", 1).edit(withInit(sidecar, setup))}, counts{"app": 1}, ""},
		{"but not beside an earlier one",
			fixtures{node("a", 5), pod("app", 1).edit(withInit(setup, sidecar))}, counts{"app": 1}, ""},
		{"two pods that each need the other",
			fixtures{workers(2, 8), pod("hen", 1).near("egg", host), pod("egg", 1).near("hen", host)},
			counts{}, "No running pod matches its required pod affinity; default/hen does, but is pending too."},
		{"a pod follows a partner that is later in the queue",
			fixtures{workers(2, 8), pod("web", 1).near("cache", host), pod("cache", 1).created(5)},
			counts{"web": 1, "cache": 1}, ""},
		{"an urgent pod that fits anywhere does not strand a choosy one",
			fixtures{zoned(zone, 1, 1, "a", "b"), pod("urgent", 1).priority(9).prefers(100, zone, "a"), pod("choosy", 1).selects(zone, "a")},
			counts{"urgent": 1, "choosy": 1}, ""},
		{"a free pod does not pick a zone that strands its follower",
			fixtures{zoned(zone, 20, 8, "a", "c"), zoned(zone, 1, 2, "b"), pod("db", 1).prefers(100, zone, "a"), pod("web", 1).near("db", zone).selects(zone, "b"), replicas(30, "other", 1)},
			counts{"db": 1, "web": 1, "other": 30}, ""},
		{"nor one that repels its rival",
			fixtures{zoned(zone, 3, 8, "a", "b"), pod("db", 2).prefers(100, zone, "a"), pod("web", 1).apart("db", zone).selects(zone, "a"), replicas(30, "other", 1)},
			counts{"db": 1, "web": 1, "other": 30}, ""},
		{"pods that need one host get the host that holds them all",
			fixtures{workers(30, 4), node("big", 40).taint("slow", v1.TaintEffectPreferNoSchedule), replicas(40, "ring", 1, func(p podBuilder) podBuilder { return p.near("ring", host) })},
			counts{"ring": 40}, ""},
		{"priority beats numbers",
			fixtures{node("a", 4), pod("urgent", 4).priority(1).created(9), replicas(4, "small", 1)},
			counts{"urgent": 1}, "Insufficient cpu"},
		{"also over pods under a spread",
			fixtures{workers(2, 2), replicas(2, "urgent", 2, func(p podBuilder) podBuilder { return p.priority(1) }), replicas(4, "small", 1, spreadBy(host, v1.DoNotSchedule))},
			counts{"urgent": 2}, "Insufficient cpu"},
		{"bandwidth adds up",
			fixtures{node("a", 8).label("networkCapacity", "1000"), replicas(3, "stream", 1, func(p podBuilder) podBuilder { return p.label("networkRequirement", "400") })},
			counts{"stream": 2}, "Insufficient network bandwidth"},
		{"a nominated pod's room is kept from its peers",
			fixtures{node("a", 4), pod("victim", 2).on("a"), pod("heir", 4).edit(nominated("a")).created(9), pod("peer", 1), pod("urgent", 1).priority(1)},
			counts{"urgent": 1}, "had their room reserved for nominated pods"},
		{"a malformed pod does not sink the batch",
			fixtures{node("a", 4), pod("bad", -1), pod("good", 1)},
			counts{"good": 1}, "spec.containers[0].resources.requests"},
		{"requests that would overflow a sum stay counted",
			fixtures{node("a", 4).has(v1.ResourceMemory, 1<<40), replicas(4, "huge", 0, runningOn("a"), func(p podBuilder) podBuilder { return p.asks(v1.ResourceMemory, 1<<62) }), pod("new", 1).asks(v1.ResourceMemory, 1)},
			counts{}, "Insufficient memory"},
		{"there are no nodes", fixtures{pod("lone", 1).spreads(zone, v1.DoNotSchedule)}, counts{}, "0/0 nodes are available."},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			plan := planInAnyOrder(t, config, c.cluster)
			want(t, "placed", c.placed, byApp(plan))
			if c.message != "" && !strings.Contains(plan.Pending[0].Message, c.message) {
				t.Errorf("message %q lacks %q", plan.Pending[0].Message, c.message)
			}
		})
	}
}

func TestWherePodsGo(t *testing.T) {
	class := func(name string) func(podBuilder) podBuilder {
		return func(p podBuilder) podBuilder { return p.label("taskType", name) }
	}
	shy := func(p podBuilder) podBuilder { return p.likes(-1, "web", host) }
	twoZones := zoned(zone, 2, 8, "a", "b")
	for _, c := range []struct {
		name    string
		cluster fixtures
		places  counts
	}{
		{"preferred nodes fill before others",
			fixtures{twoZones, replicas(20, "web", 1, func(p podBuilder) podBuilder { return p.prefers(1, zone, "b") })},
			counts{"web@b": 16, "web@a": 4}},
		{"the heavier preference wins",
			fixtures{twoZones, pod("web", 1).prefers(49, zone, "a").prefers(50, zone, "b")}, counts{"web@b": 1}},
		{"a pod without preferences gives way",
			fixtures{zoned(zone, 1, 1, "a", "b"), pod("any", 1), pod("web", 1).prefers(1, zone, "a").created(1)}, counts{"web@a": 1, "any@b": 1}},
		{"a soft taint is the last resort",
			fixtures{node("a", 8).taint("leaving", v1.TaintEffectPreferNoSchedule), node("b", 2), replicas(3, "web", 1)},
			counts{"web@b": 2, "web@a": 1}},
		{"ScheduleAnyway evens out zones of unequal size",
			fixtures{zoned(zone, 9, 8, "a"), zoned(zone, 1, 8, "b"), replicas(2, "web", 1, runningOn("a-0")), times(8, "web-new", func(name string) podBuilder {
				return pod(name, 1).label("app", "web").spreads(zone, v1.ScheduleAnyway)
			})},
			counts{"web-new@a": 3, "web-new@b": 5}},
		{"soft anti-affinity uses every host once",
			fixtures{node("a", 64), node("b", 2), node("c", 2), replicas(3, "web", 1, shy)}, counts{"web@a": 1, "web@b": 1, "web@c": 1}},
		{"soft affinity follows a running pod",
			fixtures{node("a", 8), node("b", 8), node("c", 8), pod("cache", 2).on("b"), pod("busy", 4).on("c"), pod("web", 1).likes(1, "cache", host)}, counts{"web@b": 1}},
		{"and a running pod's wishes count too",
			fixtures{node("a", 8), node("b", 8), node("c", 8), pod("cache", 2).on("b").likes(1, "web", host), pod("busy", 4).on("c"), pod("web", 1)}, counts{"web@b": 1}},
		{"and a pending pod",
			fixtures{twoZones, pod("cache", 2).selects(zone, "b"), replicas(2, "web", 1, func(p podBuilder) podBuilder { return p.likes(1, "cache", zone) })},
			counts{"cache@b": 1, "web@b": 2}},
		{"a Rabbit avoids a Devil",
			fixtures{node("a", 8), node("b", 8), node("c", 8), pod("noisy", 1).on("a").label("taskType", "Devil"), pod("loud", 6).on("c").label("taskType", "Devil"), replicas(3, "calm", 1, runningOn("b")), replicas(1, "shy", 1, class("Rabbit"))},
			counts{"shy@b": 1}},
		{"a nominated pod takes its node",
			fixtures{node("a", 8), node("b", 4), node("c", 2), pod("heir", 1).edit(func(p *v1.Pod) { p.Status.NominatedNodeName = "b" })}, counts{"heir@b": 1}},
		{"preferences survive a repack",
			fixtures{node("big", 53), node("small", 31), pod("thin", 30), pod("wide", 50), zoned(zone, 2, 8, "a", "b"),
				replicas(6, "web", 1, func(p podBuilder) podBuilder { return p.prefers(1, zone, "b") }), replicas(3, "extra", 50)},
			counts{"thin@small": 1, "extra@big": 1, "web@b": 6}},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			want(t, "places", c.places, byPlace(planInAnyOrder(t, config, c.cluster)))
		})
	}
}

func TestPolicies(t *testing.T) {
	cluster := fixtures{node("a", 8), node("b", 8), node("c", 8), pod("old", 2).on("b"), replicas(7, "web", 1)}
	want(t, "look ahead", counts{"web@a": 3, "web@b": 1, "web@c": 3}, byPlace(planInAnyOrder(t, flowsched.Config{}, cluster)))
	spread := planInAnyOrder(t, flowsched.Config{Policy: flowsched.Spread}, cluster)
	want(t, "spread", counts{"web@a": 3, "web@b": 1, "web@c": 3}, byPlace(spread))
	want(t, "pack", counts{"web@b": 6, "web@a": 1}, byPlace(planInAnyOrder(t, flowsched.Config{Policy: flowsched.Pack}, cluster)))
	want(t, "placed by flow", 7, spread.Stats.PlacedByFlow)
}

func TestPendingAsData(t *testing.T) {
	ref := func(name string) flowsched.PodRef {
		return flowsched.PodRef{Namespace: "default", Name: name, UID: pod(name, 0).UID}
	}
	plan := planInAnyOrder(t, flowsched.Config{},
		node("a", 4), node("b", 6), pod("proxy-0", 0).port(80).on("a"), pod("proxy-1", 0).port(80).on("b"),
		pod("first", 5).created(1), pod("second", 5).created(2), pod("giant", 8).created(3), pod("ingress", 0).port(80).created(4),
		pod("gated", 1).created(5).edit(func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "wait"}} }))
	cpu := func(amount string) v1.ResourceList {
		return v1.ResourceList{v1.ResourceCPU: resource.MustParse(amount)}
	}
	noCPU := []flowsched.Rejection{{Cause: flowsched.CauseResource, Detail: "cpu", Nodes: 2}}
	want(t, "pending", []flowsched.Pending{
		{PodRef: ref("second"), Reason: flowsched.NoRoom, Message: "0/2 nodes are available: 2 Insufficient cpu.", Rejections: noCPU, Nearest: &flowsched.Shortfall{Node: "a", Missing: cpu("1")}},
		{PodRef: ref("giant"), Reason: flowsched.CannotFit, Message: "0/2 nodes are available: 2 Insufficient cpu.", Rejections: noCPU, Nearest: &flowsched.Shortfall{Node: "a", Missing: cpu("4")}},
		{
			PodRef: ref("ingress"), Reason: flowsched.CannotFit, Message: "0/2 nodes are available: 2 node(s) didn't have free ports for the requested pod ports.",
			Rejections: []flowsched.Rejection{{Cause: flowsched.CauseHostPort, Nodes: 2}}, Blocker: new(ref("proxy-0")),
		},
		{PodRef: ref("gated"), Reason: flowsched.SchedulingGated, Message: "the pod has scheduling gates"},
	}, plan.Pending)
}

func TestManyTaintsAreCountedTogether(t *testing.T) {
	nodes := times(40, "tenant", func(name string) nodeBuilder { return node(name, 4).taint(name, v1.TaintEffectNoSchedule) })
	pending := planInAnyOrder(t, flowsched.Config{}, nodes, node("small", 1), pod("p", 2)).Pending[0]
	want(t, "rejections after the named taints", []flowsched.Rejection{
		{Cause: flowsched.CauseTaint, Nodes: 8}, {Cause: flowsched.CauseResource, Detail: "cpu", Nodes: 1},
	}, pending.Rejections[32:])
	_, end, _ := strings.Cut(pending.Message, "}, 8 ")
	want(t, "end of the message", "node(s) had other untolerated taints, 1 Insufficient cpu.", end)
}

func TestSchedulerName(t *testing.T) {
	named := func(name string) func(*v1.Pod) { return func(p *v1.Pod) { p.Spec.SchedulerName = name } }
	cluster := fixtures{node("a", 3), pod("theirs", 1).edit(named("other")).on("a"), pod("plain", 1), replicas(3, "ours", 1, func(p podBuilder) podBuilder { return p.edit(named("ours")) })}
	ours := planInAnyOrder(t, flowsched.Config{SchedulerName: "ours"}, cluster)
	want(t, "ours", counts{"ours": 2}, byApp(ours))
	want(t, "pending", 1, len(ours.Pending))
	want(t, "the default", counts{"plain": 1}, byApp(planInAnyOrder(t, flowsched.Config{SchedulerName: v1.DefaultSchedulerName}, cluster)))
}

func TestRefusedInput(t *testing.T) {
	for _, c := range []struct {
		snapshot *flowsched.Snapshot
		config   flowsched.Config
		message  string
	}{
		{nil, flowsched.Config{}, "the snapshot is nil"},
		{snapshotOf(), flowsched.Config{Policy: 7}, "Config.Policy: Policy(7) is none of LookAhead, Spread and Pack"},
		{&flowsched.Snapshot{Pods: []*v1.Pod{nil}}, flowsched.Config{}, "Pods[0]: metadata.name is empty"},
		{&flowsched.Snapshot{Nodes: []*v1.Node{nil}}, flowsched.Config{}, "Nodes[0]: metadata.name is empty"},
		{snapshotOf(node("a", 1), node("a", 2)), flowsched.Config{}, `Nodes[1]: metadata.name: "a" appears twice`},
		{snapshotOf(pod("a", 1), pod("a", 2).edit(func(p *v1.Pod) { p.Namespace = "" })), flowsched.Config{}, `Pods[1]: metadata.name: "default/a" appears twice`},
	} {
		if plan, err := flowsched.Schedule(t.Context(), c.snapshot, c.config); plan != nil || err == nil || err.Error() != c.message {
			t.Errorf("got %v, %v; want the error %q", plan, err, c.message)
		}
	}
	if _, err := flowsched.NewSnapshot((*v1.Pod)(nil)); err == nil {
		t.Error("a nil pod was accepted")
	}
}

func TestUnstructuredObjects(t *testing.T) {
	read := func(text string) fixture {
		u := &unstructured.Unstructured{}
		if err := u.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return raw{u}
	}
	plan := planInAnyOrder(t, flowsched.Config{},
		read(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"pods": "1"}}}`),
		read(`{"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": 2}}`),
		read(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ignored"}}`),
		replicas(2, "member", 0, func(p podBuilder) podBuilder { return p.label("scheduling.x-k8s.io/pod-group", "g") }), pod("single", 0).created(1))
	want(t, "placed", counts{"single": 1}, byApp(plan))
}

func TestCancelledBeforeStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	plan, err := flowsched.Schedule(ctx, snapshotOf(node("a", 1), pod("old", 0).on("a"), pod("web", 1)), flowsched.Config{})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got the error %v", err)
	}
	want(t, "pending", []flowsched.Pending{{PodRef: flowsched.PodRef{Namespace: "default", Name: "web", UID: "web"}, Reason: flowsched.OutOfTime, Message: "context canceled"}}, plan.Pending)
}
