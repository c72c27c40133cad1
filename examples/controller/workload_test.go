package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	nodes = 100
	zones = 4
	cpus  = 12 // of each node
	gpus  = 8  // one each on the first nodes

	gpu v1.ResourceName = "example.com/gpu"
)

func newNode(i int) *v1.Node {
	name := fmt.Sprint("node-", i)
	room := v1.ResourceList{v1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI), v1.ResourceMemory: resource.MustParse("32Gi"), v1.ResourcePods: resource.MustParse("110")}
	if i < gpus {
		room[gpu] = resource.MustParse("1")
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name, v1.LabelTopologyZone: fmt.Sprint("zone-", zoneOf(name))}},
		Status:     v1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

func zoneOf(node string) int {
	i, _ := strconv.Atoi(strings.TrimPrefix(node, "node-"))
	return i % zones
}

// workload returns the pods to create before and after the leader is killed, which ask for over four
// fifths of the CPUs. Those with rules go first, so that plain pods cannot have filled the nodes they need.
func workload() (first, second []*v1.Pod) {
	first = slices.Concat(
		replicas("follower", 10, near("solitary")),
		replicas("solitary", 60, apart),
		replicas("spread", 80, overZones),
		replicas("oversize", gpus+1, kueueGang(gpus+1), wantsGPU),
		replicas("foreign", 1, foreign),
		replicas("gated", 1, func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "wait"}} }),
	)
	for i := range 10 {
		first = append(first, replicas(fmt.Sprint("kueue", i), 8, kueueGang(8))...)
		second = append(second, replicas(fmt.Sprint("group", i), 8, inPodGroup)...)
	}
	first = append(first, replicas("web", 250)...)
	second = slices.Concat(replicas("static", 3, withClaim), replicas("dynamic", 4, withClaim, kueueGang(4)), replicas("refused", 3, kueueGang(3)), second)
	return first, append(second, replicas("batch", 1000-len(first)-len(second)-gpus-3)...)
}

func replicas(app string, n int, options ...func(*v1.Pod)) (pods []*v1.Pod) {
	for i := range n {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, "-", i), Labels: map[string]string{"app": app}},
			Spec: v1.PodSpec{SchedulerName: "flowsched", Containers: []v1.Container{{
				Name: "main", Image: "pause",
				Resources: v1.ResourceRequirements{Requests: quantities("1", "2Gi")},
			}}},
		}
		for _, option := range options {
			option(pod)
		}
		pods = append(pods, pod)
	}
	return pods
}

func kueueGang(size int) func(*v1.Pod) {
	return func(p *v1.Pod) {
		p.Labels["kueue.x-k8s.io/pod-group-name"] = p.Labels["app"]
		p.Annotations = map[string]string{"kueue.x-k8s.io/pod-group-total-count": strconv.Itoa(size)}
	}
}

func inPodGroup(p *v1.Pod) { p.Labels["scheduling.x-k8s.io/pod-group"] = p.Labels["app"] }

func urgent(p *v1.Pod) { p.Spec.PriorityClassName = "urgent" }

func foreign(p *v1.Pod) { p.Spec.SchedulerName = "another" }

func on(node string) func(*v1.Pod) { return func(p *v1.Pod) { p.Spec.NodeName = node } }

func onlyOn(node string) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Spec.NodeSelector = map[string]string{v1.LabelHostname: node} }
}

func quantities(cpu, memory string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory)}
}

func wantsCPUs(n int) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Spec.Containers[0].Resources.Requests = quantities(strconv.Itoa(n), "2Gi") }
}

func wantsGPU(p *v1.Pod) {
	r := &p.Spec.Containers[0].Resources
	r.Limits = v1.ResourceList{gpu: resource.MustParse("1")}
	r.Requests = r.Limits
}

func withClaim(p *v1.Pod) {
	claim := &v1.PersistentVolumeClaimVolumeSource{ClaimName: p.Name}
	p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: claim}}}
	p.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Gi")}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func onHostOf(app string) []v1.PodAffinityTerm {
	return []v1.PodAffinityTerm{{LabelSelector: selecting(app), TopologyKey: v1.LabelHostname}}
}

