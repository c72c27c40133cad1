package flowsched_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

func TestForecast(t *testing.T) {
	type story = rolloutStory
	full := func() *story { return newRolloutStory(3, 1, 3) }
	roomy := func() *story { return newRolloutStory(3, 4, 3) }
	tests := []struct {
		name    string
		story   *story
		blocked flowsched.Reason // empty: complete
		fixes   []string
		warning string
	}{
		{name: "room to surge", story: roomy()},
		{name: "a long queue of new pods moves one at a time", story: newRolloutStory(9, 1, 9).bounds("100%", "1")},
		{name: "one old pod makes room for many new ones", story: newRolloutStory(6, 5, 6).old(requestCPUs(5)).bounds("100%", "1")},
		{
			name: "one replica per host", story: roomy().both(keepApart(v1.LabelHostname)),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"},
		},
		{name: "apart within a revision only", story: roomy().both(keepApart(v1.LabelHostname, "pod-template-hash"))},
		{
			name: "the old pods still repel", story: roomy().old(keepApart(v1.LabelHostname)).next(keepApart(v1.LabelHostname, "pod-template-hash")),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"},
		},
		{
			name: "no copy of a node is in a new zone", story: roomy().both(keepApart(v1.LabelTopologyZone)),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1"},
		},
		{name: "Recreate needs no room", story: full().edit(func(s *story) { s.d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })},
		{name: "no surge", story: full().bounds("0", "1")},
		{
			name: "scaled down in the same edit", story: newRolloutStory(1, 8, 7).bounds("1", "0").next(requestCPUs(3)).scaleTo(2),
		},
		{
			name: "pods grow beyond the cluster", story: newRolloutStory(2, 2, 4).next(requestCPUs(2)),
			blocked: flowsched.CannotFit, fixes: []string{"add 2 nodes like n0"},
		},
		{
			name: "a whole node must be cleared first", story: newRolloutStory(2, 3, 6).bounds("0", "1").next(requestCPUs(0)).next(func(s *v1.PodSpec) {
				s.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
					TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pod-template-hash": "old"}},
				}}}}
			}),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 5", "add a node like n0"},
		},
		{name: "no node is big enough", story: roomy().next(requestCPUs(5)), blocked: flowsched.CannotFit},
		{
			name: "a new node brings its daemons", story: newRolloutStory(1, 3, 2).next(requestCPUs(3)).edit(func(s *story) {
				s.bystander("agent", "n0", 1).OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
			}),
			blocked: flowsched.CannotFit,
		},
		{
			name: "an older pending pod takes the room that is freed", story: full().bounds("0", "1").edit(func(s *story) { s.bystander("rival", "", 1) }),
			blocked: flowsched.CannotFit, fixes: []string{"add a node like n0"},
		},
		{name: "a pod that can never fit takes nothing", story: full().bounds("0", "1").edit(func(s *story) { s.bystander("giant", "", 9) })},
		{
			name: "terminating pods leave", story: newRolloutStory(1, 2, 1).edit(func(s *story) { s.bystander("leaving", "n0", 1).DeletionTimestamp = new(metav1.Unix(1, 0)) }),
		},
		{
			name: "new pods get the sidecar that old ones got", story: newRolloutStory(1, 3, 1).edit(func(s *story) { s.injected = true }),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"},
		},
		{
			name: "a priority class is learnt from a running pod", story: roomy().next(func(s *v1.PodSpec) { s.PriorityClassName = "high" }).edit(func(s *story) {
				pod := s.bystander("other", "n0", 0)
				pod.Spec.PriorityClassName, pod.Spec.Priority = "high", new(int32(5))
			}),
		},
		{name: "an unknown priority class", story: roomy().next(func(s *v1.PodSpec) { s.PriorityClassName = "high" }), blocked: flowsched.Invalid},
		{
			name: "admission refuses", story: roomy().edit(func(s *story) { s.config.Admit = func(*v1.Pod) (*v1.Pod, error) { return nil, errors.New("no") } }),
			blocked: flowsched.Invalid,
		},
		{
			name: "preemption makes room", story: newRolloutStory(1, 2, 1).both(func(s *v1.PodSpec) { s.Priority = new(int32(5)) }).edit(func(s *story) {
				s.bystander("victim", "n0", 1)
				s.config.Preempt = true
			}),
		},
		{
			name: "new pods preempt old ones", story: full().next(func(s *v1.PodSpec) { s.Priority = new(int32(5)) }).edit(func(s *story) { s.config.Preempt = true }),
		},
		{name: "another scheduler's pods", story: roomy().edit(func(s *story) { s.config.SchedulerName = "ours" })},
		{
			name: "a fixed node must have room", story: newRolloutStory(2, 1, 1).both(func(s *v1.PodSpec) { s.NodeName = "n0" }),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1"},
		},
		{
			name: "a gang of the whole new set", story: newRolloutStory(5, 1, 4).bounds("2", "0").edit(func(s *story) {
				s.d.Spec.Template.Annotations = map[string]string{gang.PercentKey: "100"}
			}),
			blocked: flowsched.GangDoesNotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"},
		},
		{
			name: "ephemeral claims are created", story: roomy().next(func(s *v1.PodSpec) {
				s.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{}}}}}
			}).edit(func(s *story) {
				s.snapshot.StorageClasses = []*storagev1.StorageClass{{
					ObjectMeta:  metav1.ObjectMeta{Name: "fast", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
					Provisioner: "example.com/disk", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
				}}
			}),
		},
		{name: "paused", story: roomy().edit(func(s *story) { s.d.Spec.Paused = true }), warning: "resumed"},
		{
			name: "the ReplicaSet is missing", story: full().edit(func(s *story) { s.noSet = true }),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"}, warning: "taken to be old",
		},
		{
			name: "the pods are missing", story: full().edit(func(s *story) { s.noPods = true }),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"}, warning: "scheduled first",
		},
		{
			name: "only the status tells of replicas", story: full().edit(func(s *story) { s.noPods, s.noSet, s.d.Status.Replicas = true, true, 3 }),
			blocked: flowsched.CannotFit, fixes: []string{"set maxUnavailable to 1", "add a node like n0"}, warning: "in the status",
		},
		{name: "a first rollout", story: full().edit(func(s *story) { s.noPods, s.noSet = true, true }), warning: "first rollout"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			f := tt.story.forecast(t)
			var blocked flowsched.Reason
			if f.Blocked != nil {
				blocked = f.Blocked.Reason
			}
			if blocked != tt.blocked || (f.Outcome == flowsched.RolloutComplete) != (blocked == "") {
				t.Errorf("got %s, blocked by %+v; want reason %q", f.Outcome, f.Blocked, tt.blocked)
			}
			var fixes []string
			for _, fix := range f.Fixes {
				fixes = append(fixes, fix.Message)
			}
			if diff := cmp.Diff(tt.fixes, fixes); diff != "" {
				t.Errorf("fixes (-want +got):\n%s", diff)
			}
			if got := strings.Join(f.Warnings, "\n"); !strings.Contains(got, tt.warning) || tt.warning == "" && got != "" {
				t.Errorf("got warnings %q, want %q", got, tt.warning)
			}
		})
	}
}

