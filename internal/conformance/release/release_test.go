package release_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/model"
)

var (
	releases  = flag.Int("releases", 12, "how many releases to generate")
	firstSeed = flag.Int("seed", 1, "the seed of the first")
	keep      = flag.String("keep", "", "a `folder` for each release's dump, manifests and end state")
)

const (
	together = 12 // keeps the cluster under the 100 nodes from which kube-scheduler samples
	// quiet is how long nothing must happen for a release to count as stuck. Being stuck
	// against the forecast has to last much longer.
	quiet, longQuiet = 4 * time.Second, 40 * time.Second
)

var (
	moving = []metav1.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &autoscalingv2.HorizontalPodAutoscaler{},
		&v1.Pod{}, &v1.PersistentVolumeClaim{}}
	everything = append([]metav1.Object{&v1.Node{}, &appsv1.ControllerRevision{}, &v1.PersistentVolume{}, &storagev1.StorageClass{}, &schedulingv1.PriorityClass{},
		&v1.LimitRange{}, &v1.ResourceQuota{}, &policyv1.PodDisruptionBudget{}}, moving...)
)

// A rollout that is forecast to complete must complete, and one that is forecast to be
// stuck must be stuck, unless the forecast says that it hangs on chance.
func TestForecastsComeTrue(t *testing.T) {
	c := client{startCluster(t)}
	startStandIn(t, c.Clientset)
	for _, class := range classes() {
		must(t, c.apply(t.Context(), class))
	}
	var (
		mu      sync.Mutex
		tally   = map[string]int{}
		running sync.WaitGroup
	)
	slots := make(chan struct{}, together)
	for seed := *firstSeed; seed < *firstSeed+*releases; seed++ {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(strconv.Itoa(seed), func(t *testing.T) {
				results := compare(t, c, generate(seed))
				mu.Lock()
				defer mu.Unlock()
				for _, result := range results {
					tally[result]++
				}
			})
		})
	}
	running.Wait()
	for _, result := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%4d %s", tally[result], result)
	}
	if *releases >= 12 && (tally["forecast complete, was complete"] == 0 || tally["forecast stuck, was stuck"] == 0) {
		t.Error("the releases do not show both outcomes")
	}
}

// compare returns a line for each workload of the second release.
func compare(t *testing.T, c client, s *scenario) (results []string) {
	install(t, c, s)
	cluster := c.dump(t, s.namespace, everything...)
	mendUnseenCrashes(s.second, cluster)
	release := slices.Concat(s.rules, s.second)
	save(t, s.namespace+"-dump", (*model.Snapshot)(cluster).Objects())
	save(t, s.namespace+"-release", release)
	forecasts, invalid := flowsched.ForecastRelease(t.Context(), cluster, release, flowsched.ForecastConfig{Config: flowsched.Config{Preempt: true}})

	refusal := applyAll(t, c, s, s.rules, s.second)
	if (refusal == nil) != (invalid == nil) {
		t.Fatalf("the API server says %v, and the forecast says %v", refusal, invalid)
	} else if refusal != nil {
		return []string{"forecast refused, was refused"}
	}
	predicted := map[string]*flowsched.Forecast{}
	for _, f := range forecasts {
		predicted[f.Kind+" "+f.Name] = f
	}
	forecastOf := func(name string) *flowsched.Forecast {
		if predicted[name] == nil {
			return &flowsched.Forecast{Outcome: flowsched.RolloutComplete} // it has nothing to do
		}
		return predicted[name]
	}
	var names []string
	for _, object := range s.second {
		if k := kindOf(object); k.Group == "apps" {
			names = append(names, k.Kind+" "+object.GetName())
		}
	}
	complete := settle(t, c, s, quiet)
	if slices.ContainsFunc(names, func(name string) bool {
		return forecastOf(name).Outcome == flowsched.RolloutComplete && !complete[name]
	}) {
		complete = settle(t, c, s, longQuiet)
	}
	save(t, s.namespace+"-end", (*model.Snapshot)(c.dump(t, s.namespace, everything...)).Objects())
	if repairsParallelSet(cluster) {
		return []string{"release not compared: the server predates the order of 1.37"}
	}
	for _, name := range names {
		f, actual := forecastOf(name), flowsched.RolloutStuck
		if complete[name] {
			actual = flowsched.RolloutComplete
		}
		if f.Chance != nil {
			results = append(results, fmt.Sprintf("forecast %s by chance, was %s", f.Outcome, actual))
			continue
		}
		results = append(results, fmt.Sprintf("forecast %s, was %s", f.Outcome, actual))
		if f.Outcome != actual {
			t.Errorf("%s is %s, and was forecast to be %s: %s", name, actual, f.Outcome, describe(f))
		}
	}
	return results
}

