package gang_test

import (
	"errors"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/gang"
)

// A gang built directly: three of its pods must run, and one already does.
func Example() {
	group := &gang.Group{ObjectMeta: metav1.ObjectMeta{Name: "train"}, Minimum: 3}
	lookup := gang.Lookup{Group: func(gang.Key) *gang.Group { return group }}

	var members []*v1.Pod
	for _, name := range []string{"train-worker-10", "train-worker-2", "train-worker-0"} {
		members = append(members, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1.PodSpec{SchedulingGroup: &v1.PodSchedulingGroup{PodGroupName: &group.Name}},
		})
	}
	members[2].Spec.NodeName = "node-a"

	key, _ := gang.KeyOf(members[0])
	g, err := gang.Resolve(key, members, lookup)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("place together:", g.Need)
	for _, member := range g.Candidates {
		fmt.Println(member.Pod.Name)
	}

	_, err = gang.Resolve(key, members[1:], lookup)
	fmt.Println(err)
	// Output:
	// place together: 2
	// train-worker-2
	// train-worker-10
	// native gang default/train: has 2 of the 3 members it needs
}

// A gang of two sub-groups, of which one must be whole. Its priority is its class's.
func Example_subGroups() {
	group := &gang.Group{
		ObjectMeta: metav1.ObjectMeta{Name: "serve"}, Minimum: 1, PriorityClassName: "high", Preemptible: new(false), Disruption: gang.DisruptAll,
		SubGroups: []gang.SubGroup{{Name: "replica", MatchLabelKeys: []string{"replica"}, Size: 2, Minimum: 1}},
	}
	lookup := gang.Lookup{
		Group:         func(gang.Key) *gang.Group { return group },
		PriorityClass: func(string) *schedulingv1.PriorityClass { return &schedulingv1.PriorityClass{Value: 1000} },
	}
	var members []*v1.Pod
	for _, name := range []string{"a0", "a1", "b0", "b1"} {
		members = append(members, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"replica": name[:1]}},
			Spec:       v1.PodSpec{SchedulingGroup: &v1.PodSchedulingGroup{PodGroupName: &group.Name}},
		})
	}

	g, err := gang.Resolve(group.Key(), members, lookup)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, part := range g.Parts {
		fmt.Println(part.Name, "needs", part.Need())
	}
	fmt.Println(g.Admits(g.Candidates[:2]), g.Admits(g.Candidates[:3]))
	fmt.Println(gang.Priority(members[0], lookup), gang.Preemptible(members[0], lookup), lookup.GroupOf(g.Key).Disruption == gang.DisruptAll)
	// Output:
	// sub-group "replica" a needs 2
	// sub-group "replica" b needs 2
	// true false
	// 1000 false true
}

// A typed pod from Kubernetes 1.35 has lost its workloadRef, which can be put back.
func ExampleWorkloadRef() {
	pod := &v1.Pod{}
	pod.Spec.SchedulingGroup = gang.WorkloadRef{Name: "train", PodGroup: "workers"}.SchedulingGroup()
	fmt.Println(gang.KeyOf(pod))
	// Output: workload gang default/train/workers true
}

func ExampleJob() {
	job := &gang.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "tf"},
		Spec: gang.JobSpec{Tasks: []gang.Task{
			{Name: "ps", Replicas: 1},
			{Name: "worker", Replicas: 4, MinAvailable: new(int32(2))},
		}},
	}
	group, err := job.Group()
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(group.Minimum, group.TaskMinimums)
	fmt.Println(job.DomainName("worker", 2))
	// Output:
	// 3 map[ps:1 worker:2]
	// tf-worker-2.tf
}

// The members of a Volcano Job have fixed names, which say their task and index.
func ExampleJob_PodNames() {
	job := &gang.Job{ObjectMeta: metav1.ObjectMeta{Name: "tf"}, Spec: gang.JobSpec{Tasks: []gang.Task{{Name: "worker", Replicas: 2}}}}
	for name := range job.PodNames("worker") {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			gang.VolcanoJobKey: job.Name, gang.VolcanoTaskKey: "worker", gang.VolcanoGroupKey: job.GroupName(),
		}}}
		index, _ := gang.IndexOf(pod)
		owner, _ := gang.JobOf(pod)
		fmt.Println(name, "is", gang.TaskOf(pod), index, "of", owner)
	}
	// Output:
	// tf-worker-0 is worker 0 of default/tf
	// tf-worker-1 is worker 1 of default/tf
}

// Kueue's plain pods state their gang themselves, and wait until all of it is there.
func ExampleResolve_kueue() {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: "train-0", Labels: map[string]string{gang.KueueGroupKey: "train"},
		Annotations: map[string]string{gang.KueueCountKey: "2", gang.RequiredTopologyKey: "example.com/rack"},
	}}
	key, _ := gang.KeyOf(pod)
	_, err := gang.Resolve(key, []*v1.Pod{pod}, gang.Lookup{})
	fmt.Println(errors.Is(err, gang.ErrWaiting), err)
	// Output:
	// true kueue gang default/train: has 1 of the 2 members it needs
}

func ExamplePercentMinimum() {
	fmt.Println(gang.PercentMinimum("75", 10))
	// Output: 7 <nil>
}

func ExampleQueueFromUnstructured() {
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON([]byte(`{
		"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "vision"},
		"spec": {"weight": 3, "capability": {"nvidia.com/gpu": "16"}}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	queue, err := gang.QueueFromUnstructured(object)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(queue.Key(), *queue.Weight, new(queue.Cap["nvidia.com/gpu"]), queue.Reclaims == gang.ReclaimAny, queue.Validate())
	// Output: volcano queue vision 3 16 true <nil>
}
