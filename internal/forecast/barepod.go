package forecast

import (
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/rollout"
)

// barePod is a new pod of the release that has no controller. It is created once.
// If it is a Helm hook, it also ends once it has run.
type barePod struct {
	*run
	revision       *revision
	made, finished bool
}

func (w *world) barePod(pod *v1.Pod) *subject {
	rev := &revision{name: pod.Name, template: &v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, updated: true}
	return &subject{
		id: idOf(pod), object: pod, labels: pod.Labels, limits: rollout.Limits{Replicas: 1},
		control: func(r *run) controller { return &barePod{run: r, revision: rev} },
	}
}

func (c *barePod) move() bool {
	if _, hook := c.object.GetAnnotations()["helm.sh/hook"]; hook && c.available == 1 {
		c.remove(c.members[0])
		c.finished = true
		return true
	}
	if c.made {
		return false
	}
	c.made = c.create(c.revision, func(pod *v1.Pod) []*v1.PersistentVolumeClaim {
		pod.Name = c.key.Name
		return nil
	})
	return c.made
}

func (c *barePod) changed(*replica) {}

func (c *barePod) complete() bool { return c.available == 1 || c.finished }
