package release_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

const (
	driver       = "disk.example.com"
	crashingTag  = "app:crash"
	standInPause = 100 * time.Millisecond
)

// standIn is the kubelets and a CSI driver. It starts a bound pod once Kubernetes has
// attached its disks, removes deleted pods, and provisions claims. It takes a random
// while over each pod. What fails is tried again on its next pass.
type standIn struct {
	*kubernetes.Clientset
	cache informers.SharedInformerFactory
}

func startStandIn(t *testing.T, client *kubernetes.Clientset) {
	s := &standIn{client, informers.NewSharedInformerFactory(client, 0)}
	s.pass(t.Context()) // names the informers
	s.cache.Start(t.Context().Done())
	var running sync.WaitGroup
	running.Go(func() {
		for t.Context().Err() == nil {
			s.pass(t.Context())
			time.Sleep(standInPause)
		}
	})
	t.Cleanup(running.Wait)
}

func (s *standIn) pass(ctx context.Context) {
	// Listing from a cache cannot fail.
	pods, _ := s.cache.Core().V1().Pods().Lister().List(labels.Everything())
	claims, _ := s.cache.Core().V1().PersistentVolumeClaims().Lister().List(labels.Everything())
	attachments, _ := s.cache.Storage().V1().VolumeAttachments().Lister().List(labels.Everything())
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, a := range attachments {
		if !a.Status.Attached {
			a = a.DeepCopy()
			a.Status.Attached = true
			calls.Go(func() { _, _ = s.StorageV1().VolumeAttachments().UpdateStatus(ctx, a, metav1.UpdateOptions{}) })
		}
	}
	for _, claim := range claims {
		if claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == driver {
			calls.Go(func() { s.provision(ctx, claim) })
		}
	}
	for _, pod := range pods {
		switch {
		case pod.Spec.NodeName == "" || rand.IntN(3) > 0:
		case pod.DeletionTimestamp != nil:
			now := metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
			calls.Go(func() { _ = s.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now) })
		case pod.Status.Phase == v1.PodPending && s.hasDisks(pod, attachments):
			calls.Go(func() { _, _ = s.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, started(pod), metav1.UpdateOptions{}) })
		}
	}
}

func (s *standIn) hasDisks(pod *v1.Pod, attachments []*storagev1.VolumeAttachment) bool {
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		name := pod.Name + "-" + volume.Name
		if volume.PersistentVolumeClaim != nil {
			name = volume.PersistentVolumeClaim.ClaimName
		}
		claim, err := s.cache.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(pod.Namespace).Get(name)
		return err != nil || !slices.ContainsFunc(attachments, func(a *storagev1.VolumeAttachment) bool {
			return a.Status.Attached && a.Spec.NodeName == pod.Spec.NodeName && *a.Spec.Source.PersistentVolumeName == claim.Spec.VolumeName
		})
	})
}

func started(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	ready := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if c := pod.Spec.Containers[0]; c.Image == crashingTag {
		ready.Status = v1.ConditionFalse
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{
			Name: c.Name, Image: c.Image, RestartCount: 5, State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		}}
	}
	pod.Status.Phase, pod.Status.Conditions = v1.PodRunning, append(pod.Status.Conditions, ready)
	return pod
}

// provision makes a disk in the zone of the node that the scheduler chose, if it chose one.
func (s *standIn) provision(ctx context.Context, claim *v1.PersistentVolumeClaim) {
	volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Labels: inScenario(claim.Namespace)}, Spec: v1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: string(claim.UID)}},
		ClaimRef:               &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
	}}
	if name := claim.Annotations["volume.kubernetes.io/selected-node"]; name != "" {
		node, err := s.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return
		}
		zone := v1.NodeSelectorRequirement{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: []string{node.Labels[v1.LabelTopologyZone]}}
		volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{zone}}},
		}}
	}
	_, _ = s.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
}
