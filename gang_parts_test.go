package flowsched_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

type podEdit = func(podBuilder) podBuilder

// kueue sets annotations of Kueue's, given as name and value in turn.
func kueue(pairs ...string) podEdit {
	return func(p podBuilder) podBuilder {
		for i := 0; i < len(pairs); i += 2 {
			p.annotate("kueue.x-k8s.io/"+pairs[i], pairs[i+1])
		}
		return p
	}
}

func kueueGroup(size int) podEdit {
	return kueue("pod-group-name", "g", "pod-group-total-count", strconv.Itoa(size))
}

func sliced(key string, size int) podEdit {
	return kueue("podset-slice-required-topology", key, "podset-slice-size", strconv.Itoa(size))
}

func layered(inRack, onHost int) podEdit {
	return kueue("podset-slice-required-topology-constraints", fmt.Sprintf(`[{"topology": %q, "size": %d}, {"topology": %q, "size": %d}]`, rack, inRack, host, onHost))
}

// ordinal returns the number that ends the pod's name.
func ordinal(p podBuilder) int { return must(strconv.Atoi(p.Name[strings.LastIndex(p.Name, "-")+1:])) }

func ranked(p podBuilder) podBuilder {
	return p.label("kueue.x-k8s.io/pod-group-pod-index", strconv.Itoa(ordinal(p)))
}

// inParts puts each so many pods in a part of the sub-group that partitioned makes.
func inParts(size int) podEdit {
	return func(p podBuilder) podBuilder {
		return p.gang("g").label("part", appOf(p.Name)+strconv.Itoa(ordinal(p)/size))
	}
}

func partitioned(minimum, size, parts int, required ...string) groupBuilder {
	return group("g", minimum, 0).edit(func(g *gang.Group) {
		g.SubGroups = []gang.SubGroup{{Name: "w", MatchLabelKeys: []string{"part"}, Size: size, Minimum: parts, Required: required}}
	})
}

func nodeOf(plan *flowsched.Plan) map[string]string {
	nodes := map[string]string{}
	for _, p := range plan.Placements {
		nodes[p.Name] = p.Node
	}
	return nodes
}

