// Package forecast holds the parts of a rollout forecast that need no scheduler:
// finding a Deployment's sets and pods, making and removing pods as the ReplicaSet
// controller would, measuring skew, and copying nodes.
package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

const (
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	// standInMark keeps a guessed template from equalling the Deployment's.
	standInMark = "flowsched/stand-in"
	// MaxReplicas is the number of pods that Kubernetes supports in a whole cluster.
	MaxReplicas = 150_000
)

// Key names a namespaced object.
type Key struct{ Namespace, Name string }

// KeyOf returns an object's key. An empty namespace is "default".
func KeyOf(object metav1.Object) Key {
	return Key{cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), object.GetName()}
}

// String returns "namespace/name".
func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Compare orders keys by namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Index finds a Deployment's objects in a snapshot that has been validated. Owners
// are matched by name, since a Deployment read from its source file has no UID.
type Index struct {
	*model.Snapshot
	deployments map[Key]*appsv1.Deployment
	// Both are keyed by the controller's name, which is empty for orphans.
	sets map[Key][]*appsv1.ReplicaSet
	pods map[Key][]*v1.Pod
	// strays are pods whose ReplicaSet is missing, by the Deployment its name suggests.
	strays map[Key][]*v1.Pod
	// ofPriority and ofRuntime hold one admitted pod of each class.
	ofPriority, ofRuntime map[string]*v1.Pod
}

// NewIndex takes time linear in the snapshot.
func NewIndex(s *model.Snapshot) *Index {
	x := &Index{
		Snapshot: s, deployments: map[Key]*appsv1.Deployment{}, sets: map[Key][]*appsv1.ReplicaSet{},
		pods: map[Key][]*v1.Pod{}, strays: map[Key][]*v1.Pod{}, ofPriority: map[string]*v1.Pod{}, ofRuntime: map[string]*v1.Pod{},
	}
	for _, d := range s.Deployments {
		x.deployments[KeyOf(d)] = d
	}
	known := map[Key]bool{}
	for _, set := range s.ReplicaSets {
		known[KeyOf(set)] = true
		if owner, ok := ownerOf(set, "Deployment"); ok && set.DeletionTimestamp == nil {
			x.sets[owner] = append(x.sets[owner], set)
		}
	}
	for _, pod := range s.Pods {
		x.noteClasses(pod)
		owner, ok := ownerOf(pod, "ReplicaSet")
		if !ok || !Active(pod) {
			continue
		}
		if owner.Name == "" || known[owner] {
			x.pods[owner] = append(x.pods[owner], pod)
		} else if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[hashLabel]); ok {
			deployment := Key{owner.Namespace, name}
			x.strays[deployment] = append(x.strays[deployment], pod)
		}
	}
	return x
}

// ownerOf reports false if the object's controller is of another kind.
func ownerOf(object metav1.Object, kind string) (Key, bool) {
	key, ref := Key{Namespace: KeyOf(object).Namespace}, metav1.GetControllerOfNoCopy(object)
	if ref != nil {
		key.Name = ref.Name
	}
	return key, ref == nil || ref.Kind == kind
}

// Active reports whether a pod is neither finished nor being deleted.
func Active(pod *v1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed
}

// Workload is a Deployment as a forecast finds it.
type Workload struct {
	Deployment *rollout.Deployment
	Limits     rollout.Limits
	// Sets leaves out the old sets that are empty. Their names are in Retired.
	Sets     []*Set
	Retired  []*rollout.Set
	Warnings []string
	// Changed is false if the current template is the only one that runs.
	Changed bool
}

// Set is a ReplicaSet and its active pods, in name order.
type Set struct {
	*rollout.Set
	Pods []*v1.Pod
	New  bool
}

// Workload gathers what belongs to a Deployment, which need not be in the snapshot.
func (x *Index) Workload(d *appsv1.Deployment) (*Workload, error) {
	w := &Workload{Deployment: rollout.FromDeployment(d)}
	key := KeyOf(d)
	live := cmp.Or(x.deployments[key], d)
	w.Deployment.Replicas = cmp.Or(w.Deployment.Replicas, live.Spec.Replicas)
	selector, err := w.validate()
	if err != nil {
		return nil, err
	}
	if d.Spec.Paused {
		w.Deployment.Paused = false
		w.warn("the Deployment is paused; this is what would happen if it were resumed")
	}

	claimed := map[*v1.Pod]bool{}
	sets := append(slices.Clone(x.sets[key]), matching(x.sets[Key{Namespace: key.Namespace}], selector)...)
	slices.SortFunc(sets, byName)
	for _, rs := range sets {
		pods := slices.Clone(x.pods[KeyOf(rs)])
		// A malformed selector adopts nothing, and neither does an empty one.
		if own, err := metav1.LabelSelectorAsSelector(rs.Spec.Selector); err == nil && !own.Empty() {
			pods = append(pods, matching(x.pods[Key{Namespace: key.Namespace}], own)...)
		}
		w.Sets = append(w.Sets, &Set{Set: rollout.FromReplicaSet(rs), Pods: claim(pods, claimed)})
	}
	strays := x.strays[key]
	if len(sets) == 0 {
		strays = append(slices.Clone(strays), x.pods[Key{Namespace: key.Namespace}]...)
	}
	w.addStandIns(live, claim(matching(strays, selector), claimed))
	return w, w.sortOut()
}

