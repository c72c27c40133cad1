package verify

import (
	"cmp"
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/flowsched/flowsched/internal/model"
)

// pod is a pod with its rules parsed, and what the plan has done to it.
type pod struct {
	*v1.Pod
	key      types.NamespacedName
	priority int32

	requests     amounts // what it asks for
	holds        amounts // what it takes once on a node, which differs during a resize
	bandwidth    int64
	ports        []v1.ContainerPort
	affinity     []term
	antiAffinity []term
	spread       []spread
	invalid      error // the first malformed field; the rule it belongs to is left out

	node      *node // nil unless it is on one now
	mentioned bool  // anywhere among the plan's placements or pending pods
	placed    bool
	evicted   bool
	gang      *gangState
	queue     *queue     // nil outside the tree of queues
	refusal   *objection // its queue's

	extendedClaim *deviceClaim // that placing it has made
}

func newPod(obj *v1.Pod) *pod {
	p := &pod{Pod: obj, key: keyOf(obj.Namespace, obj.Name), priority: corehelpers.PodPriority(obj), ports: hostPorts(obj)}
	if obj.Spec.Priority == nil && obj.Spec.PriorityClassName != "" {
		p.malformed("spec.priority", fmt.Errorf("not set, though the pod has the class %q", obj.Spec.PriorityClassName))
	}
	if value, ok := obj.Labels[bandwidthRequestLabel]; ok {
		if n, err := strconv.ParseUint(value, 10, 63); err != nil {
			p.malformed("label "+bandwidthRequestLabel, err)
		} else {
			p.bandwidth = int64(n)
		}
	}
	p.parseRequests()
	p.parseAffinity()
	p.parseSpread()
	return p
}

func (p *pod) malformed(field string, err error) {
	p.invalid = cmp.Or(p.invalid, fmt.Errorf("%s: %w", field, err))
}

func (p *pod) finished() bool {
	return p.Status.Phase == v1.PodSucceeded || p.Status.Phase == v1.PodFailed
}

// bound and unbound describe the pod in the snapshot, before the plan.
func (p *pod) bound() bool   { return p.Spec.NodeName != "" && !p.finished() }
func (p *pod) unbound() bool { return p.Spec.NodeName == "" && !p.finished() }

// foreignTo reports whether the pod is left to a scheduler other than the one that
// places other. Such a pod's nomination reserves nothing.
func (p *pod) foreignTo(other *pod) bool {
	return !p.mentioned && cmp.Or(p.Spec.SchedulerName, v1.DefaultSchedulerName) != cmp.Or(other.Spec.SchedulerName, v1.DefaultSchedulerName)
}

// held says why no node may take the pod, if that is so.
func (p *pod) held() *objection {
	switch {
	case p.DeletionTimestamp != nil:
		return object(Terminating, "the pod is being deleted")
	case len(p.Spec.SchedulingGates) > 0:
		return object(SchedulingGated, "the pod has the scheduling gate %q", p.Spec.SchedulingGates[0].Name)
	case p.invalid != nil:
		return object(Invalid, "%v", p.invalid)
	}
	return p.refusal
}

func (p *pod) violation(node string, ob *objection) Violation {
	return Violation{model.Ref{Namespace: p.key.Namespace, Name: p.Name, UID: p.UID}, node, ob.rule, ob.message}
}

func queueOrder(a, b *pod) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), compareKeys(a.key, b.key))
}

// hostPorts lists the ports that the pod holds while it runs, with their defaults.
func hostPorts(obj *v1.Pod) (ports []v1.ContainerPort) {
	add := func(c *v1.Container) {
		for _, port := range c.Ports {
			if obj.Spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
			port.Protocol, port.HostIP = cmp.Or(port.Protocol, v1.ProtocolTCP), cmp.Or(port.HostIP, everyAddress)
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	for i := range obj.Spec.Containers {
		add(&obj.Spec.Containers[i])
	}
	for i := range obj.Spec.InitContainers {
		if c := &obj.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}
