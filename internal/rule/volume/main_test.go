package volume

import (
	"context"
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
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/labels"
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

// world is a store with the objects that it indexes, as a cluster keeps them.
type world struct {
	*Store
	objects model.Store
}

func storeOf(objects ...metav1.Object) *world {
	w := &world{Store: &Store{}}
	w.add(objects...)
	return w
}

func (w *world) add(objects ...metav1.Object) {
	for _, obj := range objects {
		w.remove(obj)
		if pod, ok := obj.(*v1.Pod); ok {
			w.Reside(pod, 1)
		} else {
			w.objects.Put(model.ListOf(obj), obj)
			w.Index(obj, 1)
		}
	}
}

func (w *world) remove(obj metav1.Object) {
	list := model.ListOf(obj)
	if pod, ok := obj.(*v1.Pod); ok {
		if h := w.hosts.Get(pod.Spec.NodeName); h != nil && slices.Contains(h.residents, pod) {
			w.Reside(pod, -1)
		}
	} else if old := w.objects.Lookup(list, list.KeyOf(obj)); old != nil {
		w.Index(w.objects.Remove(list, old), -1)
	}
}

func (w *world) begin(nodes []*v1.Node, pods ...*v1.Pod) *Rules {
	afresh := func(_ string, evaluate func() labels.Bitset) labels.Bitset { return evaluate() }
	return w.Begin(rule.Scene{Ctx: context.Background(), Objects: &w.objects, Nodes: nodes, Index: affinity.NewNodes(nodes), Remember: afresh}, pods).(*Rules)
}

type binding model.ClaimBinding

// attempt is a state that remembers its grants, as a ledger does.
type attempt struct {
	*state
	grants []rule.Grant
}

func start(r *Rules) *attempt { return &attempt{state: r.NewState().(*state)} }

func (a *attempt) Add(pod *v1.Pod, n *Need, node int32) []binding {
	a.grants = append(a.grants, a.Choose(n, node))
	a.Apply(a.grants[len(a.grants)-1], node, 1)
	return describe(a.rules, pod, a.grants[len(a.grants)-1])
}

// Remove undoes the latest grant for the need.
func (a *attempt) Remove(n *Need, node int32) {
	for i, g := range slices.Backward(a.grants) {
		if g.Need() == n {
			a.Apply(g, node, -1)
			a.grants = slices.Delete(a.grants, i, i+1)
			return
		}
	}
}

func describe(r *Rules, pod *v1.Pod, g rule.Grant) (all []binding) {
	var bindings model.Bindings
	r.Describe(pod, g, &bindings)
	for _, b := range bindings.Claims {
		all = append(all, binding(b))
	}
	return all
}

// objectsOf lists what a store holds of a snapshot.
func objectsOf(s *model.Snapshot) []metav1.Object {
	idle := func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" || !new(Store).Concerns(pod) }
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
func plan(t failer, s *world, nodes []*v1.Node, pods ...*v1.Pod) (*Rules, []*Need) {
	t.Helper()
	r := s.begin(nodes, pods...)
	var needs []*Need
	for _, pod := range pods {
		n, err := r.need(pod)
		if err != nil {
			t.Fatalf("Need: %v", err)
		}
		needs = append(needs, n)
	}
	return r, needs
}

// verdicts returns the reason against each node.
func verdicts(b *attempt, n *Need) []string {
	reasons := make([]string, len(b.rules.Nodes))
	for node := range reasons {
		if i := slices.IndexFunc(n.traits.Masks, func(m rule.Mask) bool { return !m.Nodes.Has(node) }); i >= 0 {
			reasons[node] = n.traits.Masks[i].Detail
		} else if n.traits.Stateful {
			reasons[node] = b.Check(n, int32(node))
		}
	}
	return reasons
}
