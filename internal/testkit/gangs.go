package testkit

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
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
	label := func(key, value string) {
		for _, pod := range pods {
			pod.Labels[key] = value
		}
	}
	source := pick(g, gang.Native, gang.Volcano, gang.Coscheduling, gang.Kueue, gang.Percent, gang.KAI, gang.YuniKorn, gang.Workload,
		gang.OldCoscheduling, gang.Volcano, gang.Kueue, gang.KAI)
	group := &gang.Group{ObjectMeta: g.meta(pods[0].Namespace, name), Source: source, Minimum: minimum}
	group.CreationTimestamp = stamp(g.intn(4))
	hasObject := true
	switch source {
	case gang.Native:
		group.Basic, group.Disruption = g.oneIn(8), pick(g, gang.DisruptSpare, gang.DisruptSingle, gang.DisruptAll)
		for _, pod := range pods {
			pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: new(name)}
		}
		if g.uses(GangTopology, 2) {
			group.Required = []string{g.topologyKey()}
		}
	case gang.Workload:
		group.PodGroups = map[string]*gang.Group{"workers": {Source: source, Minimum: minimum}}
		for _, pod := range pods {
			pod.Spec.SchedulingGroup = gang.WorkloadRef{Name: name, PodGroup: "workers", ReplicaKey: pick(g, "", "", "", "other")}.SchedulingGroup()
		}
	case gang.Volcano:
		if g.oneIn(8) {
			hasObject, group.Annotations = false, labels{"scheduling.volcano.sh/group-min-member": strconv.Itoa(minimum)}
			g.addController(group.ObjectMeta, new(int32(size)), pods)
			for _, pod := range pods {
				pod.Spec.SchedulerName = "volcano"
			}
			break
		}
		annotate(gang.VolcanoGroupKey, name)
		g.addTasks(group, pods)
		g.addMinResources(group)
		g.addPartitions(group, pods)
	case gang.Coscheduling:
		label(gang.CoschedulingGroupKey, name)
		g.addMinResources(group)
	case gang.OldCoscheduling:
		hasObject = g.oneIn(2)
		if hasObject {
			label("pod-group.scheduling.sigs.k8s.io", name)
		} else {
			label("pod-group.scheduling.sigs.k8s.io/name", name)
			label("pod-group.scheduling.sigs.k8s.io/min-available", strconv.Itoa(minimum))
		}
	case gang.KAI:
		annotate("pod-group-name", name)
		g.addSubGroupTree(group, pods)
	case gang.YuniKorn:
		hasObject = false
		label("applicationId", name)
		annotate("yunikorn.apache.org/task-group-name", "workers")
		annotate("yunikorn.apache.org/task-groups", fmt.Sprintf(`[{"name": "workers", "minMember": %d, "minResource": {"cpu": "500m"}}]`, minimum))
	case gang.Kueue:
		hasObject = false
		if g.uses(GangTopology, 4) { // a workload that is no pod group
			group.Annotations = labels{"kueue.x-k8s.io/job-min-parallelism": strconv.Itoa(minimum)}
			g.addController(group.ObjectMeta, new(int32(size)), pods)
			annotate("kueue.x-k8s.io/podset-unconstrained-topology", "true")
			break
		}
		annotate(gang.KueueGroupKey, name)
		annotate(gang.KueueCountKey, strconv.Itoa(minimum))
		annotate("kueue.x-k8s.io/pod-group-fast-admission", strconv.FormatBool(g.oneIn(4)))
	case gang.Percent:
		hasObject = false
		annotate(gang.PercentKey, pick(g, "100", "75", "50", "0"))
		g.addController(group.ObjectMeta, new(int32(size)), pods)
	}
	if g.has(Priorities) {
		g.addStanding(group, pods)
	}
	if hasObject && !g.oneIn(32) {
		push(&g.Groups, group)
	}
	if g.has(GangTopology) && (source == gang.Kueue || g.oneIn(2) && (group.SubGroups == nil || g.oneIn(8))) {
		g.addPodSets(pods)
	}
}

func (g *generator) addMinResources(group *gang.Group) {
	if g.oneIn(4) {
		group.MinResources = v1.ResourceList{v1.ResourceCPU: g.quantity("2", "8", "16", "500m")}
	}
}

