package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched"
)

// The server takes deployment.yaml, and its pods pass the restricted Pod Security Standard. Two
// programs with its account and arguments pass its probes, and one takes over from the other.
func deploymentWorks(w *world) {
	t := w.t
	var deployment appsv1.Deployment
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(w.create("%s", readFile(t, "deployment.yaml"))[0].Object, &deployment))
	spec := deployment.Spec.Template.Spec
	w.apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	_, err := w.CoreV1().Pods("strict").Create(t.Context(), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "controller"}, Spec: spec},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	must(t, err)

	for _, r := range flowsched.Watched() {
		if !w.may("list", r.Group, r.Resource) || !w.may("watch", r.Group, r.Resource) {
			t.Errorf("rbac.yaml does not let it read %v", r.GroupResource())
		}
	}

	container := spec.Containers[0]
	port := container.Ports[0]
	startCopy := func() *instance {
		address, args := "127.0.0.1:"+freePorts(t, 1)[0], slices.Clone(container.Args)
		listen := slices.Index(args, fmt.Sprint("-listen=:", port.ContainerPort))
		if listen < 0 {
			t.Fatalf("the arguments %q do not open port %d", args, port.ContainerPort)
		}
		args[listen] = "-listen=" + address
		c := &instance{process: startProgram(t, w.as(t, spec.ServiceAccountName), args...), address: address}
		for _, probe := range []*v1.HTTPGetAction{container.LivenessProbe.HTTPGet, container.ReadinessProbe.HTTPGet} {
			eventually(t, probe.Path+" passes", func() error {
				_, err := get(address, probe.Path)
				return errors.Join(err, expect(probe.Port.StrVal == port.Name, "it asks port %v", &probe.Port))
			})
		}
		return c
	}
	leader := startCopy()
	w.awaitMetric(leader, "leader", 1)
	standby := startCopy()
	w.awaitMetric(standby, "leader", 0)

	w.addNodes(1)
	w.createPods(replicas("web", cpus+2))
	w.awaitMetric(leader, "pods_bound_total", cpus)
	w.awaitMetric(leader, "pod_scheduling_duration_seconds_count", cpus)
	w.awaitMetric(leader, `pending_pods{reason="NoRoom"}`, 2)

	w.handOver(leader)
	w.awaitMetric(standby, "leader", 1)
	w.addNodes(2)
	w.awaitMetric(standby, "pods_bound_total", 2)
	w.awaitMetric(standby, `pending_pods{reason="NoRoom"}`, 0)
}

// handOver stops a leader as a kubelet does.
func (w *world) handOver(leader *instance) {
	w.t.Helper()
	must(w.t, leader.Process.Signal(syscall.SIGTERM))
	if code := leader.exitCode(w.t); code != 0 {
		w.t.Errorf("on SIGTERM the controller ended with %d", code)
	}
}

func TestProbesFail(t *testing.T) {
	m := newMonitor()
	m.lastTurn.Store(new(time.Now().Add(-longestTurn)))
	for _, path := range []string{"/healthz", "/readyz"} {
		got := httptest.NewRecorder()
		m.handler().ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
		if got.Code != http.StatusServiceUnavailable {
			t.Errorf("%s of a stuck program that has seen no leader: %d", path, got.Code)
		}
	}
}

// Binds and conditions together stay within the limit. A slow machine only helps this pass.
func keepsToRateLimit(w *world) {
	const qps, burst = 100, 10
	w.addNodes(5)
	c := w.startController(nil, fmt.Sprint("-qps=", qps), fmt.Sprint("-burst=", burst))
	w.awaitMetric(c, "leader", 1)
	start := time.Now()
	w.createPods(slices.Concat(replicas("web", 5*cpus), replicas("huge", 60, wantsCPUs(cpus+1))))
	w.awaitBound("web")
	w.awaitWaiting("huge", "Insufficient cpu")
	writes := w.requestsSoFar(func(r request) bool { return r.binds() || r.subresource == "status" })
	if took := time.Since(start); float64(len(writes)) > burst+qps*took.Seconds() {
		w.t.Errorf("%d writes in %v", len(writes), took)
	}
}

func urgentPodOvertakesBacklog(w *world) {
	w.addNodes(30)
	w.createPods(replicas("web", 300))
	w.startController(nil, "-qps=30", "-burst=60")
	w.awaitFirstBind()
	w.createPods(replicas("urgent", 1, urgent))
	w.awaitBound("urgent")
	if at := slices.Index(w.boundSoFar(), "urgent-0"); at > 200 {
		w.t.Errorf("the urgent pod waited for %d others", at)
	}
}

func (w *world) awaitFirstBind() {
	w.t.Helper()
	eventually(w.t, "a pod is bound", func() error { return expect(len(w.boundSoFar()) > 0, "none is") })
}

// stop sends SIGTERM while requests are at the gate, opens that, and waits for a clean end.
func (w *world) stop(c *instance, g *gate) {
	w.t.Helper()
	await(w.t, "a request is held up", g.reached)
	must(w.t, c.Process.Signal(syscall.SIGTERM))
	eventually(w.t, "the controller has the signal", func() error {
		return expect(strings.Contains(readFile(w.t, c.output), "stopping"), "it does not say so")
	})
	if w.leaseHolder() == "" {
		w.t.Error("the lease was released while a request was on its way")
	}
	g.open()
	if code := c.exitCode(w.t); code != 0 || w.leaseHolder() != "" {
		w.t.Errorf("the controller ended with %d, and the lease is held by %q", code, w.leaseHolder())
	}
}

// The gang is far wider than the binds that are on their way, and one of the rest fails once.
func finishesGangWhenStopped(w *world) {
	const size = 3 * gangWidth
	w.addNodes(size / cpus)
	w.createPods(replicas("train", size, kueueGang(size)))
	g, binds := w.newGate(), atomic.Int32{}
	w.stop(w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.binds() {
			switch n := binds.Add(1); {
			case n == size-1:
				answer(out, http.StatusInternalServerError, "try again")
				return
			case n > 2:
				g.pass()
			}
		}
		forward(out)
	}), g)
	if n := len(w.boundSoFar()); n != size {
		w.t.Errorf("%d of the gang's %d are bound", n, size)
	}
}

func startsNoGangWhenStopped(w *world) {
	w.addNodes(1)
	w.createPods(replicas("train", 4, kueueGang(4)))
	g := w.newGate()
	w.stop(w.startController(g.before(func(r request) bool { return r.dryRun })), g)
	if bound := w.boundSoFar(); len(bound) > 0 {
		w.t.Errorf("%v were bound after the signal", bound)
	}
}
