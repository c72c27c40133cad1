package conformance

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/flowsched/flowsched/internal/model"
)

// Upstream is a real kube-scheduler with no API server: Load fills its cache and
// its listers' stores directly. It can be loaded again and again, which is far
// cheaper than making a new one. It is not safe for concurrent use.
type Upstream struct {
	// GaveUp, if set, is called when a search for devices runs out of time, and so gives no verdict.
	GaveUp func()

	ctx       context.Context
	log       logr.Logger
	sched     *scheduler.Scheduler
	profile   framework.Framework
	snapshot  *cache.Snapshot
	informers informers.SharedInformerFactory
	queue     *drivenQueue

	features  feature.Features
	claims    recorder
	feed      claimFeed
	selectors *cel.Cache

	loads   int
	nodes   []*v1.Node
	cached  []*v1.Pod
	pending []*v1.Pod
}

// drivenQueue stands in for the parts of the queue that a scheduling cycle reads.
type drivenQueue struct {
	queue.SchedulingQueue
	cycle     int64 // batching applies only to pods of consecutive cycles
	nominated map[string][]fwk.PodInfo
}

func (q *drivenQueue) SchedulingCycle() int64 { return q.cycle }

func (q *drivenQueue) NominatedPodsForNode(node string) []fwk.PodInfo { return q.nominated[node] }

// NewUpstream starts a scheduler that lasts as long as the context. Its profile is
// the default one without the default soft spread constraints: they have no say in
// any filter, and would keep kube-scheduler from batching similar pods.
func NewUpstream(ctx context.Context) (*Upstream, error) {
	cfg, err := latest.Default()
	if err != nil {
		return nil, err
	}
	profile := cfg.Profiles[0]
	for _, plugin := range profile.PluginConfig {
		if plugin.Name == names.PodTopologySpread {
			plugin.Args.(*config.PodTopologySpreadArgs).DefaultingType = config.ListDefaulting
		}
	}
	client := fake.NewSimpleClientset()
	u := &Upstream{log: logr.Discard(), snapshot: cache.NewEmptySnapshot(), informers: informers.NewSharedInformerFactory(client, 0)}
	u.ctx = klog.NewContext(ctx, u.log)
	u.features, u.selectors = feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate), cel.NewCache(64, cel.Features{EnableConsumableCapacity: true})
	plugins, configs := profile.Plugins.MultiPoint.Enabled, profile.PluginConfig
	plugins[slices.IndexFunc(plugins, func(p config.Plugin) bool { return p.Name == names.DynamicResources })].Name = recordedPlugin
	configs[slices.IndexFunc(configs, func(c config.PluginConfig) bool { return c.Name == names.DynamicResources })].Name = recordedPlugin
	u.sched, err = scheduler.New(u.ctx, client, u.informers, nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(profile), scheduler.WithNodeInfoSnapshot(u.snapshot),
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{recordedPlugin: frameworkruntime.FactoryAdapter(u.features, u.claims.newPlugin)}))
	if err != nil {
		return nil, err
	}
	u.queue = &drivenQueue{SchedulingQueue: u.sched.SchedulingQueue}
	u.sched.SchedulingQueue = u.queue
	u.profile = u.sched.Profiles[profile.SchedulerName]
	u.profile.SetPodNominator(u.queue)
	return u, nil
}

// Load replaces the cluster with a snapshot from [Admit], whose resource versions it overwrites.
func (u *Upstream) Load(s *model.Snapshot) error {
	if err := errors.Join(u.clear(), u.fillStores(s), u.loadDevices(s)); err != nil {
		return err
	}
	u.nodes = s.Nodes
	for _, node := range s.Nodes {
		u.sched.Cache.AddNode(u.log, node)
	}
	for _, pod := range s.Pods {
		if err := u.addPod(pod); err != nil {
			return err
		}
	}
	return u.sched.Cache.UpdateSnapshot(u.log, u.snapshot)
}

func (u *Upstream) addPod(pod *v1.Pod) error {
	switch node := pod.Status.NominatedNodeName; {
	case pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed:
		return nil
	case pod.Spec.NodeName != "":
		u.cached = append(u.cached, pod)
		return u.sched.Cache.AddPod(u.log, pod)
	case node != "":
		info, err := framework.NewPodInfo(pod)
		if err != nil {
			return err
		}
		u.queue.nominated[node] = append(u.queue.nominated[node], info)
	}
	u.pending = append(u.pending, pod)
	return nil
}

func (u *Upstream) clear() error {
	var errs []error
	for _, pod := range u.cached {
		errs = append(errs, u.sched.Cache.RemovePod(u.log, pod))
	}
	for _, node := range u.nodes {
		errs = append(errs, u.sched.Cache.RemoveNode(u.log, node))
	}
	u.nodes, u.cached, u.pending, u.queue.nominated = nil, nil, nil, map[string][]fwk.PodInfo{}
	*u.snapshot = *cache.NewEmptySnapshot()
	return errors.Join(errs...)
}

