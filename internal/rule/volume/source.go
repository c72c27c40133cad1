package volume

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
)

// The in-tree plugins whose volumes kube-scheduler treats as a CSI driver's.
const (
	awsPlugin      = "kubernetes.io/aws-ebs"
	gcePlugin      = "kubernetes.io/gce-pd"
	azurePlugin    = "kubernetes.io/azure-disk"
	cinderPlugin   = "kubernetes.io/cinder"
	portworxPlugin = "kubernetes.io/portworx-volume"
)

// successor returns the CSI driver that replaces an in-tree plugin and, if its
// volumes' zones move to a node label of the driver's own, that label.
func successor(plugin string) (driver, zoneKey string) {
	switch plugin {
	case awsPlugin:
		return "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"
	case gcePlugin:
		return "pd.csi.storage.gke.io", "topology.gke.io/zone"
	case cinderPlugin:
		return "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
	case azurePlugin:
		return "disk.csi.azure.com", ""
	case portworxPlugin:
		return "pxd.portworx.com", ""
	}
	return "", ""
}

// volumeID is what a node attaches once, however many pods mount it.
type volumeID struct {
	driver, handle string
	future         bool // handle is a claim's name, for want of a volume
}

// source is a volume as its CSI driver knows it.
type source struct {
	volumeID
	plugin string // the in-tree plugin, if it is migrated
}

// counts reports whether the volume takes one of a driver's attachments.
func (s source) counts() bool { return s.driver != "" && s.handle != "" }

// untranslatable reports an in-tree volume that its CSI driver cannot serve.
func (s source) untranslatable() bool { return s.plugin != "" && s.handle == "" }

func (v volumeID) ref() ref { return ref{inline, v.driver, v.handle} }

func migrated(plugin, handle string) source {
	driver, _ := successor(plugin)
	return source{volumeID{driver: driver, handle: handle}, plugin}
}

func inlineSource(v *v1.Volume) source {
	if v.Cinder != nil {
		return migrated(cinderPlugin, v.Cinder.VolumeID)
	}
	return inTreeSource(v.AWSElasticBlockStore, v.GCEPersistentDisk, v.AzureDisk, v.PortworxVolume, nil)
}

func persistentSource(pv *v1.PersistentVolume) source {
	switch s := &pv.Spec; {
	case s.CSI != nil:
		return source{volumeID: volumeID{driver: s.CSI.Driver, handle: s.CSI.VolumeHandle}}
	case s.Cinder != nil:
		return migrated(cinderPlugin, s.Cinder.VolumeID)
	default:
		return inTreeSource(s.AWSElasticBlockStore, s.GCEPersistentDisk, s.AzureDisk, s.PortworxVolume, pv.Labels)
	}
}

func inTreeSource(aws *v1.AWSElasticBlockStoreVolumeSource, gce *v1.GCEPersistentDiskVolumeSource,
	azure *v1.AzureDiskVolumeSource, portworx *v1.PortworxVolumeSource, labels map[string]string,
) source {
	switch {
	case aws != nil:
		return migrated(awsPlugin, awsHandle(aws.VolumeID))
	case gce != nil:
		return migrated(gcePlugin, gceHandle(gce.PDName, cmp.Or(labels[v1.LabelFailureDomainBetaZone], labels[v1.LabelTopologyZone])))
	case azure != nil && azure.Kind != nil && strings.EqualFold(string(*azure.Kind), string(v1.AzureManagedDisk)):
		return migrated(azurePlugin, azure.DataDiskURI)
	case azure != nil: // the kind defaults to a blob, which has no CSI driver
		return migrated(azurePlugin, "")
	case portworx != nil:
		return migrated(portworxPlugin, portworx.VolumeID)
	}
	return source{}
}

// awsHandle reduces "aws://zone/vol-1" to "vol-1".
func awsHandle(id string) string {
	if !strings.HasPrefix(id, "aws://") {
		return id
	}
	if u, err := url.Parse(id); err == nil {
		if handle := strings.Trim(u.Path, "/"); strings.HasPrefix(handle, "vol-") && !strings.Contains(handle, "/") {
			return handle
		}
	}
	return ""
}

// gceHandle names a disk by its zone, or by the one region of its several zones.
func gceHandle(name, zones string) string {
	const unknown = "UNSPECIFIED"
	place := "zones/" + cmp.Or(zones, unknown)
	if list := strings.Split(zones, zoneSeparator); len(list) > 1 {
		for i, zone := range list {
			if strings.Count(zone, "-") != 2 {
				return ""
			}
			list[i] = zone[:strings.LastIndex(zone, "-")]
		}
		if len(slices.Compact(list)) > 1 {
			return ""
		}
		place = "regions/" + list[0]
	}
	return "projects/" + unknown + "/" + place + "/disks/" + name
}

// claimSource returns the claim's volume or, while it has none, a stand-in from
// its class's provisioner.
func (r *Rules) claimSource(c *v1.PersistentVolumeClaim) source {
	if pv := r.volume(c.Spec.VolumeName); pv != nil && c.Spec.VolumeName != "" {
		return persistentSource(pv)
	}
	class := r.class(claim.ClassName(c))
	if class == nil {
		return source{}
	}
	name := model.NewKey(c.Namespace, c.Name)
	v := source{volumeID: volumeID{class.Provisioner, name.Namespace + "/" + name.Name, true}}
	if driver, _ := successor(class.Provisioner); driver != "" {
		v.driver, v.plugin = driver, class.Provisioner
	}
	return v
}

// podVolumes lists what a bound pod has attached, once for each mount.
func (r *Rules) podVolumes(pod *v1.Pod) []volumeID {
	var all []volumeID
	for i := range pod.Spec.Volumes {
		v := inlineSource(&pod.Spec.Volumes[i])
		if name, ok := claim.Name(pod, &pod.Spec.Volumes[i]); ok {
			if c := r.claim(pod.Namespace, name); c != nil {
				v = r.claimSource(c)
			}
		}
		if v.counts() {
			all = append(all, v.volumeID)
		}
	}
	return all
}
