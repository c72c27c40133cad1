// Package fleet chooses nodes to add or remove. The root package documents each call.
//
// Package sketch proposes an answer. It is then carried out, step by step, on a fork of the
// engine, and only what the engine has accepted is returned.
package fleet

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// CannotLeave is the reason for a running pod that may not be evicted.
const CannotLeave model.Reason = "CannotLeave"

// Options are the public options.
type Options struct {
	Catalog  []Template
	MaxMoves int // math.MaxInt for no limit
	Consent  disruption.Consent
}

// Plan is the public answer before it is written out.
type Plan struct {
	Steps      []Step
	Nodes      []*Node
	Removed    []string
	Placements []model.Placement
	Moves      int
	Pending    []engine.Pending
	Kept       []Kept

	Before, After, LowerBound float64
	Limited                   bool
	Warnings                  []string
}

// Step is done in the order of its fields.
type Step struct {
	Added      []*Node
	Cordoned   []string
	Evictions  []model.Eviction
	Removed    []string
	Placements []model.Placement
	Saving     float64
}

// Kept is a node that may not be removed.
type Kept struct{ Node, Message string }

// question is what holds still during one call.
type question struct {
	Options
	ctx      context.Context
	origin   *engine.Engine
	budgets  *disruption.Budgets
	prices   map[string]float64 // of the real nodes that have one
	daemons  []*v1.Pod
	warnings []string
}

// world is a fork of the cluster, and the steps that have been carried out on it.
type world struct {
	*question
	*engine.Engine
	steps []Step
}

func begin(ctx context.Context, e *engine.Engine, options Options) (*world, error) {
	q := &question{Options: options, ctx: ctx, origin: e.Trial()}
	q.budgets = q.origin.State().Budgets()
	if err := q.readCatalog(); err != nil {
		return nil, err
	}
	if err := q.priceNodes(); err != nil {
		return nil, err
	}
	return &world{question: q, Engine: q.origin.Fork()}, nil
}

func (w *world) fork() *world { return &world{w.question, w.Fork(), slices.Clip(w.steps)} }

// upsert and remove are for objects that are known to be well formed.
func (w *world) upsert(objects ...metav1.Object) {
	for _, obj := range objects {
		_ = w.Upsert(obj)
	}
}

func (w *world) remove(objects ...metav1.Object) {
	for _, obj := range objects {
		_ = w.Delete(obj)
	}
}

// node returns the node of that name, or nil.
func (w *world) node(name string) *v1.Node { return w.State().GangLookup().Node(name) }

// residents returns the pods on a node, in queue order.
func (w *world) residents(node string) []*cluster.Pod {
	pods := slices.Clone(w.State().ResidentsOf(node))
	queue.Sort(pods)
	return pods
}

// waiting returns the pending pods, in queue order.
func (w *world) waiting() []*cluster.Pod {
	pods := slices.Clone(w.State().Pending())
	queue.Sort(pods)
	return pods
}

// current returns the present records of some pods.
func (w *world) current(pods []*cluster.Pod) []*cluster.Pod {
	now := make([]*cluster.Pod, len(pods))
	for i, pod := range pods {
		now[i] = w.State().Pod(pod.Key)
	}
	return now
}

func because(reason model.Reason, message string) *engine.Why {
	return &engine.Why{Reason: reason, Explanation: &explain.Explanation{Message: message}}
}

// answer sums up the steps.
func (w *world) answer(pending []engine.Pending) (*Plan, error) {
	plan := &Plan{Steps: w.steps, Pending: slices.Clone(pending), Warnings: w.warnings}
	slices.SortStableFunc(plan.Pending, func(a, b engine.Pending) int {
		return queue.Compare(w.State().Pod(a.Key()), w.State().Pod(b.Key()))
	})
	for _, name := range slices.Sorted(maps.Keys(w.prices)) {
		plan.Before += w.prices[name]
	}
	plan.After = plan.Before
	plan.Nodes, plan.Removed = w.outcome()
	for _, node := range plan.Nodes {
		plan.After += node.Template.Price
	}
	for _, name := range plan.Removed {
		plan.After = max(0, plan.After-w.prices[name])
	}
	plan.Placements, plan.Moves = w.atOnce(plan.Nodes, plan.Removed), w.moves()
	return plan, w.ctx.Err()
}

// outcome returns the nodes that the steps add, and the real ones that they remove.
func (w *world) outcome() (added []*Node, removed []string) {
	for _, step := range w.steps {
		added = append(added, slices.DeleteFunc(slices.Clone(step.Added), func(n *Node) bool { return w.node(n.Name) == nil })...)
		removed = append(removed, slices.DeleteFunc(slices.Clone(step.Removed), func(name string) bool { return !w.wasThere(name) })...)
	}
	slices.Sort(removed)
	return added, removed
}

func (q *question) wasThere(node string) bool { return q.origin.State().GangLookup().Node(node) != nil }

func (w *world) moves() (count int) {
	for _, step := range w.steps {
		count += len(step.Evictions)
	}
	return count
}

// lastPlacements returns the last placement of each pod, in the order of the steps.
func (w *world) lastPlacements() (last []model.Placement) {
	seen := map[model.Key]bool{}
	for _, step := range slices.Backward(w.steps) {
		for _, p := range slices.Backward(step.Placements) {
			if !seen[p.Key()] && w.State().Pod(p.Key()) != nil {
				seen[p.Key()], last = true, append(last, p)
			}
		}
	}
	slices.Reverse(last)
	return last
}

// atOnce returns where the pods end up, in an order in which they would bind if all the steps
// were one. Any for which it finds no such order come last.
func (w *world) atOnce(added []*Node, removed []string) []model.Placement {
	if len(w.steps) == 1 {
		return w.steps[0].Placements
	}
	last := w.lastPlacements()
	if len(last) == 0 || w.ctx.Err() != nil {
		return last
	}
	flat := &world{question: w.question, Engine: w.origin.Fork()}
	flat.add(added)
	pods, to := make([]*cluster.Pod, len(last)), wishes{}
	for i, p := range last {
		pods[i], to[p.Key()] = flat.unbind(flat.State().Pod(p.Key())), p.Node
	}
	for _, name := range removed {
		flat.retire(name)
	}
	turn := map[model.Key]int{}
	for i, p := range flat.follow(engine.Batch{Pods: pods}, to).placements() {
		turn[p.Key()] = i - len(last)
	}
	slices.SortStableFunc(last, func(a, b model.Placement) int { return turn[a.Key()] - turn[b.Key()] })
	return last
}
