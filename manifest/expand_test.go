package manifest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/manifest"
)

// workload writes one named "w", whose pods have the label app=w.
func workload(kind, spec, podSpec, rest string) string {
	return object(kind, "name: w", fmt.Sprintf(`spec: {selector: {matchLabels: {app: w}},
	  template: {metadata: {labels: {app: w}}, spec: {containers: [{name: c, image: "app:1"}], %s}}, %s}, %s`, podSpec, spec, rest))
}

func ownedBy(kind, name string) string {
	version := "apps/v1"
	if kind == "Job" {
		version = "batch/v1"
	}
	return fmt.Sprintf(", ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: uid-%[3]s, controller: true}]", version, kind, name) + live
}

func running(metadata, phase string) string {
	return object("Pod", metadata, "spec: {nodeName: n1}, status: {phase: "+phase+"}")
}

// dumpedSet is the ReplicaSet of workload("Deployment", ...) as an API server has it.
func dumpedSet(hash, image string, replicas int) string {
	return object("ReplicaSet", "name: w-"+hash+ownedBy("Deployment", "w"), fmt.Sprintf(`spec: {replicas: %d, template: {
	  metadata: {labels: {app: w, pod-template-hash: %s}},
	  spec: {dnsPolicy: ClusterFirst, restartPolicy: Always, schedulerName: default-scheduler, securityContext: {},
	    terminationGracePeriodSeconds: 30, containers: [{name: c, image: "%s", imagePullPolicy: IfNotPresent, resources: {},
	    terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}]}}}`, replicas, hash, image))
}

func member(name, hash, phase string) string {
	return running("name: "+name+", labels: {app: w, pod-template-hash: "+hash+"}"+ownedBy("ReplicaSet", "w-"+hash), phase)
}

func made(result *manifest.Result) []*v1.Pod {
	return slices.DeleteFunc(only[*v1.Pod](result), func(pod *v1.Pod) bool { return pod.ResourceVersion != "" || pod.OwnerReferences == nil })
}

