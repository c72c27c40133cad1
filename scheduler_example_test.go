package flowsched_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newNode(name, zone string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelTopologyZone: zone}},
		Status:     v1.NodeStatus{Allocatable: v1.ResourceList{"cpu": resource.MustParse("4"), "pods": resource.MustParse("110")}},
	}
}

func newPod(name, cpu, node string) *v1.Pod {
	requests := v1.ResourceRequirements{Requests: v1.ResourceList{"cpu": resource.MustParse(cpu)}}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "main", Resources: requests}}},
	}
}

// smallCluster has three half-full nodes in two zones, and a pod that will never fit.
func smallCluster(config flowsched.Config) *flowsched.Scheduler {
	snapshot := &flowsched.Snapshot{
		Nodes: []*v1.Node{newNode("a1", "a"), newNode("a2", "a"), newNode("b1", "b")},
		Pods:  []*v1.Pod{newPod("web", "2", "a1"), newPod("api", "2", "a2"), newPod("db", "2", "b1"), newPod("hopeless", "64", "")},
	}
	s, err := flowsched.New(config)
	check(err)
	check(s.Load(snapshot))
	return s
}

// A scheduler's loop: plan, assume, bind, and forget what failed to bind.
func ExampleScheduler() {
	s := smallCluster(flowsched.Config{})
	check(s.Upsert(newPod("job", "2", ""))) // from an informer

	plan, err := s.Plan(context.Background())
	check(err)
	check(s.Upsert(newPod("intruder", "1", plan.Placements[0].Node))) // meanwhile
	fmt.Println("stale:", errors.Is(s.Assume(plan), flowsched.ErrStale))

	plan, err = s.Plan(context.Background())
	check(err)
	check(s.Assume(plan))
	for _, p := range plan.Placements {
		fmt.Println("bind", p.Name, "to", p.Node) // and if that fails, s.Forget(p.PodRef)
	}
	// Output:
	// stale: true
	// bind job to a2
}

// Where thousands of pods wait, decide on each arrival, and list them only when their conditions are due.
func ExampleScheduler_Decide() {
	s := smallCluster(flowsched.Config{})
	check(s.Upsert(newPod("job", "2", "")))
	plan, err := s.Decide(context.Background())
	check(err)
	check(s.Assume(plan))
	fmt.Println("bind", plan.Placements[0].Name, "to", plan.Placements[0].Node)

	plan, err = s.Plan(context.Background())
	check(err)
	fmt.Println(plan.Pending[0].Name, plan.Pending[0].Message)
	// Output:
	// bind job to a1
	// hopeless 0/3 nodes are available: 3 Insufficient cpu.
}

// Why does this pod not fit that node?
func ExampleScheduler_Explain() {
	s := smallCluster(flowsched.Config{})
	free, err := s.FreeRoom("a1")
	check(err)
	why, err := s.Explain(newPod("large", "3", ""), "a1")
	check(err)
	fmt.Println(free.Cpu(), "CPUs free;", why.Message, why.Nearest.Missing.Cpu(), "missing")
	// Output: 2 CPUs free; 0/1 nodes are available: 1 Insufficient cpu. 1 missing
}

// A pod whose bind has to wait keeps its room, without counting as running.
func ExampleScheduler_Hold() {
	s, job := smallCluster(flowsched.Config{}), newPod("job", "2", "")
	check(s.Upsert(job))
	s.Hold(flowsched.PodRef{Name: "job"}, "a1")
	fmt.Println(s.Fits(newPod("other", "2", "")))
	s.Forget(flowsched.PodRef{Name: "job"})
	fmt.Println(s.Fits(newPod("other", "2", "")))
	// Output:
	// [a2 b1] <nil>
	// [a1 a2 b1] <nil>
}

// stranded removes some nodes from a fork, and returns those of their pods that then
// find no room.
func stranded(s *flowsched.Scheduler, lost func(*v1.Node) bool) (names []string) {
	fork, snapshot, moved := s.Fork(), s.Snapshot(), map[string]bool{}
	for _, node := range snapshot.Nodes {
		if !lost(node) {
			continue
		}
		check(fork.Delete(node))
		for _, pod := range snapshot.Pods {
			if pod.Spec.NodeName == node.Name {
				again := pod.DeepCopy()
				again.Spec.NodeName, again.Status = "", v1.PodStatus{}
				check(fork.Upsert(again))
				moved[again.Namespace+"/"+again.Name] = true
			}
		}
	}
	plan, err := fork.Plan(context.Background())
	check(err)
	for _, p := range plan.Pending {
		if moved[p.String()] {
			names = append(names, p.Name)
		}
	}
	return names
}

// Does this node drain?
func ExampleScheduler_Fork_drain() {
	s := smallCluster(flowsched.Config{})
	fmt.Println("without room:", stranded(s, func(node *v1.Node) bool { return node.Name == "a1" }))
	// Output: without room: []
}

// What if a zone is lost?
func ExampleScheduler_Fork_zoneLoss() {
	s := smallCluster(flowsched.Config{})
	fmt.Println("without room:", stranded(s, func(node *v1.Node) bool { return node.Labels[v1.LabelTopologyZone] == "a" }))
	// Output: without room: [web]
}

// How many more of these pods fit?
func ExampleScheduler_Fork_headroom() {
	s := smallCluster(flowsched.Config{})
	fork := s.Fork()
	for i := range 100 {
		probe := newPod(fmt.Sprint(i), "750m", "")
		probe.Namespace = "probe"
		check(fork.Upsert(probe))
	}
	plan, err := fork.Plan(context.Background())
	check(err)
	fit := slices.DeleteFunc(plan.Placements, func(p flowsched.Placement) bool { return p.Namespace != "probe" })
	fmt.Println(len(fit), "more fit")
	// Output: 6 more fit
}

// Keep pods out of zone b, prefer node a2, and admit two pods in each namespace.
func ExampleHooks() {
	s := smallCluster(flowsched.Config{Hooks: flowsched.Hooks{
		Key: func(*v1.Pod) string { return "" }, // Filter and Cost treat all pods alike
		Filter: func(_ *v1.Pod, node *v1.Node) error {
			if node.Labels[v1.LabelTopologyZone] == "b" {
				return errors.New("node(s) were in maintenance")
			}
			return nil
		},
		Cost: func(_ *v1.Pod, node *v1.Node) int32 { return map[string]int32{"a2": -10}[node.Name] },
		Admit: func() func([]*v1.Pod) error {
			admitted := map[string]int{}
			return func(pods []*v1.Pod) error {
				if admitted[pods[0].Namespace]+len(pods) > 2 {
					return errors.New("over quota")
				}
				admitted[pods[0].Namespace] += len(pods)
				return nil
			}
		},
	}})
	for _, name := range []string{"one", "two", "three"} {
		check(s.Upsert(newPod(name, "1", "")))
	}
	plan, err := s.Plan(context.Background())
	check(err)
	for _, p := range plan.Placements {
		fmt.Println(p.Name, "->", p.Node)
	}
	for _, p := range plan.Pending {
		fmt.Println(p.Name, p.Reason, p.Message)
	}
	// Output:
	// one -> a2
	// three -> a2
	// hopeless CannotFit 0/3 nodes are available: 1 node(s) were in maintenance, 2 Insufficient cpu.
	// two NotAdmitted over quota
}
