package main

import (
	"net/http"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

func leavesRoomToForeignNominee(w *world) {
	w.addNodes(1)
	w.createPods(replicas("nominee", 1, foreign, urgent, wantsCPUs(cpus)))
	w.patchPod("nominee-0", `{"status": {"nominatedNodeName": "node-0"}}`, "status")
	w.startController(nil)
	w.createPods(replicas("web", 1))
	w.awaitWaiting("web", "nominated")
	w.patchPod("nominee-0", `{"status": {"nominatedNodeName": null}}`, "status")
	w.awaitBound("web")
}

func disruptionReason(pod *v1.Pod) string {
	if i := flowsched.FindCondition(&pod.Status, v1.DisruptionTarget); i >= 0 && pod.Status.Conditions[i].Status == v1.ConditionTrue {
		return pod.Status.Conditions[i].Reason
	}
	return ""
}

func preempted(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil && disruptionReason(pod) == v1.PodReasonPreemptionByScheduler
}

// With no kubelet, a victim stays until the test removes it.
func preempts(w *world) {
	nominated := func(pod *v1.Pod) bool {
		return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" && scheduled(pod).Status == v1.ConditionFalse
	}
	w.addNodes(2)
	w.createPods(slices.Concat(replicas("victim", 1, on("node-0"), wantsCPUs(cpus)), replicas("victim2", 1, on("node-1"), wantsCPUs(cpus))))

	w.t.Log("a gang and two single pods share two victims, which a waiting pod may not profit from")
	w.createPods(slices.Concat(
		replicas("waiter", 1), replicas("train", 2, urgent, kueueGang(2), wantsCPUs(cpus-1)), replicas("single", 2, urgent)))
	first := w.startController(nil)
	w.awaitAll("victim", "is preempted", preempted)
	w.awaitAll("victim2", "is preempted", preempted)
	w.awaitEvent("victim-0", "Preempted", "node-0")
	w.awaitAll("train", "is nominated", nominated)
	w.awaitAll("single", "is nominated", nominated)
	w.awaitMetric(first, "pods_preempted_total", 2)

	w.t.Log("the next leader carries on")
	w.awaitMetric(first, `pending_pods{reason="Nominated"}`, 4)
	w.handOver(first)
	second := w.startController(nil)
	w.awaitMetric(second, `pending_pods{reason="Nominated"}`, 4)
	if bound := w.boundSoFar(); len(bound) > 0 {
		w.t.Errorf("%v were bound while the victims were there", bound)
	}
	w.removePods("victim")
	w.removePods("victim2")
	w.awaitBound("train")
	w.awaitBound("single")
	w.awaitWaiting("waiter", "Insufficient cpu")
	w.awaitMetric(second, "pods_preempted_total", 0)

	w.t.Log("a nomination ends with its node")
	w.removePods("waiter")
	w.removePods("train")
	w.createPods(replicas("stuck", 1, on("node-0"), wantsCPUs(cpus-1)))
	w.createPods(replicas("hopeful", 1, urgent, onlyOn("node-0")))
	w.awaitAll("hopeful", "is nominated", nominated)
	w.patchNode("node-0", `{"spec": {"unschedulable": true}}`)
	w.awaitAll("hopeful", "is no longer nominated", func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" && !nominated(pod) })
}

// The preemptor needs both victims. First its bind is refused, and then one of the evictions.
func evictsNobodyInVain(w *world) {
	w.addNodes(1)
	w.createPods(replicas("victim", 2, on("node-0"), wantsCPUs(cpus/2)))
	var refuse atomic.Pointer[string]
	refuse.Store(new("urgent-0"))
	w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.Method == http.MethodPost && r.name == *refuse.Load() {
			answer(out, http.StatusTooManyRequests, "not "+r.name)
			return
		}
		forward(out)
	})
	w.createPods(replicas("urgent", 1, urgent, wantsCPUs(cpus)))
	for _, name := range []string{"urgent-0", "victim-0", "victim-1"} {
		refuse.Store(&name)
		if pod := w.awaitWaiting("urgent", "not "+name)[0]; pod.Status.NominatedNodeName != "" {
			w.t.Errorf("with %s refused, the pod is nominated", name)
		}
		for _, victim := range []*v1.Pod{w.pod("victim-0"), w.pod("victim-1")} {
			if victim.DeletionTimestamp != nil || disruptionReason(victim) != "" {
				w.t.Fatalf("with %s refused, %s was disturbed", name, victim.Name)
			}
		}
	}
	refuse.Store(new(""))
	w.awaitAll("victim", "is preempted", preempted)
}
