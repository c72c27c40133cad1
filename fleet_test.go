package flowsched_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

func replica(name string, cpus int64) podBuilder {
	return pod(name, cpus).edit(func(p *v1.Pod) { p.OwnerReferences = ownedBy("ReplicaSet") })
}

func priced(n nodeBuilder, price string) nodeBuilder {
	n.Annotations = map[string]string{priceKey: price}
	return n
}

func catalogOf(nodes ...fixture) flowsched.FleetOptions {
	return flowsched.FleetOptions{Catalog: must(flowsched.ReadCatalog(fixtures(nodes).objects()...))}
}

func nodesOf(plan *flowsched.FleetPlan) map[string]string {
	nodes := map[string]string{}
	for _, p := range plan.Placements {
		nodes[p.Name] = p.Node
	}
	return nodes
}

func TestEveryFleetAnswerObeysTheFilterHook(t *testing.T) {
	c := fleetCase{
		Snapshot: snapshotOf(
			priced(node("old", 4), "9").label("licence", "yes"), priced(node("plain", 8), "1"), pod("bare", 0).on("plain"),
			replica("db", 2).on("old"), replica("web", 1).on("old"), replica("new", 4),
		),
		options: catalogOf(priced(node("cheap", 8), "1"), priced(node("licensed", 8), "2").label("licence", "yes")),
		drained: []string{"old"},
	}
	c.config.Hooks.Filter = func(pod *v1.Pod, node *v1.Node) error {
		if pod.Labels["app"] != "web" && node.Labels["licence"] == "" {
			return errors.New("node(s) were not licensed")
		}
		return nil
	}
	for question, nodes := range map[string]map[string]string{
		"provision":   {"new": "licensed-1"},
		"drain":       {"web": "plain"},
		"consolidate": {"db": "licensed-1", "web": "plain", "new": "licensed-1"},
		"defragment":  {},
	} {
		want(t, question, nodes, nodesOf(c.answer(t, question)))
	}
}

func TestNothingIsBoughtOrMovedForAPodThatIsNotAdmitted(t *testing.T) {
	c := fleetCase{
		Snapshot: snapshotOf(
			node("a", 4), node("b", 4), node("c", 4), replica("web-0", 1).on("a"), replica("web-1", 1).on("b"), replica("web-2", 1).on("c"),
			pod("job-0", 4), pod("job-1", 4),
		),
		options: catalogOf(priced(node("four", 4), "1")),
	}
	c.config.Hooks.Admit = func() func([]*v1.Pod) error {
		left := 1
		return func(pods []*v1.Pod) error {
			left -= len(pods)
			if left < 0 {
				return errors.New("over quota")
			}
			return nil
		}
	}
	for _, question := range []string{"provision", "defragment"} {
		plan := c.answer(t, question)
		want(t, question+": nodes and moves", 1, len(plan.Nodes)+plan.Moves)
		want(t, question, []flowsched.Pending{{PodRef: flowsched.PodRef{Namespace: "default", Name: "job-1", UID: "job-1"}, Reason: flowsched.NotAdmitted, Message: "over quota"}}, plan.Pending)
	}
}

func TestNewNodesCanBeUpserted(t *testing.T) {
	s := loaded(snapshotOf(times(5, "web", func(name string) podBuilder { return pod(name, 2) })), flowsched.Config{})
	answer := must(s.Provision(t.Context(), catalogOf(priced(node("four", 4), "1"))))
	want(t, "nodes of the scheduler", 0, len(s.Snapshot().Nodes))
	for _, node := range answer.Nodes {
		for _, obj := range node.Objects {
			ok(t, s.Upsert(obj))
		}
	}
	ok(t, s.Assume(&flowsched.Plan{Placements: answer.Placements}))
	want(t, "cost", 3, must(s.Consolidate(t.Context(), flowsched.FleetOptions{})).CostBefore)
}

