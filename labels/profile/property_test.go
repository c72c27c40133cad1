package profile_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/labels/profile"
)

// Property tests use a fixed seed unless -rapid.seed or RAPID_SEED gives another.
func TestMain(m *testing.M) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	m.Run()
}

var (
	genKey    = rapid.SampledFrom([]string{"a", "b", "c"})
	genValue  = rapid.SampledFrom([]string{"", "x", "y"})
	genLabels = rapid.MapOf(genKey, genValue)
)

func genMatches(depth int) *rapid.Generator[[]profile.Match] {
	if depth == 0 {
		return rapid.Just([]profile.Match(nil))
	}
	nested := genMatches(depth - 1)
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) profile.Match {
		return profile.Match{
			Label: rapid.Ptr(genKey, true).Draw(t, "label"),
			Value: rapid.Ptr(genValue, true).Draw(t, "value"),
			Type:  rapid.SampledFrom([]profile.MatchType{"", profile.MatchNode, profile.MatchPod}).Draw(t, "type"),
			Match: nested.Draw(t, "nested"),
		}
	}), 0, 2)
}

func drawTuneds(t *rapid.T) (tuneds []profile.Tuned) {
	for _, name := range []string{"a", "b", "default"} {
		object := tuned(name)
		for i := range rapid.IntRange(0, 3).Draw(t, "rules") {
			object.Recommend = append(object.Recommend, profile.Rule{
				Profile:  fmt.Sprint(name, i),
				Priority: rapid.Ptr(rapid.Uint64Max(2), true).Draw(t, "priority"),
				Match:    genMatches(3).Draw(t, "match"),
			})
		}
		tuneds = append(tuneds, object)
	}
	return tuneds
}

// holds is the definition of a match list, written plainly.
func holds(items []profile.Match, node set, pods []set) bool {
	return len(items) == 0 || slices.ContainsFunc(items, func(m profile.Match) bool {
		sets := []set{node}
		if m.Type == profile.MatchPod {
			sets = pods
		}
		own := m.Label == nil || slices.ContainsFunc(sets, func(s set) bool {
			value, ok := s[*m.Label]
			return ok && (m.Value == nil || *m.Value == value)
		})
		return own && holds(m.Match, node, pods)
	})
}

func TestChooseFollowsTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tuneds, node, pods := drawTuneds(t), genLabels.Draw(t, "node"), rapid.SliceOfN(genLabels, 0, 3).Draw(t, "pods")
		best, want := uint64(99), []string{profile.Fallback} // the winner, then its ties
		for _, object := range tuneds {
			for _, r := range object.Recommend {
				priority := uint64(98)
				if r.Priority != nil {
					priority = *r.Priority
				}
				if applies := holds(r.Match, node, pods); applies && priority < best {
					best, want = priority, []string{r.Profile}
				} else if applies && priority == best {
					want = append(want, r.Profile)
				}
			}
		}
		rules, err := profile.Compile(rapid.Permutation(tuneds).Draw(t, "order"), nil)
		if err != nil {
			t.Fatal(err)
		}
		choice, err := rules.Choose(node, pods...)
		got := []string{choice.Profile}
		for _, tie := range choice.Ties {
			got = append(got, tie.Profile)
		}
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (best == 99) {
			t.Fatalf("error %v; (-want +got):\n%s", err, diff)
		}
	})
}

func TestPoolsSelectAsKubernetesDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &metav1.LabelSelector{MatchLabels: rapid.MapOfN(genKey, genValue, 0, 1).Draw(t, "labels")}
		for range rapid.IntRange(1, 2).Draw(t, "expressions") {
			r := metav1.LabelSelectorRequirement{Key: genKey.Draw(t, "key")}
			r.Operator = rapid.SampledFrom([]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")
			if r.Operator == "In" || r.Operator == "NotIn" {
				r.Values = rapid.SliceOfN(genValue, 1, 2).Draw(t, "values")
			}
			s.MatchExpressions = append(s.MatchExpressions, r)
		}
		p := rolePool("p")
		p.NodeSelector = s
		rules, err := profile.Compile([]profile.Tuned{tuned("default", poolRule("p", 1, "p"))}, []profile.Pool{p})
		reference, errReference := metav1.LabelSelectorAsSelector(s)
		if err != nil || errReference != nil {
			t.Fatal(err, errReference)
		}
		for _, node := range rapid.SliceOfN(genLabels, 10, 10).Draw(t, "nodes") {
			if got, _ := rules.Choose(node); (got.Pool == "p") != reference.Matches(klabels.Set(node)) {
				t.Fatalf("selector %v, node %v: got pool %q", reference, node, got.Pool)
			}
		}
	})
}

