package verify

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
)

// The rules that only answers about nodes can break.
const (
	UnknownTemplate Rule = "UnknownTemplate"
	TemplateLimit   Rule = "TemplateLimit"
	EmptyNode       Rule = "EmptyNode"
	CannotLeave     Rule = "CannotLeave"
	PodLost         Rule = "PodLost"
	TooManyMoves    Rule = "TooManyMoves"
	WrongSummary    Rule = "WrongSummary"
)

const priceAnnotation = "flowsched.io/price"

// Template is a kind of node that may be bought.
type Template struct {
	Node    *v1.Node
	Price   float64
	Max     *int
	Objects []metav1.Object
}

// Fleet is what the checks need of an answer about nodes, and of what it was allowed.
type Fleet struct {
	Catalog                    []Template
	MaxMoves                   *int
	Bare, LocalStorage, Marked bool
	Selectors                  affinity.SelectorCompiler

	Steps []Step
	// What the answer says that the steps come to:
	Summary       Step
	Moves         int
	Before, After float64
}

// Step is one step of such an answer.
type Step struct {
	Added      []Purchase
	Cordoned   []string
	Evictions  []model.Eviction
	Removed    []string
	Placements []model.Placement
}

// Purchase is a new node.
type Purchase struct {
	Name, Template string
	Price          float64
}

// fleetReplay is a cluster after some steps.
type fleetReplay struct {
	Fleet
	model.Snapshot
	nodes map[string]*v1.Node
	pods  map[types.NamespacedName]*v1.Pod
	found []Violation

	sold    map[string]int
	added   map[string]Purchase
	removed map[string]bool
	last    map[types.NamespacedName]string // where each pod was last placed
}

// ReplayFleet carries out an answer's steps on a private view of the snapshot, and returns the rules
// that it breaks, and the cluster that it leaves. The error is for nil or repeated objects.
func ReplayFleet(s *model.Snapshot, fleet Fleet) ([]Violation, *model.Snapshot, error) {
	if _, err := newCluster(s, nil); err != nil {
		return nil, nil, err
	}
	r := &fleetReplay{
		Fleet: fleet, Snapshot: *s, nodes: map[string]*v1.Node{}, pods: map[types.NamespacedName]*v1.Pod{},
		sold: map[string]int{}, added: map[string]Purchase{}, removed: map[string]bool{}, last: map[types.NamespacedName]string{},
	}
	for _, n := range s.Nodes {
		r.nodes[n.Name] = n
	}
	for _, p := range s.Pods {
		r.pods[keyOf(p.Namespace, p.Name)] = p
	}
	moves := 0
	for _, step := range fleet.Steps {
		moves += len(step.Evictions)
		for _, part := range []func(Step) error{r.add, r.cordon, r.evict, r.remove, r.place} {
			if err := part(step); err != nil {
				return nil, nil, err
			}
		}
	}
	r.checkSummary(moves)
	r.checkCosts(s.Nodes)
	return r.found, r.view(), nil
}

func (r *fleetReplay) fault(pod model.Ref, node string, rule Rule, format string, args ...any) {
	r.found = append(r.found, Violation{pod, node, rule, fmt.Sprintf(format, args...)})
}

func refOf(p *v1.Pod) model.Ref {
	return model.Ref{Namespace: keyOf(p.Namespace, p.Name).Namespace, Name: p.Name, UID: p.UID}
}

func (r *fleetReplay) view() *model.Snapshot {
	s := r.Snapshot
	s.Nodes, s.Pods = slices.Collect(maps.Values(r.nodes)), slices.Collect(maps.Values(r.pods))
	return &s
}

