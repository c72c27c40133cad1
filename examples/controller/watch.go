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
)

// discoveryPeriod is how soon a PodGroup kind is noticed after it is installed.
const discoveryPeriod = 30 * time.Second

// watch feeds the scheduler until ctx ends. It returns once the scheduler holds
// every object that existed when it was called.
func (c *controller) watch(ctx context.Context, custom dynamic.Interface) error {
	factory := informers.NewSharedInformerFactoryWithOptions(c.client, 0, informers.WithTweakListOptions(listLatest))
	core, storage, apps := factory.Core().V1(), factory.Storage().V1(), factory.Apps().V1()
	c.pods, c.claims, c.volumes = core.Pods().Lister(), core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister()
	err := c.feed(ctx,
		core.Nodes().Informer(), core.Pods().Informer(), core.Namespaces().Informer(),
		core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer(),
		storage.StorageClasses().Informer(), storage.CSINodes().Informer(), storage.CSIDrivers().Informer(),
		storage.CSIStorageCapacities().Informer(), storage.VolumeAttachments().Informer(),
		// A gang may be a percentage of one of these.
		apps.Deployments().Informer(), apps.ReplicaSets().Informer(), factory.Batch().V1().Jobs().Informer(),
	)
	if err != nil {
		return err
	}

	watched := map[schema.GroupResource]bool{}
	watchGroups := func(ctx context.Context) error {
		kinds, err := podGroupKinds(c.client.Discovery())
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

// podGroupKinds returns the PodGroup resources that the server has, each in its
// preferred version.
func podGroupKinds(server discovery.DiscoveryInterface) (kinds []schema.GroupVersionResource, err error) {
	lists, err := server.ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // such as a metrics server that is down
		return nil, err
	}
	served, err := discovery.GroupVersionResources(lists)
	for kind := range served {
		if kind.Resource == "podgroups" && slices.Contains([]string{"scheduling.k8s.io", "scheduling.volcano.sh", "scheduling.x-k8s.io"}, kind.Group) {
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
