package flowsched

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/rollout"
)

// rolloutPlay is one run of a rollout. It plays the Deployment controller through
// package rollout, the scheduler through a fork, and itself the ReplicaSet controller
// and the kubelets.
type rolloutPlay struct {
	*rolloutSubject
	scheduler *Scheduler
	moved     map[forecast.Key]string
	now       time.Time
	err       error // the first from an upsert or delete

	sets     []*playedSet
	replicas map[forecast.Key]*ownedReplica
	onNode   map[string]int  // replicas by node; "" counts the pending
	starting []*ownedReplica // placed, and not yet ready
	created  int
	rivals   int       // pending pods of other workloads
	pending  []Pending // as of the last plan
	planned  bool      // no replica has left since then

	held, peak v1.ResourceList // relative to the start
	steps      []RolloutStep
	complete   bool
}

type playedSet struct {
	*rollout.Set
	isNew    bool
	replicas []*forecast.Replica
	// window, if above 0, says that the last plan had no room for one of the set's
	// pods, and is how many to offer to the next.
	window int
}

type ownedReplica struct {
	*forecast.Replica
	set *playedSet
}

// play runs a Deployment from this state to its end, and leaves this state as it is.
// Controllers and the scheduler are quick and pods are slow, so pods become ready
// only when nothing else is left to happen.
func (p *rolloutPlay) play(ctx context.Context, deployment *rollout.Deployment) (*rolloutPlay, error) {
	p = p.fork()
	d := *deployment
	for ctx.Err() == nil {
		next, err := d.Next(p.observe())
		if err != nil {
			return nil, err
		}
		if d.Status = next.Status; next.Create != nil {
			d.Template.Pod = next.Create.Template.Pod // comparing them is now free
		}
		if next.Create == nil && len(next.Updates) == 0 {
			if !p.startPods() {
				p.complete = d.Complete(next.Status)
				return p, p.err
			}
			continue
		}
		if !p.apply(next) {
			continue
		}
		step, err := p.follow(ctx)
		if err != nil {
			return nil, err
		}
		p.steps = append(p.steps, step)
	}
	return nil, ctx.Err()
}

func (p *rolloutPlay) fork() *rolloutPlay {
	f := *p
	f.scheduler, f.moved, f.onNode = p.scheduler.Fork(), maps.Clone(p.moved), map[string]int{}
	f.held, f.peak, f.steps = v1.ResourceList{}, v1.ResourceList{}, []RolloutStep{}
	f.sets, f.replicas, f.starting = nil, make(map[forecast.Key]*ownedReplica, len(p.replicas)), nil
	for _, set := range p.sets {
		copied := &playedSet{Set: new(*set.Set), isNew: set.isNew, window: set.window}
		f.sets = append(f.sets, copied)
		for _, r := range set.replicas {
			f.enter(copied, new(*r))
		}
	}
	return &f
}

// observe brings each set's status up to date.
func (p *rolloutPlay) observe() []*rollout.Set {
	sets := slices.Clone(p.Retired)
	for _, set := range p.sets {
		set.Status = rollout.SetStatus{Replicas: int32(len(set.replicas))}
		for _, r := range set.replicas {
			if r.Ready() {
				set.Status.Available++
			}
		}
		sets = append(sets, set.Set)
	}
	return sets
}

// apply carries out a step of the controller, and reports whether a size changed.
func (p *rolloutPlay) apply(next *rollout.Step) (resized bool) {
	if set := next.Create; set != nil {
		set.UID, set.CreationTimestamp = types.UID(set.Name), metav1.NewTime(p.now)
		p.sets = append(p.sets, &playedSet{Set: set, isNew: true})
		p.upsert(set.ReplicaSet()) // a percent gang takes its size from it
		resized = set.Size > 0
	}
	for _, u := range next.Updates {
		for _, set := range p.sets {
			if set.Name == u.Name {
				set.Size, set.Annotations, set.MinReadySeconds = u.To, u.Annotations, u.MinReadySeconds
				p.upsert(set.ReplicaSet())
			}
		}
		resized = resized || u.From != u.To
	}
	return resized
}