func (w *Workload) validate() (selector labels.Selector, err error) {
	d := w.Deployment
	if w.Limits, err = d.Limits(); err != nil {
		return nil, err
	}
	selector, err = metav1.LabelSelectorAsSelector(d.Selector)
	switch {
	case err != nil:
		return nil, w.errorf("spec.selector: %w", err)
	case d.Name == "":
		return nil, w.errorf("metadata.name is empty")
	case d.Selector == nil || selector.Empty() || !selector.Matches(labels.Set(d.Template.Labels)):
		return nil, w.errorf("spec.selector must be set and match the template's labels")
	}
	return selector, nil
}

// addStandIns makes up the old sets of a snapshot that lacks them.
func (w *Workload) addStandIns(live *appsv1.Deployment, strays []*v1.Pod) {
	byHash := map[string][]*v1.Pod{}
	for _, pod := range strays {
		if hash := pod.Labels[hashLabel]; hash != "" {
			byHash[hash] = append(byHash[hash], pod)
		}
	}
	add := func(hash string, size int32) {
		set := &rollout.Set{Size: size, Template: rollout.FromDeployment(live).Template}
		set.Namespace, set.Name = KeyOf(live).Namespace, live.Name+"-"+hash
		set.Template.Labels = rollout.WithLabel(set.Template.Labels, hashLabel, hash)
		set.Template.Annotations = rollout.WithLabel(set.Template.Annotations, standInMark, "true")
		w.Sets = append(w.Sets, &Set{Set: set, Pods: byHash[hash]})
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		add(hash, int32(len(byHash[hash])))
	}
	switch {
	case len(byHash) > 0:
		w.warn("the ReplicaSets of %d pods are not in the snapshot; they are taken to be old", len(strays))
	case len(w.Sets) > 0:
	case live.Status.Replicas > 0:
		add("running", live.Status.Replicas)
		w.warn("no ReplicaSet is in the snapshot; the %d replicas in the status are taken to be old", live.Status.Replicas)
	default:
		w.warn("no ReplicaSet or pod is in the snapshot, so this is a first rollout")
	}
}

// sortOut marks the new set, retires the empty old ones, and enforces the size limit.
func (w *Workload) sortOut() error {
	var models []*rollout.Set
	var total int64
	for _, set := range w.Sets {
		models = append(models, set.Set)
		total += int64(set.Size)
	}
	if most := max(total, int64(w.Limits.Replicas)); most > MaxReplicas {
		return w.errorf("spec.replicas: %d is over the limit of %d for a forecast", most, MaxReplicas)
	}
	if _, err := w.Deployment.Observe(models); err != nil {
		return err
	}
	newSet, _ := w.Deployment.Split(models)
	w.Changed = newSet == nil
	w.Sets = slices.DeleteFunc(w.Sets, func(set *Set) bool {
		set.New = set.Set == newSet
		if !set.New && set.Size == 0 && len(set.Pods) == 0 {
			w.Retired = append(w.Retired, &rollout.Set{ObjectMeta: metav1.ObjectMeta{Name: set.Name}})
			return true
		}
		if missing := int(set.Size) - len(set.Pods); missing > 0 {
			w.warn("%d pods of ReplicaSet %s are not in the snapshot; they are scheduled first", missing, set.Name)
		}
		w.Changed = w.Changed || !set.New
		return false
	})
	return nil
}

func (w *Workload) warn(format string, args ...any) {
	w.Warnings = append(w.Warnings, fmt.Sprintf(format, args...))
}

func (w *Workload) errorf(format string, args ...any) error {
	return fmt.Errorf("%v %v: %w: %w", rollout.Pods, KeyOf(w.Deployment), fmt.Errorf(format, args...), rollout.ErrInvalid)
}

func matching[T metav1.Object](objects []T, selector labels.Selector) (out []T) {
	for _, object := range objects {
		if selector.Matches(labels.Set(object.GetLabels())) {
			out = append(out, object)
		}
	}
	return out
}

// claim keeps the pods that no set has yet, in name order.
func claim(pods []*v1.Pod, claimed map[*v1.Pod]bool) (out []*v1.Pod) {
	for _, pod := range pods {
		if !claimed[pod] {
			claimed[pod], out = true, append(out, pod)
		}
	}
	slices.SortFunc(out, byName)
	return out
}

func byName[T metav1.Object](a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) }
