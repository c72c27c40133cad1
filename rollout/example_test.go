package rollout_test

import (
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/rollout"
)

func running(image string) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "web", Image: image}}}}
}

// One pass of a controller, just after the image was changed.
func Example() {
	d := rollout.FromDeployment(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(10)), Template: running("web:2")},
	})
	old := rollout.FromReplicaSet(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web-old"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(10)), Template: running("web:1")},
		Status:     appsv1.ReplicaSetStatus{Replicas: 10, AvailableReplicas: 10},
	})

	step, err := d.Next([]*rollout.Set{old})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("create a set of", *step.Create.ReplicaSet().Spec.Replicas)
	for _, update := range step.Updates {
		fmt.Printf("resize %s from %d to %d\n", update.Name, update.From, update.To) // send update.MergePatch()
	}
	// Output:
	// create a set of 3
	// resize web-old from 10 to 8
}

// A paused rollout of 30 replicas, with a surge of 3, is scaled to 50.
func ExampleDeployment_Scale() {
	d := &rollout.Deployment{Replicas: new(int32(50)), MaxSurge: new(intstr.FromInt32(3)), Paused: true}
	stamp, _ := d.Kind.Stamp(nil, rollout.Limits{Replicas: 30, Surge: 3})
	scaling, err := d.Scale([]*rollout.Set{
		{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: stamp}, Size: 15},
		{ObjectMeta: metav1.ObjectMeta{Name: "b", Annotations: stamp}, Size: 13},
		{ObjectMeta: metav1.ObjectMeta{Name: "c", Annotations: stamp}, Size: 5},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scaling)
	// Output:
	// +20 to reach 53
	// a: 15 -> 24 (15*53/33 is about 24; granted +9, leftover +0)
	// b: 13 -> 21 (13*53/33 is about 21; granted +8, leftover +0)
	// c: 5 -> 8 (5*53/33 is about 8; granted +3, leftover +0)
}

// Three old pods, of which the partition keeps the first.
func ExampleStatefulSet_Next() {
	set, err := rollout.FromStatefulSet(&appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
		Replicas:       new(int32(3)),
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	pods := map[int32]rollout.Pod{0: {Available: true}, 1: {Available: true}, 2: {Available: true}}
	for !set.Complete(pods) {
		create, remove := set.Next(pods)
		for _, ordinal := range create {
			fmt.Println("create", ordinal)
			pods[ordinal] = rollout.Pod{Updated: set.Updates(ordinal), Available: true}
		}
		for _, ordinal := range remove {
			fmt.Println("delete", ordinal)
			delete(pods, ordinal)
		}
	}
	// Output:
	// delete 2
	// create 2
	// delete 1
	// create 1
}

// A surge of one: the second node waits until the first has its new pod available.
func ExampleDaemonSet_Next() {
	surge := &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
	set, err := rollout.FromDaemonSet(&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: surge}}}, 2)
	if err != nil {
		log.Fatal(err)
	}
	nodes := []rollout.DaemonNode{
		{Name: "a", Run: true, Pods: []rollout.Pod{{Name: "old-a", Available: true}}},
		{Name: "b", Run: true, Pods: []rollout.Pod{{Name: "old-b", Available: true}}},
	}
	fmt.Println(set.Next(nodes))
	nodes[0].Pods = append(nodes[0].Pods, rollout.Pod{Name: "new-a", Updated: true, Available: true})
	fmt.Println(set.Next(nodes))
	// Output:
	// [a] []
	// [] [old-a]
}

func ExampleFenceposts() {
	limits, err := rollout.Fenceposts(10, intstr.FromString("25%"), intstr.FromString("25%"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("at most", limits.Ceiling(), "pods, of which", limits.Floor(), "stay available")
	// Output: at most 13 pods, of which 8 stay available
}

func ExampleDeployment_Rollback() {
	var sets []*rollout.Set
	for _, revision := range []string{"1", "2"} {
		sets = append(sets, rollout.FromReplicaSet(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Name: "web-" + revision, Annotations: map[string]string{rollout.Pods.Annotation(rollout.Revision): revision}},
			Spec:       appsv1.ReplicaSetSpec{Template: running("web:" + revision)},
		}))
	}
	d := rollout.FromDeployment(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: running("web:2")}})
	undone, changed, err := d.Rollback(sets, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(changed, undone.Template.PodTemplate().Spec.Containers[0].Image)
	// Output: true web:1
}
