package flowsched_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched"
)

// rolloutStory is the Deployment "web" with a new image, its old pods dealt out over
// equal nodes in three zones, and perhaps some bystanders. Each pod requests one CPU.
type rolloutStory struct {
	snapshot    flowsched.Snapshot
	d           *appsv1.Deployment
	oldSpec     v1.PodSpec
	oldReplicas int32
	config      flowsched.ForecastConfig

	noSet, noPods, injected bool
}

func newRolloutStory(nodes int, cpus int64, replicas int32) *rolloutStory {
	s := &rolloutStory{oldReplicas: replicas, oldSpec: specWithImage("web:1")}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		s.snapshot.Nodes = append(s.snapshot.Nodes, &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name, v1.LabelTopologyZone: fmt.Sprint("z", i%3)}},
			Status:     v1.NodeStatus{Allocatable: v1.ResourceList{"cpu": *resource.NewQuantity(cpus, resource.DecimalSI), "pods": resource.MustParse("110")}},
		})
	}
	app := map[string]string{"app": "web"}
	s.d = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: app},
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: specWithImage("web:2")},
	}}
	return s
}

func specWithImage(image string) v1.PodSpec {
	spec := v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: image}}}
	requestCPUs(1)(&spec)
	return spec
}

func requestCPUs(n int64) func(*v1.PodSpec) {
	return func(s *v1.PodSpec) {
		s.Containers[0].Resources.Requests = v1.ResourceList{"cpu": *resource.NewQuantity(n, resource.DecimalSI)}
	}
}

func keepApart(key string, matchLabelKeys ...string) func(*v1.PodSpec) {
	return func(s *v1.PodSpec) {
		s.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
			TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, MatchLabelKeys: matchLabelKeys,
		}}}}
	}
}

func spreadOver(key string) func(*v1.PodSpec) {
	return func(s *v1.PodSpec) {
		s.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: v1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		}}
	}
}

func (s *rolloutStory) edit(f func(*rolloutStory)) *rolloutStory { f(s); return s }
func (s *rolloutStory) old(f func(*v1.PodSpec)) *rolloutStory    { f(&s.oldSpec); return s }
func (s *rolloutStory) next(f func(*v1.PodSpec)) *rolloutStory   { f(&s.d.Spec.Template.Spec); return s }
func (s *rolloutStory) both(f func(*v1.PodSpec)) *rolloutStory   { return s.old(f).next(f) }
func (s *rolloutStory) scaleTo(n int32) *rolloutStory            { s.d.Spec.Replicas = &n; return s }

func (s *rolloutStory) bounds(surge, unavailable string) *rolloutStory {
	s.d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
	return s
}

func (s *rolloutStory) bystander(name, node string, cpus int64) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: specWithImage(name)}
	pod.Spec.NodeName = node
	requestCPUs(cpus)(&pod.Spec)
	s.snapshot.Pods = append(s.snapshot.Pods, pod)
	return pod
}

func (s *rolloutStory) build() *flowsched.Snapshot {
	snapshot := s.snapshot
	snapshot.Pods, snapshot.Deployments = slices.Clone(snapshot.Pods), []*appsv1.Deployment{s.d}
	meta := func(name, kind, owner string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: "default", Name: name, Labels: map[string]string{"app": "web", "pod-template-hash": "old"},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: new(true)}},
		}
	}
	set := &appsv1.ReplicaSet{ObjectMeta: meta("web-old", "Deployment", "web")}
	set.Spec.Replicas, set.Spec.Template.Labels, set.Spec.Template.Spec = &s.oldReplicas, set.Labels, s.oldSpec
	if !s.noSet {
		snapshot.ReplicaSets = []*appsv1.ReplicaSet{set}
	}
	for i := 0; i < int(s.oldReplicas) && !s.noPods; i++ {
		pod := &v1.Pod{ObjectMeta: meta(fmt.Sprint("web-old-", i), "ReplicaSet", set.Name), Spec: *s.oldSpec.DeepCopy()}
		pod.Spec.NodeName = snapshot.Nodes[i%len(snapshot.Nodes)].Name
		if s.injected {
			pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "proxy", Resources: pod.Spec.Containers[0].Resources})
		}
		snapshot.Pods = append(snapshot.Pods, pod)
	}
	return &snapshot
}

func (s *rolloutStory) forecast(t *testing.T) *flowsched.Forecast {
	t.Helper()
	all, err := flowsched.ForecastRollouts(t.Context(), s.build(), s.config)
	if err != nil || len(all) != 1 {
		t.Fatalf("got %d forecasts, %v", len(all), err)
	}
	return all[0]
}
