package affinity_test

import (
	"fmt"
	"iter"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/affinity"
)

func plainPod() *v1.Pod {
	return podWith(`containers: [{name: app, ports: [{containerPort: 8080}], resources: {requests: {cpu: 250m, memory: 1Gi}}}],
 tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
  {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]`)
}

// runningPod is plainPod with limits, and with the status that a kubelet writes.
func runningPod() *v1.Pod {
	pod := plainPod()
	c := &pod.Spec.Containers[0]
	c.Resources.Limits = c.Resources.Requests.DeepCopy()
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: c.Name, AllocatedResources: c.Resources.Requests.DeepCopy(), Resources: c.Resources.DeepCopy()}}
	return pod
}

// fullPod sets every field that a translation reads.
func fullPod() *v1.Pod {
	const (
		selector = `{matchLabels: {app: web}, matchExpressions: [{key: rev, operator: In, values: ["2", "1"]}, {key: old, operator: DoesNotExist}]}`
		podTerm  = `{topologyKey: zone, namespaces: [b, a], labelSelector: ` + selector + `, namespaceSelector: ` + selector + `, matchLabelKeys: [tier], mismatchLabelKeys: [tenant]}`
		podRule  = `{` + required + `: [` + podTerm + `], ` + preferred + `: [{weight: 5, podAffinityTerm: {topologyKey: zone, matchLabelKeys: [tier],
 labelSelector: {matchExpressions: [{key: tier, operator: In, values: [old]}]}}}]}`
		nodeTerm = `{matchExpressions: [{key: a, operator: In, values: [c, b]}], matchFields: [{key: metadata.name, operator: NotIn, values: [m]}]}`
	)
	return parse[v1.Pod](`
metadata: {namespace: shop, name: web, generation: 1, labels: {app: web, rev: "2", tier: a, tenant: b, shard: c, taskType: Rabbit, networkRequirement: "5"}}
spec:
  containers:
  - {name: a, resources: {requests: {cpu: 1, a/b: 1}, limits: {memory: 5}}, ports: [{containerPort: 1}, {hostPort: 2, hostIP: "::1", protocol: UDP}]}
  - {name: b, restartPolicyRules: [{action: RestartAllContainers}], volumeMounts: [{bindMountOptions: [noexec]}]}
  initContainers: [{name: c, restartPolicy: Always, resources: {requests: {memory: 2}}, ports: [{hostPort: 3}]}]
  resources: {limits: {hugepages-2Mi: 4}}
  overhead: {cpu: 1}
  hostNetwork: true
  hostUsers: false
  priorityClassName: high
  priority: 1
  resourceClaims: [{name: a}]
  nodeSelector: {a: b, c: d, e: f}
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 1}]
  affinity: {podAffinity: ` + podRule + `, podAntiAffinity: ` + podRule + `,
    nodeAffinity: {` + required + `: {nodeSelectorTerms: [` + nodeTerm + `]}, ` + preferred + `: [{weight: 1, preference: ` + nodeTerm + `}]}}
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor,
    matchLabelKeys: [shard], labelSelector: ` + selector + `}
status:
  conditions: [{type: PodResizePending, reason: Deferred}]
  containerStatuses: [{name: a, allocatedResources: {cpu: 3}, resources: {requests: {memory: 9}}}]`)
}

