package synth

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// workload is a controller and its pod template.
type workload struct {
	namespace, app string
	kind           string // ReplicaSet, StatefulSet, DaemonSet or Job
	owner, uid     string
	hash           string
	labels         labels     // beyond those the controller adds
	spec           v1.PodSpec // scheduling fields copied into each pod's spec

	main, sidecar, logs, setup res  // containers: main, restartable init, second regular, plain init
	limited                    bool // limits equal requests
	claim                      *resourcev1.DeviceClaim
	hostPort                   int
	class                      priorityClass
	indexed                    bool // an Indexed Job
	next                       int  // next ordinal
}

type priorityClass struct {
	name  string
	value int32
}

type pod struct {
	*workload
	name    string
	ordinal int
	node    *node // where it is bound
}

func (c *cluster) newWorkload(kind, namespace, app string, main res) *workload {
	w := &workload{kind: kind, namespace: namespace, app: app, main: main, labels: labels{}}
	c.revise(w)
	return w
}

// revise gives w a fresh controller identity and template hash.
func (c *cluster) revise(w *workload) {
	w.uid, w.hash, w.owner = c.uid(), c.suffix(10), w.app
	if w.kind == "ReplicaSet" {
		w.owner += "-" + w.hash
	}
}

// request is what one pod of w counts against a node.
func (w *workload) request() res {
	run := w.main.plus(w.logs)
	return w.sidecar.plus(res{max(run.cpu, w.setup.cpu), max(run.mem, w.setup.mem), run.gpu})
}

// volumeZone is the zone of the disk that belongs to a StatefulSet ordinal.
func volumeZone(ordinal int) string { return zones[ordinal%len(zones)] }

func (c *cluster) newPod(w *workload) *pod {
	p := &pod{workload: w, ordinal: w.next}
	w.next++
	switch w.kind {
	case "StatefulSet":
		p.name = w.owner + "-" + strconv.Itoa(p.ordinal)
	default:
		for p.name == "" || c.taken[p.name] {
			p.name = p.namePrefix() + c.suffix(5)
		}
		c.taken[p.name] = true
	}
	return p
}

func (p *pod) namePrefix() string {
	if p.indexed {
		return fmt.Sprintf("%s-%d-", p.owner, p.ordinal)
	}
	return p.owner + "-"
}

// bind adds a running pod of w on n.
func (c *cluster) bind(w *workload, n *node) {
	p := c.newPod(w)
	p.node = n
	n.take(w.request())
	c.bound = append(c.bound, p)
}

// enqueue adds pending pods of w.
func (c *cluster) enqueue(w *workload, count int) {
	for range count {
		c.pending = append(c.pending, c.newPod(w))
	}
}

// plant adds a pending pod of w and sets room aside for it on n, so that a plan
// placing every pod is known to exist.
func (c *cluster) plant(w *workload, n *node) {
	c.enqueue(w, 1)
	n.take(w.request())
}
