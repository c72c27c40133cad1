package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

const (
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	// standInMark keeps a guessed template from equalling the Deployment's.
	standInMark = "flowsched/stand-in"
	timedOut    = "ProgressDeadlineExceeded"
)

// progress is the reason of a Deployment's Progressing condition.
func progress(d *appsv1.Deployment) string {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing {
			return c.Reason
		}
	}
	return ""
}

// rollsOut reports whether a Deployment runs another template than its own, or none yet.
func (x *index) rollsOut(d *appsv1.Deployment) bool {
	current := false
	for _, set := range x.sets.of(idOf(d), d.Spec.Selector) {
		switch active := !x.retired(set); {
		case current && active:
			return true
		case current:
		case sameTemplate(&d.Spec.Template, &set.Spec.Template):
			current = true
		case active:
			return true
		}
	}
	return !current || len(x.strays[model.KeyOf(d)]) > 0
}

func (x *index) retired(set *appsv1.ReplicaSet) bool {
	return set.Spec.Replicas != nil && *set.Spec.Replicas == 0 && len(x.pods.owned[idOf(set)]) == 0
}

func sameTemplate(a, b *v1.PodTemplateSpec) bool {
	return rollout.Pods.SameTemplate(templateOf(a), templateOf(b))
}

func templateOf(t *v1.PodTemplateSpec) *rollout.Template {
	return &rollout.Template{ObjectMeta: t.ObjectMeta, Pod: &t.Spec}
}

// replicaSet is a set of a Deployment. Outside a run it has no pods.
type replicaSet struct {
	*rollout.Set
	revision *revision
	pods     []*replica // those that are not leaving
}

func newReplicaSet(set *rollout.Set, updated bool) *replicaSet {
	return &replicaSet{Set: set, revision: &revision{
		name: set.Name, template: new(set.Template.PodTemplate()), updated: updated,
		owner: metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind(kindReplicaSet)),
	}}
}

func (w *world) readDeployment(s *subject, d *appsv1.Deployment) (err error) {
	spec := rollout.FromDeployment(d)
	if spec.Replicas, err = w.scale(s, *d.Spec.Replicas); err != nil {
		return err
	}
	if s.limits, err = spec.Limits(); err != nil {
		return err
	}
	if spec.Paused {
		spec.Paused = false
		s.warn("the Deployment is paused; this is what would happen if it were resumed")
	}
	live, _ := w.live[s.id].(*appsv1.Deployment)
	live = cmp.Or(live, d)
	s.patience = time.Duration(*d.Spec.ProgressDeadlineSeconds) * time.Second
	if progress(live) == timedOut && sameTemplate(&d.Spec.Template, &defaulted(live).Spec.Template) {
		s.patience = 0
	}

	found, pods := w.findSets(s, d, live)
	if _, err := spec.Observe(found); err != nil {
		return err
	}
	newSet, _ := spec.Split(found)
	var sets []*replicaSet
	var retired []*rollout.Set
	var total int64
	for _, set := range found {
		if set != newSet && set.Size == 0 && len(pods[set]) == 0 {
			retired = append(retired, &rollout.Set{ObjectMeta: metav1.ObjectMeta{Name: set.Name}})
			continue
		}
		if missing := int(set.Size) - len(pods[set]); missing > 0 {
			s.warn("%d pods of ReplicaSet %s are not in the snapshot; they are scheduled first", missing, set.Name)
		}
		if set == newSet {
			set.Template.Pod = spec.Template.Pod // comparing them is now free
		}
		played := newReplicaSet(set, set == newSet)
		sets, total = append(sets, played), total+int64(set.Size)
		for _, pod := range pods[set] {
			w.find(s, pod, played.revision)
		}
	}
	s.follow(func(r *replica) *v1.PodTemplateSpec {
		if r.revision.template.Annotations[standInMark] != "" {
			return nil
		}
		return r.revision.template
	})
	s.control = func(r *run) controller {
		c := &deployment{run: r, spec: *spec, retired: retired}
		for _, set := range sets {
			c.sets = append(c.sets, &replicaSet{Set: new(*set.Set), revision: set.revision})
		}
		return c
	}
	if spec.Strategy != rollout.Recreate {
		s.relaxLimit, s.relaxed = s.limits.Replicas, func(n int32) (metav1.Object, Fix) {
			edited := d.DeepCopy()
			edited.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(n))
			return edited, Fix{MaxUnavailable: n, Message: fmt.Sprintf("set maxUnavailable to %d", n)}
		}
	}
	return s.checkSize(total)
}

