package manifest_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	controllers "github.com/flowsched/flowsched/internal/workload"
)

func TestPodsThatAdmissionRefuses(t *testing.T) {
	asking := func(kind, spec, resources string) string {
		return strings.Replace(workload(kind, spec, "", ""), "name: c,", "name: c, resources: {"+resources+"},", 1)
	}
	quota := func(hard string) string { return object("ResourceQuota", "name: q", "spec: {hard: {"+hard+"}}") }
	web := asking("Deployment", "replicas: 3", "requests: {cpu: 2}")
	const claims = "replicas: 3, volumeClaimTemplates: [{metadata: {name: d}, spec: {resources: {requests: {storage: 2Gi}}}}]"
	for name, c := range map[string]struct {
		text string
		made int
		want string
	}{
		"LimitRange":      {web + object("LimitRange", "name: l", "spec: {limits: [{type: Container, default: {cpu: 3}, min: {cpu: 3}}]}"), 0, `LimitRange "l"`},
		"above its limit": {asking("Deployment", "replicas: 3", "requests: {cpu: 2}, limits: {cpu: 1}"), 0, "its Deployment is refused: spec.template.spec.containers[0]"},
		"quota":           {web + quota("cpu: 5"), 2, `ResourceQuota "q" refuses the Pod`},
		"quota in use":    {web + quota("pods: 3") + running("name: a", "Running") + object("Pod", "name: b", ""), 1, "of which 3 is used"},
		"quota of sets":   {web + quota("count/replicasets.apps: 0"), 0, "refuses the ReplicaSet"},
		"quota of claims": {asking("StatefulSet", claims, "") + quota("requests.storage: 3Gi"), 1, `PersistentVolumeClaim "d-w-1": ResourceQuota`},
	} {
		t.Run(name, func(t *testing.T) {
			result := expand(t, c.text)
			check(t, "made and rejected", []int{c.made, 3 - c.made}, []int{len(made(result)), len(result.Rejected)})
			checkError(t, result.Rejected[0].Err, c.want)
		})
	}
	hook := object("Pod", "name: h, annotations: {helm.sh/hook: pre-install}", "")
	check(t, "rejected beside a hook that has ended", 0, len(expand(t, web+hook+quota("pods: 3")).Rejected))
}

func TestNewPodsAreLikeTheRunningOnes(t *testing.T) {
	raised := strings.Replace(member("a", "h", "Running"), "nodeName: n1", "nodeName: n1, containers: [{name: c, resources: {requests: {cpu: 2}}}, {name: proxy}]", 1)
	containers := made(expand(t, dumpedSet("h", "app:1", 1)+raised, workload("Deployment", "replicas: 2", "", "")))[0].Spec.Containers
	check(t, "containers", []string{"2", "proxy"}, []string{containers[0].Resources.Requests.Cpu().String(), containers[1].Name})
}

func TestNewPodThatNamesANodeIsPending(t *testing.T) {
	result := expand(t, object("Node", "name: n1"+live, ""), workload("Deployment", "", "nodeName: n1", "")+
		object("Pod", "name: new", "spec: {nodeName: n1}")+running("name: old", "Running"))
	var bound, pinned []string
	for _, pod := range only[*v1.Pod](result) {
		bound, pinned = append(bound, pod.Spec.NodeName), append(pinned, controllers.NodeOf(pod))
	}
	check(t, "bound and pinned", [][]string{{"", "n1", ""}, {"n1", "n1", "n1"}}, [][]string{bound, pinned})

	byHand := load(t, object("Node", "name: n1", "")+object("Pod", "name: p", "spec: {nodeName: n1}"))
	check(t, "in a cluster written by hand", "n1", only[*v1.Pod](byHand)[0].Spec.NodeName)
}

func TestNamespaceNodeSelector(t *testing.T) {
	for annotation, daemons := range map[string]int{"scheduler.alpha.kubernetes.io/node-selector": 2, "openshift.io/node-selector": 1} {
		result := expand(t, object("Namespace", "name: default, annotations: {"+annotation+": pool=blue}", "")+
			object("Node", "name: a, labels: {pool: blue}", "")+object("Node", "name: b", "")+workload("DaemonSet", "", "", ""))
		check(t, "daemons", daemons, len(made(result)))
		check(t, "selector", map[string]string{"pool": "blue"}, made(result)[0].Spec.NodeSelector)
		check(t, "warnings", []string{"a:2: document 1 (Namespace default): confines its new pods to nodes with pool=blue, by annotation " + annotation}, result.Warnings)
	}
}

func TestNewClaimsGetVolumes(t *testing.T) {
	result := expand(t, workload("StatefulSet", "replicas: 2, volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: now}}]", "", "")+
		object("StorageClass", "name: now", "provisioner: x.io")+
		object("PersistentVolume", "name: reserved", "spec: {claimRef: {namespace: default, name: d-w-0}}")+
		object("PersistentVolume", "name: static", "")+object("PersistentVolumeClaim", "name: own", "spec: {volumeName: static}")+
		object("PersistentVolumeClaim", "name: dumped"+live, "spec: {storageClassName: now}"))
	volumes := map[string]string{}
	for _, claim := range only[*v1.PersistentVolumeClaim](result) {
		volumes[claim.Name] = string(claim.Status.Phase) + " " + claim.Spec.VolumeName
	}
	check(t, "claims", map[string]string{"d-w-0": "Bound reserved", "d-w-1": "Bound pvc-default.d-w-1", "own": "Bound static", "dumped": "Pending "}, volumes)
	check(t, "volumes", []string{"reserved", "static", "pvc-default.d-w-1"}, names(only[*v1.PersistentVolume](result)))
}

func TestWorkloadsThatAreLeftOutAreNamed(t *testing.T) {
	result := expand(t, object("Job", "name: a", "spec: {suspend: true}")+object("Job", "name: b", "spec: {suspend: true}")+
		object("Job", "name: c", "spec: {managedBy: example.com/remote}")+workload("argoproj.io/v1alpha1/Rollout", "", "", ""))
	check(t, "warnings", []string{
		"a:2: document 1 (Job default/a): gets no pods, as it is suspended", "a:4: document 2 (Job default/b): gets no pods, as it is suspended",
		"a:6: document 3 (Job default/c): gets no pods here, as it is managed by example.com/remote",
		"a:8: document 4 (Rollout default/w): gets no pods, as its controller is not one that is played here",
	}, result.Warnings)
}
