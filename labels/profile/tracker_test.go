package profile_test

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels/profile"
)

func TestNodeChanges(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*v1.Node)
		want bool
	}{
		"nothing":             {func(*v1.Node) {}, false},
		"another annotation":  {func(n *v1.Node) { n.Annotations["note"] = "x" }, false},
		"label value":         {func(n *v1.Node) { n.Labels["a"] = "2" }, true},
		"label key":           {func(n *v1.Node) { n.Labels = set{"b": ""} }, true},
		"provider ID alone":   {func(n *v1.Node) { n.Spec.ProviderID = "gce://b" }, true},
		"bootcmdline":         {func(n *v1.Node) { n.Annotations[profile.BootCmdlineAnnotation] = "nosmt" }, true},
		"bootcmdline removed": {func(n *v1.Node) { n.Annotations = nil }, true},
	} {
		var tracker profile.Tracker
		n := node("n", set{"a": ""})
		n.Annotations, n.Spec.ProviderID = set{profile.BootCmdlineAnnotation: ""}, "gce://a"
		if !tracker.SetNode(n) {
			t.Errorf("%s: a new node is no change", name)
		}
		c.edit(n) // in place: the tracker must have its own copy
		if got := tracker.SetNode(n); got != c.want {
			t.Errorf("%s: changed is %v", name, got)
		}
		if !tracker.RemoveNode("n") || tracker.RemoveNode("n") || tracker.State() != 0 {
			t.Errorf("%s: the node was not removed exactly once, with all its state", name)
		}
	}
}

func TestPodChanges(t *testing.T) {
	var tracker profile.Tracker
	x := set{"app": "x"}
	step := func(what string, got []string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Errorf("%s: changed %q, want %q", what, got, want)
		}
	}
	step("nil", tracker.SetPod(nil))
	step("unbound", tracker.SetPod(pod("a", "", x)))
	step("bound", tracker.SetPod(pod("a", "n2", x)), "n2")
	step("again", tracker.SetPod(pod("a", "n2", x)))
	step("a twin", tracker.SetPod(pod("b", "n2", x)))
	step("one twin goes", tracker.RemovePod("default", "a"))
	step("unknown", tracker.RemovePod("other", "b"))
	step("the name moves", tracker.SetPod(pod("b", "n1", x)), "n1", "n2")
	step("the last goes", tracker.RemovePod("", "b"), "n1")

	if _, err := tracker.Choose(compile(t, nil), "n1"); !errors.Is(err, profile.ErrUnknownNode) {
		t.Errorf("got %v, want ErrUnknownNode", err)
	}
}

// A node with thousands of labels takes the bisecting path of the counts.
func TestCrowdedNodeFromManyGoroutines(t *testing.T) {
	const pods = 2000
	var tracker profile.Tracker
	tracker.SetNode(node("n", nil))
	var rules []profile.Rule
	var want []string
	for i := range pods {
		id := strconv.Itoa(i)
		rules = append(rules, rule(id, 1, onPod("id", id)))
		if i%3 != 0 {
			want = append(want, id)
		}
	}
	compiled := compile(t, nil, tuned("default", rules...))
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := worker; i < pods; i += 4 {
				tracker.SetPod(pod(strconv.Itoa(i), "n", set{"id": strconv.Itoa(i)}))
			}
			if _, err := tracker.ChooseAll(compiled); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i := 0; i < pods; i += 3 {
		tracker.RemovePod("", strconv.Itoa(i))
	}
	choice, err := tracker.Choose(compiled, "n")
	got := []string{choice.Profile}
	for _, tie := range choice.Ties {
		got = append(got, tie.Profile)
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
}
