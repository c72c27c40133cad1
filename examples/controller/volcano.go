package main

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/flowsched/flowsched/gang"
)

var (
	volcanoJobs   = schema.GroupResource{Group: "batch.volcano.sh", Resource: "jobs"}
	volcanoGroups = schema.GroupResource{Group: "scheduling.volcano.sh", Resource: "podgroups"}
)

// volcano writes the phase of Volcano's PodGroups, as its own scheduler would. Volcano makes
// no pods for a Job while the phase is empty or Pending. It is safe for concurrent use.
type volcano struct {
	schedulerName string
	changed       workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu     sync.Mutex
	groups map[cache.ObjectName]*volcanoGroup
}

// volcanoGroup is what is known under one PodGroup's name. Any part may come first.
type volcanoGroup struct {
	object  *unstructured.Unstructured
	ourJob  bool // it is that of a Job whose pods will name this scheduler
	members map[types.UID]*v1.Pod
}

func newVolcano(schedulerName string) *volcano {
	return &volcano{
		schedulerName: schedulerName, groups: map[cache.ObjectName]*volcanoGroup{},
		changed: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](firstDelay, longestDelay)),
	}
}

// note takes an event of any kind.
func (v *volcano) note(object metav1.Object, deleted bool) {
	switch o := object.(type) {
	case *v1.Pod:
		if key, ok := gang.KeyOf(o); ok && key.Source == gang.Volcano && o.Spec.SchedulerName == v.schedulerName {
			v.change(key.Namespace, key.Name, func(g *volcanoGroup) {
				g.members[o.UID] = o
				if deleted {
					delete(g.members, o.UID)
				}
			})
		}
	case *unstructured.Unstructured:
		switch o.GroupVersionKind().GroupKind() {
		case schema.GroupKind{Group: volcanoGroups.Group, Kind: "PodGroup"}:
			v.change(o.GetNamespace(), o.GetName(), func(g *volcanoGroup) {
				g.object = o
				if deleted {
					g.object = nil
				}
			})
		case schema.GroupKind{Group: volcanoJobs.Group, Kind: "Job"}:
			var job gang.Job
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &job)
			fallback, _, _ := unstructured.NestedString(o.Object, "spec", "schedulerName")
			ours := err == nil && !deleted && slices.ContainsFunc(job.Spec.Tasks, func(t gang.Task) bool {
				return cmp.Or(t.Template.Spec.SchedulerName, fallback) == v.schedulerName
			})
			v.change(o.GetNamespace(), job.GroupName(), func(g *volcanoGroup) { g.ourJob = ours })
		}
	}
}

func (v *volcano) change(namespace, name string, apply func(*volcanoGroup)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := cache.NewObjectName(namespace, name)
	if v.groups[key] == nil {
		v.groups[key] = &volcanoGroup{members: map[types.UID]*v1.Pod{}}
	}
	g := v.groups[key]
	apply(g)
	if g.object == nil && !g.ourJob && len(g.members) == 0 {
		delete(v.groups, key)
	}
	v.changed.Add(key)
}

// due returns a group and the phase that it should have, or nil if no write is due.
func (v *volcano) due(name cache.ObjectName) (*unstructured.Unstructured, string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	g := v.groups[name]
	if g == nil || g.object == nil || !g.ourJob && len(g.members) == 0 {
		return nil, ""
	}
	var scheduled, finished int64
	for _, pod := range g.members {
		if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
			scheduled, finished = scheduled+1, finished+1
		} else if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			scheduled++
		}
	}
	minimum, _, _ := unstructured.NestedInt64(g.object.Object, "spec", "minMember")
	phase := "Running"
	if scheduled < max(minimum, 1) {
		phase = "Inqueue"
	} else if scheduled == finished {
		phase = "Completed"
	}
	// A phase only moves forward, so that Volcano's scheduler, if it runs too, has nobody to fight.
	stages := []string{"", "Pending", "Inqueue", "Running", "Completed"}
	old, _, _ := unstructured.NestedString(g.object.Object, "status", "phase")
	restarted := old == "Completed" && phase == "Running"
	if !restarted && !slices.Contains(stages[:slices.Index(stages, phase)], old) {
		return nil, ""
	}
	return g.object, phase
}

// writePhases runs until ctx ends.
func (v *volcano) writePhases(ctx context.Context, api *clients) {
	context.AfterFunc(ctx, v.changed.ShutDown)
	for ctx.Err() == nil {
		name, _ := v.changed.Get()
		err := v.writePhase(ctx, api, name)
		if worthRetrying(ctx, err) {
			slog.Warn("writing a PodGroup's phase", "podGroup", name, "error", err)
			v.changed.AddRateLimited(name)
		} else {
			v.changed.Forget(name)
		}
		v.changed.Done(name)
	}
}

func (v *volcano) writePhase(ctx context.Context, api *clients, name cache.ObjectName) error {
	group, phase := v.due(name)
	if group == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch := patchOf(unchanged(group), "status", map[string]string{"phase": phase})
	client := api.custom.Resource(volcanoGroups.WithVersion(group.GroupVersionKind().Version)).Namespace(name.Namespace)
	_, err := client.Patch(ctx, name.Name, types.MergePatchType, patch, metav1.PatchOptions{}) // there is no status subresource
	return err
}
