package model

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched/gang"
)

// KeepWorkloadRef gives a pod, or a workload's template, the gang that the fields which it was
// decoded from name in a workloadRef. Kubernetes 1.35 writes that field, and the types here lack it.
func KeepWorkloadRef(obj metav1.Object, fields map[string]any) error {
	var spec *v1.PodSpec
	path := []string{"spec", "template", "spec", "workloadRef"}
	switch o := obj.(type) {
	case *v1.Pod:
		spec, path = &o.Spec, path[2:]
	case *appsv1.Deployment:
		spec = &o.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		spec = &o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		spec = &o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		spec = &o.Spec.Template.Spec
	case *batchv1.Job:
		spec = &o.Spec.Template.Spec
	default:
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	if value == nil || spec.SchedulingGroup != nil {
		return nil
	}
	var ref gang.WorkloadRef
	object, _ := value.(map[string]any)
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object, &ref, true)
	if err != nil || ref.Name == "" || ref.PodGroup == "" {
		return fmt.Errorf("workloadRef: %v must have a name and a podGroup, and may have a podGroupReplicaKey", value)
	}
	spec.SchedulingGroup = ref.SchedulingGroup()
	return nil
}
