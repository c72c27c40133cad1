package affinity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Conflicts reports whether two pods cannot have these ports on one node.
func (p Port) Conflicts(q Port) bool {
	return p.Number == q.Number && p.Protocol == q.Protocol && (p.IP == q.IP || p.IP == "" || q.IP == "")
}

// appendPorts appends the host ports that the pod holds while it runs, which
// leaves out those of ordinary init containers.
func appendPorts(ports []Port, spec *v1.PodSpec) []Port {
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; isSidecar(c) {
			ports = appendContainerPorts(ports, c, spec.HostNetwork)
		}
	}
	for i := range spec.Containers {
		ports = appendContainerPorts(ports, &spec.Containers[i], spec.HostNetwork)
	}
	return ports
}

func appendContainerPorts(ports []Port, c *v1.Container, hostNetwork bool) []Port {
	for i := range c.Ports {
		p := &c.Ports[i]
		number, ip := p.HostPort, p.HostIP
		if number == 0 && hostNetwork {
			number = p.ContainerPort
		}
		if number == 0 {
			continue
		}
		if ip == "0.0.0.0" {
			ip = ""
		}
		ports = append(ports, Port{ip, cmp.Or(p.Protocol, v1.ProtocolTCP), number})
	}
	return ports
}

func (r *reader) ports() []Port {
	ports := appendPorts(nil, &r.pod.Spec)
	for _, p := range ports {
		if p.Number < 0 || p.Number > math.MaxUint16 {
			r.fail("spec.containers[].ports[].hostPort", fmt.Sprintf("%d is not between 1 and 65535", p.Number))
		}
		if p.Protocol != v1.ProtocolTCP && p.Protocol != v1.ProtocolUDP && p.Protocol != v1.ProtocolSCTP {
			r.fail("spec.containers[].ports[].protocol", fmt.Sprintf("%q is not TCP, UDP or SCTP", p.Protocol))
		}
	}
	ports = slices.DeleteFunc(ports, func(p Port) bool { return p.Number < 0 })
	slices.SortFunc(ports, func(p, q Port) int {
		return cmp.Or(cmp.Compare(p.Number, q.Number), cmp.Compare(p.Protocol, q.Protocol), cmp.Compare(p.IP, q.IP))
	})
	return slices.Compact(ports)
}
