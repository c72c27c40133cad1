// Package claim follows a pod's volumes to their claims, and those to their
// persistent volumes or storage classes.
package claim

import (
	"cmp"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const bindCompleted = "pv.kubernetes.io/bind-completed"

// Lookup finds objects by name. Each function returns nil for one that is missing.
type Lookup struct {
	Claim  func(namespace, name string) *v1.PersistentVolumeClaim
	Volume func(name string) *v1.PersistentVolume
	Class  func(name string) *storagev1.StorageClass
}

// Mount is one use of a claim by a pod. It has either a Volume or a Class.
type Mount struct {
	Claim     *v1.PersistentVolumeClaim
	Volume    *v1.PersistentVolume    // of a bound claim
	Class     *storagev1.StorageClass // of a claim that waits for its first consumer
	Ephemeral bool
}

// Name returns the name of the claim behind one of the pod's volumes, if it has one.
func Name(pod *v1.Pod, volume *v1.Volume) (name string, ok bool) {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName, true
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name, true
	}
	return "", false
}

// ClassName returns the name of the claim's storage class, or "".
func ClassName(claim *v1.PersistentVolumeClaim) string {
	if name, ok := claim.Annotations[v1.BetaStorageClassAnnotation]; ok || claim.Spec.StorageClassName == nil {
		return name
	}
	return *claim.Spec.StorageClassName
}

// Mounts returns the pod's claims in the order of its volumes. The error says what
// the pod has to wait for.
func (l Lookup) Mounts(pod *v1.Pod) ([]Mount, error) {
	var mounts []Mount
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		name, ok := Name(pod, volume)
		if !ok {
			continue
		}
		m := Mount{Claim: l.Claim(cmp.Or(pod.Namespace, metav1.NamespaceDefault), name), Ephemeral: volume.PersistentVolumeClaim == nil}
		if err := l.resolve(&m, pod); err != nil {
			return nil, fmt.Errorf("persistentvolumeclaim %q %w", name, err)
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

func (l Lookup) resolve(m *Mount, pod *v1.Pod) error {
	switch c := m.Claim; {
	case c == nil && m.Ephemeral:
		return errors.New("has not been created for the ephemeral volume yet")
	case c == nil:
		return errors.New("not found")
	case c.Status.Phase == v1.ClaimLost:
		return fmt.Errorf("has lost its persistentvolume %q", c.Spec.VolumeName)
	case c.DeletionTimestamp != nil:
		return errors.New("is being deleted")
	case m.Ephemeral && (pod.UID == "" || !metav1.IsControlledBy(c, pod)):
		return errors.New("was not created for this pod")
	case c.Spec.VolumeName == "":
		return l.resolveClass(m)
	case c.Status.Phase != v1.ClaimBound && !metav1.HasAnnotation(c.ObjectMeta, bindCompleted):
		return fmt.Errorf("is not bound to persistentvolume %q yet", c.Spec.VolumeName)
	}
	m.Volume = l.Volume(m.Claim.Spec.VolumeName)
	if m.Volume == nil {
		return fmt.Errorf("is bound to persistentvolume %q, which is not found", m.Claim.Spec.VolumeName)
	}
	return nil
}

func (l Lookup) resolveClass(m *Mount) error {
	name := ClassName(m.Claim)
	if name == "" {
		return errors.New("is unbound and has no storage class")
	}
	m.Class = l.Class(name)
	if m.Class == nil {
		return fmt.Errorf("is unbound and its storage class %q is not found", name)
	}
	if mode := m.Class.VolumeBindingMode; mode == nil || *mode != storagev1.VolumeBindingWaitForFirstConsumer {
		return fmt.Errorf("is unbound and its storage class %q binds immediately", name)
	}
	return nil
}
