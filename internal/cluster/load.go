package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
)

// loadBatch is how many objects are loaded between looks at the context.
const loadBatch = 1024

// Load gives an empty state what upserting every object of the snapshot would. It refuses
// objects that cannot be told apart, as the result would depend on their order.
func (s *State) Load(ctx context.Context, snapshot *model.Snapshot) error {
	pods, ids := make([]*Pod, len(snapshot.Pods)), make([]Fingerprint, len(snapshot.Pods))
	s.ticketed = len(snapshot.Queues) > 0
	reading := s.readPods(ctx, snapshot.Pods, pods, ids)
	s.hosts = make([]host, 0, len(snapshot.Nodes))
	var err error
	for _, list := range model.Lists() {
		if list != model.ListOf(&v1.Pod{}) {
			err = errors.Join(err, s.loadList(ctx, snapshot, list))
		}
	}
	err = errors.Join(err, reading.consume(func(from, to int) error { return s.addPods(pods, from, to) }))
	if err == nil {
		var filling sync.WaitGroup
		filling.Go(func() { s.pods.Fill(ctx, ids, pods) })
		err = s.indexFor(ctx, pods)
		filling.Wait()
	}
	if err == nil && ctx.Err() == nil && s.pods.Len() < len(pods) {
		err = firstRepeated(pods)
	}
	return cmp.Or(ctx.Err(), err)
}

func (s *State) loadList(ctx context.Context, snapshot *model.Snapshot, list *model.List) error {
	for i, obj := range snapshot.In(list) {
		switch {
		case i%loadBatch == 0 && ctx.Err() != nil:
			return ctx.Err()
		case obj == nil || obj.GetName() == "":
			return errUnnamed(list.Name, i)
		}
		replaced := s.upsert(obj)
		if replaced {
			return errRepeated(list.Name, i, list.KeyOf(obj).String())
		}
	}
	return nil
}

func errUnnamed(field string, i int) error {
	return fmt.Errorf("%s[%d]: metadata.name is empty", field, i)
}

func errRepeated(field string, i int, name string) error {
	return fmt.Errorf("%s[%d]: metadata.name: %q appears twice", field, i, name)
}

func (s *State) readPods(ctx context.Context, objects []*v1.Pod, pods []*Pod, ids []Fingerprint) *pipeline {
	return produce(ctx, len(objects), func() func(from, to int) {
		var shapes shapeCache
		return func(from, to int) {
			for i, obj := range objects[from:to] {
				if i%fetchBatch == 0 {
					fetch(objects[from+i : min(from+i+fetchBatch, to)])
				}
				if obj != nil && obj.Name != "" {
					pods[from+i] = s.read(obj, &shapes)
					ids[from+i] = s.seeds.of(pods[from+i].Key)
				}
			}
		}
	})
}

func (s *State) addPods(pods []*Pod, from, to int) error {
	for i := from; i < to; i++ {
		if pods[i] == nil {
			return errUnnamed("Pods", i)
		}
		s.add(pods[i])
	}
	return nil
}

func firstRepeated(pods []*Pod) error {
	seen := map[model.Key]bool{}
	for i, pod := range pods {
		if seen[pod.Key] {
			return errRepeated("Pods", i, pod.String())
		}
		seen[pod.Key] = true
	}
	return nil
}

// indexFor indexes the labels that the pending pods select on. A plan would do that
// anyway, but here the pods are still in the order in which they lie in memory.
func (s *State) indexFor(ctx context.Context, pods []*Pod) error {
	var selectors []*affinity.PodSelector
	seen := map[*Shape]bool{nil: true}
	for _, pod := range s.pending.pods {
		if !seen[pod.Shape] {
			seen[pod.Shape] = true
			for _, t := range pod.Shape.Terms {
				selectors = append(selectors, cmp.Or(t.Kin, &t.Pods))
			}
			for i := range pod.Shape.Spread {
				selectors = append(selectors, &pod.Shape.Spread[i].Pods)
			}
		}
	}
	return s.bound.index(ctx, selectors, func() []*Pod { return pods })
}

// PendingIn identifies the pending pods among objects that could not be
// loaded in time.
func PendingIn(objects []*v1.Pod, schedulerName string) (pods []*Pod) {
	for _, obj := range objects {
		if obj != nil && PhaseOf(obj, schedulerName) == Pending {
			pods = append(pods, Identify(obj))
		}
	}
	return pods
}
