// Package engine does what the root package's calls say: events in, a plan out. The root
// documents each call. Whatever else needs plans, such as the forecast, builds on this package.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/solve"
)

// Config is the public Config, and what only the project's own packages may ask for.
type Config struct {
	Policy        pack.Style
	SchedulerName string
	Preempt       bool
	// IgnoreBudgets preempts as kube-scheduler does, which deletes its victims: a pod that
	// fits no other way takes room whatever the disruption budgets say.
	IgnoreBudgets bool
	Hooks         Hooks
}

// Hooks is what the public Hooks converts to.
type Hooks struct {
	Key    func(pod *v1.Pod) string
	Filter func(pod *v1.Pod, node *v1.Node) error
	Cost   func(pod *v1.Pod, node *v1.Node) int32
	Admit  func() func(pods []*v1.Pod) error
}

// Schedule loads a snapshot and plans it once.
func Schedule(ctx context.Context, snapshot *model.Snapshot, config Config) (*Plan, error) {
	e := New(config)
	if err := e.Load(ctx, snapshot); err != nil {
		if errors.Is(err, ctx.Err()) {
			return unstarted(cluster.PendingIn(snapshot.Pods, config.SchedulerName), err), err
		}
		return nil, err
	}
	return e.Plan(ctx)
}

// Engine keeps a cluster up to date from events, and plans against it. It is safe for
// concurrent use.
type Engine struct {
	config Config

	mu    sync.Mutex
	state *cluster.State

	scratch atomic.Pointer[problem.Scratch] // nil while a plan has it
}

// New returns a scheduler for an empty cluster.
func New(config Config) *Engine {
	return &Engine{config: config, state: cluster.New(config.SchedulerName)}
}

// Load replaces all that the scheduler knows, assumed placements included, with a
// snapshot. On an error nothing changes.
func (e *Engine) Load(ctx context.Context, snapshot *model.Snapshot) error {
	if snapshot == nil {
		return errors.New("the snapshot is nil")
	}
	state, err := cluster.Load(ctx, snapshot, e.config.SchedulerName)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = state
	return nil
}

// Upsert adds an object, or replaces the one of its kind and name.
func (e *Engine) Upsert(obj metav1.Object) error {
	obj, err := model.Read(obj)
	if obj == nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state.Upsert(obj)
}

// Delete removes the object of that kind and name.
func (e *Engine) Delete(obj metav1.Object) error {
	obj, err := model.Read(obj)
	if obj == nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state.Delete(obj)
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

// Plan plans the pending pods, as [Schedule] does. It changes nothing: see [Engine.Assume].
func (e *Engine) Plan(ctx context.Context) (*Plan, error) {
	hooks, scratch := e.config.Hooks, cmp.Or(e.scratch.Swap(nil), &problem.Scratch{})
	defer e.scratch.Store(scratch)
	p, err := e.compile(ctx, (*cluster.State).Pending, problem.Options{
		Key: hooks.Key, Filter: hooks.Filter, Cost: hooks.Cost, Evictions: e.config.Preempt, IgnoreBudgets: e.config.IgnoreBudgets, Scratch: scratch,
	})
	if err != nil {
		pods := make([]*cluster.Pod, len(p.Pods))
		for rank := range pods {
			pods[rank] = p.Pods[rank].Pod
		}
		return unstarted(pods, err), err
	}
	return report(ctx, solve.Solve(ctx, p, solve.Options{Policy: e.config.Policy, Admit: hooks.Admit}))
}

// Fits returns the names of the nodes that would take a pod now, whatever its gang.
func (e *Engine) Fits(pod *v1.Pod) ([]string, error) {
	if pod == nil {
		return nil, errors.New("the pod is nil")
	}
	var subject *cluster.Pod
	p, _ := e.compile(context.Background(), func(state *cluster.State) []*cluster.Pod {
		subject = state.Read(pod)
		return withNominees(state, map[model.Key]*cluster.Pod{subject.Key: subject})
	}, e.singly())
	l, names := ledger.New(p), []string{}
	for _, pending := range p.Pods {
		if pending.Pod != subject {
			continue
		}
		if pending.Hold != nil {
			return nil, fmt.Errorf("pod %v: %s: %s", subject.Key, pending.Hold.Reason, pending.Hold.Message)
		}
		for node := range p.Nodes {
			if l.Fits(pending.Class, int32(node)) {
				names = append(names, p.Nodes[node].Name)
			}
		}
	}
	return names, nil
}

// withNominees queues the pods, and the other pending pods that reserve room.
func withNominees(state *cluster.State, pods map[model.Key]*cluster.Pod) (all []*cluster.Pod) {
	for _, pod := range pods {
		all = append(all, pod)
	}
	for _, pod := range state.Nominees() {
		if pods[pod.Key] == nil {
			all = append(all, pod)
		}
	}
	cluster.Sort(all)
	return all
}

func (e *Engine) compile(ctx context.Context, pods func(*cluster.State) []*cluster.Pod, options problem.Options) (*problem.Problem, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return problem.Compile(ctx, e.state, pods(e.state), options)
}

// singly is for checking placements and not choosing them.
func (e *Engine) singly() problem.Options {
	return problem.Options{Key: e.config.Hooks.Key, Filter: e.config.Hooks.Filter, NoGangs: true}
}