func TestHowManyPodsAreLacking(t *testing.T) {
	deployment := workload("Deployment", "replicas: 3", "", "")
	jobPod := func(name, phase string) string { return running("name: "+name+ownedBy("Job", "w"), phase) }
	ending := jobPod(`a, deletionTimestamp: "2026-01-02T00:00:00Z"`, "Running")
	autoscaler := func(version, spec string) string {
		return object("autoscaling/"+version+"/HorizontalPodAutoscaler", "name: a", "spec: {scaleTargetRef: {kind: Deployment, name: w}, "+spec+"}")
	}
	for name, c := range map[string]struct {
		text string
		want int
	}{
		"one replica by default":     {workload("Deployment", "", "", ""), 1},
		"scaled to zero":             {workload("Deployment", "replicas: 0", "", ""), 0},
		"full dump":                  {deployment + dumpedSet("h", "app:1", 3) + member("a", "h", "Running") + member("b", "h", "Running") + member("c", "h", "Pending"), 0},
		"dump without pods":          {dumpedSet("h", "app:1", 3) + deployment, 3},
		"dump without ReplicaSets":   {deployment + member("a", "h", "Running"), 2},
		"dump without Deployments":   {dumpedSet("h", "app:1", 3) + member("a", "h", "Running"), 2},
		"rollout under way":          {deployment + dumpedSet("g", "app:0", 2) + dumpedSet("h", "app:1", 2) + member("a", "g", "Running") + member("b", "g", "Running") + member("c", "h", "Running"), 0},
		"failed pod":                 {deployment + dumpedSet("h", "app:1", 3) + member("a", "h", "Failed"), 3},
		"terminating pod":            {deployment + member(`a, deletionTimestamp: "2026-01-02T00:00:00Z"`, "h", "Running"), 3},
		"pod in another namespace":   {deployment + member("a, namespace: x", "h", "Running"), 3},
		"rejected pod":               {deployment + strings.Replace(member("a", "h", "Pending"), "nodeName: n1", "toleration: [{}]", 1), 2},
		"owner references stripped":  {deployment + running("name: a, labels: {app: w, pod-template-hash: h}", "Running"), 2},
		"bare pod is no replica":     {deployment + running("name: a, labels: {app: w}", "Running"), 3},
		"ReplicaSet adopts bare pod": {workload("ReplicaSet", "replicas: 3", "", "") + running("name: a, labels: {app: w}", "Running"), 2},
		"paused before it began":     {workload("Deployment", "paused: true", "", ""), 0},
		"being deleted":              {strings.Replace(deployment, "name: w", `name: w, deletionTimestamp: "2026-01-02T00:00:00Z"`, 1) + dumpedSet("h", "app:1", 3), 0},
		"Job":                        {workload("Job", "", "", ""), 1},
		"Job, few completions":       {workload("Job", "parallelism: 10, completions: 3", "", ""), 3},
		"Job, nearly done":           {workload("Job", "parallelism: 4, completions: 9", "", "status: {succeeded: 6}") + jobPod("a", "Running") + jobPod("b", "Succeeded"), 2},
		"Job, queue drained":         {workload("Job", "parallelism: 4", "", "") + jobPod("a", "Succeeded"), 0},
		"Job, suspended":             {workload("Job", "suspend: true", "", ""), 0},
		"Job, managed elsewhere":     {workload("Job", "managedBy: example.com/x", "", ""), 0},
		"Job, managed here":          {workload("Job", "managedBy: kubernetes.io/job-controller", "", ""), 1},
		"Job, terminating pod":       {workload("Job", "", "", "") + ending, 1},
		"Job, waits for its end":     {workload("Job", "podReplacementPolicy: Failed", "", "") + ending, 0},
		"Job, with a failure policy": {workload("Job", "podFailurePolicy: {}", "", "") + ending, 0},
		"autoscaler":                 {deployment + autoscaler("v2", "minReplicas: 5"), 5},
		"autoscaler of old":          {deployment + autoscaler("v1", "maxReplicas: 2, targetCPUUtilizationPercentage: 50"), 2},
		"ReplicationController":      {object("ReplicationController", "name: w", "spec: {replicas: 2, template: {metadata: {labels: {a: b}}}}"), 2},
		"Job, failed":                {workload("Job", "", "", `status: {conditions: [{type: Failed, status: "True"}]}`), 0},
	} {
		t.Run(name, func(t *testing.T) {
			result := expand(t, c.text)
			check(t, "pods", []int{c.want, c.want}, []int{result.Expanded, len(made(result))})
			check(t, "without the option", 0, len(made(load(t, c.text))))
		})
	}
}

func TestDeploymentGetsAReplicaSet(t *testing.T) {
	result := expand(t, workload("Deployment", "replicas: 2", "priorityClassName: high", "")+
		object("PriorityClass", "name: high", "value: 5")+running("name: older"+live, "Running"))
	d, set, pods := only[*appsv1.Deployment](result)[0], only[*appsv1.ReplicaSet](result)[0], made(result)
	check(t, "set", []any{int32(2), true}, []any{*set.Spec.Replicas, d.UID != "" && metav1.IsControlledBy(set, d)})
	check(t, "names", []string{set.Name + "-ggggg", set.Name + "-ggggh"}, names(pods))
	for _, pod := range pods {
		check(t, "labels", map[string]string{"app": "w", "pod-template-hash": strings.TrimPrefix(set.Name, "w-")}, pod.Labels)
		check(t, "owned", true, set.UID != "" && metav1.IsControlledBy(pod, set))
		check(t, "priority", new(int32(5)), pod.Spec.Priority)
		check(t, "created", "2026-01-01 00:00:01", pod.CreationTimestamp.UTC().Format("2006-01-02 15:04:05"))
	}
	check(t, "the template's priority", nil, d.Spec.Template.Spec.Priority)
}

