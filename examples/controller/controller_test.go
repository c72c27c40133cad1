package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const runAsController = "FLOWSCHED_TEST_CONTROLLER"

// The test binary doubles as the controller, so that there is a process to signal.
func TestMain(m *testing.M) {
	if os.Getenv(runAsController) != "" {
		main()
		return
	}
	m.Run()
}

// The scenarios take turns on one API server, since it takes longer to start than most of them take.
func TestController(t *testing.T) {
	s := startServer(t)
	s.apply(t, fixtures)
	for _, scenario := range []struct {
		name string
		play func(*world)
	}{
		{"Deployment", deploymentWorks},
		{"RateLimit", keepsToRateLimit},
		{"UrgentOvertakesBacklog", urgentPodOvertakesBacklog},
		{"OptionalResources", followsOptionalResources},
		{"RequiredResourceForbidden", givesUpLeaseWithoutRequiredResource},
		{"WorkloadRef", keepsWorkloadGangWhole},
		{"VolcanoPhase", writesVolcanoPhase},
		{"NodeChangesDuringDryRun", avoidsNodeThatChangesDuringDryRun},
		{"NodeChangesDuringBacklog", avoidsNodeThatChangesDuringBacklog},
		{"StopDuringGang", finishesGangWhenStopped},
		{"StopDuringDryRun", startsNoGangWhenStopped},
		{"RefusedBinds", refusedPodsStandAside},
		{"HalfBoundGang", halfBoundGangKeepsItsRoom},
		{"SlowBinds", slowBindsDelayOnlyDependants},
		{"FewStatusWrites", rewordsSparingly},
		{"FreshMessages", keepsMessagesFresh},
		{"ForeignNominee", leavesRoomToForeignNominee},
		{"Preemption", preempts},
		{"PreemptionRefused", evictsNobodyInVain},
		{"Devices", allocatesDevices},
		{"DevicesTakenBack", takesDevicesBack},
		{"BindingConditions", waitsForBindingConditions},
		{"Queues", lendsAndReclaims},
		{"Failover", schedulesThroughFailuresAndFailover},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.play(newWorld(t, s)) })
	}
}

// world is the server as one scenario has it. Its pods are in the default namespace, and
// all that it makes is deleted when it ends.
type world struct {
	*server
	t *testing.T

	mu       sync.Mutex
	requests []request // that the server has answered, in order
}

// request is one of a controller's.
type request struct {
	*http.Request
	name, subresource string // from the last two parts of its path
	dryRun            bool
	status            int
}

func (r request) binds() bool { return r.subresource == "binding" && !r.dryRun }

// interceptor stands between a controller and the server. It may answer a request itself.
type interceptor func(w http.ResponseWriter, r request, forward func(http.ResponseWriter))

func newWorld(t *testing.T, s *server) *world {
	t.Cleanup(func() {
		ctx, now, all := context.WithoutCancel(t.Context()), metav1.DeleteOptions{GracePeriodSeconds: new(int64)}, metav1.ListOptions{}
		must(t, errors.Join(
			s.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(ctx, now, all),
			s.CoreV1().Nodes().DeleteCollection(ctx, now, all),
			s.CoreV1().PersistentVolumes().DeleteCollection(ctx, now, all),
			s.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(ctx, now, metav1.ListOptions{FieldSelector: "metadata.name=flowsched"}),
		))
	})
	return &world{server: s, t: t}
}

// afterwards returns a context that outlasts the scenario, for cleaning up.
func (w *world) afterwards() context.Context { return context.WithoutCancel(w.t.Context()) }

// create applies a YAML stream, for as long as the scenario lasts.
func (w *world) create(format string, args ...any) []*unstructured.Unstructured {
	w.t.Helper()
	objects := w.apply(w.t, fmt.Sprintf(format, args...))
	w.t.Cleanup(func() {
		for _, object := range objects {
			eventually(w.t, object.GetName()+" is deleted", func() error {
				err := w.custom.Resource(resourceOf(object)).Namespace(object.GetNamespace()).
					Delete(w.afterwards(), object.GetName(), metav1.DeleteOptions{})
				return expect(apierrors.IsNotFound(err), "it is still there: %v", err)
			})
		}
	})
	return objects
}

// instance is a controller, and the proxy through which it reaches the server.
type instance struct {
	*process
	proxy   *httptest.Server
	address string
}

// startController starts a controller with the permissions of rbac.yaml, and with a rate limit
// that it will not reach unless the flags say otherwise. The interceptor may be nil.
func (w *world) startController(intercept interceptor, flags ...string) *instance {
	target, err := url.Parse(w.asController.Host)
	must(w.t, err)
	reverse := httputil.NewSingleHostReverseProxy(target)
	reverse.ErrorLog = log.New(io.Discard, "", 0) // watches end abruptly
	reverse.Transport, err = rest.TransportFor(w.asController)
	must(w.t, err)
	reverse.ModifyResponse = func(answer *http.Response) error {
		r := parse(answer.Request)
		r.status = answer.StatusCode
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests = append(w.requests, r)
		return nil
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		forward := func(out http.ResponseWriter) { reverse.ServeHTTP(out, r) }
		if intercept == nil {
			forward(out)
			return
		}
		intercept(out, parse(r), forward)
	}))
	w.t.Cleanup(proxy.Close)
	address := "127.0.0.1:" + freePorts(w.t, 1)[0]
	flags = append([]string{"-qps=5000", "-burst=5000", "-listen=" + address}, flags...)
	return &instance{startProgram(w.t, &rest.Config{Host: proxy.URL}, flags...), proxy, address}
}