// world is the cluster that a tracker should reflect, kept plainly.
type world struct {
	nodes map[string]*v1.Node
	pods  map[string]*v1.Pod
}

func (w *world) podLabels(node string) (sets []set) {
	for _, p := range w.pods {
		if p.Spec.NodeName == node {
			sets = append(sets, p.Labels)
		}
	}
	return sets
}

// view describes everything about a node that counts as a change.
func (w *world) view(node string) string {
	pairs := map[[2]string]bool{}
	for _, s := range w.podLabels(node) {
		for key, value := range s {
			pairs[[2]string{key, value}] = true
		}
	}
	if n := w.nodes[node]; n != nil {
		return fmt.Sprint(pairs, n.Labels, n.Spec.ProviderID, n.Annotations)
	}
	return fmt.Sprint(pairs)
}

func TestTrackerEqualsAFreshComputation(t *testing.T) {
	nodeNames, podNames := []string{"n1", "n2", "n3"}, []string{"p1", "p2", "p3", "p4", "p5"}
	genNode, genPod := rapid.SampledFrom(nodeNames), rapid.SampledFrom(podNames)
	rapid.Check(t, func(t *rapid.T) {
		var tracker profile.Tracker
		w := world{map[string]*v1.Node{}, map[string]*v1.Pod{}}
		rules, err := profile.Compile(drawTuneds(t), nil)
		if err != nil {
			t.Fatal(err)
		}
		only := func(name string, changed bool) []string {
			if changed {
				return []string{name}
			}
			return nil
		}
		// event holds what an action reports to the nodes whose view it changed.
		event := func(action func(*rapid.T) []string) func(*rapid.T) {
			return func(t *rapid.T) {
				before := set{}
				for _, name := range nodeNames {
					before[name] = w.view(name)
				}
				got := action(t)
				want := slices.DeleteFunc(slices.Clone(nodeNames), func(name string) bool { return w.view(name) == before[name] })
				if !slices.Equal(got, want) {
					t.Fatalf("changed %q, want %q", got, want)
				}
			}
		}
		setPod := event(func(t *rapid.T) []string {
			p := pod(genPod.Draw(t, "pod"), rapid.OneOf(genNode, genNode, rapid.Just("")).Draw(t, "node"), genLabels.Draw(t, "labels"))
			w.pods[p.Name] = p
			return tracker.SetPod(p)
		})
		t.Repeat(map[string]func(*rapid.T){
			"set pod": setPod, "set pod 2": setPod, "set pod 3": setPod, // so that nodes fill up
			"remove pod": event(func(t *rapid.T) []string {
				name := genPod.Draw(t, "pod")
				delete(w.pods, name)
				return tracker.RemovePod("", name)
			}),
			"set node": event(func(t *rapid.T) []string {
				n := node(genNode.Draw(t, "node"), genLabels.Draw(t, "labels"))
				n.Spec.ProviderID = genValue.Draw(t, "provider")
				n.Annotations = rapid.MapOf(rapid.Just(profile.BootCmdlineAnnotation), genValue).Draw(t, "annotations")
				w.nodes[n.Name] = n
				return only(n.Name, tracker.SetNode(n))
			}),
			"remove node": event(func(t *rapid.T) []string {
				name := genNode.Draw(t, "node")
				delete(w.nodes, name)
				return only(name, tracker.RemoveNode(name))
			}),
			"clear": event(func(t *rapid.T) []string {
				if rapid.Bool().Draw(t, "nodes") {
					clear(w.nodes)
					return tracker.ClearNodes()
				}
				clear(w.pods)
				return tracker.ClearPods()
			}),
			"": func(t *rapid.T) {
				var want []profile.NodeChoice
				undecided := false
				for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
					fresh, err := rules.Choose(w.nodes[name].Labels, w.podLabels(name)...)
					want, undecided = append(want, profile.NodeChoice{Node: name, Choice: fresh}), undecided || err != nil
					if one, _ := tracker.Choose(rules, name); !cmp.Equal(fresh, one) {
						t.Fatalf("node %s: got %+v, want %+v", name, one, fresh)
					}
				}
				got, err := tracker.ChooseAll(rules)
				if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || (err != nil) != undecided {
					t.Fatalf("error %v; (-want +got):\n%s", err, diff)
				}
			},
		})
		for _, name := range nodeNames {
			tracker.RemoveNode(name)
		}
		for _, name := range podNames {
			tracker.RemovePod("", name)
		}
		if tracker.State() != 0 {
			t.Fatal("state is left after everything was removed")
		}
	})
}
