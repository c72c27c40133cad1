package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// loadBatch is how many objects are loaded between looks at the context.
const loadBatch = 1024

// Load returns the state that upserting every object of the snapshot would give. It
// refuses objects that cannot be told apart, as the result would depend on their order.
func Load(ctx context.Context, snapshot *model.Snapshot, schedulerName string) (*State, error) {
	s := New(schedulerName)
	reading := readPods(ctx, snapshot.Pods, schedulerName)
	defer reading.done.Wait()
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
	if err == nil {
		err = s.addPods(ctx, reading)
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

// podReading is pods being read in the background, a batch at a time.
type podReading struct {
	pods  []*Pod
	ready []chan struct{} // by batch
	done  sync.WaitGroup
}

// readPods reads on every core: most of loading is waiting for pod specs to arrive
// from memory.
func readPods(ctx context.Context, objects []*v1.Pod, schedulerName string) *podReading {
	r := &podReading{pods: make([]*Pod, len(objects))}
	for range (len(objects) + loadBatch - 1) / loadBatch {
		r.ready = append(r.ready, make(chan struct{}))
	}
	workers := min(runtime.GOMAXPROCS(0), len(r.ready))
	for first := range workers {
		r.done.Go(func() {
			var shapes shapeCache
			for batch := first; batch < len(r.ready); batch += workers {
				if ctx.Err() == nil {
					for i := batch * loadBatch; i < min(len(objects), (batch+1)*loadBatch); i++ {
						if objects[i] != nil && objects[i].Name != "" {
							r.pods[i] = read(objects[i], schedulerName, &shapes)
						}
					}
				}
				close(r.ready[batch])
			}
		})
	}
	return r
}

func (s *State) addPods(ctx context.Context, r *podReading) error {
	s.pods.Grow(len(r.pods))
	for i := range r.pods {
		if i%loadBatch == 0 {
			if <-r.ready[i/loadBatch]; ctx.Err() != nil {
				return ctx.Err()
			}
		}
		pod := r.pods[i]
		if pod == nil {
			return errUnnamed("Pods", i)
		}
		if s.pods.Set(pod.Key, pod); s.pods.Len() != i+1 {
			return errRepeated("Pods", i, pod.String())
		}
		s.add(pod)
	}
	return nil
}

// PendingIn identifies the pending pods among objects that could not be loaded in time.
func PendingIn(objects []*v1.Pod, schedulerName string) (pods []*Pod) {
	for _, obj := range objects {
		if obj != nil && PhaseOf(obj, schedulerName) == Pending {
			pods = append(pods, Identify(obj))
		}
	}
	return pods
}
