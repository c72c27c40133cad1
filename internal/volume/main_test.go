package volume

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(400)
	m.Run()
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func same[T any](t failer, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func parse[T any](format string, args ...any) *T {
	obj := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), obj); err != nil {
		panic(err)
	}
	return obj
}

// threeNodes are a and b in the zone east, and c in west.
func threeNodes() []*v1.Node {
	return *parse[[]*v1.Node](`
- metadata: {name: a, labels: {host: a, topology.kubernetes.io/zone: east, fluid.io/s-default-data: "true"}}
- metadata: {name: b, labels: {host: b, topology.kubernetes.io/zone: east}}
- metadata: {name: c, labels: {host: c, topology.kubernetes.io/zone: west}}`)
}

func onHost(name string) string {
	return `nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [` + name + `]}]}]}}`
}

// bound makes a claim and a volume of one name, from the fields of the volume's spec.
func bound(name, spec string) []metav1.Object {
	return []metav1.Object{
		parse[v1.PersistentVolume](`{metadata: {name: %s}, spec: {claimRef: {name: %[1]s}, %s}}`, name, spec),
		parse[v1.PersistentVolumeClaim](`{metadata: {name: %s}, spec: {volumeName: %[1]s}, status: {phase: Bound}}`, name),
	}
}

func csi(handle string) string { return `csi: {driver: disk, volumeHandle: ` + handle + `}` }

func lateClass(provisioner string) metav1.Object {
	return parse[storagev1.StorageClass](`{metadata: {name: late}, provisioner: %q, volumeBindingMode: WaitForFirstConsumer}`, provisioner)
}

func lateClaim(name string, size int) *v1.PersistentVolumeClaim {
	return parse[v1.PersistentVolumeClaim](`{metadata: {name: %s}, spec: {storageClassName: late, resources: {requests: {storage: %d}}}}`, name, size)
}

func freeVolume(name string, size int, spec string) *v1.PersistentVolume {
	return parse[v1.PersistentVolume](`{metadata: {name: %s}, spec: {storageClassName: late, capacity: {storage: %d}, %s}, status: {phase: Available}}`, name, size, spec)
}

func limitOn(node, driver string, count int) *storagev1.CSINode {
	return parse[storagev1.CSINode](`{metadata: {name: %s}, spec: {drivers: [{name: %s, allocatable: {count: %d}}]}}`, node, driver, count)
}

// podOn makes a pod from claim names and, in braces, inline volumes.
func podOn(node string, volumes ...string) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{NodeName: node}}
	for _, v := range volumes {
		if !strings.HasPrefix(v, "{") {
			v = `{persistentVolumeClaim: {claimName: ` + v + `}}`
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, *parse[v1.Volume]("%s", v))
	}
	return pod
}

func pending(volumes ...string) *v1.Pod { return podOn("", volumes...) }

func storeOf(objects ...metav1.Object) *Store {
	s := &Store{}
	for _, obj := range objects {
		if pod, ok := obj.(*v1.Pod); ok {
			s.AddPod(pod)
		} else {
			s.Upsert(obj)
		}
	}
	return s
}

// objectsOf lists what a store holds of a snapshot.
func objectsOf(s *model.Snapshot) []metav1.Object {
	idle := func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" || !Uses(pod) }
	return slices.Concat(objects(s.PersistentVolumes), objects(s.PersistentVolumeClaims), objects(s.StorageClasses), objects(s.CSINodes),
		objects(s.CSIDrivers), objects(s.CSIStorageCapacities), objects(s.VolumeAttachments), objects(slices.DeleteFunc(slices.Clone(s.Pods), idle)))
}

func objects[T metav1.Object](list []T) (all []metav1.Object) {
	for _, obj := range list {
		all = append(all, obj)
	}
	return all
}

// plan starts a plan for pods that have nothing to wait for.
func plan(t failer, s *Store, nodes []*v1.Node, pods ...*v1.Pod) (*Rules, []*Need) {
	t.Helper()
	r := s.NewRules(nodes, affinity.NewNodes(nodes))
	for _, pod := range pods {
		r.Expect(pod)
	}
	var needs []*Need
	for _, pod := range pods {
		n, err := r.Need(pod, nil)
		if err != nil {
			t.Fatalf("Need: %v", err)
		}
		needs = append(needs, n)
	}
	return r, needs
}

// verdicts returns the reason against each node.
func verdicts(b *Book, n *Need) []string {
	reasons := make([]string, len(b.rules.nodes))
	for node := range reasons {
		if i := slices.IndexFunc(n.Allowed, func(m Mask) bool { return !m.Nodes.Has(node) }); i >= 0 {
			reasons[node] = n.Allowed[i].Reason
		} else if n.Dynamic {
			reasons[node] = b.Check(n, int32(node))
		}
	}
	return reasons
}
