package forecast

import (
	"context"
	"errors"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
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
		plan = p.otherVictims(ctx, plan)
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

// otherVictims returns, with luck, a plan that spares some of a plan's victims. Among
// pods of equal priority kube-scheduler goes by their start times, which are chance.
func (p *play) otherVictims(ctx context.Context, plan *engine.Plan) *engine.Plan {
	if len(plan.Evictions) == 0 || !p.luck.choosesNodes() {
		return plan
	}
	trial, harm := p.engine.Fork(), p.harmOf(plan)
	for range p.luck.IntN(maxSpared + 1) {
		eviction := plan.Evictions[p.luck.IntN(len(plan.Evictions))]
		spared := *p.victim(eviction)
		spared.Spec.NodeName, spared.Spec.Priority = eviction.Node, new(int32(math.MaxInt32))
		p.fail(trial.Upsert(&spared))
		p.work += len(p.Nodes) + planWork
		other, err := trial.Plan(ctx)
		p.fail(err)
		if err != nil || len(other.Evictions) == 0 || len(other.Placements) < len(plan.Placements) || slices.Compare(p.harmOf(other), harm) > 0 {
			break
		}
		plan = other
	}
	return plan
}

// harmOf is what kube-scheduler weighs first in a set of victims: how many a spent budget
// protects, and then the highest priority.
func (p *play) harmOf(plan *engine.Plan) []int {
	protected, highest := 0, math.MinInt
	for _, eviction := range plan.Evictions {
		pod := p.victim(eviction)
		highest = max(highest, int(priorityOf(pod)))
		protected += count(slices.ContainsFunc(p.PodDisruptionBudgets, func(b *policyv1.PodDisruptionBudget) bool {
			return b.Status.DisruptionsAllowed <= 0 && len((&labelled[*v1.Pod]{all: []*v1.Pod{pod}}).matching(model.KeyOf(b).Namespace, b.Spec.Selector)) > 0
		}))
	}
	return []int{protected, highest}
}

func (p *play) victim(eviction model.Eviction) *v1.Pod {
	if r := p.replicas[eviction.Key()]; r != nil {
		return r.pod
	}
	return p.boundByKey()[eviction.Key()]
}

// overreaching returns a pod that the plan places by a preemption which is beyond
// kube-scheduler. That takes victims only from the pod's own node, and considers a node
// only if the pod would fit with every pod of lower priority gone, those that its
// affinity needs included. Their devices stay taken. Gangs have schedulers of their own.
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
	if slices.ContainsFunc(plan.Placements, func(placement model.Placement) bool { return len(placement.Devices) > 0 }) && !p.devicesAreFree(plan) {
		return p.replicas[plan.Evictions[0].For.Key()]
	}
	return nil
}

// devicesAreFree reports whether a plan holds if its victims leave their resource claims allocated.
func (p *play) devicesAreFree(plan *engine.Plan) bool {
	trial := p.engine.Fork()
	for _, eviction := range plan.Evictions {
		p.fail(trial.Delete(p.victim(eviction)))
	}
	return trial.Assume(&engine.Plan{Placements: plan.Placements}) == nil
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
	pod := p.victim(eviction)
	if victim != nil {
		victim.gone = true
		delete(p.replicas, eviction.Key())
	}
	p.vacate(pod, eviction.Node)
	p.freed++
	p.quotas.Release(pod)
	p.releaseDevices(pod)
	owner, owned := ownerOf(pod)
	if !owned || owner.kind == "Node" || pod.DeletionTimestamp != nil || !p.schedules(pod) {
		return
	}
	successor := &v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	successor.Spec.NodeName, successor.CreationTimestamp = "", metav1.NewTime(p.now)
	if owner.kind == kindDaemonSet {
		workload.Pin(successor, eviction.Node)
	}
	workload.NameDeviceClaims(successor)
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