func startProgram(t testing.TB, api *rest.Config, flags ...string) *process {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, append([]string{"-kubeconfig", kubeconfig(t, api)}, flags...)...)
	cmd.Env = append(os.Environ(), runAsController+"=1")
	return start(t, cmd)
}

func parse(r *http.Request) request {
	return request{Request: r, name: path.Base(path.Dir(r.URL.Path)), subresource: path.Base(r.URL.Path), dryRun: r.URL.Query().Has("dryRun")}
}

// answer answers a request as the API server would.
func answer(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(status), Message: message,
	})
}

func (w *world) requestsSoFar(wanted func(request) bool) []request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r request) bool { return !wanted(r) })
}

// boundSoFar returns the pods that controllers have bound, in order.
func (w *world) boundSoFar() (pods []string) {
	for _, r := range w.requestsSoFar(func(r request) bool { return r.binds() && r.status == http.StatusCreated }) {
		pods = append(pods, r.name)
	}
	return pods
}

func get(address, path string) (body string, err error) {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return string(text), errors.Join(err, expect(response.StatusCode == http.StatusOK, "%s: %s", path, response.Status))
}

// metric returns the value of a series, such as `leader` or `pending_pods{reason="NoRoom"}`.
func metric(address, series string) (float64, error) {
	text, err := get(address, "/metrics")
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, "flowsched_"+series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, errors.Join(err, fmt.Errorf("there is no series %s", series))
}

func (w *world) awaitMetric(c *instance, series string, want float64) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint(series, " is ", want), func() error {
		got, err := metric(c.address, series)
		return errors.Join(err, expect(got == want, "it is %v", got))
	})
}

func (w *world) pod(name string) *v1.Pod {
	w.t.Helper()
	pod, err := w.CoreV1().Pods(metav1.NamespaceDefault).Get(w.t.Context(), name, metav1.GetOptions{})
	must(w.t, err)
	return pod
}

// awaitAll waits until the app has pods and all of them pass the check, and returns them.
func (w *world) awaitAll(app, what string, check func(*v1.Pod) bool) (pods []v1.Pod) {
	w.t.Helper()
	eventually(w.t, "every pod of "+app+" "+what, func() error {
		list, err := w.CoreV1().Pods(metav1.NamespaceDefault).List(w.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		must(w.t, err)
		pods = list.Items
		for _, pod := range pods {
			if !check(&pod) {
				return fmt.Errorf("%s is on node %q, nominated to %q, with %+v", pod.Name, pod.Spec.NodeName, pod.Status.NominatedNodeName, pod.Status.Conditions)
			}
		}
		return expect(len(pods) > 0, "there is none")
	})
	return pods
}

func (w *world) awaitBound(app string) []v1.Pod {
	w.t.Helper()
	return w.awaitAll(app, "is bound", func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
}

// awaitWaiting waits until the app's pods are unbound, and their messages have the text.
func (w *world) awaitWaiting(app, text string) []v1.Pod {
	w.t.Helper()
	return w.awaitAll(app, "says "+text, func(pod *v1.Pod) bool {
		if pod.Spec.NodeName != "" {
			w.t.Fatalf("%s was bound to %s", pod.Name, pod.Spec.NodeName)
		}
		return scheduled(pod).Status == v1.ConditionFalse && strings.Contains(scheduled(pod).Message, text)
	})
}

func (w *world) awaitEvent(pod, reason, text string) {
	w.t.Helper()
	selector := "involvedObject.uid=" + string(w.pod(pod).UID) + ",reason=" + reason
	eventually(w.t, pod+" has an event "+reason+" that says "+text, func() error {
		events, err := w.CoreV1().Events(metav1.NamespaceDefault).List(w.t.Context(), metav1.ListOptions{FieldSelector: selector})
		must(w.t, err)
		return expect(slices.ContainsFunc(events.Items, func(e v1.Event) bool { return strings.Contains(e.Message, text) }), "it has %v", events.Items)
	})
}

func (w *world) patchPod(name, patch string, subresource ...string) {
	w.t.Helper()
	_, err := w.CoreV1().Pods(metav1.NamespaceDefault).Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(w.t, err)
}

func (w *world) patchNode(name, patch string, subresource ...string) {
	w.t.Helper()
	_, err := w.CoreV1().Nodes().Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(w.t, err)
}

// removePods deletes an app's pods at once, as a kubelet does when they have stopped.
func (w *world) removePods(app string) {
	w.t.Helper()
	must(w.t, w.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(w.t.Context(),
		metav1.DeleteOptions{GracePeriodSeconds: new(int64)}, metav1.ListOptions{LabelSelector: "app=" + app}))
}

func (w *world) leaseHolder() string {
	w.t.Helper()
	lease, err := w.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.t.Context(), "flowsched", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	must(w.t, err)
	return *lease.Spec.HolderIdentity
}

// gate holds requests up until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func (w *world) newGate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(w.t.Context(), g.open)
	return g
}

func (g *gate) pass() {
	g.reach()
	<-g.opened
}

// before returns an interceptor that holds some requests up at the gate.
func (g *gate) before(held func(request) bool) interceptor {
	return func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if held(r) {
			g.pass()
		}
		forward(out)
	}
}

// filtered passes an answer on through a function.
type filtered struct {
	http.ResponseWriter
	write func([]byte) (int, error)
}

func (f filtered) Write(data []byte) (int, error) { return f.write(data) }
func (f filtered) WriteHeader(status int) {
	f.Header().Del("Content-Length")
	f.ResponseWriter.WriteHeader(status)
}
func (f filtered) Unwrap() http.ResponseWriter { return f.ResponseWriter }
