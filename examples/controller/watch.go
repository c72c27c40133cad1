package main

import (
	"context"
	"log/slog"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/flowsched/flowsched"
)

// discoveryPeriod is how soon a PodGroup kind is noticed after it is installed.
const discoveryPeriod = 30 * time.Second

// watch feeds the scheduler until ctx ends. It returns once the scheduler holds
// every object that existed when it was called.
func (c *controller) watch(ctx context.Context, custom dynamic.Interface) error {
	factory := informers.NewSharedInformerFactoryWithOptions(c.client, 0, informers.WithTweakListOptions(listLatest))
	core := factory.Core().V1()
	c.pods, c.claims, c.volumes = core.Pods().Lister(), core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister()
	var builtIn []cache.SharedIndexInformer
	for _, resource := range flowsched.Watched() {
		if resource.Version == "" {
			continue
		}
		informer, err := factory.ForResource(resource)
		if err != nil {
			return err
		}
		builtIn = append(builtIn, informer.Informer())
	}
	if err := c.feed(ctx, builtIn...); err != nil {
		return err
	}

	watched := map[schema.GroupResource]bool{}
	watchGroups := func(ctx context.Context) error {
		kinds, err := customKinds(c.client.Discovery())
		for _, kind := range kinds {
			if !watched[kind.GroupResource()] {
				watched[kind.GroupResource()] = true
				informer := dynamicinformer.NewFilteredDynamicInformer(custom, kind, metav1.NamespaceAll, 0, nil, listLatest)
				if err := c.feed(ctx, informer.Informer()); err != nil {
					return err
				}
			}
		}
		return err
	}
	if err := watchGroups(ctx); err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := watchGroups(ctx); err != nil {
			slog.Warn("looking for PodGroup kinds", "error", err)
		}
	}, discoveryPeriod)
	return nil
}

// listLatest turns down the possibly stale first list that informers ask for. It
// could lack the last binds of the leader before, whose room would be given out twice.
func listLatest(options *metav1.ListOptions) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
}

// customKinds returns the custom resources to watch that the server has, each in its
// preferred version.
func customKinds(server discovery.DiscoveryInterface) (kinds []schema.GroupVersionResource, err error) {
	lists, err := server.ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // such as a metrics server that is down
		return nil, err
	}
	served, err := discovery.GroupVersionResources(lists)
	for kind := range served {
		if slices.Contains(flowsched.Watched(), kind.GroupResource().WithVersion("")) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, err
}

// feed starts the informers, and waits until their first lists have been handled.
func (c *controller) feed(ctx context.Context, sources ...cache.SharedIndexInformer) error {
	upsert, remove := c.handler(c.scheduler.Upsert), c.handler(c.scheduler.Delete)
	var synced []cache.InformerSynced
	for _, source := range sources {
		handlers, err := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    upsert,
			UpdateFunc: func(_, object any) { upsert(object) },
			DeleteFunc: remove,
		})
		if err != nil {
			return err
		}
		synced = append(synced, handlers.HasSynced)
		go source.RunWithContext(ctx)
	}
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return ctx.Err()
}

func (c *controller) handler(apply func(metav1.Object) error) func(any) {
	return func(event any) {
		if missed, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = missed.Obj
		}
		if object, ok := event.(metav1.Object); ok {
			if err := apply(object); err != nil {
				slog.Warn("ignoring an object", "namespace", object.GetNamespace(), "name", object.GetName(), "error", err)
			}
			c.wake()
		}
	}
}
