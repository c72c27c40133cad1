package affinity_test

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels"
)

func TestInvalidFieldIsNamed(t *testing.T) {
	expression := func(e string) string { return nodeTerms(`{}, {matchExpressions: [` + e + `]}`) }
	for _, tc := range []struct{ spec, field string }{
		{`containers: [` + asks("cpu: 2") + `,` + asks("cpu: -1") + `]`, `spec.containers[1].resources.requests["cpu"]: the quantity is negative`},
		{`initContainers: [{resources: {limits: {memory: 5Ei}}}]`, `spec.initContainers[0].resources.limits["memory"]: the quantity is above`},
		{`containers: [` + asks(`cpu: 5P`) + `]`, `requests["cpu"]: the quantity is above`},
		{`overhead: {memory: "1e2000000000"}`, `spec.overhead["memory"]`},
		{`resources: {requests: {memory: -1}}`, `spec.resources.requests["memory"]`},
		{`containers: [` + asks("memory: 4Ei") + `,` + asks("memory: 1m") + `]`, `"memory" add up to more`},
		{`containers: [` + asks("gpu: 1") + `]`, `requests["gpu"]: not a resource`},
		{`containers: [{ports: [{hostPort: 70000}]}]`, "hostPort"},
		{`containers: [{ports: [{hostPort: 80, protocol: tcp}]}]`, "protocol"},
		{expression(`{key: a, operator: Is}`), "nodeSelectorTerms[1].matchExpressions[0].operator"},
		{expression(`{key: a, operator: NotIn}`), "matchExpressions[0].values"},
		{expression(`{key: a, operator: Exists, values: [b]}`), "matchExpressions[0].values"},
		{expression(`{key: a, operator: Gt, values: ["1", "1"]}`), "matchExpressions[0].values"},
		{expression(`{key: "a b", operator: DoesNotExist}`), "matchExpressions[0].key"},
		{nodeTerms(`{matchFields: [{key: spec.podCIDR, operator: In, values: [a]}]}`), "matchFields[0]"},
		{`affinity: {nodeAffinity: {` + preferred + `: [{weight: 0}]}}`, "nodeAffinity." + preferred + "[0].weight"},
		{`affinity: {podAffinity: {` + preferred + `: [{weight: 101, podAffinityTerm: {topologyKey: a}}]}}`, "podAffinity." + preferred + "[0].weight"},
		{antiTerms(`{labelSelector: {}}`), "podAntiAffinity." + required + "[0].topologyKey"},
		{antiTerms(`{topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}}`), "labelSelector.matchExpressions[0].operator"},
		{antiTerms(`{topologyKey: a, namespaceSelector: {matchLabels: {a: "b c"}}}`), "namespaceSelector.matchLabels"},
		{`tolerations: [{operator: exists}]`, "spec.tolerations[0].operator"},
		{`tolerations: [{operator: Exists, effect: Never}]`, "spec.tolerations[0].effect"},
		{`topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}]`, "[0].maxSkew"},
		{`topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]`, "[0].topologyKey"},
		{`topologySpreadConstraints: [{maxSkew: 1, topologyKey: a}]`, "[0].whenUnsatisfiable"},
		{spreadBy(`minDomains: 0`), "[0].minDomains"},
		{spreadBy(`nodeAffinityPolicy: honor`), "[0].nodeAffinityPolicy"},
		{spreadBy(`nodeTaintsPolicy: honor`), "[0].nodeTaintsPolicy"},
		{spreadBy(`labelSelector: {matchExpressions: [{key: a, operator: In}]}`), "[0].labelSelector.matchExpressions[0].values"},
		{`priorityClassName: high`, "spec.priority"},
	} {
		c, err := affinity.Translate(podWith(tc.spec))
		if c != nil || !errors.Is(err, affinity.ErrInvalid) || !strings.Contains(err.Error(), `"shop/web"`) || !strings.Contains(err.Error(), tc.field) {
			t.Errorf("%s: got error %v, want one that names the pod and %s", tc.spec, err, tc.field)
		}
	}
	if _, err := affinity.Translate(nil); !errors.Is(err, affinity.ErrInvalid) {
		t.Errorf("nil pod: got error %v", err)
	}
}

