package testkit

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mounter returns a function that gives each replica of the template its volumes.
func (g *generator) mounter(template *v1.Pod) func(*v1.Pod) {
	var steps []func(*v1.Pod)
	if g.uses(Disks, 8) {
		push(&template.Spec.Volumes, v1.Volume{Name: "disk", VolumeSource: g.disk()})
	}
	for i := 0; i < 2 && g.uses(BoundVolumes|UnboundVolumes|AttachLimits, 4); i++ {
		push(&steps, g.claimMounter(template.Namespace, fmt.Sprint("data", i), i == 0))
	}
	return func(pod *v1.Pod) {
		for _, step := range steps {
			step(pod)
		}
	}
}

// claimMounter mounts a claim per replica, an ephemeral one, or one that all share.
// With reuse, the shared claim may be another workload's too.
func (g *generator) claimMounter(namespace, volume string, reuse bool) func(*v1.Pod) {
	mount := func(pod *v1.Pod, claim string) {
		push(&pod.Spec.Volumes, v1.Volume{Name: volume, VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	spec, unbound := g.claimSpec(), g.has(UnboundVolumes) && (!g.has(BoundVolumes) || g.oneIn(2))
	switch g.intn(4) {
	case 2:
		shared := fmt.Sprint("shared", g.serial)
		others := slices.DeleteFunc(slices.Clone(g.PersistentVolumeClaims), func(c *v1.PersistentVolumeClaim) bool { return c.Namespace != namespace })
		if reuse && len(others) > 0 && g.oneIn(2) {
			shared = pick(g, others...).Name
		} else {
			g.addClaim(namespace, shared, spec, unbound)
		}
		return func(pod *v1.Pod) { mount(pod, shared) }
	case 3:
		return func(pod *v1.Pod) {
			push(&pod.Spec.Volumes, v1.Volume{Name: volume, VolumeSource: v1.VolumeSource{
				Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: *spec.DeepCopy()}},
			}})
			claim := g.addClaim(namespace, pod.Name+"-"+volume, spec, unbound && pod.Spec.NodeName == "")
			// The claim of a pod that runs or is nominated has passed this test already.
			if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || !g.oneIn(16) {
				claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
			}
		}
	}
	return func(pod *v1.Pod) {
		mount(pod, volume+"-"+pod.Name)
		if !g.oneIn(32) {
			g.addClaim(namespace, volume+"-"+pod.Name, spec, unbound && pod.Spec.NodeName == "")
		}
	}
}

func (g *generator) claimSpec() *v1.PersistentVolumeClaimSpec {
	spec := &v1.PersistentVolumeClaimSpec{
		AccessModes:      []v1.PersistentVolumeAccessMode{pick(g, v1.ReadWriteOnce, v1.ReadWriteOnce, v1.ReadWriteOnce, v1.ReadWriteOncePod)},
		Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: g.quantity("1Gi", "2Gi", "1Gi", "3Gi")}},
		StorageClassName: new(pick(g, dynamicClass, localClass)),
	}
	if g.oneIn(8) {
		spec.StorageClassName = pick(g, new(inTreeClass), new(inTreeClass), new(immediateClass), nil)
	}
	if g.oneIn(8) {
		spec.Selector = &metav1.LabelSelector{MatchLabels: labels{tierKey: "fast"}}
	}
	return spec
}

func (g *generator) addClaim(namespace, name string, spec *v1.PersistentVolumeClaimSpec, unbound bool) *v1.PersistentVolumeClaim {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: g.meta(namespace, name), Spec: *spec.DeepCopy()}
	push(&g.PersistentVolumeClaims, claim)
	ref := &v1.ObjectReference{Namespace: namespace, Name: name, UID: claim.UID}
	if unbound {
		claim.Status.Phase = v1.ClaimPending
		if g.oneIn(16) {
			claim.Annotations = labels{"volume.kubernetes.io/selected-node": g.nodeName()}
		} else if g.oneIn(16) {
			ref.UID = pick(g, "", claim.UID, "another")
			g.addFreeVolume().Spec.ClaimRef = ref
		}
		return claim
	}
	pv := g.addVolume(dynamicClass)
	pv.Spec.ClaimRef, pv.Status.Phase = ref, v1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase = pv.Name, v1.ClaimBound
	claim.Annotations = labels{"pv.kubernetes.io/bind-completed": "yes"}
	if g.uses(BoundVolumes, 8) {
		switch g.intn(5) {
		case 0:
			claim.Annotations = nil
		case 1:
			claim.Annotations, claim.Status.Phase = nil, v1.ClaimPending
		case 2:
			claim.Spec.VolumeName = "gone"
		case 3:
			claim.Status.Phase = v1.ClaimLost
		default:
			claim.DeletionTimestamp = new(stamp(60))
		}
	}
	return claim
}

func (g *generator) disk() v1.VolumeSource {
	id, readOnly := pick(g, "0", "1"), g.oneIn(2)
	return pick(g,
		v1.VolumeSource{GCEPersistentDisk: &v1.GCEPersistentDiskVolumeSource{PDName: "pd" + id, ReadOnly: readOnly}},
		v1.VolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-0" + id, ReadOnly: readOnly}},
		v1.VolumeSource{Cinder: &v1.CinderVolumeSource{VolumeID: id}},
		v1.VolumeSource{PortworxVolume: &v1.PortworxVolumeSource{VolumeID: id}},
		v1.VolumeSource{ISCSI: &v1.ISCSIVolumeSource{TargetPortal: "192.0.2.1", IQN: "iqn.2026-01.com.example:" + id, ReadOnly: readOnly}},
		v1.VolumeSource{RBD: &v1.RBDVolumeSource{CephMonitors: []string{"mon" + id}, RBDImage: "image", RBDPool: pick(g, "", "rbd"), ReadOnly: readOnly}})
}
