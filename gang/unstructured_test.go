package gang_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/gang"
)

const (
	nativeGroup  = "apiVersion: scheduling.k8s.io/v1beta1\nkind: PodGroup"
	nativeAlpha  = "apiVersion: scheduling.k8s.io/v1alpha3\nkind: PodGroup"
	volcanoGroup = "apiVersion: scheduling.volcano.sh/v1beta1\nkind: PodGroup"
	coGroup      = "apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: PodGroup"
	kaiGroup     = "apiVersion: scheduling.run.ai/v2alpha2\nkind: PodGroup"
	oldGroup     = "apiVersion: scheduling.sigs.k8s.io/v1alpha1\nkind: PodGroup"
	workload     = "apiVersion: scheduling.k8s.io/v1alpha1\nkind: Workload"
	volcanoJob   = "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job"
)

func read(t *testing.T, header, spec string) *gang.Group {
	t.Helper()
	g, err := gang.FromUnstructured(object(t, header+"\nmetadata: {name: g, uid: u1}\nspec: "+spec))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestFromUnstructured(t *testing.T) {
	const tasks = "tasks: [{name: ps, replicas: 2, minAvailable: 1}, {name: worker, replicas: 4, minAvailable: 2}]"
	for _, tt := range []struct {
		header, spec string
		want         *gang.Group
	}{
		{
			nativeGroup, "{priority: 5, schedulingPolicy: {gang: {minCount: 3}}, schedulingConstraints: {topology: [{key: rack}]}}",
			&gang.Group{Minimum: 3, Priority: new(int32(5)), Required: []string{"rack"}, Disruption: gang.DisruptSingle},
		},
		{nativeAlpha, "{schedulingPolicy: {basic: {}}}", &gang.Group{Basic: true, Disruption: gang.DisruptSingle}},
		{
			volcanoGroup, "{minMember: 3, minTaskMember: {ps: 1}, networkTopology: {mode: soft}}",
			&gang.Group{Source: gang.Volcano, Minimum: 3, TaskMinimums: map[string]int{"ps": 1}},
		},
		{volcanoGroup, "{}", &gang.Group{Source: gang.Volcano, Basic: true}},
		{
			coGroup, "{minMember: 2, minResources: {cpu: 4}, scheduleTimeoutSeconds: 10}",
			&gang.Group{Source: gang.Coscheduling, Minimum: 2, MinResources: v1.ResourceList{"cpu": resource.MustParse("4")}},
		},
		{volcanoJob, "{" + tasks + "}", &gang.Group{Source: gang.Volcano, Minimum: 3, TaskMinimums: map[string]int{"ps": 1, "worker": 2}}},
		{volcanoJob, "{minAvailable: 2, " + tasks + "}", &gang.Group{Source: gang.Volcano, Minimum: 2, TaskMinimums: map[string]int{"ps": 1, "worker": 2}}},
		{
			volcanoJob, `{tasks: [{replicas: 2}, {replicas: 8, partitionPolicy: {minPartitions: 1, partitionSize: 4}},
  {replicas: 3, partitionPolicy: {partitionSize: 3}}, {replicas: 5, minAvailable: 0}]}`,
			&gang.Group{Source: gang.Volcano, Minimum: 9, TaskMinimums: map[string]int{"default0": 2, "default1": 4, "default2": 3, "default3": 0}, SubGroups: []gang.SubGroup{
				{Name: "default1", Selector: selecting(gang.VolcanoTaskKey, "default1"), MatchLabelKeys: []string{gang.VolcanoPartitionKey}, Size: 4, Minimum: 1},
				{Name: "default2", Selector: selecting(gang.VolcanoTaskKey, "default2"), MatchLabelKeys: []string{gang.VolcanoPartitionKey}, Size: 3},
			}},
		},
		{
			nativeGroup, "{schedulingPolicy: {basic: {}}, disruptionMode: {all: {}}, priorityClassName: high, preemptionPolicy: Never, workloadRef: {workloadName: w}}",
			&gang.Group{Basic: true, Disruption: gang.DisruptAll, PriorityClassName: "high", PreemptionPolicy: v1.PreemptNever},
		},
		{nativeAlpha, "{schedulingPolicy: {basic: {}}, disruptionMode: PodGroup, podGroupTemplateRef: {}}", &gang.Group{Basic: true, Disruption: gang.DisruptAll}},
		{
			workload, "{controllerRef: {kind: Job}, podGroups: [{name: a, policy: {gang: {minCount: 2}}}, {name: b, policy: {basic: {}}}]}",
			&gang.Group{Source: gang.Workload, PodGroups: map[string]*gang.Group{"a": {Source: gang.Workload, Minimum: 2}, "b": {Source: gang.Workload, Basic: true}}},
		},
		{
			volcanoGroup, `{minMember: 1, queue: q, priorityClassName: high, minResources: {cpu: 4, a.io/gpu: 4, count/pods: 1, requests.cpu: 4, limits.a.io/gpu: 4},
  subGroupPolicy: [{name: w, minSubGroups: 2, labelSelector: {matchLabels: {role: w}}, matchLabelKeys: [part], networkTopology: {mode: soft}}]}`,
			&gang.Group{
				Source: gang.Volcano, Minimum: 1, Queue: "q", PriorityClassName: "high",
				MinResources: v1.ResourceList{"cpu": resource.MustParse("4"), "a.io/gpu": resource.MustParse("4")},
				SubGroups:    []gang.SubGroup{{Name: "w", Selector: selecting("role", "w"), MatchLabelKeys: []string{"part"}, Size: 1, Minimum: 2}},
			},
		},
		{oldGroup, "{minMember: 2}", &gang.Group{Source: gang.OldCoscheduling, Minimum: 2}},
		{
			kaiGroup, "{queue: q, preemptibility: non-preemptible, preemptionDelay: 1m, markUnschedulable: true, topologyConstraint: {topology: t, requiredTopologyLevel: zone, preferredTopologyLevel: rack}}",
			&gang.Group{Source: gang.KAI, Minimum: 1, Queue: "q", Preemptible: new(false), PreemptionPolicy: v1.PreemptNever, Required: []string{"zone"}, Preferred: []string{"rack"}},
		},
		{kaiGroup, "{minMember: 2, topologyConstraint: {requiredTopologyLevel: zone}}", &gang.Group{Source: gang.KAI, Minimum: 2}},
		{"apiVersion: batch/v1\nkind: Job", "{}", nil},
	} {
		if diff := cmp.Diff(tt.want, read(t, tt.header, tt.spec), cmpopts.IgnoreFields(gang.Group{}, "TypeMeta", "ObjectMeta")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.spec, diff)
		}
	}
}

