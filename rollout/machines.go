package rollout

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
)

type machineObject[Spec, Status any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
	Status   Status            `json:"status,omitzero"`
}

type machineTemplate struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     json.RawMessage   `json:"spec,omitempty"`
}

type machineSetSpec struct {
	Replicas        *int32                `json:"replicas"`
	MinReadySeconds int32                 `json:"minReadySeconds,omitempty"`
	Selector        *metav1.LabelSelector `json:"selector"`
	Template        machineTemplate       `json:"template"`
}

type machineDeploymentSpec struct {
	machineSetSpec
	Paused       bool   `json:"paused"`
	HistoryLimit *int32 `json:"revisionHistoryLimit"`
	Strategy     struct {
		Type          Strategy `json:"type"`
		RollingUpdate struct {
			MaxSurge       *intstr.IntOrString `json:"maxSurge"`
			MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
		} `json:"rollingUpdate"`
	} `json:"strategy"`
}

// FromMachineDeployment reads a cluster.k8s.io/v1alpha1 MachineDeployment, as a
// dynamic client returns it.
func FromMachineDeployment(u *unstructured.Unstructured) (*Deployment, error) {
	m, err := decodeMachine[machineDeploymentSpec, Status](u, Machines.dialect().deployment)
	if err != nil {
		return nil, err
	}
	return &Deployment{
		ObjectMeta:      m.Metadata,
		Kind:            Machines,
		Replicas:        m.Spec.Replicas,
		Strategy:        m.Spec.Strategy.Type,
		MaxSurge:        m.Spec.Strategy.RollingUpdate.MaxSurge,
		MaxUnavailable:  m.Spec.Strategy.RollingUpdate.MaxUnavailable,
		Paused:          m.Spec.Paused,
		MinReadySeconds: m.Spec.MinReadySeconds,
		HistoryLimit:    m.Spec.HistoryLimit,
		Selector:        m.Spec.Selector,
		Template:        Template{ObjectMeta: m.Spec.Template.Metadata, Machine: m.Spec.Template.Spec},
		Status:          m.Status,
	}, nil
}

// FromMachineSet reads a cluster.k8s.io/v1alpha1 MachineSet.
func FromMachineSet(u *unstructured.Unstructured) (*Set, error) {
	m, err := decodeMachine[machineSetSpec, SetStatus](u, Machines.dialect().set)
	if err != nil {
		return nil, err
	}
	return &Set{
		ObjectMeta:      m.Metadata,
		Size:            valueOr(m.Spec.Replicas, 1),
		MinReadySeconds: m.Spec.MinReadySeconds,
		Selector:        m.Spec.Selector,
		Template:        Template{ObjectMeta: m.Spec.Template.Metadata, Machine: m.Spec.Template.Spec},
		Status:          m.Status,
	}, nil
}

func decodeMachine[Spec, Status any](u *unstructured.Unstructured, kind string) (*machineObject[Spec, Status], error) {
	if version := Machines.dialect().apiVersion; u == nil || u.GetAPIVersion() != version || u.GetKind() != kind {
		return nil, fmt.Errorf("the object is not a %s of %s: %w", kind, version, ErrInvalid)
	}
	var m machineObject[Spec, Status]
	data, err := json.Marshal(u.Object)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &m)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s/%s: %w: %w", kind, u.GetNamespace(), u.GetName(), err, ErrInvalid)
	}
	return &m, nil
}

// MachineSet returns the set, without its status, as an object to create.
func (s *Set) MachineSet() (*unstructured.Unstructured, error) {
	names := Machines.dialect()
	data, err := json.Marshal(machineObject[machineSetSpec, SetStatus]{
		TypeMeta: metav1.TypeMeta{APIVersion: names.apiVersion, Kind: names.set},
		Metadata: s.ObjectMeta,
		Spec:     machineSetSpec{&s.Size, s.MinReadySeconds, s.Selector, machineTemplate{s.Template.ObjectMeta, s.Template.Machine}},
	})
	u := &unstructured.Unstructured{}
	if err == nil {
		err = u.UnmarshalJSON(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w: %w", names.set, s.Name, err, ErrInvalid)
	}
	return u, nil
}
