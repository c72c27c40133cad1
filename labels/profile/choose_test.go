package profile_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels/profile"
)

func TestMatch(t *testing.T) {
	type items = []profile.Match
	es := items{onPod("app", "es", hasNode(masterRole), hasNode(infraRole))}
	for name, c := range map[string]struct {
		match items
		node  set
		pods  []set
		want  bool
	}{
		"an empty list is true":           {items{}, nil, nil, true},
		"an item without a label is true": {items{{Value: new("x")}}, nil, nil, true},
		"also a pod item, with no pods":   {items{{Type: profile.MatchPod}}, nil, nil, true},
		"an empty label is a label":       {items{hasNode("")}, set{"a": ""}, nil, false},
		"presence is enough":              {items{hasNode("a")}, set{"a": "x"}, nil, true},
		"the empty value is a value":      {items{onNode("a", "")}, set{"a": "x"}, nil, false},
		"the empty value matches itself":  {items{onNode("a", "")}, set{"a": ""}, nil, true},
		"a missing key is not empty":      {items{onNode("a", "")}, nil, nil, false},
		"a list is an or":                 {items{hasNode("a"), hasNode("b")}, set{"b": ""}, nil, true},
		"nesting is an and":               {items{hasNode("a", hasNode("b"))}, set{"a": ""}, nil, false},
		"a node test ignores pods":        {items{hasNode("a")}, nil, []set{{"a": ""}}, false},
		"a pod test ignores the node":     {items{hasPod("a")}, set{"a": ""}, nil, false},
		"different pods may meet tests":   {items{hasPod("a", hasPod("b"))}, nil, []set{{"a": ""}, {"b": ""}}, true},
		"es on an infra node":             {es, set{infraRole: ""}, []set{{"app": "es"}}, true},
		"a master without es":             {es, set{masterRole: ""}, []set{{"app": "db"}}, false},
		"es on a worker":                  {es, set{workerRole: ""}, []set{{"app": "es"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			rules := compile(t, nil, tuned("default", rule("yes", 1, c.match...), rule("no", 2)))
			got, err := rules.Choose(c.node, c.pods...)
			if err != nil || (got.Profile == "yes") != c.want {
				t.Errorf("got profile %q and error %v, want a match: %v", got.Profile, err, c.want)
			}
		})
	}
}

func TestOrderAndTies(t *testing.T) {
	winner := rule("first", 0)
	winner.Operand = json.RawMessage(`{"debug":true}`)
	got, err := compile(t, nil,
		tuned("c", rule("by-name", 0), rule("first", 0), rule("does-not-apply", 0, hasNode("x"))),
		tuned("b", rule("later", 1), winner, rule("by-position", 0)),
		tuned("a", profile.Rule{Profile: "no-priority"}),
	).Choose(nil)
	zero := new(uint64)
	want := profile.Choice{
		Profile: "first", Operand: winner.Operand,
		Rule: &profile.RuleRef{Tuned: "b", Position: 1, Priority: zero, Profile: "first"},
		Ties: []profile.RuleRef{
			{Tuned: "b", Position: 2, Priority: zero, Profile: "by-position"},
			{Tuned: "c", Position: 0, Priority: zero, Profile: "by-name"},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
}

func TestNoRuleGivesTheFallbackAndAnError(t *testing.T) {
	for object, message := range map[string]string{"default": "no catch-all", "other": "is missing"} {
		got, err := compile(t, nil, tuned(object, rule("p", 1, hasNode("x")))).Choose(nil)
		if !errors.Is(err, profile.ErrNoRule) || !strings.Contains(err.Error(), message) {
			t.Errorf("with only %q: got error %v, want one with %q", object, err, message)
		}
		if diff := cmp.Diff(profile.Choice{Profile: "openshift-node"}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestPoolsOfANode(t *testing.T) {
	names := []string{"master", "worker", "rt", "gpu"}
	var pools []profile.Pool
	for _, name := range names {
		pools = append(pools, rolePool(name))
	}
	for roles, want := range map[string]string{
		"":                 "",
		"worker":           "worker",
		"master worker":    "master",
		"rt":               "rt",
		"rt worker":        "worker rt",
		"rt master":        "master",
		"rt master worker": "master worker",
		"rt gpu worker":    "",
	} {
		labels := set{}
		for r := range strings.FieldsSeq(roles) {
			labels["node-role.kubernetes.io/"+r] = ""
		}
		var got []string
		for _, name := range names {
			if c, err := compile(t, pools, tuned("default", poolRule("p", 1, name))).Choose(labels); err == nil {
				got = append(got, c.Pool)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("roles %q: got pools %q, want %q", roles, got, want)
		}
	}
}

func TestPoolRules(t *testing.T) {
	pools, rt := []profile.Pool{rolePool("rt")}, set{"node-role.kubernetes.io/rt": "", "fast": ""}
	emptyMatch := poolRule("p", 1, "rt")
	emptyMatch.Match = []profile.Match{}
	type outcome struct {
		Profile string
		Labels  set
	}
	for name, c := range map[string]struct {
		rule profile.Rule
		node set
		want outcome
	}{
		"by pool":                       {poolRule("p", 1, "rt"), rt, outcome{"p", role("rt")}},
		"outside the pool":              {poolRule("p", 1, "rt"), nil, outcome{"rest", nil}},
		"an empty match is no match":    {emptyMatch, nil, outcome{"rest", nil}},
		"match goes before pools":       {poolRule("p", 1, "rt", hasNode("fast")), rt, outcome{"p", nil}},
		"pools follow a failed match":   {poolRule("p", 1, "rt", hasNode("slow")), rt, outcome{"p", role("rt")}},
		"empty labels are no catch-all": {profile.Rule{Profile: "p", Priority: new(uint64), MachineConfigLabels: set{}}, rt, outcome{"rest", nil}},
	} {
		got, err := compile(t, pools, tuned("default", c.rule, rule("rest", 2))).Choose(c.node)
		if diff := cmp.Diff(c.want, outcome{got.Profile, got.MachineConfigLabels}); err != nil || diff != "" {
			t.Errorf("%s: error %v; (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestUselessSelectorsSelectNothing(t *testing.T) {
	invalid := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}
	for _, s := range []*metav1.LabelSelector{nil, {}, invalid} {
		nodes, configs := rolePool("worker"), rolePool("worker")
		nodes.NodeSelector, configs.MachineConfigSelector = s, s
		for _, p := range []profile.Pool{nodes, configs} {
			rules := compile(t, []profile.Pool{p}, tuned("default", poolRule("p", 1, "worker")))
			if got, err := rules.Choose(set{workerRole: ""}); err == nil {
				t.Errorf("pool %+v gave profile %q", p, got.Profile)
			}
		}
	}
}

func TestHosted(t *testing.T) {
	inPool := func(pool string, t profile.Tuned) profile.Tuned {
		t.Labels = set{profile.NodePoolNameLabel: pool}
		return t
	}
	tuneds := []profile.Tuned{
		tuned("default", rule(profile.Fallback, 40)),
		tuned("in-no-pool", rule("never", 0)),
		inPool("a", tuned("a", rule("fast", 10, hasNode("fast")), poolRule("all-of-a", 20, "ignored"))),
	}
	rules, err := profile.CompileHosted(tuneds)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		node              set
		profile, nodePool string
	}{
		{set{profile.NodePoolLabel: "a"}, "all-of-a", "a"},
		{set{profile.NodePoolLabel: "a", "fast": ""}, "fast", ""},
		{set{profile.NodePoolLabel: "b", "fast": ""}, profile.Fallback, ""},
		{nil, profile.Fallback, ""},
	} {
		got, err := rules.Choose(c.node)
		if err != nil || got.Profile != c.profile || got.NodePool != c.nodePool || got.MachineConfigLabels != nil {
			t.Errorf("node %v: got %+v and error %v, want profile %q in pool %q", c.node, got, err, c.profile, c.nodePool)
		}
	}

	rules, err = profile.CompileHosted(tuneds[1:])
	if err != nil {
		t.Fatal(err)
	}
	if got, err := rules.Choose(set{profile.NodePoolLabel: "a"}); got.Profile != profile.Fallback || !errors.Is(err, profile.ErrNoRule) {
		t.Errorf("without the default object: got %q and error %v", got.Profile, err)
	}
}
