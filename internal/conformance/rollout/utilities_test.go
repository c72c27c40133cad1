package rollout_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/deployment/util"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/rollout"
)

func TestFenceposts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := genDeployment(t)
		d.Spec.Replicas = new(rapid.Int32Range(0, 1_000_000).Draw(t, "many"))
		got, err := rollout.FromDeployment(d).Limits()
		must(t, err)
		if want := (rollout.Limits{Replicas: *d.Spec.Replicas, Surge: util.MaxSurge(*d), Unavailable: util.MaxUnavailable(*d)}); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestHashEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hash := rapid.Uint32().Draw(t, "hash")
		if got, want := rollout.EncodeHash(hash), rand.SafeEncodeString(strconv.FormatUint(uint64(hash), 10)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSaturationAndCompletion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := genCase(t)
		d, sets := c.model()
		for i, set := range sets {
			if got := d.Saturated(set); got != util.IsSaturated(c.d, c.sets[i]) {
				t.Fatalf("%s is saturated: %v", set.Name, got)
			}
		}
		status, err := d.Observe(sets)
		must(t, err)
		if got := d.Complete(status); got != util.DeploymentComplete(c.d, &c.d.Status) {
			t.Fatalf("complete: %v", got)
		}
		if want := max(0, util.GetReplicaCountForReplicaSets(c.sets)-c.d.Status.AvailableReplicas); status.Unavailable != want {
			t.Fatalf("got %d unavailable, want %d", status.Unavailable, want)
		}
	})
}

func TestRollbackToTheLastRevision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := genCase(t)
		c.d.Spec.Paused = false
		for i, set := range c.sets { // among equal revisions, Kubernetes' choice depends on the order
			set.Annotations[util.RevisionAnnotation] = strconv.Itoa(10*rapid.IntRange(1, 3).Draw(t, "revision") + i)
		}
		d, sets := c.model()
		got, changed, err := d.Rollback(sets, 0)
		last := util.LastRevision(logr.Discard(), c.sets)
		if (err != nil) != (last == 0) {
			t.Fatalf("got %v with last revision %d", err, last)
		}
		if last == 0 {
			return
		}
		target := c.sets[slices.IndexFunc(c.sets, func(s *appsv1.ReplicaSet) bool { r, _ := util.Revision(s); return r == last })]
		differs := !util.EqualIgnoreHash(&c.d.Spec.Template, &target.Spec.Template)
		if differs {
			util.SetDeploymentAnnotationsTo(util.SetFromReplicaSetTemplate(c.d, target.Spec.Template), target)
		}
		if diff := cmp.Diff(rollout.FromDeployment(c.d), got, cmpopts.EquateEmpty()); diff != "" || changed != differs {
			t.Fatalf("changed: %v (-Kubernetes +flowsched):\n%s", changed, diff)
		}
	})
}

func genRunningPod(t *rapid.T, i int) *v1.Pod {
	// Kubernetes' order is undefined among ready pods that lack a time.
	at := func(label string) metav1.Time {
		return metav1.NewTime(time.Unix(rapid.Int64Range(1, 2).Draw(t, label), 0))
	}
	restarts := func(name string) []v1.ContainerStatus {
		return []v1.ContainerStatus{{Name: name, RestartCount: rapid.Int32Range(0, 1).Draw(t, "restarts")}}
	}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), CreationTimestamp: at("created")}}
	pod.Annotations = map[string]string{v1.PodDeletionCost: rapid.SampledFrom([]string{"0", "0", "x", "-1", "7"}).Draw(t, "cost")}
	pod.Spec.InitContainers = []v1.Container{{Name: "sidecar", RestartPolicy: new(v1.ContainerRestartPolicyAlways)}, {Name: "init"}}
	pod.Spec.NodeName = rapid.SampledFrom([]string{"a", "b", "c", ""}).Draw(t, "node")
	pod.Status = v1.PodStatus{
		Phase:                 rapid.SampledFrom([]v1.PodPhase{v1.PodRunning, v1.PodRunning, v1.PodPending, v1.PodUnknown}).Draw(t, "phase"),
		Conditions:            []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: at("ready")}},
		ContainerStatuses:     restarts("main"),
		InitContainerStatuses: append(restarts("sidecar"), restarts("init")...),
	}
	if pod.Spec.NodeName != "" && pod.Status.Phase == v1.PodRunning && !oneIn(t, 4, "unready") {
		pod.Status.Conditions[0].Status = v1.ConditionTrue
	}
	return pod
}

func TestRemovalOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pods []*v1.Pod
		onNode := map[string]int{}
		for i := range 12 {
			pods = append(pods, genRunningPod(t, i))
			onNode[pods[i].Spec.NodeName]++
		}
		theirs := controller.ActivePodsWithRanks{Pods: forecast.RemovalOrder(pods, onNode)}
		for _, pod := range theirs.Pods {
			theirs.Rank = append(theirs.Rank, onNode[pod.Spec.NodeName])
		}
		for i := 1; i < len(pods); i++ {
			if theirs.Less(i, i-1) {
				t.Fatalf("Kubernetes removes %s before %s", theirs.Pods[i].Name, theirs.Pods[i-1].Name)
			}
		}
	})
}