func TestChartOverADump(t *testing.T) {
	dump := strings.Replace(workload("Deployment", "replicas: 1", "", ""), "name: w", "name: w"+live, 1) + dumpedSet("h", "app:1", 1) + member("a", "h", "Running")
	sizes := func(result *manifest.Result) (out []int32) {
		for _, set := range only[*appsv1.ReplicaSet](result) {
			out = append(out, *set.Spec.Replicas)
		}
		return out
	}
	scaled := expand(t, dump, workload("Deployment", "replicas: 3", "", ""))
	check(t, "scaled: pods", []string{"w-h-ggggg", "w-h-ggggh"}, names(made(scaled)))
	check(t, "scaled: sets", []int32{3}, sizes(scaled))
	check(t, "scaled: warnings", nil, scaled.Warnings)

	edited := expand(t, dump, workload("Deployment", "replicas: 3", "nodeSelector: {a: b}", ""))
	check(t, "edited: selector", map[string]string{"a": "b"}, made(edited)[1].Spec.NodeSelector)
	check(t, "edited: sets", []int32{1, 2}, sizes(edited))
	check(t, "edited: warnings", 1, len(edited.Warnings))

	// Without the ReplicaSet there is no telling whether the template has changed.
	check(t, "pods only: warnings", []string{"b:2: document 1 (Deployment default/w): has pods already, which stay as they are even if its template has changed"},
		expand(t, member("a", "h", "Running"), workload("Deployment", "", "", "")).Warnings)
}

func TestStatefulSet(t *testing.T) {
	result := expand(t,
		workload("StatefulSet", "replicas: 3, ordinals: {start: 1}, volumeClaimTemplates: [{metadata: {name: data}}]",
			"volumes: [{name: data}, {name: tmp, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: local}}}}]", "")+
			running("name: w-1"+ownedBy("StatefulSet", "w"), "Running")+running("name: w-2"+ownedBy("StatefulSet", "w"), "Failed")+
			object("PersistentVolumeClaim", "name: data-w-2", "spec: {storageClassName: kept}")+
			object("StorageClass", `name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}`, ""))
	pods := made(result)
	check(t, "pods", []string{"w-2", "w-3"}, names(pods))
	for _, pod := range pods {
		check(t, "labels", pod.Name+" "+pod.Name[2:], pod.Labels[appsv1.StatefulSetPodNameLabel]+" "+pod.Labels[appsv1.PodIndexLabel])
		check(t, "volumes", 2, len(pod.Spec.Volumes))
		check(t, "claim", "data-"+pod.Name, pod.Spec.Volumes[1].PersistentVolumeClaim.ClaimName)
		check(t, "owner", "uid-w", pod.OwnerReferences[0].UID)
	}
	classes := map[string]string{}
	for _, claim := range only[*v1.PersistentVolumeClaim](result) {
		classes[claim.Name] = *claim.Spec.StorageClassName
		check(t, claim.Name+" belongs to w-3", claim.Name == "w-3-tmp", metav1.IsControlledBy(claim, pods[1]))
	}
	check(t, "claims", map[string]string{"data-w-2": "kept", "data-w-3": "fast", "w-2-tmp": "local", "w-3-tmp": "local"}, classes)
}

func TestDaemonSet(t *testing.T) {
	node := func(name, spec string) string {
		return object("Node", "name: "+name+", labels: {os: linux, pool: a}", "spec: {"+spec+"}")
	}
	text := workload("DaemonSet", "", `nodeSelector: {os: linux}, tolerations: [{key: gpu, operator: Exists}],
	  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}`, "") +
		node("plain", "") + node("gpu", "taints: [{key: gpu, effect: NoSchedule}]") + node("soft", "taints: [{key: x, effect: PreferNoSchedule}]") +
		node("cordoned", "unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]") +
		node("tainted", "taints: [{key: x, effect: NoExecute}]") +
		object("Node", "name: windows, labels: {os: windows, pool: a}", "") + object("Node", "name: no-pool, labels: {os: linux}", "") +
		node("n1", "") + running("name: has"+ownedBy("DaemonSet", "w"), "Running") +
		node("n2", "") + object("Pod", "name: waits"+ownedBy("DaemonSet", "w"), `spec: {affinity: {nodeAffinity: {
		  requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]}}}}`)
	var pinned []string
	for _, pod := range made(expand(t, text)) {
		pinned = append(pinned, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values...)
		check(t, "tolerations", 7, len(pod.Spec.Tolerations))
	}
	check(t, "nodes", []string{"cordoned", "gpu", "plain", "soft"}, pinned)
}

