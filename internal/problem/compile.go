package problem

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
)

// Options are the caller's additions to a problem. The root package documents the hooks.
type Options struct {
	Key    func(*v1.Pod) string
	Filter func(*v1.Pod, *v1.Node) error
	Cost   func(*v1.Pod, *v1.Node) int32
	// Verdicts keeps what those say from one problem to the next. They need it.
	Verdicts Verdicts
	// Holds are the caller's own, by rank. It may be nil.
	Holds []*model.Hold
	// Closures keep pods off reserved nodes.
	Closures Closures

	Evictions     bool // fill in Problem.Running
	Departures    bool // a ledger may take running pods off their nodes all the same
	IgnoreBudgets bool
	NoGangs       bool     // take each pod on its own
	Scratch       *Scratch // may be nil
}

// compiler holds what is needed only while a problem is made.
type compiler struct {
	*Problem
	Options
	ctx    context.Context
	state  *cluster.State
	search *cluster.Search
	*tables
	scratch *Scratch

	shapes     []*shape   // by rank; nil for a pod that has no class
	needs      []*needs   // by rank; nil for a pod that no rule with state concerns
	picks      []*picked  // by rank
	concerning rule.Set   // any of the pods
	needLists  int        // how many of the needs differ, at most
	members    []member   // by rank; nil if no pod is in a gang
	keys       []classKey // by class
	unused     []Class    // room for the next
	unrelated  *Relations

	// These are at work on other cores.
	resolving *parallel.Pipeline[[]resolution] // nil if no pod is in a gang
	preparing sync.WaitGroup
}

// source is what a class was made from.
type source struct {
	match  *picked
	needs  *needs
	hook   string
	closed Closed
}

// Compile makes the problem of placing the pods of a queue. The result does not read the state again.
func Compile(ctx context.Context, state *cluster.State, order *queue.Order, options Options) (*Problem, error) {
	c := &compiler{
		Problem: &Problem{Table: state.Table(), Queue: order, Pods: make([]Pod, len(order.Pods))},
		Options: options, ctx: ctx, state: state, search: state.Search(), shapes: make([]*shape, len(order.Pods)), needs: make([]*needs, len(order.Pods)),
		picks: make([]*picked, len(order.Pods)), scratch: cmp.Or(options.Scratch, &Scratch{}),
	}
	if options.Scratch != nil && len(order.Pods) <= keptEntries {
		c.tables = &c.scratch.tables
		defer c.emptyTables()
	} else {
		c.tables = &tables{}
	}
	if c.classes == nil {
		c.emptyTables()
	}
	if len(order.Pods) > parallel.Light {
		c.preparing.Go(c.prepareNodes)
	}
	defer c.wait()
	for _, step := range []func(){
		c.holdPods, c.resolveGangs, c.askRules, c.findShapes, c.indexSelectors, c.holdUndecided, c.findGangs, c.classify, c.measureResources, c.addCounts,
		c.restrictNodes, c.writeRules, c.tieGangs, c.settleMobility, c.listRunning,
	} {
		step()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return c.Problem, nil
}

func (c *compiler) wait() {
	c.preparing.Wait()
	if c.resolving != nil {
		c.resolving.Wait()
	}
}

// interrupted looks at the context on every 256th turn of a loop.
func (c *compiler) interrupted(turn int) bool { return turn%256 == 0 && c.ctx.Err() != nil }

// holdPods holds the pods that cannot be placed as they are.
func (c *compiler) holdPods() {
	for rank, pod := range c.Queue.Pods {
		c.Pods[rank] = Pod{Pod: pod, Hold: cmp.Or(pod.Hold(), c.Queue.Standing(int32(rank)).Hold)}
		c.concerning |= pod.Rules
		if c.Holds != nil && c.Holds[rank] != nil {
			c.Pods[rank].Hold = c.Holds[rank]
		}
	}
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
	source
	shape    *shape
	gang     *Gang
	task     string
	part     *Part
	tier     int32
	alone    int32 // a nominated pod's rank, plus one
	preempts bool
	standing queue.Standing
}

// classify sorts the pods into classes. A nominated pod is a class of its own, which
// keeps its room even while the pod is held.
func (c *compiler) classify() {
	expected := max(len(c.shapeByKey), c.needLists)
	c.unused, c.unrelated = make([]Class, expected), &Relations{}
	c.keys, c.Classes = make([]classKey, 0, expected), make([]*Class, 0, expected)
	if later := expected - len(c.shapeByKey); later > keptEntries {
		c.classes = grown(c.classes, later)
	}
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
		key := classKey{source: source{match: c.picks[rank], hook: c.hookKey(pod.Pod), needs: c.needs[rank]}, shape: c.shapes[rank], tier: c.Queue.Tiers[rank]}
		if c.members != nil {
			key.gang, key.task, key.part = c.members[rank].gang, c.members[rank].task, c.members[rank].part
		}
		key.standing = c.Queue.Standing(rank)
		if key.standing.Lane <= 0 { // no stage asks, so the class may be shared
			key.standing.Entitled = false
		}
		if c.Closures.Of != nil {
			key.closed = c.Closures.Of[rank]
		}
		if nominated >= 0 {
			key.alone = rank + 1
		}
		if c.Evictions {
			policy := pod.Object.Spec.PreemptionPolicy
			key.preempts = (policy == nil || *policy != v1.PreemptNever) && (key.gang == nil || !key.gang.NeverPreempts)
		}
		if key != last {
			class, last = c.classOf(key, pod.Pod, nominated), key
		}
		if pod.Hold == nil {
			pod.Class = class
		}
	}
	c.enrol()
}