func TestPodSetsAndSlices(t *testing.T) {
	inRack, onHost := kueue("podset-required-topology", rack), kueue("podset-required-topology", host)
	fast := kueue("pod-group-fast-admission", "true")
	for _, c := range []struct {
		name    string
		cluster fixtures
		places  counts
	}{
		{"a launcher's rule does not bind the workers",
			fixtures{zoned(rack, 3, 3, "a"), kueueGroup(4)(onHost(pod("launcher", 1))), replicas(3, "worker", 2, kueueGroup(4))},
			counts{"launcher@a": 1, "worker@a": 3}},
		{"each pod set takes a rack of its own",
			fixtures{zoned(rack, 2, 2, "a"), zoned(rack, 3, 1, "b"), replicas(2, "big", 2, kueueGroup(5), inRack), replicas(3, "small", 1, kueueGroup(5), inRack)},
			counts{"big@a": 2, "small@b": 3}},
		{"unless they share a group name",
			fixtures{zoned(rack, 2, 2, "a"), zoned(rack, 3, 1, "b"),
				replicas(2, "big", 2, kueueGroup(3), inRack, kueue("podset-group-name", "x")), replicas(1, "small", 1, kueueGroup(3), inRack, kueue("podset-group-name", "x"))},
			counts{}},
		{"the first pod set leaves the second the only rack that it can use",
			fixtures{zoned(rack, 40, 2, "a"), zoned(rack, 50, 2, "b"), replicas(40, "big", 2, kueueGroup(80), inRack),
				replicas(40, "picky", 1, kueueGroup(80), inRack, func(p podBuilder) podBuilder { return p.selects(rack, "a") })},
			counts{"big@b": 40, "picky@a": 40}},
		{"a gang that has started on a node now gone needs no room for the members to come",
			fixtures{zoned(rack, 1, 1, "a"), kueueGroup(4)(fast(inRack(pod("old", 1).on("gone")))), kueueGroup(4)(fast(inRack(pod("new", 1))))},
			counts{"new@a": 1}},
		{"slices waste the odd slots",
			fixtures{zoned(rack, 2, 3, "odd"), zoned(rack, 2, 4, "even"), replicas(6, "m", 1, kueueGroup(6), inRack, sliced(host, 2))},
			counts{"m@even": 6}},
		{"also where the gang is too large to search",
			fixtures{zoned(rack, 100, 3, "odd"), zoned(rack, 76, 4, "even"), replicas(300, "m", 1, kueueGroup(300), inRack, sliced(host, 2), ranked)},
			counts{"m@even": 300}},
		{"layers nest",
			fixtures{zoned(rack, 4, 1, "narrow"), zoned(rack, 3, 2, "a", "b"),
				replicas(8, "m", 1, kueueGroup(8), layered(4, 2))},
			counts{"m@a": 4, "m@b": 4}},
		{"a replacement fills the gap in a running slice",
			fixtures{zoned(rack, 1, 4, "full", "gap"), replicas(2, "a", 1, kueueGroup(4), sliced(host, 2), runningOn("full-0")),
				replicas(1, "b", 1, kueueGroup(4), sliced(host, 2), runningOn("gap-0")), replicas(1, "a-new", 1, kueueGroup(4), sliced(host, 2))},
			counts{"a-new@gap": 1}},
		{"fast admission starts with one member", fixtures{zoned(rack, 1, 1, "a"), replicas(1, "m", 1, kueueGroup(3), fast)}, counts{"m@a": 1}},
		{"in a rack that will hold the rest",
			fixtures{zoned(rack, 2, 1, "small"), zoned(rack, 3, 1, "large"), replicas(1, "m", 1, kueueGroup(3), fast, inRack)}, counts{"m@large": 1}},
		{"or not at all", fixtures{zoned(rack, 2, 1, "a", "b"), replicas(1, "m", 1, kueueGroup(3), fast, inRack)}, counts{}},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			want(t, "places", c.places, byPlace(planInAnyOrder(t, config, c.cluster)))
		})
	}
}

func TestLayersAreFilledPastTheBudgetForGoingBack(t *testing.T) {
	racks := times(300, "rack", func(name string) fixtures { return zoned(rack, 3, 2, name) })
	// Each of these has one member more than it has racks, and spends half the reserve of steps to find that out.
	var few []string
	for i := range 24 {
		few = append(few, fmt.Sprint("rack-", i))
	}
	spenders := times(2, "spender", func(name string) fixtures {
		return fixtures{group(name, 25, 0), replicas(25, name, 1, in(name), func(p podBuilder) podBuilder { return p.requires(rack, few...).apart(name, rack) })}
	})
	snapshot := snapshotOf(racks, spenders, replicas(1200, "m", 1, kueueGroup(1200), layered(4, 2), ranked, later))
	want(t, "placed", counts{"m": 1200}, byApp(must(flowsched.Schedule(t.Context(), snapshot, flowsched.Config{}))))
}

func TestNeighboursByRankShareASlice(t *testing.T) {
	nodes := nodeOf(planInAnyOrder(t, flowsched.Config{}, workers(6, 2), replicas(12, "m", 1, kueueGroup(12), sliced(host, 2), ranked)))
	for i := 0; i < 12; i += 2 {
		if a, b := nodes[fmt.Sprint("m-", i)], nodes[fmt.Sprint("m-", i+1)]; a == "" || a != b {
			t.Errorf("ranks %d and %d are on %q and %q", i, i+1, a, b)
		}
	}
}

