package flowsched

import (
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched/gang"
)

// Snapshot is a cluster at one moment, as plain Kubernetes objects in any order. Nodes
// and pods are enough unless pods refer to the other kinds. An empty namespace means
// "default".
type Snapshot struct {
	Nodes      []*v1.Node
	Pods       []*v1.Pod       // pending, bound and finished
	Namespaces []*v1.Namespace // for namespace selectors

	PersistentVolumes      []*v1.PersistentVolume
	PersistentVolumeClaims []*v1.PersistentVolumeClaim
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment

	// Groups state the minimums of gangs. The workloads give the size of a gang that is
	// a percentage of its controller, and are what [ForecastRollouts] plays.
	Groups      []*gang.Group
	Deployments []*appsv1.Deployment
	ReplicaSets []*appsv1.ReplicaSet
	Jobs        []*batchv1.Job

	PodDisruptionBudgets []*policyv1.PodDisruptionBudget // for preemption
}

// NewSnapshot sorts objects into a snapshot. It takes the types of its fields, and the
// same kinds, PodGroups and Volcano Jobs as *unstructured.Unstructured. Other kinds are
// ignored.
func NewSnapshot(objects ...metav1.Object) (*Snapshot, error) {
	s := &Snapshot{}
	for i, obj := range objects {
		obj, err := typed(obj)
		if err != nil {
			return nil, fmt.Errorf("object %d: %w", i, err)
		}
		s.add(obj)
	}
	return s, nil
}

func (s *Snapshot) add(obj metav1.Object) {
	switch o := obj.(type) {
	case *v1.Pod:
		s.Pods = append(s.Pods, o)
	case *v1.Node:
		s.Nodes = append(s.Nodes, o)
	case *v1.Namespace:
		s.Namespaces = append(s.Namespaces, o)
	case *v1.PersistentVolume:
		s.PersistentVolumes = append(s.PersistentVolumes, o)
	case *v1.PersistentVolumeClaim:
		s.PersistentVolumeClaims = append(s.PersistentVolumeClaims, o)
	case *storagev1.StorageClass:
		s.StorageClasses = append(s.StorageClasses, o)
	case *storagev1.CSINode:
		s.CSINodes = append(s.CSINodes, o)
	case *storagev1.CSIDriver:
		s.CSIDrivers = append(s.CSIDrivers, o)
	case *storagev1.CSIStorageCapacity:
		s.CSIStorageCapacities = append(s.CSIStorageCapacities, o)
	case *storagev1.VolumeAttachment:
		s.VolumeAttachments = append(s.VolumeAttachments, o)
	case *gang.Group:
		s.Groups = append(s.Groups, o)
	case *appsv1.Deployment:
		s.Deployments = append(s.Deployments, o)
	case *appsv1.ReplicaSet:
		s.ReplicaSets = append(s.ReplicaSets, o)
	case *batchv1.Job:
		s.Jobs = append(s.Jobs, o)
	case *policyv1.PodDisruptionBudget:
		s.PodDisruptionBudgets = append(s.PodDisruptionBudgets, o)
	}
}

// typed converts an unstructured object of a kind that plans read. It returns any
// other object as it is.
func typed(obj metav1.Object) (metav1.Object, error) {
	if value := reflect.ValueOf(obj); obj == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, fmt.Errorf("%T is nil", obj)
	}
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return obj, nil
	}
	if target := newObject(u.GetAPIVersion() + " " + u.GetKind()); target != nil {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, target); err != nil {
			return nil, fmt.Errorf("%s %q: %w", u.GetKind(), u.GetName(), err)
		}
		return target, nil
	}
	group, err := gang.FromUnstructured(u)
	if group == nil {
		return obj, err
	}
	return group, err
}

func newObject(versionAndKind string) metav1.Object {
	switch versionAndKind {
	case "v1 Pod":
		return &v1.Pod{}
	case "v1 Node":
		return &v1.Node{}
	case "v1 Namespace":
		return &v1.Namespace{}
	case "v1 PersistentVolume":
		return &v1.PersistentVolume{}
	case "v1 PersistentVolumeClaim":
		return &v1.PersistentVolumeClaim{}
	case "storage.k8s.io/v1 StorageClass":
		return &storagev1.StorageClass{}
	case "storage.k8s.io/v1 CSINode":
		return &storagev1.CSINode{}
	case "storage.k8s.io/v1 CSIDriver":
		return &storagev1.CSIDriver{}
	case "storage.k8s.io/v1 CSIStorageCapacity":
		return &storagev1.CSIStorageCapacity{}
	case "storage.k8s.io/v1 VolumeAttachment":
		return &storagev1.VolumeAttachment{}
	case "apps/v1 Deployment":
		return &appsv1.Deployment{}
	case "apps/v1 ReplicaSet":
		return &appsv1.ReplicaSet{}
	case "batch/v1 Job":
		return &batchv1.Job{}
	case "policy/v1 PodDisruptionBudget":
		return &policyv1.PodDisruptionBudget{}
	}
	return nil
}
