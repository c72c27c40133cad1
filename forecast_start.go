package flowsched

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

// forecaster is the cluster once it has come to rest: terminating pods are gone, and
// the pending pods that fit are placed. Every forecast starts from a fork of it.
type forecaster struct {
	config    ForecastConfig
	index     *forecast.Index
	scheduler *Scheduler
	// moved has the nodes of pods that are not where the snapshot says, or "" if evicted.
	moved map[forecast.Key]string
	// waiting are the pods that room might still help. Other pending pods are dropped.
	waiting map[forecast.Key]*v1.Pod
	now     time.Time // after every time in the snapshot that orders pods
}

func newForecaster(ctx context.Context, snapshot *Snapshot, config ForecastConfig) (*forecaster, error) {
	scheduler, err := New(config.Config)
	if err != nil {
		return nil, err
	}
	if err := scheduler.engine.Load(ctx, (*model.Snapshot)(snapshot)); err != nil {
		return nil, err
	}
	f := &forecaster{
		config: config, index: forecast.NewIndex((*model.Snapshot)(snapshot)), scheduler: scheduler,
		moved: map[forecast.Key]string{}, waiting: map[forecast.Key]*v1.Pod{}, now: time.Unix(0, 0),
	}
	pending := map[forecast.Key]*v1.Pod{}
	for _, pod := range snapshot.Pods {
		f.keepAfter(pod.CreationTimestamp)
		for i := range pod.Status.Conditions {
			f.keepAfter(pod.Status.Conditions[i].LastTransitionTime)
		}
		if pod.DeletionTimestamp != nil {
			if err := scheduler.Delete(pod); err != nil {
				return nil, err
			}
		} else if pod.Spec.NodeName == "" {
			pending[forecast.KeyOf(pod)] = pod
		}
	}
	for _, set := range snapshot.ReplicaSets {
		f.keepAfter(set.CreationTimestamp)
	}
	if len(pending) == 0 {
		return f, ctx.Err()
	}
	return f, f.settle(ctx, pending)
}

func (f *forecaster) keepAfter(t metav1.Time) {
	if !t.Time.Before(f.now) {
		f.now = t.Add(time.Second)
	}
}

func (f *forecaster) settle(ctx context.Context, pending map[forecast.Key]*v1.Pod) error {
	plan, err := f.scheduler.Plan(ctx)
	if err != nil {
		return err
	}
	if err := f.scheduler.Assume(plan); err != nil {
		return err
	}
	recordMoves(f.moved, plan)
	for _, p := range plan.Pending {
		key := forecastKey(p.PodRef)
		if p.Reason == CannotFit || p.Reason == NoRoom || p.Reason == GangDoesNotFit {
			f.waiting[key] = pending[key]
		} else if err := f.scheduler.Delete(pending[key]); err != nil {
			return err
		}
	}
	return nil
}

func recordMoves(moved map[forecast.Key]string, plan *Plan) {
	for _, e := range plan.Evictions {
		moved[forecastKey(e.PodRef)] = ""
	}
	for _, p := range plan.Placements {
		moved[forecastKey(p.PodRef)] = p.Node
	}
}

func forecastKey(ref PodRef) forecast.Key {
	return forecast.Key{Namespace: ref.Namespace, Name: ref.Name}
}

// rolloutSubject is what all the plays of one Deployment share.
type rolloutSubject struct {
	*forecaster
	*forecast.Workload
	prototypes map[string]*podPrototype // by set
}

// podPrototype is the pod that one set creates. Replicas share its maps and slices.
type podPrototype struct {
	pod      *v1.Pod
	requests v1.ResourceList
	refusal  error // from admission
}

