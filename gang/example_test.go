package gang_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