func TestForecastSteps(t *testing.T) {
	f := newRolloutStory(10, 2, 10).forecast(t)
	var got [][3]int
	for _, s := range f.Steps {
		got = append(got, [3]int{s.Old, s.New, s.Available})
	}
	want := [][3]int{{8, 3, 8}, {8, 5, 8}, {3, 5, 8}, {3, 10, 8}, {0, 10, 10}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("old, new, available (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(v1.ResourceList{"cpu": resource.MustParse("3"), "pods": resource.MustParse("3")}, f.PeakExtra); diff != "" {
		t.Errorf("peak (-want +got):\n%s", diff)
	}
}

func TestForecastRemovesAnUnreadyPodFirst(t *testing.T) {
	s := newRolloutStory(3, 1, 3).bounds("1", "1")
	snapshot := s.build()
	snapshot.Pods[2].Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionFalse}}
	f, err := flowsched.ForecastRollout(t.Context(), snapshot, s.d, s.config)
	if err != nil {
		t.Fatal(err)
	}
	if first := f.Steps[0]; len(first.Removed) != 1 || first.Removed[0].Name != "web-old-2" || first.Available != 2 {
		t.Errorf("got first step %+v", first)
	}
}

// The new pods go to the node that has no old ones, and so end up uneven.
func TestForecastFinalSkew(t *testing.T) {
	s := newRolloutStory(3, 9, 2).bounds("100%", "0").both(spreadOver(v1.LabelHostname))
	snapshot := s.build()
	snapshot.Nodes, snapshot.Pods[1].Spec.NodeName = snapshot.Nodes[:2], "n0"
	f, err := flowsched.ForecastRollout(t.Context(), snapshot, s.d, s.config)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]flowsched.Skew{{TopologyKey: v1.LabelHostname, MaxSkew: 1, Skew: 2}}, f.Skews); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestForecastSelectsDeployments(t *testing.T) {
	s := newRolloutStory(3, 4, 3)
	snapshot := s.build()
	live := s.d.DeepCopy()
	live.Spec.Template.Spec = s.oldSpec
	snapshot.Deployments = []*appsv1.Deployment{live}
	if all, err := flowsched.ForecastRollouts(t.Context(), snapshot, s.config); err != nil || len(all) != 0 {
		t.Errorf("an unchanged Deployment: got %v, %v", all, err)
	}

	s.d.Spec.Replicas = nil
	f, err := flowsched.ForecastRollout(t.Context(), snapshot, s.d, s.config)
	if err != nil || f.Replicas != 3 || f.Outcome != flowsched.RolloutComplete || len(f.Steps) != 6 {
		t.Errorf("the edited one: got %+v, %v", f, err)
	}
}

