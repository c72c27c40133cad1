package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ErrInvalid is matched by every error about malformed input.
var ErrInvalid = errors.New("invalid rollout")

// Deployment is a Deployment or a MachineDeployment. Nil fields take the defaults
// of its Kind.
type Deployment struct {
	metav1.ObjectMeta

	Kind            Kind
	Replicas        *int32
	Strategy        Strategy
	MaxSurge        *intstr.IntOrString
	MaxUnavailable  *intstr.IntOrString
	Paused          bool
	MinReadySeconds int32
	HistoryLimit    *int32
	Selector        *metav1.LabelSelector
	Template        Template
	Status          Status
}

// Strategy is how old replicas are replaced. The empty one is RollingUpdate.
type Strategy string

// The strategies.
const (
	RollingUpdate Strategy = "RollingUpdate"
	Recreate      Strategy = "Recreate"
)

// Set is a ReplicaSet or a MachineSet. Sets are told apart by name.
type Set struct {
	metav1.ObjectMeta

	Size            int32 // spec.replicas
	MinReadySeconds int32
	Selector        *metav1.LabelSelector
	Template        Template
	Status          SetStatus
}

// SetStatus is what a set's own controller last reported.
type SetStatus struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	Replicas           int32 `json:"replicas"`
	Ready              int32 `json:"readyReplicas"`
	Available          int32 `json:"availableReplicas"`
	// Unfinished counts pods that have neither succeeded nor failed, including
	// those being deleted, which Replicas leaves out. Recreate waits for them.
	Unfinished int32 `json:"-"`
}

// Owns reports whether the set's controller is this deployment. UIDs are compared
// when both are known.
func (d *Deployment) Owns(set *Set) bool {
	return set != nil && controls(&d.ObjectMeta, d.Kind.String(), &set.ObjectMeta)
}

func controls(owner *metav1.ObjectMeta, kind string, object *metav1.ObjectMeta) bool {
	ref := metav1.GetControllerOfNoCopy(object)
	return ref != nil && ref.Kind == kind && ref.Name == owner.Name &&
		namespaceOf(owner) == namespaceOf(object) &&
		(ref.UID == owner.UID || ref.UID == "" || owner.UID == "")
}

func namespaceOf(meta *metav1.ObjectMeta) string {
	return cmp.Or(meta.Namespace, metav1.NamespaceDefault)
}

// Split finds the new set, which is the oldest whose template equals the
// deployment's, or nil. The others are returned in a fresh slice, oldest first.
func (d *Deployment) Split(sets []*Set) (newSet *Set, old []*Set) {
	old = present(sets)
	slices.SortFunc(old, byAge)
	i := slices.IndexFunc(old, func(s *Set) bool { return d.Kind.SameTemplate(&d.Template, &s.Template) })
	if i < 0 {
		return nil, old
	}
	newSet = old[i]
	return newSet, slices.Delete(old, i, i+1)
}

// Active returns a fresh slice of the sets whose size is above 0.
func Active(sets []*Set) []*Set {
	return slices.DeleteFunc(present(sets), func(s *Set) bool { return s.Size <= 0 })
}

func present(sets []*Set) []*Set {
	return slices.DeleteFunc(slices.Clone(sets), func(s *Set) bool { return s == nil })
}

func byAge(a, b *Set) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func sum(sets []*Set, count func(*Set) int32) (total int64) {
	for _, set := range sets {
		total += int64(count(set))
	}
	return total
}

func size(s *Set) int32 { return s.Size }

// view is a deployment and its sets, validated and split. Exported methods build
// one and trust it from there on.
type view struct {
	*Deployment
	Limits Limits
	newSet *Set
	old    []*Set // oldest first
}

func (d *Deployment) view(sets []*Set) (*view, error) {
	limits, err := d.Limits()
	if err != nil {
		return nil, err
	}
	v := &view{Deployment: d, Limits: limits}
	v.newSet, v.old = d.Split(sets)
	seen := make(map[string]bool, len(sets))
	for _, s := range v.all() {
		if seen[s.Name] {
			return nil, d.invalid("set %q is given twice", s.Name)
		}
		seen[s.Name] = true
		if min(s.Size, s.Status.Replicas, s.Status.Ready, s.Status.Available, s.Status.Unfinished) < 0 {
			return nil, d.invalid("set %q has a negative count of replicas in its spec or status", s.Name)
		}
	}
	return v, nil
}

// all returns the old sets and then the new one, in a fresh slice.
func (v *view) all() []*Set {
	all := append(make([]*Set, 0, len(v.old)+1), v.old...)
	if v.newSet != nil {
		all = append(all, v.newSet)
	}
	return all
}

func (d *Deployment) invalid(format string, args ...any) error {
	return d.named(fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), ErrInvalid))
}

func (d *Deployment) named(err error) error {
	return fmt.Errorf("%v %s/%s: %w", d.Kind, namespaceOf(&d.ObjectMeta), d.Name, err)
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
