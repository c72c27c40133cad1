package admission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Validate returns the reason why the API server would refuse a workload or a claim, as
// far as the fields that plans read can show. Live is the object that it would replace, or
// nil. Both must have their defaults.
func Validate(object, live metav1.Object) error {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return cmp.Or(checkReplicated(o.Spec.Selector, &o.Spec.Template), checkDeploymentStrategy(&o.Spec.Strategy),
			checkUpdate(o, live, func(d, old *appsv1.Deployment) error { return fixed("selector", d.Spec.Selector, old.Spec.Selector) }))
	case *appsv1.ReplicaSet:
		return cmp.Or(checkReplicated(o.Spec.Selector, &o.Spec.Template),
			checkUpdate(o, live, func(s, old *appsv1.ReplicaSet) error { return fixed("selector", s.Spec.Selector, old.Spec.Selector) }))
	case *appsv1.StatefulSet:
		return cmp.Or(checkReplicated(o.Spec.Selector, &o.Spec.Template), checkStatefulSetStrategy(&o.Spec), checkUpdate(o, live, checkStatefulSetUpdate))
	case *appsv1.DaemonSet:
		return cmp.Or(checkReplicated(o.Spec.Selector, &o.Spec.Template), checkDaemonSetStrategy(&o.Spec.UpdateStrategy),
			checkUpdate(o, live, func(s, old *appsv1.DaemonSet) error { return fixed("selector", s.Spec.Selector, old.Spec.Selector) }))
	case *v1.ReplicationController:
		return checkReplicated(&metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Template)
	case *batchv1.Job:
		return cmp.Or(checkTemplate(&o.Spec.Template), checkUpdate(o, live, checkJobUpdate))
	case *v1.PersistentVolumeClaim:
		return checkUpdate(o, live, checkClaimUpdate)
	}
	return nil
}

func checkUpdate[T metav1.Object](object T, live metav1.Object, check func(object, old T) error) error {
	if old, ok := live.(T); ok {
		return check(object, old)
	}
	return nil
}

func fixed[T any](field string, value, old T) error {
	if !equality.Semantic.DeepEqual(value, old) {
		return fmt.Errorf("spec.%s: cannot be changed; the object would have to be deleted first", field)
	}
	return nil
}

// checkReplicated checks what the workloads that keep their pods running have in common.
func checkReplicated(s *metav1.LabelSelector, t *v1.PodTemplateSpec) error {
	switch selector, err := metav1.LabelSelectorAsSelector(s); {
	case err != nil:
		return fmt.Errorf("spec.selector: %w", err)
	case s == nil || selector.Empty():
		return errors.New("spec.selector: missing or empty")
	case !selector.Matches(labels.Set(t.Labels)):
		return errors.New("spec.selector: does not match spec.template.metadata.labels")
	case t.Spec.RestartPolicy != v1.RestartPolicyAlways:
		return fmt.Errorf("spec.template.spec.restartPolicy: %q is only for Jobs", t.Spec.RestartPolicy)
	case t.Spec.ActiveDeadlineSeconds != nil:
		return errors.New("spec.template.spec.activeDeadlineSeconds: is only for Jobs")
	}
	return checkTemplate(t)
}

func checkDeploymentStrategy(s *appsv1.DeploymentStrategy) error {
	switch {
	case s.Type == appsv1.RollingUpdateDeploymentStrategyType:
	case s.Type != appsv1.RecreateDeploymentStrategyType:
		return fmt.Errorf("spec.strategy.type: %q is not RollingUpdate or Recreate", s.Type)
	case s.RollingUpdate != nil:
		return errors.New("spec.strategy.rollingUpdate: may not be given with type Recreate")
	default:
		return nil
	}
	surge, err1 := allowance("maxSurge", s.RollingUpdate.MaxSurge, false)
	unavailable, err2 := allowance("maxUnavailable", s.RollingUpdate.MaxUnavailable, true)
	err := cmp.Or(err1, err2)
	if err == nil && surge == 0 && unavailable == 0 {
		err = errors.New("maxUnavailable: may not be 0 when maxSurge is 0")
	}
	return under("spec.strategy.rollingUpdate.", err)
}

func checkDaemonSetStrategy(s *appsv1.DaemonSetUpdateStrategy) error {
	if s.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return nil
	}
	if s.Type != appsv1.RollingUpdateDaemonSetStrategyType {
		return fmt.Errorf("spec.updateStrategy.type: %q is not RollingUpdate or OnDelete", s.Type)
	}
	surge, err1 := allowance("maxSurge", s.RollingUpdate.MaxSurge, true)
	unavailable, err2 := allowance("maxUnavailable", s.RollingUpdate.MaxUnavailable, true)
	err := cmp.Or(err1, err2)
	if err == nil && (surge == 0) == (unavailable == 0) {
		err = errors.New("maxUnavailable: exactly one of it and maxSurge must be 0")
	}
	return under("spec.updateStrategy.rollingUpdate.", err)
}

