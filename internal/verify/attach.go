package verify

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// attachable is a volume as a CSI driver knows it.
type attachable struct {
	driver, handle string
	claim          *v1.PersistentVolumeClaim // in place of a handle, until there is a volume
	blob           bool                      // an Azure disk that is not managed
}

func (t *trial) checkAttachLimits(at site) *objection {
	s := t.cluster.storage
	csiNode := s.csiNodes[global(at.Name)]
	wanted := s.attachables(csiNode != nil, t.pod)
	if len(wanted) == 0 {
		return nil
	}
	for v := range wanted {
		if v.blob {
			return object(Volume, "the Azure disk %q is not managed, and so has no CSI form", v.handle)
		}
	}
	mounted := s.attachables(csiNode != nil, at.pods...)
	maps.DeleteFunc(mounted, func(v attachable, _ bool) bool { return v.blob })
	attached, detached := maps.Clone(mounted), s.attachables(csiNode != nil, at.victims...)
	for _, a := range s.attachments[at.Name] {
		if pv := s.volumes[global(valueOr(a.Spec.Source.PersistentVolumeName, ""))]; pv != nil && pv.Spec.CSI != nil {
			if v := (attachable{driver: a.Spec.Attacher, handle: pv.Spec.CSI.VolumeHandle}); !detached[v] {
				attached[v] = true
			}
		}
	}
	// Like kube-scheduler, count a wanted volume twice if it is attached but no pod mounts it.
	inUse, added := map[string]int64{}, map[string]int64{}
	for v := range attached {
		inUse[v.driver]++
	}
	var drivers []string
	for v := range wanted {
		drivers = append(drivers, v.driver)
		if !mounted[v] {
			added[v.driver]++
		}
	}
	for _, name := range slices.Sorted(slices.Values(drivers)) {
		installed := installedDriver(csiNode, name)
		if driver := s.drivers[global(name)]; installed == nil && driver != nil && valueOr(driver.Spec.PreventPodSchedulingIfMissing, false) {
			return object(Volume, "the CSI driver %q is not installed", name)
		}
		if installed == nil || installed.Allocatable == nil || installed.Allocatable.Count == nil || added[name] == 0 {
			continue
		}
		if limit := int64(*installed.Allocatable.Count); inUse[name]+added[name] > limit {
			return object(Volume, "the CSI driver %q attaches at most %d volumes", name, limit)
		}
	}
	return nil
}

func installedDriver(csiNode *storagev1.CSINode, name string) *storagev1.CSINodeDriver {
	for i := 0; csiNode != nil && i < len(csiNode.Spec.Drivers); i++ {
		if csiNode.Spec.Drivers[i].Name == name {
			return &csiNode.Spec.Drivers[i]
		}
	}
	return nil
}

// attachables lists the pods' volumes. In-tree ones count only if they are migrated,
// which they are on a node that has a CSINode.
func (s *storage) attachables(migrated bool, pods ...*pod) map[attachable]bool {
	all := map[attachable]bool{}
	add := func(v attachable) {
		if driver, inTree := pluginNamed(v.driver); inTree && migrated {
			v.driver = driver.csiName
		} else if inTree {
			return
		}
		if v.driver != "" {
			all[v] = true
		}
	}
	for _, p := range pods {
		for i := range p.Spec.Volumes {
			v := &p.Spec.Volumes[i]
			source := v1.PersistentVolumeSource{
				AWSElasticBlockStore: v.AWSElasticBlockStore, GCEPersistentDisk: v.GCEPersistentDisk,
				AzureDisk: v.AzureDisk, PortworxVolume: v.PortworxVolume,
			}
			if v.Cinder != nil {
				source.Cinder = &v1.CinderPersistentVolumeSource{VolumeID: v.Cinder.VolumeID}
			}
			add(identify(&source, nil))
		}
		for _, m := range p.mounts() {
			claim := s.claims[m.claim]
			if claim == nil {
				continue
			}
			if pv := s.volumes[global(claim.Spec.VolumeName)]; pv != nil {
				add(identify(&pv.Spec.PersistentVolumeSource, pv.Labels))
			} else if class := s.classOf(claim); class != nil {
				add(attachable{driver: class.Provisioner, claim: claim})
			}
		}
	}
	return all
}

