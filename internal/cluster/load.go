package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
)

// loadBatch is how many objects are loaded between looks at the context.
const loadBatch = 512

// Load gives an empty state what upserting every object of the snapshot would. It refuses
// objects that cannot be told apart, as the result would depend on their order.
//
// Most of loading is waiting for pods to arrive from memory. So the unbound ones come first: they say which
// labels to index while each of the others is at hand.
func (s *State) Load(ctx context.Context, snapshot *model.Snapshot) error {
	s.ticketed, s.hosts = len(snapshot.Queues) > 0, make([]host, 0, len(snapshot.Nodes))
	l := &loader{State: s, ctx: ctx, objects: snapshot.Pods, pods: make([]*Pod, len(snapshot.Pods)), ids: make([]Fingerprint, len(snapshot.Pods))}
	unbound := l.read(func(obj *v1.Pod) bool { return obj == nil || obj.Spec.NodeName == "" })
	var err error
	for _, list := range model.Lists() {
		if list != model.ListOf(&v1.Pod{}) {
			err = errors.Join(err, s.loadList(ctx, snapshot, list))
		}
	}
	err = errors.Join(err, unbound.Consume(l.add))
	if err == nil {
		err = l.addBound()
	}
	if err == nil {
		s.pods.Fill(ctx, l.ids, l.pods)
	}
	if err == nil && ctx.Err() == nil && s.pods.Len() < len(l.pods) {
		err = firstRepeated(l.pods)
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

// loader reads the pods of a snapshot on every core.
type loader struct {
	*State
	ctx     context.Context
	objects []*v1.Pod
	pods    []*Pod        // by object
	ids     []Fingerprint // likewise
	added   int

	// These are set for the bound pods.
	keys  *KeySet
	nodes cow.Map[string, int32] // as in State.hostOf
}

// reading is some pods that have been read, or else why one could not be.
type reading struct {
	pods []*Pod
	labelled
	err error
}

// read starts to read those of the pods not read yet that pass a test.
func (l *loader) read(wanted func(*v1.Pod) bool) *parallel.Pipeline[reading] {
	return parallel.Produce(l.ctx, len(l.objects), loadBatch, func() func(from, to int) reading {
		var shapes shapeCache
		var objects []*v1.Pod
		var places []int
		return func(from, to int) (r reading) {
			objects, places = objects[:0], places[:0]
			for i := from; i < to; i++ {
				if l.pods[i] == nil && wanted(l.objects[i]) {
					objects, places = append(objects, l.objects[i]), append(places, i)
				}
			}
			r.pods = make([]*Pod, len(objects))
			for i, obj := range objects {
				if i%fetchBatch == 0 {
					fetch(objects[i:min(i+fetchBatch, len(objects))])
				}
				if obj == nil || obj.Name == "" {
					return reading{err: errUnnamed("Pods", places[i])}
				}
				pod := l.State.read(obj, &shapes)
				r.pods[i], l.pods[places[i]], l.ids[places[i]] = pod, pod, l.seeds.of(pod.Key)
				if pod.Phase == Bound {
					r.note(pod, l.keys)
				}
			}
			for _, pod := range r.pods { // apart, so that the look-ups overlap
				if pod.Phase == Bound {
					pod.host = l.nodes.Get(pod.Node) - 1
				}
			}
			return r
		}
	})
}

func (l *loader) add(r reading) error {
	for _, pod := range r.pods {
		if pod.Phase == Bound && pod.host < 0 {
			pod.host = l.host(pod.Node)
		}
	}
	for i, pod := range r.pods {
		if i%fetchBatch == 0 {
			l.fetchHosts(r.pods[i:min(i+fetchBatch, len(r.pods))])
		}
		l.enter(pod)
	}
	l.bound.fileRuns(&r.labelled)
	l.added += len(r.pods)
	return r.err
}

func (l *loader) addBound() error {
	l.keys, l.nodes = l.bound.unindexed(l.pendingSelectors()), l.hostOf.Fork()
	var err error
	if left := len(l.objects) - l.added; left > 0 {
		for h := range l.hosts {
			l.hosts[h].pods = make([]*Pod, 0, left/len(l.hosts))
		}
		err = l.read(func(*v1.Pod) bool { return true }).Consume(l.add)
	}
	l.bound.indexed = *l.keys
	return err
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

// pendingSelectors returns those that a plan would have indexed.
func (s *State) pendingSelectors() (selectors []*affinity.PodSelector) {
	seen, last := map[*Shape]bool{}, (*Shape)(nil)
	for _, pod := range s.pending.pods {
		shape := pod.Shape
		if shape == nil || shape == last || len(shape.Terms)+len(shape.Spread) == 0 || seen[shape] {
			continue
		}
		seen[shape], last = true, shape
		for t := range shape.Owned {
			selectors = append(selectors, &t.Pods)
		}
		for i := range shape.Spread {
			selectors = append(selectors, &shape.Spread[i].Pods)
		}
	}
	return selectors
}
