package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// ErrInvalid is wrapped by the errors for malformed or conflicting objects.
var ErrInvalid = errors.New("invalid")

// Tuned is a tuned.openshift.io object: profile bodies, and rules that pick one.
type Tuned struct {
	Namespace string
	Name      string
	Labels    map[string]string // read by [CompileHosted]
	Profiles  []Profile         // spec.profile
	Recommend []Rule            // spec.recommend
}

// Profile is the body of a TuneD profile.
type Profile struct {
	Name string  `json:"name"`
	Data *string `json:"data"`
}

// Rule recommends a profile. It applies to a node if Match holds, or else if one
// of the node's pools selects MachineConfigLabels. With no Match items and nil
// MachineConfigLabels it applies to every node.
type Rule struct {
	Profile             string            `json:"profile"`
	Priority            *uint64           `json:"priority,omitempty"` // 0 wins; nil comes last
	Match               []Match           `json:"match,omitempty"`    // holds if any item does
	MachineConfigLabels map[string]string `json:"machineConfigLabels,omitzero"`
	Operand             json.RawMessage   `json:"operand,omitempty"` // passed through
}

// Match holds if its own test does, and so does any item of a non-empty Match.
type Match struct {
	Label *string   `json:"label,omitempty"` // nil: the test holds
	Value *string   `json:"value,omitempty"` // nil: any value will do
	Type  MatchType `json:"type,omitempty"`
	Match []Match   `json:"match,omitempty"`
}

// MatchType says whose labels a [Match] tests. Empty means [MatchNode].
type MatchType string

// The match types.
const (
	MatchNode MatchType = "node"
	MatchPod  MatchType = "pod" // any one pod on the node; each test may find its own
)

// Pool is a MachineConfigPool. A nil, empty or invalid selector selects nothing.
type Pool struct {
	Name                  string                `json:"-"`
	NodeSelector          *metav1.LabelSelector `json:"nodeSelector"`
	MachineConfigSelector *metav1.LabelSelector `json:"machineConfigSelector"`
}

// Read returns the Tuned objects and MachineConfigPools among objects, where they
// are *[unstructured.Unstructured], as a dynamic client gives them. It ignores
// everything else. A field that it does not know is an error inside a rule or a
// selector, where a misspelling would widen the rule to every node.
func Read(objects ...metav1.Object) (tuneds []Tuned, pools []Pool, err error) {
	for _, object := range objects {
		u, ok := object.(*unstructured.Unstructured)
		if !ok || u == nil {
			continue
		}
		switch u.GroupVersionKind().GroupKind() {
		case schema.GroupKind{Group: "tuned.openshift.io", Kind: "Tuned"}:
			o, err := decode[tunedSpec](u, "spec.recommend[")
			if err != nil {
				return nil, nil, err
			}
			tuneds = append(tuneds, Tuned{u.GetNamespace(), u.GetName(), o.Metadata.Labels, o.Spec.Profile, o.Spec.Recommend})
		case schema.GroupKind{Group: "machineconfiguration.openshift.io", Kind: "MachineConfigPool"}:
			o, err := decode[Pool](u, "spec.nodeSelector.", "spec.machineConfigSelector.")
			if err != nil {
				return nil, nil, err
			}
			o.Spec.Name = u.GetName()
			pools = append(pools, o.Spec)
		}
	}
	return tuneds, pools, nil
}

type tunedSpec struct {
	Profile   []Profile `json:"profile"`
	Recommend []Rule    `json:"recommend"`
}

type object[Spec any] struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec Spec `json:"spec"`
}

// decode refuses unknown fields under the strict paths. It goes through JSON because
// those errors name the field, which the ones of apimachinery's converter do not.
func decode[Spec any](u *unstructured.Unstructured, strict ...string) (o object[Spec], err error) {
	var unknown []error
	data, err := json.Marshal(u.Object)
	if err == nil {
		unknown, err = kjson.UnmarshalStrict(data, &o, kjson.DisallowUnknownFields)
	}
	for _, e := range unknown {
		field, ok := errors.AsType[kjson.FieldError](e)
		if ok && slices.ContainsFunc(strict, func(path string) bool { return strings.HasPrefix(field.FieldPath(), path) }) {
			err = cmp.Or(err, e)
		}
	}
	if err != nil {
		return o, fmt.Errorf("%s %q: %w: %w", u.GetKind(), u.GetName(), ErrInvalid, err)
	}
	return o, nil
}
