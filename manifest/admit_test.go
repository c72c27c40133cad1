package manifest_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func amounts(cpu, memory string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory)}
}

func TestDefaults(t *testing.T) {
	result := load(t,
		object("Pod", "name: p", `spec: {hostNetwork: true, resources: {limits: {cpu: 8, memory: 8Gi}},
		  containers: [{ports: [{containerPort: 80}], resources: {requests: {cpu: 0.0001}, limits: {cpu: 2}}}],
		  initContainers: [{resources: {limits: {cpu: 3}}}]}`)+
			object("Node", "name: n1", "status: {capacity: {cpu: 2, memory: 1Gi}}")+
			object("PersistentVolumeClaim", "name: c", "spec: {volumeName: v}, status: {phase: Bound}"))
	pod := only[*v1.Pod](result)[0]
	check(t, "rounded request", "1m", pod.Spec.Containers[0].Resources.Requests.Cpu().String())
	check(t, "request from limit", "3", pod.Spec.InitContainers[0].Resources.Requests.Cpu().String())
	check(t, "pod-level requests", amounts("3", "8Gi"), pod.Spec.Resources.Requests)
	check(t, "ports", []v1.ContainerPort{{ContainerPort: 80, HostPort: 80, Protocol: v1.ProtocolTCP}}, pod.Spec.Containers[0].Ports)
	check(t, "scheduler", v1.DefaultSchedulerName, pod.Spec.SchedulerName)
	check(t, "allocatable", amounts("2", "1Gi"), only[*v1.Node](result)[0].Status.Allocatable)
	check(t, "claim", "yes", only[*v1.PersistentVolumeClaim](result)[0].Annotations["pv.kubernetes.io/bind-completed"])
}

func TestPriorityClasses(t *testing.T) {
	result := load(t,
		object("Pod", "name: named", "spec: {priorityClassName: batch}")+
			object("Pod", "name: plain", "")+
			object("Pod", "name: system", "spec: {priorityClassName: system-node-critical}")+
			object("Pod", "name: unknown", "spec: {priorityClassName: absent}")+
			object("Pod", "name: dumped"+live, "spec: {priorityClassName: batch, priority: 7}"),
		object("PriorityClass", "name: batch", "value: -5, preemptionPolicy: Never")+
			object("PriorityClass", "name: high", "value: 20, globalDefault: true")+
			object("PriorityClass", "name: low", "value: 10, globalDefault: true"))
	got := map[string]*int32{}
	for _, pod := range only[*v1.Pod](result) {
		got[pod.Name] = pod.Spec.Priority
	}
	check(t, "priorities", map[string]*int32{
		"named": new(int32(-5)), "plain": new(int32(10)), "system": new(int32(2_000_001_000)), "unknown": nil, "dumped": new(int32(7)),
	}, got)
	check(t, "policy", new(v1.PreemptNever), only[*v1.Pod](result)[0].Spec.PreemptionPolicy)
}

func TestRuntimeClasses(t *testing.T) {
	result := load(t,
		object("RuntimeClass", "name: kata", `overhead: {podFixed: {cpu: 250m, memory: 1Gi}},
		  scheduling: {nodeSelector: {vm: "1"}, tolerations: [{key: vm, operator: Exists}]}`)+
			object("Pod", "name: new", "spec: {runtimeClassName: kata, nodeSelector: {a: b}}")+
			object("Pod", "name: dumped"+live, "spec: {runtimeClassName: absent}")+
			object("Pod", "name: edited"+live, "spec: {runtimeClassName: kata}")+
			object("Pod", "name: unknown", "spec: {runtimeClassName: absent}")+
			object("Pod", "name: conflict", `spec: {runtimeClassName: kata, nodeSelector: {vm: "0"}}`))
	check(t, "pods", []string{"new", "dumped", "edited"}, names(only[*v1.Pod](result)))
	check(t, "edited overhead", amounts("250m", "1Gi"), only[*v1.Pod](result)[2].Spec.Overhead)
	spec := only[*v1.Pod](result)[0].Spec
	check(t, "overhead", amounts("250m", "1Gi"), spec.Overhead)
	check(t, "selector", map[string]string{"a": "b", "vm": "1"}, spec.NodeSelector)
	check(t, "tolerations", []v1.Toleration{{Key: "vm", Operator: v1.TolerationOpExists}}, spec.Tolerations)
	checkError(t, result.Rejected[0].Err, `(Pod default/unknown): spec.runtimeClassName: RuntimeClass "absent" is not in the input`)
	checkError(t, result.Rejected[1].Err, `(Pod default/conflict): spec.nodeSelector: vm=0 conflicts`)
}

func TestLimitRangeFillsNewPodsOfItsNamespace(t *testing.T) {
	const spec = "spec: {containers: [{resources: {limits: {cpu: 3}}}]}"
	pods := only[*v1.Pod](load(t,
		object("LimitRange", "name: l", "spec: {limits: [{type: Container, defaultRequest: {cpu: 1}, default: {memory: 2Gi}}]}")+
			object("Pod", "name: new", spec)+object("Pod", "name: dumped"+live, spec)+object("Pod", "name: far, namespace: x", spec)))
	check(t, "requests", amounts("3", "2Gi"), pods[0].Spec.Containers[0].Resources.Requests)
	for _, pod := range pods[1:] {
		check(t, pod.Name, v1.ResourceList{v1.ResourceCPU: resource.MustParse("3")}, pod.Spec.Containers[0].Resources.Requests)
	}
}

