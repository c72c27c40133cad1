package gang_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/gang"
)

const (
	volcanoQueue = "apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue"
	kaiQueue     = "apiVersion: scheduling.run.ai/v2, kind: Queue"
	clusterQueue = "apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue"
	cohort       = "apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort"
	localQueue   = "apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue"
	flavor       = "apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor"
	elasticQuota = "apiVersion: scheduling.x-k8s.io/v1alpha1, kind: ElasticQuota"
)

func readQueue(t *testing.T, kind, rest string) *gang.Queue {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+kind+", metadata: {name: q}, "+rest+"}"), &u.Object); err != nil {
		t.Fatal(err)
	}
	q, err := gang.QueueFromUnstructured(u)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func amounts(pairs ...string) v1.ResourceList {
	list := v1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[v1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func TestQueuesAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		kind, rest string
		want       gang.Queue
	}{
		"Volcano": {
			volcanoQueue, `spec: {parent: p, priority: 2, reclaimable: false, dequeueStrategy: fifo, type: kube, capability: {cpu: 0, a/gpu: 0},
			deserved: {cpu: 8, a/gpu: 1}, guarantee: {resource: {cpu: 3, a/gpu: 2}}}, status: {state: Closing}`,
			gang.Queue{
				Source: gang.Volcano, Parent: "p", Weight: new(1.0), Priority: 2, KeepsLoans: true, Strict: true, Closed: true,
				Cap: amounts("a/gpu", "0"), Guarantee: amounts("cpu", "8", "a/gpu", "2"), LendLimit: amounts("cpu", "5", "a/gpu", "0"),
			},
		},
		"KAI, in its own units": {
			kaiQueue, `spec: {parentQueue: p, displayName: Q, reclaimMinRuntime: 1m,
			resources: {gpu: {quota: 2.5, limit: -1, overQuotaWeight: 3}, cpu: {quota: 1500, limit: 4000}, memory: {quota: 2}}}`,
			gang.Queue{
				Source: gang.KAI, Parent: "p", Priority: 100, ReclaimAfter: new(time.Minute), Weight: new(3.0),
				Weights:   map[v1.ResourceName]float64{"nvidia.com/gpu": 3, "amd.com/gpu": 3, "cpu": 0, "memory": 0},
				Guarantee: amounts("nvidia.com/gpu", "2", "amd.com/gpu", "2", "cpu", "1.5", "memory", "2M"), Cap: amounts("cpu", "4", "memory", "0"),
			},
		},
		"an older ClusterQueue, summed over its flavors": {
			strings.Replace(clusterQueue, "beta2", "beta1", 1), `spec: {cohort: p, namespaceSelector: {}, stopPolicy: HoldAndDrain, fairSharing: {weight: 500m},
			preemption: {reclaimWithinCohort: LowerPriority, withinClusterQueue: LowerPriority}, resourceGroups: [{coveredResources: [cpu], flavors: [
			{name: a, resources: [{name: cpu, nominalQuota: 1, borrowingLimit: 2, lendingLimit: 1}]}, {name: b, resources: [{name: cpu, nominalQuota: 2, borrowingLimit: 3}]}]}]}`,
			gang.Queue{
				Source: gang.Kueue, Parent: "p", Weight: new(0.5), Closed: true, Namespaces: &metav1.LabelSelector{}, Reclaims: gang.ReclaimLower,
				Guarantee: amounts("cpu", "3"), BorrowLimit: amounts("cpu", "5"), Flavors: map[v1.ResourceName][]string{"cpu": {"a", "b"}},
			},
		},
		"a ClusterQueue that evicts nothing, by default": {
			clusterQueue, `spec: {namespaceSelector: {}, queueingStrategy: StrictFIFO}`,
			gang.Queue{Source: gang.Kueue, Namespaces: &metav1.LabelSelector{}, Strict: true, Reclaims: gang.ReclaimNever, NeverPreempts: true},
		},
		"Cohort":       {cohort, `spec: {parentName: p}`, gang.Queue{Source: gang.Kueue, Parent: "p"}},
		"LocalQueue":   {localQueue, `spec: {clusterQueue: p, stopPolicy: None}`, gang.Queue{Source: gang.Kueue, Parent: "p"}},
		"ElasticQuota": {elasticQuota, `spec: {min: {cpu: 1}, max: {cpu: 2}}`, gang.Queue{Source: gang.Coscheduling, Guarantee: amounts("cpu", "1"), Cap: amounts("cpu", "2")}},
	} {
		got := readQueue(t, c.kind, c.rest)
		if diff := cmp.Diff(&c.want, got, cmpopts.IgnoreFields(gang.Queue{}, "TypeMeta", "ObjectMeta"), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAQueueNamesWhatIsWrongWithIt(t *testing.T) {
	for _, c := range []struct {
		kind, rest, want string
		unsupported      bool
	}{
		{volcanoQueue, `spec: {weight: -1}`, "weight is -1", false},
		{volcanoQueue, `spec: {weight: many}`, "weight", false},
		{volcanoQueue, `spec: {deserved: {cpu: lots}}`, "quantities", false},
		{volcanoQueue, `spec: {guarantee: {resource: {cpu: -1}}}`, `spec.guarantee.resource["cpu"] is negative`, false},
		{volcanoQueue, `spec: {capability: {deviceclass/gpu: 1}}`, "device class in spec.capability", true},
		{volcanoQueue, `spec: {affinity: {nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [a]}}}`, "spec.affinity", true},
		{kaiQueue, `spec: {resources: {gpu: {limit: -2}}}`, "spec.resources.gpu", false},
		{kaiQueue, `spec: {resources: {tpu: {}}}`, "spec.resources.tpu", true},
		{clusterQueue, `spec: {}`, "spec.namespaceSelector", false},
		{clusterQueue, `spec: {namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}}`, "namespace selector", false},
		{clusterQueue, `spec: {namespaceSelector: {}, preemption: {reclaimWithinCohort: All}}`, "spec.preemption.reclaimWithinCohort", false},
		{clusterQueue, `spec: {namespaceSelector: {}, admissionChecksStrategy: {admissionChecks: [{name: a}]}}`, "admissionChecks", true},
		{localQueue, `spec: {}`, "spec.clusterQueue", false},
		{flavor, `spec: {tolerations: [{operator: Exists}]}`, "spec.tolerations", true},
		{elasticQuota, `spec: {max: {cpu: -1}}`, "spec.max", false},
	} {
		err := readQueue(t, c.kind, c.rest).Validate()
		if !errors.Is(err, gang.ErrInvalid) || !strings.Contains(err.Error(), c.want) || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("%s: got %v, want an error with %q", c.rest, err, c.want)
		}
	}
	for _, weight := range []float64{math.NaN(), math.Inf(1), 1e-300} {
		if (&gang.Queue{Weight: &weight}).Validate() == nil {
			t.Errorf("a weight of %v is taken", weight)
		}
	}
}