func TestBandwidth(t *testing.T) {
	for text, want := range map[string]int64{"400": 400, "007": 7, "0": 0, "10M": -1, "": -1, "-1": -1, "+1": -1, "1.5": -1} {
		pod, node := podWith(""), &v1.Node{}
		pod.Labels[affinity.BandwidthLabel], node.Labels = text, map[string]string{affinity.CapacityLabel: text}
		c, err := affinity.Translate(pod)
		if want < 0 && (err == nil || !strings.Contains(err.Error(), "networkRequirement")) || want >= 0 && (err != nil || c.Bandwidth != want) {
			t.Errorf("%q: got %+v, %v; want %d", text, c, err, want)
		}
		capacity, limited := affinity.BandwidthOf(node)
		same(t, text+" on a bound pod and a node", []int64{max(want, 0), max(want, 0)}, []int64{affinity.FootprintOf(pod).Bandwidth, capacity})
		same(t, text+" limits the node", true, limited)
	}
	_, limited := affinity.BandwidthOf(&v1.Node{})
	same(t, "a node without the label is limited", false, limited)

	pod := podWith("")
	pod.Labels[affinity.BandwidthLabel] = "99999999999999999999"
	_, err := affinity.Translate(pod)
	same(t, "overflow is refused", true, errors.Is(err, affinity.ErrInvalid))
	same(t, "overflow on a bound pod", affinity.MaxAmount, affinity.FootprintOf(pod).Bandwidth)
}

func TestTaskClass(t *testing.T) {
	order := []affinity.TaskClass{affinity.Turtle, affinity.Sheep, affinity.Rabbit, affinity.Devil}
	var costs [4][4]int64
	for i, name := range []string{"Turtle", "Sheep", "Rabbit", "Devil"} {
		pod := podWith("")
		pod.Labels[affinity.ClassLabel] = name
		same(t, name, &affinity.Constraints{Footprint: affinity.Footprint{Class: order[i]}}, translate(t, pod))
		for j, newcomer := range order {
			costs[i][j] = affinity.Interference(order[i], newcomer)
		}
	}
	same(t, "costs", [4][4]int64{{50, 50, 50, 50}, {10, 50, 100, 200}, {10, 50, 200, 1000}, {10, 200, 1000, 200}}, costs)

	pod := podWith("")
	pod.Labels[affinity.ClassLabel] = "devil"
	if c := translate(t, pod); c.Class != affinity.Sheep || len(c.Warnings) != 1 {
		t.Errorf("unknown class: got %v with warnings %q, want Sheep and a warning", c.Class, c.Warnings)
	}
}

func TestPorts(t *testing.T) {
	const containers = `containers: [{ports: [{containerPort: 1}, {hostPort: 2, hostIP: 0.0.0.0}, {hostPort: 2}]}],
 initContainers: [{ports: [{hostPort: 3}]}, {restartPolicy: Always, ports: [{hostPort: 4, hostIP: 10.0.0.1, protocol: UDP}]}]`
	want := []affinity.Port{{"", "TCP", 1}, {"", "TCP", 2}, {"10.0.0.1", "UDP", 4}}
	same(t, "own network", want[1:], translate(t, podWith(containers)).Ports)
	same(t, "host network", want, translate(t, podWith(containers+", hostNetwork: true")).Ports)

	p := affinity.Port{IP: "10.0.0.1", Protocol: "TCP", Number: 80}
	for q, want := range map[affinity.Port]bool{
		p: true, {"", "TCP", 80}: true, {"10.0.0.2", "TCP", 80}: false, {"", "UDP", 80}: false, {"", "TCP", 81}: false,
	} {
		if p.Conflicts(q) != want || q.Conflicts(p) != want {
			t.Errorf("%v and %v: want conflict = %t both ways", p, q, want)
		}
	}
}

func TestFeaturesEqualKubernetes(t *testing.T) {
	const restart, mount = `{restartPolicyRules: [{action: RestartAllContainers}]}`, `{volumeMounts: [{bindMountOptions: [noexec]}]}`
	for _, spec := range []string{
		``, `hostNetwork: true`, `hostUsers: false`, `hostNetwork: true, hostUsers: true`,
		`containers: [{restartPolicyRules: [{action: Restart}]}]`, `containers: [` + restart + `]`,
		`hostNetwork: true, hostUsers: false, initContainers: [` + restart + `,` + mount + `]`,
	} {
		pod := podWith(spec)
		pod.Generation = 1
		set, err := nodedeclaredfeatures.DefaultFramework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: &pod.Spec}, version.MajorMinor(1, 37))
		if err != nil {
			t.Fatal(err)
		}
		want, err := nodedeclaredfeatures.DefaultFramework.Unmap(set)
		if err != nil {
			t.Fatal(err)
		}
		same(t, spec, want, translate(t, pod).Features)
	}
	same(t, "options that creation drops", nil, translate(t, podWith(`containers: [`+mount+`]`)).Features)
}

