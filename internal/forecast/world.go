package forecast

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// world is a cluster on which plays start.
type world struct {
	*index
	config Config
	// engine has only the pods that keep their room. A play offers it the pending ones.
	engine    *engine.Engine
	scored    *scoredEngine // made when a play with luck first needs it
	unclaimed *deviceClaims // as the terminating pods leave them

	// The rest is set by apply.
	rules      *admission.Rules
	quotas     *admission.Quotas
	binder     *admission.Binder
	live       map[id]metav1.Object // the workloads before the release
	prototypes map[id]*prototype    // by the workload's kind and the revision's name
}

func load(ctx context.Context, cluster *model.Snapshot, config Config) (*world, error) {
	config.IgnoreBudgets, config.FirstDevices = true, true
	w := &world{config: config, engine: engine.New(config.Config)}
	if err := w.engine.Load(ctx, cluster); err != nil {
		return nil, err
	}
	w.index = newIndex(cluster)
	return w, w.clear(w.engine)
}

// clear takes the pending and the terminating pods out of an engine, and frees the devices of the latter.
func (w *world) clear(e *engine.Engine) error {
	for _, pod := range slices.Concat(w.pending, w.departing) {
		if err := e.Delete(pod); err != nil {
			return err
		}
	}
	w.unclaimed = newDeviceClaims(w.deviceClaims)
	for _, pod := range w.departing {
		if _, err := w.unclaimed.release(e, pod); err != nil {
			return err
		}
	}
	return nil
}

// with returns a world that has these objects too, in place of any with their names.
func (w *world) with(objects []metav1.Object) (*world, error) {
	next, err := w.fork(objects)
	if err != nil || len(objects) == 0 {
		return next, err
	}
	next.index = newIndex(merged(w.Snapshot, objects))
	return next, next.clear(next.engine)
}

// withNodes is a cheaper with, for new nodes and the pods and CSINodes that come with them.
func (w *world) withNodes(objects []metav1.Object) (*world, error) {
	next, err := w.fork(objects)
	if err != nil {
		return nil, err
	}
	next.index = w.index.withNodes(objects)
	return next, nil
}

// fork returns a copy whose engine has some more objects.
func (w *world) fork(objects []metav1.Object) (*world, error) {
	next := *w
	next.engine, next.scored = w.engine.Fork(), nil
	for _, object := range objects {
		if err := next.engine.Upsert(object); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

func merged(s *model.Snapshot, objects []metav1.Object) *model.Snapshot {
	added := map[*model.List]map[model.Key]metav1.Object{}
	for _, object := range objects {
		list := model.ListOf(object)
		if added[list] == nil {
			added[list] = map[model.Key]metav1.Object{}
		}
		added[list][list.KeyOf(object)] = object
	}
	out := &model.Snapshot{}
	for _, list := range model.Lists() {
		for _, object := range s.In(list) {
			if added[list][list.KeyOf(object)] == nil {
				out.Add(object)
			}
		}
	}
	for _, object := range objects {
		if list := model.ListOf(object); added[list][list.KeyOf(object)] == object {
			out.Add(object)
		}
	}
	return out
}

// adopt returns a pod that our scheduler takes as its own.
func (w *world) adopt(pod *v1.Pod) *v1.Pod {
	if w.config.SchedulerName != "" {
		pod = new(*pod)
		pod.Spec.SchedulerName = w.config.SchedulerName
	}
	return pod
}
