package forecast

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/place/pack"
)

// luck is what a real cluster leaves to chance: when each workload is applied, which pod
// the scheduler takes next, which of several good nodes it picks, which of several equal
// pods a controller removes or the scheduler preempts, and how soon pods start and stop. It is seeded, and a nil
// luck leaves nothing to chance.
type luck struct {
	*rand.Rand
	// fine luck treats each pod on its own. Coarse luck varies only the order of whole
	// waves, and so costs no more plans than a play without luck.
	fine bool
	// slowExit is how likely a deleted pod is to hold its room for a while.
	slowExit float64

	// The weights of this play's node scores, in the unit of the Cost hook.
	noise, spread, balance float64
	used                   map[string]usage // by node, beyond the snapshot's
	costs                  map[string]int32
}

// The Cost hook's 100 is a pod's whole preferred node affinity, which kube-scheduler
// weighs at 200, so these are half of its points. The oracle in
// internal/conformance/release would notice a change.
const (
	loadWeight = 50 // NodeResourcesFit
	// The greatest weights of NodeResourcesBalancedAllocation, and of the default spread
	// for each sibling on a node. Both depend on the version and on the other nodes.
	maxBalanceWeight, maxSpreadWeight = 25, 60
	// maxNoise stands for ties, for images that a node has, and for requests that are left out.
	maxNoise = 20
	// maxDelay is in rounds, of which a workload's first wave takes about two.
	maxDelay = 4
	// maxSpared is how many victims of one preemption may be swapped for others.
	maxSpared = 4
	// maxAutoscalerDelay lets a short rollout finish within an autoscaler's period of 15 seconds.
	maxAutoscalerDelay = 20
)

func newLuck(seed int, fine bool) *luck {
	l := &luck{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), fine: fine, slowExit: 1, used: map[string]usage{}}
	if fine {
		l.slowExit = []float64{0, 0.5, 1, 1}[seed%4]
	}
	l.noise, l.spread, l.balance = 1+l.Float64()*maxNoise, l.Float64()*maxSpreadWeight, l.Float64()*maxBalanceWeight
	return l
}

func (l *luck) choosesNodes() bool { return l != nil && l.fine }

// hurries reports whether kubelets act before the controllers have come to rest.
func (l *luck) hurries() bool { return l != nil && l.fine && l.IntN(4) == 0 }

// dawdles reports whether a pod takes another round to start or to stop.
func (l *luck) dawdles() bool { return l != nil && l.fine && l.IntN(2) == 0 }

func (l *luck) lingers() bool { return l != nil && l.Float64() < l.slowExit }

func (l *luck) delay() int {
	if l == nil || l.IntN(2) == 0 {
		return 0
	}
	return l.IntN(maxDelay + 1)
}

func (l *luck) autoscalerDelay() int {
	if l == nil {
		return 0
	}
	return l.IntN(maxAutoscalerDelay + 1)
}

// pick chooses among queues that are in order of priority. New pods arrive in any
// order, but one that is waiting already goes before those of lower priority.
func (l *luck) pick(due []*queue) int {
	if l == nil {
		return 0
	}
	i := l.IntN(len(due))
	if first := slices.IndexFunc(due, func(q *queue) bool { return q.pods[0].why != nil && q.priority() > due[i].priority() }); first >= 0 {
		return first
	}
	return i
}

func shuffle[T any](l *luck, list []T) {
	if l != nil {
		l.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
}

// usage is CPU and memory.
type usage [2]float64

func usageOf(list v1.ResourceList) usage {
	return usage{list.Cpu().AsApproximateFloat64(), list.Memory().AsApproximateFloat64()}
}

func podUsage(pod *v1.Pod) usage {
	return usageOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

func (a usage) plus(b usage, sign float64) usage { return usage{a[0] + sign*b[0], a[1] + sign*b[1]} }

func (l *luck) count(pod *v1.Pod, node string, sign float64) {
	if l.choosesNodes() {
		l.used[node] = l.used[node].plus(podUsage(pod), sign)
	}
}

// scoreNodes ranks the nodes for the next plan roughly as kube-scheduler's default
// scores do, if that plan is for one pod. The engine adds the pod's own preferences.
func (l *luck) scoreNodes(p *play, pods []*replica) {
	if !l.choosesNodes() {
		return
	}
	l.costs = make(map[string]int32, len(p.sortedNodes))
	if len(pods) != 1 {
		return
	}
	r, siblings, inZone := pods[0], map[string]float64{}, map[string]float64{}
	if r.run != nil && len(r.pod.Spec.TopologySpreadConstraints) == 0 {
		for _, other := range r.run.members {
			if node := p.nodes[other.node]; node != nil && !other.gone && !other.leaving && (other.revision == r.revision || r.run.kind == kindStatefulSet) {
				siblings[other.node]++
				inZone[node.Labels[v1.LabelTopologyZone]]++
			}
		}
	}
	own, direction := podUsage(r.pod), 1.0
	if p.config.Policy == pack.Pack {
		direction = -1
	}
	fewest := math.Inf(1)
	for _, zone := range p.scored.zones {
		fewest = min(fewest, inZone[zone])
	}
	for i, node := range p.sortedNodes {
		after, room := p.scored.used[i].plus(l.used[node.Name], 1).plus(own, 1), p.scored.room[i]
		cpu, memory := min(after[0]/max(room[0], 1e-3), 1), min(after[1]/max(room[1], 1), 1)
		crowd := siblings[node.Name] + (inZone[p.scored.zones[i]]-fewest)/2
		l.costs[node.Name] = int32(direction*loadWeight*(cpu+memory)/2 + l.balance*math.Abs(cpu-memory) + l.spread*math.Sqrt(crowd) + l.noise*l.Float64())
	}
}

// scoredEngine is a world's engine once more, with a Cost hook that asks the luck of the
// play in hand. The first play does without, as a hook slows every plan.
type scoredEngine struct {
	engine *engine.Engine
	luck   *luck
	// By node, in name order.
	used, room []usage
	zones      []string
}

func (w *world) loadScored(ctx context.Context) error {
	if w.scored != nil {
		return nil
	}
	s, config := &scoredEngine{}, w.config.Config
	config.Hooks.Cost = func(pod *v1.Pod, node *v1.Node) int32 {
		if own := w.config.Hooks.Cost; own != nil {
			return s.luck.costs[node.Name] + min(own(pod, node), math.MaxInt16)
		}
		return s.luck.costs[node.Name]
	}
	s.engine = engine.New(config)
	if err := s.engine.Load(ctx, w.Snapshot); err != nil {
		return err
	}
	used := map[string]usage{}
	for _, pod := range slices.SortedFunc(slices.Values(w.bound.all), byKey) { // sums of floats depend on the order
		used[pod.Spec.NodeName] = used[pod.Spec.NodeName].plus(podUsage(pod), 1)
	}
	for _, node := range w.sortedNodes {
		s.used, s.room = append(s.used, used[node.Name]), append(s.room, usageOf(node.Status.Allocatable))
		s.zones = append(s.zones, node.Labels[v1.LabelTopologyZone])
	}
	w.scored = s
	return w.clear(s.engine)
}

func (s *scoredEngine) fork(p *play) *engine.Engine {
	s.luck = p.luck
	return s.engine.Fork()
}
