package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Two controllers place 1,000 pods on 100 nodes while binds fail in three ways, and
// the leader is killed between two binds of one gang.
func schedulesThroughFailuresAndFailover(w *world) {
	t := w.t
	w.prepareForWorkload()
	f := &faults{world: w, tries: map[string]int{}}
	controllers := []*instance{f.start(), f.start()}
	first, second := workload()
	w.createPods(first)
	eventually(t, "most of the first pods are bound", func() error {
		n := len(w.boundSoFar())
		return expect(n >= 400, "%d are", n)
	})

	// The doomed gang needs every GPU. Rivals of higher priority arrive while the
	// cluster has no leader, and must not get the room of its missing members.
	w.createPods(replicas("doomed", gpus, kueueGang(gpus), wantsGPU))
	eventually(t, "the leader is killed", f.wasKilled)
	w.createPods(replicas("rival", 3, wantsGPU, func(p *v1.Pod) { p.Spec.PriorityClassName = "urgent-but-patient" }))
	w.createPods(second)

	var pods []v1.Pod
	eventually(t, "every pod is bound or explained", func() error {
		must(t, w.settleClaims(t.Context()))
		list, err := w.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		pods = list.Items
		return settled(pods)
	})
	checkCapacity(t, pods)
	checkOrder(t, w.boundSoFar(), pods)
	w.checkVolumes(t, pods)
	w.awaitEvent("oversize-0", "FailedScheduling", "")
	w.awaitEvent("refused-2", "FailedScheduling", "not this one")
	w.awaitEvent("refused-2", "Scheduled", "")

	t.Log("room that a pod frees goes to one that waits")
	w.removePods("doomed")
	w.awaitBound("rival")

	f.mu.Lock()
	if f.dropped == 0 || f.unanswered == 0 || f.refused == 0 {
		t.Errorf("a fault was never injected: %d binds dropped, %d unanswered, %d refused", f.dropped, f.unanswered, f.refused)
	}
	if f.split {
		t.Error("a gang was started although one of its members could not be bound")
	}
	survivor := controllers[1-slices.Index(controllers, f.victim)]
	f.mu.Unlock()
	w.handOver(survivor)
}

// refusals is how often the last member of the gang "refused" is turned down, as by
// an admission webhook.
const refusals = 3

// faults stands between the controllers and the API server. It spoils some binds,
// lets the others through one at a time, and kills the leader.
type faults struct {
	world                         *world
	mu                            sync.Mutex
	tries                         map[string]int
	requests, dropped, unanswered int
	split                         bool // part of the refused gang was bound while a member was refused
	refused, doomedBound          int
	victim                        *instance
}

func (f *faults) start() (c *instance) {
	f.mu.Lock() // until c is set
	defer f.mu.Unlock()
	return f.world.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.subresource != "binding" {
			forward(out)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		answer(out, f.bind(r, c, func() int {
			answer := httptest.NewRecorder()
			forward(answer)
			return answer.Code
		}), "not this one")
	}, "-lease-duration=9s")
}

// bind returns the status with which to answer a request to bind a pod.
func (f *faults) bind(r request, from *instance, forward func() int) (status int) {
	if from == f.victim { // sent before it was killed
		return http.StatusBadGateway
	}
	if r.name == "refused-2" && f.refused < refusals {
		f.refused++
		f.split = f.split || slices.ContainsFunc(f.world.boundSoFar(), func(name string) bool { return appOf(name) == "refused" })
		return http.StatusForbidden
	}
	if r.dryRun {
		return forward()
	}
	f.requests++
	f.tries[r.name]++
	unlucky := func(oneIn int) bool { return f.tries[r.name] == 1 && f.requests%oneIn == 0 }
	if unlucky(41) {
		f.dropped++
		return http.StatusInternalServerError
	}
	status = forward()
	if status != http.StatusCreated {
		return status
	}
	if appOf(r.name) == "doomed" {
		f.doomedBound++
		if f.doomedBound == 3 {
			from.kill()
			f.victim = from
		}
	}
	if unlucky(67) {
		f.unanswered++
		return http.StatusGatewayTimeout
	}
	return status
}

func (f *faults) wasKilled() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return expect(f.victim != nil, "%d of the doomed gang are bound", f.doomedBound)
}

func appOf(pod string) string { return pod[:strings.LastIndex(pod, "-")] }

// settled returns an error unless the pods that can run are all bound, the others
// are all unbound and say why, and another scheduler's pod is untouched. So no pod
// is lost and no gang is split.
func settled(pods []v1.Pod) error {
	for _, pod := range pods {
		got := "untouched"
		for _, c := range pod.Status.Conditions {
			if c.Type == v1.PodScheduled {
				got = string(c.Status) + c.Reason
			}
		}
		want := cmp.Or(map[string]string{
			"foreign": "untouched", "oversize": "FalseUnschedulable", "rival": "FalseUnschedulable", "gated": "FalseSchedulingGated",
		}[appOf(pod.Name)], "True")
		if got != want || (pod.Spec.NodeName != "") != (want == "True") {
			return fmt.Errorf("pod %s on node %q is %s, want %s: %+v", pod.Name, pod.Spec.NodeName, got, want, pod.Status.Conditions)
		}
	}
	return expect(len(pods) == 1000, "there are %d pods", len(pods))
}

func checkCapacity(t *testing.T, pods []v1.Pod) {
	used := map[string]v1.ResourceList{}
	for _, pod := range pods {
		node := pod.Spec.NodeName
		if used[node] == nil {
			used[node] = v1.ResourceList{}
		}
		for name, amount := range pod.Spec.Containers[0].Resources.Requests {
			amount.Add(used[node][name])
			used[node][name] = amount
		}
	}
	for i := range nodes {
		node := newNode(i)
		for name, amount := range used[node.Name] {
			if limit := node.Status.Allocatable[name]; amount.Cmp(limit) > 0 {
				t.Errorf("node %s has %v of %s in use, out of %v", node.Name, &amount, name, &limit)
			}
		}
	}
}

// checkOrder replays the binds. Each must have met its pod's rules when it was made.
func checkOrder(t *testing.T, order []string, pods []v1.Pod) {
	nodeOf := map[string]string{}
	for _, pod := range pods {
		nodeOf[pod.Name] = pod.Spec.NodeName
	}
	type presence struct{ app, node string }
	present, perZone := map[presence]bool{}, make([]int, zones)
	for _, pod := range order {
		app, node := appOf(pod), nodeOf[pod]
		switch app {
		case "spread":
			perZone[zoneOf(node)]++
			if slices.Max(perZone)-slices.Min(perZone) > 1 {
				t.Fatalf("binding %s left %v pods per zone", pod, perZone)
			}
		case "solitary":
			if present[presence{app, node}] {
				t.Errorf("%s joined another of its kind on %s", pod, node)
			}
		case "follower":
			if !present[presence{"solitary", node}] {
				t.Errorf("%s was bound to %s before the pod that it follows", pod, node)
			}
		}
		present[presence{app, node}] = true
	}
}

// checkVolumes checks that each pod with a claim is on the node of its volume.
func (s *server) checkVolumes(t *testing.T, pods []v1.Pod) {
	for _, pod := range pods {
		if len(pod.Spec.Volumes) == 0 {
			continue
		}
		claim, err := s.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		must(t, err)
		volume, err := s.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
		must(t, err)
		if node := volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]; node != pod.Spec.NodeName {
			t.Errorf("pod %s is on %s, and its volume on %s", pod.Name, pod.Spec.NodeName, node)
		}
	}
}