func TestNewestDefaultStorageClass(t *testing.T) {
	const isDefault = `, annotations: {storageclass.kubernetes.io/is-default-class: "true"}`
	claims := only[*v1.PersistentVolumeClaim](load(t,
		object("StorageClass", "name: old"+isDefault, "")+object("StorageClass", "name: recent"+isDefault+live, "")+
			object("PersistentVolumeClaim", "name: a", "")+object("PersistentVolumeClaim", "name: b", `spec: {storageClassName: ""}`)))
	check(t, "classes", []*string{new("recent"), new("")}, []*string{claims[0].Spec.StorageClassName, claims[1].Spec.StorageClassName})
}

func TestLaterObjectStands(t *testing.T) {
	t.Run("a manifest edits a live object", func(t *testing.T) {
		const selector = "selector: {matchExpressions: [{key: a, operator: DoesNotExist}]}, "
		result := load(t,
			object("Deployment", "name: d, uid: u, annotations: {revision: '3'}"+live,
				"spec: {replicas: 7, "+selector+"template: {spec: {nodeSelector: {a: b}}}}, status: {replicas: 7}")+
				object("Node", "name: x, labels: {a: b}"+live, "spec: {taints: [{key: t}]}, status: {allocatable: {cpu: 1, memory: 1}}")+
				object("PersistentVolumeClaim", "name: c"+live, "spec: {volumeName: v}, status: {phase: Bound}")+
				object("Pod", "name: p"+live, "spec: {nodeName: x}, status: {phase: Running}"),
			object("Deployment", "name: d", "spec: {"+selector+"template: {spec: {hostname: new}}}")+
				object("Node", "name: x, labels: {c: d}", "")+object("PersistentVolumeClaim", "name: c", "")+object("Pod", "name: p", ""))
		check(t, "objects", []string{"d", "x", "c", "p"}, names(result.Objects))
		check(t, "warnings", nil, result.Warnings)
		d, node := only[*appsv1.Deployment](result)[0], only[*v1.Node](result)[0]
		check(t, "Deployment", "u map[revision:3] 7 7 new map[]",
			fmt.Sprintf("%v %v %v %v %v %v", d.UID, d.Annotations, *d.Spec.Replicas, d.Status.Replicas, d.Spec.Template.Spec.Hostname, d.Spec.Template.Spec.NodeSelector))
		check(t, "labels", map[string]string{"a": "b", "c": "d"}, node.Labels)
		check(t, "taints", []v1.Taint{{Key: "t"}}, node.Spec.Taints)
		check(t, "allocatable", amounts("1", "1"), node.Status.Allocatable)
		check(t, "volume", "v", only[*v1.PersistentVolumeClaim](result)[0].Spec.VolumeName)
		check(t, "node", "x", only[*v1.Pod](result)[0].Spec.NodeName)
	})
	t.Run("a manifest for a pending pod is admitted afresh", func(t *testing.T) {
		result := load(t, object("Pod", "name: p, uid: u"+live, ""), object("Pod", "name: p", "spec: {runtimeClassName: absent}"))
		check(t, "rejected", 1, len(result.Rejected))
	})
	t.Run("a later dump replaces an earlier one", func(t *testing.T) {
		result := load(t, object("Node", "name: x"+live, "spec: {unschedulable: true}"), object("Node", "name: x"+live, ""))
		check(t, "cordon", false, only[*v1.Node](result)[0].Spec.Unschedulable)
	})
	t.Run("two manifests of one name", func(t *testing.T) {
		result := load(t, object("Pod", "name: p", "spec: {nodeSelector: {a: b}}"), object("Pod", "name: p", ""))
		check(t, "selector", nil, only[*v1.Pod](result)[0].Spec.NodeSelector)
		check(t, "warnings", []string{"b:2: document 1 (Pod default/p): replaces an earlier object of the same name"}, result.Warnings)
	})
	t.Run("a faulty manifest does not free a running pod's room", func(t *testing.T) {
		result := load(t, object("Pod", "name: p"+live, "spec: {nodeName: x}"), object("Pod", "name: p", "spec: {toleration: [{}]}"))
		check(t, "node", "x", only[*v1.Pod](result)[0].Spec.NodeName)
		check(t, "warnings", 1, len(result.Warnings))
	})
	t.Run("generated names differ", func(t *testing.T) {
		pod := object("Pod", "generateName: p-", "")
		check(t, "names", []string{"p-ggggg", "p-ggggh"}, names(load(t, pod+pod).Objects))
	})
}

func TestAdmitCompletesACopy(t *testing.T) {
	result := load(t, object("PriorityClass", "name: high", "value: 5"))
	pod := &v1.Pod{Spec: v1.PodSpec{PriorityClassName: "high"}}
	admitted, err := result.Admit(pod)
	if err != nil {
		t.Fatal(err)
	}
	check(t, "priority", new(int32(5)), admitted.Spec.Priority)
	check(t, "the argument", &v1.Pod{Spec: v1.PodSpec{PriorityClassName: "high"}}, pod)

	_, err = result.Admit(&v1.Pod{Spec: v1.PodSpec{RuntimeClassName: new("absent")}})
	checkError(t, err, `RuntimeClass "absent" is not in the input`)
}
