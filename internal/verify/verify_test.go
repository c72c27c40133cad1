package verify_test

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/verify"
)

func TestMain(m *testing.M) {
	testkit.Seed(100)
	flag.Parse()
	os.Exit(m.Run())
}

// story is a plan that breaks one rule, and one much like it that does not. The
// cluster has the nodes a and b in zone 1 and c in zone 2, each of 4 CPUs.
type story struct {
	name string
	a    string   // YAML laid over node a
	pods []string // "NAME[@NODE] YAML", where the YAML is the inside of a flow mapping
	more string   // YAML laid over the snapshot
	good string   // a plan: see parsePlan
	bad  string
	want string // "POD NODE RULE", with commas between violations
}

func overlay[T any](t *testing.T, into *T, text string) *T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), into); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return into
}

func (s story) snapshot(t *testing.T) *model.Snapshot {
	t.Helper()
	snapshot := overlay(t, &model.Snapshot{}, s.more)
	for _, name := range []string{"a", "b", "c"} {
		n := &v1.Node{}
		n.Name, n.Labels = name, map[string]string{"host": name, "zone": map[bool]string{false: "z1", true: "z2"}[name == "c"]}
		n.Status.Allocatable = v1.ResourceList{"cpu": resource.MustParse("4"), "pods": resource.MustParse("10")}
		snapshot.Nodes = append(snapshot.Nodes, n)
	}
	overlay(t, snapshot.Nodes[0], s.a)
	for _, line := range s.pods {
		head, text, _ := strings.Cut(line, " ")
		pod := overlay(t, &v1.Pod{}, text)
		pod.Name, pod.Spec.NodeName, _ = strings.Cut(head, "@")
		snapshot.Pods = append(snapshot.Pods, pod)
	}
	return snapshot
}

// parsePlan reads words such as "-p" (evict), "?p" (pending), "p@a" (place) and
// "p@a:claim=volume".
func parsePlan(text string) (plan verify.Plan) {
	for word := range strings.FieldsSeq(text) {
		parts := strings.Split(word, ":")
		name, node, _ := strings.Cut(strings.TrimLeft(parts[0], "-?"), "@")
		step := model.Placement{Ref: model.Ref{Name: name}, Node: node}
		for _, binding := range parts[1:] {
			claim, volume, _ := strings.Cut(binding, "=")
			step.Claims = append(step.Claims, model.ClaimBinding{Claim: claim, Volume: volume})
		}
		switch word[0] {
		case '-':
			plan.Evictions = append(plan.Evictions, model.Eviction{Ref: step.Ref, Node: node})
		case '?':
			plan.Pending = append(plan.Pending, step.Ref)
		default:
			plan.Placements = append(plan.Placements, step)
		}
	}
	return plan
}

func tell(t *testing.T, check func(*verify.Outcome) []verify.Violation, stories []story) {
	t.Helper()
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			for plan, want := range map[string]string{s.good: "", s.bad: s.want} {
				outcome, err := verify.Replay(s.snapshot(t), parsePlan(plan))
				if err != nil {
					t.Fatal(err)
				}
				var got []string
				for _, v := range check(outcome) {
					got = append(got, strings.Join(strings.Fields(v.Pod.Name+" "+v.Node+" "+string(v.Rule)), " "))
				}
				if diff := cmp.Diff(want, strings.Join(got, ", ")); diff != "" {
					t.Errorf("plan %q (-want +got):\n%s%+v", plan, diff, check(outcome))
				}
			}
		})
	}
}

func violations(o *verify.Outcome) []verify.Violation { return o.Violations }

func cpu(amount string) string {
	return "containers: [{name: c, resources: {requests: {cpu: " + amount + "}}}]"
}

func spec(fields ...string) string { return "spec: {" + strings.Join(fields, ", ") + "}" }

func TestListing(t *testing.T) {
	pods := []string{"p", "r@a", "done@a status: {phase: Succeeded}"}
	tell(t, violations, []story{
		{name: "unknown pod", pods: pods, good: "p@a", bad: "x@a ?y", want: "x UnknownPod, y UnknownPod"},
		{name: "running pod placed", pods: pods, good: "-r", bad: "r@b", want: "r UnknownPod"},
		{name: "evicted pod placed", pods: pods, good: "-r p@a", bad: "-r r@b", want: "r UnknownPod"},
		{name: "only running pods are evicted", pods: pods, good: "-r@a", bad: "-p -done", want: "p UnknownPod, done UnknownPod"},
		{name: "evicted from another node", pods: pods, good: "-r@a", bad: "-r@b", want: "r b UnknownNode"},
		{name: "unknown node", pods: pods, good: "p@a", bad: "p@x", want: "p x UnknownNode"},
		{name: "placed twice", pods: pods, good: "p@a", bad: "p@a p@b", want: "p ListedTwice"},
		{name: "placed and pending", pods: pods, good: "?p", bad: "p@a ?p", want: "p ListedTwice"},
		{name: "evicted twice", pods: pods, good: "-r", bad: "-r -r", want: "r ListedTwice"},
	})
}

