package synth

import (
	"fmt"
	"math"

	v1 "k8s.io/api/core/v1"
)

// mixer draws the applications of the mixed scenario.
type mixer struct {
	*cluster
	apps            int
	pods, scattered [2]int // all pods, and those with anti-affinity or spread; by phase
	phase           int    // 0 while drawing pending workloads, 1 for steady ones
}

// app is a workload, with its hard rules in the form that placing its running pods needs.
type app struct {
	*workload
	pool       *pool
	key, value string // a node label it requires besides the pool's
	alone      bool   // at most one pod per node
	zonal      bool   // pods take the zones in turn
}

func (m *mixer) newApp(p *pool, replicas int, b *budget) *app {
	c := m.cluster
	m.apps++
	kind, stem := "ReplicaSet", pick(c, "api", "web", "worker", "gateway", "search", "feed")
	switch {
	case p.name == "spot" && c.chance(0.7), p.name != "edge" && c.chance(0.05):
		kind, stem = "Job", pick(c, "etl", "build", "render")
	case p.name != "spot" && replicas <= 60 && (c.chance(0.1) || p.name == "memory" && c.chance(0.4)):
		kind, stem = "StatefulSet", pick(c, "db", "queue", "cache")
	}
	w := c.newWorkload(kind, fmt.Sprintf("team-%02d", c.IntN(60)), fmt.Sprintf("%s-%04d", stem, m.apps), res{})
	w.labels["app.kubernetes.io/component"], w.labels["app.kubernetes.io/version"] = stem, "2"
	a := &app{workload: w, pool: p, zonal: kind == "StatefulSet"}
	switch {
	case p.name == "system" || p.name == "edge":
		w.class = critical
	case kind == "Job":
		w.class = pick(c, low, low, normal)
	default:
		w.class = pick(c, normal, normal, high)
	}
	m.size(a, replicas, b)
	few := replicas <= len(p.nodes)/4
	if few && kind == "ReplicaSet" && (c.chance(0.03) || p.name == "edge") {
		w.hostPort = 7000 + c.IntN(12) // few enough that workloads collide
	}
	m.scatter(a, replicas, few)
	m.target(a, replicas)
	return a
}

// size picks round requests around the mean that the budget has left.
func (m *mixer) size(a *app, replicas int, b *budget) {
	c := m.cluster
	spread := 1.0
	if replicas > b.pods/20 { // one large workload must not use up the budget
		spread = 0.25
	}
	want := float64(b.cpu) / float64(max(1, b.pods)) * math.Exp(spread*c.NormFloat64()-spread*spread/2)
	if c.chance(0.2) {
		a.sidecar = res{cpu: 100, mem: 128}
	}
	if c.chance(0.15) {
		a.logs = res{cpu: pick(c, 10, 25, 50), mem: pick(c, 32, 64)}
	}
	want -= float64(a.sidecar.cpu + a.logs.cpu)
	cpu := 50
	for _, v := range []int{100, 150, 200, 250, 300, 400, 500, 600, 750, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 6000, 8000, 12000} {
		if v <= a.pool.machines[0].cores*750 && math.Abs(float64(v)-want) < math.Abs(float64(cpu)-want) {
			cpu = v
		}
	}
	mem := max(64, cpu*pick(c, a.pool.gibPerCore...)*gi/1000/64*64)
	a.main = res{cpu: cpu, mem: min(mem, a.pool.machines[0].gib*gi*3/4)}
	if a.pool.name == "gpu" {
		a.main.gpu = pick(c, 1, 1, 1, 1, 2, 2, 4)
	}
	if c.chance(0.15) { // sometimes larger than the containers that follow it
		a.setup = res{cpu: pick(c, 50, 100, 500), mem: pick(c, 64, 256, 1024)}
	}
	a.limited = c.chance(0.25)
}

// scatter gives about a quarter of the pods anti-affinity or topology spread.
func (m *mixer) scatter(a *app, replicas int, few bool) {
	c := m.cluster
	odds := 0.5
	if 4*m.scattered[m.phase] > m.pods[m.phase] {
		odds = 0.08
	}
	m.pods[m.phase] += replicas
	if a.kind == "Job" || !c.chance(odds) {
		return
	}
	m.scattered[m.phase] += replicas
	switch roll := c.IntN(10); {
	case roll < 1 && replicas <= len(zones):
		a.zonal = true
		a.requireApart(zoneKey)
	case roll < 4 && few:
		a.alone = true
		a.requireApart(hostKey)
		if roll == 3 {
			a.zonal = true
			a.spreadOver(zoneKey, 1, v1.DoNotSchedule)
		}
	case roll < 7:
		a.zonal = true
		a.spreadOver(zoneKey, pick[int32](c, 1, 1, 2, 5), v1.DoNotSchedule)
		if roll == 6 {
			a.spreadOver(hostKey, 1, v1.ScheduleAnyway)
		}
	case roll < 9:
		a.preferApart(hostKey, 100)
	default:
		a.spreadOver(zoneKey, 1, v1.ScheduleAnyway)
	}
}

// target says which nodes a accepts. Many workloads may also run outside their own pool.
func (m *mixer) target(a *app, replicas int) {
	c, p := m.cluster, a.pool
	if p.taint != nil {
		a.tolerate(p.taint)
	}
	switch roll := c.IntN(10); {
	case p.name == "gpu": // the request is enough
	case p.name == "arm":
		a.selectNodes("kubernetes.io/arch", "arm64")
	case p.name == "general" && roll < 6:
	case p.name == "general" && roll < 8:
		a.requireNodes(in(poolKey, "general", "compute"))
	case p.name == "general" && roll < 9:
		a.requireNodes(v1.NodeSelectorRequirement{Key: poolKey, Operator: v1.NodeSelectorOpNotIn, Values: []string{"compute"}})
	case (p.name == "spot" || p.name == "compute" || p.name == "memory") && a.kind == "ReplicaSet" && roll < 4:
		a.preferNodes(pick[int32](c, 50, 100), in(poolKey, p.name))
	default:
		a.selectNodes(poolKey, p.name)
	}
	if !a.zonal && replicas <= len(p.nodes)/10 && c.chance(0.1) {
		a.key = pick(c, zoneKey, typeKey)
		a.value = pick(c, p.nodes...).labels[a.key]
		a.selectNodes(a.key, a.value)
	}
}
