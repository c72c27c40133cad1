package flowsched_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// customObject is an unstructured object, with its spec in YAML.
func customObject(apiVersion, kind, name, spec string) raw {
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", apiVersion, kind, name, spec), u); err != nil {
		panic(err)
	}
	return raw{u}
}

func nativeGroup(spec string) raw {
	return customObject("scheduling.k8s.io/v1beta1", "PodGroup", "g", spec)
}
func volcanoGroup(spec string) raw {
	return customObject("scheduling.volcano.sh/v1beta1", "PodGroup", "g", spec)
}
func kaiGroup(spec string) raw {
	return customObject("scheduling.run.ai/v2alpha2", "PodGroup", "g", spec)
}

func annotated(key, value string) podEdit {
	return func(p podBuilder) podBuilder { return p.annotate(key, value) }
}
func labelled(key, value string) podEdit {
	return func(p podBuilder) podBuilder { return p.label(key, value) }
}

func inVolcano(p podBuilder) podBuilder { return p.annotate(gang.VolcanoGroupKey, "g") }
func inKAI(p podBuilder) podBuilder     { return p.annotate("pod-group-name", "g") }

func inKAISubGroup(p podBuilder) podBuilder {
	return inKAI(p).label("kai.scheduler/subgroup-name", appOf(p.Name))
}

func inYuniKorn(taskGroups string) podEdit {
	return func(p podBuilder) podBuilder {
		return p.label("applicationId", "app").annotate("yunikorn.apache.org/task-group-name", appOf(p.Name)).annotate("yunikorn.apache.org/task-groups", taskGroups)
	}
}

func beingDeleted(p podBuilder) podBuilder {
	p.DeletionTimestamp = new(at(60))
	return p
}

// controlledBy gives pods the controller that ownerMeta describes, and a scheduler.
func controlledBy(apiVersion, kind, scheduler string) podEdit {
	return func(p podBuilder) podBuilder {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "owner", Controller: new(true)}}
		p.Spec.SchedulerName = scheduler
		return p
	}
}

func ownerMeta(annotations map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: "owner", UID: "owner", Annotations: annotations}
}

func jobOf(size int32, annotations map[string]string) raw {
	return raw{&batchv1.Job{ObjectMeta: ownerMeta(annotations), Spec: batchv1.JobSpec{Parallelism: &size}}}
}

// of135 returns pods as a dynamic client gets them from Kubernetes 1.35.
func of135(pods fixtures, replicaKey string) (list fixtures) {
	for _, obj := range pods.objects() {
		u := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(obj))}
		u.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind("Pod"))
		u.Object["spec"].(map[string]any)["workloadRef"] = map[string]any{"name": "w", "podGroup": "g", "podGroupReplicaKey": replicaKey}
		list = append(list, raw{u})
	}
	return list
}

func priorityClass(name string, value int32) raw {
	return raw{&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}}
}

