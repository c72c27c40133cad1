package affinity

import (
	"cmp"
	"encoding/json"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Identity identifies a pod. A pod that comes back under the same name is another pod.
type Identity struct {
	Name string // "namespace/name"
	ID   string // the pod's UID, or Name if it has none
}

// IdentityOf returns the pod's identity.
func IdentityOf(pod *v1.Pod) Identity {
	name := namespaceOf(pod) + "/" + pod.Name
	return Identity{name, cmp.Or(string(pod.UID), name)}
}

// Owner is the controller of a pod.
type Owner struct {
	Kind string
	UID  types.UID
}

// OwnerOf returns the pod's controller, or the zero Owner.
func OwnerOf(pod *v1.Pod) Owner {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return Owner{ref.Kind, ref.UID}
	}
	return Owner{}
}

// WorkloadOf returns an identity that the pods of one controller share. It is the first
// that the pod has of: its controller's UID, the label
// batch.kubernetes.io/controller-uid, the label controller-uid, the UID in the
// annotation kubernetes.io/created-by, and its own ID.
func WorkloadOf(pod *v1.Pod) string {
	if uid := OwnerOf(pod).UID; uid != "" {
		return string(uid)
	}
	if uid := cmp.Or(pod.Labels[batchv1.ControllerUidLabel], pod.Labels["controller-uid"]); uid != "" {
		return uid
	}
	if text, ok := pod.Annotations["kubernetes.io/created-by"]; ok {
		var creator v1.SerializedReference
		if json.Unmarshal([]byte(text), &creator) == nil && creator.Reference.UID != "" {
			return string(creator.Reference.UID)
		}
	}
	return IdentityOf(pod).ID
}