func TestSubGroups(t *testing.T) {
	for _, c := range []struct {
		name    string
		cluster fixtures
		placed  counts
		reason  flowsched.Reason // of the last pending pod
		message string
	}{
		{"two parts are needed and one and a half fit", fixtures{node("a", 3), partitioned(2, 2, 2), replicas(4, "m", 1, inParts(2))},
			counts{}, flowsched.GangDoesNotFit, "3 of the 4 required fit; short of 1 cpu"},
		{"a spare part starts whole or not at all", fixtures{node("a", 5), partitioned(2, 2, 1), replicas(6, "m", 1, inParts(2))},
			counts{"m": 4}, flowsched.GangDoesNotFit, `sub-group "w" m2: 1 of the 2 required fit`},
		{"and queues behind older pods",
			fixtures{node("a", 5), partitioned(2, 2, 1), replicas(2, "first", 1, inParts(2)), replicas(2, "spare", 1, inParts(2), later), replicas(2, "single", 1, func(p podBuilder) podBuilder { return p.created(9) })},
			counts{"first": 2, "single": 2}, flowsched.GangDoesNotFit, ""},
		{"a later part stands in for one that does not fit",
			fixtures{node("a", 3), partitioned(1, 2, 1), replicas(2, "big", 2, inParts(2)), replicas(2, "small", 1, inParts(2), later)},
			counts{"small": 2}, flowsched.GangDoesNotFit, ""},
		{"the minimum may take more parts than the quorum", fixtures{node("a", 3), partitioned(3, 2, 1), replicas(4, "m", 1, inParts(2))},
			counts{}, flowsched.GangDoesNotFit, ""},
		{"members beyond a part's size compete singly", fixtures{node("a", 3), partitioned(1, 2, 1), replicas(4, "m", 1, inParts(4))},
			counts{"m": 3}, flowsched.NoRoom, ""},
		{"a part that lacks a member waits alone", fixtures{node("a", 9), partitioned(2, 2, 1), replicas(3, "m", 1, inParts(2))},
			counts{"m": 2}, flowsched.WaitingForGang, `sub-group "w" m1 can place 1 of the 2 members`},
		{"too few parts", fixtures{node("a", 9), partitioned(2, 2, 2), replicas(3, "m", 1, inParts(2))},
			counts{}, flowsched.WaitingForGang, "1 of the 2 parts"},
		{"each part has a domain of its own", fixtures{zoned(rack, 3, 1, "a", "b"), partitioned(1, 2, 1, rack), replicas(6, "m", 1, inParts(2))},
			counts{"m": 4}, flowsched.GangDoesNotFit, "in the best rack"},
	} {
		eachPolicy(t, c.name, func(t *testing.T, config flowsched.Config) {
			plan := planInAnyOrder(t, config, c.cluster)
			want(t, "placed", c.placed, byApp(plan))
			if last := plan.Pending[len(plan.Pending)-1]; last.Reason != c.reason || !strings.Contains(last.Message, c.message) {
				t.Errorf("got %s: %s; want %s with %q", last.Reason, last.Message, c.reason, c.message)
			}
		})
	}
}

func TestAPartIsAdmittedAsOne(t *testing.T) {
	var asked []int
	config := flowsched.Config{Hooks: flowsched.Hooks{Admit: func() func([]*v1.Pod) error {
		asked = nil
		return func(pods []*v1.Pod) error {
			asked = append(asked, len(pods))
			if len(asked) > 2 {
				return errors.New("over quota")
			}
			return nil
		}
	}}}
	plan := checkedPlan(t, snapshotOf(node("a", 9), partitioned(1, 2, 1), replicas(6, "m", 1, inParts(2))), config)
	want(t, "pods in each request", []int{2, 2, 2}, asked)
	want(t, "placed", counts{"m": 4}, byApp(plan))
}

func TestAssumeRefusesHalfAPart(t *testing.T) {
	s := loaded(snapshotOf(node("a", 9), partitioned(1, 2, 1), replicas(4, "m", 1, inParts(2))), flowsched.Config{})
	plan := must(s.Plan(t.Context()))
	plan.Placements = plan.Placements[:3]
	if err := s.Assume(plan); !errors.Is(err, flowsched.ErrStale) {
		t.Errorf("got %v, want ErrStale", err)
	}
}