// Each of these states a gang of four in its own way.
func TestEverySourceIsAllOrNothing(t *testing.T) {
	four := func(edits ...podEdit) fixtures { return replicas(4, "m", 1, edits...) }
	minimum := map[string]string{"scheduling.volcano.sh/group-min-member": "4"}
	underDeployment := &appsv1.ReplicaSet{ObjectMeta: ownerMeta(nil)}
	underDeployment.OwnerReferences = controlledBy("apps/v1", "Deployment", "")(pod("", 0)).OwnerReferences
	for name, members := range map[string]fixtures{
		"workloadRef":  {customObject("scheduling.k8s.io/v1alpha1", "Workload", "w", "{podGroups: [{name: g, policy: {gang: {minCount: 4}}}]}"), of135(four(), "")},
		"old PodGroup": {customObject("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "g", "{minMember: 4}"), four(labelled("pod-group.scheduling.sigs.k8s.io", "g"))},
		"old labels":   four(labelled("pod-group.scheduling.sigs.k8s.io/name", "g"), labelled("pod-group.scheduling.sigs.k8s.io/min-available", "4")),
		"KAI":          {kaiGroup("{minMember: 4}"), four(inKAI)},
		"KAI's sub-groups": {
			kaiGroup("{minMember: 1, subGroups: [{name: top}, {name: m, parent: top, minMember: 3}, {name: leader, parent: top, minMember: 1}]}"),
			replicas(3, "m", 1, inKAISubGroup), replicas(1, "leader", 1, inKAISubGroup),
		},
		"KAI on a Job":             {jobOf(4, map[string]string{"kai.scheduler/batch-min-member": "4"}), four(controlledBy("batch/v1", "Job", "kai-scheduler"))},
		"YuniKorn":                 four(inYuniKorn(`[{"name": "m", "minMember": 4, "minResource": {"cpu": "1m"}}]`)),
		"Kueue on a Job":           {jobOf(4, nil), four(controlledBy("batch/v1", "Job", ""), kueue("podset-required-topology", host))},
		"Kueue without a domain":   {jobOf(4, nil), four(controlledBy("batch/v1", "Job", ""), kueue("podset-unconstrained-topology", "true"))},
		"Volcano on a Job":         {jobOf(4, minimum), four(controlledBy("batch/v1", "Job", "volcano"))},
		"Volcano on a StatefulSet": {raw{&appsv1.StatefulSet{ObjectMeta: ownerMeta(minimum)}}, four(controlledBy("apps/v1", "StatefulSet", "volcano"))},
		"Volcano on a Deployment":  {raw{&appsv1.Deployment{ObjectMeta: ownerMeta(minimum)}}, raw{underDeployment}, four(controlledBy("apps/v1", "ReplicaSet", "volcano"))},
		"a restarted gang":         {group("g", 4, 0), four(in("g")), replicas(3, "old", 0, in("g"), runningOn("a"), beingDeleted)},
	} {
		t.Run(name, func(t *testing.T) {
			want(t, "placed with room for four", 4, len(planInAnyOrder(t, flowsched.Config{}, node("a", 4), members).Placements))
			plan := planInAnyOrder(t, flowsched.Config{}, node("a", 3), members)
			want(t, "placed with room for three", 0, len(plan.Placements))
			want(t, "reason", flowsched.GangDoesNotFit, plan.Pending[0].Reason)
		})
	}
}

func TestWhatSourcesState(t *testing.T) {
	const spark = `[{"name": "driver", "minMember": 1, "minResource": {"cpu": 1}}, {"name": "executor", "minMember": 3, "minResource": {"cpu": 1}}]`
	inJob, inRack := controlledBy("batch/v1", "Job", ""), kueue("podset-required-topology", rack)
	workload := customObject("scheduling.k8s.io/v1alpha1", "Workload", "w", "{podGroups: [{name: g, policy: {gang: {minCount: 2}}}]}")
	for _, c := range []struct {
		name    string
		cluster fixtures
		placed  counts
		reason  flowsched.Reason // of the first pending pod
		message string
	}{
		{"each replica key is a gang", fixtures{node("a", 3), workload, of135(replicas(2, "x", 1), "x"), of135(replicas(2, "y", 1), "y")}, counts{"x": 2}, flowsched.GangDoesNotFit, "w/g/y"},
		{"a missing Workload", fixtures{node("a", 3), of135(replicas(2, "x", 1), "")}, counts{}, flowsched.WaitingForGang, "Workload"},
		{"Volcano's minResources", fixtures{node("a", 4), volcanoGroup("{minMember: 1, minResources: {cpu: 10}}"), replicas(1, "m", 1, inVolcano)}, counts{}, flowsched.GangDoesNotFit, "short of 6 cpu"},
		{"but not its entries for quotas", fixtures{node("a", 4), volcanoGroup("{minMember: 1, minResources: {count/pods: 1, requests.cpu: 1}}"), replicas(1, "m", 1, inVolcano)}, counts{"m": 1}, "", ""},
		{"a Volcano workload without a minimum", fixtures{node("a", 1), jobOf(2, nil), replicas(2, "m", 1, controlledBy("batch/v1", "Job", "volcano"))}, counts{"m": 1}, flowsched.NoRoom, ""},
		{"a group's class goes before an older pod",
			fixtures{node("a", 3), priorityClass("high", 9), volcanoGroup("{minMember: 2, priorityClassName: high}"), replicas(3, "m", 1, inVolcano, later), pod("single", 1).priority(5)},
			counts{"m": 3}, flowsched.NoRoom, ""},
		{"KAI's minSubGroup",
			fixtures{node("a", 3), kaiGroup("{minSubGroup: 1, subGroups: [{name: big, minMember: 4}, {name: small, minMember: 2}]}"), replicas(4, "big", 1, inKAISubGroup), replicas(2, "small", 1, inKAISubGroup)},
			counts{"small": 2}, flowsched.GangDoesNotFit, `sub-group "big"`},
		{"KAI's topology over two sub-groups",
			fixtures{zoned(rack, 1, 1, "a", "b"), replicas(1, "p", 1, inKAISubGroup), replicas(1, "q", 1, inKAISubGroup),
				kaiGroup("{subGroups: [{name: top, topologyConstraint: {topology: t, requiredTopologyLevel: " + rack + "}}, {name: p, parent: top, minMember: 1}, {name: q, parent: top, minMember: 1}]}")},
			counts{}, flowsched.GangDoesNotFit, "in the best rack"},
		{"a YuniKorn driver starts alone", fixtures{node("a", 4), replicas(1, "driver", 1, inYuniKorn(spark))}, counts{"driver": 1}, "", ""},
		{"if there is room for its executors", fixtures{node("a", 3), replicas(1, "driver", 1, inYuniKorn(spark))}, counts{}, flowsched.GangDoesNotFit, "short of 1 cpu"},
		{"a Job's pods wait for each other", fixtures{node("a", 9), jobOf(3, nil), replicas(2, "executor", 1, inJob, inYuniKorn(spark))}, counts{}, flowsched.WaitingForGang, "2 of the 3"},
		{"Kueue's partial admission",
			fixtures{zoned(rack, 3, 1, "a", "b"), jobOf(4, map[string]string{"kueue.x-k8s.io/job-min-parallelism": "2"}), replicas(4, "m", 1, inJob, inRack)}, counts{"m": 3}, flowsched.NoRoom, ""},
		{"pods that Kueue has admitted", fixtures{zoned(rack, 1, 1, "a"), replicas(1, "m", 1, inJob, inRack, kueue("workload", "w"))}, counts{"m": 1}, "", ""},
		{"a Deployment's pods each take a domain", fixtures{zoned(rack, 1, 1, "a", "b"), node("rackless", 1), replicas(3, "m", 1, controlledBy("apps/v1", "ReplicaSet", ""), inRack)}, counts{"m": 2}, flowsched.GangDoesNotFit, ""},
		{"a restarted gang may change racks",
			fixtures{zoned(rack, 1, 1, "a"), zoned(rack, 2, 1, "b"), group("g", 2, 0).edit(requireRack), replicas(1, "old", 1, in("g"), runningOn("a-0"), beingDeleted), replicas(2, "m", 1, in("g"))},
			counts{"m": 2}, "", ""},

		{"an unknown field", fixtures{node("a", 1), volcanoGroup("{minMember: 1, novelty: 1}"), replicas(1, "m", 1, inVolcano)}, counts{}, flowsched.Unsupported, "spec.novelty"},
		{"network tiers", fixtures{node("a", 1), volcanoGroup("{minMember: 1}"), replicas(1, "m", 1, inVolcano, annotated("volcano.sh/network-topology-highest-tier", "1"))}, counts{}, flowsched.Unsupported, "network-topology"},
		{"part of a GPU", fixtures{node("a", 1), kaiGroup("{minMember: 1}"), replicas(1, "m", 1, inKAI, annotated("gpu-fraction", "0.5"))}, counts{}, flowsched.Unsupported, "gpu-fraction"},
		{"a pod set of another controller", fixtures{node("a", 1), replicas(1, "m", 1, controlledBy("kubeflow.org/v1", "MPIJob", ""), inRack)}, counts{}, flowsched.Unsupported, "MPIJob"},
		{"a placeholder", fixtures{node("a", 9), replicas(1, "driver", 1, inYuniKorn(spark), annotated("yunikorn.apache.org/placeholder", "true"))}, counts{}, flowsched.Unsupported, "placeholder"},
		{"a huge quantity", fixtures{node("a", 9), replicas(1, "m", 1, inYuniKorn(`[{"name": "m", "minMember": 1, "minResource": {"cpu": "1e999999999"}}]`))}, counts{}, flowsched.Invalid, "out of range"},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := planInAnyOrder(t, flowsched.Config{}, c.cluster)
			want(t, "placed", c.placed, byApp(plan))
			if c.reason != "" && (plan.Pending[0].Reason != c.reason || !strings.Contains(plan.Pending[0].Message, c.message)) {
				t.Errorf("got %s: %s; want %s with %q", plan.Pending[0].Reason, plan.Pending[0].Message, c.reason, c.message)
			}
		})
	}
}

