package profile_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/labels/profile"
)

func wantInvalid(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !errors.Is(err, profile.ErrInvalid) || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want ErrInvalid with %q", err, part)
		}
	}
}

func nest(depth int) profile.Match {
	if depth == 1 {
		return hasNode("a")
	}
	return hasNode("a", nest(depth-1))
}

func TestCompileRefuses(t *testing.T) {
	cycle := make([]profile.Match, 2)
	cycle[0].Match, cycle[1].Match = cycle, cycle
	for _, c := range []struct {
		rule profile.Rule
		want string
	}{
		{rule("", 1), "spec.recommend[1].profile"},
		{rule("p", 1, profile.Match{}, hasNode("a", profile.Match{Type: "Pod"})), "spec.recommend[1].match[1].match[0].type"},
		{rule("p", 1, nest(profile.MaxDepth+1)), "deeper than 32"},
		{rule("p", 1, cycle...), "deeper than 32"},
	} {
		_, err := profile.Compile([]profile.Tuned{tuned("mine", rule("fine", 0), c.rule)}, nil)
		wantInvalid(t, err, `Tuned "mine"`, c.want)
	}
	_, err := profile.Compile([]profile.Tuned{tuned("a"), tuned("b"), tuned("a")}, nil)
	wantInvalid(t, err, `Tuned "a"`)
	_, err = profile.Compile(nil, []profile.Pool{rolePool("a"), rolePool("b"), rolePool("a")})
	wantInvalid(t, err, `MachineConfigPool "a"`)

	if _, err := compile(t, nil, tuned("deep", rule("p", 1, nest(profile.MaxDepth)))).Choose(set{"a": ""}); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
}

func TestUses(t *testing.T) {
	for name, c := range map[string]struct {
		rule      profile.Rule
		node, pod bool
	}{
		"catch-all":     {rule("p", 1), false, false},
		"default type":  {rule("p", 1, hasNode("a")), true, false},
		"pod":           {rule("p", 1, hasPod("a")), false, true},
		"nested pod":    {rule("p", 1, hasNode("a", hasNode("b", hasPod("c")))), true, true},
		"nested node":   {rule("p", 1, hasPod("a", hasNode("b"))), true, true},
		"only by pools": {poolRule("p", 1, "worker"), true, false},
	} {
		rules := compile(t, nil, tuned("default", c.rule))
		if rules.UsesNodeLabels() != c.node || rules.UsesPodLabels() != c.pod {
			t.Errorf("%s: uses node labels %v, pod labels %v", name, rules.UsesNodeLabels(), rules.UsesPodLabels())
		}
	}
}

func TestRulesShareNoMemory(t *testing.T) {
	input := func() []profile.Tuned {
		r := poolRule("p", 1, "worker")
		r.Operand = json.RawMessage("{}")
		return []profile.Tuned{tuned("z", rule("late", 9), r), tuned("a", rule("x", 5, onNode("k", "v")))}
	}
	tuneds, pools := input(), []profile.Pool{rolePool("worker"), rolePool("master")}
	rules := compile(t, pools, tuneds...)
	if diff := cmp.Diff(input(), tuneds); diff != "" || pools[0].Name != "worker" {
		t.Fatalf("Compile changed its arguments (-want +got):\n%s", diff)
	}
	worker := set{workerRole: ""}
	want, _ := compile(t, pools, input()...).Choose(worker)

	first, _ := rules.Choose(worker)
	*first.Rule.Priority, first.Operand[0], first.MachineConfigLabels["x"] = 7, 'x', "y"
	source := tuneds[0].Recommend[1]
	*source.Priority, source.Operand[0], source.MachineConfigLabels["x"] = 8, 'x', "y"

	got, _ := rules.Choose(worker)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMerge(t *testing.T) {
	body := func(name, data string) profile.Profile { return profile.Profile{Name: name, Data: &data} }
	tuneds := []profile.Tuned{
		{Name: "two", Profiles: []profile.Profile{body("z", "1"), {Name: "no-data"}, body("", "no name")}},
		{Name: "one", Profiles: []profile.Profile{body("z", "1"), body("empty", "")}},
	}
	got, err := profile.Merge(tuneds)
	if diff := cmp.Diff([]profile.Profile{body("empty", ""), body("z", "1")}, got); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
	_, err = profile.Merge(append(tuneds, profile.Tuned{Name: "zed", Profiles: []profile.Profile{body("z", "2")}}))
	wantInvalid(t, err, `profile "z"`, `"two"`, `"zed"`)
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte(text), u); err != nil {
		t.Fatal(err)
	}
	return u
}

func TestRead(t *testing.T) {
	tuneds, pools, err := profile.Read(new(v1.Node), nil, (*unstructured.Unstructured)(nil),
		parse(t, `{apiVersion: example.com/v1, kind: Tuned, spec: 1}`),
		parse(t, `
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata: {name: rt, namespace: tuning, labels: {a: b}}
spec:
  managementState: Managed
  profile: [{name: p, data: body}]
  recommend:
  - profile: p
    priority: 20
    operand: {debug: true}
    machineConfigLabels: {machineconfiguration.openshift.io/role: rt}
    match: [{label: app, value: "", type: pod, match: [{label: ssd}]}]`),
		parse(t, `
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: rt}
spec:
  nodeSelector: {matchLabels: {node-role.kubernetes.io/rt: ""}}
  machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: rt}}`))
	if err != nil {
		t.Fatal(err)
	}
	r := poolRule("p", 20, "rt", onPod("app", "", hasNode("ssd")))
	r.Operand = json.RawMessage(`{"debug":true}`)
	want := []profile.Tuned{{
		Namespace: "tuning", Name: "rt", Labels: set{"a": "b"},
		Profiles: []profile.Profile{{Name: "p", Data: new("body")}}, Recommend: []profile.Rule{r},
	}}
	if diff := cmp.Diff(want, tuneds) + cmp.Diff([]profile.Pool{rolePool("rt")}, pools); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestReadNamesTheBadField(t *testing.T) {
	for rule, field := range map[string]string{
		`{priority: -1}`:                  "spec.recommend.priority",
		`{match: [{value: true}]}`:        "spec.recommend.match.value",
		`{matches: [{label: a}]}`:         "spec.recommend[0].matches",
		`{match: [{key: a, value: "b"}]}`: "spec.recommend[0].match[0].key",
	} {
		_, _, err := profile.Read(parse(t, `{apiVersion: tuned.openshift.io/v1, kind: Tuned, metadata: {name: bad}, spec: {recommend: [`+rule+`]}}`))
		wantInvalid(t, err, `Tuned "bad"`, field)
	}
}
