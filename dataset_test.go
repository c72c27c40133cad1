package flowsched_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// datasetNode returns a node with room for two of the pods of datasetPods.
func datasetNode(name, region, zone string, caches ...string) *v1.Node {
	labels := map[string]string{v1.LabelHostname: name, v1.LabelTopologyRegion: region, v1.LabelTopologyZone: zone}
	for _, dataset := range caches {
		labels["fluid.io/s-ml-"+dataset] = "true"
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     v1.NodeStatus{Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("2"), v1.ResourcePods: resource.MustParse("110")}},
	}
}

// datasetClaim returns a bound claim, marked as Fluid does, and its volume.
func datasetClaim(name string) []metav1.Object {
	return []metav1.Object{
		&v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&v1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "ml", Name: name,
				Labels:      map[string]string{"fluid.io/s-ml-" + name: "true"},
				Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
			},
			Spec:   v1.PersistentVolumeClaimSpec{VolumeName: name},
			Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound},
		},
	}
}

// datasetPods returns pods that mount the claims, with sched as the value of their
// .sched labels unless it is empty.
func datasetPods(n int, sched string, claims ...string) (pods []metav1.Object) {
	for i := range n {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: fmt.Sprint(sched, "trainer-", i), Labels: map[string]string{}}}
		pod.Spec.Containers = []v1.Container{{Name: "main", Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}}}}
		for _, claim := range claims {
			source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: claim, VolumeSource: source})
			if sched != "" {
				pod.Labels["fluid.io/dataset."+claim+".sched"] = sched
			}
		}
		pods = append(pods, pod)
	}
	return pods
}

// datasetPlace returns how many of the pods each node gets. The nodes' names sort
// against their nearness, so that no tie-break by name gives the right answer.
func datasetPlace(t *testing.T, policy flowsched.Policy, pods []metav1.Object) map[string]int {
	t.Helper()
	objects := append(slices.Clone(pods),
		datasetNode("a-far", "east", "east-1", "text"),
		datasetNode("b-region", "west", "west-2"),
		datasetNode("c-zone", "west", "west-1"),
		datasetNode("d-cache", "west", "west-1", "images", "text"),
		datasetNode("e-far", "east", "east-1"),
	)
	snapshot, err := flowsched.NewSnapshot(append(append(objects, datasetClaim("images")...), datasetClaim("text")...)...)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := flowsched.Schedule(t.Context(), snapshot, flowsched.Config{Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	if err := flowsched.Verify(snapshot, plan); err != nil {
		t.Error(err)
	}
	counts := map[string]int{}
	for _, p := range plan.Placements {
		counts[p.Node]++
	}
	return counts
}

func TestDatasetLocality(t *testing.T) {
	type counts = map[string]int
	zoned := datasetPods(3, "required", "text")
	for _, pod := range zoned {
		pod.(*v1.Pod).Spec.NodeSelector = map[string]string{v1.LabelTopologyZone: "east-1"}
	}
	for name, c := range map[string]struct {
		pods []metav1.Object
		want counts
	}{
		"required pods wait rather than leave the cache": {datasetPods(3, "required", "images"), counts{"d-cache": 2}},
		"any cache meets a requirement":                  {datasetPods(5, "required", "text"), counts{"a-far": 2, "d-cache": 2}},
		"two requirements need both caches":              {datasetPods(3, "required", "images", "text"), counts{"d-cache": 2}},
		"a zone and a requirement both hold":             {zoned, counts{"a-far": 2}},
		"the caching node comes first":                   {datasetPods(2, "", "images"), counts{"d-cache": 2}},
		"then its zone":                                  {datasetPods(4, "", "images"), counts{"d-cache": 2, "c-zone": 2}},
		"then its region":                                {datasetPods(6, "preferred", "images"), counts{"d-cache": 2, "c-zone": 2, "b-region": 2}},
		"a preference keeps nobody waiting": {
			datasetPods(10, "", "images"), counts{"d-cache": 2, "c-zone": 2, "b-region": 2, "a-far": 2, "e-far": 2},
		},
		"a preference yields to a requirement": {
			append(datasetPods(2, "preferred", "images"), datasetPods(2, "required", "images")...), counts{"d-cache": 2, "c-zone": 2},
		},
	} {
		for _, policy := range []flowsched.Policy{flowsched.Spread, flowsched.Pack} {
			t.Run(fmt.Sprint(name, "/", policy), func(t *testing.T) {
				if diff := cmp.Diff(c.want, datasetPlace(t, policy, c.pods)); diff != "" {
					t.Errorf("pods by node (-want +got):\n%s", diff)
				}
			})
		}
	}
}
