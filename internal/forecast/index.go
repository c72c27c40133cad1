package forecast

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

const (
	kindDeployment  = "Deployment"
	kindReplicaSet  = "ReplicaSet"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindPod         = "Pod"
)

// id names an object. Owners are matched by name, since a manifest has no UID.
type id struct {
	kind string
	key  model.Key
}

// idOf takes an object of a kind that a snapshot holds.
func idOf(object metav1.Object) id {
	return id{reflect.TypeOf(object).Elem().Name(), model.ListOf(object).KeyOf(object)}
}

func (a id) compare(b id) int { return cmp.Or(a.key.Compare(b.key), cmp.Compare(a.kind, b.kind)) }

func (a id) String() string { return a.kind + " " + a.key.String() }

func ownerOf(object metav1.Object) (id, bool) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return id{}, false
	}
	return id{ref.Kind, model.NewKey(object.GetNamespace(), ref.Name)}, true
}

func byKey[T metav1.Object](a, b T) int { return model.KeyOf(a).Compare(model.KeyOf(b)) }

// index finds things in a snapshot that the engine has accepted.
type index struct {
	*model.Snapshot
	now time.Time // after every time in the snapshot that orders pods

	nodes       map[string]*v1.Node
	sortedNodes []*v1.Node
	taints      func() *affinity.Nodes // of sortedNodes

	workloads map[id]metav1.Object // of the kinds that are played
	sets      children[*appsv1.ReplicaSet]
	revisions children[*appsv1.ControllerRevision]
	pods      children[*v1.Pod]
	// strays are pods whose ReplicaSet is missing, by the Deployment that its name suggests.
	strays map[model.Key][]*v1.Pod

	// Departing pods are being deleted, and count as gone from the start.
	pending, departing []*v1.Pod
	bound              labelled[*v1.Pod]
	boundByKey         func() map[model.Key]*v1.Pod
	// ofPriority and ofRuntime hold the newest pod of each class.
	ofPriority, ofRuntime map[string]*v1.Pod

	claims  map[model.Key]*v1.PersistentVolumeClaim
	volumes map[string]*v1.PersistentVolume
	classes map[string]*storagev1.StorageClass
	mounts  map[model.Key][]*v1.Pod // by claim

	deviceClaims *deviceClaims
	templates    map[model.Key]*resourcev1.ResourceClaimTemplate
	unaccounted  *v1.Pod // runs, and its resource claim is missing
}

func newIndex(s *model.Snapshot) *index {
	x := &index{
		Snapshot: s, now: time.Unix(0, 0),
		workloads: map[id]metav1.Object{}, strays: map[model.Key][]*v1.Pod{}, ofPriority: map[string]*v1.Pod{}, ofRuntime: map[string]*v1.Pod{},
		claims: keyed(s.PersistentVolumeClaims), volumes: byName(s.PersistentVolumes), classes: byName(s.StorageClasses), mounts: map[model.Key][]*v1.Pod{},
	}
	x.deviceClaims, x.templates, x.unaccounted = newDeviceClaims(nil, s.ResourceClaims...), keyed(s.ResourceClaimTemplates), workload.WithoutClaims(s)
	x.indexNodes()
	for _, object := range (&model.Snapshot{Deployments: s.Deployments, StatefulSets: s.StatefulSets, DaemonSets: s.DaemonSets}).Objects() {
		x.workloads[idOf(object)] = object
	}
	for _, set := range s.ReplicaSets {
		x.keepAfter(set.CreationTimestamp)
		if set.DeletionTimestamp == nil {
			x.sets.add(set)
		}
	}
	for _, revision := range s.ControllerRevisions {
		x.revisions.add(revision)
	}
	for _, pod := range s.Pods {
		x.addPod(pod)
	}
	x.findStrays()
	slices.SortFunc(x.pending, func(a, b *v1.Pod) int { return cmp.Or(inQueueOrder(a, b), byKey(a, b)) })
	return x
}

func (x *index) indexNodes() {
	x.nodes, x.sortedNodes = byName(x.Nodes), slices.SortedFunc(slices.Values(x.Nodes), byKey)
	x.taints = sync.OnceValue(func() *affinity.Nodes { return affinity.NewNodes(x.sortedNodes) })
	x.boundByKey = sync.OnceValue(func() map[model.Key]*v1.Pod { return keyed(x.bound.all) })
}

// withNodes returns an index that also has some new nodes, with their daemons and CSINodes.
func (x *index) withNodes(objects []metav1.Object) *index {
	var added model.Snapshot
	for _, object := range objects {
		added.Add(object)
	}
	next, s := *x, *x.Snapshot
	s.Nodes, s.Pods, s.CSINodes = slices.Concat(s.Nodes, added.Nodes), slices.Concat(s.Pods, added.Pods), slices.Concat(s.CSINodes, added.CSINodes)
	s.ResourceSlices = slices.Concat(s.ResourceSlices, added.ResourceSlices)
	next.Snapshot, next.bound = &s, labelled[*v1.Pod]{all: slices.Concat(x.bound.all, added.Pods)}
	next.indexNodes()
	next.pods.owned = map[id][]*v1.Pod{}
	for owner, pods := range x.pods.owned {
		next.pods.owned[owner] = slices.Clip(pods)
	}
	for _, pod := range added.Pods {
		if owner, ok := ownerOf(pod); ok {
			next.pods.owned[owner] = append(next.pods.owned[owner], pod)
		}
	}
	return &next
}

