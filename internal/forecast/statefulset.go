package forecast

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/workload"
	"github.com/flowsched/flowsched/rollout"
)

func (w *world) statefulHistory(set *appsv1.StatefulSet) (h *history, pods []*v1.Pod) {
	h = &history{saved: w.savedTemplates(idOf(set), set.Spec.Selector)}
	if live, ok := w.live[idOf(set)].(*appsv1.StatefulSet); ok {
		h.live = &defaulted(live).Spec.Template
		h.hasLive = func(pod *v1.Pod) (has, known bool) {
			label := pod.Labels[revisionLabel]
			return label == live.Status.UpdateRevision && live.Status.ObservedGeneration >= live.Generation, label != "" && live.Status.UpdateRevision != ""
		}
	}
	return h, slices.DeleteFunc(w.pods.of(idOf(set), set.Spec.Selector), func(pod *v1.Pod) bool {
		_, member := workload.Ordinal(set, pod.Name)
		return !member
	})
}

func (w *world) statefulSetUnderway(set *appsv1.StatefulSet) bool {
	spec, err := rollout.FromStatefulSet(set)
	if err != nil {
		return true // so that the error is reported
	}
	h, pods := w.statefulHistory(set)
	if len(pods) == 0 {
		return spec.Replicas > 0
	}
	// The current revision becomes the updated one only when every pod is ready with it.
	unfinished := spec.Partition == 0 && set.Status.CurrentRevision != "" && set.Status.CurrentRevision != set.Status.UpdateRevision
	return !spec.OnDelete && (unfinished || h.outdated(slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
		ordinal, _ := workload.Ordinal(set, pod.Name)
		return !spec.Updates(ordinal)
	})))
}

func (w *world) readStatefulSet(s *subject, set *appsv1.StatefulSet) (err error) {
	scaled := *set
	if scaled.Spec.Replicas, err = w.scale(s, *set.Spec.Replicas); err != nil {
		return err
	}
	spec, err := rollout.FromStatefulSet(&scaled)
	if err != nil {
		return err
	}
	s.limits = rollout.Limits{Replicas: spec.Replicas, Unavailable: spec.MaxUnavailable}
	h, pods := w.statefulHistory(set)
	updated, label := h.enter(w, s, pods, &set.Spec.Template)
	updated.template = workload.StatefulTemplate(set, &set.Spec.Template, label)

	// Pods below the partition are made from the template of the last finished rollout.
	current := updated
	if live, ok := w.live[s.id].(*appsv1.StatefulSet); ok {
		label := cmp.Or(live.Status.CurrentRevision, "current")
		if template := cmp.Or(h.saved[label], h.live); !sameTemplate(template, &set.Spec.Template) {
			current = &revision{name: set.Name + "/current", template: workload.StatefulTemplate(set, template, label), owner: s.owner()}
		}
	}
	if spec.OnDelete {
		s.limits.Unavailable = 0
		s.warnOfOldPods()
	} else if kept := min(spec.Partition, spec.Replicas); kept > 0 && current != updated {
		s.warn("the partition keeps %d pods on their old template", kept)
	}
	s.control = func(r *run) controller {
		return &statefulSet{run: r, set: set, spec: spec, current: current, updated: updated, pods: map[int32]*replica{}}
	}
	return nil
}

// statefulSet plays the StatefulSet controller through package rollout.
type statefulSet struct {
	*run
	set              *appsv1.StatefulSet
	spec             rollout.StatefulSet
	current, updated *revision
	pods             map[int32]*replica
}

func (c *statefulSet) move() (moved bool) {
	create, remove := c.spec.Next(c.view())
	for _, ordinal := range create {
		rev := c.current
		if c.spec.Updates(ordinal) {
			rev = c.updated
		}
		created := c.create(rev, func(pod *v1.Pod) []*v1.PersistentVolumeClaim { return workload.Identify(pod, c.set, ordinal) })
		if !created {
			return moved
		}
		moved = true
	}
	for _, ordinal := range remove {
		c.remove(c.pods[ordinal])
	}
	return moved || len(remove) > 0
}

func (c *statefulSet) view() map[int32]rollout.Pod {
	pods := make(map[int32]rollout.Pod, len(c.pods))
	for ordinal, r := range c.pods {
		pods[ordinal] = r.view()
	}
	return pods
}

func (c *statefulSet) changed(r *replica) {
	ordinal, _ := workload.Ordinal(c.set, r.pod.Name)
	if r.gone {
		delete(c.pods, ordinal)
	} else {
		c.pods[ordinal] = r
	}
}

func (c *statefulSet) scale(replicas int32) { c.spec.Replicas = replicas }

func (c *statefulSet) complete() bool { return c.spec.Complete(c.view()) }
