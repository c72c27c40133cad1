package affinity_test

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels/dataset"
)

func fixtureNodes() []*v1.Node {
	return *parse[[]*v1.Node](`
- {metadata: {name: a, labels: {A: "", P: "", zone: east, topology.kubernetes.io/zone: z1, topology.kubernetes.io/region: r1, fluid.io/s-shop-one: "true"}}}
- {metadata: {name: b, labels: {A: "", zone: west, topology.kubernetes.io/zone: z1, topology.kubernetes.io/region: r1, fluid.io/s-shop-two: "true"}}}
- {metadata: {name: c, labels: {B: "", zone: east, topology.kubernetes.io/zone: z2, topology.kubernetes.io/region: r1}}}
- {metadata: {name: d, labels: {B: "", P: "", topology.kubernetes.io/zone: z3, topology.kubernetes.io/region: r2}}}`)
}

func fixtureStorage() affinity.Storage {
	claims := *parse[map[string]*v1.PersistentVolumeClaim](`
shop/p: {spec: {volumeName: p}, status: {phase: Bound}}
shop/zones: {spec: {volumeName: zones}, metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes"}}}
shop/named: {spec: {volumeName: named}, status: {phase: Bound}}
shop/one: {metadata: {name: one}, spec: {volumeName: plain}, status: {phase: Bound}}
shop/two: {metadata: {name: two, labels: {fluid.io/dataset: two}}, spec: {volumeName: plain}, status: {phase: Bound}}
shop/managed: {metadata: {name: managed, labels: {fluid.io/managed-by: one}}, spec: {volumeName: plain}, status: {phase: Bound}}
shop/late: {metadata: {name: late}, spec: {storageClassName: late}}
shop/early: {spec: {storageClassName: early}}
shop/classless: {}
shop/strange: {metadata: {annotations: {volume.beta.kubernetes.io/storage-class: gone}}, spec: {storageClassName: late}}
shop/half: {spec: {volumeName: p}}
shop/orphan: {spec: {volumeName: gone}, status: {phase: Bound}}
shop/lost: {spec: {volumeName: p}, status: {phase: Lost}}
shop/leaving: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, spec: {volumeName: p}, status: {phase: Bound}}
shop/web-own: {metadata: {ownerReferences: [{uid: web, controller: true}]}, spec: {volumeName: p}, status: {phase: Bound}}
shop/web-foreign: {spec: {volumeName: p}, status: {phase: Bound}}`)
	volumes := *parse[map[string]*v1.PersistentVolume](`
plain: {}
p: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: P, operator: Exists}]}]}}}}
named: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [c]}]}]}}}}
zones: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [
  {matchExpressions: [{key: zone, operator: In, values: [east]}]}, {matchExpressions: [{key: zone, operator: In, values: [west]}]}]}}}}`)
	classes := *parse[map[string]*storagev1.StorageClass](`{early: {}, late: {volumeBindingMode: WaitForFirstConsumer}}`)
	return affinity.Storage{
		Claim:  func(namespace, name string) *v1.PersistentVolumeClaim { return claims[namespace+"/"+name] },
		Volume: func(name string) *v1.PersistentVolume { return volumes[name] },
		Class:  func(name string) *storagev1.StorageClass { return classes[name] },
	}
}

