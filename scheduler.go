package flowsched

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

// Schedule plans the pending pods of a snapshot, which it does not modify.
//
// A pod that is malformed or does not fit is a result, not an error. If the context
// ends, Schedule returns its error together with a valid plan for the pods placed so
// far. Any other error comes with no plan, and means that the config is wrong or that
// an object is nil, has no name or appears twice.
func Schedule(ctx context.Context, snapshot *Snapshot, config Config) (*Plan, error) {
	s, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := s.load(ctx, snapshot); err != nil {
		if errors.Is(err, ctx.Err()) {
			return unstarted(cluster.PendingIn(snapshot.Pods, config.SchedulerName), err), err
		}
		return nil, err
	}
	return s.Plan(ctx)
}

// Scheduler keeps a cluster up to date from events, and plans against it.
//
// It keeps the objects that it is given and never modifies them; the caller must not
// either, as with objects from an informer. It is safe for concurrent use. A plan sees
// the cluster as of its start, and holds events up only while it reads that.
type Scheduler struct {
	config Config

	mu    sync.Mutex
	state *cluster.State

	scratch atomic.Pointer[problem.Scratch] // nil while a plan has it
}

// New returns a scheduler for an empty cluster.
func New(config Config) (*Scheduler, error) {
	if config.Policy != Spread && config.Policy != Pack {
		return nil, fmt.Errorf("Config.Policy: %v is neither Spread nor Pack", config.Policy)
	}
	return &Scheduler{config: config, state: cluster.New(config.SchedulerName)}, nil
}

// Load replaces all that the scheduler knows, assumed placements included, with a
// snapshot. On an error nothing changes.
func (s *Scheduler) Load(snapshot *Snapshot) error { return s.load(context.Background(), snapshot) }

func (s *Scheduler) load(ctx context.Context, snapshot *Snapshot) error {
	if snapshot == nil {
		return errors.New("the snapshot is nil")
	}
	state, err := cluster.Load(ctx, (*model.Snapshot)(snapshot), s.config.SchedulerName)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	return nil
}

// Upsert adds an object, or replaces the one of its kind and name. It takes what
// [NewSnapshot] takes, in any order: a pod may come before its node.
func (s *Scheduler) Upsert(obj metav1.Object) error {
	obj, err := typed(obj)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Upsert(obj)
}

// Delete removes the object of that kind and name. It does nothing if there is none,
// or if a pod or node of that name has another UID. A deleted node's pods stay bound
// to its name until they are deleted too.
func (s *Scheduler) Delete(obj metav1.Object) error {
	obj, err := typed(obj)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Delete(obj)
	return nil
}

// Fork returns an independent copy, for asking what would happen if. It shares memory
// with the original until either changes, so its cost follows the number of nodes and
// not that of pods.
func (s *Scheduler) Fork() *Scheduler {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &Scheduler{config: s.config, state: s.state.Fork()}
}

// Plan plans the pending pods, as [Schedule] does. It changes nothing: see [Scheduler.Assume].
func (s *Scheduler) Plan(ctx context.Context) (*Plan, error) {
	hooks, scratch := s.config.Hooks, cmp.Or(s.scratch.Swap(nil), &problem.Scratch{})
	defer s.scratch.Store(scratch)
	p, err := s.compile(ctx, (*cluster.State).Pending, problem.Options{
		Key: hooks.Key, Filter: hooks.Filter, Cost: hooks.Cost, Evictions: s.config.Preempt, Scratch: scratch,
	})
	if err != nil {
		pods := make([]*cluster.Pod, len(p.Pods))
		for rank := range pods {
			pods[rank] = p.Pods[rank].Pod
		}
		return unstarted(pods, err), err
	}
	options := solve.Options{Policy: pack.Spread, Admit: hooks.Admit}
	if s.config.Policy == Pack {
		options.Policy = pack.Pack
	}
	return report(ctx, solve.Solve(ctx, p, options))
}

// Fits returns, in order, the names of the nodes that would take a pod now, on its own
// and whatever its gang. The pod need not be known to the scheduler. The error says why
// it could go nowhere whatever room there is.
func (s *Scheduler) Fits(pod *v1.Pod) ([]string, error) {
	if pod == nil {
		return nil, errors.New("the pod is nil")
	}
	var subject *cluster.Pod
	p, _ := s.compile(context.Background(), func(state *cluster.State) []*cluster.Pod {
		subject = state.Read(pod)
		return withNominees(state, map[cluster.Key]*cluster.Pod{subject.Key: subject})
	}, s.singly())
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
func withNominees(state *cluster.State, pods map[cluster.Key]*cluster.Pod) (all []*cluster.Pod) {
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

func (s *Scheduler) compile(ctx context.Context, pods func(*cluster.State) []*cluster.Pod, options problem.Options) (*problem.Problem, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return problem.Compile(ctx, s.state, pods(s.state), options)
}

// singly is for checking placements and not choosing them.
func (s *Scheduler) singly() problem.Options {
	return problem.Options{Key: s.config.Hooks.Key, Filter: s.config.Hooks.Filter, NoGangs: true}
}
