package problem

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/volume"
)

// Options are the caller's additions to a problem. The root package documents the hooks.
type Options struct {
	Key    func(*v1.Pod) string
	Filter func(*v1.Pod, *v1.Node) error
	Cost   func(*v1.Pod, *v1.Node) int32

	Evictions     bool // fill in Problem.Running
	IgnoreBudgets bool
	NoGangs       bool     // take each pod on its own
	Scratch       *Scratch // may be nil
}

// compiler holds what is needed only while a problem is made.
type compiler struct {
	*Problem
	Options
	ctx   context.Context
	state *cluster.State

	shapes   []*shape               // by rank; nil for a pod that has no class
	needs    map[int32]*volume.Need // by rank
	members  []member               // by rank; nil if no pod is in a gang
	matcher  matcher
	sources  []source // by class
	nodeSets map[nodeSetKey]*NodeSet
	verdicts map[string]*verdict // of the hooks, by key
	setIDs   map[*uint64]int

	counters   map[string]int32
	topologies map[string]*cluster.Topology
	scopes     map[string]scope
}

// source is what a class was made from.
type source struct {
	first *cluster.Pod
	match *picked
	need  *volume.Need
	hook  string
}

// Compile makes the problem of placing pods, given in queue order. The result does not
// read the state again. If the context ends, only the problem's pods are set.
func Compile(ctx context.Context, state *cluster.State, pods []*cluster.Pod, options Options) (*Problem, error) {
	c := &compiler{
		Problem: &Problem{Table: state.Table(), Pods: make([]Pod, len(pods))},
		Options: options, ctx: ctx, state: state,
		shapes: make([]*shape, len(pods)), needs: map[int32]*volume.Need{},
		nodeSets: map[nodeSetKey]*NodeSet{}, verdicts: map[string]*verdict{}, setIDs: map[*uint64]int{},
		counters: map[string]int32{}, topologies: map[string]*cluster.Topology{}, scopes: map[string]scope{},
	}
	for rank, pod := range pods {
		c.Pods[rank].Pod = pod
	}
	c.Volumes = state.Volumes.NewRules(c.Nodes, c.Index)
	c.Volumes.Remember = c.Remember
	for _, step := range []func(){
		c.screenPods, c.indexSelectors, c.holdUndecided, c.findGangs, c.classify, c.measureResources,
		c.restrictNodes, c.writeRules, c.tieGangs, c.settleMobility, c.listRunning,
	} {
		if step(); ctx.Err() != nil {
			return &Problem{Pods: c.Pods}, ctx.Err()
		}
	}
	return c.Problem, nil
}

// interrupted looks at the context on every 256th turn of a loop.
func (c *compiler) interrupted(turn int) bool { return turn%256 == 0 && c.ctx.Err() != nil }

// screenPods holds the pods that cannot be placed as they are, and resolves the
// shapes and volumes of the rest.
func (c *compiler) screenPods() {
	for rank := range c.Pods {
		pod := &c.Pods[rank]
		if pod.Hold = holdOf(pod.Pod); pod.UsesVolumes && (pod.Hold == nil || pod.Nominated) {
			c.Volumes.Expect(pod.Object)
		}
	}
	shapes := shapeTable{compiler: c, spreads: c.state.KnowsReplicas(), byKey: map[string]*shape{}, bySource: map[shapeSource]*shape{}}
	for rank := range c.Pods {
		pod := &c.Pods[rank]
		if c.interrupted(rank) {
			return
		}
		if pod.Hold == nil && pod.UsesVolumes {
			need, err := c.Volumes.Need(pod.Object, pod.Shape.Constraints)
			if c.needs[int32(rank)] = need; err != nil {
				pod.Hold = &Hold{model.WaitingForVolume, err.Error()}
			}
		}
		if pod.Hold == nil || pod.Nominated {
			c.shapes[rank] = shapes.of(pod.Pod)
		}
	}
}

func holdOf(pod *cluster.Pod) *Hold {
	switch {
	case pod.Terminating:
		return &Hold{model.Terminating, "the pod is being deleted"}
	case pod.Gated:
		return &Hold{model.SchedulingGated, "the pod has scheduling gates"}
	case pod.Err != nil:
		return &Hold{model.Invalid, pod.Err.Error()}
	case pod.Shape.Unsupported != "":
		return &Hold{model.Unsupported, pod.Shape.Unsupported}
	}
	return nil
}

func (c *compiler) indexSelectors() {
	selectors := make([]*affinity.PodSelector, len(c.matcher.selectors))
	for i, s := range c.matcher.selectors {
		selectors[i] = s.PodSelector
	}
	if c.state.Index(c.ctx, selectors) == nil {
		c.matcher.watch(c.state)
	}
}

type classKey struct {
	shape    *shape
	match    *picked
	need     *volume.Need
	gang     *Gang
	task     string
	part     *Part
	hook     string
	priority int32
	alone    int32 // a nominated pod's rank, plus one
	preempts bool
}

