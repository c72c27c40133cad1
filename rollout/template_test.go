package rollout_test

import (
	"hash/fnv"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/rollout"
)

func TestHash(t *testing.T) {
	want := fnv.New32a()
	_, _ = want.Write([]byte(`{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"image":"v1","name":"","resources":{}}]}}`))
	tmpl := template("v1")
	tmpl.Labels["pod-template-hash"] = "ignored"
	if got, err := rollout.Pods.Hash(&tmpl, nil); got != want.Sum32() || err != nil {
		t.Errorf("got %d, %v; want %d", got, err, want.Sum32())
	}
	_, _ = want.Write([]byte{1, 0, 0, 0})
	if got, _ := rollout.Pods.Hash(&tmpl, new(int32(1))); got != want.Sum32() {
		t.Errorf("after a collision: got %d, want %d", got, want.Sum32())
	}
	if got := rollout.EncodeHash(1415952421); got != "5859f96865" {
		t.Errorf("encoded as %q", got)
	}
}

func TestLongNamesAreCut(t *testing.T) {
	for _, name := range []string{strings.Repeat("a", 253), "a" + strings.Repeat(".a", 126)} {
		got := rollout.SetName(name, 1415952421)
		if problems := validation.IsDNS1123Subdomain(got); len(problems) > 0 || len(got) < 252 || !strings.HasSuffix(got, "-5859f96865") {
			t.Errorf("got %q: %v", got, problems)
		}
	}
}

func TestTemplatesCompareByMeaning(t *testing.T) {
	memory := func(amount string) *rollout.Template {
		return &rollout.Template{Pod: &v1.PodSpec{Overhead: v1.ResourceList{"memory": resource.MustParse(amount)}}}
	}
	machine := func(spec string) *rollout.Template { return &rollout.Template{Machine: []byte(spec)} }
	for i, tt := range []struct {
		a, b *rollout.Template
		want bool
	}{
		{memory("1Gi"), memory("1073741824"), true},
		{memory("1Gi"), memory("1G"), false},
		{machine(`{"a":1,"b":2}`), machine(`{"b": 2, "a": 1, "taints": [], "metadata": {"creationTimestamp": null}}`), true},
		{machine(`{"providerSpec":{"spot":{}}}`), machine(`{"providerSpec":{}}`), false},
		{machine(`{"id":9007199254740993}`), machine(`{"id":9007199254740992}`), false},
	} {
		if got := rollout.Pods.SameTemplate(tt.a, tt.b); got != tt.want {
			t.Errorf("pair %d: got %v", i, got)
		}
	}
}

func TestEmptyKeyAddsNothing(t *testing.T) {
	if got := rollout.WithLabel(nil, "", "x"); len(got) != 0 {
		t.Errorf("got labels %v", got)
	}
	if got := rollout.SelectorWithLabel(nil, "", "x"); !cmp.Equal(got, &metav1.LabelSelector{}) {
		t.Errorf("got selector %v", got)
	}
}