func TestBadFleetArgumentsAreNamed(t *testing.T) {
	good := node("t", 1).Node
	for message, options := range map[string]flowsched.FleetOptions{
		"template 0: metadata.name is empty":     {Catalog: []flowsched.NodeTemplate{{}}},
		`template "t": the limit -1 is negative`: {Catalog: []flowsched.NodeTemplate{{Node: good, Max: new(-1)}}},
		`template "t": object 0: a *v1.Node`:     {Catalog: []flowsched.NodeTemplate{{Node: good, Objects: []metav1.Object{good}}}},
		`template "t": object 0: <nil> is nil`:   {Catalog: []flowsched.NodeTemplate{{Node: good, Objects: []metav1.Object{nil}}}},
		`template "t": status.allocatable.pods`:  {Catalog: []flowsched.NodeTemplate{{Node: node("t", 1).has(v1.ResourcePods, 0).Node}}},
		"FleetOptions.MaxMoves: -1 is negative":  {MaxMoves: new(-1)},
		`node "a": annotation ` + priceKey:       {},
	} {
		plan, err := flowsched.Consolidate(t.Context(), snapshotOf(priced(node("a", 1), "$3")), flowsched.Config{}, options)
		if plan != nil || err == nil || !strings.HasPrefix(err.Error(), message) {
			t.Errorf("got %v and %v, want the error %q", plan, err, message)
		}
	}
}

func TestVerifyFleetFindsEachFault(t *testing.T) {
	daemons := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}}
	daemons.Spec.Template.Spec = pod("agent", 1).Spec
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	budget.Spec.Selector, budget.Status.DisruptionsAllowed = appSelector("web"), 1
	ready := func(p *v1.Pod) {
		p.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	}
	type answer = flowsched.FleetPlan
	for _, test := range []struct {
		rule  string
		spoil func(*fleetCase, *answer)
	}{
		{"UnknownTemplate", func(c *fleetCase, _ *answer) { c.options.Catalog[0].Price++ }},
		{"TemplateLimit", func(c *fleetCase, _ *answer) { c.options.Catalog[0].Max = new(0) }},
		{"TooManyMoves", func(c *fleetCase, _ *answer) { c.options.MaxMoves = new(1) }},
		{"Resource", func(c *fleetCase, _ *answer) { c.DaemonSets = append(c.DaemonSets, daemons) }},
		{"CannotLeave", func(c *fleetCase, _ *answer) { c.Pods[0].OwnerReferences = nil }},
		{"CannotLeave", func(c *fleetCase, _ *answer) { c.Pods[0].OwnerReferences = ownedBy("DaemonSet") }},
		{"CannotLeave", func(c *fleetCase, _ *answer) { c.Pods[0].Annotations["karpenter.sh/do-not-disrupt"] = "true" }},
		{"CannotLeave", func(c *fleetCase, _ *answer) {
			c.Pods[0].Spec.Volumes = []v1.Volume{{VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}}}
		}},
		{"DisruptionBudget", func(c *fleetCase, _ *answer) { c.PodDisruptionBudgets = append(c.PodDisruptionBudgets, budget) }},
		{"PodLost", func(c *fleetCase, _ *answer) { c.Pods = append(c.Pods, replica("other", 0).on("a").Pod) }},
		{"PodLost", func(_ *fleetCase, a *answer) { a.Steps[0].Placements = a.Steps[0].Placements[:1] }},
		{"NodeUnschedulable", func(_ *fleetCase, a *answer) { a.Steps[0].Cordoned = []string{"small-1"} }},
		{"ListedTwice", func(c *fleetCase, _ *answer) { c.Nodes = append(c.Nodes, node("small-1", 4).Node) }},
		{"EmptyNode", func(_ *fleetCase, a *answer) {
			a.Steps[0].Added = append(a.Steps[0].Added, flowsched.NewNode{Name: "idle", Template: "small", Price: 4})
		}},
		{"WrongSummary", func(_ *fleetCase, a *answer) { a.Nodes = nil }},
		{"WrongSummary", func(_ *fleetCase, a *answer) { a.Removed = nil }},
		{"WrongSummary", func(_ *fleetCase, a *answer) { a.Placements[0].Node = "a" }},
		{"WrongSummary", func(_ *fleetCase, a *answer) { a.Moves-- }},
		{"WrongSummary", func(_ *fleetCase, a *answer) { a.CostAfter-- }},
	} {
		c := fleetCase{
			Snapshot: snapshotOf(priced(node("a", 16), "16"), replica("web-0", 2).on("a").edit(ready), replica("web-1", 2).on("a").edit(ready)),
			options:  catalogOf(priced(node("small", 4), "4")),
		}
		plan := c.answer(t, "consolidate")
		test.spoil(&c, plan)
		found, isFault := errors.AsType[*flowsched.VerifyError](flowsched.VerifyFleet(c.Snapshot, c.config, c.options, plan))
		if !isFault || !slices.ContainsFunc(found.Violations, func(v flowsched.Violation) bool { return v.Rule == test.rule }) {
			t.Errorf("got %v, want a violation of %s", found, test.rule)
		}
	}
}