func TestReplacedPodIsUnknown(t *testing.T) {
	s, plan := story{pods: []string{"p metadata: {uid: new}"}}.snapshot(t), parsePlan("p@a")
	plan.Placements[0].UID = "old"
	if o, err := verify.Replay(s, plan); err != nil || len(o.Violations) != 1 || o.Violations[0].Rule != verify.UnknownPod {
		t.Errorf("got %+v, %v; want an unknown pod", o, err)
	}
}

func TestHeldPods(t *testing.T) {
	var stories []story
	for _, c := range [][2]string{
		{"SchedulingGated", spec("schedulingGates: [{name: g}]")},
		{"Terminating", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`},
		{"Device", spec("resourceClaims: [{name: gpu}]")},
		{"Invalid", spec("priorityClassName: high")},
		{"Invalid", spec(cpu("-1"))},
		{"Invalid", "metadata: {labels: {networkRequirement: 10M}}"},
		{"Invalid", spec("topologySpreadConstraints: [{topologyKey: zone}]")},
		{"Invalid", spec(required("podAntiAffinity", "{labelSelector: {}}"))},
		{"Invalid", spec(required("podAffinity", "{topologyKey: zone, labelSelector: {matchExpressions: [{key: a, operator: Near}]}}"))},
	} {
		stories = append(stories, story{name: c[1], pods: []string{"p " + c[1]}, good: "?p", bad: "p@a", want: "p a " + c[0]})
	}
	tell(t, violations, stories)
}

func TestUnusableSnapshots(t *testing.T) {
	for want, s := range map[string]*model.Snapshot{
		"nil Pod":        {Pods: []*v1.Pod{nil}},
		"nil Group":      {Groups: []*gang.Group{nil}},
		`Node "" twice`:  {Nodes: []*v1.Node{{}, {}}},
		"nil Persistent": {PersistentVolumes: []*v1.PersistentVolume{nil}},
	} {
		if _, err := verify.Replay(s, verify.Plan{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// roundRobin is a plan that pays no heed to any rule.
func roundRobin(s *model.Snapshot) (plan verify.Plan) {
	for i, pod := range s.Pods {
		if pod.Spec.NodeName == "" {
			plan.Placements = append(plan.Placements, model.Placement{
				Ref: model.Ref{Namespace: pod.Namespace, Name: pod.Name}, Node: s.Nodes[i%len(s.Nodes)].Name,
			})
		}
	}
	return plan
}

func TestVerdictIgnoresOrderAndLeavesInputAlone(t *testing.T) {
	clusters := testkit.Cluster(testkit.All)
	for seed := range 100 {
		s := clusters.Example(seed)
		plan := roundRobin(s)
		first, err := verify.Replay(s, plan)
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(s, clusters.Example(seed)) {
			t.Fatalf("seed %d: the snapshot was modified", seed)
		}
		slices.Reverse(s.Pods)
		slices.Reverse(s.Nodes)
		slices.Reverse(s.PersistentVolumes)
		second, err := verify.Replay(s, plan)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(first.Violations, second.Violations); diff != "" {
			t.Fatalf("seed %d (-first +reversed):\n%s", seed, diff)
		}
	}
}

func TestFeasibleNodesAreThoseThatPassAReplay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := testkit.Draw(t, testkit.Cluster(testkit.All&^testkit.Gangs))
		replay := func(steps ...model.Placement) *verify.Outcome {
			o, err := verify.Replay(s, verify.Plan{Placements: steps})
			if err != nil {
				t.Fatal(err)
			}
			return o
		}
		var want []string
		for _, n := range s.Nodes {
			if len(replay(model.Placement{Ref: model.Ref{Namespace: s.Pods[0].Namespace, Name: s.Pods[0].Name}, Node: n.Name}).Violations) == 0 {
				want = append(want, n.Name)
			}
		}
		if diff := cmp.Diff(want, replay().Feasible(s.Pods[0])); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
	})
}

func BenchmarkReplay(b *testing.B) {
	for _, name := range []string{"mixed", "basic", "affinity", "antiaffinity", "spread"} {
		b.Run(name, func(b *testing.B) {
			s, err := synth.Build(name, 1, 1)
			if err != nil {
				b.Fatal(err)
			}
			plan := roundRobin(s)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := verify.Replay(s, plan); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
