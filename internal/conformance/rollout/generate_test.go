package rollout_test

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kubernetes/pkg/controller/deployment/util"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/rollout"
)

const namespace = "shop"

// testCase is a Deployment and its sets, as the API server would store them. No set
// reports more available replicas than its size, and no product leaves int32: there
// Kubernetes is wrong, and package rollout's own tests have the right values.
type testCase struct {
	d    *appsv1.Deployment
	sets []*appsv1.ReplicaSet
}

func (c *testCase) model() (*rollout.Deployment, []*rollout.Set) {
	var sets []*rollout.Set
	for _, set := range c.sets {
		sets = append(sets, rollout.FromReplicaSet(set))
	}
	return rollout.FromDeployment(c.d), sets
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func genTemplate(t *rapid.T) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Image: rapid.StringMatching("[a-c]").Draw(t, "image")}}},
	}
}

func genBound(t *rapid.T, least int) *intstr.IntOrString {
	if rapid.Bool().Draw(t, "percent") {
		return new(intstr.FromString(strconv.Itoa(rapid.IntRange(least, 100).Draw(t, "bound")) + "%"))
	}
	return new(intstr.FromInt(rapid.IntRange(least, 4).Draw(t, "bound")))
}

func genDeployment(t *rapid.T) *appsv1.Deployment {
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web", UID: "web", Annotations: map[string]string{}},
		Spec: appsv1.DeploymentSpec{
			Replicas:             new(rapid.Int32Range(0, 20).Draw(t, "replicas")),
			RevisionHistoryLimit: new(rapid.Int32Range(0, 2).Draw(t, "history")),
			MinReadySeconds:      rapid.Int32Range(0, 1).Draw(t, "minReadySeconds"),
			Paused:               oneIn(t, 4, "paused"),
			Selector:             &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Template:             genTemplate(t),
			Strategy:             appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		},
	}
	if !oneIn(t, 4, "recreate") {
		least := rapid.IntRange(0, 1).Draw(t, "which may be 0")
		d.Spec.Strategy = appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: genBound(t, least), MaxUnavailable: genBound(t, 1-least)},
		}
	}
	for _, key := range []string{"cause", v1.LastAppliedConfigAnnotation, util.RevisionAnnotation} {
		if oneIn(t, 3, key) {
			d.Annotations[key] = "1"
		}
	}
	return d
}

func genSet(t *rapid.T, d *appsv1.Deployment, name string, scaled bool) *appsv1.ReplicaSet {
	size := rapid.OneOf(rapid.Just(int32(0)), rapid.Just(*d.Spec.Replicas), rapid.Int32Range(1, 12)).Draw(t, "size")
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, UID: types.UID(name), Annotations: map[string]string{},
			CreationTimestamp: metav1.NewTime(time.Unix(rapid.Int64Range(1, 3).Draw(t, "created"), 0)),
			OwnerReferences:   []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
		},
		Spec:   appsv1.ReplicaSetSpec{Replicas: &size, Template: genTemplate(t)},
		Status: appsv1.ReplicaSetStatus{Replicas: size, ReadyReplicas: size},
	}
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = name
	set.Labels = set.Spec.Template.Labels
	set.Status.AvailableReplicas = size - rapid.Int32Range(0, size).Draw(t, "unhealthy")
	if oneIn(t, 6, "lagging") {
		set.Generation, set.Status.Replicas = 1, size+rapid.Int32Range(0, 1).Draw(t, "surplus")
	}
	if !oneIn(t, 6, "no revision") {
		set.Annotations[util.RevisionAnnotation] = strconv.Itoa(rapid.IntRange(1, 5).Draw(t, "revision"))
	}
	if oneIn(t, 4, "history") {
		set.Annotations[util.RevisionHistoryAnnotation], set.Annotations["note"] = "1,2", name
	}
	if desired := *d.Spec.Replicas; !oneIn(t, 6, "no stamp") {
		if scaled {
			desired = rapid.Int32Range(0, 20).Draw(t, "desired")
		}
		util.SetReplicasAnnotations(set, desired, desired+util.MaxSurge(*d))
	}
	return set
}

func genCase(t *rapid.T) *testCase {
	c, scaled := &testCase{d: genDeployment(t)}, oneIn(t, 2, "scaled")
	for i := range rapid.IntRange(0, 5).Draw(t, "sets") {
		c.sets = append(c.sets, genSet(t, c.d, "set"+strconv.Itoa(i), scaled))
	}
	// The controller prunes by the status that it wrote last, so that is up to date.
	newSet := util.FindNewReplicaSet(c.d, c.sets)
	c.d.Status = appsv1.DeploymentStatus{
		Replicas:          util.GetActualReplicaCountForReplicaSets(c.sets),
		UpdatedReplicas:   util.GetActualReplicaCountForReplicaSets([]*appsv1.ReplicaSet{newSet}),
		AvailableReplicas: util.GetAvailableReplicaCountForReplicaSets(c.sets),
	}
	c.sets = rapid.Permutation(c.sets).Draw(t, "order")
	return c
}
