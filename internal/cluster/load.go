package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// loadBatch is how many objects are loaded between looks at the context.
const loadBatch = 1024

// Load returns the state that upserting every object of the snapshot would give. It
// refuses objects that cannot be told apart, as the result would depend on their order.
func Load(ctx context.Context, snapshot *model.Snapshot, schedulerName string) (*State, error) {
	s := New(schedulerName)
	pods := make([]*Pod, len(snapshot.Pods))
	reading := s.readPods(ctx, snapshot.Pods, pods)
	err := errors.Join(
		loadAll(ctx, s, "Nodes", snapshot.Nodes, nameOf),
		loadAll(ctx, s, "Namespaces", snapshot.Namespaces, nameOf),
		loadAll(ctx, s, "PersistentVolumes", snapshot.PersistentVolumes, nameOf),
		loadAll(ctx, s, "PersistentVolumeClaims", snapshot.PersistentVolumeClaims, pathOf),
		loadAll(ctx, s, "StorageClasses", snapshot.StorageClasses, nameOf),
		loadAll(ctx, s, "CSINodes", snapshot.CSINodes, nameOf),
		loadAll(ctx, s, "CSIDrivers", snapshot.CSIDrivers, nameOf),
		loadAll(ctx, s, "CSIStorageCapacities", snapshot.CSIStorageCapacities, pathOf),
		loadAll(ctx, s, "VolumeAttachments", snapshot.VolumeAttachments, nameOf),
		loadAll(ctx, s, "Groups", snapshot.Groups, func(g *gang.Group) string {
			return fmt.Sprintf("%v (from a Job: %t)", g.Key(), g.FromJob())
		}),
		loadAll(ctx, s, "Deployments", snapshot.Deployments, pathOf),
		loadAll(ctx, s, "ReplicaSets", snapshot.ReplicaSets, pathOf),
		loadAll(ctx, s, "Jobs", snapshot.Jobs, pathOf),
		loadAll(ctx, s, "PodDisruptionBudgets", snapshot.PodDisruptionBudgets, pathOf),
	)
	s.pods.Grow(len(pods))
	err = errors.Join(err, reading.consume(func(from, to int) error { return s.addPods(pods, from, to) }))
	if err == nil {
		err = s.indexFor(ctx, pods)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return s, err
}

func nameOf[P metav1.Object](obj P) string { return obj.GetName() }
func pathOf[P metav1.Object](obj P) string { return KeyOf(obj).String() }

func loadAll[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, s *State, field string, objects []P, identity func(P) string) error {
	seen := make(map[string]bool, len(objects))
	for i, obj := range objects {
		switch {
		case i%loadBatch == 0 && ctx.Err() != nil:
			return ctx.Err()
		case obj == nil || obj.GetName() == "":
			return errUnnamed(field, i)
		}
		id := identity(obj)
		if seen[id] {
			return errRepeated(field, i, id)
		}
		seen[id] = true
		s.apply(obj, true)
	}
	return nil
}

func errUnnamed(field string, i int) error {
	return fmt.Errorf("%s[%d]: metadata.name is empty", field, i)
}

func errRepeated(field string, i int, name string) error {
	return fmt.Errorf("%s[%d]: metadata.name: %q appears twice", field, i, name)
}

func (s *State) readPods(ctx context.Context, objects []*v1.Pod, pods []*Pod) *pipeline {
	return produce(ctx, len(objects), func() func(from, to int) {
		var shapes shapeCache
		return func(from, to int) {
			for i, obj := range objects[from:to] {
				if obj != nil && obj.Name != "" {
					pods[from+i] = s.read(obj, &shapes)
				}
			}
		}
	})
}

func (s *State) addPods(pods []*Pod, from, to int) error {
	for i := from; i < to; i++ {
		pod := pods[i]
		if pod == nil {
			return errUnnamed("Pods", i)
		}
		if s.pods.Set(pod.id, pod); s.pods.Len() != i+1 {
			return errRepeated("Pods", i, pod.String())
		}
		s.add(pod)
	}
	return nil
}

// indexFor indexes the labels that the pending pods select on. A plan would do that
// anyway, but here the pods are still in the order in which they lie in memory.
func (s *State) indexFor(ctx context.Context, pods []*Pod) error {
	var selectors []*affinity.PodSelector
	seen := map[*Shape]bool{nil: true}
	pods = slices.DeleteFunc(pods, func(pod *Pod) bool {
		if pod.Phase == Pending && !seen[pod.Shape] {
			seen[pod.Shape] = true
			for _, t := range pod.Shape.Terms {
				selectors = append(selectors, &t.Pods)
			}
			for i := range pod.Shape.Spread {
				selectors = append(selectors, &pod.Shape.Spread[i].Pods)
			}
		}
		return pod.Phase != Bound
	})
	return s.bound.index(ctx, selectors, func() []*Pod { return pods })
}

// PendingIn identifies, in queue order, the pending pods among objects that could not be
// loaded in time.
func PendingIn(objects []*v1.Pod, schedulerName string) (pods []*Pod) {
	for _, obj := range objects {
		if obj != nil && PhaseOf(obj, schedulerName) == Pending {
			pods = append(pods, Identify(obj))
		}
	}
	Sort(pods)
	return pods
}
