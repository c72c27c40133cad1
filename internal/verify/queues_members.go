package verify

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/marks"
)

// enqueue finds each pod's queue, and why that would not take it.
func (c *cluster) enqueue() {
	if len(c.queues.byKey) == 0 {
		return
	}
	members := map[gang.Key][]*pod{}
	for _, p := range where(c.pods, func(p *pod) bool { return !p.finished() }) {
		c.findQueue(p)
		if key, ok := gang.KeyOf(p.Pod); ok {
			members[key] = append(members[key], p)
		}
	}
	for key, pods := range members {
		ready := where(pods, func(p *pod) bool { return p.unbound() && p.held() == nil })
		if !slices.ContainsFunc(ready, func(p *pod) bool { return p.queue != ready[0].queue }) {
			continue
		}
		if g, err := gang.Resolve(key, objectsOf(pods), c.lookup); g != nil || err != nil {
			for _, p := range ready {
				p.refusal = object(Queue, "the members of its gang are in different queues")
			}
		}
	}
}

func objectsOf(pods []*pod) (objects []*v1.Pod) {
	for _, p := range pods {
		objects = append(objects, p.Pod)
	}
	return objects
}

func (c *cluster) findQueue(p *pod) {
	admitted := p.Labels["kueue.x-k8s.io/podset"] != "" || p.Annotations["kueue.x-k8s.io/workload"] != ""
	keys := c.queuesNamed(p, admitted)
	if len(keys) == 0 {
		return
	}
	admitted = admitted && keys[0].Source == gang.Kueue
	refuse := func(format string, args ...any) {
		if p.refusal == nil && !admitted {
			p.refusal = object(Queue, format, args...)
		}
	}
	if len(keys) > 1 {
		refuse("the pod is in both %v and %v", keys[0], keys[1])
	}
	q := c.queues.byKey[keys[0]]
	var through []*queue
	if q != nil && keys[0].Kind == "LocalQueue" {
		through, q = append(through, q), c.queues.find(gang.Kueue, "ClusterQueue", q.Parent, false)
	}
	path := c.queues.path(q)
	if path == nil {
		refuse("%v is missing, or does not lead to the top of a tree", keys[0])
		return
	}
	p.queue = q
	for _, q := range append(through, path...) {
		if err := q.Validate(); err != nil {
			refuse("%v: %v", q.Key(), err)
		}
		if q.Closed || q.DeletionTimestamp != nil {
			refuse("%v is closed", q.Key())
		}
	}
	if len(q.children) > 0 {
		refuse("%v is not a leaf", q.Key())
	}
	if !c.selectsNamespace(q, p.key.Namespace) {
		refuse("%v is not known to select the pod's namespace", q.Key())
	}
	for _, name := range slices.Sorted(maps.Keys(p.requests)) {
		if q.Source == gang.Kueue && p.requests[name] > 0 && !c.queues.offers(q, path[len(path)-2], name) {
			refuse("%v has no quota of %s in one plain flavor", q.Key(), name)
		}
	}
}

func (c *cluster) selectsNamespace(q *queue, namespace string) bool {
	selector, err := metav1.LabelSelectorAsSelector(q.Namespaces)
	if q.Namespaces == nil || err != nil {
		return true
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() != v1.LabelMetadataName && c.namespaces[global(namespace)] == nil {
			return false
		}
	}
	return selector.Matches(c.namespaceLabels(namespace))
}

// offers reports whether a ClusterQueue has a resource, and its whole cohort has that in one
// flavor that does not steer pods.
func (all *queues) offers(q, cohort *queue, name v1.ResourceName) bool {
	flavors := map[string]bool{}
	for below := []*queue{cohort}; len(below) > 0; below = append(below[1:], below[0].children...) {
		for _, flavor := range below[0].Flavors[name] {
			flavors[flavor] = true
			if f := all.find(gang.Kueue, "ResourceFlavor", flavor, false); len(flavors) > 1 || f != nil && f.Err != nil {
				return false
			}
		}
	}
	_, covered := q.Guarantee[name]
	return covered
}

// queuesNamed returns the queues that a pod is in, of the sources that have any.
func (c *cluster) queuesNamed(p *pod, admitted bool) (keys []gang.QueueKey) {
	owner, names := c.workloadLabels(p), map[gang.Source]string{}
	key, inGang := gang.KeyOf(p.Pod)
	if group := c.lookup.GroupOf(key); inGang && group != nil {
		names[key.Source] = group.Queue
	}
	names[gang.Native] = cmp.Or(names[gang.Native], p.Labels[gang.QueueLabel], owner[gang.QueueLabel])
	names[gang.Volcano] = cmp.Or(names[gang.Volcano], p.Annotations[marks.VolcanoQueue])
	if p.Spec.SchedulerName == "volcano" || inGang && key.Source == gang.Volcano {
		names[gang.Volcano] = cmp.Or(names[gang.Volcano], "default")
	}
	if ns := c.namespaces[global(p.key.Namespace)]; ns != nil && names[gang.Volcano] == "default" {
		names[gang.Volcano] = cmp.Or(ns.Annotations[marks.VolcanoQueue], "default")
	}
	names[gang.KAI] = cmp.Or(names[gang.KAI], owner[marks.KAIQueue], p.Labels[marks.KAIQueue])
	if p.Spec.SchedulerName == "kai-scheduler" {
		names[gang.KAI] = cmp.Or(names[gang.KAI], owner["project"], p.Labels["project"], "default-queue")
	}
	for _, source := range []gang.Source{gang.Native, gang.Volcano, gang.KAI} {
		if names[source] != "" && c.queues.sources[source] {
			keys = append(keys, gang.QueueKey{Source: source, Kind: "Queue", Name: names[source]})
		}
	}
	if q := c.queues.elasticQuota(p.key.Namespace); q != nil {
		keys = append(keys, q.Key())
	}
	local := cmp.Or(p.Labels["kueue.x-k8s.io/local-queue-name"], p.Labels[marks.KueueQueue], owner[marks.KueueQueue])
	if local != "" && c.queues.sources[gang.Kueue] && (len(keys) == 0 || !admitted) {
		keys = append(keys, gang.QueueKey{Source: gang.Kueue, Kind: "LocalQueue", Namespace: p.key.Namespace, Name: local})
	}
	return keys
}

// workloadLabels returns those of the Job, StatefulSet, Deployment or lone ReplicaSet that a pod is of.
func (c *cluster) workloadLabels(p *pod) (labels map[string]string) {
	namespace, ref := p.key.Namespace, cmp.Or(metav1.GetControllerOfNoCopy(p), &metav1.OwnerReference{})
	if set := c.lookup.ReplicaSet(namespace, ref.Name); ref.Kind == "ReplicaSet" && set != nil {
		ref = cmp.Or(metav1.GetControllerOfNoCopy(set), ref)
		if ref.Kind != "Deployment" {
			return set.Labels
		}
	}
	if o := c.lookup.Job(namespace, ref.Name); ref.Kind == "Job" && o != nil {
		labels = o.Labels
	}
	if o := c.lookup.StatefulSet(namespace, ref.Name); ref.Kind == "StatefulSet" && o != nil {
		labels = o.Labels
	}
	if o := c.lookup.Deployment(namespace, ref.Name); ref.Kind == "Deployment" && o != nil {
		labels = o.Labels
	}
	return labels
}