// edits changes each value under v in turn, yields its path, and changes it back.
func edits(v reflect.Value, path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		try := func(changed reflect.Value) {
			old := reflect.ValueOf(v.Interface())
			v.Set(changed.Convert(v.Type()))
			yield(path)
			v.Set(old)
		}
		if v.CanSet() && !v.IsZero() {
			try(reflect.Zero(v.Type()))
		}
		switch v.Kind() {
		case reflect.String:
			try(reflect.ValueOf(v.String() + "1"))
		case reflect.Int32, reflect.Int64:
			try(reflect.ValueOf(v.Int() + 1))
		case reflect.Bool:
			try(reflect.ValueOf(!v.Bool()))
		case reflect.Pointer:
			if !v.IsNil() {
				edits(v.Elem(), path)(yield)
			}
		case reflect.Slice:
			for i := range v.Len() {
				edits(v.Index(i), fmt.Sprintf("%s[%d]", path, i))(yield)
			}
		case reflect.Map:
			for _, key := range v.MapKeys() {
				value := reflect.New(v.Type().Elem()).Elem()
				value.Set(v.MapIndex(key))
				for path := range edits(value, fmt.Sprintf("%s[%s]", path, key)) {
					v.SetMapIndex(key, value)
					yield(path)
				}
				v.SetMapIndex(key, value)
			}
		case reflect.Struct:
			if v.Type() == reflect.TypeFor[resource.Quantity]() {
				try(reflect.ValueOf(resource.MustParse("77")))
				try(reflect.ValueOf(resource.MustParse("-1")))
			}
			for field, value := range v.Fields() {
				if field.IsExported() {
					edits(value, path+"."+field.Name)(yield)
				}
			}
		}
	}
}

func TestEqualKeysMeanEqualResults(t *testing.T) {
	pod := fullPod()
	pending, bound := map[string]*affinity.Constraints{}, map[string]*affinity.Footprint{}
	visit := func(path string) {
		c, _ := affinity.Translate(pod)
		key := string(affinity.AppendKey(nil, pod))
		if earlier, ok := pending[key]; ok && !reflect.DeepEqual(earlier, c) {
			t.Errorf("AppendKey misses %s:\n%s", path, cmp.Diff(earlier, c))
		}
		pending[key] = c
		f := affinity.FootprintOf(pod)
		key = string(affinity.AppendFootprintKey(nil, pod))
		if earlier, ok := bound[key]; ok && !reflect.DeepEqual(earlier, f) {
			t.Errorf("AppendFootprintKey misses %s:\n%s", path, cmp.Diff(earlier, f))
		}
		bound[key] = f
	}
	translate(t, pod)
	visit("nothing")
	for path := range edits(reflect.ValueOf(pod), "pod") {
		visit(path)
	}
	if len(pending) < 100 {
		t.Errorf("only %d distinct keys: the edits do not reach the fields", len(pending))
	}
}

func TestResultsShareNothingWithThePod(t *testing.T) {
	pod := fullPod()
	got, want := translate(t, pod), translate(t, fullPod())
	same(t, "pod after translation", fullPod(), pod)
	for path := range edits(reflect.ValueOf(pod), "pod") {
		if !reflect.DeepEqual(want, got) {
			t.Errorf("editing %s changed the constraints", path)
		}
	}
}

func TestReplicasShareAKey(t *testing.T) {
	replica := func(i int) *v1.Pod {
		pod := fullPod()
		pod.Name, pod.Labels["apps.kubernetes.io/pod-index"] = fmt.Sprint("web-", i), fmt.Sprint(i)
		pod.Spec.Volumes = []v1.Volume{{Name: fmt.Sprint("token-", i)}}
		pod.Spec.Overhead["cpu"] = resource.MustParse([]string{"1", "1000m"}[i%2])
		return pod
	}
	first := replica(0)
	for i := 1; i < 10; i++ {
		pod := replica(i)
		same(t, "key", affinity.AppendKey(nil, first), affinity.AppendKey(nil, pod))
		pod.Spec.Affinity.NodeAffinity = podWith(nodeTerms(`{matchFields: [{values: [` + pod.Name + `]}]}`)).Spec.Affinity.NodeAffinity
		same(t, "footprint key of a pinned pod", affinity.AppendFootprintKey(nil, first), affinity.AppendFootprintKey(nil, pod))
	}
}

func TestKeysDoNotAllocate(t *testing.T) {
	pod, buffer := fullPod(), make([]byte, 0, 4096)
	same(t, "allocations", 0, testing.AllocsPerRun(10, func() { affinity.AppendFootprintKey(affinity.AppendKey(buffer, pod), pod) }))
}
