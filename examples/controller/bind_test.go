package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A gang needs both nodes, and one of them stops being fit during the dry run. No member may be bound.
func avoidsNodeThatChangesDuringDryRun(w *world) {
	remove := func(w *world) { must(w.t, w.CoreV1().Nodes().Delete(w.t.Context(), "node-1", metav1.DeleteOptions{})) }
	patch := func(patch string, subresource ...string) func(*world) {
		return func(w *world) { w.patchNode("node-1", patch, subresource...) }
	}
	for _, test := range []struct {
		name   string
		change func(*world)
		unseen bool // the watch of nodes is behind
	}{
		{"deleted", remove, false},
		{"cordoned", patch(`{"spec": {"unschedulable": true}}`), false},
		{"tainted", patch(`{"spec": {"taints": [{"key": "broken", "effect": "NoSchedule"}]}}`), false},
		{"shrunk", patch(`{"status": {"allocatable": {"cpu": "1"}}}`, "status"), false},
		{"deleted unseen", remove, true},
		{"cordoned unseen", patch(`{"spec": {"unschedulable": true}}`), true},
		{"taken", func(w *world) { w.createPods(replicas("other", 1, foreign, on("node-1"))) }, false},
		{"promised", func(w *world) {
			w.createPods(replicas("other", 1, foreign, urgent))
			w.patchPod("other-0", `{"status": {"nominatedNodeName": "node-1"}}`, "status")
		}, false},
	} {
		w.t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, w.server)
			w.addNodes(2)
			w.createPods(replicas("train", 2, kueueGang(2), wantsCPUs(cpus)))
			dryRun, nodeEvents, frozen := w.newGate(), w.newGate(), atomic.Bool{}
			hold := dryRun.before(func(r request) bool { return r.dryRun })
			w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
				if r.URL.Path != "/api/v1/nodes" || !r.URL.Query().Has("watch") {
					hold(out, r, forward)
					return
				}
				forward(filtered{out, func(data []byte) (int, error) {
					if frozen.Load() {
						nodeEvents.pass()
					}
					return out.Write(data)
				}})
			})
			await(t, "the dry run begins", dryRun.reached)
			frozen.Store(test.unseen)
			test.change(w)
			// Events of one kind come in order, so once this pod is explained the controller has seen the others.
			w.createPods(replicas("marker", 1, wantsCPUs(cpus+1)))
			w.awaitWaiting("marker", "")
			dryRun.open()
			if test.unseen {
				w.awaitAll("train", "is on no node, and one says why", func(pod *v1.Pod) bool {
					return pod.Spec.NodeName == "" && strings.Contains(scheduled(w.pod("train-0")).Message+scheduled(w.pod("train-1")).Message, "node-1 has changed")
				})
				nodeEvents.open()
			}
			w.awaitWaiting("train", "1 of the 2 required fit")
		})
	}
}

// Single pods too are checked when their turn comes, however long ago they were planned.
func avoidsNodeThatChangesDuringBacklog(w *world) {
	w.addNodes(1)
	w.createPods(replicas("first", 1, onlyOn("node-0")))
	w.createPods(replicas("follower", 5, near("first")))
	g := w.newGate()
	w.startController(g.before(request.binds))
	await(w.t, "the first bind is on its way", g.reached)
	w.patchNode("node-0", `{"spec": {"unschedulable": true}}`)
	w.awaitWaiting("follower", "unschedulable")
	g.open()
	w.awaitBound("first")
	w.awaitWaiting("follower", "unschedulable")
}

// Pods that a policy will never let be bound ask for all the room, and are first in the queue.
func refusedPodsStandAside(w *world) {
	const count, qps = 500, 250
	w.addNodes(count / 10)
	w.createPods(replicas("banned", count, urgent, func(p *v1.Pod) { p.Spec.Containers[0].Resources.Requests = quantities("1200m", "1Gi") }))
	var refusals, refusalsBefore atomic.Int64
	began := time.Now()
	w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.subresource == "binding" && appOf(r.name) == "banned" {
			refusals.Add(1)
			answer(out, http.StatusForbidden, "the policy forbids it")
			return
		}
		if r.binds() {
			refusalsBefore.Store(refusals.Load())
		}
		forward(out)
	}, fmt.Sprint("-qps=", qps), "-burst=100")
	eventually(w.t, "each is refused", func() error { return expect(refusals.Load() >= count, "%d are", refusals.Load()) })

	// The delay is counted in requests, which the rate limit turns into time.
	start := refusals.Load()
	w.createPods(replicas("whole-node", 10, wantsCPUs(cpus)))
	w.awaitBound("whole-node")
	if n := refusalsBefore.Load() - start; n > count/2 {
		w.t.Errorf("other pods waited behind %d refused binds", n)
	}
	w.removePods("whole-node")
	w.awaitAll("banned", "says why", func(pod *v1.Pod) bool {
		return scheduled(pod).Reason == v1.PodReasonSchedulerError && strings.Contains(scheduled(pod).Message, "the policy forbids it")
	})
	retries := refusals.Load() - count
	if took := time.Since(began); float64(retries) > qps*(1+took.Seconds())/10+1 {
		w.t.Errorf("%d retries in %v are more than a tenth of the rate limit", retries, took)
	}
}

// A member passes its dry run, and then fails all its tries and the next dry run too.
func halfBoundGangKeepsItsRoom(w *world) {
	w.addNodes(2)
	w.createPods(replicas("train", 2, kueueGang(2), wantsCPUs(cpus)))
	var failures atomic.Int32
	w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.name == "train-1" && (r.binds() || r.dryRun && failures.Load() > 0) && failures.Add(1) <= gangTries+1 {
			answer(out, http.StatusInternalServerError, "the webhook is down")
			return
		}
		forward(out)
	})
	w.awaitFirstBind()
	w.createPods(replicas("web", 1))
	w.awaitBound("train")
	w.awaitWaiting("web", "")
}

func slowBindsDelayOnlyDependants(w *world) {
	w.addNodes(10)
	g := w.newGate()
	w.createPods(replicas("slow", 100))
	w.startController(g.before(func(r request) bool { return r.binds() && appOf(r.name) == "slow" }))
	await(w.t, "binds hang", g.reached)
	w.createPods(slices.Concat(replicas("follower", 1, near("slow"), wantsCPUs(0)), replicas("web", 5)))
	w.awaitBound("web")
	if slices.Contains(w.boundSoFar(), "follower-0") {
		w.t.Error("a pod was bound before any that it follows")
	}
	g.open()
	w.awaitBound("follower")
}
