package testkit

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	driver    = "csi.example.com"
	ebsPlugin = "kubernetes.io/aws-ebs"

	dynamicClass   = "dynamic"
	localClass     = "local"
	inTreeClass    = "in-tree"
	immediateClass = "immediate"
)

// addStorage adds the objects that belong to no pod.
func (g *generator) addStorage() {
	if !g.has(Volumes) {
		return
	}
	csi := &storagev1.CSIDriver{ObjectMeta: g.meta("", driver)}
	csi.Spec.StorageCapacity = new(g.uses(UnboundVolumes, 2))
	csi.Spec.PreventPodSchedulingIfMissing = new(g.uses(AttachLimits, 4))
	if !g.oneIn(4) {
		push(&g.CSIDrivers, csi)
	}
	if g.has(UnboundVolumes) {
		g.addClasses()
		for range 1 + g.intn(4) {
			g.addCapacity()
		}
		for range 2 + g.intn(8) {
			g.addFreeVolume()
		}
	}
	for _, n := range g.Nodes {
		if g.has(AttachLimits) && !g.oneIn(8) {
			g.addCSINode(n)
		}
	}
}

func (g *generator) addClasses() {
	for _, c := range [][2]string{{dynamicClass, driver}, {localClass, "kubernetes.io/no-provisioner"}, {inTreeClass, ebsPlugin}, {immediateClass, driver}} {
		class := &storagev1.StorageClass{ObjectMeta: g.meta("", c[0]), Provisioner: c[1]}
		if class.Name != immediateClass {
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		}
		if g.oneIn(4) {
			class.AllowedTopologies = several(g, func() v1.TopologySelectorTerm {
				return v1.TopologySelectorTerm{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: zoneKey, Values: several(g, g.zone)}}}
			})
		}
		push(&g.StorageClasses, class)
	}
}

func (g *generator) addCapacity() {
	c := &storagev1.CSIStorageCapacity{
		ObjectMeta:       g.meta(metav1.NamespaceSystem, fmt.Sprint("capacity", g.serial)),
		StorageClassName: pick(g, dynamicClass, dynamicClass, dynamicClass, immediateClass),
	}
	if !g.oneIn(8) {
		c.NodeTopology = &metav1.LabelSelector{MatchLabels: pick(g, nil, labels{zoneKey: "a"}, labels{zoneKey: "b"}, labels{rackKey: "r0"})}
	}
	if !g.oneIn(8) {
		c.Capacity = new(g.quantity("100Gi", "2Gi", "4Gi"))
	}
	if g.oneIn(4) {
		c.MaximumVolumeSize = new(g.quantity("1Gi", "2Gi"))
	}
	push(&g.CSIStorageCapacities, c)
}

func (g *generator) addCSINode(n *v1.Node) {
	csiNode := &storagev1.CSINode{ObjectMeta: g.meta("", n.Name)}
	drivers := []string{driver, "ebs.csi.aws.com"}
	if g.has(Disks) {
		push(&drivers, "pd.csi.storage.gke.io", "cinder.csi.openstack.org", "disk.csi.azure.com", "pxd.portworx.com")
	}
	for _, name := range drivers {
		d := storagev1.CSINodeDriver{Name: name, NodeID: n.Name}
		if !g.oneIn(4) {
			d.Allocatable = &storagev1.VolumeNodeResources{Count: new(pick[int32](g, 2, 1, 3, 1))}
		}
		if !g.oneIn(8) {
			push(&csiNode.Spec.Drivers, d)
		}
	}
	if g.uses(Disks, 2) {
		csiNode.Annotations = labels{v1.MigratedPluginsAnnotationKey: ebsPlugin + pick(g, "", ",kubernetes.io/gce-pd,kubernetes.io/cinder")}
		for _, key := range []string{"topology.ebs.csi.aws.com/zone", "topology.gke.io/zone", "topology.cinder.csi.openstack.org/zone"} {
			n.Labels[key] = pick(g, n.Labels[zoneKey], "a")
		}
	}
	push(&g.CSINodes, csiNode)
}

// addVolume gives every volume a size of its own, because kube-scheduler chooses
// among volumes of one size at random.
func (g *generator) addVolume(class string) *v1.PersistentVolume {
	pv := &v1.PersistentVolume{ObjectMeta: g.meta("", fmt.Sprint("pv", g.serial))}
	pv.Spec.StorageClassName = class
	pv.Spec.Capacity = v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(pick[int64](g, 4, 2, 1)<<30+int64(g.serial), resource.BinarySI)}
	pv.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce, v1.ReadWriteOncePod}[:2-g.intn(2)]
	switch {
	case g.uses(Disks, 2):
		pv.Spec.PersistentVolumeSource = g.inTreeSource(pick(g, fmt.Sprint(g.serial), "0"))
	case g.oneIn(8):
		pv.Spec.NFS = &v1.NFSVolumeSource{Server: "nfs.example.com", Path: "/"}
	default:
		pv.Spec.CSI = &v1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: pv.Name}
		if g.oneIn(16) {
			pv.Spec.CSI.VolumeHandle = "one-for-several"
		}
	}
	if g.oneIn(2) {
		pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: several(g, func() v1.NodeSelectorTerm {
			return v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{pick(g, in(zoneKey, g.zone()), in(hostKey, g.nodeName()))}}
		})}}
	}
	pv.Labels = labels{tierKey: pick(g, "fast", "slow")}
	if g.oneIn(4) {
		zones := g.zone()
		if pv.Spec.GCEPersistentDisk == nil && g.oneIn(2) { // a regional GCE disk needs real zone names
			zones += "__" + g.zone()
		}
		pv.Labels[pick(g, zoneKey, zoneKey, v1.LabelFailureDomainBetaZone, v1.LabelTopologyRegion)] = zones
	}
	if g.uses(AttachLimits, 4) && pv.Spec.CSI != nil {
		push(&g.VolumeAttachments, &storagev1.VolumeAttachment{
			ObjectMeta: g.meta("", "attachment-"+pv.Name),
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: driver, NodeName: g.nodeName(), Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(pv.Name)},
			},
		})
	}
	push(&g.PersistentVolumes, pv)
	return pv
}

// inTreeSource is, for the id "0", a disk that pods may also mount directly.
func (g *generator) inTreeSource(id string) v1.PersistentVolumeSource {
	return pick(g,
		v1.PersistentVolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: pick(g, "", "aws://a/") + "vol-0" + id}},
		v1.PersistentVolumeSource{GCEPersistentDisk: &v1.GCEPersistentDiskVolumeSource{PDName: "pd" + id}},
		v1.PersistentVolumeSource{Cinder: &v1.CinderPersistentVolumeSource{VolumeID: id}},
		v1.PersistentVolumeSource{AzureDisk: &v1.AzureDiskVolumeSource{DiskName: id, DataDiskURI: "/disks/" + id, Kind: new(v1.AzureManagedDisk)}},
		v1.PersistentVolumeSource{PortworxVolume: &v1.PortworxVolumeSource{VolumeID: id}})
}

func (g *generator) addFreeVolume() *v1.PersistentVolume {
	pv := g.addVolume(pick(g, localClass, localClass, localClass, dynamicClass))
	pv.Status.Phase = v1.VolumeAvailable
	if g.oneIn(4) {
		switch g.intn(4) {
		case 0:
			pv.Status.Phase = v1.VolumeReleased
		case 1:
			pv.Spec.VolumeMode = new(v1.PersistentVolumeBlock)
		case 2:
			pv.DeletionTimestamp = new(stamp(60))
		default:
			pv.Spec.VolumeAttributesClassName = new("gold")
		}
	}
	return pv
}