func describe(f *flowsched.Forecast) []byte {
	text, _ := json.Marshal(f)
	return text
}

// mendUnseenCrashes gives a working image to each workload whose crashing one has not run
// yet, since no forecast could know of that.
func mendUnseenCrashes(release []metav1.Object, cluster *flowsched.Snapshot) {
	for _, object := range release {
		template := reflect.ValueOf(object).Elem().FieldByName("Spec").FieldByName("Template")
		if !template.IsValid() {
			continue
		}
		main := &template.Interface().(v1.PodTemplateSpec).Spec.Containers[0]
		if main.Image == crashingTag && !slices.ContainsFunc(cluster.Pods, func(pod *v1.Pod) bool {
			return pod.Labels["app"] == object.GetName() && len(pod.Status.ContainerStatuses) > 0
		}) {
			main.Image = "app:3"
		}
	}
}

// repairsParallelSet reports whether a Parallel StatefulSet starts with a pod that is not
// ready. Kubernetes 1.37 replaces such pods first, and the servers that can be installed
// do not. Package rollout, beside this one, compares that order with 1.37's code.
func repairsParallelSet(cluster *flowsched.Snapshot) bool {
	return slices.ContainsFunc(cluster.StatefulSets, func(set *appsv1.StatefulSet) bool {
		return set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement && set.Status.ReadyReplicas < set.Status.Replicas
	})
}