func TestGangsInPreemption(t *testing.T) {
	running := func(edits ...podEdit) fixtures { return replicas(4, "low", 1, append(edits, runningOn("a"))...) }
	pressing := pod("new", 1).priority(200)
	for _, c := range []struct {
		name    string
		cluster fixtures
		evicted int
	}{
		{"disruptionMode all", fixtures{nativeGroup("{schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}}"), running(in("g")), pressing}, 4},
		{"also without a minimum", fixtures{nativeGroup("{schedulingPolicy: {basic: {}}, disruptionMode: {all: {}}}"), running(in("g")), pressing}, 4},
		{"single, which is the default", fixtures{nativeGroup("{schedulingPolicy: {gang: {minCount: 4}}}"), running(in("g")), pressing}, 1},
		{"a terminating member is none to spare", fixtures{group("g", 4, 0), running(in("g")), beingDeleted(pod("old", 0).gang("g").on("a")), pressing}, 4},
		{"a spare part is", fixtures{partitioned(1, 2, 1), running(inParts(2)), pressing}, 1},
		{"a needed one is not", fixtures{partitioned(1, 2, 2), running(inParts(2)), pressing}, 4},
		{"a pod that opts out", fixtures{running(annotated("volcano.sh/preemptable", "false")), pressing}, 0},
		{"keeps its whole gang", fixtures{group("g", 5, 0), running(in("g")), pod("driver", 0).gang("g").on("a").label("volcano.sh/preemptable", "false"), pressing}, 0},
		{"YuniKorn's way", fixtures{running(annotated("yunikorn.apache.org/allow-preemption", "false")), pressing}, 0},
		{"KAI's", fixtures{kaiGroup("{minMember: 1, preemptibility: non-preemptible}"), running(inKAI), pressing}, 0},
		{"KAI's from a priority of 100", fixtures{priorityClass("build", 100), kaiGroup("{minMember: 1, priorityClassName: build}"), running(inKAI), pressing}, 0},
		{"unless it says otherwise", fixtures{priorityClass("build", 100), kaiGroup("{minMember: 1, priorityClassName: build, preemptibility: preemptible}"), running(inKAI), pressing}, 1},
		{"a group's class shields its members", fixtures{priorityClass("high", 300), volcanoGroup("{minMember: 1, priorityClassName: high}"), running(inVolcano), pressing}, 0},
		{"and lets them evict, also for their minResources",
			fixtures{priorityClass("high", 9), volcanoGroup("{minMember: 2, priorityClassName: high, minResources: {cpu: 2, pods: 2}}"), running(), replicas(2, "m", 1, inVolcano)}, 2},
		{"a group that never preempts", fixtures{nativeGroup("{schedulingPolicy: {basic: {}}, priority: 9, preemptionPolicy: Never}"), running(), replicas(1, "m", 1, in("g"))}, 0},
		{"slices evict as a whole",
			fixtures{running(), replicas(4, "m", 1, kueueGroup(4), sliced(host, 2), func(p podBuilder) podBuilder { return p.priority(9) })}, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			want(t, "evictions", c.evicted, len(planInAnyOrder(t, flowsched.Config{Preempt: true}, node("a", 4), c.cluster).Evictions))
		})
	}
}