func TestForecastRefusals(t *testing.T) {
	for message, s := range map[string]*rolloutStory{
		"default/web: maxSurge": newRolloutStory(1, 1, 1).bounds("x%", "1"),
		"over the limit":        newRolloutStory(1, 1, 1).scaleTo(1_000_000_000),
		"spec.selector":         newRolloutStory(1, 1, 1).edit(func(s *rolloutStory) { s.d.Spec.Selector = nil }),
	} {
		if _, err := flowsched.ForecastRollouts(t.Context(), s.build(), s.config); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
	s := newRolloutStory(1, 2, 1)
	ctx, cancel := context.WithCancel(t.Context())
	s.config.Admit = func(pod *v1.Pod) (*v1.Pod, error) { cancel(); return pod, nil }
	if _, err := flowsched.ForecastRollouts(ctx, s.build(), s.config); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	if _, err := flowsched.ForecastRollout(t.Context(), nil, s.d, s.config); err == nil {
		t.Error("a nil snapshot is accepted")
	}
	if _, err := flowsched.ForecastRollout(t.Context(), s.build(), nil, s.config); err == nil {
		t.Error("a nil Deployment is accepted")
	}
}

func BenchmarkForecast(b *testing.B) {
	large := func() *rolloutStory {
		s := newRolloutStory(5000, 8, 1000).both(keepApart(v1.LabelHostname)).both(spreadOver(v1.LabelTopologyZone))
		for i := range 20_000 {
			s.bystander(fmt.Sprint("other-", i), fmt.Sprint("n", i%5000), 1)
		}
		return s
	}
	for _, bench := range []struct {
		name  string
		story *rolloutStory
		want  flowsched.Outcome
	}{
		{"default", large(), flowsched.RolloutComplete},
		{"one-at-a-time", large().bounds("1", "0"), flowsched.RolloutComplete},
		{"10000-others-pending", large().edit(func(s *rolloutStory) {
			for i := range 10_000 {
				s.bystander(fmt.Sprint("giant-", i), "", 9)
			}
		}), flowsched.RolloutComplete},
		{"stuck", large().bounds("25%", "0").edit(func(s *rolloutStory) {
			for _, node := range s.snapshot.Nodes[1000:] {
				node.Spec.Unschedulable = true
			}
		}), flowsched.RolloutStuck},
	} {
		snapshot := bench.story.build()
		b.Run("replicas=1000/nodes=5000/"+bench.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f, err := flowsched.ForecastRollout(b.Context(), snapshot, bench.story.d, bench.story.config)
				if err != nil || f.Outcome != bench.want {
					b.Fatalf("got %+v, %v", f, err)
				}
				b.ReportMetric(float64(len(f.Steps)), "steps")
			}
		})
	}
}
