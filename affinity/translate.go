package affinity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrInvalid is wrapped by every error about a malformed field.
var ErrInvalid = errors.New("invalid")

// Translate returns the constraints of a pending pod. It checks the fields that it
// reads, and its error names the pod and the first bad one. Volumes need other
// objects: see [Storage].
func Translate(pod *v1.Pod) (*Constraints, error) {
	if pod == nil {
		return nil, fmt.Errorf("%w pod: nil", ErrInvalid)
	}
	r := reader{pod: pod}
	c := &Constraints{
		Footprint:      r.footprint(false),
		NodeAffinity:   r.nodeAffinity(),
		PreferredNodes: r.nodePreferences(),
		Tolerations:    r.tolerations(),
		Features:       featuresOf(pod).names(),
		Spread:         r.spread(),
	}
	if lacksPriority(pod) {
		r.fail("spec.priority", fmt.Sprintf("must be set to the value of priority class %q", pod.Spec.PriorityClassName))
	}
	if r.err != nil {
		return nil, r.err
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		c.Unsupported = "dynamic resource allocation (spec.resourceClaims)"
	}
	c.Warnings = r.warnings
	return c, nil
}

// FootprintOf returns what a bound pod means to its neighbours. A pod that is
// being resized holds the largest of its desired, allocated and actual requests.
//
// A running pod cannot be refused, so malformed parts are repaired: amounts are
// held within 0 to [MaxAmount] and weights within 0 to 100, and, as in
// kube-scheduler, one bad selector voids the list of terms that it is in.
func FootprintOf(pod *v1.Pod) *Footprint {
	r := reader{pod: pod}
	return new(r.footprint(true))
}

// reader reads one pod, and remembers the first fault.
type reader struct {
	pod      *v1.Pod
	err      error
	warnings []string
}

func (r *reader) fail(field, problem string) {
	if r.err == nil {
		r.err = fmt.Errorf("pod %q: %w %s: %s", IdentityOf(r.pod).Name, ErrInvalid, field, problem)
	}
}

func (r *reader) warn(field, problem string) { r.warnings = append(r.warnings, field+": "+problem) }

func (r *reader) footprint(bound bool) Footprint {
	f := Footprint{Requests: r.requests(bound), Bandwidth: r.bandwidth(), Class: r.class(), Ports: r.ports()}
	affinity, anti := podRules(r.pod)
	f.Affinity = r.terms(affinity.required, "podAffinity")
	f.AntiAffinity = r.terms(anti.required, "podAntiAffinity")
	f.PreferredPods = append(r.weightedTerms(affinity.preferred, "podAffinity", 1), r.weightedTerms(anti.preferred, "podAntiAffinity", -1)...)
	return f
}

// weight checks the weight of the i-th preference of a kind of affinity.
func (r *reader) weight(weight int32, kind string, i int) int32 {
	if weight < 1 || weight > 100 {
		r.fail(preferredPath(kind, i)+".weight", fmt.Sprintf("%d is not between 1 and 100", weight))
	}
	return min(max(weight, 0), 100)
}

func requiredPath(kind string) string {
	return "spec.affinity." + kind + ".requiredDuringSchedulingIgnoredDuringExecution"
}

func preferredPath(kind string, i int) string {
	return fmt.Sprintf("spec.affinity.%s.preferredDuringSchedulingIgnoredDuringExecution[%d]", kind, i)
}

// fault is a problem at a path below the part being read. Callers add to the path
// on the way out, so that no path is formatted for a valid pod.
type fault struct{ path, problem string }

func (f *fault) under(format string, i int) *fault {
	return &fault{fmt.Sprintf(format, i) + f.path, f.problem}
}

// lacksPriority reports a pod whose priority only a PriorityClass object could tell.
func lacksPriority(pod *v1.Pod) bool {
	return pod.Spec.Priority == nil && pod.Spec.PriorityClassName != ""
}

// stored reports whether the API server has created the pod, and so has already
// merged its label keys and dropped its disabled fields.
func stored(pod *v1.Pod) bool { return pod.Generation > 0 }

func namespaceOf(pod *v1.Pod) string { return cmp.Or(pod.Namespace, metav1.NamespaceDefault) }

// sortedSet returns the distinct values in order, in new memory.
func sortedSet(values []string) []string {
	if len(values) == 0 {
		return nil
	}
	values = slices.Clone(values)
	slices.Sort(values)
	return slices.Compact(values)
}
