package rollout_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/rollout"
)

func TestFenceposts(t *testing.T) {
	for _, tt := range []struct {
		surge, unavailable string
		want               rollout.Limits
	}{
		{"25%", "25%", rollout.Limits{Replicas: 10, Surge: 3, Unavailable: 2}},
		{"0%", "1%", rollout.Limits{Replicas: 2, Unavailable: 1}},
		{"7", "9", rollout.Limits{Replicas: 3, Surge: 7, Unavailable: 3}},
		{"25%", "25%", rollout.Limits{}},
		{"200%", "100%", rollout.Limits{Replicas: 3, Surge: 6, Unavailable: 3}},
	} {
		if got, err := deployment(tt.want.Replicas, tt.surge, tt.unavailable).Limits(); got != tt.want || err != nil {
			t.Errorf("%s/%s: got %+v, %v; want %+v", tt.surge, tt.unavailable, got, err, tt.want)
		}
	}
}

func TestBadInput(t *testing.T) {
	with := func(edit func(*rollout.Deployment)) *rollout.Deployment { return deployment(3, "1", "1", edit) }
	good := deployment(3, "1", "1")
	for _, tt := range []struct {
		d       *rollout.Deployment
		sets    []*rollout.Set
		message string
	}{
		{nil, nil, "nil"},
		{with(func(d *rollout.Deployment) { d.MaxSurge = new(intstr.FromString("5")) }), nil, `Deployment default/web: maxSurge is "5"`},
		{deployment(3, "x%", "1"), nil, "maxSurge"},
		{deployment(3, "-1", "1"), nil, "maxSurge"},
		{deployment(3, "1", "-1%"), nil, "maxUnavailable"},
		{deployment(3, "1", "101%"), nil, "maxUnavailable"},
		{deployment(3, "0%", "0"), nil, "both 0"},
		{deployment(-1, "1", "1", recreate), nil, "replicas"},
		{deployment(math.MaxInt32, "1", "1"), nil, "limit"},
		{with(func(d *rollout.Deployment) { d.Strategy = "BlueGreen" }), nil, "strategy"},
		{with(func(d *rollout.Deployment) { d.Kind = 9 }), nil, "kind"},
		{with(func(d *rollout.Deployment) { d.HistoryLimit = new(int32(-1)) }), nil, "revisionHistoryLimit"},
		{with(func(d *rollout.Deployment) { d.Template = rollout.Template{Machine: []byte("{")} }), nil, "template"},
		{good, sets(set("a", -1)), "negative"},
		{good, sets(set("a", 1), set("a", 1)), "twice"},
		{good, sets(set("a", math.MaxInt32), set("b", math.MaxInt32)), "limit"},
		{good, sets(set("a", 1, note(rollout.Revision, "9223372036854775807"))), "revision"},
	} {
		if _, err := tt.d.Next(tt.sets); !errors.Is(err, rollout.ErrInvalid) || !strings.Contains(err.Error(), tt.message) {
			t.Errorf("got %v, want ErrInvalid with %q", err, tt.message)
		}
	}
}

