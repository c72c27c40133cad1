package main

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Each arrival fills one more node's memory, which changes the message of every pod that waits.
func rewordsSparingly(w *world) {
	const waiting, arrivals, qps = 300, 10, 100
	statusWrites := func() int { return len(w.requestsSoFar(func(r request) bool { return r.subresource == "status" })) }
	w.addNodes(arrivals)
	w.createPods(replicas("huge", waiting, wantsCPUs(cpus+1)))
	w.startController(nil, fmt.Sprint("-qps=", qps), "-burst=1000")
	w.awaitWaiting("huge", "Insufficient cpu")
	if n := statusWrites(); n != waiting {
		w.t.Errorf("%d writes for %d pods", n, waiting)
	}
	start := time.Now()
	for i := range arrivals {
		app := fmt.Sprint("filler", i)
		w.createPods(replicas(app, 1, func(p *v1.Pod) { p.Spec.Containers[0].Resources.Requests = quantities("0", "32Gi") }))
		w.awaitBound(app)
	}
	eventually(w.t, "a message is brought up to date", func() error { return expect(statusWrites() > waiting, "none is") })
	time.Sleep(time.Second) // for the writes that should not come
	n := statusWrites() - waiting
	w.t.Logf("%d arrivals brought %d writes in %v", arrivals, n, time.Since(start))
	if limit := qps * (1 + time.Since(start).Seconds()) / 10; float64(n) > limit+1 {
		w.t.Errorf("that is more than a tenth of the rate limit, %.0f", limit)
	}
}

func keepsMessagesFresh(w *world) {
	w.addNodes(1)
	w.startController(nil)

	w.t.Log("a gang's conditions and events follow its reason, and its numbers")
	members := replicas("train", 3, kueueGang(3), wantsCPUs(cpus))
	w.createPods(members[:1])
	w.awaitEvent("train-0", "FailedScheduling", "train")
	w.createPods(members[1:])
	w.awaitEvent("train-0", "FailedScheduling", "1 of the 3 required fit")
	w.addNodes(2)
	w.awaitWaiting("train", "2 of the 3 required fit")
	w.awaitEvent("train-0", "FailedScheduling", "2 of the 3 required fit")

	w.t.Log("a condition names the generation that it is about")
	w.patchPod("train-0", `{"spec": {"activeDeadlineSeconds": 600}}`)
	w.awaitAll("train", "has its generation observed", func(pod *v1.Pod) bool {
		return pod.Generation > 0 && scheduled(pod).ObservedGeneration == pod.Generation
	})

	w.t.Log("a pod that comes to wait for its volume says so, and keeps its room")
	w.createPods(replicas("dynamic", 1, withClaim, wantsCPUs(cpus), onlyOn("node-2")))
	w.awaitWaiting("dynamic", "not found")
	w.removePods("train")
	w.addClaim("dynamic-0")
	w.awaitWaiting("dynamic", "nodes are available")
	w.addNodes(3)
	w.awaitWaiting("dynamic", `waiting for claim "dynamic-0"`)
	w.createPods(replicas("late", 1, onlyOn("node-2")))
	w.awaitWaiting("late", "nominated")
	eventually(w.t, "the pod is bound", func() error {
		must(w.t, w.settleClaims(w.t.Context()))
		return expect(w.pod("dynamic-0").Spec.NodeName != "", "it is not")
	})
}
