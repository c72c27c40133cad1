package conformance

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	_ "k8s.io/kubernetes/pkg/apis/core/install" // registers defaults
	corev1 "k8s.io/kubernetes/pkg/apis/core/v1"
	_ "k8s.io/kubernetes/pkg/apis/resource/install" // registers defaults
	_ "k8s.io/kubernetes/pkg/apis/storage/install"  // registers defaults
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"

	"github.com/flowsched/flowsched/internal/model"
)

type object interface {
	runtime.Object
	metav1.Object
}

// Admit returns a copy of the snapshot as the API server would have stored it,
// made by the API server's own code. The objects that only gangs and preemption
// read are not copied but shared.
func Admit(s *model.Snapshot) (*model.Snapshot, error) {
	out := *s
	out.Nodes = stored(s.Nodes, false)
	out.Pods = stored(s.Pods, true)
	out.Namespaces = stored(s.Namespaces, false)
	out.PersistentVolumes = stored(s.PersistentVolumes, false)
	out.PersistentVolumeClaims = stored(s.PersistentVolumeClaims, true)
	out.StorageClasses = stored(s.StorageClasses, false)
	out.CSINodes = stored(s.CSINodes, false)
	out.CSIDrivers = stored(s.CSIDrivers, false)
	out.CSIStorageCapacities = stored(s.CSIStorageCapacities, true)
	out.VolumeAttachments = stored(s.VolumeAttachments, false)
	out.DeviceClasses = stored(s.DeviceClasses, false)
	out.ResourceSlices = stored(s.ResourceSlices, false)
	out.ResourceClaims = stored(s.ResourceClaims, true)
	out.DeviceTaintRules = stored(s.DeviceTaintRules, false)

	for _, claim := range out.PersistentVolumeClaims {
		// The volume controller writes both; hand-written claims have only the phase.
		if claim.Status.Phase == v1.ClaimBound {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
		}
	}
	known := map[string]bool{}
	for _, ns := range out.Namespaces {
		known[ns.Name] = true
	}
	for _, pod := range out.Pods {
		if err := prepareForCreate(pod); err != nil {
			return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		if !known[pod.Namespace] {
			known[pod.Namespace] = true
			out.Namespaces = append(out.Namespaces, stored([]*v1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}}, false)...)
		}
	}
	return &out, nil
}

func stored[T object](objects []T, namespaced bool) []T {
	copies := make([]T, len(objects))
	for i, original := range objects {
		obj := original.DeepCopyObject().(T)
		if namespaced {
			obj.SetNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
		}
		obj.SetUID(cmp.Or(obj.GetUID(), types.UID(obj.GetNamespace()+"/"+obj.GetName())))
		legacyscheme.Scheme.Default(obj)
		copies[i] = obj
	}
	return copies
}

// prepareForCreate merges label keys into selectors and defaults pod-level
// resources. The pod keeps its status, and its group though the feature is off.
func prepareForCreate(pod *v1.Pod) error {
	var internal core.Pod
	if err := corev1.Convert_v1_Pod_To_core_Pod(pod, &internal, nil); err != nil {
		return err
	}
	podregistry.Strategy.PrepareForCreate(context.Background(), &internal)
	var created v1.Pod
	if err := corev1.Convert_core_Pod_To_v1_Pod(&internal, &created, nil); err != nil {
		return err
	}
	created.Spec.SchedulingGroup = pod.Spec.SchedulingGroup
	pod.Spec = created.Spec
	return nil
}
