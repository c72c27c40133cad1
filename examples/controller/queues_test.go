package main

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func inQueue(name string) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Labels["kueue.x-k8s.io/queue-name"] = name }
}

// awaitCount waits until so many of an app's pods pass a check, and returns those.
func (w *world) awaitCount(app string, want int, what string, check func(*v1.Pod) bool) (pods []v1.Pod) {
	w.t.Helper()
	eventually(w.t, what, func() error {
		list, err := w.CoreV1().Pods(metav1.NamespaceDefault).List(w.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		must(w.t, err)
		pods = slices.DeleteFunc(list.Items, func(pod v1.Pod) bool { return !check(&pod) })
		return expect(len(pods) == want, "%d pods do, not %d", len(pods), want)
	})
	return pods
}

// Two teams have 4 CPUs each in a cohort. The node has 12, so it is quota that is taken back, and
// nothing but the controller keeps the second team's pods from binding too soon.
func lendsAndReclaims(w *world) {
	const group = "kueue.x-k8s.io"
	isBound := func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }
	w.addNodes(1)
	w.installAs("Cluster", group, "ClusterQueue", "v1beta2")
	w.install(group, "LocalQueue", "v1beta2")
	for _, team := range []string{"vision", "speech"} {
		w.create(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: %s}, spec: {cohortName: lab, namespaceSelector: {},
  preemption: {reclaimWithinCohort: Any}, resourceGroups: [{coveredResources: [cpu, memory],
  flavors: [{name: plain, resources: [{name: cpu, nominalQuota: 4}, {name: memory, nominalQuota: 100Gi}]}]}]}}`, team)
		w.create(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: %s, namespace: default}, spec: {clusterQueue: %[1]s}}`, team)
	}
	allow := w.forbid(group, "clusterqueues")
	c := w.startController(nil)

	w.t.Log("while the queues may not be listed, only their pods wait")
	w.createPods(slices.Concat(replicas("vision", 10, inQueue("vision")), replicas("web", 1)))
	w.awaitBound("web")
	w.awaitWaiting("vision", "is not found")
	allow()

	w.t.Log("one team borrows what the other does not use, and no more")
	w.awaitCount("vision", 8, "the cohort is full", isBound)
	w.awaitMetric(c, `pending_pods{reason="OverQuota"}`, 2)

	w.t.Log("the other takes its quota back, and waits for the victims to leave")
	w.createPods(replicas("speech", 6, inQueue("speech")))
	w.awaitMetric(c, `pending_pods{reason="Nominated"}`, 4)
	victims := w.awaitCount("vision", 4, "the loan is called in", preempted)
	w.awaitCount("speech", 0, "nothing is bound beside the victims", isBound)
	for _, victim := range victims {
		must(w.t, w.CoreV1().Pods(metav1.NamespaceDefault).Delete(w.t.Context(), victim.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
	}
	w.awaitCount("speech", 4, "the second team has its quota", isBound)
	w.awaitMetric(c, `pending_pods{reason="OverQuota"}`, 4)
	w.awaitCount("vision", 4, "the first team keeps its own", func(pod *v1.Pod) bool { return isBound(pod) && pod.DeletionTimestamp == nil })
	w.awaitMetric(c, "pods_preempted_total", 4)
}
