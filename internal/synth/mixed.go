package synth

import (
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
)

var (
	low      = priorityClass{"batch-low", -100}
	normal   = priorityClass{}
	high     = priorityClass{"production", 1000}
	critical = priorityClass{"platform", 100000}
)

type pool struct {
	name          string
	count         int     // nodes at scale 1
	pods          int     // running pods at scale 1, not counting daemons
	before, after float64 // CPU load aimed at without and with the pending pods
	gibPerCore    []int
	taint         *v1.Taint
	machines      []machine
	nodes         []*node
}

func mixedPools() []*pool {
	m2, m4, m8 := machine{"m.2xlarge", 8, 32, 0}, machine{"m.4xlarge", 16, 64, 0}, machine{"m.8xlarge", 32, 128, 0}
	usual, lean := []int{1, 2, 2, 4, 4, 4, 8}, []int{1, 1, 2, 2}
	return []*pool{
		{"system", 100, 1000, .50, .65, usual, taint("CriticalAddonsOnly", "", "NoSchedule"), []machine{m2}, nil},
		{"general", 2500, 50000, .68, .85, usual, nil, []machine{m2, m4, m4, m8}, nil},
		{"compute", 600, 7200, .65, .85, lean, nil, []machine{{"c.4xlarge", 16, 32, 0}, {"c.8xlarge", 32, 64, 0}}, nil},
		{"memory", 500, 5000, .60, .78, []int{6, 8, 8, 10}, taint("dedicated", "memory", "NoSchedule"), []machine{{"r.4xlarge", 16, 128, 0}, {"r.8xlarge", 32, 256, 0}}, nil},
		{"spot", 800, 16000, .72, 1.05, usual, taint("example.com/spot", "true", "NoSchedule"), []machine{m4, m8}, nil},
		{"arm", 300, 4800, .60, .78, usual, taint("kubernetes.io/arch", "arm64", "NoSchedule"), []machine{{"a.4xlarge", 16, 64, 0}}, nil},
		{"gpu", 150, 450, .40, .50, usual, taint("nvidia.com/gpu", "", "NoSchedule"), []machine{{"g.12xlarge", 48, 192, 4}, {"p.24xlarge", 96, 768, 8}}, nil},
		{"edge", 50, 550, .50, .65, lean, taint("dedicated", "edge", "NoSchedule"), []machine{{"c.2xlarge", 8, 16, 0}}, nil},
	}
}

// mixed is a production-like cluster. The spot pool is oversubscribed on purpose.
func mixed(c *cluster) {
	pools := mixedPools()
	for _, p := range pools {
		for i := range max(len(zones), c.scaled(p.count)) {
			n := c.addMachine(p.name, zones[i%len(zones)], pick(c, p.machines...))
			n.labels[poolKey] = p.name
			if p.name == "arm" {
				n.labels["kubernetes.io/arch"] = "arm64"
			}
			if p.taint != nil {
				n.taints = append(n.taints, *p.taint)
			}
			if c.chance(0.02) {
				n.taints = append(n.taints, *taint("DeletionCandidateOfClusterAutoscaler", "1767225000", "PreferNoSchedule"))
			}
			n.cordoned, n.down = c.chance(0.005), c.chance(0.002)
			p.nodes = append(p.nodes, n)
		}
	}
	c.addDaemons()
	m := &mixer{cluster: c}
	sum := 0
	for _, p := range pools { // rounding running sums keeps the pending total exact
		pending := c.scaled((sum+p.pods)*20000/85000) - len(c.pending)
		sum += p.pods
		m.populate(p, c.scaled(p.pods), max(1, pending))
	}
	c.arriveInBursts()
}

func (c *cluster) addDaemons() {
	for _, d := range []struct {
		name string
		size res
		port int
	}{{"network", res{cpu: 100, mem: 128}, 0}, {"log-shipper", res{cpu: 100, mem: 256}, 0}, {"node-metrics", res{cpu: 50, mem: 64}, 9100}} {
		w := c.newWorkload("DaemonSet", "kube-system", d.name, d.size)
		w.class, w.hostPort = priorityClass{"system-node-critical", 2000001000}, d.port
		w.spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		for _, n := range c.nodes {
			c.bind(w, n)
		}
	}
}

// budget steers request sizes so that a number of pods adds up to about an amount of CPU.
type budget struct{ pods, cpu int }

func (b *budget) spend(pods int, r res) { b.pods, b.cpu = b.pods-pods, b.cpu-pods*r.cpu }

// populate gives p its pending workloads (new ones, scale-ups and rollouts), then steady ones.
func (m *mixer) populate(p *pool, running, pending int) {
	var alloc, free int
	for _, n := range p.nodes {
		alloc, free = alloc+n.alloc.cpu, free+n.free.cpu
	}
	old := &budget{running, int(p.before*float64(alloc)) - (alloc - free)}
	fresh := &budget{pending, int((p.after - p.before) * float64(alloc))}
	m.phase = 0
	for _, count := range m.split(pending, (pending+10)/20) {
		existing := 0
		if m.chance(0.55) {
			existing = min(old.pods/4, int(float64(count)*(0.5+2*m.Float64()))+1)
		}
		a := m.newApp(p, count+existing, fresh)
		w := a.workload
		if w.kind == "ReplicaSet" && m.chance(0.4) { // a rollout: the running pods have the previous template
			previous := *w
			previous.labels = maps.Clone(w.labels)
			previous.labels["app.kubernetes.io/version"] = "1"
			m.revise(&previous)
			w = &previous
		}
		old.spend(m.settle(a, w, existing), w.request())
		m.enqueue(a.workload, count)
		fresh.spend(count, w.request())
	}
	m.phase = 1
	for stuck := 0; old.pods > 0 && stuck < 1000; {
		count := min(old.pods, int(4*m.pareto(150))-2)
		a := m.newApp(p, count, old)
		placed := m.settle(a, a.workload, count)
		old.spend(placed, a.request())
		if placed == 0 {
			stuck++
		}
	}
}

// settle binds up to count pods of w where all of a's hard rules hold, and returns how many.
func (m *mixer) settle(a *app, w *workload, count int) int {
	var claims []string
	if a.alone {
		claims = append(claims, w.app)
	}
	if w.hostPort != 0 {
		claims = append(claims, fmt.Sprint(w.hostPort))
	}
	accepts := func(n *node) bool {
		for _, claim := range claims {
			if n.claims[claim] {
				return false
			}
		}
		return n.hasRoom(w.request()) && n.labels[a.key] == a.value && (!a.zonal || n.labels[zoneKey] == volumeZone(w.next))
	}
	for placed := range count {
		var best *node // of two that accept, the one with more free CPU
		for try, found := 0, 0; try < 300 && found < 2; try++ {
			if n := pick(m.cluster, a.pool.nodes...); accepts(n) {
				found++
				if best == nil || n.free.cpu > best.free.cpu {
					best = n
				}
			}
		}
		if best == nil {
			return placed
		}
		for _, claim := range claims {
			best.claims[claim] = true
		}
		m.bind(w, best)
	}
	return count
}
