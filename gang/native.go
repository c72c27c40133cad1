package gang

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file reads Kubernetes' own PodGroups, and the Workloads of 1.35 that came before them.

type nativeSpec struct {
	Policy      nativePolicy `json:"schedulingPolicy"`
	Constraints struct {
		Topology []struct {
			Key string `json:"key"`
		} `json:"topology"`
	} `json:"schedulingConstraints"`
	DisruptionMode    json.RawMessage     `json:"disruptionMode"`
	Priority          *int32              `json:"priority"`
	PriorityClassName string              `json:"priorityClassName"`
	PreemptionPolicy  v1.PreemptionPolicy `json:"preemptionPolicy"`

	Parent string    `json:"parentCompositePodGroupName"`
	Claims []ignored `json:"resourceClaims"`

	// These say what the group was copied from, in 1.37 and in 1.36.
	Workload ignored `json:"workloadRef"`
	Template ignored `json:"podGroupTemplateRef"`
}

type nativePolicy struct {
	Basic *struct{} `json:"basic"`
	Gang  *struct {
		MinCount int32 `json:"minCount"`
	} `json:"gang"`
}

func readNative(u *unstructured.Unstructured, g *Group) error {
	var spec nativeSpec
	err := decode(u.Object["spec"], "spec", &spec)
	g.Priority, g.PriorityClassName, g.PreemptionPolicy = spec.Priority, spec.PriorityClassName, spec.PreemptionPolicy
	for _, topology := range spec.Constraints.Topology {
		g.Required = append(g.Required, topology.Key)
	}
	err = cmp.Or(err, g.setDisruption(spec.DisruptionMode), g.setPolicy("spec.schedulingPolicy", spec.Policy))
	switch {
	case err != nil:
		return err
	case spec.Parent != "":
		return unsupported("spec.parentCompositePodGroupName")
	case len(spec.Claims) > 0:
		return unsupported("spec.resourceClaims")
	}
	return nil
}

func (g *Group) setPolicy(field string, policy nativePolicy) error {
	g.Basic = policy.Basic != nil
	switch {
	case g.Basic == (policy.Gang != nil):
		return invalid("%s must have exactly one of basic and gang", field)
	case g.Basic:
		return nil
	}
	return g.setMinimum(field+".gang.minCount", policy.Gang.MinCount, 1)
}

// setDisruption reads the strings of 1.36 and the unions of 1.37. Like the API server, it
// takes no mode to mean single.
func (g *Group) setDisruption(mode json.RawMessage) error {
	switch string(mode) {
	case "", "null", `"Pod"`, `{"single":{}}`:
		g.Disruption = DisruptSingle
	case `"PodGroup"`, `{"all":{}}`:
		g.Disruption = DisruptAll
	default:
		return unsupported("spec.disruptionMode " + string(mode))
	}
	return nil
}

// WorkloadRef is the spec.workloadRef by which a pod of Kubernetes 1.35 joins a gang. The
// Pod type of later versions has no such field.
type WorkloadRef struct {
	Name       string `json:"name"`
	PodGroup   string `json:"podGroup"`
	ReplicaKey string `json:"podGroupReplicaKey,omitempty"`
}

// workloadSeparator joins the parts of a [WorkloadRef]. No object's name can have it.
const workloadSeparator = "/"

// SchedulingGroup returns what stands for the reference in a pod's spec.schedulingGroup.
// It is for this package to read, and an API server would refuse it.
func (r WorkloadRef) SchedulingGroup() *v1.PodSchedulingGroup {
	name := r.Name + workloadSeparator + r.PodGroup
	if r.ReplicaKey != "" {
		name += workloadSeparator + r.ReplicaKey
	}
	return &v1.PodSchedulingGroup{PodGroupName: &name}
}

// workloadGroup returns the group that all the replicas of a Workload's pod group share.
func workloadGroup(key Key, lookup Lookup) *Group {
	name, rest, _ := strings.Cut(key.Name, workloadSeparator)
	podGroup, _, _ := strings.Cut(rest, workloadSeparator)
	workload := lookup.Group(Key{Source: Workload, Namespace: key.Namespace, Name: name})
	if workload == nil || workload.Err != nil {
		return workload
	}
	return workload.PodGroups[podGroup]
}

type workloadSpec struct {
	PodGroups []struct {
		Name   string       `json:"name"`
		Policy nativePolicy `json:"policy"`
	} `json:"podGroups"`

	Controller ignored `json:"controllerRef"`
	// From 1.36 on, pods join the PodGroups that a controller makes from these.
	Templates          ignored `json:"podGroupTemplates"`
	CompositeTemplates ignored `json:"compositePodGroupTemplates"`
}

func readWorkload(u *unstructured.Unstructured, g *Group) error {
	var spec workloadSpec
	if err := decode(u.Object["spec"], "spec", &spec); err != nil {
		return err
	}
	g.PodGroups = map[string]*Group{}
	for i, listed := range spec.PodGroups {
		if g.PodGroups[listed.Name] != nil {
			return invalid("spec.podGroups[%d]: name %q is used twice", i, listed.Name)
		}
		group := &Group{Source: Workload}
		group.Err = group.setPolicy(fmt.Sprintf("spec.podGroups[%d].policy", i), listed.Policy)
		g.PodGroups[listed.Name] = group
	}
	return nil
}
