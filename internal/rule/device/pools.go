package device

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file reads slices into an inventory. As in kube-scheduler, each node judges a pool by the
// slices that reach it, and looks at the others only if those are too few.

// slice is a ResourceSlice with the nodes that it reaches.
type slice struct {
	*resourcev1.ResourceSlice
	nodes   []int32
	reaches []reach // by device if each states its own, and otherwise one for all
	dropped bool    // it has compatibility groups
}

// reach is the nodes that a slice or a device is for.
type reach struct {
	named bool
	node  int32         // if named; -1 if there is no such node
	nodes labels.Bitset // otherwise
}

func (r *reach) has(node int32) bool {
	return r.named && r.node == node || !r.named && r.nodes.Has(int(node))
}

// pool is the slices that make up a pool for some nodes.
type pool struct {
	slices  []*slice
	first   []int32   // by slice: the number of its first device
	readers [][]int32 // by slice
	end     int32
	flaw    string
	repeats bool  // a device's name
	nodes   int32 // that it reaches
}

// stocktaking is an inventory in the making.
type stocktaking struct {
	*inventory
	scene    rule.Scene
	rules    map[string][]*resourcev1.DeviceTaintRule // by the pool that they name, or by ""
	reaching [][]*slice                               // by node: the newest slices of the pool at hand
	profiler profiler
}