// identify names an in-tree volume's plugin in place of a driver.
func identify(s *v1.PersistentVolumeSource, labels map[string]string) attachable {
	switch {
	case s.CSI != nil:
		return attachable{driver: s.CSI.Driver, handle: s.CSI.VolumeHandle}
	case s.AWSElasticBlockStore != nil:
		return attachable{driver: "kubernetes.io/aws-ebs", handle: path.Base(s.AWSElasticBlockStore.VolumeID)}
	case s.GCEPersistentDisk != nil:
		zone := cmp.Or(labels[v1.LabelFailureDomainBetaZone], labels[v1.LabelTopologyZone], "UNSPECIFIED")
		return attachable{driver: "kubernetes.io/gce-pd", handle: path.Join("projects/UNSPECIFIED/zones", zone, "disks", s.GCEPersistentDisk.PDName)}
	case s.AzureDisk != nil:
		return attachable{driver: "kubernetes.io/azure-disk", handle: s.AzureDisk.DataDiskURI, blob: !strings.EqualFold(string(valueOr(s.AzureDisk.Kind, "")), string(v1.AzureManagedDisk))}
	case s.Cinder != nil:
		return attachable{driver: "kubernetes.io/cinder", handle: s.Cinder.VolumeID}
	case s.PortworxVolume != nil:
		return attachable{driver: "kubernetes.io/portworx-volume", handle: s.PortworxVolume.VolumeID}
	}
	return attachable{}
}

// plugin is what an in-tree volume plugin becomes when migrated to CSI.
type plugin struct{ csiName, zoneKey string }

func pluginNamed(name string) (plugin, bool) {
	switch name {
	case "kubernetes.io/aws-ebs":
		return plugin{"ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"}, true
	case "kubernetes.io/gce-pd":
		return plugin{"pd.csi.storage.gke.io", "topology.gke.io/zone"}, true
	case "kubernetes.io/cinder":
		return plugin{"cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"}, true
	case "kubernetes.io/azure-disk":
		return plugin{csiName: "disk.csi.azure.com"}, true
	case "kubernetes.io/portworx-volume":
		return plugin{csiName: "pxd.portworx.com"}, true
	}
	return plugin{}, false
}

// migratedAffinity is the volume's node affinity as the node sees it. Where the
// node has migrated the volume's plugin, zones are read from the driver's own label.
func (s *storage) migratedAffinity(pv *v1.PersistentVolume, n *node) *v1.VolumeNodeAffinity {
	name := identify(&pv.Spec.PersistentVolumeSource, nil).driver
	to, _ := pluginNamed(name)
	csiNode := s.csiNodes[global(n.Name)]
	if to.zoneKey == "" || csiNode == nil || !slices.Contains(strings.Split(csiNode.Annotations[v1.MigratedPluginsAnnotationKey], ","), name) {
		return pv.Spec.NodeAffinity
	}
	terms := []v1.NodeSelectorTerm{{}}
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		terms = a.Required.DeepCopy().NodeSelectorTerms
	}
	rename := func(from, to string) (found bool) {
		for _, t := range terms {
			for i := range t.MatchExpressions {
				if t.MatchExpressions[i].Key == from {
					t.MatchExpressions[i].Key, found = to, true
				}
			}
		}
		return found
	}
	zones := cmp.Or(pv.Labels[v1.LabelTopologyZone], pv.Labels[v1.LabelFailureDomainBetaZone])
	switch {
	case rename(v1.LabelTopologyZone, to.zoneKey):
	case rename(v1.LabelFailureDomainBetaZone, to.zoneKey):
		rename(v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion)
	case zones == "":
		return pv.Spec.NodeAffinity
	default:
		if pv.Labels[v1.LabelTopologyZone] == "" {
			rename(v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion)
		}
		for i := range terms {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions,
				v1.NodeSelectorRequirement{Key: to.zoneKey, Operator: v1.NodeSelectorOpIn, Values: strings.Split(zones, "__")})
		}
	}
	return &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
}
