package volume

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// Writes returns a write for each claim that is settled.
func (*Store) Writes(_ rule.Scene, pod *v1.Pod, node string, bindings *model.Bindings) (writes []model.Write) {
	for _, b := range bindings.Claims {
		if claim := model.NewKey(pod.Namespace, b.Claim); b.Volume != "" {
			writes = append(writes, setAside{b.Volume, claim})
		} else {
			writes = append(writes, selectNode{claim, node})
		}
	}
	return writes
}

// setAside gives a volume to a claim.
type setAside struct {
	volume string
	claim  model.Key
}

func (w setAside) Target() metav1.Object {
	return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.volume}}
}

func (setAside) Settled(obj metav1.Object) bool {
	return obj.(*v1.PersistentVolume).Spec.ClaimRef != nil
}

func (w setAside) Apply(obj metav1.Object) metav1.Object {
	pv := *obj.(*v1.PersistentVolume)
	pv.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: w.claim.Namespace, Name: w.claim.Name}
	return &pv
}

// selectNode asks for a claim's volume to be provisioned for a node.
type selectNode struct {
	claim model.Key
	node  string
}

func (w selectNode) Target() metav1.Object {
	return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: w.claim.Namespace, Name: w.claim.Name}}
}

func (selectNode) Settled(obj metav1.Object) bool {
	c := obj.(*v1.PersistentVolumeClaim)
	return c.Spec.VolumeName != "" || metav1.HasAnnotation(c.ObjectMeta, selectedNodeKey)
}

func (w selectNode) Apply(obj metav1.Object) metav1.Object {
	c := obj.(*v1.PersistentVolumeClaim).DeepCopy()
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, selectedNodeKey, w.node)
	return c
}
