package forecast

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// report returns a forecast for each run of a play that has ended.
func (p *play) report() (forecasts []*Forecast) {
	var arrived labelled[*v1.Pod]
	for _, r := range p.replicas {
		if r.node != "" && r.pod.Spec.NodeName == "" && !r.leaving {
			bound := *r.pod
			bound.Spec.NodeName = r.node
			arrived.all = append(arrived.all, &bound)
		}
	}
	for _, r := range p.runs {
		r.endSum()
		f := &Forecast{
			Kind: r.kind, Key: r.key, Outcome: Complete, Outside: r.outside, Limits: r.limits,
			Steps: r.steps, PeakExtra: r.peak, Skews: r.skews(&arrived), Warnings: slices.Clone(r.warnings),
		}
		if !r.controller.complete() {
			f.Outcome, f.Blocked = Stuck, r.blocked()
		} else if r.doubt != "" {
			f.Outcome, f.Warnings = Unknown, append(f.Warnings, r.doubt)
		}
		forecasts = append(forecasts, f)
	}
	return forecasts
}

// blocked explains a run that is stuck: by a pod that cannot be created, or else by the
// first that is not available, a new one if possible.
func (r *run) blocked() *engine.Pending {
	if r.refusal != nil {
		return r.refusal
	}
	for _, updated := range []bool{true, false} {
		for _, member := range r.members {
			if why := r.play.unready(member); why != nil && !member.gone && member.revision.updated == updated {
				return &engine.Pending{Ref: new(member.ref()), Why: why}
			}
		}
	}
	// Only a pod without a controller stays gone.
	return pendingFor(model.Ref{Namespace: r.key.Namespace, Name: r.key.Name}, model.Terminating, "it is preempted")
}

func (r *run) skews(arrived *labelled[*v1.Pod]) (skews []Skew) {
	if r.newest == nil || len(r.newest.template.Spec.TopologySpreadConstraints) == 0 {
		return nil
	}
	p := r.play
	pod := p.prototype(r.subject, r.newest).pod
	for i, c := range pod.Spec.TopologySpreadConstraints {
		peers := slices.DeleteFunc(p.bound.matching(pod.Namespace, c.LabelSelector), func(peer *v1.Pod) bool {
			member := p.replicas[model.KeyOf(peer)]
			return p.gone[peer] || peer.DeletionTimestamp != nil || member != nil && member.leaving
		})
		peers = append(peers, arrived.matching(pod.Namespace, c.LabelSelector)...)
		skews = append(skews, Skew{c.TopologyKey, c.MaxSkew, p.skew(pod, &pod.Spec.TopologySpreadConstraints[i], peers)})
	}
	return skews
}