// install makes a scenario's nodes and lets its first release come to rest.
func install(t *testing.T, c client, s *scenario) {
	must(t, c.apply(t.Context(), &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	for _, node := range s.nodes {
		must(t, c.apply(t.Context(), node))
	}
	ctx := context.WithoutCancel(t.Context())
	t.Cleanup(func() {
		for _, sample := range append(moving, &v1.Node{}) {
			request := c.request("DELETE", kindOf(sample), s.namespace).Param("gracePeriodSeconds", "0")
			if kindOf(sample).Global {
				request.Param("labelSelector", "scenario="+s.namespace)
			}
			_ = request.Do(ctx) // it only lightens the load
		}
	})
	must(t, applyAll(t, c, s, s.firstRules, s.first))
	settle(t, c, s, quiet)
}

// applyAll returns the error for an object that the API server finds invalid.
func applyAll(t *testing.T, c client, s *scenario, rules, objects []metav1.Object) error {
	for _, rule := range rules {
		must(t, c.apply(t.Context(), rule))
	}
	eventually(t, "the quotas are counted", func() bool {
		return !slices.ContainsFunc(c.dump(t, s.namespace, &v1.ResourceQuota{}).ResourceQuotas, func(q *v1.ResourceQuota) bool { return len(q.Status.Used) == 0 })
	})
	if len(rules) > 0 {
		time.Sleep(time.Second) // admission reads them from a cache
	}
	for _, object := range objects {
		err := c.apply(t.Context(), object)
		if apierrors.IsInvalid(err) {
			return err
		}
		if !apierrors.IsForbidden(err) { // a quota's refusal of a claim shows in its workload
			must(t, err)
		}
	}
	return nil
}

// settle waits until a scenario has come to rest, and returns which workloads are
// complete. Controllers back off after a refusal, so it prods them while it waits.
func settle(t *testing.T, c client, s *scenario, rest time.Duration) (complete map[string]bool) {
	var last string
	var since time.Time
	prods := 0
	eventually(t, "the release comes to rest", func() bool {
		now := c.dump(t, s.namespace, moving...)
		state, busy := activity(now)
		complete = completion(now)
		if state != last || busy {
			last, since, prods = state, time.Now(), 0
			time.Sleep(time.Second / 4)
			return false
		}
		if !slices.Contains(slices.Collect(maps.Values(complete)), false) {
			return true
		}
		prods++
		prod(t, c, now)
		time.Sleep(time.Second)
		return time.Since(since) > rest && prods > int(rest/time.Second)/2
	})
	return complete
}

func prod(t *testing.T, c client, s *flowsched.Snapshot) {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {"prod": "%d"}}}`, time.Now().UnixNano())
	for _, object := range (&model.Snapshot{ReplicaSets: s.ReplicaSets, StatefulSets: s.StatefulSets, DaemonSets: s.DaemonSets}).Objects() {
		request := c.request("PATCH", kindOf(object), object.GetNamespace()).SetHeader("Content-Type", string(types.MergePatchType))
		must(t, request.Name(object.GetName()).Body(patch).Do(t.Context()).Error())
	}
}

// activity sums up the pods and claims, and reports whether something is plainly in flight.
func activity(s *flowsched.Snapshot) (state string, busy bool) {
	for _, pod := range s.Pods {
		state += fmt.Sprintln(pod.UID, pod.Spec.NodeName, pod.Status.Phase)
		unseen := len(pod.Status.Conditions) == 0 || pod.Status.NominatedNodeName != "" && pod.Spec.NodeName == ""
		starts := pod.Spec.NodeName != "" && pod.Status.Phase == v1.PodPending && len(pod.Spec.Volumes) == 0
		busy = busy || unseen || starts || pod.DeletionTimestamp != nil
	}
	for _, claim := range s.PersistentVolumeClaims {
		state += fmt.Sprintln(claim.UID, claim.Status.Phase)
	}
	replicas := map[string]int32{}
	for _, d := range s.Deployments {
		busy, replicas[d.Name] = busy || d.Status.ObservedGeneration < d.Generation, *d.Spec.Replicas
	}
	for _, set := range s.ReplicaSets {
		state += fmt.Sprintln(set.Generation, set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas)
	}
	for _, set := range s.StatefulSets {
		replicas[set.Name] = *set.Spec.Replicas
	}
	for _, a := range s.HorizontalPodAutoscalers {
		busy = busy || replicas[a.Name] < *a.Spec.MinReplicas
	}
	return state, busy
}

// completion reads each workload's status as "kubectl rollout status" does. That has no
// answer for OnDelete, where any revision will do.
func completion(s *flowsched.Snapshot) map[string]bool {
	complete := map[string]bool{}
	for _, d := range s.Deployments {
		n, status := *d.Spec.Replicas, d.Status
		complete["Deployment "+d.Name] = status.ObservedGeneration == d.Generation && status.UpdatedReplicas == n && status.Replicas == n && status.AvailableReplicas == n
	}
	for _, set := range s.StatefulSets {
		n, status, rolling := *set.Spec.Replicas, set.Status, set.Spec.UpdateStrategy.RollingUpdate
		complete["StatefulSet "+set.Name] = status.ObservedGeneration == set.Generation && status.Replicas == n && status.ReadyReplicas == n &&
			(rolling == nil || status.UpdatedReplicas >= n-*rolling.Partition)
	}
	for _, set := range s.DaemonSets {
		n, status := set.Status.DesiredNumberScheduled, set.Status
		complete["DaemonSet "+set.Name] = status.ObservedGeneration == set.Generation && status.NumberAvailable == n &&
			(set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType || status.UpdatedNumberScheduled == n)
	}
	return complete
}

// save writes objects as a file that the forecast program reads.
func save(t *testing.T, name string, objects []metav1.Object) {
	if *keep == "" {
		return
	}
	var items []runtime.Object
	for _, object := range objects {
		item := object.(runtime.Object).DeepCopyObject()
		item.GetObjectKind().SetGroupVersionKind(kindOf(object).GroupVersionKind)
		items = append(items, item)
	}
	data, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(*keep, name+".json"), data, 0o644))
}
