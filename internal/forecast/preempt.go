package forecast

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// planAsKubeScheduler plans the offered pods, and again without preemption for any whose
// victims kube-scheduler would not find. Each pass rules out at least one pod.
func (p *play) planAsKubeScheduler(ctx context.Context, offered []*replica) (*engine.Plan, error) {
	for range len(offered) + 1 {
		p.work += len(p.Nodes) + planWork + podWork*len(offered)
		plan, err := p.engine.Plan(ctx)
		if err != nil {
			return nil, err
		}
		denied := p.overreaching(plan)
		if denied == nil {
			return plan, nil
		}
		for _, r := range offered {
			if r == denied || r.run != nil && r.run.kind == kindDeployment && r.revision == denied.revision {
				meek := *r.pod
				meek.Spec.PreemptionPolicy = new(v1.PreemptNever)
				p.upsert(&meek)
			}
		}
	}
	return nil, errors.New("a pod that may not preempt did")
}

// overreaching returns a pod that the plan places by a preemption which is beyond
// kube-scheduler. That takes victims only from the pod's own node, and considers a node
// only if the pod would fit with every pod of lower priority gone, those that its
// affinity needs included. Gangs have schedulers of their own.
func (p *play) overreaching(plan *engine.Plan) *replica {
	if len(plan.Evictions) == 0 || len(plan.Gangs) > 0 {
		return nil
	}
	nodeOf, used := map[model.Key]string{}, map[string]bool{}
	for _, placement := range plan.Placements {
		nodeOf[placement.Key()], used[placement.Node] = placement.Node, true
	}
	for _, eviction := range plan.Evictions {
		r := p.replicas[eviction.For.Key()]
		if !used[eviction.Node] || len(requiredAffinity(r.pod)) > 0 && !p.fitsWithoutLower(r.pod, nodeOf[eviction.For.Key()]) {
			return r
		}
	}
	return nil
}

func (p *play) fitsWithoutLower(pod *v1.Pod, node string) bool {
	trial := p.engine.Fork()
	lift := func(other *v1.Pod, on string) {
		if on == node && priorityOf(other) < priorityOf(pod) {
			p.fail(trial.Delete(other))
		}
	}
	for _, other := range p.bound.all {
		if !p.gone[other] {
			lift(other, other.Spec.NodeName)
		}
	}
	for _, other := range p.replicas {
		lift(other.pod, other.node)
	}
	p.work += len(p.Nodes) + planWork
	nodes, _ := trial.Fits(pod) // the plan has placed it, so nothing holds it
	return slices.Contains(nodes, node)
}

// evict deletes a preempted pod. Its controller makes another, which competes for room.
func (p *play) evict(eviction model.Eviction) {
	if by := p.replicas[eviction.For.Key()]; by != nil && by.run != nil {
		step := by.run.openStep()
		step.Evicted = append(step.Evicted, eviction)
	}
	victim := p.replicas[eviction.Key()]
	if victim != nil && victim.run != nil {
		p.forget(victim)
		return
	}
	pod := p.boundByKey()[eviction.Key()]
	if victim != nil {
		victim.gone, pod = true, victim.pod
		delete(p.replicas, eviction.Key())
	}
	p.vacate(pod, eviction.Node)
	p.freed++
	p.quotas.Release(pod)
	owner, owned := ownerOf(pod)
	if !owned || owner.kind == "Node" || pod.DeletionTimestamp != nil || !p.schedules(pod) {
		return
	}
	successor := &v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	successor.Spec.NodeName, successor.CreationTimestamp = "", metav1.NewTime(p.now)
	if owner.kind == kindDaemonSet {
		workload.Pin(successor, eviction.Node)
	}
	p.successors = append(p.successors, successor)
}

// replaceVictims creates the successors that their quotas admit. With luck some are late,
// and a pod of the release may get to the quota first.
func (p *play) replaceVictims() (created, late bool) {
	p.successors = slices.DeleteFunc(p.successors, func(pod *v1.Pod) bool {
		if p.luck.dawdles() {
			late = true
			return false
		}
		if err := p.quotas.Charge(pod); err != nil {
			return false
		}
		p.addRival(pod)
		created = true
		return true
	})
	return created, late
}
