package synth

import (
	"maps"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (c *cluster) podObject(p *pod, created int) *v1.Pod {
	o := &v1.Pod{Spec: p.admittedSpec("kube-api-access-" + c.suffix(5)), Status: p.status(created)}
	o.ObjectMeta = c.meta(p.namespace, p.name, created, p.allLabels())
	o.GenerateName = p.namePrefix()
	o.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: p.kind, Name: p.owner, UID: types.UID(p.uid),
		Controller: new(true), BlockOwnerDeletion: new(true),
	}}
	if p.node != nil {
		o.Spec.NodeName = p.node.name
	}
	switch p.kind {
	case "Job":
		o.OwnerReferences[0].APIVersion = "batch/v1"
		o.Spec.RestartPolicy = v1.RestartPolicyNever
		if p.indexed {
			o.Spec.Hostname = p.owner + "-" + strconv.Itoa(p.ordinal)
			o.Annotations = labels{batchv1.JobCompletionIndexAnnotation: strconv.Itoa(p.ordinal)}
		}
	case "StatefulSet":
		o.Spec.Hostname, o.Spec.Subdomain = p.name, p.app
		push(&o.Spec.Volumes, v1.Volume{Name: "data", VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + p.name},
		}})
		push(&o.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: "data", MountPath: "/data"})
	case "DaemonSet":
		o.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
			NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{in("metadata.name", p.node.name)}}},
		}}}
	}
	if c.first != nil {
		c.share(p, o)
	}
	return o
}

// replicaKind is equal for pods that differ only in their names, nodes and volumes.
type replicaKind struct {
	*workload
	bound bool
}

// share makes a pod point to what the first of its kind has.
func (c *cluster) share(p *pod, o *v1.Pod) {
	kind := replicaKind{p.workload, p.node != nil}
	first := c.first[kind]
	if first == nil {
		c.first[kind] = o
		return
	}
	own := o.Spec
	o.Spec, o.Status, o.OwnerReferences = first.Spec, first.Status, first.OwnerReferences
	o.Spec.NodeName, o.Spec.Hostname = own.NodeName, own.Hostname
	if p.kind == "StatefulSet" {
		o.Spec.Volumes = own.Volumes
	}
	if maps.Equal(o.Labels, first.Labels) {
		o.Labels = first.Labels
	}
}

// admittedSpec is the template with what the API server adds: defaults, two
// tolerations, and a token volume whose name differs for every pod.
func (p *pod) admittedSpec(token string) (spec v1.PodSpec) {
	p.spec.DeepCopyInto(&spec)
	spec.DNSPolicy, spec.RestartPolicy = v1.DNSClusterFirst, v1.RestartPolicyAlways
	spec.SchedulerName, spec.ServiceAccountName = v1.DefaultSchedulerName, "default"
	spec.TerminationGracePeriodSeconds, spec.EnableServiceLinks = new(int64(30)), new(true)
	spec.SecurityContext = &v1.PodSecurityContext{}
	spec.PriorityClassName, spec.Priority = p.class.name, new(p.class.value)
	spec.PreemptionPolicy = new(v1.PreemptLowerPriority)
	if p.kind != "DaemonSet" {
		for _, key := range []string{v1.TaintNodeNotReady, v1.TaintNodeUnreachable} {
			push(&spec.Tolerations, v1.Toleration{
				Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
			})
		}
	}
	push(&spec.Volumes, v1.Volume{Name: token, VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{
		DefaultMode: new(int32(420)),
		Sources: []v1.VolumeProjection{{
			ServiceAccountToken: &v1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"},
		}},
	}}})
	p.addContainers(&spec, token)
	return spec
}

func (p *pod) addContainers(spec *v1.PodSpec, token string) {
	add := func(list *[]v1.Container, name string, r res) *v1.Container {
		resources := v1.ResourceRequirements{Requests: r.list()}
		if p.limited {
			resources.Limits = r.list()
		} else if r.gpu > 0 {
			resources.Limits = res{gpu: r.gpu}.list()
		}
		push(list, v1.Container{
			Name: name, Image: "example/" + name + ":1.0", ImagePullPolicy: v1.PullIfNotPresent, Resources: resources,
			TerminationMessagePath: v1.TerminationMessagePathDefault, TerminationMessagePolicy: v1.TerminationMessageReadFile,
			VolumeMounts: []v1.VolumeMount{{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
		})
		return &(*list)[len(*list)-1]
	}
	main := add(&spec.Containers, "app", p.main)
	if port := int32(p.hostPort); port != 0 {
		push(&main.Ports, v1.ContainerPort{ContainerPort: port, HostPort: port, Protocol: v1.ProtocolTCP})
	} else if p.kind == "ReplicaSet" {
		push(&main.Ports, v1.ContainerPort{ContainerPort: 8080, Protocol: v1.ProtocolTCP})
	}
	if p.logs != (res{}) {
		add(&spec.Containers, "logs", p.logs)
	}
	if p.sidecar != (res{}) {
		add(&spec.InitContainers, "proxy", p.sidecar).RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	}
	if p.setup != (res{}) {
		add(&spec.InitContainers, "setup", p.setup)
	}
}

func (p *pod) status(created int) v1.PodStatus {
	status := v1.PodStatus{Phase: v1.PodPending, QOSClass: v1.PodQOSBurstable}
	if p.limited {
		status.QOSClass = v1.PodQOSGuaranteed
	}
	if p.node != nil {
		status.Phase, status.StartTime = v1.PodRunning, new(stamp(created))
		status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: stamp(created)}}
	}
	return status
}

func (p *pod) allLabels() labels {
	l := maps.Clone(p.labels)
	l[appKey] = p.app
	switch p.kind {
	case "ReplicaSet":
		l["pod-template-hash"] = p.hash
	case "DaemonSet":
		l["controller-revision-hash"], l["pod-template-generation"] = p.hash, "1"
	case "StatefulSet":
		l["controller-revision-hash"] = p.owner + "-" + p.hash
		l["statefulset.kubernetes.io/pod-name"] = p.name
		l["apps.kubernetes.io/pod-index"] = strconv.Itoa(p.ordinal)
	case "Job":
		l[batchv1.JobNameLabel], l[batchv1.ControllerUidLabel] = p.owner, p.uid
		if p.indexed {
			l[batchv1.JobCompletionIndexAnnotation] = strconv.Itoa(p.ordinal)
		}
	}
	return l
}
