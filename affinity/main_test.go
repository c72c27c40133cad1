package affinity_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/labels"
)

func TestMain(m *testing.M) {
	testkit.Seed(300)
	m.Run()
}

// parse decodes a fixture, and applies no defaults.
func parse[T any](text string) *T {
	obj := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), obj); err != nil {
		panic(err)
	}
	return obj
}

// podWith makes the pod shop/web, labelled app=web and rev=2, from the fields of its spec.
func podWith(spec string) *v1.Pod {
	return parse[v1.Pod](`{metadata: {namespace: shop, name: web, labels: {app: web, rev: "2"}}, spec: {` + spec + `}}`)
}

func translate(t testing.TB, pod *v1.Pod) *affinity.Constraints {
	t.Helper()
	c, err := affinity.Translate(pod)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func same[T any](t interface {
	Helper()
	Errorf(string, ...any)
}, what string, want, got T,
) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func is(key string, op labels.Operator, values ...string) labels.Requirement {
	return labels.Requirement{Key: key, Operator: op, Values: values}
}

// names joins the one-letter names of the chosen nodes.
func names(nodes []*v1.Node, chosen labels.Bitset) (joined string) {
	for i := range chosen.All() {
		joined += nodes[i].Name
	}
	return joined
}

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

func nodeTerms(terms string) string {
	return `affinity: {nodeAffinity: {` + required + `: {nodeSelectorTerms: [` + terms + `]}}}`
}

func antiTerms(terms string) string {
	return `affinity: {podAntiAffinity: {` + required + `: [` + terms + `]}}`
}

func spreadBy(fields string) string {
	return `topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, ` + fields + `}]`
}