func TestMalformedGroupHoldsItsMembers(t *testing.T) {
	for _, tt := range []struct{ header, spec, message string }{
		{nativeGroup, "{schedulingPolicy: {gang: {minCount: 0}}}", "minCount is 0"},
		{nativeGroup, "{schedulingPolicy: {gang: {minCount: 4294967297}}}", "minCount"},
		{nativeGroup, "{}", "exactly one"},
		{nativeGroup, "{schedulingPolicy: {basic: {}, gang: {minCount: 1}}}", "exactly one"},
		{nativeGroup, "{schedulingPolicy: {basic: {}}, parentCompositePodGroupName: up}", "cannot be evaluated"},
		{volcanoGroup, "{minMember: -1}", "minMember is -1"},
		{volcanoGroup, "{minMember: two}", "minMember"},
		{volcanoGroup, "{minMember: 1.5}", "minMember"},
		{volcanoGroup, "{minMember: 1, minTaskMember: {ps: -1}}", `task "ps"`},
		{volcanoGroup, "{minMember: 1, networkTopology: {highestTierAllowed: 1}}", "cannot be evaluated"},
		{volcanoGroup, "{minMember: 1, subGroupPolicy: [{networkTopology: {mode: hard}}]}", "cannot be evaluated"},
		{coGroup, "null", "minMember is 0"},
		{coGroup, "[]", "spec"},
		{coGroup, "{minMember: 1, minResources: {cpu: -1}}", "minResources"},
		{nativeGroup, "{schedulingPolicy: {basic: {}}, resourceClaims: [{name: c}]}", "spec.resourceClaims cannot be evaluated"},
		{nativeGroup, "{schedulingPolicy: {basic: {}}, disruptionMode: {some: {}}}", `disruptionMode {"some":{}} cannot be evaluated`},
		{nativeGroup, "{schedulingPolicy: {gang: {minCount: 1, maxCount: 2}}}", "spec.schedulingPolicy.gang.maxCount cannot be evaluated"},
		{volcanoGroup, "{minMember: 1, subGroupPolicy: [{matchPolicy: []}]}", "spec.subGroupPolicy[0].matchPolicy cannot be evaluated"},
		{volcanoGroup, "{minMember: 1, subGroupPolicy: [{name: a}, {name: a}]}", "named twice"},
		{volcanoGroup, "{minMember: 1, subGroupPolicy: [{subGroupSize: -1}]}", "negative"},
		{volcanoGroup, "{minMember: 1, subGroupPolicy: [{labelSelector: {matchExpressions: [{key: a, operator: Near}]}}]}", "Near"},
		{coGroup, "{minMember: 1, novelty: 1}", "spec.novelty cannot be evaluated"},
		{kaiGroup, "{novelty: 1}", "spec.novelty cannot be evaluated"},
		{kaiGroup, "{subGroups: [{name: a, parent: b}]}", `parent "b" is not found`},
		{kaiGroup, "{subGroups: [{name: a, parent: b}, {name: b, parent: a}]}", "cycle"},
		{kaiGroup, "{subGroups: [{name: a, minMember: 1}]}", "subgroup-name"},
		{kaiGroup, "{minSubGroup: 1, subGroups: [{name: a}, {name: b}, {name: c, parent: b}]}", "sub-groups cannot be evaluated"},
		{workload, "{novelty: 1}", "spec.novelty cannot be evaluated"},
		{volcanoJob, "{tasks: [{replicas: 1, topologyPolicy: restricted}]}", "topologyPolicy cannot be evaluated"},
		{volcanoJob, "{tasks: [{replicas: 1, novelty: 1}]}", "spec.tasks[0].novelty cannot be evaluated"},
		{volcanoJob, "{}", "tasks is empty"},
		{volcanoJob, "{tasks: [{name: default1, replicas: 1}, {replicas: 1}]}", "used twice"},
		{volcanoJob, "{tasks: [{replicas: -1}]}", "replicas is negative"},
		{volcanoJob, "{tasks: [{replicas: 1, minAvailable: -1}]}", "minimum is -1"},
		{volcanoJob, "{tasks: [{replicas: 1, minAvailable: 2}]}", "minimum is 2"},
		{volcanoJob, "{tasks: [{replicas: 4, partitionPolicy: {minPartitions: -2, partitionSize: -2}}]}", "negative"},
		{volcanoJob, "{tasks: [{replicas: 4, partitionPolicy: {minPartitions: 65536, partitionSize: 65536}}]}", "4294967296"},
		{volcanoJob, "{minAvailable: 2, tasks: [{replicas: 1}]}", "minAvailable is 2"},
		{volcanoJob, "{minAvailable: -1, tasks: [{replicas: 1}]}", "minAvailable is -1"},
		{volcanoJob, "{networkTopology: {mode: hard}, tasks: [{replicas: 1}]}", "cannot be evaluated"},
		{volcanoJob, "{tasks: [{replicas: 1, partitionPolicy: {networkTopology: {}}}]}", "cannot be evaluated"},
	} {
		g := read(t, tt.header, tt.spec)
		_, err := gang.Resolve(g.Key(), pods("p", 4), only(g))
		if !errors.Is(err, gang.ErrInvalid) || !strings.Contains(fmt.Sprint(err), tt.message) {
			t.Errorf("%s: got %v, want ErrInvalid with %q", tt.spec, err, tt.message)
		}
		if want := strings.HasSuffix(tt.message, "cannot be evaluated"); errors.Is(err, errors.ErrUnsupported) != want {
			t.Errorf("%s: %v matches ErrUnsupported: want %v", tt.spec, err, want)
		}
	}
}

func TestUnusableMetadata(t *testing.T) {
	for _, metadata := range []string{"{}", "{name: g, labels: 3}"} {
		if _, err := gang.FromUnstructured(object(t, coGroup+"\nmetadata: "+metadata)); !errors.Is(err, gang.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", metadata, err)
		}
	}
}

func TestJobSharesItsPodGroupsKey(t *testing.T) {
	job := read(t, volcanoJob, "{tasks: [{replicas: 1}]}")
	group, err := gang.FromUnstructured(object(t, volcanoGroup+"\nmetadata: {name: g-u1, namespace: default}"))
	if err != nil || job.Key() != group.Key() || !job.FromJob() || group.FromJob() {
		t.Errorf("got job %v, group %v, error %v", job, group, err)
	}
}