func checkStatefulSetStrategy(spec *appsv1.StatefulSetSpec) error {
	s, policy := &spec.UpdateStrategy, spec.PodManagementPolicy
	switch {
	case policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement:
		return fmt.Errorf("spec.podManagementPolicy: %q is not OrderedReady or Parallel", policy)
	case s.Type != appsv1.RollingUpdateStatefulSetStrategyType && s.Type != appsv1.OnDeleteStatefulSetStrategyType:
		return fmt.Errorf("spec.updateStrategy.type: %q is not RollingUpdate or OnDelete", s.Type)
	case s.RollingUpdate == nil:
		return nil
	case s.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return errors.New("spec.updateStrategy.rollingUpdate: may not be given with type OnDelete")
	case *s.RollingUpdate.Partition < 0:
		return fmt.Errorf("spec.updateStrategy.rollingUpdate.partition: %d is negative", *s.RollingUpdate.Partition)
	case s.RollingUpdate.MaxUnavailable == nil:
		return nil
	}
	unavailable, err := allowance("maxUnavailable", s.RollingUpdate.MaxUnavailable, true)
	if err == nil && unavailable == 0 {
		err = errors.New("maxUnavailable: may not be 0")
	}
	return under("spec.updateStrategy.rollingUpdate.", err)
}

// allowance returns the number in a count or a percentage. A capped one is at most 100%.
func allowance(field string, value *intstr.IntOrString, capped bool) (int, error) {
	digits, percent := strings.CutSuffix(value.String(), "%")
	n, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case err != nil || value.Type == intstr.String && !percent:
		return 0, fmt.Errorf("%s: %q is not a count such as 2, without quotes, or a percentage such as 25%%", field, value.String())
	case percent && capped && n > 100:
		return 0, fmt.Errorf("%s: %s is above 100%%", field, value.String())
	}
	return int(n), nil
}

func checkStatefulSetUpdate(set, old *appsv1.StatefulSet) error {
	// The API server itself writes the type and status of a claim template.
	written := func(claims []v1.PersistentVolumeClaim) []v1.PersistentVolumeClaim {
		claims = slices.Clone(claims)
		for i := range claims {
			claims[i].TypeMeta, claims[i].Status = metav1.TypeMeta{}, v1.PersistentVolumeClaimStatus{}
		}
		return claims
	}
	return cmp.Or(fixed("selector", set.Spec.Selector, old.Spec.Selector), fixed("serviceName", set.Spec.ServiceName, old.Spec.ServiceName),
		fixed("podManagementPolicy", set.Spec.PodManagementPolicy, old.Spec.PodManagementPolicy),
		fixed("volumeClaimTemplates", written(set.Spec.VolumeClaimTemplates), written(old.Spec.VolumeClaimTemplates)))
}

// checkJobUpdate lets a suspended Job change where its pods go and what they ask for.
func checkJobUpdate(job, old *batchv1.Job) error {
	spec := job.Spec.Template.Spec.DeepCopy()
	if was := &old.Spec.Template.Spec; *old.Spec.Suspend {
		spec.Affinity, spec.NodeSelector, spec.Tolerations, spec.SchedulingGates = was.Affinity, was.NodeSelector, was.Tolerations, was.SchedulingGates
		for c := range containers(spec) {
			c.Resources = cmp.Or(named(was, c.Name), c).Resources
		}
	}
	err := cmp.Or(fixed("template", spec, &old.Spec.Template.Spec), fixed("completionMode", job.Spec.CompletionMode, old.Spec.CompletionMode))
	if err == nil && *job.Spec.CompletionMode != batchv1.IndexedCompletion {
		return fixed("completions", job.Spec.Completions, old.Spec.Completions)
	}
	return err
}

func checkClaimUpdate(claim, old *v1.PersistentVolumeClaim) error {
	size, was := claim.Spec.Resources.Requests.Storage(), old.Spec.Resources.Requests.Storage()
	modes := fixed("accessModes", claim.Spec.AccessModes, old.Spec.AccessModes)
	switch {
	case size.Cmp(*was) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0:
		return fmt.Errorf("spec.resources.requests.storage: cannot shrink from %v to %v", was, size)
	case old.Spec.StorageClassName != nil:
		return cmp.Or(modes, fixed("storageClassName", claim.Spec.StorageClassName, old.Spec.StorageClassName))
	}
	return modes
}
