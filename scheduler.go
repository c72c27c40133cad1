package flowsched

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// Schedule plans the pending pods of a snapshot, which it does not modify.
//
// A pod that is malformed or does not fit is a result, not an error. If the context
// ends, Schedule returns its error together with a valid plan for the pods placed so
// far. Any other error comes with no plan, and means that the config is wrong or that
// an object is nil, has no name or appears twice.
//
// To list 60,000 pending pods or more takes longer than a caller should wait. So work on
// those stops a little before the context's deadline, with the error that it is about to have. If the
// context is cancelled, or leaves no time to list them, the plan is empty but for a warning. The same
// goes for a snapshot of 480,000 pods while it is being read.
func Schedule(ctx context.Context, snapshot *Snapshot, config Config) (*Plan, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	var placements placementList
	made, err := engine.Schedule(ctx, (*model.Snapshot)(snapshot), settings, &placements)
	return publicPlan(made, placements, &pendingList{}), err
}

// Scheduler keeps a cluster up to date from events, and plans against it.
//
// It keeps the objects that it is given and never modifies them; the caller must not
// either, as with objects from an informer. It is safe for concurrent use. A plan sees
// the cluster as of its start, and holds events up only while it reads that.
type Scheduler struct {
	engine  *engine.Engine
	pending pendingList
}

// New returns a scheduler for an empty cluster.
func New(config Config) (*Scheduler, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	return &Scheduler{engine: engine.New(settings)}, nil
}

// Load replaces all that the scheduler knows, assumed placements included, with a
// snapshot. On an error nothing changes.
func (s *Scheduler) Load(snapshot *Snapshot) error {
	return s.engine.Load(context.Background(), (*model.Snapshot)(snapshot))
}

// Upsert adds an object, or replaces the one of its kind and name. It takes what
// [NewSnapshot] takes, in any order: a pod may come before its node.
func (s *Scheduler) Upsert(obj metav1.Object) error { return s.engine.Upsert(obj) }

// Delete removes the object of that kind and name. It does nothing if there is none,
// or if the one of that name has another UID. A deleted node's pods stay bound
// to its name until they are deleted too.
func (s *Scheduler) Delete(obj metav1.Object) error { return s.engine.Delete(obj) }

// Fork returns an independent copy, for asking what would happen if. It shares memory
// with the original until either changes, so its cost follows the number of nodes and
// not that of pods.
func (s *Scheduler) Fork() *Scheduler { return &Scheduler{engine: s.engine.Fork()} }

// Snapshot returns what the scheduler believes, assumptions included: an assumed pod has its
// node, an assumed victim is terminating, and volumes, claims and budgets are as those steps
// leave them. The objects are shared, and must not be modified.
func (s *Scheduler) Snapshot() *Snapshot { return (*Snapshot)(s.engine.Snapshot()) }

// Plan plans the pending pods, as [Schedule] does. It changes nothing: see [Scheduler.Assume].
func (s *Scheduler) Plan(ctx context.Context) (*Plan, error) {
	var placements placementList
	made, err := s.engine.PlanPromptly(ctx, &placements, engine.Listed)
	return publicPlan(made, placements, &s.pending), err
}

// Decide is [Scheduler.Plan] without the list of pending pods, which is nil. That list is copied whenever
// an explanation changes, so where thousands of pods wait, it is most of what a round costs. Decide when pods
// arrive, and Plan when their conditions are due. Such a plan can be assumed, but not verified.
func (s *Scheduler) Decide(ctx context.Context) (*Plan, error) {
	var placements placementList
	made, err := s.engine.PlanPromptly(ctx, &placements, engine.Unlisted)
	return publicPlan(made, placements, nil), err
}

// Fits returns, in order, the names of the nodes that would take a pod now, on its own
// and whatever its gang or queue. The pod need not be known to the scheduler. The error says why
// it could go nowhere whatever room there is.
func (s *Scheduler) Fits(pod *v1.Pod) ([]string, error) { return s.engine.Fits(pod) }

// Explain says why a node would not take a pod now, on the terms of [Scheduler.Fits]. It
// returns nil if the node would, and an error if there is no such node.
func (s *Scheduler) Explain(pod *v1.Pod, node string) (*Pending, error) {
	why, err := s.engine.Explain(pod, node)
	if why == nil {
		return nil, err
	}
	return new(publicPending(*why)), nil
}

// FreeRoom returns a node's allocatable resources, less what its bound and assumed pods
// request. An amount is negative where the node is overcommitted.
func (s *Scheduler) FreeRoom(node string) (v1.ResourceList, error) { return s.engine.FreeRoom(node) }

// ErrStale means that events since a plan was made have invalidated it. Plan again.
var ErrStale = engine.ErrStale

// Assume counts a plan as being carried out: its placed pods as bound, their claims as
// settled, and its victims as terminating and charged to their disruption budgets. Each of
// these holds until an event for that very object confirms it, or until it is forgotten. A
// victim keeps its room until it is deleted.
//
// It first checks every eviction, every placement and every gang's minimum against the
// cluster as it is now. If one no longer holds, it changes nothing and returns an error that
// matches [ErrStale]. A plan with no event since is never stale.
func (s *Scheduler) Assume(plan *Plan) error {
	if plan == nil {
		return errors.New("the plan is nil")
	}
	return s.engine.Assume(plan.steps())
}

// Forget takes back an assumed placement, after a failed bind, so that the pod is
// pending again and its claims are unsettled. It also ends a [Scheduler.Hold], and does nothing
// to any other pod.
func (s *Scheduler) Forget(ref PodRef) { s.engine.Forget(model.Ref(ref)) }

// Hold keeps a pending or assumed pod out of plans, as after a bind that cannot be retried
// yet, until it is forgotten, bound or deleted. Meanwhile it counts as nominated to the node, so
// that only more urgent pods may take its room there, and it counts towards its queue. With no node, no room is kept.
func (s *Scheduler) Hold(ref PodRef, node string) { s.engine.Hold(model.Ref(ref), node) }

// ForgetEviction takes back an assumed eviction that was refused or never asked for, so that
// the pod counts as running again and its disruption budget is refunded. Forget the
// placements that waited for it, too.
func (s *Scheduler) ForgetEviction(ref PodRef) { s.engine.ForgetEviction(model.Ref(ref)) }
