package forecast

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/rollout"
)

const revisionLabel = appsv1.ControllerRevisionHashLabelKey

// history tells from which template a pod of a StatefulSet or DaemonSet was made.
// ControllerRevisions say so exactly. Without them, the status of the workload in the
// cluster says which pods have its template, and failing that their images do.
type history struct {
	// saved has the templates of ControllerRevisions, by the label that their pods carry.
	saved map[string]*v1.PodTemplateSpec
	// live is the template in the cluster, or nil for a new workload. hasLive reports
	// whether a pod has it, if the status can tell.
	live    *v1.PodTemplateSpec
	hasLive func(*v1.Pod) (has, known bool)
}

func (x *index) savedTemplates(owner id, selector *metav1.LabelSelector) map[string]*v1.PodTemplateSpec {
	saved := map[string]*v1.PodTemplateSpec{}
	for _, revision := range x.revisions.of(owner, selector) {
		// Both kinds save a patch of the form {"spec": {"template": ...}}.
		var patch appsv1.DaemonSet
		if err := json.Unmarshal(revision.Data.Raw, &patch); err != nil || len(patch.Spec.Template.Spec.Containers) == 0 {
			continue // the status is asked instead
		}
		admission.Default(&patch)
		label := revision.Name
		if owner.kind == kindDaemonSet {
			label = revision.Labels[revisionLabel]
		}
		saved[label] = &patch.Spec.Template
	}
	return saved
}

// templateOf returns nil if a pod's template is not known.
func (h *history) templateOf(pod *v1.Pod) *v1.PodTemplateSpec {
	if template := h.saved[pod.Labels[revisionLabel]]; template != nil {
		return template
	}
	if h.live == nil {
		return nil
	}
	has, known := h.hasLive(pod)
	if !known {
		has = runsImages(pod, &h.live.Spec)
	}
	if has {
		return h.live
	}
	return nil
}

func runsImages(pod *v1.Pod, spec *v1.PodSpec) bool {
	return !slices.ContainsFunc(spec.Containers, func(written v1.Container) bool {
		return !slices.ContainsFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Name == written.Name && c.Image == written.Image })
	})
}

// outdated reports whether any of the pods has another template than the cluster's.
func (h *history) outdated(pods []*v1.Pod) bool {
	same := map[*v1.PodTemplateSpec]bool{h.live: true}
	return slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		template := h.templateOf(pod)
		if !same[template] && template != nil {
			same[template] = sameTemplate(template, h.live)
		}
		return !same[template]
	})
}

// enter gives a subject its pods. Those with the wanted template get the updated
// revision, whose label enter returns: theirs, or else a hash.
func (h *history) enter(w *world, s *subject, pods []*v1.Pod, wanted *v1.PodTemplateSpec) (updated *revision, label string) {
	updated = &revision{name: s.key.Name + "/updated", template: wanted, owner: s.owner(), updated: true}
	revisions := map[*v1.PodTemplateSpec]*revision{}
	for _, pod := range pods {
		template := h.templateOf(pod)
		if revisions[template] == nil {
			revisions[template] = &revision{template: template}
			if template != nil && sameTemplate(template, wanted) {
				revisions[template], label = updated, pod.Labels[revisionLabel]
			}
		}
		w.find(s, pod, revisions[template])
	}
	s.follow(func(r *replica) *v1.PodTemplateSpec {
		if r.pod.Labels[revisionLabel] == "" { // only its images can have set it apart, and admission may rewrite those
			return h.live
		}
		return r.revision.template
	})
	if label == "" {
		hash, _ := rollout.Pods.Hash(templateOf(wanted), nil) // a pod spec always encodes
		label = rollout.EncodeHash(hash)
	}
	return updated, label
}

// warnOfOldPods says that a complete rollout may not be the end of the story.
func (s *subject) warnOfOldPods() {
	old := 0
	for _, r := range s.found {
		old += count(!r.revision.updated)
	}
	if old > 0 {
		s.warn("the strategy is OnDelete, so %d pods keep their old template until they are deleted; that is not played", old)
	}
}