func (r *fleetReplay) add(step Step) error {
	for _, bought := range step.Added {
		i := slices.IndexFunc(r.Catalog, func(t Template) bool { return t.Node != nil && t.Node.Name == bought.Template })
		switch {
		case i < 0 || r.Catalog[i].Price != bought.Price:
			r.fault(model.Ref{}, bought.Name, UnknownTemplate, "the catalog has no template %q at the price %v", bought.Template, bought.Price)
			continue
		case r.nodes[bought.Name] != nil || r.removed[bought.Name] || bought.Name == "":
			r.fault(model.Ref{}, bought.Name, ListedTwice, "a new node needs a name of its own")
			continue
		}
		t := r.Catalog[i]
		r.added[bought.Name] = bought
		r.sold[bought.Template]++
		if t.Max != nil && r.sold[bought.Template] > *t.Max {
			r.fault(model.Ref{}, bought.Name, TemplateLimit, "only %d of the template %q may be bought", *t.Max, bought.Template)
		}
		r.launch(t, bought.Name)
	}
	return nil
}

// launch adds a node, and all that comes with it.
func (r *fleetReplay) launch(t Template, name string) {
	n := t.Node.DeepCopy()
	n.Name, n.UID, n.DeletionTimestamp = name, "", nil
	n.Labels = labels.Merge(n.Labels, labels.Set{v1.LabelHostname: name})
	n.Annotations = labels.Merge(n.Annotations, labels.Set{priceAnnotation: strconv.FormatFloat(t.Price, 'g', -1, 64)})
	r.nodes[name] = n
	run := func(p *v1.Pod) {
		p.Name, p.UID, p.Spec.NodeName, p.Status = p.Name+"-"+name, "", name, v1.PodStatus{Phase: v1.PodRunning}
		for r.pods[keyOf(p.Namespace, p.Name)] != nil {
			p.Name += "-x"
		}
		r.pods[keyOf(p.Namespace, p.Name)] = p
	}
	for _, obj := range t.Objects {
		switch o := obj.(type) {
		case *v1.Pod:
			static := o.DeepCopy()
			metav1.SetMetaDataAnnotation(&static.ObjectMeta, v1.MirrorPodAnnotationKey, name)
			run(static)
		case *resourcev1.ResourceSlice:
			slice := o.DeepCopy()
			slice.Name, slice.Spec.NodeName = name+"-"+o.Name, &name
			slice.Spec.Pool.Name = strings.TrimSuffix(name+"/"+o.Spec.Pool.Name, "/"+t.Node.Name)
			r.ResourceSlices = append(slices.Clip(r.ResourceSlices), slice)
		case *storagev1.CSINode:
			limits := o.DeepCopy()
			limits.Name = name
			r.CSINodes = append(slices.DeleteFunc(slices.Clone(r.CSINodes), func(old *storagev1.CSINode) bool { return old.Name == name }), limits)
			for _, driver := range o.Spec.Drivers {
				for _, key := range driver.TopologyKeys {
					if host := t.Node.Labels[v1.LabelHostname]; host != "" && t.Node.Labels[key] == host {
						n.Labels[key] = name
					}
				}
			}
		}
	}
	for _, set := range r.DaemonSets {
		p := &v1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy(), Spec: set.Spec.Template.Spec}
		p.Namespace, p.Name = set.Namespace, set.Name
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		if set.DeletionTimestamp == nil && p.Spec.NodeName == "" && runsDaemon(n, p) {
			run(p)
		}
	}
}

// runsDaemon reports whether a DaemonSet's controller would make such a pod for the node.
func runsDaemon(n *v1.Node, p *v1.Pod) bool {
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(p).Match(n)
	implied := []string{
		v1.TaintNodeNotReady + ":NoExecute", v1.TaintNodeUnreachable + ":NoExecute", v1.TaintNodeUnschedulable + ":NoSchedule",
		v1.TaintNodeDiskPressure + ":NoSchedule", v1.TaintNodeMemoryPressure + ":NoSchedule", v1.TaintNodePIDPressure + ":NoSchedule",
	}
	if p.Spec.HostNetwork {
		implied = append(implied, v1.TaintNodeNetworkUnavailable+":NoSchedule")
	}
	return selected && !slices.ContainsFunc(n.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Effect != v1.TaintEffectPreferNoSchedule && !slices.Contains(implied, taint.Key+":"+string(taint.Effect)) && !(&pod{Pod: p}).tolerates(taint)
	})
}

