package workload_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/workload"
	"github.com/flowsched/flowsched/rollout"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func TestDaemonNodes(t *testing.T) {
	nodes := *parse[[]*v1.Node](t, `
- {metadata: {name: cordoned, labels: &pool {pool: a}}, spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}
- {metadata: {name: tainted, labels: *pool}, spec: {taints: [{key: k, effect: NoSchedule}]}}
- {metadata: {name: evicting, labels: *pool}, spec: {taints: [{key: k, effect: NoExecute}]}}
- {metadata: {name: other}}`)
	got, err := workload.DaemonNodes(parse[appsv1.DaemonSet](t, "spec: {template: {spec: {nodeSelector: {pool: a}}}}"), nodes, affinity.NewNodes(nodes))
	want := []rollout.DaemonNode{{Name: "cordoned", Run: true, Keep: true}, {Name: "tainted", Keep: true}, {Name: "evicting"}, {Name: "other"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestPodsOfOneWorkloadStayApart(t *testing.T) {
	set := parse[appsv1.StatefulSet](t, `{metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}],
  template: {spec: {affinity: {nodeAffinity: {}}, volumes: [{name: data, emptyDir: {}}]}}}}`)
	template := workload.StatefulTemplate(set, &set.Spec.Template, "db-1")
	a, b := v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	claims := workload.Identify(&a, set, 7)
	workload.Pin(&a, "n1")
	workload.Identify(&b, set, 8)
	workload.Pin(&b, "n2")
	ordinal, _ := workload.Ordinal(set, a.Name)
	got := []string{a.Labels[appsv1.PodIndexLabel], claims[0].Name, a.Spec.Volumes[0].PersistentVolumeClaim.ClaimName, workload.NodeOf(&a)}
	if diff := cmp.Diff([]string{"7", "data-db-7", "data-db-7", "n1"}, got); diff != "" || ordinal != 7 {
		t.Errorf("ordinal %d (-want +got):\n%s", ordinal, diff)
	}
}
