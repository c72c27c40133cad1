package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/synth"
)

var seed = flag.Uint64("seed", 1, "of BenchmarkEndToEnd's clusters")

const (
	// quiet is how long a scheduler must bind nothing to count as done. It outlasts kube-scheduler's longest backoff.
	quiet = 12 * time.Second
	// creators is enough to keep up with a stream, and too few to disturb its order much.
	creators = 8
)

// stream is a cluster whose pending pods are created one after another.
type stream struct {
	name, scenario string
	scale          float64
	perSecond      int // pods created
	qps, burst     int // of either scheduler
}

// BenchmarkEndToEnd gives the same stream of pods to this program and to kube-scheduler, each on
// an API server of its own. README.md has the method and the figures.
func BenchmarkEndToEnd(b *testing.B) {
	needPrograms(b, "kube-scheduler")
	for _, s := range []stream{
		{"tight-trickle", "tight", 0.1, 25, 50, 100},
		{"tight-flood", "tight", 0.1, 200, 50, 100},
		{"tight-unlimited", "tight", 0.1, 200, 5000, 5000},
		{"spread-unlimited", "spread", 0.1, 200, 5000, 5000},
	} {
		b.Run(s.name+"/flowsched", func(b *testing.B) {
			s.measure(b, "flowsched", func(api *server) *process {
				return startProgram(b, api.asController, fmt.Sprint("-qps=", s.qps), fmt.Sprint("-burst=", s.burst))
			})
		})
		b.Run(s.name+"/kube-scheduler", func(b *testing.B) {
			s.measure(b, v1.DefaultSchedulerName, func(api *server) *process { return s.startKubeScheduler(b, api) })
		})
	}
}

// startKubeScheduler runs the default profile under its own roles, so that the server
// authorizes and queues its requests as it does ours.
func (s stream) startKubeScheduler(b *testing.B, api *server) *process {
	api.apply(b, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: peer, namespace: kube-system}}`)
	for _, role := range []string{"kube-scheduler", "volume-scheduler"} {
		api.apply(b, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: peer-%s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:%[1]s"},
  subjects: [{kind: ServiceAccount, name: peer, namespace: kube-system}]}`, role))
	}
	config := writeFile(b, fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: %d, burst: %d}`, kubeconfig(b, api.as(b, "peer")), s.qps, s.burst))
	return start(b, exec.Command("kube-scheduler", "--config", config, "--secure-port", "0"))
}

func (s stream) measure(b *testing.B, schedulerName string, startScheduler func(*server) *process) {
	if b.N > 1 {
		b.Fatal("use -count to repeat a stream")
	}
	generated, err := synth.Build(s.scenario, *seed, s.scale)
	must(b, err)
	for _, object := range generated.Objects() {
		object.SetResourceVersion("")
	}
	snapshot, api := (*flowsched.Snapshot)(generated), startServer(b)
	pods := api.load(b, snapshot, schedulerName)
	scheduler := startScheduler(api)
	binds := api.watchBinds(b)

	// A pod that asks for nothing shows that the scheduler is up. Then its burst is left to refill.
	probe := replicas("probe", 1, func(p *v1.Pod) {
		p.Spec.SchedulerName, p.Spec.Containers[0].Resources = schedulerName, v1.ResourceRequirements{}
	})[0]
	_, err = api.CoreV1().Pods(metav1.NamespaceDefault).Create(b.Context(), probe, metav1.CreateOptions{})
	must(b, err)
	await(b, "the scheduler binds a pod", binds.first)
	must(b, api.CoreV1().Pods(metav1.NamespaceDefault).Delete(b.Context(), probe.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
	time.Sleep(time.Second + time.Duration(s.burst)*time.Second/time.Duration(s.qps))

	begin, sent, errs := time.Now(), make([]time.Time, len(pods)), make([]error, len(pods))
	workqueue.ParallelizeUntil(b.Context(), creators, len(pods), func(i int) {
		time.Sleep(time.Until(begin.Add(time.Duration(i) * time.Second / time.Duration(s.perSecond))))
		sent[i] = time.Now()
		_, errs[i] = api.CoreV1().Pods(pods[i].Namespace).Create(b.Context(), pods[i], metav1.CreateOptions{})
	})
	must(b, errors.Join(errs...))
	created := map[string]time.Time{}
	for i, pod := range pods {
		created[pod.Name] = sent[i]
	}
	seen := binds.untilQuiet(b)[1:]
	scheduler.kill()
	if len(seen) == 0 {
		b.Fatal("no pod was bound")
	}

	var delays []time.Duration
	plan := &flowsched.Plan{}
	for _, bind := range seen {
		delays, plan.Placements = append(delays, bind.at.Sub(created[bind.Name])), append(plan.Placements, bind.Placement)
	}
	if schedulerName != v1.DefaultSchedulerName { // kube-scheduler's binds may land out of order
		must(b, flowsched.Verify(snapshot, plan))
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(pods)), "created")
	b.ReportMetric(float64(len(seen)), "bound")
	b.ReportMetric(float64(len(seen))/seen[len(seen)-1].at.Sub(begin).Seconds(), "pods/s")
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric((scheduler.ProcessState.UserTime() + scheduler.ProcessState.SystemTime()).Seconds(), "cpu-s")
}

// load creates a cluster's nodes, workloads and bound pods, and returns its pending pods.
func (s *server) load(b *testing.B, snapshot *flowsched.Snapshot, schedulerName string) (pending []*v1.Pod) {
	ctx, options := b.Context(), metav1.CreateOptions{}
	check := func(_ runtime.Object, err error) { must(b, err) }
	for _, namespace := range snapshot.Namespaces {
		s.apply(b, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, namespace.Name))
	}
	for _, node := range snapshot.Nodes {
		check(s.CoreV1().Nodes().Create(ctx, node, options))
	}
	for _, set := range snapshot.ReplicaSets {
		check(s.AppsV1().ReplicaSets(set.Namespace).Create(ctx, set, options))
	}
	for _, pod := range snapshot.Pods {
		if pod.Spec.NodeName != "" {
			check(s.CoreV1().Pods(pod.Namespace).Create(ctx, pod, options))
			continue
		}
		pod.Spec.SchedulerName = schedulerName
		pending = append(pending, pod)
	}
	return pending
}

// bindLog is the binds that a watch has shown.
type bindLog struct {
	first chan struct{}
	mu    sync.Mutex
	all   []seenBind
}

type seenBind struct {
	flowsched.Placement
	at time.Time
}

func (s *server) watchBinds(b *testing.B) *bindLog {
	log := &bindLog{first: make(chan struct{})}
	note := func(old, object any) {
		if pod := object.(*v1.Pod); old.(*v1.Pod).Spec.NodeName == "" && pod.Spec.NodeName != "" {
			log.mu.Lock()
			defer log.mu.Unlock()
			log.all = append(log.all, seenBind{flowsched.Placement{PodRef: flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name}, Node: pod.Spec.NodeName}, time.Now()})
			if len(log.all) == 1 {
				close(log.first)
			}
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &v1.Pod{}, Handler: cache.ResourceEventHandlerFuncs{UpdateFunc: note},
	})
	go informer.RunWithContext(b.Context())
	await(b, "the pods are watched", informer.HasSyncedChecker().Done())
	return log
}

func (l *bindLog) untilQuiet(b *testing.B) (all []seenBind) {
	must(b, wait.PollUntilContextCancel(b.Context(), time.Second, false, func(context.Context) (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		all = slices.Clone(l.all)
		return time.Since(all[len(all)-1].at) > quiet, nil
	}))
	return all
}
