package forecast

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// run is one subject in one play. Its controller creates and removes pods through it.
type run struct {
	*subject
	play       *play
	controller controller
	dirty      bool // the controller has not seen the last change
	delay      int  // the rounds before it sees the release
	scaleAt    int  // if above 0, the round in which its autoscaler acts

	members []*replica // all that it has had
	created int
	newest  *revision // the updated one, once it has had a pod
	// mixed holds the pending pods that may differ, and alike those made for a ReplicaSet.
	mixed *queue
	alike map[*revision]*queue

	// These count the pods that are not leaving. In onNode, "" counts the pending ones.
	old, updated, available int
	onNode                  map[string]int
	leavingOf               map[*revision]int

	// refusal is why the last move could not create a pod, when play.freed was refusedAt.
	doubt     string // why its devices may not be there to be had
	refusal   *engine.Pending
	refusedAt int

	step       *Step // of this round, if anything has happened in it
	steps      []Step
	summing    bool            // all that is left makes one last step
	held, peak v1.ResourceList // relative to the start
}

func (p *play) newRun(s *subject) *run {
	r := &run{
		subject: s, play: p, dirty: true, delay: p.luck.delay(), mixed: p.newQueue(false), alike: map[*revision]*queue{},
		onNode: map[string]int{}, leavingOf: map[*revision]int{}, held: v1.ResourceList{}, peak: v1.ResourceList{},
	}
	r.controller = s.control(r)
	if s.written != nil {
		r.scaleAt = p.luck.autoscalerDelay()
	}
	if r.scaleAt > 0 {
		r.controller.(scalable).scale(*s.written)
	}
	for _, found := range s.found {
		member := &found
		switch {
		case member.leaving:
		case member.node == "":
			member.pod = p.adopt(member.pod)
			r.mixed.push(member)
		case !member.ready:
			p.starting = append(p.starting, member)
		}
		r.enter(member)
	}
	return r
}

func (r *run) enter(member *replica) {
	member.run, r.members = r, append(r.members, member)
	if member.revision.updated {
		r.newest = member.revision
	}
	r.play.replicas[model.KeyOf(member.pod)] = member
	r.tally(member, 1)
	r.controller.changed(member)
}

// tally adds a replica to the counts, or with -1 takes it out before it changes.
func (r *run) tally(member *replica, sign int) {
	if r == nil {
		return
	}
	r.dirty = true
	if member.leaving {
		r.leavingOf[member.revision] += sign
		return
	}
	r.onNode[member.node] += sign
	r.available += sign * count(member.ready)
	if member.revision.updated {
		r.updated += sign
	} else {
		r.old += sign
	}
}

// hold adds a replica's requests to those of the run's bound pods, or takes them away.
func (r *run) hold(member *replica, sign int) {
	if r == nil || r.play.luck != nil {
		return
	}
	for name, amount := range member.requests {
		total := r.held[name]
		if sign > 0 {
			total.Add(amount)
		} else {
			total.Sub(amount)
		}
		r.held[name] = total
	}
}

// create makes a pod of a revision, and reports whether the cluster admitted it. If
// identify is set, it makes the pod differ from its siblings and returns its own claims.
func (r *run) create(rev *revision, identify func(*v1.Pod) []*v1.PersistentVolumeClaim) bool {
	p := r.play
	prototype := p.prototype(r.subject, rev)
	if prototype.refusal != nil {
		r.refuse(prototype.pod.GenerateName, model.Invalid, prototype.refusal)
		return false
	}
	pod := new(*prototype.pod)
	// Generated suffixes have five characters, so these names are free.
	pod.Name = fmt.Sprintf("%s%06d", pod.GenerateName, r.created+1)
	var claims []*v1.PersistentVolumeClaim
	if identify != nil {
		claims = identify(pod)
	}
	pod.UID, pod.CreationTimestamp = types.UID(pod.Name), metav1.NewTime(p.now)
	workload.NameDeviceClaims(pod)
	if other := p.replicas[model.KeyOf(pod)]; other != nil {
		r.refuse(pod.Name, model.Invalid, fmt.Errorf("another pod is named %s", pod.Name))
		return false
	}
	err := p.createClaims(claims)
	if err == nil {
		err = p.quotas.Charge(pod)
	}
	if err != nil {
		r.refuse(pod.Name, model.NotAdmitted, err)
		return false
	}
	r.created++
	member := new(newReplica(pod, rev, prototype.requests))
	if identify != nil {
		r.mixed.push(member)
	} else {
		if r.alike[rev] == nil {
			r.alike[rev] = p.newQueue(true)
		}
		r.alike[rev].push(member)
	}
	r.enter(member)
	return true
}

