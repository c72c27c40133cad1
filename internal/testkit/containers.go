package testkit

import (
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func (g *generator) amounts() v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    g.quantity("1", "500m", "2", "1", "1500m", "500m", "250m", "0"),
		v1.ResourceMemory: g.quantity("1Gi", "2Gi", "512Mi", "3Gi"),
	}
}

func (g *generator) addContainers(spec *v1.PodSpec) {
	spec.Containers = []v1.Container{g.container("main")}
	if g.uses(Resources, 8) {
		push(&spec.Containers, g.container("second"))
	}
	for i := 0; i < 3 && g.uses(Resources, 4>>min(i, 1)); i++ {
		c := g.container(fmt.Sprint("init", i))
		if g.oneIn(2) {
			c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}
		push(&spec.InitContainers, c)
	}
	if g.uses(Resources, 8) {
		spec.Resources = &v1.ResourceRequirements{}
		list := v1.ResourceList{v1.ResourceCPU: g.quantity("3", "4"), v1.ResourceMemory: g.quantity("4Gi", "6Gi"), hugePages: g.quantity("4Mi", "6Mi")}
		for range 2 {
			delete(list, pick(g, hugePages, hugePages, v1.ResourceCPU, v1.ResourceMemory))
		}
		*pick(g, &spec.Resources.Requests, &spec.Resources.Limits) = list
	}
	if g.uses(Resources, 8) {
		spec.Overhead = v1.ResourceList{v1.ResourceCPU: g.quantity("250m", "1m"), v1.ResourceMemory: g.quantity("512Mi", "1")}
	}
	spec.HostNetwork = g.uses(Ports, 8)
	if g.uses(DeclaredFeatures, 8) {
		spec.HostNetwork, spec.HostUsers = true, new(g.oneIn(4))
	}
}

func (g *generator) container(name string) v1.Container {
	c := v1.Container{Name: name, Image: "example/" + name}
	r := &c.Resources
	r.Requests = g.amounts()
	if name != "main" && !g.oneIn(4) {
		r.Requests = v1.ResourceList{v1.ResourceCPU: g.quantity("250m", "500m"), v1.ResourceMemory: g.quantity("256Mi")}
	}
	if g.uses(Resources, 4) {
		switch g.intn(4) {
		case 0:
			r.Requests, r.Limits = nil, r.Requests
		case 1:
			delete(r.Requests, pick(g, v1.ResourceCPU, v1.ResourceMemory))
		case 2:
			r.Requests = nil
		default: // fractions that round up
			r.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("0.9995"), v1.ResourceMemory: resource.MustParse("1073741823500m")}
		}
	}
	if g.uses(Resources, 8) {
		extra := pick(g, v1.ResourceList{gpu: resource.MustParse("1")}, v1.ResourceList{gpu: resource.MustParse("2")},
			v1.ResourceList{hugePages: resource.MustParse("2Mi")}, v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse("1Gi")})
		maps.Copy(extra, r.Limits)
		r.Limits = extra
	}
	if g.uses(Ports, 4) {
		port := v1.ContainerPort{
			ContainerPort: pick[int32](g, 80, 443), HostIP: pick(g, "", "0.0.0.0", "192.0.2.1", "192.0.2.2"),
			Protocol: pick(g, "", "", v1.ProtocolTCP, v1.ProtocolUDP),
		}
		if !g.oneIn(4) {
			port.HostPort = port.ContainerPort
		}
		push(&c.Ports, port)
	}
	if name == "main" && g.uses(DeclaredFeatures, 4) {
		c.RestartPolicy = new(v1.ContainerRestartPolicyNever)
		c.RestartPolicyRules = []v1.ContainerRestartRule{{
			Action:    pick(g, v1.ContainerRestartRuleActionRestartAllContainers, v1.ContainerRestartRuleActionRestart),
			ExitCodes: &v1.ContainerRestartRuleOnExitCodes{Operator: v1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42}},
		}}
	}
	return c
}

// resize gives a running pod a status that lags behind its spec.
func (g *generator) resize(pod *v1.Pod) {
	status := func(containers []v1.Container) (list []v1.ContainerStatus) {
		for _, c := range containers {
			s := v1.ContainerStatus{Name: c.Name}
			if !g.oneIn(4) {
				s.AllocatedResources = g.amounts()
			}
			if !g.oneIn(4) {
				s.Resources = &v1.ResourceRequirements{Requests: g.amounts()}
			}
			push(&list, s)
		}
		return list
	}
	pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses = status(pod.Spec.Containers), status(pod.Spec.InitContainers)
	if g.oneIn(4) {
		pod.Status.AllocatedResources, pod.Status.Resources = g.amounts(), &v1.ResourceRequirements{Requests: g.amounts()}
	}
	if g.oneIn(2) {
		push(&pod.Status.Conditions, v1.PodCondition{
			Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: pick(g, v1.PodReasonInfeasible, v1.PodReasonDeferred),
		})
	}
}