// drawDividedGang draws three nodes, and one gang of up to six pods in pod sets or in sub-groups.
func drawDividedGang(t *rapid.T) *flowsched.Snapshot {
	draw := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
	key := func() string { return rapid.SampledFrom([]string{rack, host}).Draw(t, "key") }
	cluster := times(3, "node", func(name string) nodeBuilder {
		return node(name, int64(draw("cpus", 1, 6))).label(rack, strconv.Itoa(draw("rack", 0, 1)))
	})
	sizes := []int{draw("first", 1, 4), draw("second", 1, 2)}
	minimum, bySubGroup := draw("minimum", 1, sizes[0]+sizes[1]), rapid.Bool().Draw(t, "by sub-group")
	g := group("g", minimum, 0)
	for i, name := range []string{"first", "second"} {
		edits := []podEdit{in("g")}
		if bySubGroup {
			size := draw("size", 1, 2)
			sub := gang.SubGroup{Name: name, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, MatchLabelKeys: []string{"part"}, Size: size}
			sub.Minimum, sub.Required = draw("parts", 0, sizes[i]/size), []string{key()}[:draw("keys", 0, 1)]
			g.SubGroups, edits = append(g.SubGroups, sub), append(edits, inParts(2))
		} else {
			edits = append(edits, kueue("role-hash", name), ranked)
			edits = append(edits, []podEdit{kueue("podset-required-topology", key())}[:draw("keys", 0, 1)]...)
			edits = append(edits, []podEdit{sliced(key(), 2)}[:draw("slices", 0, 1)]...)
		}
		cluster = append(cluster, replicas(sizes[i], name, int64(draw("request", 1, 3)), edits...))
	}
	return snapshotOf(cluster, g)
}

// A small gang with parts starts whenever any placement of it passes the verifier.
func TestSmallGangsWithPartsAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawDividedGang(t)
		if len(checkedPlan(t, s, flowsched.Config{}).Placements) > 0 {
			return
		}
		used := make([]int64, len(s.Nodes))
		var try func(next int, placements []flowsched.Placement)
		try = func(next int, placements []flowsched.Placement) {
			if next == len(s.Pods) {
				if len(placements) >= s.Groups[0].Minimum && flowsched.Verify(s, &flowsched.Plan{Placements: placements}) == nil {
					t.Fatalf("the gang is left pending, but this is valid: %v", placements)
				}
				return
			}
			try(next+1, placements)
			p := s.Pods[next]
			for i, n := range s.Nodes {
				cpus := p.Spec.Containers[0].Resources.Requests.Cpu().Value()
				used[i] += cpus
				if used[i] <= n.Status.Allocatable.Cpu().Value() {
					try(next+1, append(placements, flowsched.Placement{PodRef: flowsched.PodRef{Namespace: p.Namespace, Name: p.Name}, Node: n.Name}))
				}
				used[i] -= cpus
			}
		}
		try(0, nil)
	})
}

// BenchmarkGangParts places the gang of BenchmarkLargeGang in parts, and fails to.
func BenchmarkGangParts(b *testing.B) {
	racks := func(cpus int64) (nodes fixtures) {
		for i := range 250 {
			nodes = append(nodes, zoned(rack, 20, cpus, fmt.Sprint("rack", i)))
		}
		return nodes
	}
	for _, c := range []struct {
		name    string
		cluster func() fixtures
	}{
		{"slices", func() fixtures {
			return fixtures{racks(4), replicas(10000, "m", 1, kueueGroup(10000), sliced(host, 4), ranked)}
		}},
		{"layers", func() fixtures {
			return fixtures{racks(4), replicas(10000, "m", 1, kueueGroup(10000), layered(16, 4), ranked)}
		}},
		{"too-many-slices", func() fixtures {
			return fixtures{racks(3), replicas(12000, "m", 1, kueueGroup(12000), sliced(host, 2), ranked)}
		}},
		{"too-many-layers", func() fixtures {
			return fixtures{racks(3), replicas(12000, "m", 1, kueueGroup(12000), layered(8, 2), ranked)}
		}},
		{"sub-groups", func() fixtures {
			return fixtures{racks(4), partitioned(1, 8, 1250), replicas(10000, "m", 1, inParts(8))}
		}},
		{"spare-sub-groups", func() fixtures {
			return fixtures{racks(1), partitioned(1, 8, 1, rack), replicas(10000, "m", 1, inParts(8))}
		}},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkSchedule(b, snapshotOf(c.cluster()), flowsched.Config{}) })
	}
}
