package cluster

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
)

// Bandwidth is the resource under which network bandwidth is counted. No real
// resource name has a space.
const Bandwidth v1.ResourceName = "network bandwidth"

// host is a node name in use: by a node, by pods bound to it, or both.
type host struct {
	name        string
	node        *v1.Node
	allocatable []affinity.Request
	// pods is only ever appended to or replaced, so a plan may read it unlocked.
	pods   []*Pod
	ending ending
}

// usage is what the bound pods request of one resource. Sums stop at MaxInt64.
type usage struct {
	byHost []int64
	pods   int
}

func (s *State) host(name string) int32 {
	if h := s.hostOf.Get(name); h > 0 {
		return h - 1
	}
	h := int32(len(s.hosts))
	if last := len(s.idleHosts) - 1; last >= 0 {
		h, s.idleHosts = s.idleHosts[last], s.idleHosts[:last]
	} else {
		s.hosts = append(s.hosts, host{})
	}
	s.hosts[h].name = name
	s.hostOf.Set(name, h+1)
	return h
}

func (s *State) releaseIfIdle(h int32) {
	if s.hosts[h].node == nil && len(s.hosts[h].pods) == 0 {
		s.hostOf.Delete(s.hosts[h].name)
		s.hosts[h] = host{}
		s.idleHosts = append(s.idleHosts, h)
	}
}

func (s *State) upsertNode(node *v1.Node) (replaced bool) {
	i := s.host(node.Name)
	h, allocatable := &s.hosts[i], affinity.Allocatable(node)
	if h.node == nil || !slices.Equal(h.allocatable, allocatable) || !schedulesAlike(h.node, node) {
		s.table = nil
	}
	replaced, h.node, h.allocatable = h.node != nil, node, allocatable
	return replaced
}

// schedulesAlike compares what a Table reads, allocatable aside, so that heartbeats
// do not cost a new one.
func schedulesAlike(a, b *v1.Node) bool {
	return a.Spec.Unschedulable == b.Spec.Unschedulable &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(a.Status.DeclaredFeatures, b.Status.DeclaredFeatures) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(x, y v1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value })
}

func (s *State) deleteNode(node *v1.Node) {
	h := s.hostOf.Get(node.Name) - 1
	if h < 0 || s.hosts[h].node == nil || !model.SameUID(s.hosts[h].node.UID, node.UID) {
		return
	}
	s.hosts[h].node, s.hosts[h].allocatable, s.table = nil, nil, nil
	s.releaseIfIdle(h)
}

// occupy charges a bound pod to its host.
func (s *State) occupy(pod *Pod) {
	s.hosts[pod.host].pods = append(s.hosts[pod.host].pods, pod)
	s.priorities[pod.Priority]++
	for _, r := range pod.Shape.Takes {
		u := s.used[r.Name]
		if u == nil {
			u = &usage{}
			s.used[r.Name] = u
		}
		if missing := len(s.hosts) - len(u.byHost); missing > 0 {
			u.byHost = append(u.byHost, make([]int64, missing)...)
		}
		u.pods++
		u.byHost[pod.host] = addClamped(u.byHost[pod.host], r.Amount)
	}
}

func (s *State) vacate(pod *Pod) {
	h := &s.hosts[pod.host]
	i := slices.Index(h.pods, pod)
	h.pods = slices.Concat(h.pods[:i], h.pods[i+1:])
	s.priorities[pod.Priority]--
	if s.priorities[pod.Priority] == 0 {
		delete(s.priorities, pod.Priority)
	}
	for _, r := range pod.Shape.Takes {
		u := s.used[r.Name]
		sum := &u.byHost[pod.host]
		if *sum < math.MaxInt64 {
			*sum -= r.Amount
		} else { // a clamped sum has lost count
			*sum = 0
			for _, other := range h.pods {
				*sum = addClamped(*sum, other.Shape.Amount(r.Name))
			}
		}
		u.pods--
		if u.pods == 0 {
			delete(s.used, r.Name)
		}
	}
	s.releaseIfIdle(pod.host)
}

func addClamped(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// MinFree is the floor of what is free, so that taking any request from it cannot overflow.
const MinFree = -1 << 61

// Free is what the bound pods leave of one resource, until the next event.
type Free struct {
	hosts       []int32
	total, used []int64 // by node, and by host
}

// Free returns what is left of a resource.
func (s *State) Free(name v1.ResourceName) Free {
	f := Free{hosts: s.Table().Hosts, total: s.Table().Capacity(name)}
	if u := s.used[name]; u != nil {
		f.used = u.byHost
	}
	return f
}

// On returns what is left on a node of the table. It is negative where that is overcommitted.
func (f *Free) On(node int32) int64 {
	if host := f.hosts[node]; int(host) < len(f.used) {
		return max(f.total[node]-f.used[host], MinFree)
	}
	return f.total[node]
}

// LowestPriority returns the lowest of any bound pod, or MaxInt32.
func (s *State) LowestPriority() int32 {
	lowest := int32(math.MaxInt32)
	for priority := range s.priorities {
		lowest = min(lowest, priority)
	}
	return lowest
}

// Residents returns the pods on a host, in no particular order. Later events leave
// the slice as it is.
func (s *State) Residents(host int32) []*Pod { return s.hosts[host].pods }

// ResidentsOf is Residents by the name of a node, which need not exist.
func (s *State) ResidentsOf(node string) []*Pod {
	if h := s.hostOf.Get(node) - 1; h >= 0 {
		return s.hosts[h].pods
	}
	return nil
}

// FreeRoom returns a node's allocatable resources less what its pods take, and whether there is such a node.
func (s *State) FreeRoom(name string) (map[v1.ResourceName]int64, bool) {
	if s.node(name) == nil {
		return nil, false
	}
	h, free := s.hostOf.Get(name)-1, map[v1.ResourceName]int64{}
	for _, r := range s.hosts[h].allocatable {
		free[r.Name] = r.Amount
	}
	for resource, u := range s.used {
		if int(h) < len(u.byHost) && u.byHost[h] > 0 && resource != Bandwidth {
			free[resource] -= u.byHost[h]
		}
	}
	return free, true
}

// Suits returns a test of whether a node of the table might take a shape if it were empty.
func (s *State) Suits(shape *Shape) func(node int) bool {
	table := s.Table()
	takes := slices.DeleteFunc(slices.Clone(shape.Takes), func(r affinity.Request) bool { return s.Supplied(r.Name) })
	allowed, capacities := table.NodeRules(shape).Allowed, make([][]int64, len(takes))
	for i, r := range takes {
		capacities[i] = table.Capacity(r.Name)
	}
	return func(node int) bool {
		suits := allowed.Has(node)
		for i := 0; suits && i < len(takes); i++ {
			suits = capacities[i][node] >= takes[i].Amount
		}
		return suits
	}
}
