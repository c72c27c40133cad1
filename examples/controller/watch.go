package main

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/flowsched/flowsched"
)

var podResource = v1.SchemeGroupVersion.WithResource("pods")

// taintRules became stable later than the other resources for devices, and is read in any version.
var taintRules = resourcev1.SchemeGroupVersion.WithResource("devicetaintrules")

// required returns the built-in resources. Without one of them, plans could be wrong. Those for
// devices are left out if the server is too old to have them, and then pods with claims wait.
func required(ctx context.Context, api *clients) (resources []schema.GroupVersionResource, err error) {
	_, err = api.Discovery().ServerResourcesForGroupVersionWithContext(ctx, resourcev1.SchemeGroupVersion.String())
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, resource := range flowsched.Watched() {
		if resource.Version != "" && resource != taintRules && (err == nil || resource.Group != resourcev1.GroupName) {
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

// mayList keeps a copy that cannot read the cluster from taking the lease, or from looking
// ready to a rolling update.
func mayList(ctx context.Context, api *clients) error {
	ctx, cancel := context.WithTimeout(ctx, longestTurn)
	defer cancel()
	resources, err := required(ctx, api)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		_, err := api.custom.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return fmt.Errorf("listing %v: %w", resource.GroupResource(), err)
		}
	}
	return nil
}

// watch feeds the scheduler until ctx ends. It returns once the scheduler holds every object
// that existed when it was called. It calls fail if a required resource is ever forbidden.
func (c *controller) watch(ctx context.Context, fail context.CancelCauseFunc) error {
	factory := informers.NewSharedInformerFactoryWithOptions(c.api.watcher, 0, informers.WithTweakListOptions(listLatest))
	core := factory.Core().V1()
	c.cluster.claims, c.cluster.volumes = core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister()
	pods := cache.NewSharedIndexInformer(c.listWatchPods(), nil, 0, nil)
	var synced []cache.DoneChecker
	resources, err := required(ctx, c.api)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		informer := pods
		if resource != podResource {
			generic, err := factory.ForResource(resource)
			if err != nil {
				return err
			}
			informer = generic.Informer()
		}
		done, err := follow(ctx, informer, c.apply, func(err error) {
			if apierrors.IsForbidden(err) {
				fail(fmt.Errorf("watching %v: %w", resource.GroupResource(), err))
			}
		})
		if err != nil {
			return err
		}
		synced = append(synced, done)
	}
	if !cache.WaitFor(c.stop, "", synced...) {
		return context.Cause(c.stop)
	}
	return c.watchOptional(ctx)
}

// listLatest turns down the possibly stale first list that informers ask for. It
// could lack the last binds of the leader before, whose room would be given out twice.
func listLatest(options *metav1.ListOptions) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
}

// listWatchPods reads pods unstructured from Kubernetes 1.35, whose spec.workloadRef names a
// gang and is lost from a typed pod. From other versions it reads them typed, which is far
// cheaper. It asks anew for each connection, since the server may have been upgraded.
func (c *controller) listWatchPods() *cache.ListWatch {
	typed, untyped := c.api.watcher.CoreV1().Pods(metav1.NamespaceAll), c.api.custom.Resource(podResource)
	hasWorkloadRef := func(ctx context.Context) (bool, error) {
		info, err := c.api.Discovery().ServerVersionWithContext(ctx)
		if err != nil {
			return false, err
		}
		server, err := version.ParseGeneric(info.GitVersion)
		return err != nil || server.Minor() == 35, nil
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			listLatest(&options)
			switch has, err := hasWorkloadRef(ctx); {
			case err != nil:
				return nil, err
			case has:
				return untyped.List(ctx, options)
			}
			return typed.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			listLatest(&options)
			switch has, err := hasWorkloadRef(ctx); {
			case err != nil:
				return nil, err
			case has:
				return untyped.Watch(ctx, options)
			}
			return typed.Watch(ctx, options)
		},
	}
}

// follow runs an informer until ctx ends, and passes on its events and errors.
func follow(ctx context.Context, informer cache.SharedIndexInformer, apply func(object metav1.Object, deleted bool), failed func(error)) (cache.DoneChecker, error) {
	pass := func(event any, deleted bool) {
		if missed, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = missed.Obj
		}
		if object, ok := event.(metav1.Object); ok {
			apply(object, deleted)
		}
	}
	if err := informer.SetTransform(trim); err != nil {
		return nil, err
	}
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		failed(err)
	})
	if err != nil {
		return nil, err
	}
	handlers, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { pass(object, false) },
		UpdateFunc: func(old, object any) {
			if uidOf(old) != uidOf(object) { // a new list hides that the name was reused
				pass(old, true)
			}
			pass(object, false)
		},
		DeleteFunc: func(object any) { pass(object, true) },
	})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	return handlers.HasSyncedChecker(), nil
}

func uidOf(event any) string {
	if object, ok := event.(metav1.Object); ok {
		return string(object.GetUID())
	}
	return ""
}

// trim drops the managed fields, which can be half of an object, and makes every pod a typed one.
func trim(event any) (any, error) {
	object, err := meta.Accessor(event)
	if err != nil {
		return nil, err
	}
	object.SetManagedFields(nil)
	if u, ok := event.(*unstructured.Unstructured); ok && u.GetAPIVersion() == "v1" && u.GetKind() == "Pod" {
		snapshot, err := flowsched.NewSnapshot(u)
		if err != nil {
			return nil, err
		}
		return snapshot.Pods[0], nil
	}
	if u, ok := event.(*unstructured.Unstructured); ok && u.GroupVersionKind().Group == taintRules.Group {
		u.SetAPIVersion(taintRules.GroupVersion().String()) // without the selector fields that it has lost, a rule only taints more
	}
	return event, nil
}