func newInventory(scene rule.Scene) *inventory {
	b := &stocktaking{
		inventory: &inventory{index: scene.Index, hosts: make([]host, len(scene.Nodes))},
		scene:     scene, rules: map[string][]*resourcev1.DeviceTaintRule{}, reaching: make([][]*slice, len(scene.Nodes)),
	}
	for r := range model.All[*resourcev1.DeviceTaintRule](scene.Objects) {
		if s := r.Spec.DeviceSelector; s != nil {
			b.rules[valueOf(s.Pool)] = append(b.rules[valueOf(s.Pool)], r)
		}
	}
	var all []*slice
	devices := 0
	for s := range model.All[*resourcev1.ResourceSlice](scene.Objects) {
		all, devices = append(all, b.read(s)), devices+len(s.Spec.Devices)
	}
	b.devices, b.byID = make([]device, 0, devices), make(map[id]int32, devices)
	byPool := func(a, b *slice) int {
		return cmp.Or(cmp.Compare(a.Spec.Driver, b.Spec.Driver), cmp.Compare(a.Spec.Pool.Name, b.Spec.Pool.Name))
	}
	slices.SortFunc(all, func(a, b *slice) int { return cmp.Or(byPool(a, b), cmp.Compare(a.Name, b.Name)) })
	for from, to := 0, 1; from < len(all); to++ {
		if to == len(all) || byPool(all[from], all[to]) != 0 {
			b.addPool(all[from:to])
			from = to
		}
	}
	b.profiles = b.profiler.profiles
	b.untainted = labels.NewBitset(len(b.devices))
	for range b.drivers {
		b.byDriver = append(b.byDriver, labels.NewBitset(len(b.devices)))
	}
	for d := range b.devices {
		b.byDriver[b.devices[d].driver].Add(d)
		if b.devices[d].tolerated(nil) {
			b.untainted.Add(d)
		}
	}
	return b.inventory
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (b *stocktaking) read(source *resourcev1.ResourceSlice) *slice {
	s, spec := &slice{ResourceSlice: source}, &source.Spec
	for i := range spec.Devices {
		d := &spec.Devices[i]
		s.dropped = s.dropped || slices.ContainsFunc(d.ConsumesCounters, func(c resourcev1.DeviceCounterConsumption) bool { return len(c.CompatibilityGroups) > 0 })
		if isTrue(spec.PerDeviceNodeSelection) {
			s.reaches = append(s.reaches, b.reachOf(d.NodeName, d.AllNodes, d.NodeSelector))
		}
	}
	if !isTrue(spec.PerDeviceNodeSelection) {
		s.reaches = []reach{b.reachOf(spec.NodeName, spec.AllNodes, spec.NodeSelector)}
	}
	if r := s.reaches; len(r) == 1 && r[0].named && r[0].node >= 0 {
		s.nodes = []int32{r[0].node}
		return s
	}
	nodes := labels.NewBitset(len(b.hosts))
	for _, r := range s.reaches {
		if !r.named {
			nodes.Or(r.nodes)
		} else if r.node >= 0 {
			nodes.Add(int(r.node))
		}
	}
	for node := range nodes.All() {
		s.nodes = append(s.nodes, int32(node))
	}
	return s
}

func (b *stocktaking) reachOf(name *string, all *bool, selector *v1.NodeSelector) reach {
	switch {
	case valueOf(name) != "":
		if node, known := b.index.Position(*name); known {
			return reach{named: true, node: int32(node)}
		}
		return reach{named: true, node: -1}
	case isTrue(all):
		return reach{nodes: everyNode(b.scene)}
	}
	return reach{nodes: selected(b.scene, selector)}
}

func everyNode(scene rule.Scene) labels.Bitset {
	return scene.Remember("devices: every node", func() labels.Bitset { return labels.FullBitset(len(scene.Nodes)) })
}

// selected returns the read-only set of the nodes that a selector matches.
func selected(scene rule.Scene, selector *v1.NodeSelector) labels.Bitset {
	s := affinity.NodeSelectorOf(selector)
	return scene.Remember("devices: "+s.String(), func() labels.Bitset { return scene.Index.Select(s) })
}

// addPool offers each node what it can have of the slices with one driver and pool name.
func (b *stocktaking) addPool(all []*slice) {
	var pools []*pool
	for _, node := range b.sortByNode(all) {
		h, near := &b.hosts[node], b.reaching[node]
		b.reaching[node] = near[:0]
		whole, stated := near, near[0].Spec.Pool
		if int64(len(near)) != stated.ResourceSliceCount {
			if slices.ContainsFunc(all, func(s *slice) bool { return s.Spec.Pool.Generation > stated.Generation }) {
				continue
			}
			whole = slices.DeleteFunc(slices.Clone(all), func(s *slice) bool { return s.dropped || s.Spec.Pool.Generation != stated.Generation })
		}
		if int64(len(whole)) != stated.ResourceSliceCount {
			h.flaw = cmp.Or(h.flaw, "an incomplete pool of "+near[0].Spec.Driver)
			continue
		}
		at := slices.IndexFunc(pools, func(p *pool) bool { return slices.Equal(p.slices, whole) })
		if at < 0 {
			at, pools = len(pools), append(pools, b.newPool(slices.Clone(whole)))
		}
		if flaw := cmp.Or(pools[at].flaw, pools[at].repeatIn(near)); flaw != "" {
			h.flaw = cmp.Or(h.flaw, fmt.Sprintf("an invalid pool of %s (%s)", near[0].Spec.Driver, flaw))
			continue
		}
		b.offer(pools[at], near, node)
	}
	for _, p := range pools {
		for d := p.first[0]; d < p.end; d++ {
			if e := &b.devices[d]; e.home == unoffered || len(pools) > 1 || p.repeats || e.pool >= 0 && p.nodes > 1 {
				e.home = -1
			}
		}
	}
}

// sortByNode fills in which of a pool's slices reach each node, and returns the nodes that have any.
func (b *stocktaking) sortByNode(all []*slice) (nodes []int32) {
	for _, s := range all {
		for _, node := range s.nodes {
			switch near := &b.reaching[node]; {
			case s.dropped:
				b.hosts[node].unsupported = "devices of " + s.Spec.Driver + " with compatibilityGroups"
			case len(*near) == 0:
				*near, nodes = append(*near, s), append(nodes, node)
			case s.Spec.Pool.Generation > (*near)[0].Spec.Pool.Generation:
				*near = append((*near)[:0], s)
			case s.Spec.Pool.Generation == (*near)[0].Spec.Pool.Generation:
				*near = append(*near, s)
			}
		}
	}
	return nodes
}

// unoffered is the home of a device that no node has been offered yet.
const unoffered = -2

func (b *stocktaking) offer(p *pool, near []*slice, node int32) {
	p.nodes++
	at := 0
	for _, s := range near {
		at += slices.Index(p.slices[at:], s)
		p.readers[at] = append(p.readers[at], node)
		for i := range s.devices() {
			switch d := p.first[at] + int32(i); {
			case !b.devices[d].reach.has(node):
			case b.devices[d].home == unoffered:
				b.hosts[node].offer(d)
				b.devices[d].home = node
			default:
				b.hosts[node].offer(d)
				b.devices[d].home = -1
			}
		}
	}
}

// devices returns none for a slice of counters.
func (s *slice) devices() []resourcev1.Device {
	if len(s.Spec.SharedCounters) > 0 {
		return nil
	}
	return s.Spec.Devices
}

// repeatIn describes a name that some of the pool's slices give to two devices, if there is one.
func (p *pool) repeatIn(some []*slice) string {
	if !p.repeats {
		return ""
	}
	seen := map[string]bool{}
	for _, s := range some {
		for _, d := range s.devices() {
			if seen[d.Name] {
				return fmt.Sprintf("two devices are called %q", d.Name)
			}
			seen[d.Name] = true
		}
	}
	return ""
}

// newPool numbers the counters and the devices of some slices.
func (b *stocktaking) newPool(whole []*slice) *pool {
	p := &pool{slices: whole, readers: make([][]int32, len(whole))}
	if driver := whole[0].Spec.Driver; len(b.drivers) == 0 || b.drivers[len(b.drivers)-1] != driver {
		b.drivers = append(b.drivers, driver)
	}
	sets := b.addCounters(p)
	for _, s := range whole {
		p.first = append(p.first, int32(len(b.devices)))
		for i := range s.devices() {
			b.addDevice(p, s, i, sets)
		}
	}
	p.end = int32(len(b.devices))
	return p
}

// addCounters returns the numbers of a pool's counters, by set and name.
func (b *stocktaking) addCounters(p *pool) (sets map[string]map[string]int32) {
	for _, s := range p.slices {
		for _, set := range s.Spec.SharedCounters {
			if sets == nil {
				sets = map[string]map[string]int32{}
				b.pools++
			}
			if sets[set.Name] != nil {
				p.flaw = fmt.Sprintf("two counter sets are called %q", set.Name)
			}
			sets[set.Name] = map[string]int32{}
			for _, name := range slices.Sorted(maps.Keys(set.Counters)) {
				sets[set.Name][name] = int32(len(b.counters))
				b.counters = append(b.counters, counter{measureOf(set.Counters[name].Value), int32(b.pools - 1)})
			}
		}
	}
	return sets
}

func (b *stocktaking) addDevice(p *pool, s *slice, i int, sets map[string]map[string]int32) {
	number, source := int32(len(b.devices)), &s.Spec.Devices[i]
	d := device{
		Device: source, slice: s, reach: s.reaches[min(i, len(s.reaches)-1)], shareable: isTrue(source.AllowMultipleAllocations),
		driver: int32(len(b.drivers) - 1), profile: b.profiler.number(source), pool: -1, home: unoffered, twin: number, readers: &p.readers[len(p.first)-1],
	}
	d.taints = b.taintsOf(&d)
	if d.shareable {
		d.amounts, b.amounts = int32(b.amounts), b.amounts+len(source.Capacity)
	}
	for _, use := range source.ConsumesCounters {
		if sets[use.CounterSet] == nil {
			p.flaw = fmt.Sprintf("there is no counter set %q", use.CounterSet)
			continue
		}
		d.pool = int32(b.pools - 1)
		for _, name := range slices.Sorted(maps.Keys(use.Counters)) {
			if c, known := sets[use.CounterSet][name]; known {
				d.addDraw(c, b.counters[c].amount(use.Counters[name].Value))
			} else {
				p.flaw = fmt.Sprintf("the counter set %q has no counter %q", use.CounterSet, name)
			}
		}
	}
	if twin, known := b.byID[d.id()]; known {
		d.twin, b.devices[twin].twin = b.devices[twin].twin, number
		p.repeats = p.repeats || twin >= p.first[0]
	}
	b.byID[d.id()], b.devices = number, append(b.devices, d)
}

func (d *device) addDraw(counter int32, amount int64) {
	if i := slices.IndexFunc(d.draws, func(w draw) bool { return w.counter == counter }); i >= 0 {
		d.draws[i].amount += amount
	} else {
		d.draws = append(d.draws, draw{counter, amount})
	}
}

func (b *stocktaking) taintsOf(d *device) []resourcev1.DeviceTaint {
	taints, name := slices.Clip(d.Taints), d.id()
	for _, rules := range [...][]*resourcev1.DeviceTaintRule{b.rules[""], b.rules[name.pool]} {
		for _, r := range rules {
			s := r.Spec.DeviceSelector
			if (s.Driver == nil || *s.Driver == name.driver) && (s.Pool == nil || *s.Pool == name.pool) && (s.Device == nil || *s.Device == name.name) {
				taints = append(taints, r.Spec.Taint)
			}
		}
	}
	return taints
}
