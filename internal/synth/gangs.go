package synth

import "fmt"

const (
	rackKey  = "example.com/rack"
	groupKey = "scheduling.x-k8s.io/pod-group"
)

type podGroup struct {
	namespace, name string
	minMember       int
}

type jobSize struct{ workers, gpusEach int }

func (j jobSize) gpus() int { return j.workers * j.gpusEach }

// gangs is a GPU cluster in racks of 20, and training jobs that ask for 130% of it.
func gangs(c *cluster) {
	for i := range c.scaled(1000) {
		rack := i / 20
		n := c.addMachine("gpu", zones[rack%len(zones)], machine{"p.24xlarge", 96, 1024, 8})
		n.labels[rackKey] = fmt.Sprintf("rack-%03d", rack)
	}
	for i, size := range c.jobSizes(c.scaled(400), len(c.nodes)*8*13/10) {
		g := podGroup{fmt.Sprintf("lab-%d", c.IntN(8)), fmt.Sprintf("train-%04d", i), size.workers}
		if size.workers >= 8 && c.chance(0.15) { // elastic
			g.minMember = size.workers * 3 / 4
		}
		class := pick(c, low, normal, normal, normal, high)
		role := func(name string, r res) *workload {
			w := c.newWorkload("Job", g.namespace, g.name, r)
			w.owner += "-" + name
			w.class, w.limited = class, true
			w.labels[groupKey], w.labels["app.kubernetes.io/component"] = g.name, name
			return w
		}
		roles := []*workload{role("worker", res{pick(c, 4000, 8000, 11000), pick(c, 32, 64, 112) * gi, 1}.times(size.gpusEach))}
		roles[0].indexed = true
		if c.chance(0.3) {
			roles = append(roles, role("launcher", res{cpu: pick(c, 1000, 2000, 4000), mem: 4 * gi}))
			c.enqueue(roles[1], 1)
			g.minMember++
		}
		c.enqueue(roles[0], size.workers)
		locality := c.Float64()
		for _, w := range roles {
			if locality < 0.1 && size.gpus() <= 64 {
				w.requireNear(rackKey)
			} else if locality < 0.3 {
				w.preferNear(rackKey, 100)
			}
		}
		c.groups = append(c.groups, g)
	}
	c.arriveInBursts()
}

// jobSizes draws mostly small jobs, then redraws some until they ask for about this many GPUs.
func (c *cluster) jobSizes(count, gpus int) []jobSize {
	draw := func() jobSize {
		workers := int(2 * c.pareto(64))
		if c.chance(0.7) { // usually a power of two
			for workers&(workers-1) != 0 {
				workers &= workers - 1
			}
		}
		return jobSize{workers, pick(c, 1, 1, 1, 2, 2, 4, 8, 8)}
	}
	jobs, excess := make([]jobSize, count), -gpus
	for i := range jobs {
		jobs[i] = draw()
		excess += jobs[i].gpus()
	}
	for try := 0; try < 100*count && max(excess, -excess) > gpus/500; try++ {
		i, j := c.IntN(count), draw()
		if e := excess - jobs[i].gpus() + j.gpus(); max(e, -e) < max(excess, -excess) {
			jobs[i], excess = j, e
		}
	}
	return jobs
}
