package affinity

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// meter adds up a pod's requests. It does the work of PodRequests in
// k8s.io/component-helpers, and of API defaulting, without allocating.
type meter struct {
	pod *v1.Pod
	// bound pods count their status too, and a negative quantity as zero. For a
	// pending pod it counts as tooMuch, so that the total shows the fault.
	bound      bool
	infeasible bool // the kubelet refused a resize, so the spec does not count
}

// view is one of the places that state a container's resources.
type view uint8

const (
	requested view = iota
	limited
	allocated // admitted by the kubelet
	actual    // in force in the runtime
)

// requestsOf appends the pod's requests to t, which is empty.
func requestsOf(t tally, pod *v1.Pod, bound bool) tally {
	m := meter{pod: pod, bound: bound, infeasible: bound && resizeInfeasible(pod)}
	status := &pod.Status
	resizable := bound && (len(status.ContainerStatuses)+len(status.InitContainerStatuses) > 0 || status.Resources != nil)
	if !m.infeasible {
		t = m.containers(t, requested)
	}
	var scratch [tallySize]entry
	switch {
	case !resizable:
	case status.AllocatedResources != nil && status.Resources != nil && status.Resources.Requests != nil:
		t = t.merge(m.read(scratch[:0], status.AllocatedResources), larger)
		t = t.merge(m.read(scratch[:0], status.Resources.Requests), larger)
	default:
		t = t.merge(m.containers(scratch[:0], allocated), larger)
		t = t.merge(m.containers(scratch[:0], actual), larger)
	}
	if pod.Spec.Resources != nil {
		t = t.merge(m.podLevel(scratch[:0]), second)
	}
	return t.merge(m.read(scratch[:0], pod.Spec.Overhead), sum)
}

func resizeInfeasible(pod *v1.Pod) bool {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == v1.PodResizePending {
			return c.Reason == v1.PodReasonInfeasible
		}
	}
	return false
}

// containers appends to t, which is empty, the most that the containers use at
// any one time.
func (m *meter) containers(t tally, v view) tally {
	var own, peakRoom [tallySize]entry
	peak := tally(peakRoom[:0])
	spec := &m.pod.Spec
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if use := m.container(own[:0], c, v); isSidecar(c) {
			t = t.merge(use, sum)
		} else {
			peak = peak.merge(use.merge(t, sum), larger)
		}
	}
	for i := range spec.Containers {
		t = t.merge(m.container(own[:0], &spec.Containers[i], v), sum)
	}
	return t.merge(peak, larger)
}

func isSidecar(c *v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
}

func (m *meter) container(t tally, c *v1.Container, v view) tally {
	if v == limited {
		return m.read(t, c.Resources.Limits)
	}
	if v != requested {
		switch s := m.status(c.Name); {
		case s != nil && v == actual && s.Resources != nil && s.Resources.Requests != nil:
			return m.read(t, s.Resources.Requests)
		case s != nil && s.AllocatedResources != nil:
			return m.read(t, s.AllocatedResources)
		case m.infeasible:
			return t
		}
	}
	t = m.read(t, c.Resources.Requests)
	if t.lacksSome(c.Resources.Limits) {
		var limits [tallySize]entry
		t = t.merge(m.read(limits[:0], c.Resources.Limits), first)
	}
	return t
}

func (m *meter) status(container string) *v1.ContainerStatus {
	for _, list := range [...][]v1.ContainerStatus{m.pod.Status.ContainerStatuses, m.pod.Status.InitContainerStatuses} {
		for i := range list {
			if list[i].Name == container {
				return &list[i]
			}
		}
	}
	return nil
}

