package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/workload"
	"github.com/flowsched/flowsched/rollout"
)

//go:linkname syncStatefulSet k8s.io/kubernetes/pkg/controller/statefulset.(*StatefulSetController).sync
func syncStatefulSet(c *statefulset.StatefulSetController, ctx context.Context, key string) error //nolint:revive // the receiver comes first

//go:linkname syncDaemonSet k8s.io/kubernetes/pkg/controller/daemon.(*DaemonSetsController).syncDaemonSet
func syncDaemonSet(c *daemon.DaemonSetsController, ctx context.Context, key string) error //nolint:revive // the receiver comes first

var (
	ownerMeta = metav1.ObjectMeta{Namespace: namespace, Name: "x", UID: "x", Labels: map[string]string{"app": "x"}}
	ownPods   = &metav1.LabelSelector{MatchLabels: ownerMeta.Labels}
)

func podTemplate(image string) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: ownerMeta.Labels}, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "c", Image: image}}}}
}

// writes are what one pass of a controller did.
type writes struct {
	created   []*v1.Pod
	deleted   []string
	revisions []*appsv1.ControllerRevision
}

// syncOnce runs the controller of a StatefulSet or DaemonSet over it and some other objects.
func syncOnce(t *rapid.T, set runtime.Object, others ...runtime.Object) (w writes) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := fake.NewSimpleClientset(append(others, set)...)
	client.PrependReactor("*", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) { // called under the client's lock
		switch a := action.(type) {
		case clienttesting.CreateActionImpl:
			w.created = append(w.created, a.Object.(*v1.Pod))
			return true, a.Object, nil
		case clienttesting.DeleteActionImpl:
			w.deleted = append(w.deleted, a.Name)
			return true, nil, nil
		}
		return false, nil, nil
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	apps, core := factory.Apps().V1(), factory.Core().V1()
	var sync func() error
	if _, stateful := set.(*appsv1.StatefulSet); stateful {
		c := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), client)
		must(t, apps.StatefulSets().Informer().GetIndexer().Add(set))
		sync = func() error { return syncStatefulSet(c, ctx, namespace+"/x") }
	} else {
		c, err := daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(), client, flowcontrol.NewBackOff(time.Nanosecond, time.Nanosecond))
		must(t, err)
		must(t, apps.DaemonSets().Informer().GetIndexer().Add(set))
		sync = func() error { return syncDaemonSet(c, ctx, namespace+"/x") }
	}
	for _, object := range others {
		switch object.(type) {
		case *v1.Pod:
			must(t, core.Pods().Informer().GetIndexer().Add(object))
		case *v1.Node:
			must(t, core.Nodes().Informer().GetIndexer().Add(object))
		default:
			must(t, apps.ControllerRevisions().Informer().GetIndexer().Add(object))
		}
	}
	must(t, sync())
	for _, action := range client.Actions() {
		if create, ok := action.(clienttesting.CreateActionImpl); ok && action.GetResource().Resource == "controllerrevisions" {
			revision := create.Object.(*appsv1.ControllerRevision)
			revision.Namespace, w.revisions = namespace, append(w.revisions, revision)
		}
	}
	return w
}

