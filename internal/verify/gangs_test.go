package verify_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/flowsched/flowsched/gang"
)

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

func TestGangParts(t *testing.T) {
	inPart := func(part string, names ...string) []string { return members("labels: {part: "+part+"}", names...) }
	parts := func(fields string) string {
		return group("minimum: 1, subGroups: [{name: w, matchLabelKeys: [part], " + fields + "}]")
	}
	two := slices.Concat(inPart("x", "p", "q"), inPart("z", "s", "u"))
	const slicing = "annotations: {kueue.x-k8s.io/podset-slice-required-topology: zone, kueue.x-k8s.io/podset-slice-size: '2'}"
	var ranked []string
	for i, name := range []string{"p", "q", "s", "u"} {
		ranked = append(ranked, members(fmt.Sprintf("%s, labels: {kueue.x-k8s.io/pod-group-pod-index: '%d'}", slicing, i), name)...)
	}
	inZone := func(role string, names ...string) []string {
		return members("annotations: {kueue.x-k8s.io/podset-required-topology: zone, kueue.x-k8s.io/role-hash: "+role+"}", names...)
	}
	tell(t, violations, []story{
		{name: "a part starts whole", pods: two, more: parts("size: 2"), good: "p@a q@b", bad: "p@a q@b s@c", want: "s c GangMinimum"},
		{name: "enough parts do", pods: two, more: parts("size: 2, minimum: 2"), good: "p@a q@a s@b u@b", bad: "p@a q@a", want: "p a GangMinimum, q a GangMinimum"},
		{name: "each in a domain", pods: two, more: parts("size: 2, required: [zone]"), good: "p@a q@b s@c u@c", bad: "p@a q@c", want: "q c GangTopology"},
		{
			name: "so does a pod set", pods: slices.Concat(inZone("x", "p", "q"), inZone("z", "s")), more: group("minimum: 3"),
			good: "p@a q@b s@c", bad: "p@a q@c s@c", want: "q c GangTopology",
		},
		{name: "slices go by rank", pods: ranked, more: group("minimum: 4"), good: "p@a q@b s@c u@c", bad: "p@a q@c s@c u@a", want: "q c GangTopology, u a GangTopology"},
		{
			name: "or else by count", pods: members(slicing, "p", "q", "s", "u"), more: group("minimum: 4"),
			good: "p@a q@c s@c u@a", bad: "p@a q@a s@b u@c", want: "p a GangTopology, q a GangTopology, s b GangTopology, u c GangTopology",
		},
		{
			name: "and are whole", pods: members(slicing, "p", "q", "s", "u"), more: group("minimum: 2"),
			good: "p@c u@c", bad: "p@a q@c", want: "p a GangTopology, q c GangTopology",
		},
		{
			name: "evictions leave enough parts", pods: slices.Concat(inPart("x", "p@a", "q@a"), inPart("z", "s@b", "u@b")), more: parts("size: 2, minimum: 1"),
			good: "-p -q", bad: "-p -s", want: "p a GangEviction, s b GangEviction",
		},
	})
}

func TestGangEvictions(t *testing.T) {
	running := members("", "r@a", "s@b")
	leaving := members(`deletionTimestamp: "2026-01-01T00:00:00Z"`, "old@c")
	optingOut := func(metadata string) []string { return []string{"r@a metadata: {" + metadata + "}", "s@b"} }
	mode := func(minimum int, mode gang.Disruption) string {
		return group(fmt.Sprintf("minimum: %d, disruption: %d", minimum, mode))
	}
	kai := []string{"r@a metadata: {annotations: {pod-group-name: g}}", "s@b"}
	tell(t, violations, []story{
		{name: "all go together", pods: running, more: mode(1, gang.DisruptAll), good: "-r -s", bad: "-r", want: "r a GangEviction"},
		{
			name: "one goes alone, and then no member starts", pods: append(members("", "p"), running...), more: mode(3, gang.DisruptSingle),
			good: "-r", bad: "-r p@a", want: "p a GangMinimum",
		},
		{name: "a terminating member is none to spare", pods: append(leaving, running...), more: group("minimum: 2"), good: "-old", bad: "-r", want: "r a GangEviction"},
		{name: "nor one to start with", pods: append(members("", "p", "q"), leaving...), more: group("minimum: 2"), good: "p@a q@a", bad: "p@a", want: "p a GangMinimum"},
		{name: "Volcano's opt-out", pods: optingOut("labels: {volcano.sh/preemptable: 'false'}"), good: "-s", bad: "-r", want: "r a GangEviction"},
		{name: "KAI's", pods: optingOut("labels: {kai.scheduler/preemptibility: non-preemptible}"), good: "-s", bad: "-r", want: "r a GangEviction"},
		{name: "YuniKorn's", pods: optingOut("annotations: {yunikorn.apache.org/allow-preemption: 'false'}"), good: "-s", bad: "-r", want: "r a GangEviction"},
		{name: "a group's", pods: append(members("", "r@a"), "s@b"), more: group("minimum: 1, preemptible: false"), good: "-s", bad: "-r", want: "r a GangEviction"},
		{name: "KAI's by priority", pods: kai, more: group(fmt.Sprintf("minimum: 1, priority: 100, source: %d", gang.KAI)), good: "-s", bad: "-r", want: "r a GangEviction"},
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
