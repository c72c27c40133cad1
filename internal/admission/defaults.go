package admission

import (
	"cmp"
	"iter"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Default fills in what the API server would, as far as it bears on a plan or on
// whether two specs are equal.
func Default(object metav1.Object) {
	switch o := object.(type) {
	case *v1.Pod:
		defaultPodSpec(&o.Spec)
		defaultPodOnly(&o.Spec)
		o.Status.Phase = cmp.Or(o.Status.Phase, v1.PodPending)
	case *v1.Node:
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = maps.Clone(o.Status.Capacity)
		}
	case *v1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, v1.LabelMetadataName, o.Name)
	case *v1.PersistentVolume:
		fill(&o.Spec.VolumeMode, v1.PersistentVolumeFilesystem)
		o.Status.Phase = cmp.Or(o.Status.Phase, v1.VolumeAvailable)
	case *v1.PersistentVolumeClaim:
		fill(&o.Spec.VolumeMode, v1.PersistentVolumeFilesystem)
		o.Status.Phase = cmp.Or(o.Status.Phase, v1.ClaimPending)
		if o.Status.Phase == v1.ClaimBound && o.Spec.VolumeName != "" {
			metav1.SetMetaDataAnnotation(&o.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
		}
	case *storagev1.StorageClass:
		fill(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *storagev1.CSIDriver:
		fill(&o.Spec.AttachRequired, true)
		fill(&o.Spec.StorageCapacity, false)
	case *appsv1.Deployment:
		defaultDeployment(&o.Spec)
	case *appsv1.ReplicaSet:
		fill(&o.Spec.Replicas, 1)
		defaultPodSpec(&o.Spec.Template.Spec)
	case *v1.ReplicationController:
		fill(&o.Spec.Replicas, 1)
		fill(&o.Spec.Template, v1.PodTemplateSpec{})
		if len(o.Spec.Selector) == 0 {
			o.Spec.Selector = o.Spec.Template.Labels
		}
		defaultPodSpec(&o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&o.Spec)
	case *batchv1.Job:
		defaultJob(&o.Spec)
	case *autoscalingv2.HorizontalPodAutoscaler:
		fill(&o.Spec.MinReplicas, 1)
	}
}

func fill[T any](field **T, value T) {
	if *field == nil {
		*field = new(value)
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	fill(&spec.Replicas, 1)
	fill(&spec.RevisionHistoryLimit, 10)
	fill(&spec.ProgressDeadlineSeconds, 600)
	spec.Strategy.Type = cmp.Or(spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fill(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fill(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		fill(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	fill(&spec.Replicas, 1)
	fill(&spec.RevisionHistoryLimit, 10)
	spec.PodManagementPolicy = cmp.Or(spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		fill(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		fill(&strategy.RollingUpdate.Partition, 0)
	}
	for i := range spec.VolumeClaimTemplates {
		Default(&spec.VolumeClaimTemplates[i])
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	fill(&spec.RevisionHistoryLimit, 10)
	strategy := &spec.UpdateStrategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		fill(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		fill(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		fill(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		fill(&spec.Completions, 1)
	}
	fill(&spec.Parallelism, 1)
	fill(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	fill(&spec.Suspend, false)
	if spec.PodFailurePolicy != nil {
		fill(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	fill(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	defaultPodSpec(&spec.Template.Spec)
}

// containers yields the init containers and then the ordinary ones.
func containers(spec *v1.PodSpec) iter.Seq[*v1.Container] {
	return func(yield func(*v1.Container) bool) {
		for _, list := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// defaultPodOnly sets the defaults that pods get and templates do not.
func defaultPodOnly(spec *v1.PodSpec) {
	for c := range containers(spec) {
		addMissing(&c.Resources.Requests, c.Resources.Limits)
		for i := range c.Ports {
			if p := &c.Ports[i]; spec.HostNetwork && p.HostPort == 0 {
				p.HostPort = p.ContainerPort
			}
		}
	}
}

// addMissing copies the resources that a list lacks.
func addMissing(list *v1.ResourceList, from v1.ResourceList) {
	for name, amount := range from {
		if _, ok := (*list)[name]; !ok {
			if *list == nil {
				*list = v1.ResourceList{}
			}
			(*list)[name] = amount.DeepCopy()
		}
	}
}

func defaultPodSpec(spec *v1.PodSpec) {
	spec.SchedulerName = cmp.Or(spec.SchedulerName, v1.DefaultSchedulerName)
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, v1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, v1.DNSClusterFirst)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	fill(&spec.SecurityContext, v1.PodSecurityContext{})
	fill(&spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds)
	for c := range containers(spec) {
		defaultContainer(c)
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
}

func defaultContainer(c *v1.Container) {
	for _, list := range []v1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		for name, amount := range list {
			if exact := amount.RoundUp(resource.Milli); !exact {
				list[name] = amount
			}
		}
	}
	c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, pullPolicy(c.Image))
	c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, v1.TerminationMessagePathDefault)
	c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, v1.TerminationMessageReadFile)
	for i := range c.Ports {
		c.Ports[i].Protocol = cmp.Or(c.Ports[i].Protocol, v1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	for _, p := range []*v1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if p == nil {
			continue
		}
		p.TimeoutSeconds, p.PeriodSeconds = cmp.Or(p.TimeoutSeconds, 1), cmp.Or(p.PeriodSeconds, 10)
		p.SuccessThreshold, p.FailureThreshold = cmp.Or(p.SuccessThreshold, 1), cmp.Or(p.FailureThreshold, 3)
		defaultHTTPGet(p.HTTPGet)
		if p.GRPC != nil {
			fill(&p.GRPC.Service, "")
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range []*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				defaultHTTPGet(hook.HTTPGet)
			}
		}
	}
}

func pullPolicy(image string) v1.PullPolicy {
	name, _, pinned := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || tag == "" && !pinned && image != "" {
		return v1.PullAlways
	}
	return v1.PullIfNotPresent
}

func defaultHTTPGet(get *v1.HTTPGetAction) {
	if get != nil {
		get.Path, get.Scheme = cmp.Or(get.Path, "/"), cmp.Or(get.Scheme, v1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *v1.ObjectFieldSelector) {
	if ref != nil {
		ref.APIVersion = cmp.Or(ref.APIVersion, "v1")
	}
}

func defaultVolume(v *v1.VolumeSource) {
	const fileMode = 0o644
	var files []v1.DownwardAPIVolumeFile
	switch {
	case *v == v1.VolumeSource{}:
		v.EmptyDir = &v1.EmptyDirVolumeSource{}
	case v.HostPath != nil:
		fill(&v.HostPath.Type, v1.HostPathUnset)
	case v.Secret != nil:
		fill(&v.Secret.DefaultMode, fileMode)
	case v.ConfigMap != nil:
		fill(&v.ConfigMap.DefaultMode, fileMode)
	case v.Image != nil:
		v.Image.PullPolicy = cmp.Or(v.Image.PullPolicy, pullPolicy(v.Image.Reference))
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		fill(&v.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, v1.PersistentVolumeFilesystem)
	case v.DownwardAPI != nil:
		fill(&v.DownwardAPI.DefaultMode, fileMode)
		files = v.DownwardAPI.Items
	case v.Projected != nil:
		fill(&v.Projected.DefaultMode, fileMode)
		for _, source := range v.Projected.Sources {
			if source.ServiceAccountToken != nil {
				fill(&source.ServiceAccountToken.ExpirationSeconds, 3600)
			}
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}
