package verify_test

import "testing"

// members makes the pods members of the native group g, with the same metadata.
func members(metadata string, names ...string) (pods []string) {
	for _, name := range names {
		pods = append(pods, name+" metadata: {"+metadata+"}, "+spec("schedulingGroup: {podGroupName: g}", cpu("2")))
	}
	return pods
}

func group(fields string) string { return "groups: [{name: g, " + fields + "}]" }

func TestGangs(t *testing.T) {
	tasks := append(members("labels: {volcano.sh/task-spec: worker}", "p", "q"), members("labels: {volcano.sh/task-spec: leader}", "l")...)
	inZone := group("minimum: 2, required: [zone]")
	tell(t, violations, []story{
		{name: "minimum", pods: members("", "p", "q", "s"), more: group("minimum: 2"), good: "p@a q@c", bad: "p@a", want: "p a GangMinimum"},
		{name: "running members count", pods: members("", "r@a", "p", "q"), more: group("minimum: 2"), good: "p@a", bad: "-r p@a", want: "p a GangMinimum"},
		{name: "missing group", pods: members("", "p"), good: "?p", bad: "p@a", want: "p a GangMinimum"},
		{name: "task minimum", pods: tasks, more: group("minimum: 2, taskMinimums: {leader: 1}"), good: "p@a l@a", bad: "p@a q@a", want: "p a GangMinimum, q a GangMinimum"},
		{
			name: "minResources", pods: append(members("", "p"), "r@b "+spec(cpu("1"))), more: group("minimum: 1, minResources: {cpu: 12}"),
			good: "-r p@a", bad: "p@a", want: "p a GangMinimum",
		},
		{
			name: "running members' share of minResources", pods: members("", "r@gone", "p", "q"), more: group("minimum: 2, minResources: {cpu: 14}"),
			good: "p@a", bad: "-r p@a q@a", want: "p a GangMinimum",
		},
		{name: "one domain", pods: members("", "p", "q"), more: inZone, good: "p@a q@b", bad: "p@a q@c", want: "q c GangTopology"},
		{name: "the running members' domain", pods: members("", "r@a", "p"), more: inZone, good: "p@b", bad: "p@c", want: "p c GangTopology"},
		{name: "one of the running members' domains", pods: members("", "r@a", "s@c", "p", "q"), more: inZone, good: "p@a q@b", bad: "p@c q@b", want: "q b GangTopology"},
		{
			name: "a node outside every domain", a: "metadata: {labels: {rack: r}}", more: group("minimum: 1"),
			pods: members("annotations: {kueue.x-k8s.io/podset-required-topology: rack}", "p"), good: "p@a", bad: "p@b", want: "p b GangTopology",
		},
		{name: "a gang is evicted whole", pods: members("", "r@a", "s@b"), more: group("minimum: 2"), good: "-r -s", bad: "-r", want: "r a GangEviction"},
		{name: "or loses only spare members", pods: members("", "r@a", "s@b", "t@c"), more: group("minimum: 2"), good: "-r", bad: "-r -s", want: "r a GangEviction, s b GangEviction"},
	})
}

func TestDisruptionBudgets(t *testing.T) {
	budget := func(selector, status string) string {
		return "podDisruptionBudgets: [{spec: {selector: {" + selector + "}}, status: {" + status + "}}]"
	}
	const now = `"2026-01-01T00:00:00Z"`
	pods := []string{"r@a " + web, "s@b " + web, "other@a", "leaving@a metadata: {labels: {app: web}, deletionTimestamp: " + now + "}"}
	tell(t, violations, []story{
		{name: "budget", pods: pods, more: budget("matchLabels: {app: web}", "disruptionsAllowed: 1"), good: "-r -other -leaving", bad: "-r -s", want: "s b DisruptionBudget"},
		{name: "empty selector", pods: pods, more: budget("", "disruptedPods: {r: "+now+"}"), good: "-leaving", bad: "-other", want: "other a DisruptionBudget"},
		{name: "listed as disrupted, but running", pods: pods, more: budget("", "disruptedPods: {r: "+now+"}"), good: "-leaving", bad: "-r", want: "r a DisruptionBudget"},
		{name: "two budgets", pods: pods, more: "podDisruptionBudgets: [{metadata: {name: a}, spec: {selector: {}}, status: {disruptionsAllowed: 9}}, " +
			"{metadata: {name: b}, spec: {selector: {matchLabels: {app: web}}}, status: {disruptionsAllowed: 9}}]", good: "-other", bad: "-r", want: "r a DisruptionBudget"},
		{name: "mirror", pods: []string{"r@a", "m@a metadata: {annotations: {kubernetes.io/config.mirror: x}}"}, good: "-r", bad: "-m", want: "m a MirrorPod"},
	})
}
