package forecast_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/internal/model"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func load(t *testing.T, text string) *forecast.Index {
	t.Helper()
	return forecast.NewIndex(parse[model.Snapshot](t, text))
}

func workload(t *testing.T, x *forecast.Index) *forecast.Workload {
	t.Helper()
	w, err := x.Workload(x.Deployments[0])
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestWorkloadFindsItsOwn(t *testing.T) {
	w := workload(t, load(t, `
deployments: [{metadata: {name: web}, spec: {selector: {matchLabels: &web {app: web}}, template: {metadata: {labels: *web}}}}]
replicaSets:
  - metadata: {name: owned, ownerReferences: [{kind: Deployment, name: web, controller: true}]}
  - {metadata: {name: orphan, labels: *web}, spec: {selector: {matchLabels: {v: a}}}}
  - {metadata: {name: empty, labels: *web}, spec: {replicas: 0}}
  - metadata: {name: foreign, labels: *web, ownerReferences: [{kind: Rollout, name: web, controller: true}]}
  - metadata: {name: elsewhere, namespace: other, labels: *web}
pods:
  - metadata: {name: a, ownerReferences: &owned [{kind: ReplicaSet, name: owned, controller: true}]}
  - {metadata: {name: failed, ownerReferences: *owned}, status: {phase: Failed}}
  - metadata: {name: adopted, labels: {v: a}}
  - metadata: {name: bare, labels: *web}
  - metadata: {name: stray, labels: {app: web, pod-template-hash: x}, ownerReferences: [{kind: ReplicaSet, name: web-x, controller: true}]}
`))
	got := map[string][]string{}
	for _, set := range w.Sets {
		got[set.Name] = nil
		for _, pod := range set.Pods {
			got[set.Name] = append(got[set.Name], pod.Name)
		}
	}
	if diff := cmp.Diff(map[string][]string{"owned": {"a"}, "orphan": {"adopted"}, "web-x": {"stray"}}, got); diff != "" || len(w.Retired) != 1 {
		t.Errorf("%d retired (-want +got):\n%s", len(w.Retired), diff)
	}
}

func TestPrototypeGetsWhatAdmissionAdded(t *testing.T) {
	x := load(t, `
deployments:
  - metadata: {name: web}
    spec:
      selector: {matchLabels: &web {app: web}}
      template:
        metadata: {labels: *web}
        spec: {runtimeClassName: gpu, containers: [{name: main, resources: {limits: {gpu: "1"}}}], volumes: &volumes [{name: v, persistentVolumeClaim: {claimName: data}}]}
replicaSets:
  - metadata: {name: old, labels: *web}
    spec:
      template:
        spec:
          runtimeClassName: gpu
          nodeSelector: {dropped: x}
          tolerations: [{key: dropped}]
          containers: [{name: main, resources: {requests: {memory: 1Gi}}}, {name: dropped}]
pods:
  - metadata: {name: a, ownerReferences: [{kind: ReplicaSet, name: old, controller: true}]}
    spec:
      nodeName: a
      priority: 7
      runtimeClassName: gpu
      nodeSelector: {dropped: x, added: x}
      tolerations: [{key: dropped}, {key: added}]
      initContainers: [{name: mesh}]
      containers: [{name: main, resources: {requests: {memory: 1Gi, cpu: "2"}}}, {name: dropped}]
persistentVolumeClaims: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}]
`)
	w := workload(t, x)
	step, err := w.Deployment.Next(nil)
	if err != nil {
		t.Fatal(err)
	}
	got := x.Prototype(w, step.Create)
	want := parse[v1.PodSpec](t, `
priority: 7
runtimeClassName: gpu
overhead: {}
nodeSelector: {added: x}
tolerations: [{key: added}]
initContainers: [{name: mesh}]
containers: [{name: main, resources: {limits: {gpu: "1"}, requests: {gpu: "1", cpu: "2"}}}]
volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`)
	if diff := cmp.Diff(*want, got.Spec); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if claims := x.SingleNodeClaims(got); !cmp.Equal(claims, []string{"data"}) {
		t.Errorf("got single-node claims %v", claims)
	}
}

const threeZones = `
nodes:
  - {metadata: {name: a, labels: {zone: a, host: a, pool: x}}, status: {allocatable: {cpu: "2"}}}
  - {metadata: {name: a2, labels: {zone: z, host: a2, pool: x}}, status: {allocatable: {cpu: "2"}}}
  - {metadata: {name: big, labels: {zone: z, host: big, pool: x}}, status: {allocatable: {cpu: "8"}}}
  - {metadata: {name: tainted, labels: {zone: c}}, spec: {taints: [{key: k, effect: NoSchedule}]}, status: {allocatable: {cpu: "9"}}}
  - {metadata: {name: added-1}}
csiNodes: [{metadata: {name: big}}]
pods:
  - {metadata: {name: static, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: big}}
  - {metadata: {name: plain}, spec: {nodeName: big}}
`

func TestSkew(t *testing.T) {
	x := load(t, threeZones)
	placed := map[*v1.Pod]string{}
	for _, p := range [][2]string{
		{"{labels: {app: web, v: new}}", "a"}, {"{labels: {app: web, v: old}}", "a"}, {"{labels: {app: web, v: old}}", "a"},
		{"{labels: {app: web, v: new}}", "big"}, {"{labels: {app: db}}", "a"}, {"{namespace: other, labels: {app: web}}", "a"},
	} {
		placed[parse[v1.Pod](t, "metadata: "+p[0])] = p[1]
	}
	for _, tt := range []struct {
		spec, constraint string
		want             int
	}{
		{"", "", 3},
		{"", "nodeTaintsPolicy: Honor", 2},
		{"", "nodeTaintsPolicy: Honor, minDomains: 3", 3},
		{"nodeSelector: {pool: x}", "", 2},
		{"nodeSelector: {pool: x}", "nodeAffinityPolicy: Ignore", 3},
		{"nodeSelector: {pool: x}", "matchLabelKeys: [v, absent]", 0},
		{"nodeSelector: {pool: none}", "", 0},
	} {
		pod := parse[v1.Pod](t, `{metadata: {namespace: default, labels: {app: web, v: new}}, spec: {topologySpreadConstraints:
  [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}, `+tt.constraint+`}], `+tt.spec+`}}`)
		if got := x.Skew(pod, &pod.Spec.TopologySpreadConstraints[0], maps.All(placed)); got != tt.want {
			t.Errorf("%s; %s: got %d, want %d", tt.spec, tt.constraint, got, tt.want)
		}
	}
}

func TestModelsAndCopies(t *testing.T) {
	x := load(t, threeZones)
	pod := parse[v1.Pod](t, "spec: {topologySpreadConstraints: [{topologyKey: zone}, {topologyKey: host}]}")
	var got []string
	for _, node := range x.Models(pod, *parse[v1.ResourceList](t, `{cpu: "1", pods: "1"}`), map[string]int{"a2": 1}) {
		got = append(got, node.Name)
	}
	if diff := cmp.Diff([]string{"a2", "a", "big"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	objects := x.Copier(x.Nodes[2]).Copies(1)
	if len(objects) != 3 {
		t.Fatalf("got %v, want a node, its static pod and its CSINode", objects)
	}
	if !cmp.Equal(objects[0].GetLabels(), map[string]string{"zone": "z", "host": "added-2", "pool": "x"}) ||
		objects[1].(*v1.Pod).Spec.NodeName != "added-2" || objects[2].(*storagev1.CSINode).Name != "added-2" {
		t.Errorf("got %v", objects)
	}
}
