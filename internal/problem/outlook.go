package problem

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/labels"
)

const (
	// A pool has no price until it has a pod for so many nodes, which bounds the work of pricing by the pods.
	nodesPerPooledPod = 64
	// A pool's nodes are priced again only when its pressure has changed in these leading bits.
	pressureBits = 5
	maxPressure  = 4
	pressureUnit = 1 << 32 // sums are in integers, so that they do not depend on their order
)

// Outlook says what the pods that are still to come will be like, if they are like the bound
// pods and the batch. It only ever guides choices, so it may use floats.
type Outlook struct {
	// Fill is the share of the cluster that those pods take, of the resource where that is highest.
	Fill float32
	// Prices is, by node, how full the pools that hold it are with pods that can go nowhere
	// else: the root of the sum of their squares. It is nil if no pool has a price.
	Prices  []float32
	Devices []Device
}

// Device is the outlook for an extended resource, or for a rule's count.
type Device struct {
	*cluster.Supply
	Resource int
	Fill     float32
	// What the pods that ask for it ask of it: for a unit of CPU, for one of memory, and each. All
	// are zero if no pod does.
	PerCPU, PerMemory, PerPod float32
}

// market prices the nodes by the demand for the pools that they are in.
type market struct {
	demands cluster.Demands
	pools   map[string]*pool
	stale   []string // keys of pools whose demand has changed
	squares []int64  // by node
	prices  []float32
	priced  int // pools
}

type pool struct {
	nodes    labels.Bitset
	size     int
	capacity map[v1.ResourceName]float64
	square   int64 // of its pressure, as it is in the nodes' sums
}

func newMarket(state *cluster.State) market {
	m := market{demands: state.Demands().Clone(), pools: map[string]*pool{}}
	for key := range m.demands.ByPool {
		m.stale = append(m.stale, key)
	}
	return m
}

func (m *market) add(s *cluster.Shape, pods int64) {
	m.demands.Add(s, pods)
	if s.Demand.Pool == nil {
		return
	}
	m.stale = append(m.stale, s.Demand.Pool.Key)
	if len(m.stale) > 4*len(m.demands.ByPool)+len(m.pools)+64 { // as under a policy that never asks
		slices.Sort(m.stale)
		m.stale = slices.DeleteFunc(slices.Compact(m.stale), func(key string) bool { return m.pools[key] == nil && m.demands.ByPool[key] == nil })
	}
}

// Outlook returns the outlook with the pods of some classes. It is good until the next call.
func (p *Problem) Outlook(classes []*Class) *Outlook {
	m := p.market
	for _, c := range classes {
		m.add(c.Shape, int64(len(c.Pods)))
	}
	for _, key := range m.stale {
		m.reprice(p.Table, key)
	}
	m.stale = m.stale[:0]
	o := &Outlook{Fill: float32(pressure(&m.demands.All, func(name v1.ResourceName) float64 { return p.Supply(name).Total }))}
	if m.priced > 0 {
		o.Prices = m.prices
	}
	for r, name := range p.Resources {
		at := slices.IndexFunc(p.Counts, func(c Count) bool { return c.Resource == r })
		var supply *cluster.Supply
		if at >= 0 {
			supply = cluster.NewSupply(p.Total[r])
		} else if cluster.IsDevice(name) {
			supply = p.Supply(name)
		}
		switch askers := m.demands.ByDevice[name]; {
		case supply == nil || supply.Total == 0:
		case at >= 0 && p.Counts[at].Own:
			o.Devices = append(o.Devices, p.countOutlook(p.Counts[at], supply, classes))
		case askers == nil:
			o.Devices = append(o.Devices, Device{Supply: supply, Resource: r})
		default:
			o.Devices = append(o.Devices, newDevice(r, supply, askers, float32(askers.Of(name))))
		}
	}
	for _, c := range classes {
		m.add(c.Shape, -int64(len(c.Pods)))
	}
	return o
}

func newDevice(r int, supply *cluster.Supply, askers *cluster.Demand, asked float32) Device {
	return Device{
		Supply: supply, Resource: r, Fill: min(asked/float32(supply.Total), 1),
		PerCPU: asked / float32(max(askers.CPU, 1)), PerMemory: asked / float32(max(askers.Memory, 1)), PerPod: asked / float32(max(askers.Pods, 1)),
	}
}

// pressure returns the highest share of any resource that a demand takes.
func pressure(d *cluster.Demand, capacity func(v1.ResourceName) float64) (highest float64) {
	weigh := func(name v1.ResourceName, amount int64) {
		if total := capacity(name); total > 0 {
			highest = max(highest, float64(amount)/total)
		}
	}
	weigh(v1.ResourceCPU, d.CPU)
	weigh(v1.ResourceMemory, d.Memory)
	for _, r := range d.Devices {
		weigh(r.Name, r.Amount)
	}
	return min(highest, maxPressure)
}

func (m *market) reprice(t *cluster.Table, key string) {
	demand, p, square := m.demands.ByPool[key], m.pools[key], int64(0)
	switch {
	case demand == nil && p == nil:
		return
	case demand == nil:
		delete(m.pools, key)
	case p == nil:
		p = newPool(t, demand.Pool)
		m.pools[key] = p
	}
	if demand != nil && p.size < len(t.Nodes) && demand.Pods*nodesPerPooledPod >= int64(p.size) {
		fraction, exponent := math.Frexp(pressure(demand, func(name v1.ResourceName) float64 { return p.offers(t, name) }))
		rounded := math.Ldexp(math.Floor(fraction*(1<<pressureBits)), exponent-pressureBits)
		square = int64(rounded * rounded * pressureUnit)
	}
	if square == p.square {
		return
	}
	if m.squares == nil {
		m.squares, m.prices = make([]int64, len(t.Nodes)), make([]float32, len(t.Nodes))
	}
	for node := range p.nodes.All() {
		m.squares[node] += square - p.square
		m.prices[node] = float32(math.Sqrt(float64(m.squares[node]) / pressureUnit))
	}
	m.priced, p.square = m.priced+int(min(square, 1)-min(p.square, 1)), square
}

func newPool(t *cluster.Table, of *cluster.Pool) *pool {
	nodes := t.Remember("pool"+of.Key, func() labels.Bitset {
		nodes := labels.FullBitset(len(t.Nodes))
		for _, s := range of.Selectors {
			nodes.And(t.Index.Select(s))
		}
		return nodes
	})
	return &pool{nodes: nodes, size: nodes.Count(), capacity: map[v1.ResourceName]float64{}}
}

func (p *pool) offers(t *cluster.Table, name v1.ResourceName) float64 {
	total, known := p.capacity[name]
	if !known {
		capacity := t.Capacity(name)
		for node := range p.nodes.All() {
			total += float64(capacity[node])
		}
		p.capacity[name] = total
	}
	return total
}
