package flowsched

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/rollout"
)

// newest returns the prototype of the new set, which exists once a play has ended.
func (p *rolloutPlay) newest() *podPrototype {
	i := slices.IndexFunc(p.sets, func(set *playedSet) bool { return set.isNew })
	return p.prototype(p.sets[i].Set)
}

func (p *rolloutPlay) blocked() *Pending {
	if prototype := p.newest(); prototype.refusal != nil {
		ref := PodRef{Namespace: prototype.pod.Namespace, Name: prototype.pod.GenerateName}
		return &Pending{PodRef: ref, Reason: Invalid, Message: "the pods cannot be created: " + prototype.refusal.Error()}
	}
	for _, pending := range p.pending {
		if r := p.replicas[forecastKey(pending.PodRef)]; r != nil && r.set.isNew {
			return &pending
		}
	}
	return nil
}

func (p *rolloutPlay) skews() (skews []Skew) {
	pod := p.newest().pod
	for i, c := range pod.Spec.TopologySpreadConstraints {
		skews = append(skews, Skew{c.TopologyKey, c.MaxSkew, p.index.Skew(pod, &pod.Spec.TopologySpreadConstraints[i], p.placed)})
	}
	return skews
}

// placed yields every active pod that has a node, in no particular order.
func (p *rolloutPlay) placed(yield func(*v1.Pod, string) bool) {
	for _, pod := range p.index.Pods {
		key := forecast.KeyOf(pod)
		node, moved := p.moved[key]
		if !moved {
			node = pod.Spec.NodeName
		}
		if node != "" && forecast.Active(pod) && p.replicas[key] == nil && !yield(pod, node) {
			return
		}
	}
	for _, r := range p.replicas {
		if r.Node != "" && !yield(r.Pod, r.Node) {
			return
		}
	}
}

func (p *rolloutPlay) warnings() []string {
	warnings := slices.Clone(p.Warnings)
	if p.Limits.Surge > 0 {
		for _, claim := range p.index.SingleNodeClaims(p.newest().pod) {
			warnings = append(warnings, fmt.Sprintf(
				"claim %s is ReadWriteOnce: a new pod on another node will not start while an old one has it mounted", claim))
		}
	}
	return warnings
}

// findFixes looks for the smallest changes with which a stuck rollout completes.
func findFixes(ctx context.Context, start, stuck *rolloutPlay) ([]Fix, error) {
	fixes := []Fix{}
	if blocked := stuck.blocked(); blocked != nil && !slices.Contains([]Reason{CannotFit, NoRoom, GangDoesNotFit, WaitingForGang}, blocked.Reason) {
		return fixes, nil // room is not what the pod lacks
	}
	for _, find := range []func(context.Context, *rolloutPlay) (*Fix, error){start.fixByUnavailable, start.fixByNodes} {
		fix, err := find(ctx, stuck)
		if err != nil {
			return nil, err
		}
		if fix != nil {
			fixes = append(fixes, *fix)
		}
	}
	return fixes, nil
}

func (p *rolloutPlay) fixByUnavailable(ctx context.Context, _ *rolloutPlay) (*Fix, error) {
	if p.Deployment.Strategy == rollout.Recreate {
		return nil, nil
	}
	n, err := leastThatCompletes(int(p.Limits.Unavailable)+1, int(p.Limits.Replicas), func(n int) (*rolloutPlay, error) {
		d := *p.Deployment
		d.MaxUnavailable = new(intstr.FromInt32(int32(n)))
		return p.play(ctx, &d)
	})
	if n == 0 {
		return nil, err
	}
	return &Fix{MaxUnavailable: int32(n), Message: fmt.Sprintf("set maxUnavailable to %d", n)}, nil
}

func (p *rolloutPlay) fixByNodes(ctx context.Context, stuck *rolloutPlay) (best *Fix, _ error) {
	prototype := stuck.newest()
	most := int(p.Limits.Replicas) // a node for every new pod
	for _, model := range p.index.Models(prototype.pod, prototype.requests, p.onNode) {
		copier := p.index.Copier(model)
		n, err := leastThatCompletes(1, most, func(n int) (*rolloutPlay, error) {
			start, err := p.start(ctx, copier.Copies(n))
			if err != nil {
				return nil, err
			}
			return start.play(ctx, p.Deployment)
		})
		if err != nil {
			return nil, err
		}
		if n == 0 {
			continue
		}
		best, most = &Fix{AddNodes: n, Like: model.Name, Message: fmt.Sprintf("add %d nodes like %s", n, model.Name)}, n-1
		if n == 1 {
			best.Message = "add a node like " + model.Name
		}
	}
	return best, nil
}

// leastThatCompletes returns a number from low to high, both positive, for which the
// play completes while for the one before it does not. It returns 0 if neither end
// of the range completes.
func leastThatCompletes(low, high int, play func(int) (*rolloutPlay, error)) (found int, _ error) {
	for try, tries := low, 0; low <= high; tries++ {
		end, err := play(try)
		if err != nil {
			return 0, err
		}
		if end.complete {
			found, high = try, try-1
		} else {
			low = try + 1
		}
		if try = low + (high-low)/2; tries == 0 {
			try = high
		}
	}
	return found, nil
}
