package conformance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"

	"github.com/flowsched/flowsched/internal/model"
)

// recorder stands between the DynamicResources plugin and its record of claims. It holds back what
// Reserve allocates, so that other devices can be put in its place.
type recorder struct {
	fwk.ResourceClaimTracker
	proposed []*resourcev1.ResourceClaim
}

func (r *recorder) SignalClaimPendingAllocation(_ types.UID, claim *resourcev1.ResourceClaim) error {
	r.proposed = append(r.proposed, claim)
	return nil
}

// recordedPlugin is the name under which the plugin runs with a recorder.
const recordedPlugin = "RecordedDynamicResources"

type (
	recordedFilter struct {
		*dynamicresources.DynamicResources
	}
	recordedHandle struct {
		fwk.Handle
		manager recordedManager
	}
	recordedManager struct {
		fwk.SharedDRAManager
		claims *recorder
	}
)

func (recordedFilter) Name() string                                { return recordedPlugin }
func (h recordedHandle) SharedDRAManager() fwk.SharedDRAManager    { return h.manager }
func (m recordedManager) ResourceClaims() fwk.ResourceClaimTracker { return m.claims }

func (r *recorder) newPlugin(ctx context.Context, args runtime.Object, h fwk.Handle, features feature.Features) (fwk.Plugin, error) {
	r.ResourceClaimTracker = h.SharedDRAManager().ResourceClaims()
	plugin, err := dynamicresources.New(ctx, args, recordedHandle{h, recordedManager{h.SharedDRAManager(), r}}, features)
	if err != nil {
		return nil, err
	}
	return recordedFilter{plugin.(*dynamicresources.DynamicResources)}, nil
}

// claimFeed is an informer whose events are made by hand.
type claimFeed struct {
	handler toolscache.ResourceEventHandler
	version int
}

func (f *claimFeed) store(claim *resourcev1.ResourceClaim) {
	f.version++
	claim.ResourceVersion = strconv.Itoa(f.version)
	f.handler.OnAdd(claim, false)
}

func (f *claimFeed) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	f.handler = h
	return nil, nil
}

// loadDevices replaces all that the scheduler knows of devices.
func (u *Upstream) loadDevices(s *model.Snapshot) error {
	factory := informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0)
	pools, err := u.trackSlices(s)
	if err != nil {
		return err
	}
	manager := u.profile.SharedDRAManager().(*dynamicresources.DefaultDRAManager)
	*manager = *dynamicresources.NewDRAManager(u.ctx, assumecache.NewAssumeCache(u.log, &u.feed, "ResourceClaim", "", nil), pools, factory)
	u.claims.ResourceClaimTracker = manager.ResourceClaims()
	for _, claim := range s.ResourceClaims {
		u.feed.store(claim)
	}
	// The classes come as they would have been created.
	for _, class := range slices.SortedFunc(slices.Values(s.DeviceClasses), func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	}) {
		manager.DeviceClassResolver().(*extendedresourcecache.ExtendedResourceCache).OnAdd(class, true)
	}
	return fill(factory.Resource().V1().DeviceClasses().Informer(), s.DeviceClasses, "1")
}

// trackSlices returns the slices with the taints of the rules. Only rules need running informers.
func (u *Upstream) trackSlices(s *model.Snapshot) (*tracker.Tracker, error) {
	ctx, stop := context.WithCancel(u.ctx)
	defer stop()
	client := fake.NewSimpleClientset()
	api := informers.NewSharedInformerFactory(client, 0).Resource().V1()
	options := tracker.Options{EnableDeviceTaintRules: len(s.DeviceTaintRules) > 0, EnableConsumableCapacity: true, SliceInformer: api.ResourceSlices(), TaintInformer: api.DeviceTaintRules()}
	t, err := tracker.StartTracker(ctx, options)
	if err != nil || !options.EnableDeviceTaintRules {
		return t, errors.Join(err, fill(api.ResourceSlices().Informer(), s.ResourceSlices, "1"))
	}
	for _, obj := range (&model.Snapshot{DeviceTaintRules: s.DeviceTaintRules, ResourceSlices: s.ResourceSlices}).Objects() {
		err = errors.Join(err, client.Tracker().Add(obj.(runtime.Object)))
	}
	for _, informer := range []toolscache.SharedIndexInformer{api.DeviceTaintRules().Informer(), api.ResourceSlices().Informer()} {
		go informer.RunWithContext(ctx)
		<-informer.HasSyncedChecker().Done()
	}
	<-t.HasSyncedChecker().Done()
	return t, err
}

// bindClaims stores the claims that were allocated for a pod, and reserves all its claims for it.
func (u *Upstream) bindClaims(pod *v1.Pod, allocated []*resourcev1.ResourceClaim) error {
	for _, claim := range allocated {
		if listedName(claim) == "" {
			claim.Name = pod.Name + "-extended-resources"
		}
		u.feed.store(claim)
	}
	for _, entry := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &entry)
		if err != nil || name == nil {
			continue
		}
		claim, err := u.claims.Get(pod.Namespace, *name)
		if err != nil {
			return err
		}
		claim = claim.DeepCopy()
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
		u.feed.store(claim)
	}
	return nil
}

// listedName is what a plan calls a claim.
func listedName(claim *resourcev1.ResourceClaim) string {
	if claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true" {
		return ""
	}
	return claim.Name
}
