package dataset_test

import (
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels"
	"github.com/flowsched/flowsched/labels/dataset"
)

// A pod that mounts a Fluid claim is drawn to the cache, its zone and its region.
func Example() {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ml", Name: "train", Labels: map[string]string{dataset.ManagedByKey: "images"},
	}}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "trainer"},
		Spec: v1.PodSpec{Volumes: []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "train"},
		}}}},
	}
	nodes := labels.NewIndex([]map[string]string{
		{v1.LabelTopologyRegion: "west", v1.LabelTopologyZone: "west-1", "fluid.io/s-ml-images": "true"},
		{v1.LabelTopologyRegion: "west", v1.LabelTopologyZone: "west-2"},
	})

	locality := dataset.ForPod(pod, func(string) *v1.PersistentVolumeClaim { return claim })
	for _, d := range locality.Preferred {
		preferences, err := dataset.DefaultWeights().Preferences(d, nodes)
		if err != nil {
			log.Fatal(err)
		}
		for _, p := range preferences {
			fmt.Println(d, p.Weight, p.Selector)
		}
	}
	// Output:
	// ml/images 100 "fluid.io/s-ml-images" In ["true"]
	// ml/images 50 "topology.kubernetes.io/zone" In ["west-1"]
	// ml/images 20 "topology.kubernetes.io/region" In ["west"]
}

func ExampleDataset_Cached() {
	d, marked := dataset.ForClaim(&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ml", Name: "train", Labels: map[string]string{dataset.ManagedByKey: "images"},
	}})
	nodes, err := d.Cached()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(marked, nodes)
	// Output: true "fluid.io/s-ml-images" In ["true"]
}
