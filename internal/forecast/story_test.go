package forecast_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// story is a cluster and a release for it.
type story struct {
	cluster model.Snapshot
	release []metav1.Object
}

// nodes starts a story with nodes n0, n1 and so on, that have so many CPUs.
func nodes(cpus ...int) *story {
	s := &story{}
	for i, n := range cpus {
		s.has(fmt.Sprintf(`v1 Node n%d, status: {allocatable: {cpu: %d, memory: 64Gi, pods: 110}}`, i, n))
		s.cluster.Nodes[i].Labels = map[string]string{v1.LabelHostname: fmt.Sprint("n", i), v1.LabelTopologyZone: fmt.Sprint("z", i%2)}
	}
	return s
}

// object reads "apiVersion Kind name, field: value, ...".
func object(text string) metav1.Object {
	head, fields, _ := strings.Cut(text, ",")
	words, u := strings.Fields(head), &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", words[0], words[1], fields), u); err != nil {
		panic(fmt.Errorf("%s: %w", text, err))
	}
	u.SetName(words[2])
	read, err := model.Read(u)
	if err != nil {
		panic(err)
	} else if read == nil {
		return u
	}
	admission.Default(read)
	return read
}

// app writes a workload from "Kind name image cpus", and more fields for its spec, its
// pod and its container.
func app(head string, fields ...string) string {
	words, fields := strings.Fields(head), append(fields, "", "", "")
	return fmt.Sprintf(`apps/v1 %s %s, spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
	  spec: {containers: [{name: c, image: %s, resources: {requests: {cpu: %s}}, %[7]s}], %[6]s}}, %[5]s}`,
		words[0], words[1], words[2], words[3], fields[0], fields[1], fields[2])
}

func (s *story) has(texts ...string) *story {
	for _, text := range texts {
		s.cluster.Add(object(text))
	}
	return s
}

func (s *story) applies(texts ...string) *story {
	for _, text := range texts {
		s.release = append(s.release, object(text))
	}
	return s
}

func (s *story) edit(f func(*model.Snapshot)) *story { f(&s.cluster); return s }

// runs adds a workload, with a ready pod on each of these nodes.
func (s *story) runs(text string, on ...int) *story {
	o := object(text)
	s.cluster.Add(o)
	owner := metav1.OwnerReference{Kind: strings.Fields(text)[1], Name: o.GetName(), Controller: new(true)}
	var template v1.PodTemplateSpec
	switch o := o.(type) {
	case *appsv1.StatefulSet:
		template = o.Spec.Template
	case *appsv1.DaemonSet:
		template = o.Spec.Template
	case *appsv1.Deployment:
		template = *o.Spec.Template.DeepCopy()
		template.Labels["pod-template-hash"] = "old"
		set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(len(on))), Template: template}}
		set.Name, set.OwnerReferences = o.Name+"-old", []metav1.OwnerReference{owner}
		s.cluster.Add(set)
		owner.Kind, owner.Name = "ReplicaSet", set.Name
	}
	for i, node := range on {
		pod := &v1.Pod{Spec: *template.Spec.DeepCopy()}
		pod.Namespace, pod.Name, pod.Labels, pod.OwnerReferences = "default", fmt.Sprint(owner.Name, "-", i), maps.Clone(template.Labels), []metav1.OwnerReference{owner}
		pod.Spec.NodeName = fmt.Sprint("n", node)
		if set, ok := o.(*appsv1.StatefulSet); ok {
			workload.Identify(pod, set, int32(i))
		}
		s.cluster.Add(pod)
	}
	return s
}

// status gives the pod that was added last a status.
func (s *story) status(text string) *story {
	s.cluster.Pods[len(s.cluster.Pods)-1].Status = object("v1 Pod x, status: {" + text + "}").(*v1.Pod).Status
	return s
}

func (s *story) play(t *testing.T) ([]*forecast.Forecast, error) {
	return forecast.Release(t.Context(), &s.cluster, s.release, forecast.Config{Config: engine.Config{Preempt: true}})
}

// summary has a line for each forecast: its name, outcome, marks, reason and fixes.
func summary(forecasts []*forecast.Forecast) (lines []string) {
	for _, f := range forecasts {
		line := f.Name + " " + f.Outcome
		if f.Outside {
			line += " outside"
		}
		if f.Chance != nil {
			line += " by chance"
		}
		if f.Blocked != nil {
			line += " " + string(f.Blocked.Reason)
		}
		parts := []string{line}
		for _, fix := range f.Fixes {
			parts = append(parts, fix.Message)
		}
		lines = append(lines, strings.Join(parts, "; "))
	}
	return lines
}