func TestAGroupsPriorityFollowsEvents(t *testing.T) {
	s := loaded(snapshotOf(node("a", 1), pod("single", 1).priority(5), inVolcano(pod("member", 1))), flowsched.Config{})
	class, g := priorityClass("high", 9).Object, volcanoGroup("{minMember: 1, priorityClassName: high}").Object
	for _, step := range []struct {
		event    func(metav1.Object) error
		obj      metav1.Object
		placed   string
		warnings int
	}{{s.Upsert, g, "single", 1}, {s.Upsert, class, "member", 0}, {s.Delete, class, "single", 1}, {s.Upsert, class, "member", 0},
		{s.Upsert, volcanoGroup("{minMember: 1}").Object, "single", 0}} {
		if err := step.event(step.obj); err != nil {
			t.Fatal(err)
		}
		plan := must(s.Plan(t.Context()))
		want(t, "placed", counts{step.placed: 1}, byApp(plan))
		want(t, "warnings", step.warnings, len(plan.Warnings))
	}
	fork := loaded(snapshotOf(node("a", 1), pod("single", 1).priority(5), raw{class}, raw{g}), flowsched.Config{}).Fork()
	if err := fork.Upsert(inVolcano(pod("member", 1)).Pod); err != nil {
		t.Fatal(err)
	}
	want(t, "placed in a fork", counts{"member": 1}, byApp(must(fork.Plan(t.Context()))))
}

func TestAssumeRechecksWhatGangsSayOfVictims(t *testing.T) {
	single := func(minimum int) fixture {
		return group("g", minimum, 0).edit(func(g *gang.Group) { g.Disruption = gang.DisruptSingle })
	}
	for name, event := range map[string]fixture{
		"the victim opts out":             pod("victim", 1).gang("g").on("a").annotate("volcano.sh/preemptable", "false"),
		"the new member now counts on it": single(4),
	} {
		t.Run(name, func(t *testing.T) {
			s := loaded(snapshotOf(node("a", 1), node("b", 3), single(2), pod("victim", 1).gang("g").on("a"), pod("other", 1).gang("g").on("b"),
				pod("third", 1).gang("g").on("b"), pod("member", 1).gang("g"), pod("new", 1).priority(9).selects(host, "a")), flowsched.Config{Preempt: true})
			plan := must(s.Plan(t.Context()))
			want(t, "placed", counts{"member": 1, "new": 1}, byApp(plan))
			if err := s.Upsert(event.objects()[0]); err != nil {
				t.Fatal(err)
			}
			if err := s.Assume(plan); !errors.Is(err, flowsched.ErrStale) {
				t.Errorf("got %v, want ErrStale", err)
			}
		})
	}
}