func near(app string) func(*v1.Pod) {
	return func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onHostOf(app)}}
	}
}

func apart(p *v1.Pod) {
	p.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onHostOf(p.Labels["app"])}}
}

func overZones(p *v1.Pod) {
	p.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: selecting(p.Labels["app"]),
	}}
}

func (w *world) createPods(pods []*v1.Pod) {
	w.t.Helper()
	const writers = 4
	var wg sync.WaitGroup
	errs := make([]error, len(pods))
	for first := range writers {
		wg.Go(func() {
			for i := first; i < len(pods); i += writers {
				_, errs[i] = w.CoreV1().Pods(metav1.NamespaceDefault).Create(w.t.Context(), pods[i], metav1.CreateOptions{})
			}
		})
	}
	wg.Wait()
	must(w.t, errors.Join(errs...))
}

const fixtures = `
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: static}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: dynamic}
provisioner: example.com/disks
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent-but-patient}
value: 1000
preemptionPolicy: Never
`

// addNodes creates those of the first n nodes that do not exist.
func (w *world) addNodes(n int) {
	for i := range n {
		_, err := w.CoreV1().Nodes().Create(w.t.Context(), newNode(i), metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			must(w.t, err)
		}
	}
}

// addClaim creates the claim of a pod, whose app is its storage class.
func (w *world) addClaim(pod string) {
	w.create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: default},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, pod, appOf(pod))
}

// prepareForWorkload creates everything that the workload needs.
func (w *world) prepareForWorkload() {
	w.addNodes(nodes)
	w.install("scheduling.x-k8s.io", "PodGroup", "v1alpha1")
	for i := range 10 {
		w.addPodGroup("scheduling.x-k8s.io/v1alpha1", fmt.Sprint("group", i), 8)
	}
	for _, pod := range slices.Concat(replicas("static", 3), replicas("dynamic", 4)) {
		w.addClaim(pod.Name)
	}
	for i := range 3 {
		volume, err := w.createVolume(w.t.Context(), fmt.Sprint("disk-", i), "static", newNode(nodes-1-i).Name, nil)
		must(w.t, err)
		volume.Status.Phase = v1.VolumeAvailable
		_, err = w.CoreV1().PersistentVolumes().UpdateStatus(w.t.Context(), volume, metav1.UpdateOptions{})
		must(w.t, err)
	}
}

func (s *server) createVolume(ctx context.Context, name, class, node string, claim *v1.ObjectReference) (*v1.PersistentVolume, error) {
	onNode := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{node}}}}
	return s.CoreV1().PersistentVolumes().Create(ctx, &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: class, ClaimRef: claim,
			Capacity:               v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			PersistentVolumeSource: v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/mnt/" + name}},
			NodeAffinity:           &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{onNode}}},
		},
	}, metav1.CreateOptions{})
}

// settleClaims plays the provisioner and the volume controller for one step. It
// fails if the pod of an unbound claim, which has the claim's name, is bound.
func (s *server) settleClaims(ctx context.Context) error {
	api := s.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
	claims, errClaims := api.List(ctx, metav1.ListOptions{})
	volumes, errVolumes := s.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err := errors.Join(errClaims, errVolumes); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if claim.Spec.VolumeName != "" {
			continue
		}
		pod, err := s.CoreV1().Pods(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(volumes.Items, func(v v1.PersistentVolume) bool { return v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == claim.UID })
		switch node := claim.Annotations["volume.kubernetes.io/selected-node"]; {
		case pod.Spec.NodeName != "":
			err = fmt.Errorf("pod %s was bound before its claim", pod.Name)
		case i >= 0:
			claim.Spec.VolumeName = volumes.Items[i].Name
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
			_, err = api.Update(ctx, &claim, metav1.UpdateOptions{})
		case node != "":
			_, err = s.createVolume(ctx, "for-"+claim.Name, "dynamic", node, &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
