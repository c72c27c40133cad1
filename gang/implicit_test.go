package gang_test

import (
	"errors"
	"math"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/gang"
)

func TestPercentMinimum(t *testing.T) {
	for _, tt := range []struct {
		percent string
		size    int32
		want    int
	}{
		{"75", 4, 3}, {"80", 5, 4}, {"50", 3, 1}, {"29", 100, 29}, {"58", 50, 29}, {"10", 5, 1}, {"50", 1, 1},
		{"0", 5, 0}, {"100", 0, 0}, {"100", math.MaxInt32, math.MaxInt32},
	} {
		if got, err := gang.PercentMinimum(tt.percent, tt.size); got != tt.want || err != nil {
			t.Errorf("%s%% of %d = %d, %v; want %d", tt.percent, tt.size, got, err, tt.want)
		}
	}
	for _, bad := range []string{"-50", "80%", "abc", "101", "", "+5", " 5", "5.0", "4294967346"} {
		if _, err := gang.PercentMinimum(bad, 4); !errors.Is(err, gang.ErrInvalid) {
			t.Errorf("%q: got %v, want ErrInvalid", bad, err)
		}
	}
}

func TestPercentIsTheFloor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, n := rapid.Int64Range(1, 100).Draw(t, "p"), rapid.Int32Min(1).Draw(t, "n")
		got, err := gang.PercentMinimum(strconv.FormatInt(p, 10), n)
		m, exact := int64(got), p*int64(n)
		if err != nil || m < 1 || m > int64(n) || m > 1 && 100*m > exact || 100*(m+1) <= exact {
			t.Fatalf("got %d, %v", got, err)
		}
	})
}

func TestPercentOfController(t *testing.T) {
	set := func(replicas *int32, meta metav1.ObjectMeta) gang.Lookup {
		return gang.Lookup{ReplicaSet: func(namespace, name string) *appsv1.ReplicaSet {
			if namespace != "default" || name != "owner" {
				return nil
			}
			return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: replicas}}
		}}
	}
	sized := func(n int32) gang.Lookup { return set(&n, metav1.ObjectMeta{UID: "u1"}) }
	job := func(parallelism int32, completions *int32, succeeded int32) gang.Lookup {
		return gang.Lookup{Job: func(string, string) *batchv1.Job {
			return &batchv1.Job{
				Spec:   batchv1.JobSpec{Parallelism: &parallelism, Completions: completions},
				Status: batchv1.JobStatus{Succeeded: succeeded},
			}
		}}
	}
	deployment := gang.Lookup{Deployment: func(string, string) *appsv1.Deployment {
		return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(4))}}
	}}
	bystander := func(p *v1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "other"}} }
	ofSet, ofJob, all := ownedBy("apps/v1", "ReplicaSet"), ownedBy("batch/v1", "Job"), percent("100")

	tests := []struct {
		name          string
		members       []*v1.Pod
		lookup        gang.Lookup
		minimum, need int // 0, 0 for no gang
		err           error
	}{
		{"the controller is the second owner", pods("p", 4, all, bystander, ofSet), sized(4), 4, 4, nil},
		{"before scaling from 10", pods("p", 10, all, ofSet), sized(10), 10, 10, nil},
		{"after scaling to 4", pods("p", 10, all, ofSet), sized(4), 4, 4, nil},
		{"nil replicas", pods("p", 2, all, ofSet), set(nil, metav1.ObjectMeta{}), 1, 1, nil},
		{"size 0", pods("p", 2, all, ofSet), sized(0), 0, 0, nil},
		{"0 percent needs no controller", pods("p", 2, percent("0")), gang.Lookup{}, 0, 0, nil},
		{"the largest percent wins", append(pods("p", 3, percent("9"), ofSet), pod("q", percent("75"), ofSet)), sized(4), 3, 3, nil},
		{"Deployment", pods("p", 4, percent("75"), ownedBy("apps/v1", "Deployment")), deployment, 3, 3, nil},
		{"completions cap parallelism", pods("p", 3, all, ofJob), job(10, new(int32(3)), 0), 3, 3, nil},
		{"deleted successes count, once", append(pods("p", 2, all, ofJob), pod("q", all, ofJob, phase(v1.PodSucceeded))), job(4, nil, 2), 4, 2, nil},
		{"the look-up fails", pods("p", 4, all, ofSet), gang.Lookup{}, 0, 0, gang.ErrWaiting},
		{"the controller was replaced", pods("p", 4, all, ofSet), set(nil, metav1.ObjectMeta{UID: "u2"}), 0, 0, gang.ErrWaiting},
		{"one malformed member", append(pods("p", 4, all, ofSet), pod("q", percent("80%"), ofSet)), sized(4), 0, 0, gang.ErrInvalid},
		{"negative size", pods("p", 1, all, ofSet), sized(-1), 0, 0, gang.ErrInvalid},
		{"no controller", pods("p", 1, all, bystander), sized(1), 0, 0, gang.ErrInvalid},
		{"another kind", pods("p", 1, all, ownedBy("apps/v1", "StatefulSet")), sized(1), 0, 0, gang.ErrInvalid},
		{"a Job of another group", pods("p", 1, all, ownedBy("batch.volcano.sh/v1alpha1", "Job")), job(1, nil, 0), 0, 0, gang.ErrInvalid},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			g, err := resolve(t, tt.members, tt.lookup)
			if !errors.Is(err, tt.err) || (g == nil) != (tt.minimum == 0) {
				t.Fatalf("got %+v, %v; want minimum %d, %v", g, err, tt.minimum, tt.err)
			}
			if g != nil && (g.Minimum != tt.minimum || g.Need != tt.need) {
				t.Errorf("got minimum %d and need %d, want %d and %d", g.Minimum, g.Need, tt.minimum, tt.need)
			}
		})
	}
}