func (r *fleetReplay) cordon(step Step) error {
	for _, name := range step.Cordoned {
		if r.nodes[name] == nil {
			r.fault(model.Ref{}, name, UnknownNode, "the cluster has no such node to cordon")
			continue
		}
		r.nodes[name] = r.nodes[name].DeepCopy()
		r.nodes[name].Spec.Unschedulable = true
	}
	return nil
}

// evict checks the evictions, and leaves a pending pod in the place of each.
func (r *fleetReplay) evict(step Step) error {
	if len(step.Evictions) == 0 {
		return nil
	}
	o, err := Replay(r.view(), Plan{Evictions: step.Evictions, Moves: true, Selectors: r.Selectors})
	if err != nil {
		return err
	}
	r.found = append(r.found, o.Violations...)
	placed := map[types.NamespacedName]bool{}
	for _, p := range step.Placements {
		placed[keyOf(p.Namespace, p.Name)] = true
	}
	for _, p := range where(o.pods, func(p *pod) bool { return p.evicted }) {
		if why := r.refusal(p.Pod); why != "" {
			r.fault(refOf(p.Pod), p.Spec.NodeName, CannotLeave, "%s", why)
		}
		if !placed[p.key] {
			r.fault(refOf(p.Pod), p.Spec.NodeName, PodLost, "the step that evicts the pod does not place it")
		}
		replacement := *p.Pod
		replacement.Spec.NodeName, replacement.Status = "", v1.PodStatus{Phase: p.Status.Phase, Conditions: p.Status.Conditions, ResourceClaimStatuses: p.Status.ResourceClaimStatuses}
		r.pods[p.key] = &replacement
	}
	r.writeDeviceClaims(o)
	return nil
}

func belongsToNode(p *v1.Pod) bool {
	owner := metav1.GetControllerOf(p)
	return owner != nil && owner.Kind == "DaemonSet" || metav1.HasAnnotation(p.ObjectMeta, v1.MirrorPodAnnotationKey) || p.DeletionTimestamp != nil
}

func (r *fleetReplay) refusal(p *v1.Pod) string {
	mark := p.Annotations["karpenter.sh/do-not-disrupt"]
	period, _ := time.ParseDuration(mark)
	switch {
	case belongsToNode(p):
		return "the pod goes with its node, and has no replacement"
	case !r.Marked && (mark == "true" || period > 0 || p.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"):
		return "the pod is marked not to be disrupted"
	case !r.Bare && metav1.GetControllerOf(p) == nil:
		return "the pod has no controller"
	case !r.LocalStorage && slices.ContainsFunc(p.Spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil }):
		return "the pod has local storage"
	}
	return ""
}

func (r *fleetReplay) remove(step Step) error {
	for _, name := range step.Removed {
		if r.nodes[name] == nil {
			r.fault(model.Ref{}, name, UnknownNode, "the cluster has no such node to remove")
		}
		delete(r.nodes, name)
		r.removed[name] = true
	}
	if len(step.Removed) == 0 {
		return nil
	}
	for _, p := range sorted(r.pods) {
		if !r.removed[p.Spec.NodeName] {
			continue
		}
		if finished := p.Status.Phase == v1.PodSucceeded || p.Status.Phase == v1.PodFailed; !finished {
			if !belongsToNode(p) {
				r.fault(refOf(p), p.Spec.NodeName, PodLost, "the pod's node is removed")
			}
			delete(r.pods, keyOf(p.Namespace, p.Name))
		}
	}
	return nil
}

func (r *fleetReplay) place(step Step) error {
	if len(step.Placements) == 0 {
		return nil
	}
	o, err := Replay(r.view(), Plan{Placements: step.Placements, Selectors: r.Selectors})
	if err != nil {
		return err
	}
	r.found = append(r.found, o.Violations...)
	for _, placement := range step.Placements {
		key := keyOf(placement.Namespace, placement.Name)
		if p := o.podByName[key]; p != nil && p.placed {
			bound := *p.Pod
			bound.Spec.NodeName = placement.Node
			r.pods[key], r.last[key] = &bound, placement.Node
			r.settleClaims(&bound, placement)
		}
	}
	r.writeDeviceClaims(o)
	return nil
}