func (x *index) addPod(pod *v1.Pod) {
	x.keepAfter(pod.CreationTimestamp)
	for i := range pod.Status.Conditions {
		x.keepAfter(pod.Status.Conditions[i].LastTransitionTime)
	}
	if pod.Spec.PriorityClassName != "" && pod.Spec.Priority != nil {
		keepNewest(x.ofPriority, pod.Spec.PriorityClassName, pod)
	}
	if pod.Spec.RuntimeClassName != nil && (pod.Spec.Overhead != nil || pod.Spec.NodeName != "") {
		keepNewest(x.ofRuntime, *pod.Spec.RuntimeClassName, pod)
	}
	switch {
	case pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed:
		return
	case pod.DeletionTimestamp != nil && x.readiness(pod.Spec.NodeName) != v1.ConditionUnknown:
		x.departing = append(x.departing, pod)
		return
	case pod.Spec.NodeName == "":
		x.pending = append(x.pending, pod)
	default:
		x.bound.all = append(x.bound.all, pod)
		if !starting(pod) {
			for key := range claimsOf(pod) {
				x.mounts[key] = append(x.mounts[key], pod)
			}
		}
	}
	x.pods.add(pod)
}

func (x *index) findStrays() {
	sets := keyed(x.ReplicaSets)
	for owner, pods := range x.pods.owned {
		if owner.kind != kindReplicaSet || sets[owner.key] != nil {
			continue
		}
		for _, pod := range pods {
			if name, ok := strings.CutSuffix(owner.key.Name, "-"+pod.Labels[hashLabel]); ok {
				deployment := model.NewKey(pod.Namespace, name)
				x.strays[deployment] = append(x.strays[deployment], pod)
			}
		}
	}
}

func (x *index) keepAfter(t metav1.Time) {
	if !t.Time.Before(x.now) {
		x.now = t.Add(time.Second)
	}
}

func keepNewest(samples map[string]*v1.Pod, class string, pod *v1.Pod) {
	if held := samples[class]; held == nil || newestFirst(pod, held) < 0 {
		samples[class] = pod
	}
}

func newestFirst(a, b *v1.Pod) int {
	if c := b.CreationTimestamp.Compare(a.CreationTimestamp.Time); c != 0 {
		return c
	}
	return byKey(a, b)
}

// readiness is a node's Ready condition. No pod starts unless it is True, and none
// finishes terminating while it is Unknown. A node that states none is ready.
func (x *index) readiness(name string) v1.ConditionStatus {
	if node := x.nodes[name]; node != nil {
		for i := range node.Status.Conditions {
			if c := &node.Status.Conditions[i]; c.Type == v1.NodeReady {
				return c.Status
			}
		}
	}
	return v1.ConditionTrue
}

func byName[T metav1.Object](objects []T) map[string]T {
	found := make(map[string]T, len(objects))
	for _, object := range objects {
		found[object.GetName()] = object
	}
	return found
}

func keyed[T metav1.Object](objects []T) map[model.Key]T {
	found := make(map[model.Key]T, len(objects))
	for _, object := range objects {
		found[model.KeyOf(object)] = object
	}
	return found
}

// children finds the objects that a controller has.
type children[T metav1.Object] struct {
	owned   map[id][]T
	orphans labelled[T]
}

func (c *children[T]) add(object T) {
	owner, ok := ownerOf(object)
	if !ok {
		c.orphans.all = append(c.orphans.all, object)
		return
	}
	if c.owned == nil {
		c.owned = map[id][]T{}
	}
	c.owned[owner] = append(c.owned[owner], object)
}

// of returns the objects that a controller owns or would adopt, in name order.
func (c *children[T]) of(owner id, selector *metav1.LabelSelector) []T {
	all := append(c.orphans.matching(owner.key.Namespace, selector), c.owned[owner]...)
	slices.SortFunc(all, byKey)
	return all
}

// labelled finds objects by selector. It indexes each label key when that is first asked for.
type labelled[T metav1.Object] struct {
	all     []T
	byLabel map[string]map[model.Key][]T // by key, and then by namespace and value
}

// matching returns a fresh slice. An empty or malformed selector matches nothing.
func (l *labelled[T]) matching(namespace string, s *metav1.LabelSelector) (found []T) {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if len(l.all) == 0 || s == nil || err != nil || selector.Empty() {
		return nil
	}
	candidates := l.all
	for key := range maps.Keys(s.MatchLabels) {
		if fewer := l.with(key)[model.NewKey(namespace, s.MatchLabels[key])]; len(fewer) < len(candidates) {
			candidates = fewer
		}
	}
	for _, object := range candidates {
		if model.KeyOf(object).Namespace == namespace && selector.Matches(labels.Set(object.GetLabels())) {
			found = append(found, object)
		}
	}
	return found
}

func (l *labelled[T]) with(key string) map[model.Key][]T {
	if l.byLabel[key] != nil {
		return l.byLabel[key]
	}
	byValue := map[model.Key][]T{}
	for _, object := range l.all {
		if value, ok := object.GetLabels()[key]; ok {
			at := model.NewKey(object.GetNamespace(), value)
			byValue[at] = append(byValue[at], object)
		}
	}
	if l.byLabel == nil {
		l.byLabel = map[string]map[model.Key][]T{}
	}
	l.byLabel[key] = byValue
	return byValue
}