// findSets returns a Deployment's sets and their pods. It makes up the old sets of a
// snapshot that lacks them.
func (w *world) findSets(s *subject, d, live *appsv1.Deployment) (sets []*rollout.Set, pods map[*rollout.Set][]*v1.Pod) {
	pods = map[*rollout.Set][]*v1.Pod{}
	claimed := map[*v1.Pod]bool{}
	for _, rs := range w.sets.of(s.id, d.Spec.Selector) {
		set := rollout.FromReplicaSet(defaulted(rs))
		sets = append(sets, set)
		for _, pod := range w.pods.of(idOf(rs), rs.Spec.Selector) {
			if !claimed[pod] {
				claimed[pod], pods[set] = true, append(pods[set], pod)
			}
		}
	}
	strays := (&labelled[*v1.Pod]{all: w.strays[s.key]}).matching(s.key.Namespace, d.Spec.Selector)
	if len(sets) == 0 {
		strays = append(strays, w.pods.orphans.matching(s.key.Namespace, d.Spec.Selector)...)
	}
	slices.SortFunc(strays, byKey)
	byHash := map[string][]*v1.Pod{}
	for _, pod := range strays {
		if hash := pod.Labels[hashLabel]; hash != "" {
			byHash[hash] = append(byHash[hash], pod)
		}
	}
	standIn := func(hash string, size int32) {
		set := &rollout.Set{Size: size, Template: rollout.FromDeployment(live).Template}
		set.Namespace, set.Name = s.key.Namespace, live.Name+"-"+hash
		set.Template.Labels = rollout.WithLabel(set.Template.Labels, hashLabel, hash)
		set.Template.Annotations = rollout.WithLabel(set.Template.Annotations, standInMark, "true")
		sets, pods[set] = append(sets, set), byHash[hash]
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		standIn(hash, int32(len(byHash[hash])))
	}
	switch {
	case len(byHash) > 0:
		s.warn("the ReplicaSets of %d pods are not in the snapshot; they are taken to be old", len(strays))
	case len(sets) > 0:
	case live.Status.Replicas > 0:
		standIn("running", live.Status.Replicas)
		s.warn("no ReplicaSet is in the snapshot; the %d replicas in the status are taken to be old", live.Status.Replicas)
	default:
		s.warn("no ReplicaSet or pod is in the snapshot, so this is a first rollout")
	}
	return sets, pods
}

// deployment plays the Deployment controller through package rollout, and itself the
// ReplicaSet controller.
type deployment struct {
	*run
	spec    rollout.Deployment
	sets    []*replicaSet
	retired []*rollout.Set // empty old sets, whose names are taken
}

func (c *deployment) move() bool {
	// The controller acts on what its sets report, so they catch up first.
	if c.catchUp() {
		return true
	}
	// A step that only annotates sets leads to one that resizes them, or to none.
	for range 2 {
		next, err := c.spec.Next(c.observe())
		if err != nil {
			c.play.fail(err)
			return false
		}
		c.spec.Status = next.Status
		if next.Create == nil && len(next.Updates) == 0 || next.Create != nil && !c.createSet(next.Create) {
			return false
		}
		if resized := c.update(next.Updates); resized || next.Create != nil && next.Create.Size > 0 {
			c.catchUp()
			return true
		}
	}
	c.dirty = true
	return false
}

func (c *deployment) observe() []*rollout.Set {
	sets := slices.Clone(c.retired)
	for _, set := range c.sets {
		set.Status.Replicas, set.Status.Ready, set.Status.Available = int32(len(set.pods)), 0, 0
		set.Status.Unfinished = int32(c.leavingOf[set.revision])
		for _, r := range set.pods {
			set.Status.Available += int32(count(r.ready))
		}
		sets = append(sets, set.Set)
	}
	return sets
}

func (c *deployment) createSet(set *rollout.Set) bool {
	set.UID, set.CreationTimestamp = types.UID(set.Name), metav1.NewTime(c.play.now)
	object := set.ReplicaSet()
	if err := c.play.quotas.Charge(object); err != nil {
		c.refuse(set.Name+"-", model.NotAdmitted, err)
		return false
	}
	set.Template.Pod = c.spec.Template.Pod // comparing them is now free
	c.sets = append(c.sets, newReplicaSet(set, true))
	c.play.upsert(object) // a gang may take its size from it
	return true
}

func (c *deployment) update(updates []rollout.Update) (resized bool) {
	for _, u := range updates {
		for _, set := range c.sets {
			if set.Name == u.Name {
				set.Size, set.Annotations, set.MinReadySeconds = u.To, u.Annotations, u.MinReadySeconds
				c.play.upsert(set.ReplicaSet())
			}
		}
		resized = resized || u.From != u.To
	}
	return resized
}

// catchUp gives each set as many pods as its size, and reports whether any came or went.
func (c *deployment) catchUp() (moved bool) {
	for _, set := range c.sets {
		if surplus := len(set.pods) - int(set.Size); surplus > 0 {
			sortForRemoval(set.pods, c.onNode, c.play.luck)
			doomed := set.pods[:surplus]
			set.pods, moved = set.pods[surplus:], true
			for _, r := range doomed {
				c.remove(r)
			}
		}
	}
	for _, set := range c.sets {
		for len(set.pods) < int(set.Size) && c.create(set.revision, nil) {
			moved = true
		}
	}
	return moved
}

func (c *deployment) changed(r *replica) {
	set := c.sets[slices.IndexFunc(c.sets, func(set *replicaSet) bool { return set.revision == r.revision })]
	switch {
	case r.leaving:
	case r.gone: // preempted
		set.pods = slices.DeleteFunc(set.pods, func(other *replica) bool { return other == r })
	default:
		set.pods = append(set.pods, r)
	}
}

func (c *deployment) scale(replicas int32) { c.spec.Replicas = &replicas }

func (c *deployment) sizes() (old, updated int) {
	for _, set := range c.sets {
		if set.revision.updated {
			updated += int(set.Size)
		} else {
			old += int(set.Size)
		}
	}
	return old, updated
}

func (c *deployment) complete() bool {
	return c.spec.Complete(c.spec.Status) && slices.ContainsFunc(c.sets, func(set *replicaSet) bool { return set.revision.updated })
}