func TestPodTerms(t *testing.T) {
	const keys = `matchLabelKeys: [rev, absent], mismatchLabelKeys: [app], labelSelector: `
	shop, merged := []string{"shop"}, labels.Selector{is("app", labels.NotIn, "web"), is("rev", labels.In, "2")}
	for term, want := range map[string]affinity.PodSelector{
		`namespaces: [a]`:                          {None: true},
		`matchLabelKeys: [rev]`:                    {None: true},
		`labelSelector: {}`:                        {Namespaces: shop},
		`labelSelector: {}, namespaces: [b, a, b]`: {Namespaces: []string{"a", "b"}},
		`labelSelector: {}, namespaceSelector: {}`: {NamespaceLabels: &labels.Selector{}},
		`labelSelector: {}, namespaces: [a], namespaceSelector: {matchLabels: {team: x}}`: {
			Namespaces: []string{"a"}, NamespaceLabels: &labels.Selector{is("team", labels.In, "x")},
		},
		keys + `{}`: {Namespaces: shop, Labels: merged},
		keys + `{matchExpressions: [{key: rev, operator: In, values: ["2"]}]}`: {Namespaces: shop, Labels: merged},
	} {
		got := translate(t, podWith(antiTerms(`{topologyKey: zone, `+term+`}`))).AntiAffinity
		same(t, term, []affinity.Term{{Pods: want, TopologyKey: "zone"}}, got)
	}
}

func TestRelabelledPodKeepsItsMergedTerm(t *testing.T) {
	pod := podWith(antiTerms(`{topologyKey: zone, matchLabelKeys: [rev], labelSelector: {matchExpressions: [{key: rev, operator: In, values: ["1"]}]}}`))
	pod.Generation = 1
	same(t, "selector", labels.Selector{is("rev", labels.In, "1")}, affinity.FootprintOf(pod).AntiAffinity[0].Pods.Labels)
}

func TestMalformedTermVoidsOnlyItsList(t *testing.T) {
	const good, bad = `{topologyKey: zone, labelSelector: {}}`, `{topologyKey: zone, labelSelector: {matchLabels: {"": a}}}`
	pod := podWith(`affinity: {podAffinity: {` + required + `: [` + good + `], ` + preferred + `: [{weight: 500, podAffinityTerm: ` + good + `}]},
 podAntiAffinity: {` + required + `: [` + good + `,` + bad + `], ` + preferred + `: [{weight: 7, podAffinityTerm: ` + good + `}]}}`)
	term := affinity.Term{Pods: affinity.PodSelector{Namespaces: []string{"shop"}}, TopologyKey: "zone"}
	want := &affinity.Footprint{Affinity: []affinity.Term{term}, PreferredPods: []affinity.WeightedTerm{{term, 100}, {term, -7}}}
	same(t, "footprint", want, affinity.FootprintOf(pod))
}

func TestPodSelector(t *testing.T) {
	web, team := map[string]string{"app": "web"}, map[string]string{"team": "x"}
	texts := map[string]bool{}
	for _, tc := range []struct {
		selector affinity.PodSelector
		want     [3]bool // app=web in the default namespace; app=web and an unlabelled pod in a, of team x
	}{
		{affinity.PodSelector{None: true, NamespaceLabels: &labels.Selector{}}, [3]bool{}},
		{affinity.PodSelector{}, [3]bool{}},
		{affinity.PodSelector{NamespaceLabels: &labels.Selector{}}, [3]bool{true, true, true}},
		{affinity.PodSelector{Namespaces: []string{"default"}}, [3]bool{true, false, false}},
		{affinity.PodSelector{Namespaces: []string{"a"}, Labels: labels.Selector{is("app", labels.Exists)}}, [3]bool{false, true, false}},
		{affinity.PodSelector{NamespaceLabels: &labels.Selector{is(v1.LabelMetadataName, labels.In, "a"), is("team", labels.Exists)}}, [3]bool{false, true, true}},
		{affinity.PodSelector{NamespaceLabels: &labels.Selector{is(v1.LabelMetadataName, labels.NotIn, "a")}}, [3]bool{true, false, false}},
	} {
		s := &tc.selector
		same(t, s.String(), tc.want, [3]bool{s.Matches("", nil, web), s.Matches("a", team, web), s.Matches("a", team, nil)})
		same(t, s.String()+" repeats", false, texts[s.String()])
		texts[s.String()] = true
	}
}

