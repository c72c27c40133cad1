package flowsched_test

import (
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// largeRelease returns 5,000 nodes that run 100,000 pods, and a new image for 200 of their
// workloads: a DaemonSet on every node, 20 StatefulSets of 5 and 179 Deployments of 25,
// all with the default strategy. A third of them keep apart by host, and a third spread by zone.
func largeRelease() (cluster *flowsched.Snapshot, release []metav1.Object) {
	const nodes, pods = 5000, 100_000
	cluster = &newRolloutStory(nodes, 32, 0).snapshot
	for i := 0; len(cluster.Pods) < pods; i++ {
		meta := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i/200), Name: fmt.Sprint("app-", i), Labels: map[string]string{"app": fmt.Sprint("app-", i)}}
		selector, template := &metav1.LabelSelector{MatchLabels: meta.Labels}, v1.PodTemplateSpec{Spec: specWithImage("app:1")}
		template.Labels, template.Spec.Containers[0].Resources.Requests["cpu"] = meta.Labels, *resource.NewMilliQuantity(int64(250*(1+i%7)), resource.DecimalSI)
		switch i % 3 {
		case 1:
			keepApart(v1.LabelHostname)(&template.Spec)
			template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector = selector
		case 2:
			spreadOver(v1.LabelTopologyZone)(&template.Spec)
			template.Spec.TopologySpreadConstraints[0].LabelSelector = selector
		}
		next := *template.DeepCopy()
		next.Spec.Containers[0].Image = "app:2"

		owner, replicas, labels := metav1.OwnerReference{Name: meta.Name, Controller: new(true)}, int32(25), meta.Labels
		var edited metav1.Object
		switch {
		case i == 0:
			owner.Kind, replicas = "DaemonSet", nodes
			cluster.DaemonSets = append(cluster.DaemonSets, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}})
			edited = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: next}}
		case i <= 20:
			owner.Kind, replicas = "StatefulSet", 5
			cluster.StatefulSets = append(cluster.StatefulSets, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector, Template: template}})
			edited = &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: next}}
		default:
			cluster.Deployments = append(cluster.Deployments, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}})
			edited = &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: next}}
			labels = maps.Clone(labels)
			labels["pod-template-hash"] = "old"
			set := &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template}}
			set.Name, set.Spec.Template.Labels = meta.Name+"-old", labels
			set.OwnerReferences = []metav1.OwnerReference{{Kind: "Deployment", Name: meta.Name, Controller: new(true)}}
			cluster.ReplicaSets, owner.Kind, owner.Name = append(cluster.ReplicaSets, set), "ReplicaSet", set.Name
		}
		if i < 200 {
			release = append(release, edited)
		}
		for ordinal := range replicas {
			pod := &v1.Pod{Spec: *template.Spec.DeepCopy()}
			pod.Namespace, pod.Name, pod.Labels, pod.OwnerReferences = meta.Namespace, fmt.Sprint(owner.Name, "-", ordinal), labels, []metav1.OwnerReference{owner}
			pod.Spec.NodeName = cluster.Nodes[len(cluster.Pods)%nodes].Name
			cluster.Pods = append(cluster.Pods, pod)
		}
	}
	return cluster, release
}

func BenchmarkForecastRelease(b *testing.B) {
	cluster, release := largeRelease()
	// One Deployment grows until its pods need a node to themselves.
	crowded := release[22].(*appsv1.Deployment).DeepCopy()
	crowded.Spec.Template.Spec.Containers[0].Resources.Requests["cpu"] = resource.MustParse("31")
	for _, bench := range []struct {
		name    string
		release []metav1.Object
		stuck   int
	}{{"complete", release, 0}, {"one-stuck", append(release[:200:200], crowded), 1}} {
		b.Run("workloads=200/nodes=5000/pods=100000/"+bench.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				all, err := flowsched.ForecastRelease(b.Context(), cluster, bench.release, flowsched.ForecastConfig{Config: flowsched.Config{Preempt: true}})
				stuck := 0
				for _, f := range all {
					if f.Outcome != flowsched.RolloutComplete {
						stuck++
					}
				}
				if err != nil || len(all) != 200 || stuck != bench.stuck {
					b.Fatalf("got %d forecasts, of which %d are not complete: %v", len(all), stuck, err)
				}
			}
		})
	}
}