// podLevel appends to t, which is empty, the requests that replace the containers'.
func (m *meter) podLevel(t tally) tally {
	stated := m.pod.Spec.Resources
	if len(stated.Requests)+len(stated.Limits) == 0 {
		return t
	}
	// On creation the API server fills the gaps: CPU and memory from the containers,
	// then anything from the pod's limits, then huge pages from the containers' limits.
	var scratch [tallySize]entry
	notHuge := func(e entry) bool { return !hugePages(e.name) }
	foreign := func(e entry) bool { return !podLevel(e.name) }
	t = m.read(t, stated.Requests)
	t = t.merge(slices.DeleteFunc(m.containers(scratch[:0], requested), func(e entry) bool { return hugePages(e.name) }), first)
	t = t.merge(m.read(scratch[:0], stated.Limits), first)
	t = t.merge(slices.DeleteFunc(m.containers(scratch[:0], limited), notHuge), first)
	t = slices.DeleteFunc(t, foreign)

	status := &m.pod.Status
	if !m.bound || status.Resources == nil || len(t) == 0 {
		return t
	}
	if m.infeasible {
		t = t[:0]
	}
	t = t.merge(m.read(scratch[:0], status.Resources.Requests), larger)
	t = t.merge(m.read(scratch[:0], status.AllocatedResources), larger)
	return slices.DeleteFunc(t, foreign)
}

// read appends list to t, which is empty.
func (m *meter) read(t tally, list v1.ResourceList) tally {
	if len(list) == 0 {
		return t
	}
	// Two look-ups cost less than starting to iterate, and are usually enough.
	if len(list) <= 2 {
		if q, ok := list[v1.ResourceCPU]; ok {
			t = append(t, entry{v1.ResourceCPU, m.amount(&q)})
		}
		if len(t) < len(list) {
			if q, ok := list[v1.ResourceMemory]; ok {
				t = append(t, entry{v1.ResourceMemory, m.amount(&q)})
			}
		}
		if len(t) == len(list) {
			return t
		}
		t = t[:0]
	}
	for name, q := range list {
		t = append(t, entry{name, m.amount(&q)})
	}
	t.sort()
	return t
}

func (m *meter) amount(q *resource.Quantity) amount {
	if !m.bound && q.Sign() < 0 {
		return amount{whole: tooMuch}
	}
	return amountOf(q)
}

// requests reads the pod's requests into their public form.
func (r *reader) requests(bound bool) []Request {
	var room [tallySize]entry
	total := requestsOf(room[:0], r.pod, bound)
	var requests []Request
	for i := range total {
		e := &total[i]
		if e.units() == 0 {
			continue
		}
		if !bound && (e.units() == tooMuch || !counted(e.name)) {
			r.blame(e.name)
		}
		if counted(e.name) {
			requests = append(slices.Grow(requests, len(total)-i), e.request())
		}
	}
	return requests
}

// blame finds the field that spoils the total of a resource.
func (r *reader) blame(name v1.ResourceName) {
	spec := &r.pod.Spec
	lists := map[string]v1.ResourceList{"spec.overhead": spec.Overhead}
	add := func(path string, resources *v1.ResourceRequirements) {
		if _, ok := resources.Requests[name]; ok {
			lists[path+".requests"] = resources.Requests
		} else {
			lists[path+".limits"] = resources.Limits
		}
	}
	for i := range spec.Containers {
		add(fmt.Sprintf("spec.containers[%d].resources", i), &spec.Containers[i].Resources)
	}
	for i := range spec.InitContainers {
		add(fmt.Sprintf("spec.initContainers[%d].resources", i), &spec.InitContainers[i].Resources)
	}
	if spec.Resources != nil {
		add("spec.resources", spec.Resources)
	}
	for _, path := range slices.Sorted(maps.Keys(lists)) {
		q, ok := lists[path][name]
		e := entry{name, amountOf(&q)}
		switch field := fmt.Sprintf("%s[%q]", path, name); {
		case !ok:
		case !counted(name):
			r.fail(field, "not a resource that a pod can request; an extended resource needs a domain prefix")
		case q.Sign() < 0:
			r.fail(field, "the quantity is negative")
		case e.units() == tooMuch:
			r.fail(field, "the quantity is above 2^62")
		}
	}
	r.fail("spec.containers", fmt.Sprintf("the requests for %q add up to more than 2^62", name))
}
