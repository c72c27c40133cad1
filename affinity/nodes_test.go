package affinity_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels"
)

func TestFeasible(t *testing.T) {
	nodes := *parse[[]*v1.Node](`
- {metadata: {name: a, labels: {zone: east, cores: "8", networkRequirement: "5"}}}
- {metadata: {name: b, labels: {zone: west, cores: "16"}}, status: {declaredFeatures: [UserNamespacesHostNetworkSupport]}}
- {metadata: {name: c}, spec: {taints: [{key: slow, effect: PreferNoSchedule}]}}
- {metadata: {name: d}, spec: {taints: [{key: gpu, value: "1", effect: NoSchedule, timeAdded: "2026-01-01T00:00:00Z"}]}}
- {metadata: {name: e}, spec: {taints: [{key: gpu, value: "1", effect: NoSchedule}, {key: down, effect: NoExecute}]}}
- {metadata: {name: f}, spec: {unschedulable: true}}`)
	index := affinity.NewNodes(nodes)
	for spec, want := range map[string]string{
		``:                                       "abc",
		`nodeSelector: {zone: east, cores: "8"}`: "a",
		`nodeSelector: {networkRequirement: "5"}`: "a",
		nodeTerms(``):   "",
		nodeTerms(`{}`): "",
		nodeTerms(`{matchExpressions: [{key: zone, operator: NotIn, values: [east]}]}`):                      "bc",
		nodeTerms(`{matchExpressions: [{key: cores, operator: Gt, values: ["9"]}]}`):                         "b",
		nodeTerms(`{matchFields: [{key: metadata.name, operator: In, values: [c]}]}`):                        "c",
		`nodeSelector: {zone: west}, ` + nodeTerms(`{matchExpressions: [{key: cores, operator: Exists}]}`):   "b",
		`tolerations: [{operator: Exists}]`:                                                                  "abcdef",
		`tolerations: [{operator: Exists, effect: NoSchedule}]`:                                              "abcdf",
		`tolerations: [{key: gpu, value: "1"}]`:                                                              "abcd",
		`tolerations: [{key: gpu, value: "2"}, {key: gpu, operator: Lt, value: "2"}]`:                        "abc",
		`tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}]`:       "abcf",
		`tolerations: [{key: gpu, operator: Exists}, {key: down, effect: NoExecute, tolerationSeconds: 30}]`: "abcde",
		`hostNetwork: true, hostUsers: false`:                                                                "b",
		`containers: [{restartPolicyRules: [{action: RestartAllContainers}]}]`:                               "",
		`resourceClaims: [{name: gpu}]`:                                                                      "",
	} {
		same(t, spec, want, names(nodes, index.Feasible(translate(t, podWith(spec)))))
	}

	var taints []string
	for _, tainted := range index.Untolerated(nil) {
		taints = append(taints, tainted.Taint.ToString()+" "+names(nodes, tainted.Nodes))
	}
	same(t, "taints", []string{"down:NoExecute e", "gpu=1:NoSchedule de", "slow:PreferNoSchedule c"}, taints)

	byHand := affinity.NodeSelector{{}, {Fields: labels.Selector{is("metadata.name", labels.Exists), is("metadata.name", labels.NotIn, "a", "f")}}}
	same(t, "hand-built selector", "bcde", names(nodes, index.Select(byHand)))
}

// Malformed terms are drawn too.
func TestNodeSelectorsEqualKubernetes(t *testing.T) {
	key, value := rapid.SampledFrom([]string{"j", "k"}), rapid.SampledFrom([]string{"1", "2", "a", "", "-1"})
	requirements := func(key *rapid.Generator[string], most int) *rapid.Generator[[]v1.NodeSelectorRequirement] {
		return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) v1.NodeSelectorRequirement {
			op := rapid.SampledFrom([]v1.NodeSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Is"}).Draw(t, "operator")
			return v1.NodeSelectorRequirement{Key: key.Draw(t, "key"), Operator: op, Values: rapid.SliceOfN(value, 0, 2).Draw(t, "values")}
		}), 0, most)
	}
	term := rapid.Custom(func(t *rapid.T) v1.NodeSelectorTerm {
		return v1.NodeSelectorTerm{MatchExpressions: requirements(key, 2).Draw(t, "labels"), MatchFields: requirements(rapid.Just("metadata.name"), 1).Draw(t, "fields")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var nodes []*v1.Node
		for _, name := range []string{"1", "2", "a", "b"} {
			node := &v1.Node{}
			node.Name, node.Labels = name, rapid.MapOf(key, value).Draw(t, "node labels")
			nodes = append(nodes, node)
		}
		in := &v1.NodeSelector{NodeSelectorTerms: rapid.SliceOfN(term, 0, 4).Draw(t, "terms")}
		s := affinity.NodeSelectorOf(in)
		selected := affinity.NewNodes(nodes).Select(s)
		for i, node := range nodes {
			want, _ := nodeaffinity.NewLazyErrorNodeSelector(in).Match(node)
			same(t, "Matches and Select on "+node.Name, [2]bool{want, want}, [2]bool{s.Matches(node), selected.Has(i)})
		}
		slices.Reverse(in.NodeSelectorTerms)
		same(t, "text after reordering", s.String(), affinity.NodeSelectorOf(in).String())
	})
}