// fillStores gives each load a resource version of its own, which makes the volume
// binder drop what it assumed of namesakes in an earlier one.
func (u *Upstream) fillStores(s *model.Snapshot) error {
	u.loads++
	version, core, storage := strconv.Itoa(u.loads), u.informers.Core().V1(), u.informers.Storage().V1()
	return errors.Join(
		fill(core.Namespaces().Informer(), s.Namespaces, version),
		fill(core.PersistentVolumes().Informer(), s.PersistentVolumes, version),
		fill(core.PersistentVolumeClaims().Informer(), s.PersistentVolumeClaims, version),
		fill(storage.StorageClasses().Informer(), s.StorageClasses, version),
		fill(storage.CSINodes().Informer(), s.CSINodes, version),
		fill(storage.CSIDrivers().Informer(), s.CSIDrivers, version),
		fill(storage.CSIStorageCapacities().Informer(), s.CSIStorageCapacities, version),
		fill(storage.VolumeAttachments().Informer(), s.VolumeAttachments, version),
	)
}

func fill[T object](informer toolscache.SharedIndexInformer, objects []T, version string) error {
	items := make([]any, len(objects))
	for i, obj := range objects {
		obj.SetResourceVersion(version)
		items[i] = obj
	}
	return informer.GetStore().Replace(items, version)
}

// Pending returns the loaded pods that have no node and are not finished, whether
// or not they have been placed since.
func (u *Upstream) Pending() []*v1.Pod { return u.pending }

// held pods never reach a scheduling cycle.
func held(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 }

// filter runs PreFilter, and returns a function that runs Filter on a node.
func (u *Upstream) filter(state fwk.CycleState, pod *v1.Pod) func(fwk.NodeInfo) error {
	if held(pod) {
		return func(fwk.NodeInfo) error { return errors.New("the pod is gated or terminating") }
	}
	allowed, prefiltered, _ := u.profile.RunPreFilterPlugins(u.ctx, state, pod)
	return func(node fwk.NodeInfo) error {
		if !prefiltered.IsSuccess() {
			return prefiltered.AsError()
		}
		if !allowed.AllNodes() && !allowed.NodeNames.Has(node.Node().Name) {
			return errors.New("PreFilter excludes the node")
		}
		err := u.profile.RunFilterPluginsWithNominatedPods(u.ctx, state, pod, node).AsError()
		if err != nil && u.GaveUp != nil && strings.Contains(err.Error(), "timed out trying to allocate devices") {
			u.GaveUp()
		}
		return err
	}
}

// Feasible returns the sorted names of the nodes that pass the filters for a pending pod.
func (u *Upstream) Feasible(pod *v1.Pod) []string {
	var feasible []string
	filter := u.filter(framework.NewCycleState(), pod)
	for _, node := range u.nodes {
		if info, err := u.snapshot.Get(node.Name); err == nil && filter(info) == nil {
			feasible = append(feasible, node.Name)
		}
	}
	slices.Sort(feasible)
	return feasible
}

// Place puts a pending pod on a node, unless a filter objects, and returns the claims that it
// has allocated. They get the chosen devices or, without a choice, kube-scheduler's own.
func (u *Upstream) Place(pod *v1.Pod, node string, choice *Choice) ([]*resourcev1.ResourceClaim, error) {
	info, err := u.snapshot.Get(node)
	if err != nil {
		return nil, err
	}
	state := framework.NewCycleState()
	if err := u.filter(state, pod)(info); err != nil {
		return nil, err
	}
	if err := u.assume(state, pod, node); err != nil {
		return nil, err
	}
	if choice != nil && len(u.claims.proposed) > 0 {
		if err := u.confine(u.claims.proposed, info.Node(), *choice); err != nil {
			return nil, err
		}
	}
	return u.claims.proposed, u.bindClaims(pod, u.claims.proposed)
}

// assume takes the pod's room on the node, and the volumes that Filter chose for it. The claims
// that it found devices for are left in the recorder.
func (u *Upstream) assume(state fwk.CycleState, pod *v1.Pod, node string) error {
	u.claims.proposed = nil
	assumed := *pod
	assumed.Spec.NodeName = node
	if err := u.sched.Cache.AddPod(u.log, &assumed); err != nil {
		return err
	}
	u.cached = append(u.cached, &assumed)
	if at := pod.Status.NominatedNodeName; at != "" {
		u.queue.nominated[at] = slices.DeleteFunc(u.queue.nominated[at], func(p fwk.PodInfo) bool { return p.GetPod() == pod })
	}
	if err := u.sched.Cache.UpdateSnapshot(u.log, u.snapshot); err != nil {
		return err
	}
	return u.profile.RunReservePluginsReserve(u.ctx, state, &assumed, node).AsError()
}