func TestSizesAfterOneStep(t *testing.T) {
	stamped := func(desired, most int, s ...*rollout.Set) []*rollout.Set { return aged(s, sizedFor(desired, most)) }
	twins := func() []*rollout.Set {
		return []*rollout.Set{set("b", 2, sizedFor(3, 4)), set("a", 2, sizedFor(3, 4))}
	}
	status13 := func(d *rollout.Deployment) { d.Status.Replicas = 13 }
	deleted := func(d *rollout.Deployment) { d.DeletionTimestamp = &metav1.Time{} }
	unfinished := func(s *rollout.Set) { s.Status.Unfinished = 1 }
	tests := []struct {
		name string
		d    *rollout.Deployment
		sets []*rollout.Set
		want []int32
	}{
		{"scale up", deployment(15, "3", "2"), stamped(10, 13, set("old", 8), set("new", 5)), []int32{11, 7}},
		{"scale down", deployment(5, "3", "2"), stamped(10, 13, set("old", 8), set("new", 5)), []int32{5, 3}},
		{"scale to 0 has no surge", deployment(0, "3", "2"), stamped(10, 13, set("old", 8), set("new", 5)), []int32{0, 0}},
		{"three sets", deployment(50, "3", "2", paused), stamped(30, 33, set("a", 15), set("b", 13), set("new", 5)), []int32{24, 21, 8}},
		{"products beyond int32", deployment(60000, "0", "1"), stamped(50000, 50000, set("old", 10000), set("new", 40000)), []int32{12000, 48000}},
		{"max-replicas of 0 falls back to the status", deployment(15, "3", "2", status13), stamped(10, 0, set("old", 8), set("new", 5)), []int32{11, 7}},
		{"no base at all", deployment(15, "3", "2"), stamped(10, 0, set("old", 8), set("new", 5)), []int32{13, 5}},
		{"leftover passes on", deployment(2, "0", "1"), stamped(4, 4, set("a", 1), set("b", 1), set("c", 1), set("new", 1)), []int32{0, 0, 1, 1}},
		{"growth goes to the newest of equals", deployment(4, "1", "1", paused), stamped(4, 4, set("old", 2), set("new", 2)), []int32{2, 3}},
		{"equal ages grow by reversed name", deployment(4, "1", "1"), twins(), []int32{3, 2}},
		{"equal ages shrink by name", deployment(2, "1", "1"), twins(), []int32{2, 1}},
		{"a sole active set takes all", deployment(7, "3", "2"), stamped(5, 8, set("old", 5), set("new", 0)), []int32{7, 0}},
		{"with none active the new set grows", deployment(2, "1", "1", paused), sets(set("new", 0), set("old", 0)), []int32{2, 0}},
		{"or else the newest old one", deployment(2, "1", "1", paused), sets(set("a", 0), set("b", 0)), []int32{0, 2}},
		{"paused creates nothing", deployment(2, "1", "1", paused), nil, nil},
		{"saturated", deployment(3, "2", "1", paused), stamped(3, 5, set("old", 2), set("new", 3)), []int32{0, 3}},
		{"not yet saturated", deployment(3, "2", "1", paused), stamped(3, 5, set("old", 2), set("new", 3, available(2))), []int32{2, 3}},
		{"a stamp beyond int32 is absent", deployment(3, "1", "0"), sets(set("old", 3, note(rollout.DesiredReplicas, "4294967306"))), []int32{3, 1}},
		{"being deleted", deployment(9, "1", "1", deleted), stamped(3, 4, set("old", 3)), []int32{3}},

		{"a created set lets the step go on", deployment(10, "3", "2"), append(sets(set("old", 10)), nil), []int32{8, 3}},
		{"growing an existing set ends the step", deployment(10, "3", "2"), sets(set("old", 10), set("new", 0)), []int32{10, 3}},
		{"second step", deployment(10, "3", "2"), sets(set("old", 8), set("new", 3, available(0))), []int32{8, 5}},
		{"then nothing", deployment(10, "3", "2"), sets(set("old", 8), set("new", 5, available(0))), []int32{8, 5}},
		{"until one is available", deployment(10, "3", "2"), sets(set("old", 8), set("new", 5, available(1))), []int32{7, 5}},
		{"a new set above replicas drops", deployment(3, "1", "1"), sets(set("old", 1), set("new", 5)), []int32{1, 3}},
		{"unhealthy replicas go first", deployment(10, "0", "2"), sets(set("a", 5), set("b", 5, available(3)), set("new", 0)), []int32{5, 3, 0}},
		{
			"a stale status costs no healthy replica", deployment(10, "1", "2"),
			sets(set("a", 2, available(0)), set("b", 5, available(8)), set("new", 4, available(2))), []int32{1, 5, 4},
		},

		{"Recreate empties first", deployment(3, "1", "1", recreate), sets(set("old", 3)), []int32{0}},
		{"Recreate waits for the status", deployment(3, "1", "1", recreate), sets(set("old", 0, func(s *rollout.Set) { s.Status.Replicas = 1 })), []int32{0}},
		{"Recreate waits for terminating pods", deployment(3, "1", "1", recreate), sets(set("old", 0, unfinished), set("new", 0)), []int32{0, 0}},
		{"Recreate then creates", deployment(3, "1", "1", recreate), sets(set("old", 0)), []int32{0, 3}},
		{"Recreate ignores scaling among several", deployment(9, "1", "1", recreate), stamped(3, 4, set("old", 2), set("new", 2)), []int32{0, 2}},
		{"no rolling block and nil replicas", &rollout.Deployment{Strategy: rollout.Recreate, Template: template("new")}, sets(set("new", 0)), []int32{1}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, got := sync(t, tt.d, tt.sets)
			if diff := cmp.Diff(tt.want, sizes(got)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestStaleStampDoesNotBlockTheRollout(t *testing.T) {
	d := deployment(3, "1", "0")
	step, all := sync(t, d, sets(set("old", 3, sizedFor(5, 6))))
	if want := set("old", 3, sizedFor(3, 4)).Annotations; step.Create != nil || !cmp.Equal(want, all[0].Annotations) {
		t.Fatalf("got %+v, want only a fresh stamp", step)
	}
	step, _ = sync(t, d, all)
	if step.Create == nil {
		t.Error("the rollout does not start")
	}
}

func TestScalingStampsEvenWithoutChange(t *testing.T) {
	_, all := sync(t, deployment(4, "1", "1"), aged(sets(set("a", 3), set("b", 2)), sizedFor(3, 5)))
	if want := aged(sets(set("a", 3), set("b", 2)), sizedFor(4, 5)); !cmp.Equal(want, all) {
		t.Errorf("(-want +got):\n%s", cmp.Diff(want, all))
	}
}

func TestSplit(t *testing.T) {
	twin := set("twin", 1, func(s *rollout.Set) { s.Template = template("new"); s.Template.Labels["pod-template-hash"] = "x" })
	byAge := sets(set("a", 0), twin, set("new", 1), set("b", 2))
	backing := []*rollout.Set{byAge[3], nil, byAge[2], byAge[1], byAge[0], set("beyond the length", 0)}
	before := slices.Clone(backing)

	newSet, old := deployment(1, "1", "1").Split(backing[:5])
	if newSet != twin || !slices.Equal(old, []*rollout.Set{byAge[0], byAge[2], byAge[3]}) {
		t.Errorf("got new %v and old %v", newSet, old)
	}
	if active := rollout.Active(backing[:5]); !slices.Equal(active, []*rollout.Set{byAge[3], byAge[2], byAge[1]}) {
		t.Errorf("got active %v", active)
	}
	if !slices.Equal(before, backing) {
		t.Error("the caller's slice changed")
	}
}

func TestStatus(t *testing.T) {
	d := deployment(4, "1", "1")
	d.Generation = 7
	got, err := d.Observe(sets(set("old", 3, available(2)), set("new", 2, available(0))))
	want := rollout.Status{
		ObservedGeneration: 7, Replicas: 5, Updated: 2, Ready: 5, Available: 2, Unavailable: 3,
		AvailableReason: "MinimumReplicasUnavailable", ProgressReason: "FoundNewReplicaSet",
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil || d.Complete(got) {
		t.Errorf("error %v, complete %v (-want +got):\n%s", err, d.Complete(got), diff)
	}

	got, _ = d.Observe(sets(set("new", 4)))
	if !d.Complete(got) || got.AvailableReason != "MinimumReplicasAvailable" || got.ProgressReason != "NewReplicaSetAvailable" {
		t.Errorf("got %+v, want complete", got)
	}
	d.Generation, d.Paused = 8, true
	if d.Complete(got) {
		t.Error("an outdated status is complete")
	}
	got, _ = d.Observe(nil)
	if got.ProgressReason != "DeploymentPaused" {
		t.Errorf("got %+v, want paused", got)
	}
}

func TestPruning(t *testing.T) {
	done := func() *rollout.Set { return set("new", 1, revision(9)) }
	unobserved := func(s *rollout.Set) { s.Generation = 2 }
	leaving := func(s *rollout.Set) { s.DeletionTimestamp = &metav1.Time{} }
	tests := []struct {
		name   string
		limit  int32
		paused bool
		sets   []*rollout.Set
		want   []string
	}{
		{"by revision, not age", 1, false, sets(set("A", 0, revision(3)), set("B", 0, revision(2)), done()), []string{"B"}},
		{"not while rolling", 0, false, sets(set("A", 0), set("new", 1, available(0))), nil},
		{"while paused", 0, true, sets(set("A", 0), set("B", 1)), []string{"A"}},
		{"not a set that scaling revives", 0, true, sets(set("A", 0), set("B", 0)), []string{"A"}},
		{"none takes the place of one that must stay", 1, false, sets(set("A", 0, unobserved), set("B", 0), done()), nil},
		{"sets being deleted do not count", 1, false, sets(set("A", 0), set("B", 0, leaving), done()), nil},
	}
	for _, tt := range tests {
		d := deployment(1, "1", "0")
		d.HistoryLimit, d.Paused = &tt.limit, tt.paused
		if step, _ := sync(t, d, tt.sets); !slices.Equal(step.Delete, tt.want) {
			t.Errorf("%s: deleted %v, want %v", tt.name, step.Delete, tt.want)
		}
	}
}