func TestIndexedJob(t *testing.T) {
	result := expand(t, workload("Job", "parallelism: 4, completions: 2000000000, completionMode: Indexed", "", `status: {completedIndexes: "0,2-1999999000"}`)+
		running(`name: a, annotations: {batch.kubernetes.io/job-completion-index: "1999999002"}`+ownedBy("Job", "w"), "Running"))
	var indexes []string
	for _, pod := range made(result) {
		indexes = append(indexes, pod.Labels[batchv1.JobCompletionIndexAnnotation])
		check(t, "labels", "w uid-w", pod.Labels[batchv1.JobNameLabel]+" "+pod.Labels[batchv1.ControllerUidLabel])
	}
	check(t, "indexes", []string{"1", "1999999001", "1999999003"}, indexes)
}

func TestJobsBringTheirGangs(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		pods    []string
		minimum int
	}{
		"Job": {workload("Job", "parallelism: 2, scheduling: {schedulingPolicy: {gang: {}}}", "", ""), []string{"w-ggggh", "w-ggggj"}, 2},
		"Volcano Job": {
			object("batch.volcano.sh/v1alpha1/Job", "name: tf", "spec: {minAvailable: 2, tasks: [{name: ps, replicas: 1}, {replicas: 3}]}") +
				running("name: tf-default1-1"+live, "Succeeded"),
			[]string{"tf-ps-0", "tf-default1-0", "tf-default1-2"}, 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := expand(t, c.text)
			check(t, "pods", c.pods, names(made(result)))
			group, err := gang.FromUnstructured(only[*unstructured.Unstructured](result)[0])
			if err != nil || group.Err != nil {
				t.Fatal(err, group)
			}
			check(t, "minimum", c.minimum, group.Minimum)
			for _, pod := range made(result) {
				key, _ := gang.KeyOf(pod)
				check(t, "gang", group.Key(), key)
			}
		})
	}
}

func TestExpansionFaults(t *testing.T) {
	for want, text := range map[string]string{
		"(Deployment default/w): spec.replicas: -1 is negative": workload("Deployment", "replicas: -1", "", ""),
		"(Job default/w): spec.completions: -1 is negative":     workload("Job", "completions: -1", "", ""),
		"spec.ordinals.start: 2147483647 is too high":           workload("StatefulSet", "replicas: 2, ordinals: {start: 2147483647}", "", ""),
		"(ReplicaSet default/w): spec.selector":                 object("ReplicaSet", "name: w", "spec: {selector: {matchExpressions: [{key: a, operator: Is}]}}"),
	} {
		_, err := try(manifest.Options{Expand: true}, text)
		checkError(t, err, want)
	}
	result := expand(t, workload("StatefulSet", "replicas: 2", "runtimeClassName: absent", ""))
	check(t, "pods", []int{0, 2}, []int{result.Expanded, len(result.Rejected)})
	checkError(t, result.Rejected[1].Err, "a:2: document 1 (Pod default/w-1): spec.runtimeClassName")
}

func TestExpansionIgnoresTheOrderOfTheInput(t *testing.T) {
	texts := []string{workload("Deployment", "replicas: 2", "", ""), workload("Job", "", "", ""), workload("DaemonSet", "", "", ""),
		object("Node", "name: n1", ""), object("Node", "name: n2", "")}
	want := made(expand(t, texts...))
	slices.Reverse(texts)
	check(t, "pods", want, made(expand(t, texts...)))
}
