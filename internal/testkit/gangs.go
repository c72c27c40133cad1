package testkit

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
)

// formGang makes the pods a gang. Now and then it lacks a member, or the object
// that states its minimum.
func (g *generator) formGang(name string, pods []*v1.Pod) {
	size := max(1, len(slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool {
		return pod.Status.Phase == v1.PodFailed || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0
	})))
	minimum := size - g.intn(size)*g.intn(2)
	if g.oneIn(32) {
		minimum = size + 1
	}
	annotate := func(key, value string) {
		for _, pod := range pods {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
	}
	source := pick(g, gang.Native, gang.Volcano, gang.Coscheduling, gang.Kueue, gang.Percent)
	group := &gang.Group{ObjectMeta: g.meta(pods[0].Namespace, name), Source: source, Minimum: minimum}
	group.CreationTimestamp = stamp(g.intn(4))
	switch source {
	case gang.Native:
		group.Basic = g.oneIn(8)
		for _, pod := range pods {
			pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: new(name)}
		}
		if g.uses(GangTopology, 2) {
			group.Required = []string{g.topologyKey()}
		}
	case gang.Volcano:
		annotate(gang.VolcanoGroupKey, name)
		g.addTasks(group, pods)
	case gang.Coscheduling:
		for _, pod := range pods {
			pod.Labels[gang.CoschedulingGroupKey] = name
		}
		if g.oneIn(4) {
			group.MinResources = v1.ResourceList{v1.ResourceCPU: g.quantity("2", "8", "16")}
		}
	case gang.Kueue:
		annotate(gang.KueueGroupKey, name)
		annotate(gang.KueueCountKey, strconv.Itoa(minimum))
	case gang.Percent:
		annotate(gang.PercentKey, pick(g, "100", "75", "50", "0"))
		g.addController(group.ObjectMeta, new(int32(size)), pods)
	}
	if source <= gang.Coscheduling && !g.oneIn(32) {
		push(&g.Groups, group)
	}
	if g.uses(GangTopology, 2) {
		annotate(pick(g, gang.RequiredTopologyKey, gang.PreferredTopologyKey), pick(g, zoneKey, rackKey))
	}
}

// addTasks makes a task of each role, or now and then two.
func (g *generator) addTasks(group *gang.Group, pods []*v1.Pod) {
	group.TaskMinimums = map[string]int{}
	for _, pod := range pods {
		task := pod.GenerateName + pick(g, "a", "a", "a", "b")
		pod.Labels[gang.VolcanoTaskKey] = task
		group.TaskMinimums[task] += g.intn(2)
	}
}

func (g *generator) addController(meta metav1.ObjectMeta, size *int32, pods []*v1.Pod) {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: pick(g, "ReplicaSet", "Job", "Deployment"), Name: meta.Name, UID: meta.UID}
	switch {
	case g.oneIn(16):
	case owner.Kind == "ReplicaSet":
		push(&g.ReplicaSets, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: size}})
	case owner.Kind == "Job":
		push(&g.Jobs, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: size}, Status: batchv1.JobStatus{Succeeded: int32(g.intn(2))}})
	default:
		push(&g.Deployments, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: size}})
	}
	if owner.Kind == "Job" {
		owner.APIVersion = "batch/v1"
	}
	for _, pod := range pods {
		owner.Controller = new(true)
		push(&pod.OwnerReferences, owner)
	}
}
