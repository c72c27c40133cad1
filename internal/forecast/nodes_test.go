package forecast

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"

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

const threeZones = `
nodes:
  - {metadata: {name: a, labels: {zone: a, host: a, pool: x}}, status: {allocatable: {cpu: "2", pods: "9"}}}
  - {metadata: {name: a2, labels: {zone: z, host: a2, pool: x}}, status: {allocatable: {cpu: "2", pods: "9"}}}
  - {metadata: {name: a3, labels: {zone: z, host: a3, pool: x}}, status: {allocatable: {cpu: "2", pods: "9"}}}
  - {metadata: {name: big, labels: {zone: z, host: big, pool: x}}, status: {allocatable: {cpu: "8", pods: "9"}}}
  - {metadata: {name: tainted, labels: {zone: c}}, spec: {taints: [{key: k, effect: NoSchedule}]}, status: {allocatable: {cpu: "9"}}}
  - {metadata: {name: added-1}}
csiNodes: [{metadata: {name: big}}]
pods:
  - {metadata: {name: static, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: big}}
  - {metadata: {name: plain}, spec: {nodeName: big}}
`

func TestSkew(t *testing.T) {
	x := newIndex(parse[model.Snapshot](t, threeZones))
	var placed labelled[*v1.Pod]
	for _, p := range [][2]string{
		{"{labels: {app: web, v: new}}", "a"}, {"{labels: {app: web, v: old}}", "a"}, {"{labels: {app: web, v: old}}", "a"},
		{"{labels: {app: web, v: new}}", "big"}, {"{labels: {app: db}}", "a"}, {"{namespace: other, labels: {app: web}}", "a"},
	} {
		placed.all = append(placed.all, parse[v1.Pod](t, "{metadata: "+p[0]+", spec: {nodeName: "+p[1]+"}}"))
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
		c := &pod.Spec.TopologySpreadConstraints[0]
		if got := x.skew(pod, c, placed.matching(pod.Namespace, c.LabelSelector)); got != tt.want {
			t.Errorf("%s; %s: got %d, want %d", tt.spec, tt.constraint, got, tt.want)
		}
	}
}

func TestModelsAndCopies(t *testing.T) {
	x := newIndex(parse[model.Snapshot](t, threeZones))
	var got []string
	for _, node := range x.models([]replica{{node: "a3"}}) {
		got = append(got, node.Name)
	}
	if diff := cmp.Diff([]string{"a3", "a", "big"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	objects := x.copies(x.nodes["big"], 1)
	if len(objects) != 3 {
		t.Fatalf("got %v, want a node, its CSINode and its static pod", objects)
	}
	if !cmp.Equal(objects[0].GetLabels(), map[string]string{"zone": "z", "host": "added-2", "pool": "x"}) ||
		objects[2].(*v1.Pod).Spec.NodeName != "added-2" || objects[1].(*storagev1.CSINode).Name != "added-2" {
		t.Errorf("got %v", objects)
	}
}