func TestCollisionRaisesTheCount(t *testing.T) {
	d := deployment(1, "1", "0")
	first, _ := sync(t, d, nil)
	step, all := sync(t, d, sets(set(first.Create.Name, 1)))
	if all[1].Name == all[0].Name || !cmp.Equal(step.Status.CollisionCount, new(int32(1))) {
		t.Errorf("created %q with collision count %v", all[1].Name, step.Status.CollisionCount)
	}
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestReplicaSetAdapter(t *testing.T) {
	source := parse[appsv1.Deployment](t, `
metadata: {name: web, namespace: shop, uid: u1, annotations: {cause: test}}
spec:
  replicas: 4
  minReadySeconds: 3
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: v1}]}}`)
	before := source.DeepCopy()
	d := rollout.FromDeployment(source)
	step, _ := sync(t, d, nil)
	got := step.Create.ReplicaSet()
	want := parse[appsv1.ReplicaSet](t, strings.ReplaceAll(`
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web-HASH
  namespace: shop
  labels: &labels {app: web, pod-template-hash: "HASH"}
  annotations: {cause: test, deployment.kubernetes.io/revision: "1", deployment.kubernetes.io/desired-replicas: "4", deployment.kubernetes.io/max-replicas: "5"}
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u1, controller: true, blockOwnerDeletion: true}]
spec:
  replicas: 4
  minReadySeconds: 3
  selector: {matchLabels: *labels}
  template: {metadata: {labels: *labels}, spec: {containers: [{name: c, image: v1}]}}`, "HASH", strings.TrimPrefix(got.Name, "web-")))
	if diff := cmp.Diff(want, got); diff != "" || !cmp.Equal(before, source) {
		t.Errorf("the source changed, or (-want +got):\n%s", diff)
	}

	pod := func(owner, phase string) *v1.Pod {
		return parse[v1.Pod](t, "{metadata: {namespace: shop, ownerReferences: [{kind: ReplicaSet, name: "+owner+", controller: true}]}, status: {phase: "+phase+"}}")
	}
	back := rollout.FromReplicaSet(got, pod(got.Name, "Unknown"), pod(got.Name, "Failed"), pod("other", "Running"), nil)
	if back.Status.Unfinished != 1 || !d.Owns(back) {
		t.Errorf("got %d unfinished pods, owned: %v", back.Status.Unfinished, d.Owns(back))
	}
	if step, _ := sync(t, d, sets(back)); !step.Idle() {
		t.Errorf("got %+v after creating the set", step)
	}
	d.UID = "u2"
	if d.Owns(back) {
		t.Error("a namesake owns the set")
	}
}

func TestMachineAdapter(t *testing.T) {
	const header = "apiVersion: cluster.k8s.io/v1alpha1\nkind: MachineDeployment\nmetadata: {name: pool}\n"
	d, err := rollout.FromMachineDeployment(parse[unstructured.Unstructured](t, header+`
spec: {replicas: 8, template: {metadata: {labels: {pool: a}}, spec: {versions: {kubelet: 1.37.0}}}}
status: {replicas: 8}`))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := d.Limits(); got != (rollout.Limits{Replicas: 8, Surge: 1}) || d.Status.Replicas != 8 {
		t.Errorf("got limits %+v and status %+v", got, d.Status)
	}
	step, _ := sync(t, d, nil)
	u, err := step.Create.MachineSet()
	if err != nil {
		t.Fatal(err)
	}
	hash, _ := rollout.Machines.Hash(&d.Template, nil)
	if u.GetName() != "pool-"+rollout.EncodeHash(hash) || u.GetLabels()["machine-template-hash"] != strconv.FormatUint(uint64(hash), 10) ||
		u.GetAnnotations()["machinedeployment.clusters.k8s.io/max-replicas"] != "9" {
		t.Errorf("got %v", u)
	}
	u.Object["status"] = map[string]any{"replicas": int64(8), "availableReplicas": int64(3)}
	back, err := rollout.FromMachineSet(u)
	if err != nil {
		t.Fatal(err)
	}
	step, _ = sync(t, d, sets(set("a", 0), set("b", 0), back))
	if step.Create != nil || step.Status.Available != 3 || step.Status.ProgressReason != "FoundNewMachineSet" || !d.Owns(back) {
		t.Errorf("got %+v after creating the set", step)
	}
	if got, _ := d.Prune(sets(set("a", 0), set("b", 0), back)); !cmp.Equal(got, []string{"a"}) {
		t.Errorf("pruned %v, want a history of 1", got)
	}
	if got := d.Kind.CreateFailedReason(); got != "MachineSetCreateError" {
		t.Errorf("got reason %q", got)
	}

	for _, bad := range []*unstructured.Unstructured{nil, u, parse[unstructured.Unstructured](t, header+"spec: {replicas: 4294967306}")} {
		if _, err := rollout.FromMachineDeployment(bad); err == nil {
			t.Errorf("accepted %v", bad)
		}
	}
}

func TestMergePatch(t *testing.T) {
	step, _ := sync(t, deployment(0, "1", "0", paused), sets(set("old", 2, func(s *rollout.Set) { s.ResourceVersion = "7" })))
	want := `{"metadata":{"resourceVersion":"7","annotations":{"` + prefix + `desired-replicas":"0","` + prefix + `max-replicas":"1"}},` +
		`"spec":{"replicas":0,"minReadySeconds":0}}`
	if got := string(step.Updates[0].MergePatch()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
