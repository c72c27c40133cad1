package synth

import (
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

const (
	day               = 24 * 60 * 60
	arrivalsPerSecond = 20
)

// snapshot turns the cluster into API objects.
func (c *cluster) snapshot() (*model.Snapshot, error) {
	s := &model.Snapshot{}
	for _, n := range c.nodes {
		push(&s.Nodes, c.nodeObject(n))
	}
	all := slices.Concat(c.bound, c.pending)
	seen := map[string]bool{}
	for _, p := range all {
		if !seen[p.namespace] {
			seen[p.namespace] = true
			push(&s.Namespaces, c.namespaceObject(p.namespace))
		}
	}
	for _, p := range all {
		if p.kind == "StatefulSet" {
			c.addVolume(s, p)
		}
	}
	if err := c.addGroups(s); err != nil {
		return nil, err
	}
	for _, p := range c.bound {
		push(&s.Pods, c.podObject(p, -3600-c.IntN(14*day)))
	}
	for i, p := range c.pending {
		push(&s.Pods, c.podObject(p, i/arrivalsPerSecond))
		if p.claim != nil {
			c.addClaim(s, p, s.Pods[len(s.Pods)-1])
		}
	}
	c.addDevices(s)
	return s, nil
}

// stamp is the time that many seconds after the first pending pod arrived.
func stamp(seconds int) metav1.Time { return metav1.Date(2026, 1, 1, 0, 0, seconds, 0, time.UTC) }

func (c *cluster) meta(namespace, name string, created int, l labels) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: l, CreationTimestamp: stamp(created),
		UID: types.UID(c.uid()), ResourceVersion: strconv.Itoa(1000 + c.IntN(9000000)),
	}
}

func (a res) list() v1.ResourceList {
	l := v1.ResourceList{}
	if a.cpu != 0 {
		l[v1.ResourceCPU] = *resource.NewMilliQuantity(int64(a.cpu), resource.DecimalSI)
	}
	if a.mem != 0 {
		l[v1.ResourceMemory] = *resource.NewQuantity(int64(a.mem)<<20, resource.BinarySI)
	}
	if a.gpu != 0 {
		l["nvidia.com/gpu"] = *resource.NewQuantity(int64(a.gpu), resource.DecimalSI)
	}
	return l
}

func (c *cluster) namespaceObject(name string) *v1.Namespace {
	return &v1.Namespace{
		ObjectMeta: c.meta("", name, -30*day, labels{v1.LabelMetadataName: name}),
		Spec:       v1.NamespaceSpec{Finalizers: []v1.FinalizerName{v1.FinalizerKubernetes}},
		Status:     v1.NamespaceStatus{Phase: v1.NamespaceActive},
	}
}

// addVolume adds the zonal volume of a StatefulSet pod and the claim bound to it.
func (c *cluster) addVolume(s *model.Snapshot, p *pod) {
	size := func() v1.ResourceList {
		return v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(100<<30, resource.BinarySI)}
	}
	modes := func() []v1.PersistentVolumeAccessMode { return []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce} }
	claim := c.meta(p.namespace, "data-"+p.name, -20*day, labels{appKey: p.app})
	claim.Annotations = labels{"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes"}
	name := "pvc-" + string(claim.UID)
	push(&s.PersistentVolumeClaims, &v1.PersistentVolumeClaim{
		ObjectMeta: claim,
		Spec: v1.PersistentVolumeClaimSpec{
			AccessModes: modes(), Resources: v1.VolumeResourceRequirements{Requests: size()},
			StorageClassName: new("zonal"), VolumeMode: new(v1.PersistentVolumeFilesystem), VolumeName: name,
		},
		Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound, AccessModes: modes(), Capacity: size()},
	})
	push(&s.PersistentVolumes, &v1.PersistentVolume{
		ObjectMeta: c.meta("", name, -20*day, nil),
		Spec: v1.PersistentVolumeSpec{
			AccessModes: modes(), Capacity: size(), StorageClassName: "zonal", VolumeMode: new(v1.PersistentVolumeFilesystem),
			PersistentVolumeReclaimPolicy: v1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: v1.PersistentVolumeSource{
				CSI: &v1.CSIPersistentVolumeSource{Driver: "disk.example.com", VolumeHandle: "vol-" + string(claim.UID)},
			},
			NodeAffinity: &v1.VolumeNodeAffinity{Required: nodeSelector(in(zoneKey, volumeZone(p.ordinal)))},
			ClaimRef: &v1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
		},
		Status: v1.PersistentVolumeStatus{Phase: v1.VolumeBound},
	})
}

// addGroups adds a coscheduling PodGroup for each gang, as old as its first member.
func (c *cluster) addGroups(s *model.Snapshot) error {
	arrived := map[string]int{}
	for i, p := range slices.Backward(c.pending) {
		arrived[p.app] = i / arrivalsPerSecond
	}
	for _, g := range c.groups {
		meta := c.meta(g.namespace, g.name, arrived[g.name], nil)
		u := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup",
			"spec": map[string]any{"minMember": int64(g.minMember)},
		}}
		u.SetNamespace(meta.Namespace)
		u.SetName(meta.Name)
		u.SetUID(meta.UID)
		u.SetCreationTimestamp(meta.CreationTimestamp)
		group, err := gang.FromUnstructured(u)
		if err != nil {
			return err
		}
		push(&s.Groups, group)
	}
	return nil
}
