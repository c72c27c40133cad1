package gang_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/gang"
)

func TestIndexOf(t *testing.T) {
	for p, want := range map[*v1.Pod]int{
		pod("tf-worker-2"): 2, pod("my-tf-worker-010"): 10,
		pod("tf-worker-2", annotated(gang.VolcanoIndexKey, "7")): 7, pod("solo", labelled(gang.VolcanoIndexKey, "0")): 0,
		pod("web-0"): -1, pod("web-7d9f-x2k4z"): -1, pod("a-b-"): -1, pod("a-b-99999999999999999999"): -1,
	} {
		if got, ok := gang.IndexOf(p); ok != (want >= 0) || ok && got != want {
			t.Errorf("%s: got %d, %v; want %d", p.Name, got, ok, want)
		}
	}
}

func TestMemberOrder(t *testing.T) {
	members := []*v1.Pod{
		pod("solo", native, created(2)), pod("j-w-10", native, created(0)), pod("j-w-2", native, created(1)),
		pod("j-w-1", native, created(3)), pod("b", native, created(4)), pod("a", native, created(4)),
	}
	g, err := resolve(t, members, only(&gang.Group{Minimum: 1}))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range g.Candidates {
		got = append(got, m.Pod.Name)
	}
	if diff := cmp.Diff([]string{"j-w-1", "j-w-2", "j-w-10", "solo", "a", "b"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMemberOrderIsTotal(t *testing.T) {
	genPod := rapid.Custom(func(t *rapid.T) *v1.Pod {
		return pod(rapid.StringMatching(`(j-)?[vw]-(x|0?[12]|10)`).Draw(t, "name"), created(rapid.Int64Range(1, 3).Draw(t, "created")))
	})
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.SliceOfDistinct(genPod, (*v1.Pod).GetName).Draw(t, "members")
		slices.SortFunc(members, gang.CompareMembers)
		for i, a := range members {
			for j, b := range members {
				if c := gang.CompareMembers(a, b); (c < 0) != (i < j) || (c > 0) != (i > j) {
					t.Fatalf("%s at %d and %s at %d compare as %d", a.Name, i, b.Name, j, c)
				}
			}
		}
	})
}

func TestVolcanoNames(t *testing.T) {
	job := &gang.Job{ObjectMeta: metav1.ObjectMeta{Name: "tf", Namespace: "lab", UID: "u1"}, Spec: gang.JobSpec{Tasks: []gang.Task{
		{Name: "worker", Replicas: 3},
		{Replicas: 2, Template: v1.PodTemplateSpec{Spec: v1.PodSpec{Hostname: "h", Subdomain: "s"}}},
		{Name: "worker", Replicas: 9},
	}}}
	names := func(task string) string { return strings.Join(slices.Collect(job.PodNames(task)), " ") }
	jobOfPod, _ := gang.JobOf(pod("p", annotated(gang.VolcanoJobKey, "tf")))
	for _, tt := range [][2]string{
		{names("worker"), "tf-worker-0 tf-worker-1 tf-worker-2"},
		{names("default1"), "tf-default1-0 tf-default1-1"},
		{names("unknown"), ""},
		{job.DomainName("worker", 2), "tf-worker-2.tf"},
		{job.DomainName("default1", 1), "h.s"},
		{job.Key(), "lab/tf"},
		{job.GroupName(), "tf-u1"},
		{jobOfPod, "default/tf"},
		{gang.TaskOf(pod("p")), "default"},
		{gang.TaskOf(pod("p", labelled(gang.VolcanoTaskKey, "l"))), "l"},
		{gang.TaskOf(pod("p", labelled(gang.VolcanoTaskKey, "l"), task("a"))), "a"},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %q, want %q", tt[0], tt[1])
		}
	}
	if task, i := job.Task("worker"); i != 0 || task.Replicas != 3 {
		t.Errorf("got %+v at %d, want the first worker", task, i)
	}
	if _, i := job.Task("unknown"); i != -1 {
		t.Errorf("an unknown task is at %d", i)
	}
	if _, err := job.Group(); err == nil {
		t.Error("a job with two tasks of one name has a group")
	}
}

func TestClaimNames(t *testing.T) {
	job, random := &gang.Job{ObjectMeta: metav1.ObjectMeta{Name: "tf"}}, rand.NewChaCha8([32]byte{})
	form, seen := regexp.MustCompile(`^tf-pvc-[0-9a-z]{12}$`), map[string]bool{}
	for range 100 {
		name, err := job.ClaimName(random)
		if err != nil || !form.MatchString(name) || seen[name] {
			t.Fatalf("got %q, %v; seen before: %v", name, err, seen[name])
		}
		seen[name] = true
	}
	for _, n := range []int{-1, 0, 1, 300} {
		if s, err := gang.RandomSuffix(random, n); err != nil || len(s) != max(0, n) {
			t.Errorf("length %d: got %q, %v", n, s, err)
		}
	}
	if _, err := job.ClaimName(strings.NewReader("short")); err == nil {
		t.Error("an exhausted source gave a name")
	}
}
