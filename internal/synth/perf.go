package synth

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
)

// These scenarios take their node size, pod size and number of running pods from
// Kubernetes' scheduler_perf, but split the pending pods into many workloads.

var perfPod = res{cpu: 100, mem: 500}

// perf adds the nodes and the pending pods, and returns the workloads.
func (c *cluster) perf(pending int) []*workload {
	for i := range c.scaled(5000) {
		c.addNode(fmt.Sprintf("node-%05d", i), zones[i%len(zones)], res{cpu: 4000, mem: 32 * gi}, res{})
	}
	ws := make([]*workload, max(100, c.scaled(100)))
	for i := range ws {
		ws[i] = c.newWorkload("ReplicaSet", "perf", fmt.Sprintf("app-%03d", i), perfPod)
		ws[i].limited = true
	}
	for i := range c.scaled(pending) {
		c.enqueue(ws[i%len(ws)], 1)
	}
	shuffle(c, c.pending)
	return ws
}

// background puts one unconstrained running pod on every node.
func (c *cluster) background() {
	w := c.newWorkload("ReplicaSet", "perf", "background", perfPod)
	w.limited = true
	for _, n := range c.nodes {
		c.bind(w, n)
	}
}

func basic(c *cluster) {
	c.perf(50000)
	c.background()
}

func antiAffinity(c *cluster) {
	ws := c.perf(10000)
	for _, w := range ws {
		w.requireApart(hostKey)
	}
	for i, n := range c.Perm(len(c.nodes))[:c.scaled(1000)] {
		c.bind(ws[i%len(ws)], c.nodes[n])
	}
}

// affinity keeps each workload in one zone. Half already run somewhere; the rest may choose.
func affinity(c *cluster) {
	ws := c.perf(10000)
	for _, w := range ws {
		w.requireNear(zoneKey)
	}
	perZone := len(ws) / 2 / len(zones)
	for i, n := range c.nodes {
		c.bind(ws[c.IntN(perZone)*len(zones)+i%len(zones)], n)
	}
}

func spread(c *cluster) {
	for i, w := range c.perf(10000) {
		w.spreadOver(zoneKey, []int32{5, 1}[i%2], v1.DoNotSchedule)
	}
	c.background()
}

func preferred(c *cluster) {
	ws := c.perf(10000)
	pools := []string{"a", "b", "c", "d", "e"}
	for _, w := range ws {
		w.preferNodes(pick[int32](c, 10, 50, 100), in(poolKey, pick(c, pools...)))
		w.preferApart(hostKey, pick[int32](c, 1, 50, 100))
		w.spreadOver(zoneKey, 5, v1.ScheduleAnyway)
	}
	for i, n := range c.nodes {
		n.labels[poolKey] = pools[i%len(pools)]
		c.bind(pick(c, ws...), n)
	}
}

// unique gives every pod requests that no other pod has.
func unique(c *cluster) {
	for i := range c.scaled(5000) {
		c.addMachine("node", zones[i%len(zones)], pick(c,
			machine{"m.xlarge", 4, 16, 0}, machine{"r.xlarge", 4, 32, 0},
			machine{"c.2xlarge", 8, 16, 0}, machine{"m.2xlarge", 8, 32, 0}))
	}
	seen := map[res]bool{}
	for len(seen) < c.scaled(10000) {
		r := res{cpu: 100 + c.IntN(3700), mem: 128 + c.IntN(13*gi)}
		if !seen[r] {
			c.enqueue(c.newWorkload("Job", "batch", fmt.Sprintf("task-%05d", len(seen)), r), 1)
			seen[r] = true
		}
	}
}

// services has nothing but the policy to spread its pods.
func services(c *cluster) {
	cpu := 0
	for i := range c.scaled(500) {
		m := pick(c, machine{"m.2xlarge", 8, 32, 0}, machine{"m.4xlarge", 16, 64, 0}, machine{"c.4xlarge", 16, 32, 0}, machine{"r.2xlarge", 8, 64, 0})
		c.addMachine("node", zones[i%len(zones)], m)
		cpu += m.cores * 300
	}
	for i := 0; cpu > 0; i++ {
		r := res{cpu: pick(c, 100, 100, 250, 250, 500, 500, 1000, 2000)}
		r.mem = r.cpu * pick(c, 1, 2, 2, 4, 4, 8) * gi / 1000
		replicas := int(2 * c.pareto(30))
		c.enqueue(c.newWorkload("ReplicaSet", "services", fmt.Sprintf("app-%04d", i), r), replicas)
		cpu -= replicas * r.cpu
	}
	c.arriveInBursts()
}
