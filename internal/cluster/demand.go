package cluster

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// maxDemanded caps one pod's part in a sum, so that millions of them cannot overflow it.
const maxDemanded = 1 << 41

// IsDevice reports whether a resource is an extended one, such as GPUs.
func IsDevice(name v1.ResourceName) bool { return strings.Contains(string(name), "/") }

// Pool is the nodes that a required node affinity selects.
type Pool struct {
	Key       string // equal for equal selectors
	Selectors []affinity.NodeSelector
}

// poolOf returns nil for pods that may go anywhere, and for those that name their nodes: they
// say nothing of where other pods will have to go.
func poolOf(selectors []affinity.NodeSelector) *Pool {
	names := func(t affinity.NodeTerm) bool {
		return len(t.Fields) > 0 || slices.ContainsFunc(t.Labels, func(r labels.Requirement) bool { return r.Key == v1.LabelHostname })
	}
	var key []byte
	for _, s := range selectors {
		if slices.ContainsFunc(s, names) {
			return nil
		}
		key = model.AppendText(key, s.String())
	}
	if key == nil {
		return nil
	}
	return &Pool{string(key), selectors}
}

// Demand is what some pods request in all. It is the same in whatever order they were added.
type Demand struct {
	Pods, CPU, Memory int64
	Devices           []affinity.Request // in no particular order
	Pool              *Pool              // that they keep to, if that is what they have in common
}

// Of returns the demand for a device.
func (d *Demand) Of(device v1.ResourceName) int64 {
	for _, r := range d.Devices {
		if r.Name == device {
			return r.Amount
		}
	}
	return 0
}

// AddSize adds so many pods with one's CPU and memory, but not its devices.
func (d *Demand) AddSize(one *Demand, pods int64) {
	d.Pods, d.CPU, d.Memory = d.Pods+pods, d.CPU+pods*one.CPU, d.Memory+pods*one.Memory
}

func (d *Demand) add(one *Demand, pods int64) {
	d.AddSize(one, pods)
	for _, r := range one.Devices {
		i := slices.IndexFunc(d.Devices, func(sum affinity.Request) bool { return sum.Name == r.Name })
		if i < 0 {
			i, d.Devices = len(d.Devices), append(d.Devices, affinity.Request{Name: r.Name})
		}
		d.Devices[i].Amount += pods * r.Amount
	}
}

func demandOf(c *affinity.Constraints) Demand {
	d := Demand{Pods: 1, Pool: poolOf(c.NodeAffinity)}
	for _, r := range c.Requests {
		r.Amount = min(r.Amount, maxDemanded)
		switch {
		case r.Name == v1.ResourceCPU:
			d.CPU = r.Amount
		case r.Name == v1.ResourceMemory:
			d.Memory = r.Amount
		case IsDevice(r.Name):
			d.Devices = append(d.Devices, r)
		}
	}
	return d
}

// Demands sums up some pods, for a policy that expects more like them. The zero value is of none.
type Demands struct {
	All      Demand
	ByDevice map[v1.ResourceName]*Demand // of the pods that ask for it
	ByPool   map[string]*Demand
}

// Add adds so many pods of a shape, or with a negative number takes them out.
func (d *Demands) Add(s *Shape, pods int64) {
	d.All.add(&s.Demand, pods)
	for _, r := range s.Demand.Devices {
		addUnder(&d.ByDevice, r.Name, nil, &s.Demand, pods)
	}
	if pool := s.Demand.Pool; pool != nil {
		addUnder(&d.ByPool, pool.Key, pool, &s.Demand, pods)
	}
}

func addUnder[K comparable](sums *map[K]*Demand, key K, pool *Pool, one *Demand, pods int64) {
	if *sums == nil {
		*sums = map[K]*Demand{}
	}
	sum := (*sums)[key]
	if sum == nil {
		sum = &Demand{Pool: pool}
		(*sums)[key] = sum
	}
	sum.add(one, pods)
	if sum.Pods == 0 {
		delete(*sums, key)
	}
}

// Clone returns an independent copy.
func (d *Demands) Clone() Demands {
	return Demands{*d.All.clone(), cloneSums(d.ByDevice), cloneSums(d.ByPool)}
}

func (d Demand) clone() *Demand {
	d.Devices = slices.Clone(d.Devices)
	return &d
}

func cloneSums[K comparable](sums map[K]*Demand) map[K]*Demand {
	copied := make(map[K]*Demand, len(sums))
	for key, sum := range sums {
		copied[key] = sum.clone()
	}
	return copied
}

// Demands returns the sums over the bound pods. The next event changes them.
func (s *State) Demands() *Demands { return &s.demands }
