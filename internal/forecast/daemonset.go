package forecast

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
	"github.com/flowsched/flowsched/rollout"
)

func (w *world) daemonHistory(set *appsv1.DaemonSet) (h *history, pods []*v1.Pod) {
	h = &history{saved: w.savedTemplates(idOf(set), set.Spec.Selector)}
	if live, ok := w.live[idOf(set)].(*appsv1.DaemonSet); ok {
		status, generation := &live.Status, live.Annotations[appsv1.DeprecatedTemplateGeneration]
		done := status.DesiredNumberScheduled > 0 && status.UpdatedNumberScheduled == status.DesiredNumberScheduled && status.ObservedGeneration >= live.Generation
		h.live = &defaulted(live).Spec.Template
		h.hasLive = func(pod *v1.Pod) (has, known bool) {
			label := pod.Labels[workload.GenerationLabel]
			return done || label == generation, done || label != "" && generation != ""
		}
	}
	return h, w.pods.of(idOf(set), set.Spec.Selector)
}

func (w *world) daemonSetUnderway(set *appsv1.DaemonSet) bool {
	h, pods := w.daemonHistory(set)
	if len(pods) == 0 {
		nodes, err := workload.DaemonNodes(set, w.sortedNodes, w.taints())
		return err != nil || slices.ContainsFunc(nodes, func(node rollout.DaemonNode) bool { return node.Run })
	}
	return set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType && h.outdated(pods)
}

func (w *world) readDaemonSet(s *subject, set *appsv1.DaemonSet) error {
	nodes, err := workload.DaemonNodes(set, w.sortedNodes, w.taints())
	if err != nil {
		return invalid(set, err)
	}
	wanted, byName := 0, make(map[string]rollout.DaemonNode, len(nodes))
	for _, node := range nodes {
		wanted, byName[node.Name] = wanted+count(node.Run), node
	}
	spec, err := rollout.FromDaemonSet(set, int32(wanted))
	if err != nil {
		return err
	}
	s.limits = spec.Limits
	h, pods := w.daemonHistory(set)
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(count(a.Spec.NodeName == "")-count(b.Spec.NodeName == ""), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	updated, label := h.enter(w, s, pods, &set.Spec.Template)
	updated.template = workload.DaemonTemplate(set, label)
	if wanted == 0 {
		s.warn("it selects and tolerates no node")
	}
	if spec.OnDelete {
		s.warnOfOldPods()
	}
	s.control = func(r *run) controller {
		c := &daemonSet{run: r, spec: spec, updated: updated, nodes: byName, pods: map[string][]*replica{}, isBusy: map[string]bool{}}
		for _, node := range nodes {
			if node.Run {
				c.touch(node.Name)
			}
		}
		shuffle(r.play.luck, c.busy)
		return c
	}
	if spec.Surge > 0 {
		s.relaxLimit, s.relaxed = 1, func(int32) (metav1.Object, Fix) {
			edited := set.DeepCopy()
			edited.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
			return edited, Fix{MaxUnavailable: 1, Message: "set maxSurge to 0 and maxUnavailable to 1"}
		}
	}
	return nil
}

// exactWaves is how many waves of a DaemonSet are played one by one. Its nodes do not
// depend on each other, so once nothing else moves the rest can be played at once, and
// 5,000 nodes do not cost 5,000 plans. BenchmarkForecastRelease would notice a change.
const exactWaves = 100

// daemonSet plays the DaemonSet controller through package rollout. It shows that only
// the nodes that matter to a move, so that a rollout of one node at a time costs no
// more than the number of nodes.
type daemonSet struct {
	*run
	spec    rollout.DaemonSet
	updated *revision
	nodes   map[string]rollout.DaemonNode // without pods
	pods    map[string][]*replica

	// Waiting nodes had one pod, available and outdated, when they were last looked at.
	// Busy nodes are neither that nor done.
	busy, waiting []string
	isBusy        map[string]bool
	waves         int
}

func (c *daemonSet) touch(node string) {
	if !c.isBusy[node] {
		c.isBusy[node], c.busy = true, append(c.busy, node)
	}
}

func (c *daemonSet) node(name string) rollout.DaemonNode {
	node := c.nodes[name]
	node.Name = name
	for _, r := range c.pods[name] {
		node.Pods = append(node.Pods, r.view())
	}
	return node
}

// atRest reports whether a node has the one available pod that it should have.
func (c *daemonSet) atRest(name string) bool {
	pods := c.pods[name]
	return c.nodes[name].Run && len(pods) == 1 && pods[0].ready && !pods[0].leaving
}

// view returns the busy nodes, and as many waiting ones as a move can take.
func (c *daemonSet) view() (nodes []rollout.DaemonNode) {
	c.busy = slices.DeleteFunc(c.busy, func(name string) bool {
		if !c.atRest(name) && (c.nodes[name].Run || len(c.pods[name]) > 0) {
			nodes = append(nodes, c.node(name))
			return false
		}
		if c.atRest(name) && !c.pods[name][0].revision.updated {
			c.waiting = append(c.waiting, name)
		}
		delete(c.isBusy, name)
		return true
	})
	outdated := func(name string) bool { return !c.isBusy[name] && c.atRest(name) && !c.pods[name][0].revision.updated }
	for len(c.waiting) > 0 && !outdated(c.waiting[0]) {
		c.waiting = c.waiting[1:]
	}
	most := len(nodes) + int(c.spec.Surge) + int(c.spec.Unavailable)
	for i := 0; i < len(c.waiting) && len(nodes) < most; i++ {
		if outdated(c.waiting[i]) {
			nodes = append(nodes, c.node(c.waiting[i]))
		}
	}
	return nodes
}

func (c *daemonSet) move() (moved bool) {
	if c.waves >= exactWaves && !c.summing && c.play.onlyDaemonsMove() {
		c.summing = true
		c.spec.Surge, c.spec.Unavailable = min(c.spec.Surge, 1)*c.spec.Replicas, min(c.spec.Unavailable, 1)*c.spec.Replicas
	}
	create, remove := c.spec.Next(c.view())
	c.waves += count(len(remove) > 0)
	for _, node := range create {
		created := c.create(c.updated, func(pod *v1.Pod) []*v1.PersistentVolumeClaim {
			workload.Pin(pod, node)
			return nil
		})
		if !created {
			break
		}
		moved = true
	}
	for _, name := range remove {
		c.remove(c.play.replicas[model.NewKey(c.key.Namespace, name)])
	}
	return moved || len(remove) > 0
}

// onlyDaemonsMove reports whether every other kind of workload is done or waits for room.
func (p *play) onlyDaemonsMove() bool {
	other := func(r *run) bool { return r != nil && r.kind != kindDaemonSet }
	return !slices.ContainsFunc(p.runs, func(r *run) bool { return other(r) && r.dirty }) &&
		!slices.ContainsFunc(slices.Concat(p.starting, p.leaving), func(r *replica) bool { return other(r.run) && r.why == nil })
}

func (c *daemonSet) changed(r *replica) {
	node := workload.NodeOf(r.pod)
	c.touch(node)
	if r.gone {
		c.pods[node] = slices.DeleteFunc(c.pods[node], func(other *replica) bool { return other == r })
	} else if !slices.Contains(c.pods[node], r) {
		c.pods[node] = append(c.pods[node], r)
	}
}

func (c *daemonSet) complete() bool { return c.spec.Complete(c.view()) }