// follow lets the ReplicaSet controller and the scheduler catch up with the sizes.
func (p *rolloutPlay) follow(ctx context.Context) (step RolloutStep, _ error) {
	p.now = p.now.Add(time.Second)
	for _, set := range p.sets {
		step.Removed = append(step.Removed, p.shrink(set)...)
	}
	for {
		for _, set := range p.sets {
			p.grow(set) // in the loop, since an evicted replica is created anew
		}
		if !p.worthPlanning() {
			break
		}
		if err := p.schedule(ctx, &step); err != nil {
			return step, err
		}
	}
	p.observe()
	for _, set := range p.sets {
		if step.Available += int(set.Status.Available); set.isNew {
			step.New += int(set.Size)
		} else {
			step.Old += int(set.Size)
		}
	}
	step.Pending = p.onNode[""]
	for name, amount := range p.held {
		if amount.Cmp(p.peak[name]) > 0 {
			p.peak[name] = amount.DeepCopy()
		}
	}
	return step, p.err
}

func (p *rolloutPlay) shrink(set *playedSet) (removed []Placement) {
	surplus := len(set.replicas) - int(set.Size)
	if surplus <= 0 {
		return nil
	}
	forecast.SortForRemoval(set.replicas, p.onNode)
	for _, r := range set.replicas[:surplus] {
		key := forecast.KeyOf(r.Pod)
		removed = append(removed, Placement{PodRef: PodRef{Namespace: key.Namespace, Name: key.Name, UID: r.Pod.UID}, Node: r.Node})
		p.leave(r)
	}
	set.replicas = set.replicas[surplus:]
	return removed
}

func (p *rolloutPlay) grow(set *playedSet) {
	for len(set.replicas) < int(set.Size) {
		prototype := p.prototype(set.Set)
		if prototype.refusal != nil {
			return
		}
		pod := new(*prototype.pod)
		p.created++
		// Generated suffixes have five characters, so these names are free.
		pod.Name = fmt.Sprintf("%s-%06d", set.Name, p.created)
		pod.UID, pod.CreationTimestamp = types.UID(pod.Name), metav1.NewTime(p.now)
		for _, claim := range p.index.EphemeralClaims(pod) {
			p.upsert(claim)
		}
		r := forecast.NewReplica(pod, prototype.requests)
		r.Made, r.Withheld = true, true
		p.enter(set, r)
	}
}

// startPods makes the placed pods ready, and reports whether there were any.
func (p *rolloutPlay) startPods() bool {
	p.now = p.now.Add(time.Second)
	for _, r := range p.starting {
		r.Start(p.now)
	}
	started := len(p.starting) > 0
	p.starting = nil
	return started
}

func (p *rolloutPlay) enter(set *playedSet, r *forecast.Replica) *ownedReplica {
	owned := &ownedReplica{r, set}
	set.replicas = append(set.replicas, r)
	p.replicas[forecast.KeyOf(r.Pod)] = owned
	p.onNode[r.Node]++
	return owned
}

func (p *rolloutPlay) place(r *ownedReplica, node string) {
	p.onNode[""]--
	p.onNode[node]++
	r.Node, p.starting = node, append(p.starting, r)
	for name, amount := range r.Requests {
		total := p.held[name]
		total.Add(amount)
		p.held[name] = total
	}
}

func (p *rolloutPlay) leave(r *forecast.Replica) {
	key := forecast.KeyOf(r.Pod)
	delete(p.replicas, key)
	p.onNode[r.Node]--
	p.moved[key], p.planned = "", false
	p.delete(r.Pod)
	for _, claim := range p.index.EphemeralClaims(r.Pod) {
		p.delete(claim)
	}
	if r.Node == "" {
		return
	}
	for name, amount := range r.Requests {
		total := p.held[name]
		total.Sub(amount)
		p.held[name] = total
	}
}

func (p *rolloutPlay) upsert(object metav1.Object) { p.err = cmp.Or(p.err, p.scheduler.Upsert(object)) }
func (p *rolloutPlay) delete(object metav1.Object) { p.err = cmp.Or(p.err, p.scheduler.Delete(object)) }