func (s *rolloutSubject) prototype(set *rollout.Set) *podPrototype {
	if p := s.prototypes[set.Name]; p != nil {
		return p
	}
	p := &podPrototype{pod: s.index.Prototype(s.Workload, set)}
	if s.config.Admit != nil {
		var admitted *v1.Pod
		if admitted, p.refusal = s.config.Admit(p.pod); admitted != nil {
			p.pod = admitted
		}
	}
	p.pod, p.requests = s.adopt(p.pod), replicaRequests(p.pod)
	s.prototypes[set.Name] = p
	return p
}

// adopt returns a shallow copy of a pod that our scheduler takes as its own.
func (s *rolloutSubject) adopt(pod *v1.Pod) *v1.Pod {
	pod = new(*pod)
	if s.config.SchedulerName != "" {
		pod.Spec.SchedulerName = s.config.SchedulerName
	}
	return pod
}

func replicaRequests(pod *v1.Pod) v1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[v1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// start returns the state just before the rollout, on the cluster plus some objects.
// The ReplicaSet controller has caught up, so each set has as many pods as its size.
func (s *rolloutSubject) start(ctx context.Context, added []metav1.Object) (*rolloutPlay, error) {
	p := &rolloutPlay{
		rolloutSubject: s, scheduler: s.scheduler.Fork(), now: s.now, moved: maps.Clone(s.moved),
		replicas: map[forecast.Key]*ownedReplica{}, onNode: map[string]int{}, held: v1.ResourceList{}, peak: v1.ResourceList{},
	}
	for _, object := range added {
		p.upsert(object)
	}
	for _, found := range s.Sets {
		set := &playedSet{Set: new(*found.Set), isNew: found.New}
		p.sets = append(p.sets, set)
		for _, pod := range found.Pods {
			p.restore(set, pod)
		}
	}
	if err := p.dropHopelessRivals(ctx); err != nil {
		return nil, err
	}
	if _, err := p.follow(ctx); err != nil {
		return nil, err
	}
	p.startPods()
	p.held, p.peak = v1.ResourceList{}, v1.ResourceList{}
	return p, p.err
}

// restore enters a pod of the snapshot.
func (p *rolloutPlay) restore(set *playedSet, pod *v1.Pod) {
	node, moved := p.moved[forecast.KeyOf(pod)]
	if moved && node == "" {
		return
	}
	if !moved && pod.Spec.NodeName == "" {
		pod = p.adopt(pod)
		p.upsert(pod)
	}
	r := p.enter(set, forecast.NewReplica(pod, replicaRequests(pod)))
	if moved {
		p.place(r, node)
	} else if set.isNew && r.Node != "" && !r.Ready() {
		p.starting = append(p.starting, r)
	}
}

// dropHopelessRivals removes the waiting pods of other workloads that would not fit
// even with the whole Deployment gone. The rest really do compete for the room that
// old pods leave, and are planned again at each step.
func (p *rolloutPlay) dropHopelessRivals(ctx context.Context) error {
	rivals := maps.Clone(p.waiting)
	maps.DeleteFunc(rivals, func(key forecast.Key, _ *v1.Pod) bool { return p.replicas[key] != nil })
	if p.rivals = len(rivals); p.rivals == 0 {
		return nil
	}
	probe := p.scheduler.Fork()
	for _, r := range p.replicas {
		if err := probe.Delete(r.Pod); err != nil {
			return err
		}
	}
	plan, err := probe.Plan(ctx)
	if err != nil {
		return err
	}
	for _, pending := range plan.Pending {
		pod := rivals[forecastKey(pending.PodRef)]
		hopeless := pending.Reason == CannotFit || len(plan.Placements) == 0
		if pod != nil && hopeless && !p.mayLetIn(pod) {
			p.delete(pod)
			p.rivals--
		}
	}
	return nil
}

// mayLetIn reports whether the Deployment's own pods might be what a pod waits for.
func (p *rolloutPlay) mayLetIn(pod *v1.Pod) bool {
	return forecast.Awaits(pod, p.Deployment.Template.Labels) ||
		slices.ContainsFunc(p.sets, func(set *playedSet) bool { return forecast.Awaits(pod, set.Template.Labels) })
}
