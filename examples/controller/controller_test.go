package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const runAsController = "FLOWSCHED_TEST_CONTROLLER"

// The test binary doubles as the controller, so that there is a process to kill.
func TestMain(m *testing.M) {
	if os.Getenv(runAsController) != "" {
		main()
		return
	}
	m.Run()
}

// Two controllers place 1,000 pods on 100 nodes while binds fail in three ways, and
// the leader is killed between two binds of one gang.
func TestSchedulesThroughFailuresAndFailover(t *testing.T) {
	c := startCluster(t)
	rbac, err := os.ReadFile("rbac.yaml")
	must(t, err)
	c.create(t, string(rbac))
	c.createFixtures(t)

	f := &faults{tries: map[string]int{}}
	controllers := []*os.Process{f.startController(t, c), f.startController(t, c)}
	first, second := workload()
	c.createPods(t, first)
	eventually(t, "most of the first pods are bound", func() error {
		n := len(f.boundSoFar())
		return expect(n >= 400, "%d are", n)
	})

	// The doomed gang needs every GPU. Rivals of higher priority arrive while the
	// cluster has no leader, and must not get the room of its missing members.
	c.createPods(t, replicas("doomed", gpus, kueueGang(gpus), wantsGPU))
	eventually(t, "the leader is killed", f.wasKilled)
	c.createPods(t, replicas("rival", 3, wantsGPU, urgent))
	c.createPods(t, second)

	var pods []v1.Pod
	eventually(t, "every pod is bound or explained", func() error {
		must(t, c.settleClaims(t.Context()))
		list, err := c.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		pods = list.Items
		return settled(pods)
	})
	checkCapacity(t, pods)
	checkOrder(t, f.boundSoFar(), pods)
	c.checkVolumes(t, pods)
	eventually(t, "the events are written", func() error {
		return errors.Join(c.hasEvent(t, "oversize-0", "FailedScheduling"), c.hasEvent(t, "refused-2", "FailedScheduling"),
			c.hasEvent(t, "refused-2", "Scheduled"))
	})

	t.Log("room that a pod frees goes to one that waits")
	must(t, c.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(t.Context(),
		metav1.DeleteOptions{GracePeriodSeconds: new(int64)}, metav1.ListOptions{LabelSelector: "app=doomed"}))
	eventually(t, "the rivals are bound", func() error {
		n := len(slices.DeleteFunc(f.boundSoFar(), func(name string) bool { return appOf(name) != "rival" }))
		return expect(n == 3, "%d are", n)
	})

	f.mu.Lock()
	if f.dropped == 0 || f.unanswered == 0 || f.refused == 0 {
		t.Errorf("a fault was never injected: %d binds dropped, %d unanswered, %d refused", f.dropped, f.unanswered, f.refused)
	}
	if f.split {
		t.Error("a gang was started although one of its members could not be bound")
	}
	survivor := controllers[1-slices.Index(controllers, f.victim)]
	f.mu.Unlock()
	must(t, survivor.Signal(syscall.SIGTERM))
	if state, err := survivor.Wait(); err != nil || !state.Success() {
		t.Errorf("on SIGTERM the controller ended with %v, %v", state, err)
	}
}

// refusals is how often the last member of the gang "refused" is turned down, as by
// an admission webhook.
const refusals = 2

// faults stands between the controllers and the API server. It spoils some binds,
// records the order of those that land, and kills the leader.
type faults struct {
	mu                            sync.Mutex
	tries                         map[string]int
	bound                         []string
	requests, dropped, unanswered int
	split                         bool // part of the refused gang was bound while a member was refused
	refused, doomedBound          int
	victim                        *os.Process
}

func (f *faults) startController(t *testing.T, c *cluster) (process *os.Process) {
	target, err := url.Parse(c.asController.Host)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.Transport, err = rest.TransportFor(c.asController)
	must(t, err)

	f.mu.Lock() // until process is set
	defer f.mu.Unlock()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) != "binding" {
			forward.ServeHTTP(w, r)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		status := f.bind(path.Base(path.Dir(r.URL.Path)), r.URL.Query().Has("dryRun"), process, func() int {
			answer := httptest.NewRecorder()
			forward.ServeHTTP(answer, r)
			return answer.Code
		})
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(metav1.Status{Status: metav1.StatusSuccess})
	}))
	t.Cleanup(proxy.Close)

	kubeconfig := writeFile(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q}}], contexts: [{name: test, context: {cluster: test}}]}`, proxy.URL))
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, "-kubeconfig", kubeconfig)
	cmd.Env = append(os.Environ(), runAsController+"=1")
	return start(t, "controller", cmd)
}

// bind returns the status with which to answer a request to bind the pod.
func (f *faults) bind(pod string, dryRun bool, from *os.Process, forward func() int) (status int) {
	if pod == "refused-2" && f.refused < refusals {
		f.refused++
		f.split = f.split || slices.ContainsFunc(f.bound, func(name string) bool { return appOf(name) == "refused" })
		return http.StatusForbidden
	}
	if dryRun {
		return forward()
	}
	f.requests++
	f.tries[pod]++
	unlucky := func(oneIn int) bool { return f.tries[pod] == 1 && f.requests%oneIn == 0 }
	if unlucky(41) {
		f.dropped++
		return http.StatusInternalServerError
	}
	status = forward()
	if status != http.StatusCreated {
		return status
	}
	f.bound = append(f.bound, pod)
	if appOf(pod) == "doomed" {
		f.doomedBound++
		if f.doomedBound == 3 {
			_, f.victim = from.Kill(), from
		}
	}
	if unlucky(67) {
		f.unanswered++
		return http.StatusGatewayTimeout
	}
	return status
}

func (f *faults) boundSoFar() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.bound)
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
func (c *cluster) checkVolumes(t *testing.T, pods []v1.Pod) {
	for _, pod := range pods {
		if len(pod.Spec.Volumes) == 0 {
			continue
		}
		claim, err := c.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		must(t, err)
		volume, err := c.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
		must(t, err)
		if node := volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]; node != pod.Spec.NodeName {
			t.Errorf("pod %s is on %s, and its volume on %s", pod.Name, pod.Spec.NodeName, node)
		}
	}
}

func (c *cluster) hasEvent(t *testing.T, pod, reason string) error {
	events, err := c.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.name=" + pod + ",reason=" + reason})
	must(t, err)
	return expect(len(events.Items) > 0, "pod %s has no %s event", pod, reason)
}
