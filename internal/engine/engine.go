// Package engine does what the root package's calls say: events in, a plan out. The root
// documents each call. Whatever else needs plans, such as the forecast, builds on this package.
package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule/device"
	"github.com/flowsched/flowsched/internal/rule/volume"
)

// Config is the public Config, and what only the project's own packages may ask for.
type Config struct {
	Policy        pack.Style
	SchedulerName string
	Preempt       bool
	// IgnoreBudgets preempts as kube-scheduler does, which deletes its victims: a pod that
	// fits no other way takes room whatever the disruption budgets say.
	IgnoreBudgets bool
	// NoReservations lets pods starve, as kube-scheduler does.
	NoReservations bool
	Now            func() time.Time
	// FirstDevices takes the first devices that will do, as kube-scheduler does.
	FirstDevices bool
	Hooks        Hooks
	Selectors    affinity.SelectorCompiler
}

// Hooks is what the public Hooks converts to.
type Hooks struct {
	Key    func(pod *v1.Pod) string
	Filter func(pod *v1.Pod, node *v1.Node) error
	Cost   func(pod *v1.Pod, node *v1.Node) int32
	Admit  func() func(pods []*v1.Pod) error
}

// Schedule loads a snapshot and plans it once. The placements go to the sink, and not in the plan.
func Schedule(ctx context.Context, snapshot *model.Snapshot, config Config, sink Sink) (*Plan, error) {
	if snapshot == nil {
		return nil, errNoSnapshot
	}
	e := New(config)
	e.sink = sink
	if plan, err := e.loadPromptly(ctx, snapshot); err != nil {
		return plan, err
	}
	return e.plan(ctx, ctx, Listed)
}

var errNoSnapshot = errors.New("the snapshot is nil")

// Engine keeps a cluster up to date from events, and plans against it. It is safe for
// concurrent use.
type Engine struct {
	config Config
	sink   Sink // nil unless it makes only one plan

	mu    sync.Mutex
	state *cluster.State

	memory atomic.Pointer[memory] // nil while a plan has it
	latest atomic.Pointer[made]
}

// New returns a scheduler for an empty cluster.
func New(config Config) *Engine {
	return &Engine{config: config, state: config.newState()}
}

// newState returns an empty cluster. This is the list of the rules with state.
func (c *Config) newState() *cluster.State {
	return cluster.New(c.SchedulerName, &volume.Store{}, device.NewStore(c.Selectors, c.FirstDevices))
}

// Load replaces all that the scheduler knows, assumed placements included, with a
// snapshot. On an error nothing changes.
func (e *Engine) Load(ctx context.Context, snapshot *model.Snapshot) error {
	if snapshot == nil {
		return errNoSnapshot
	}
	state := e.config.newState()
	if err := state.Load(ctx, snapshot); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = state
	e.memory.Store(nil) // which would keep the old state alive
	e.latest.Store(nil)
	return nil
}

// Upsert adds an object, or replaces the one of its kind and name.
func (e *Engine) Upsert(obj metav1.Object) error { return e.event(obj, (*cluster.State).Upsert) }

// Delete removes the object of that kind and name.
func (e *Engine) Delete(obj metav1.Object) error { return e.event(obj, (*cluster.State).Delete) }

func (e *Engine) event(obj metav1.Object, apply func(*cluster.State, metav1.Object)) error {
	obj, err := model.Read(obj)
	if obj == nil {
		return err
	}
	if obj.GetName() == "" {
		return fmt.Errorf("%T in namespace %q: metadata.name is empty", obj, obj.GetNamespace())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	apply(e.state, obj)
	return nil
}

// Fork returns an independent copy.
func (e *Engine) Fork() *Engine {
	e.mu.Lock()
	defer e.mu.Unlock()
	return &Engine{config: e.config, state: e.state.Fork()}
}

// Snapshot returns the objects as they are believed to be.
func (e *Engine) Snapshot() *model.Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state.Snapshot()
}

// now returns the caller's time, or the zero time.
func (e *Engine) now() time.Time {
	if e.config.Now == nil {
		return time.Time{}
	}
	return e.config.Now()
}

// options are those for checking placements, and not for choosing them.
func (e *Engine) options() problem.Options {
	return problem.Options{Key: e.config.Hooks.Key, Filter: e.config.Hooks.Filter, Verdicts: problem.Verdicts{}, IgnoreBudgets: e.config.IgnoreBudgets}
}

// ledgerFor returns an empty ledger for some pods, and for the other pending pods for which room
// is kept. The caller holds the lock.
func (e *Engine) ledgerFor(pods map[model.Key]*cluster.Pod, options problem.Options) (*ledger.Ledger, map[model.Key]*problem.Pod) {
	nominees := slices.DeleteFunc(e.state.Nominees(), func(pod *cluster.Pod) bool { return pods[pod.Key] != nil })
	order := queue.New(slices.AppendSeq(nominees, maps.Values(pods)))
	p, _ := problem.Compile(context.Background(), e.state, order, options) // only a context can make it fail
	compiled := make(map[model.Key]*problem.Pod, len(p.Pods))
	for i := range p.Pods {
		compiled[p.Pods[i].Key] = &p.Pods[i]
	}
	return ledger.New(p), compiled
}
