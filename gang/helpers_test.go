package gang_test

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/gang"
)

// TestMain seeds the properties, unless RAPID_SEED or -rapid.seed does.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	m.Run()
}

type edit = func(*v1.Pod)

func pod(name string, edits ...edit) *v1.Pod {
	p := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}}}
	for _, e := range edits {
		e(p)
	}
	return p
}

func pods(prefix string, n int, edits ...edit) (out []*v1.Pod) {
	for i := range n {
		out = append(out, pod(fmt.Sprintf("%s-%d", prefix, i), edits...))
	}
	return out
}

func annotated(key, value string) edit { return func(p *v1.Pod) { p.Annotations[key] = value } }
func labelled(key, value string) edit  { return func(p *v1.Pod) { p.Labels[key] = value } }
func task(name string) edit            { return annotated(gang.VolcanoTaskKey, name) }
func percent(p string) edit            { return annotated(gang.PercentKey, p) }
func phase(phase v1.PodPhase) edit     { return func(p *v1.Pod) { p.Status.Phase = phase } }
func priority(n int32) edit            { return func(p *v1.Pod) { p.Spec.Priority = &n } }
func created(second int64) edit        { return func(p *v1.Pod) { p.CreationTimestamp = at(second) } }
func at(second int64) metav1.Time      { return metav1.NewTime(time.Unix(second, 0)) }

func bound(p *v1.Pod)    { p.Spec.NodeName = "node" }
func gated(p *v1.Pod)    { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "quota"}} }
func deleting(p *v1.Pod) { p.DeletionTimestamp = new(at(1)) }
func native(p *v1.Pod)   { p.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: new("g")} }

func ownedBy(apiVersion, kind string) edit {
	return func(p *v1.Pod) {
		p.OwnerReferences = append(p.OwnerReferences, metav1.OwnerReference{
			APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "u1", Controller: new(true),
		})
	}
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), u); err != nil {
		t.Fatal(err)
	}
	return u
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func only(g *gang.Group) gang.Lookup {
	return gang.Lookup{Group: func(gang.Key) *gang.Group { return g }}
}

func resolve(t *testing.T, members []*v1.Pod, lookup gang.Lookup) (*gang.Gang, error) {
	t.Helper()
	key, ok := gang.KeyOf(members[0])
	if !ok {
		t.Fatalf("pod %s is in no gang", members[0].Name)
	}
	return gang.Resolve(key, members, lookup)
}
