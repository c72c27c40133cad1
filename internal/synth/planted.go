package synth

import (
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// contended has exactly one slot per pod. Each workload accepts a few pools, some of
// them more popular than others, and sometimes only some of the zones.
func contended(c *cluster) {
	slot := res{cpu: 2000, mem: 8 * gi}
	pools := make([]string, int(40*math.Sqrt(c.scale)))
	for i := range pools {
		pools[i] = fmt.Sprintf("pool-%03d", i)
	}
	for i := range c.scaled(1000) {
		n := c.addNode(fmt.Sprintf("node-%05d", i), pick(c, zones...), slot.times(8).plus(res{mem: 2 * gi}), res{mem: 2 * gi})
		n.labels[poolKey] = pools[i%len(pools)]
	}
	shuffle(c, pools)
	full := func(n *node) bool { return !n.hasRoom(slot) }
	for open := slices.Clone(c.nodes); len(open) > 0; open = slices.DeleteFunc(open, full) {
		// Build the set around a node that still has room, so that the workload gets a pod.
		home := pick(c, open...)
		okPools, okZones := []string{home.labels[poolKey]}, zones
		for range pick(c, 0, 1, 1, 2, 2, 3, 5) {
			okPools = append(okPools, pools[int(float64(len(pools))*c.Float64()*c.Float64())])
		}
		terms := []v1.NodeSelectorRequirement{in(poolKey, okPools...)}
		if c.chance(0.25) {
			okZones = []string{home.labels[zoneKey], pick(c, zones...)}
			terms = append(terms, in(zoneKey, okZones...))
		}
		w := c.newWorkload("ReplicaSet", "contended", "app-"+c.suffix(8), slot)
		w.requireNodes(terms...)
		var eligible []*node
		for _, n := range open {
			if slices.Contains(okPools, n.labels[poolKey]) && slices.Contains(okZones, n.labels[zoneKey]) {
				eligible = append(eligible, n)
			}
		}
		for left := int(15 * c.pareto(12)); left > 0 && len(eligible) > 0; left-- {
			c.plant(w, pick(c, eligible...))
			eligible = slices.DeleteFunc(eligible, full)
		}
	}
	shuffle(c, c.pending)
}

// packable is a workload of the tight scenario.
type packable struct {
	*workload
	key, value string // node selector, if any
	alone      bool   // at most one pod per node
}

// tight fills each node to about 97% of both its CPU and its memory.
func tight(c *cluster) {
	machines := []machine{{"m.4xlarge", 16, 64, 0}, {"m.8xlarge", 32, 128, 0}, {"c.8xlarge", 32, 64, 0}, {"r.4xlarge", 16, 128, 0}}
	var menu []*packable // popular workloads appear several times
	for i := range max(60, c.scaled(200)) {
		cpu := pick(c, 500, 750, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000)
		mem := max(512, cpu*pick(c, 1, 2, 2, 3, 4, 4, 6, 8, 10)*gi/1000/256*256)
		w := &packable{workload: c.newWorkload("ReplicaSet", "tight", fmt.Sprintf("app-%03d", i), res{cpu: cpu, mem: mem})}
		switch c.IntN(10) {
		case 0:
			w.key, w.value = zoneKey, pick(c, zones...)
		case 1:
			w.key, w.value = typeKey, pick(c, machines...).name
		}
		if w.key != "" {
			w.selectNodes(w.key, w.value)
		}
		w.alone = c.chance(0.15)
		if w.alone {
			w.requireApart(hostKey)
		}
		for range int(c.pareto(10)) {
			menu = append(menu, w)
		}
	}
	for i := range c.scaled(1000) {
		n := c.addMachine("node", zones[i%len(zones)], pick(c, machines...))
		for _, w := range c.fill(n, menu) {
			c.plant(w.workload, n)
		}
	}
	shuffle(c, c.pending)
}

// fill tries random sets of pods for n and returns the one nearest to 97% of both resources.
func (c *cluster) fill(n *node, menu []*packable) (best []*packable) {
	bestMiss := math.Inf(1)
	for try := 0; try < 3000 && bestMiss > 0.015; try++ {
		var set []*packable
		free := n.alloc
		for misses := 0; misses < 12; {
			w := pick(c, menu...)
			if !w.main.fits(free) || n.labels[w.key] != w.value || w.alone && slices.Contains(set, w) {
				misses++
				continue
			}
			set, free = append(set, w), free.minus(w.main)
		}
		miss := max(math.Abs(float64(free.cpu)/float64(n.alloc.cpu)-0.03), math.Abs(float64(free.mem)/float64(n.alloc.mem)-0.03))
		if miss < bestMiss {
			best, bestMiss = set, miss
		}
	}
	return best
}