func (r *run) refuse(name string, reason model.Reason, err error) {
	r.refusal = pendingFor(model.Ref{Namespace: r.key.Namespace, Name: name}, reason, "the pods cannot be created: "+err.Error())
	r.refusedAt = r.play.freed
}

func pendingFor(ref model.Ref, reason model.Reason, message string) *engine.Pending {
	return &engine.Pending{Ref: &ref, Why: why(reason, message)}
}

func why(reason model.Reason, message string) *engine.Why {
	return &engine.Why{Reason: reason, Explanation: &explain.Explanation{Message: message}}
}

// remove deletes a pod. It goes at once, unless luck or an unreachable node keeps it.
func (r *run) remove(member *replica) {
	p := r.play
	step := r.openStep()
	step.Removed = append(step.Removed, model.Placement{Ref: member.ref(), Node: member.node})
	r.tally(member, -1)
	member.leaving = true
	r.tally(member, 1)
	stranded := p.readiness(member.node) == v1.ConditionUnknown
	if member.node == "" || !stranded && !p.luck.lingers() {
		p.forget(member)
		return
	}
	terminating := *member.pod
	terminating.Spec.NodeName, terminating.DeletionTimestamp = member.node, new(metav1.NewTime(p.now))
	p.upsert(&terminating)
	p.placed++ // it no longer counts for a spread
	r.controller.changed(member)
	if !stranded {
		p.leaving = append(p.leaving, member)
	}
}

// forget takes a replica out of the cluster.
func (p *play) forget(member *replica) {
	member.run.tally(member, -1)
	member.gone = true
	delete(p.replicas, model.KeyOf(member.pod))
	if member.node != "" {
		member.run.hold(member, -1)
		p.vacate(member.pod, member.node)
	}
	p.freed++
	p.quotas.Release(member.pod)
	p.deleteClaims(workload.EphemeralClaims(member.pod))
	p.releaseDevices(member.pod)
	if member.run != nil {
		member.run.controller.changed(member)
	}
}

func (p *play) vacate(pod *v1.Pod, node string) {
	p.gone[pod] = true
	p.delete(pod)
	p.luck.count(pod, node, -1)
}

func (r *run) openStep() *Step {
	if r.step == nil {
		r.step = &Step{}
	}
	return r.step
}

func (r *run) endStep() {
	step := r.step
	if step == nil || r.summing {
		return
	}
	r.step = nil
	if r.play.luck != nil {
		return
	}
	step.Old, step.New = r.controller.sizes()
	step.Available, step.Pending = r.available, r.onNode[""]
	r.steps = append(r.steps, *step)
	for name, amount := range r.held {
		if amount.Cmp(r.peak[name]) > 0 {
			r.peak[name] = amount.DeepCopy()
		}
	}
}

// endSum closes the step that stands for many waves. A surge peaks in the last of them,
// when the last old pods still run beside all the new ones.
func (r *run) endSum() {
	if !r.summing {
		return
	}
	r.summing = false
	overlap := r.limits.Surge
	for _, member := range r.members {
		if overlap > 0 && member.gone && !member.revision.updated && r.old == 0 {
			r.hold(member, 1)
			overlap--
		}
	}
	r.endStep()
}

// sizes counts pods, for the controllers that have no sets.
func (r *run) sizes() (old, updated int) { return r.old, r.updated }