func TestSpread(t *testing.T) {
	picks := func(r labels.Requirement) affinity.PodSelector {
		return affinity.PodSelector{Namespaces: []string{"shop"}, Labels: labels.Selector{r}}
	}
	for fields, tc := range map[string]struct {
		pods affinity.PodSelector
		self bool
	}{
		`matchLabelKeys: [rev]`:                    {affinity.PodSelector{None: true}, false},
		`labelSelector: {}`:                        {affinity.PodSelector{None: true}, true},
		`labelSelector: {}, matchLabelKeys: [rev]`: {picks(is("rev", labels.In, "2")), true},
		`labelSelector: {matchLabels: {app: db}}`:  {picks(is("app", labels.In, "db")), false},
	} {
		want := affinity.Spread{Term: affinity.Term{Pods: tc.pods, TopologyKey: "zone"}, MaxSkew: 1, MinDomains: 1, Required: true, Self: tc.self, HonorNodeAffinity: true}
		same(t, fields, []affinity.Spread{want}, translate(t, podWith(spreadBy(fields))).Spread)
	}
	pod := podWith(`topologySpreadConstraints: [{maxSkew: 2, topologyKey: a, whenUnsatisfiable: ScheduleAnyway, minDomains: 3, nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor}]`)
	want := affinity.Spread{Term: affinity.Term{Pods: affinity.PodSelector{None: true}, TopologyKey: "a"}, MaxSkew: 2, MinDomains: 3, HonorTaints: true}
	same(t, "no defaults", []affinity.Spread{want}, translate(t, pod).Spread)
}

func TestValuesThatTheAPIServerLetsThroughWarn(t *testing.T) {
	for _, spec := range []string{
		nodeTerms(`{matchExpressions: [{key: a, operator: Gt, values: [many]}]}`),
		`affinity: {nodeAffinity: {` + preferred + `: [{weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: ["b c"]}]}}]}}`,
		`tolerations: [{key: a, operator: Lt, value: "5"}]`,
	} {
		same(t, spec, 1, len(translate(t, podWith(spec)).Warnings))
	}
}

func TestIdentity(t *testing.T) {
	sources := []struct{ metadata, job string }{
		{`ownerReferences: [{kind: Node, uid: other}, {kind: Job, uid: owner, controller: true}], labels: {controller-uid: old}`, "owner"},
		{`ownerReferences: [{kind: Node, uid: other}], labels: {batch.kubernetes.io/controller-uid: new, controller-uid: old}`, "new"},
		{`labels: {controller-uid: old}, annotations: {kubernetes.io/created-by: '{"reference": {"uid": "creator"}}'}`, "old"},
		{`uid: own, annotations: {kubernetes.io/created-by: '{"reference": {"uid": "creator"}}'}`, "creator"},
		{`uid: own, annotations: {kubernetes.io/created-by: "{}"}`, "own"},
		{`uid: own, annotations: {kubernetes.io/created-by: "{"}`, "own"},
		{``, "default/a"},
	}
	for i, tc := range sources {
		pod := parse[v1.Pod](`metadata: {name: a, ` + tc.metadata + `}`)
		same(t, tc.metadata, tc.job, affinity.WorkloadOf(pod))
		var owner affinity.Owner
		if i == 0 {
			owner = affinity.Owner{Kind: "Job", UID: "owner"}
		}
		same(t, tc.metadata, owner, affinity.OwnerOf(pod))
	}
}

// An identity depends on the pod alone, not on which siblings came and went.
func TestTasksOfOneJobAreDistinct(t *testing.T) {
	var tasks []affinity.Identity
	for _, metadata := range []string{`name: b, uid: "1"`, `name: b, uid: "2"`, `name: c`} {
		tasks = append(tasks, affinity.IdentityOf(parse[v1.Pod](`metadata: {labels: {controller-uid: job}, `+metadata+`}`)))
	}
	same(t, "tasks", []affinity.Identity{{"default/b", "1"}, {"default/b", "2"}, {"default/c", "default/c"}}, tasks)
}