// mounting adds claims to the pod. A name that starts with + is an ephemeral volume's.
func mounting(pod *v1.Pod, claims ...string) *v1.Pod {
	pod.UID = "web"
	for _, name := range claims {
		volume := v1.Volume{VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}
		if name[0] == '+' {
			volume = v1.Volume{Name: name[1:], VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	}
	return pod
}

func requiring(pod *v1.Pod, datasets ...string) *v1.Pod {
	for _, name := range datasets {
		pod.Labels["fluid.io/dataset."+name+".sched"] = "required"
	}
	return pod
}

func TestLocalityRequired(t *testing.T) {
	const a, b = `{matchExpressions: [{key: A, operator: Exists}]}`, `{matchExpressions: [{key: B, operator: Exists}]}`
	nodes := fixtureNodes()
	index := affinity.NewNodes(nodes)
	for name, tc := range map[string]struct {
		pod  *v1.Pod
		want string
	}{
		"(A or B) and P":           {mounting(podWith(nodeTerms(a+","+b)), "p"), "ad"},
		"A and (east or west)":     {mounting(podWith(nodeTerms(a)), "zones"), "ab"},
		"every volume counts":      {mounting(podWith(""), "p", "zones", "one"), "a"},
		"a volume's matchFields":   {mounting(podWith(""), "named"), "c"},
		"ephemeral volume":         {mounting(podWith(""), "+own"), "ad"},
		"required dataset":         {requiring(mounting(podWith(""), "two"), "two"), "b"},
		"managing dataset":         {requiring(mounting(podWith(""), "managed"), "managed"), "a"},
		"two datasets need both":   {requiring(mounting(podWith(""), "managed", "two"), "managed", "two"), ""},
		"dataset and zone":         {requiring(mounting(podWith("nodeSelector: {topology.kubernetes.io/zone: z1}"), "two"), "two"), "b"},
		"unmounted dataset is not": {requiring(mounting(podWith(""), "one"), "two"), "abcd"},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := fixtureStorage().Locality(tc.pod, index)
			if err != nil {
				t.Fatal(err)
			}
			feasible := index.Feasible(translate(t, tc.pod))
			for _, s := range l.Required {
				feasible.And(index.Select(s))
			}
			same(t, "nodes", tc.want, names(nodes, feasible))
		})
	}
}

func TestLocalityPreferred(t *testing.T) {
	nodes := fixtureNodes()
	scores := func(s affinity.Storage, claim string, index *affinity.Nodes) (scores [4]int32) {
		l, err := s.Locality(mounting(podWith(""), claim), index)
		if err != nil {
			t.Fatal(err)
		}
		for i, node := range nodes {
			for _, p := range l.Preferred {
				if p.Term.Matches(node) {
					scores[i] += p.Weight
				}
			}
		}
		return scores
	}
	s, index := fixtureStorage(), affinity.NewNodes(nodes)
	same(t, "node, zone, region, elsewhere", [4]int32{170, 70, 20, 0}, scores(s, "managed", index))
	same(t, "without an index", [4]int32{100}, scores(s, "managed", nil))
	same(t, "a claim that Fluid has not marked", [4]int32{}, scores(s, "one", index))
	s.Weights = &dataset.Weights{Zone: 3}
	same(t, "own weights", [4]int32{3, 3}, scores(s, "managed", index))
}

func TestLocalityWaits(t *testing.T) {
	for claim, want := range map[string]string{
		"absent": `"absent" not found`, "early": "binds immediately", "classless": "no storage class", "strange": `"gone" is not found`,
		"half": "not bound", "orphan": `"gone", which is not found`, "lost": "has lost", "leaving": "being deleted",
		"+absent": `"web-absent" has not been created`, "+foreign": "not created for this pod",
	} {
		_, err := fixtureStorage().Locality(mounting(podWith(""), "p", claim), nil)
		if !errors.Is(err, affinity.ErrWaiting) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", claim, err, want)
		}
	}
	if _, err := (affinity.Storage{}).Locality(mounting(podWith(""), "p"), nil); !errors.Is(err, affinity.ErrWaiting) {
		t.Errorf("no look-ups: got error %v", err)
	}
	l, err := fixtureStorage().Locality(mounting(podWith(""), "late"), nil)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "first consumer", &affinity.Locality{Unbound: []string{"late"}}, l)
}

func TestEditedPodIsTranslatedAfresh(t *testing.T) {
	pod := mounting(podWith(`tolerations: [{key: a}, {key: b}], containers: [`+asks("ephemeral-storage: 1")+`]`), "p")
	want := translate(t, pod)
	pod.Labels[affinity.ClassLabel], pod.Labels[affinity.BandwidthLabel] = "Devil", "9"
	pod.Spec.Containers = podWith(`containers: [` + asks("ephemeral-storage: 2") + `]`).Spec.Containers
	want.Class, want.Bandwidth, want.Requests[0].Amount = affinity.Devil, 9, 2
	same(t, "constraints", want, translate(t, pod))
	same(t, "tolerations", 2, len(want.Tolerations))
	if l, err := fixtureStorage().Locality(pod, nil); err != nil || len(l.Required) != 1 {
		t.Errorf("got %+v, %v; want the volume's affinity", l, err)
	}
}