// addStanding now and then gives the group a priority, or a say in preemption.
func (g *generator) addStanding(group *gang.Group, pods []*v1.Pod) {
	switch g.intn(16) {
	case 1, 2:
		group.Priority = new(pick[int32](g, 50, 2000, -20))
	case 3, 4:
		group.PriorityClassName = "class-of-" + group.Name
		if !g.oneIn(8) {
			push(&g.PriorityClasses, &schedulingv1.PriorityClass{ObjectMeta: g.meta("", group.PriorityClassName), Value: pick[int32](g, 50, 2000, -20)})
		}
	case 5:
		group.PreemptionPolicy = v1.PreemptNever
	case 6:
		group.Preemptible = new(g.oneIn(2))
	case 7:
		metav1.SetMetaDataAnnotation(&pods[0].ObjectMeta, pick(g, "volcano.sh/preemptable", "yunikorn.apache.org/allow-preemption"), "false")
	}
}

// addPartitions now and then puts most members in sub-groups, as Volcano does.
func (g *generator) addPartitions(group *gang.Group, pods []*v1.Pod) {
	if !g.oneIn(2) {
		return
	}
	size := 1 + g.intn(2)
	group.Minimum = 1 + g.intn(group.Minimum)
	group.SubGroups = []gang.SubGroup{{Name: "part", MatchLabelKeys: []string{gang.VolcanoPartitionKey}, Size: size, Minimum: g.intn(3)}}
	for i, pod := range pods {
		if !g.oneIn(8) {
			pod.Labels[gang.VolcanoPartitionKey] = strconv.Itoa(i / 2)
		}
	}
}

// addSubGroupTree mostly puts the members in sub-groups under one parent, as KAI does.
func (g *generator) addSubGroupTree(group *gang.Group, pods []*v1.Pod) {
	if g.oneIn(4) {
		return
	}
	const key = "kai.scheduler/subgroup-name"
	topology := func(sub gang.SubGroup) gang.SubGroup {
		if g.uses(GangTopology, 2) {
			sub.Required = []string{g.topologyKey()}
		}
		if g.uses(GangTopology, 4) {
			sub.Preferred = []string{g.topologyKey()}
		}
		return sub
	}
	parent := topology(gang.SubGroup{Name: "all", Minimum: g.intn(2)})
	group.Basic, group.SubGroups = true, []gang.SubGroup{parent}
	for members := range slices.Chunk(pods, 1+g.intn(3)) {
		sub := topology(gang.SubGroup{Name: members[0].Name, Parent: parent.Name, Size: len(members) - g.intn(2), Minimum: 1 - parent.Minimum})
		sub.Selector = &metav1.LabelSelector{MatchLabels: labels{key: sub.Name}}
		for _, pod := range members {
			pod.Labels[key] = sub.Name
		}
		push(&group.SubGroups, sub)
	}
}

// addPodSets gives most roles one of Kueue's topologies, and some of them slices.
func (g *generator) addPodSets(pods []*v1.Pod) {
	ranked, byRole := g.oneIn(2), map[string]labels{}
	for i, pod := range pods {
		if byRole[pod.GenerateName] == nil {
			byRole[pod.GenerateName] = g.podSetAnnotations(pod.GenerateName)
		}
		for key, value := range byRole[pod.GenerateName] {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		if ranked {
			pod.Labels["kueue.x-k8s.io/pod-group-pod-index"] = strconv.Itoa(i)
		}
	}
}

func (g *generator) podSetAnnotations(role string) labels {
	set := labels{"kueue.x-k8s.io/role-hash": role}
	if !g.oneIn(4) {
		set[pick(g, gang.RequiredTopologyKey, gang.PreferredTopologyKey)] = pick(g, zoneKey, rackKey)
	}
	switch g.intn(8) {
	case 1, 2, 3:
		set["kueue.x-k8s.io/podset-slice-required-topology"], set["kueue.x-k8s.io/podset-slice-size"] = g.topologyKey(), pick(g, "2", "3")
	case 4:
		set["kueue.x-k8s.io/podset-slice-required-topology-constraints"] = fmt.Sprintf(`[{"topology": %q, "size": 4}, {"topology": %q, "size": 2}]`, zoneKey, v1.LabelHostname)
	case 5:
		set["kueue.x-k8s.io/podset-group-name"] = "together"
	}
	return set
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
	if g.oneIn(8) {
		owner.Kind = "StatefulSet"
	}
	switch {
	case g.oneIn(16):
	case owner.Kind == "StatefulSet":
		push(&g.StatefulSets, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: new(*size + int32(g.intn(2)))}})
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
