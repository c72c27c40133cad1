package gang_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/gang"
)

func TestKeyOf(t *testing.T) {
	// Each pod carries its own marker and every weaker one.
	markers := []struct {
		mark edit
		want gang.Key
	}{
		{percent("junk"), gang.Key{Source: gang.Percent, Name: "p", Kind: "Pod"}},
		{ownedBy("batch/v1", "Job"), gang.Key{Source: gang.Percent, Name: "owner", Kind: "Job", UID: "u1"}},
		{labelled(gang.KueueGroupKey, "kl"), gang.Key{Source: gang.Kueue, Name: "kl"}},
		{annotated(gang.KueueGroupKey, "ka"), gang.Key{Source: gang.Kueue, Name: "ka"}},
		{labelled(gang.CoschedulingGroupKey, "c"), gang.Key{Source: gang.Coscheduling, Name: "c"}},
		{annotated(gang.VolcanoGroupKey, "v"), gang.Key{Source: gang.Volcano, Name: "v"}},
		{native, gang.Key{Source: gang.Native, Name: "g"}},
	}
	p := pod("p")
	for _, none := range []*v1.Pod{nil, p, pod("p", labelled(gang.CoschedulingGroupKey, ""))} {
		if key, ok := gang.KeyOf(none); ok {
			t.Errorf("a pod without a marker is in %v", key)
		}
	}
	for _, m := range markers {
		if n := testing.AllocsPerRun(5, func() { gang.KeyOf(p) }); n > 0 {
			t.Errorf("KeyOf allocates %v times", n)
		}
		m.mark(p)
		m.want.Namespace = "default"
		if got, ok := gang.KeyOf(p); !ok || got != m.want {
			t.Errorf("got %#v, want %#v", got, m.want)
		}
	}
}

