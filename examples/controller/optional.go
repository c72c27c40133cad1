package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/flowsched/flowsched"
)

const (
	// discoveryPeriod is how soon a resource is noticed after it is installed, changes its
	// version or may be read again. Looking costs two requests.
	discoveryPeriod = 5 * time.Second
	// optionalPatience is how long a new leader waits for the optional resources.
	optionalPatience = 5 * time.Second
)

// optional is a resource that a cluster may lack, in whichever version the server prefers.
// While it cannot be read, the pods that need its objects wait and all others go on.
type optional struct {
	resource schema.GroupResource
	apply    func(object metav1.Object, deleted bool)

	version string             // that is watched, or ""
	watch   context.Context    // ends when that watch fails
	stop    context.CancelFunc // ends it

	mu      sync.Mutex
	objects map[cache.ObjectName]metav1.Object // that have been applied, by any watch
}

func newOptional(resource schema.GroupResource, apply func(metav1.Object, bool)) *optional {
	return &optional{resource: resource, apply: apply, objects: map[cache.ObjectName]metav1.Object{}}
}

// watchOptional follows the optional resources until ctx ends.
func (c *controller) watchOptional(ctx context.Context) error {
	all := []*optional{newOptional(volcanoJobs, c.volcano.note), newOptional(taintRules.GroupResource(), c.apply)}
	for _, resource := range flowsched.Watched() {
		if resource.Version == "" {
			all = append(all, newOptional(resource.GroupResource(), c.apply))
		}
	}
	if err := c.discover(ctx, all); err != nil {
		return err
	}
	go func() {
		_ = wait.PollUntilContextCancel(ctx, discoveryPeriod, false, func(ctx context.Context) (bool, error) {
			if err := c.discover(ctx, all); err != nil && ctx.Err() == nil {
				slog.Warn("looking for optional resources", "error", err)
			}
			return false, nil
		})
	}()
	return nil
}

// discover starts, moves and ends watches to match what the server has now.
func (c *controller) discover(ctx context.Context, all []*optional) error {
	lists, err := c.api.Discovery().ServerPreferredResourcesWithContext(ctx)
	partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err) // such as a metrics server that is down
	if err != nil && !ok {
		return err
	}
	served, err := discovery.GroupVersionResources(lists)
	if err != nil {
		return err
	}
	versions := map[schema.GroupResource]string{}
	for resource := range served {
		versions[resource.GroupResource()] = resource.Version
	}
	patience, cancel := context.WithTimeout(c.stop, optionalPatience)
	defer cancel()
	var started []<-chan struct{}
	for _, o := range all {
		version := versions[o.resource]
		unknown := partial != nil && partial.Groups[schema.GroupVersion{Group: o.resource.Group, Version: o.version}] != nil
		if unknown || version == o.version && (version == "" || o.watch.Err() == nil) {
			continue
		}
		settled, err := c.rewatch(ctx, o, version)
		if err != nil {
			return err
		}
		started = append(started, settled)
	}
	for _, settled := range started {
		select {
		case <-settled:
		case <-patience.Done():
		}
	}
	return nil
}

// rewatch replaces the resource's watch by one of that version, or by none. The objects of
// the old one stay until the new one has listed. The channel is closed once it has, or has failed.
func (c *controller) rewatch(ctx context.Context, o *optional, version string) (<-chan struct{}, error) {
	if o.stop != nil {
		o.stop()
	}
	watch, stop := context.WithCancel(ctx)
	o.version, o.watch, o.stop = version, watch, stop
	unreadable, settled := c.monitor.unreadable.WithLabelValues(o.resource.String()), make(chan struct{})
	o.standIn(version != "")
	if version == "" {
		o.keepOnly(nil)
		unreadable.Set(0)
		close(settled)
		return settled, nil
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(c.api.custom, o.resource.WithVersion(version), metav1.NamespaceAll, 0, nil, listLatest).Informer()
	listed, err := follow(watch, informer, func(object metav1.Object, deleted bool) { o.note(watch, object, deleted) }, func(error) {
		if watch.Err() == nil {
			unreadable.Set(1)
			stop()
		}
	})
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(settled)
		if cache.WaitFor(watch, "", listed) {
			o.keepOnly(informer.GetStore())
			o.standIn(false)
			unreadable.Set(0)
		}
	}()
	return settled, nil
}

// note applies an event, unless its watch has been replaced.
func (o *optional) note(watch context.Context, object metav1.Object, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if watch.Err() != nil {
		return
	}
	if name := cache.MetaObjectToName(object); deleted {
		delete(o.objects, name)
	} else {
		o.objects[name] = object
	}
	o.apply(object, deleted)
}

// keepOnly deletes the objects that are not in the store, which may be nil.
func (o *optional) keepOnly(store cache.Store) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, object := range o.objects {
		if store != nil {
			if _, exists, _ := store.Get(object); exists {
				continue
			}
		}
		delete(o.objects, name)
		o.apply(object, true)
	}
}