// genPod favours available pods, without which few states reach the update.
func genPod(t *rapid.T, name, kind string, revisions map[bool]string) (rollout.Pod, *v1.Pod) {
	state := rapid.SampledFrom([]string{"ready", "ready", "ready", "ready", "ready", "unready", "terminating", "failed"}).Draw(t, name)
	model := rollout.Pod{
		Name: name, Updated: rapid.IntRange(0, 2).Draw(t, name+" revision") == 2,
		Available: state == "ready", Terminating: state == "terminating", Finished: state == "failed",
	}
	pod := &v1.Pod{Status: v1.PodStatus{Phase: v1.PodRunning}}
	pod.Namespace, pod.Name, pod.Labels = namespace, name, rollout.WithLabel(ownerMeta.Labels, appsv1.ControllerRevisionHashLabelKey, revisions[model.Updated])
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&ownerMeta, appsv1.SchemeGroupVersion.WithKind(kind))}
	switch state {
	case "ready":
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	case "terminating":
		pod.DeletionTimestamp = new(metav1.Unix(1, 0))
	case "failed":
		pod.Status.Phase = v1.PodFailed
	}
	return model, pod
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func TestStatefulSetStepEqualsTheControllers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set := &appsv1.StatefulSet{ObjectMeta: ownerMeta, Spec: appsv1.StatefulSetSpec{
			Replicas: new(rapid.Int32Range(0, 4).Draw(t, "replicas")), Selector: ownPods, Template: podTemplate("old"), RevisionHistoryLimit: new(int32(10)),
			Ordinals:            &appsv1.StatefulSetOrdinals{Start: rapid.Int32Range(0, 1).Draw(t, "start")},
			PodManagementPolicy: rapid.SampledFrom([]appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement}).Draw(t, "policy"),
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		}}
		if rapid.IntRange(0, 5).Draw(t, "strategy") < 5 {
			set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{
				Partition: new(rapid.Int32Range(0, 2).Draw(t, "partition")), MaxUnavailable: new(intstr.Parse(rapid.SampledFrom([]string{"1", "2", "3", "10%", "70%"}).Draw(t, "unavailable"))),
			}}
		}
		old := syncOnce(t, set.DeepCopy()).revisions[0]
		set.Spec.Template, set.Status.CurrentRevision = podTemplate("new"), old.Name
		updated := syncOnce(t, set.DeepCopy(), old).revisions[0]

		objects, pods := []runtime.Object{old, updated}, map[int32]rollout.Pod{}
		for ordinal := range rapid.Int32Range(0, 5).Draw(t, "pods") {
			if rapid.IntRange(0, 7).Draw(t, "gap") < 7 {
				model, pod := genPod(t, workload.StatefulName(set, ordinal), "StatefulSet", map[bool]string{false: old.Name, true: updated.Name})
				workload.Identify(pod, set, ordinal)
				objects, pods[ordinal] = append(objects, pod), model
			}
		}
		ours, err := rollout.FromStatefulSet(set)
		must(t, err)
		var got, want []string
		create, remove := ours.Next(pods)
		for _, ordinal := range create {
			got = append(got, fmt.Sprint("create x-", ordinal, " updated ", ours.Updates(ordinal)))
		}
		for _, ordinal := range remove {
			got = append(got, fmt.Sprint("delete x-", ordinal))
		}
		theirs := syncOnce(t, set, objects...)
		for _, pod := range theirs.created {
			want = append(want, fmt.Sprint("create ", pod.Name, " updated ", pod.Labels[appsv1.StatefulSetRevisionLabel] == updated.Name))
		}
		for _, name := range theirs.deleted {
			want = append(want, "delete "+name)
		}
		if diff := cmp.Diff(sorted(want), sorted(got)); diff != "" {
			t.Fatalf("(-Kubernetes +flowsched):\n%s", diff)
		}
	})
}

// Kubernetes takes the nodes in any order, so pods are compared by state and not by name.
func TestDaemonSetStepEqualsTheControllers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set := &appsv1.DaemonSet{ObjectMeta: ownerMeta, Spec: appsv1.DaemonSetSpec{Selector: ownPods, Template: podTemplate("new"), RevisionHistoryLimit: new(int32(10))}}
		bound, none := new(intstr.Parse(rapid.SampledFrom([]string{"1", "2", "30%"}).Draw(t, "bound"))), new(intstr.FromInt32(0))
		set.Spec.UpdateStrategy = rapid.SampledFrom([]appsv1.DaemonSetUpdateStrategy{
			{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: bound, MaxUnavailable: none}},
			{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: none, MaxUnavailable: bound}},
			{Type: appsv1.OnDeleteDaemonSetStrategyType},
		}).Draw(t, "strategy")
		updated := syncOnce(t, set.DeepCopy()).revisions[0]

		objects := []runtime.Object{updated}
		var nodes []*v1.Node
		for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}
			if effect := rapid.SampledFrom([]v1.TaintEffect{"", "", "", "", v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute}).Draw(t, "taint"); effect != "" {
				node.Spec.Taints = []v1.Taint{{Key: "k", Effect: effect}}
			}
			nodes, objects = append(nodes, node), append(objects, node)
		}
		view, err := workload.DaemonNodes(set, nodes, affinity.NewNodes(nodes))
		must(t, err)
		wanted, states := int32(0), map[string]string{}
		for i := range view {
			node := &view[i]
			if node.Run {
				wanted++
			}
			for j := range rapid.SampledFrom([]int{1, 1, 1, 1, 2, 0}).Draw(t, "pods") {
				model, pod := genPod(t, fmt.Sprint(node.Name, "-", j), "DaemonSet", map[bool]string{false: "old", true: updated.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]})
				pod.Spec.NodeName, pod.CreationTimestamp = node.Name, metav1.Unix(int64(j), 0)
				node.Pods, objects = append(node.Pods, model), append(objects, pod)
				states[pod.Name] = fmt.Sprint(model.Updated, model.Available, model.Finished)
			}
		}
		describe := func(created int, deleted []string) []string {
			all := []string{fmt.Sprint(created, " created")}
			for _, name := range sorted(deleted) {
				all = append(all, states[name])
			}
			slices.Sort(all)
			return all
		}
		ours, err := rollout.FromDaemonSet(set, wanted)
		must(t, err)
		create, remove := ours.Next(view)
		theirs := syncOnce(t, set, objects...)
		if diff := cmp.Diff(describe(len(theirs.created), theirs.deleted), describe(len(create), remove)); diff != "" {
			t.Fatalf("(-Kubernetes +flowsched):\n%s", diff)
		}
	})
}
