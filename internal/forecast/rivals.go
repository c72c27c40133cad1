package forecast

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/internal/model"
)

// schedules reports whether a pod is for the scheduler that is played.
func (w *world) schedules(pod *v1.Pod) bool {
	return w.config.SchedulerName == "" || w.config.SchedulerName == cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
}

// findRivals keeps the pending pods of other workloads, but for those that would not fit
// even with all the subjects gone. The rest really do compete for the room that old
// pods leave, and are planned again whenever one does.
func (s *stage) findRivals(ctx context.Context) error {
	if s.hasRivals || len(s.pending) == 0 {
		return nil
	}
	s.hasRivals = true
	probe, own, claims := s.engine.Fork(), map[*v1.Pod]bool{}, newDeviceClaims(s.unclaimed)
	for _, subject := range s.subjects {
		for _, r := range subject.found {
			own[r.pod] = true
			_, err := claims.release(probe, r.pod)
			if err := cmp.Or(err, probe.Delete(r.pod)); err != nil {
				return err
			}
		}
	}
	s.rivals = slices.DeleteFunc(slices.Clone(s.pending), func(pod *v1.Pod) bool { return own[pod] || !s.schedules(pod) })
	for _, pod := range s.rivals {
		if err := probe.Upsert(pod); err != nil {
			return err
		}
	}
	plan, err := probe.Plan(ctx)
	if err != nil {
		return err
	}
	reasons := map[model.Key]model.Reason{}
	for _, pending := range plan.Pending {
		reasons[pending.Key()] = pending.Reason
	}
	s.rivals = slices.DeleteFunc(s.rivals, func(pod *v1.Pod) bool {
		switch reason := reasons[model.KeyOf(pod)]; reason {
		case "":
			return false
		case model.CannotFit, model.NoRoom, model.GangDoesNotFit:
			return (reason == model.CannotFit || len(plan.Placements) == 0) && !s.mayLetIn(pod)
		}
		return true
	})
	return nil
}

// mayLetIn reports whether a subject's pods might be what a pod waits for, through its
// affinity or its spread.
func (s *stage) mayLetIn(waiting *v1.Pod) bool {
	var selectors []*metav1.LabelSelector
	for _, term := range requiredAffinity(waiting) {
		selectors = append(selectors, term.LabelSelector)
	}
	for _, c := range waiting.Spec.TopologySpreadConstraints {
		selectors = append(selectors, c.LabelSelector)
	}
	return slices.ContainsFunc(selectors, func(written *metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(written)
		return err == nil && slices.ContainsFunc(s.subjects, func(subject *subject) bool {
			return selector.Matches(labels.Set(subject.labels)) || len(subject.found) > 0 && selector.Matches(labels.Set(subject.found[0].pod.Labels))
		})
	})
}

func requiredAffinity(pod *v1.Pod) []v1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func (p *play) addRival(pod *v1.Pod) {
	r := &replica{pod: pod}
	p.replicas[model.KeyOf(pod)] = r
	p.rivals.push(r)
}