// classify sorts the pods into classes. A nominated pod is a class of its own, which
// keeps its room even while the pod is held.
func (c *compiler) classify() {
	classes := map[classKey]*Class{}
	var last classKey // replicas often come in a row
	var class *Class
	for i := range c.Pods {
		if c.interrupted(i) {
			return
		}
		rank, pod, nominated := int32(i), &c.Pods[i], int32(-1)
		if pod.Nominated {
			nominated = c.Find(pod.Object.Status.NominatedNodeName)
		}
		if pod.Hold != nil && nominated < 0 {
			continue
		}
		key := classKey{shape: c.shapes[rank], match: c.matcher.match(pod.Pod), hook: c.hookKey(pod.Pod), priority: pod.Priority}
		if pod.UsesVolumes {
			key.need = c.needs[rank]
		}
		if c.members != nil {
			key.gang, key.task, key.part = c.members[rank].gang, c.members[rank].task, c.members[rank].part
		}
		if nominated >= 0 {
			key.alone = rank + 1
		}
		if c.Evictions {
			policy := pod.Object.Spec.PreemptionPolicy
			key.preempts = (policy == nil || *policy != v1.PreemptNever) && (key.gang == nil || !key.gang.NeverPreempts)
		}
		if key != last {
			if class, last = classes[key], key; class == nil {
				class = c.addClass(key, pod.Pod, nominated)
				classes[key] = class
			}
		}
		if pod.Hold == nil {
			pod.Class = class
		}
	}
	c.Enrol()
}

func (c *compiler) addClass(key classKey, first *cluster.Pod, nominated int32) *Class {
	class := &Class{
		ID: int32(len(c.Classes)), Shape: key.shape.Shape, Priority: key.priority, Preempts: key.preempts,
		Gang: key.gang, Task: key.task, Part: key.part, Nominated: nominated,
	}
	if key.need != nil && key.need.Dynamic {
		class.Need = key.need
	}
	if key.gang != nil {
		key.gang.Classes = append(key.gang.Classes, class)
	}
	if nominated >= 0 {
		if c.Reserved == nil {
			c.Reserved = make([][]*Class, len(c.Nodes))
		}
		class.Nominee = first.Object
		c.Reserved[nominated] = append(c.Reserved[nominated], class)
	}
	c.Classes, c.sources = append(c.Classes, class), append(c.sources, source{first, key.match, key.need, key.hook})
	return class
}

// Enrol lists in each class those of its pods that have no hold. It is for making a
// problem, and for changing holds while no ledger is in use.
func (p *Problem) Enrol() {
	for _, class := range p.Classes {
		class.Pods = nil
	}
	join := func(rank int32) {
		if pod := &p.Pods[rank]; pod.Hold == nil {
			if pod.Index, pod.Due = int32(len(pod.Class.Pods)), rank; pod.Index > 0 {
				pod.Due = max(rank, p.Pods[pod.Class.Pods[pod.Index-1]].Due)
			}
			pod.Class.Pods = append(pod.Class.Pods, rank)
		}
	}
	for rank := range p.Pods {
		if class := p.Pods[rank].Class; class != nil && class.Gang == nil {
			join(int32(rank))
		}
	}
	for _, g := range p.Gangs {
		for _, rank := range g.Members {
			join(rank)
		}
	}
}

// measureResources numbers the resources that the classes and gangs ask for, and
// works out what is free of them.
func (c *compiler) measureResources() {
	index := map[v1.ResourceName]int{}
	for _, class := range c.Classes {
		for _, r := range class.Shape.Takes {
			index[r.Name] = 0
		}
	}
	for _, g := range c.Gangs {
		for name := range g.MinResources {
			index[name] = 0
		}
	}
	c.Resources = []v1.ResourceName{CPU: v1.ResourceCPU, Memory: v1.ResourceMemory, PodSlots: v1.ResourcePods}
	for _, name := range c.Resources {
		delete(index, name)
	}
	c.Resources = append(c.Resources, slices.Sorted(maps.Keys(index))...)

	width := len(c.Resources)
	c.scratch = cmp.Or(c.Scratch, &Scratch{})
	c.scratch.reset(len(c.Nodes), width)
	c.Free = c.scratch.amounts.take()
	for r, name := range c.Resources {
		total, used := c.Capacity(name), c.state.Used(name)
		index[name], c.Total = r, append(c.Total, total)
		free := c.Free
		for n, host := range c.Hosts {
			amount := total[n]
			if uint(host) < uint(len(used)) {
				amount -= used[host]
			}
			free[n*width+r] = max(amount, MinFree)
		}
	}
	for _, class := range c.Classes {
		class.Request, class.Asks = make([]int64, width), make([]Ask, len(class.Shape.Takes))
		for i, r := range class.Shape.Takes {
			class.Request[index[r.Name]], class.Asks[i] = r.Amount, Ask{index[r.Name], r.Amount}
		}
	}
}

// settleMobility works out how each class's placements bear on the binding order.
func (c *compiler) settleMobility() {
	for _, class := range c.Classes {
		class.Liftable = class.Gang == nil
		limit := func(t *cluster.Topology) {
			if class.Mobility = max(class.Mobility, WithinGroup); t.PerNode {
				class.Mobility = Fixed
			}
		}
		for _, r := range class.Rules {
			if r.Kind != Apart {
				class.Ordered = true
				limit(r.Topology)
			}
		}
		for _, id := range class.Adds {
			if counter := c.Counters[id]; counter.Ordering {
				class.Ordered = true
				class.Liftable = class.Liftable && len(counter.Readers) == 1 && counter.Readers[0] == class
				limit(counter.Topology)
			}
		}
		if class.Gang != nil {
			for _, tie := range class.Gang.Ties {
				limit(tie.Topology)
			}
		}
		for part := class.Part; part != nil; part = part.Parent {
			for _, tie := range part.Ties {
				limit(tie.Topology)
			}
		}
		if class.Nominated >= 0 || class.Need != nil && class.Need.Ordered {
			class.Mobility, class.Ordered, class.Liftable = Fixed, true, false
		}
	}
}