func TestResolve(t *testing.T) {
	roles := func(minimum int) *gang.Group {
		return &gang.Group{Minimum: minimum, TaskMinimums: map[string]int{"ps": 1, "worker": 2}}
	}
	kueue := func(name, count string, edits ...edit) *v1.Pod {
		return pod(name, append(edits, labelled(gang.KueueGroupKey, "g"), annotated(gang.KueueCountKey, count))...)
	}
	tests := []struct {
		name    string
		group   *gang.Group
		members []*v1.Pod
		want    *gang.Gang
		err     error
		message string
	}{
		{
			name: "running and succeeded members count, unless they are being deleted", group: &gang.Group{Minimum: 3},
			members: []*v1.Pod{
				pod("a", native, bound), pod("b", native, bound, deleting), pod("c", native, phase(v1.PodSucceeded)),
				pod("d", native, bound, phase(v1.PodFailed)), nil, pod("e", native),
			},
			want: &gang.Gang{Minimum: 3, Counted: 2, Need: 1},
		},
		{
			name: "gated, deleted and failed pods never count", group: &gang.Group{Minimum: 2},
			members: []*v1.Pod{pod("a", native), pod("b", native, gated), pod("c", native, deleting), pod("d", native, phase(v1.PodFailed))},
			err:     gang.ErrWaiting, message: "native gang default/g: has 1 of the 2 members",
		},
		{name: "missing group", members: pods("p", 2, native), err: gang.ErrWaiting, message: "not found"},
		{
			name:    "empty group name",
			members: pods("p", 1, func(p *v1.Pod) { p.Spec.SchedulingGroup = &v1.PodSchedulingGroup{} }),
			err:     gang.ErrInvalid, message: "podGroupName",
		},
		{name: "minimum of 0", group: &gang.Group{}, members: pods("p", 2, native), err: gang.ErrInvalid, message: "minimum is 0"},
		{name: "basic is no gang", group: &gang.Group{Basic: true}, members: pods("p", 2, native)},
		{
			name: "basic keeps its topology", group: &gang.Group{Basic: true, Required: []string{"rack"}}, members: pods("p", 2, native),
			want: &gang.Gang{Minimum: 1, Need: 1, Required: []string{"rack"}},
		},
		{
			name: "three workers do not stand in for a ps", group: roles(3), members: pods("w", 3, native, task("worker")),
			err: gang.ErrWaiting, message: `task "ps" has 0 of the 1`,
		},
		{
			name: "below the sum of the tasks any pods do", group: roles(2), members: pods("w", 2, native, task("worker")),
			want: &gang.Gang{Minimum: 2, Need: 2},
		},
		{
			name: "a task is short though the total is met", group: roles(3),
			members: append(pods("w", 4, native, task("worker"), bound), pod("ps", native, task("ps"))),
			want: &gang.Gang{
				Minimum: 3, Counted: 4, Need: 1,
				TaskNeed: map[string]int{"ps": 1}, TaskSpare: map[string]int{"ps": 0, "worker": 2},
			},
		},
		{
			name: "task minimums whose sum overflows", members: pods("p", 1, native),
			group: &gang.Group{Minimum: 1, TaskMinimums: map[string]int{"a": math.MaxInt, "b": math.MaxInt}},
			want:  &gang.Gang{Minimum: 1, Need: 1},
		},
		{
			name: "rank from the members", group: &gang.Group{Minimum: 1},
			members: []*v1.Pod{pod("a", native, priority(-5), created(3)), pod("b", native, priority(-2), created(7))},
			want:    &gang.Gang{Minimum: 1, Need: 1, Priority: -2, Created: at(3).Time},
		},
		{
			name: "topology from the group and any member", group: &gang.Group{Minimum: 1, Required: []string{"zone"}},
			members: []*v1.Pod{
				pod("a", native, annotated(gang.RequiredTopologyKey, "block"), annotated(gang.PreferredTopologyKey, "rack")),
				pod("b", native, annotated(gang.RequiredTopologyKey, "zone"), annotated(gang.PreferredTopologyKey, "block")),
			},
			want: &gang.Gang{Minimum: 1, Need: 1, Required: []string{"block", "zone"}, Preferred: []string{"rack"}},
		},
		{
			name: "malformed topology key", group: &gang.Group{Minimum: 1},
			members: pods("p", 1, native, annotated(gang.RequiredTopologyKey, "")), err: gang.ErrInvalid, message: "topology key",
		},
		{
			name: "Kueue ignores the count of a failed member", members: []*v1.Pod{kueue("a", "2"), kueue("b", "2"), kueue("c", "9", phase(v1.PodFailed))},
			want: &gang.Gang{Minimum: 2, Need: 2},
		},
		{name: "Kueue counts differ", members: []*v1.Pod{kueue("b", "3"), kueue("a", "2")}, err: gang.ErrInvalid, message: `2 on pod "a" but 3 on pod "b"`},
		{name: "Kueue count of 0", members: []*v1.Pod{kueue("a", "0")}, err: gang.ErrInvalid, message: gang.KueueCountKey},
		{name: "Kueue count missing", members: []*v1.Pod{kueue("a", "")}, err: gang.ErrInvalid, message: gang.KueueCountKey},
		{name: "Kueue count too large", members: []*v1.Pod{kueue("a", "4294967297")}, err: gang.ErrInvalid, message: gang.KueueCountKey},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := resolve(t, tt.members, only(tt.group))
			if !errors.Is(err, tt.err) || !strings.Contains(fmt.Sprint(err), tt.message) {
				t.Fatalf("got error %v, want %v with %q", err, tt.err, tt.message)
			}
			if diff := cmp.Diff(tt.want, got, cmpopts.IgnoreFields(gang.Gang{}, "Key", "Candidates"), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestGroupOutranksMembers(t *testing.T) {
	group := &gang.Group{Minimum: 1, Priority: new(int32(3))}
	group.CreationTimestamp = at(9)
	g, err := resolve(t, pods("p", 1, native, priority(7), created(1)), only(group))
	if err != nil || g.Priority != 3 || !g.Created.Equal(at(9).Time) {
		t.Errorf("got %+v, %v; want the group's priority and creation time", g, err)
	}
}

func TestGangOrder(t *testing.T) {
	want := []*gang.Gang{
		{Priority: 1, Created: at(9).Time},
		{Need: 1, Created: at(5).Time, Key: gang.Key{Name: "z"}},
		{Need: 8, Created: at(6).Time, Key: gang.Key{Name: "a"}},
		{Need: 2, Created: at(6).Time, Key: gang.Key{Name: "b"}},
		{Need: 2, Created: at(6).Time, Key: gang.Key{Name: "b", Source: gang.Volcano}},
		{Created: at(1).Time},
	}
	for i, a := range want {
		for j, b := range want {
			if got := gang.Compare(a, b); (got < 0) != (i < j) || (got > 0) != (i > j) {
				t.Errorf("Compare(gang %d, gang %d) = %d", i, j, got)
			}
		}
	}
}

// Admits must agree with counting heads directly, whatever the order of the input.
func TestResolveAgainstHeadCount(t *testing.T) {
	states := []edit{func(*v1.Pod) {}, func(*v1.Pod) {}, bound, gated, deleting, phase(v1.PodSucceeded), phase(v1.PodFailed)}
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.IntRange(0, 2).Draw(t, "a"), rapid.IntRange(0, 2).Draw(t, "b")
		group := &gang.Group{Minimum: rapid.IntRange(1, 5).Draw(t, "minimum"), TaskMinimums: map[string]int{"a": a, "b": b}}
		var members []*v1.Pod
		counted, possible := map[string]int{}, map[string]int{}
		for i := range rapid.IntRange(0, 12).Draw(t, "members") {
			role, state := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "task"), rapid.IntRange(0, 6).Draw(t, "state")
			members = append(members, pod(strconv.Itoa(i), task(role), states[state]))
			if state == 2 || state == 5 {
				counted[role]++
			}
			if state <= 2 || state == 5 {
				possible[role]++
			}
		}
		enough := func(n map[string]int) bool {
			return n["a"]+n["b"] >= group.Minimum && (group.Minimum < a+b || n["a"] >= a && n["b"] >= b)
		}
		key, input := gang.Key{Name: "g"}, slices.Clone(members)
		g, err := gang.Resolve(key, input, only(group))
		again, errAgain := gang.Resolve(key, rapid.Permutation(members).Draw(t, "order"), only(group))
		if !cmp.Equal(g, again) || fmt.Sprint(err) != fmt.Sprint(errAgain) || !slices.Equal(input, members) {
			t.Fatal("the input's order changed, or changed the result")
		}
		if (err == nil) != enough(possible) {
			t.Fatalf("got error %v with %v possible", err, possible)
		}
		if err != nil {
			return
		}
		for i := 0; ; i++ {
			if got := g.Admits(g.Candidates[:i]); got != enough(counted) {
				t.Fatalf("Admits = %v with %v", got, counted)
			}
			if i == len(g.Candidates) {
				break
			}
			counted[g.Candidates[i].Task]++
		}
	})
}

func BenchmarkResolve(b *testing.B) {
	members := pods("job-worker", 10_000, native, task("worker"))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	lookup := only(&gang.Group{Minimum: len(members), TaskMinimums: map[string]int{"worker": len(members)}})
	b.Run("members=10000", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := gang.Resolve(gang.Key{Name: "g"}, members, lookup); err != nil {
				b.Fatal(err)
			}
		}
	})
}
