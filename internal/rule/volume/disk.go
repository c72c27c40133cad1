package volume

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// disk is an inline volume that two pods on a node can share only to read.
type disk struct {
	kind, name, pool string
	monitors         []string // of an RBD image: the same cluster has one in common
	readOnly         bool
}

func disksOf(pod *v1.Pod) []disk {
	var disks []disk
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.GCEPersistentDisk != nil:
			disks = append(disks, disk{kind: "gce", name: v.GCEPersistentDisk.PDName, readOnly: v.GCEPersistentDisk.ReadOnly})
		case v.AWSElasticBlockStore != nil: // never shared
			disks = append(disks, disk{kind: "aws", name: v.AWSElasticBlockStore.VolumeID})
		case v.ISCSI != nil:
			disks = append(disks, disk{kind: "iscsi", name: v.ISCSI.IQN, readOnly: v.ISCSI.ReadOnly})
		case v.RBD != nil:
			disks = append(disks, disk{"rbd", v.RBD.RBDImage, cmp.Or(v.RBD.RBDPool, "rbd"), v.RBD.CephMonitors, v.RBD.ReadOnly})
		}
	}
	return disks
}

func (d *disk) conflicts(e *disk) bool {
	if d.name != e.name || d.kind != e.kind || d.pool != e.pool || d.readOnly && e.readOnly {
		return false
	}
	return d.kind != "rbd" || slices.ContainsFunc(d.monitors, func(m string) bool { return slices.Contains(e.monitors, m) })
}

func anyConflict(a, b []disk) bool {
	for i := range a {
		for j := range b {
			if a[i].conflicts(&b[j]) {
				return true
			}
		}
	}
	return false
}