// classOf returns the class of a key, which it makes for a pod if there is none.
func (c *compiler) classOf(key classKey, pod *cluster.Pod, nominated int32) *Class {
	if key.shape.class == nil {
		key.shape.class = c.addClass(key, pod, nominated)
	}
	if c.keys[key.shape.class.ID] == key {
		return key.shape.class
	}
	class := c.classes[key]
	if class == nil {
		class = c.addClass(key, pod, nominated)
		c.classes[key] = class
	}
	return class
}

func (c *compiler) addClass(key classKey, first *cluster.Pod, nominated int32) *Class {
	if len(c.unused) == 0 {
		c.unused = make([]Class, len(c.Classes)/4+1)
	}
	class := &c.unused[0]
	c.unused, *class = c.unused[1:], Class{
		Relations: c.unrelated, ID: int32(len(c.Classes)), Shape: key.shape.Shape, First: first, Tier: key.tier, Preempts: key.preempts,
		Gang: key.gang, Task: key.task, Part: key.part, Nominated: nominated,
		Lane: key.standing.Lane, Standby: key.standing.Standby, Entitled: key.standing.Entitled,
	}
	for _, need := range key.needs.all() {
		if traits := need.Traits(); traits.Stateful {
			c.relate(class)
			class.Needs, class.Sequential = append(class.Needs, need), class.Sequential || traits.Sequential
		}
	}
	if key.gang != nil {
		key.gang.Classes = append(key.gang.Classes, class)
	}
	if nominated >= 0 {
		if c.Nominees == nil {
			c.Nominees = make([][]*Class, len(c.Nodes))
		}
		c.Nominees[nominated] = append(c.Nominees[nominated], class)
	}
	c.Classes, c.keys = append(c.Classes, class), append(c.keys, key)
	return class
}

// enrol lists in each class those of its pods that have no hold.
func (p *Problem) enrol() {
	sizes, ranks := make([]int32, len(p.Classes)), make([]int32, len(p.Pods))
	for i := range p.Pods {
		if class := p.Pods[i].Class; class != nil {
			sizes[class.ID]++
		}
	}
	for i, class := range p.Classes {
		class.Pods, ranks = ranks[:0:sizes[i]], ranks[sizes[i]:]
	}
	join := func(rank int32) {
		if pod := &p.Pods[rank]; pod.Hold == nil {
			pod.Index, pod.Due = int32(len(pod.Class.Pods)), rank
			if pod.Index > 0 {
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

// measureResources numbers the resources that the classes and gangs ask for, and the common
// devices, and works out what is free of them.
func (c *compiler) measureResources() {
	always, index := []v1.ResourceName{CPU: v1.ResourceCPU, Memory: v1.ResourceMemory, PodSlots: v1.ResourcePods}, map[v1.ResourceName]int{}
	for _, name := range c.Devices {
		index[name] = 0
	}
	takes := 0
	for _, class := range c.Classes {
		takes += len(class.Shape.Takes)
		for _, r := range class.Shape.Takes {
			if !slices.Contains(always, r.Name) {
				index[r.Name] = 0
			}
		}
	}
	for _, g := range c.Gangs {
		for name := range g.MinResources {
			index[name] = 0
		}
	}
	for _, name := range always {
		delete(index, name)
	}
	c.Resources = slices.Concat(always, slices.Sorted(maps.Keys(index)))
	c.listCounts()

	width := len(c.Resources)
	c.scratch.follow(c.state)
	c.sheet, c.market = c.scratch.sheet(c.state, c.Resources), &c.scratch.market
	c.Free = c.sheet.free
	for r, name := range c.Resources {
		index[name], c.Total = r, append(c.Total, c.Capacity(name))
	}
	requests, asks := make([]int64, width*len(c.Classes)), make([]Ask, takes)
	for _, class := range c.Classes {
		n := len(class.Shape.Takes)
		class.Request, class.Asks, requests, asks = requests[:width:width], asks[:n:n], requests[width:], asks[n:]
		for i, r := range class.Shape.Takes {
			resource := slices.Index(always, r.Name)
			if resource < 0 {
				resource = index[r.Name]
			}
			class.Request[resource], class.Asks[i] = r.Amount, Ask{resource, r.Amount}
		}
	}
}

// settleMobility works out how each class's placements bear on the binding order.
func (c *compiler) settleMobility() {
	for _, class := range c.Classes {
		class.split()
		slices.Sort(class.Adds) // which is now complete
		class.Liftable = class.Gang == nil
		limit := func(t *cluster.Topology) {
			class.Mobility = max(class.Mobility, WithinGroup)
			if t.PerNode {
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
		if class.Nominated >= 0 || class.Sequential {
			class.Mobility, class.Ordered, class.Liftable = Fixed, true, false
		}
	}
}
