package dataset_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels"
	"github.com/flowsched/flowsched/labels/dataset"
)

func mounting(podLabels set, claims ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Labels: podLabels}}
	pod.Spec.Volumes = []v1.Volume{{Name: "scratch"}}
	for _, name := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
	return pod
}

func findClaim(name string) *v1.PersistentVolumeClaim {
	claimLabels, ok := map[string]set{
		"plain":   nil,
		"a":       {"fluid.io/s-ml-a": "true"},
		"b":       {"fluid.io/s-ml-b": "true"},
		"part":    {dataset.ManagedByKey: "a"},
		"unnamed": {dataset.ManagedByKey: ""},
		"long":    {"fluid.io/s-" + uid: "true"},
	}[name]
	if !ok {
		return nil
	}
	return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, Labels: claimLabels}}
}

func TestForPod(t *testing.T) {
	sched := func(value string, claims ...string) set {
		s := set{}
		for _, name := range claims {
			s["fluid.io/dataset."+name+".sched"] = value
		}
		return s
	}
	named := func(names ...string) (datasets []dataset.Dataset) {
		for _, name := range names {
			datasets = append(datasets, dataset.Dataset{Namespace: "ml", Name: name})
		}
		return datasets
	}
	zoned := mounting(sched("required", "a"), "a", "b")
	zoned.Spec.NodeSelector = set{v1.LabelTopologyZone: "z"}
	withAffinity := func(key string, required bool) *v1.Pod {
		term, a := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key}}}, new(v1.NodeAffinity)
		if required {
			a.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}
		} else {
			a.PreferredDuringSchedulingIgnoredDuringExecution = []v1.PreferredSchedulingTerm{{Preference: term}}
		}
		pod := mounting(nil, "a")
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: a}
		return pod
	}
	off := mounting(sched("required", "a"), "a", "b")
	off.Labels[dataset.InjectionKey] = "false"

	for name, c := range map[string]struct {
		pod                 *v1.Pod
		required, preferred []dataset.Dataset
	}{
		"ordinary claims are unaffected":   {mounting(nil, "plain", "absent"), nil, nil},
		"marked claims are preferred":      {mounting(nil, "b", "a"), nil, named("a", "b")},
		"a label makes no claim a dataset": {mounting(sched("required", "plain"), "plain"), nil, nil},
		"nor one not yet seen":             {mounting(sched("required", "absent"), "absent"), nil, nil},
		"only the exact value requires":    {mounting(sched("Required", "a"), "a"), nil, named("a")},
		"two required need both":           {mounting(sched("required", "a", "b"), "a", "b"), named("a", "b"), nil},
		"an unmounted label is ignored":    {mounting(sched("required", "b"), "plain"), nil, nil},
		"the manager names the dataset":    {mounting(sched("required", "part"), "part"), named("a"), nil},
		"an empty manager names nothing":   {mounting(nil, "unnamed"), nil, named("unnamed")},
		"one dataset counts once":          {mounting(nil, "part", "a", "a"), nil, named("a")},
		"required beats preferred":         {mounting(sched("required", "a"), "part", "a"), named("a"), nil},
		"the claim supplies the UID":       {mounting(nil, "long"), nil, []dataset.Dataset{{Namespace: "ml", Name: "long", UID: uid}}},
		"a zone keeps the requirement":     {zoned, named("a"), nil},
		"a required region":                {withAffinity(v1.LabelTopologyRegion, true), nil, nil},
		"a preferred zone":                 {withAffinity(v1.LabelTopologyZone, false), nil, nil},
		"other affinity":                   {withAffinity("disk", true), nil, named("a")},
		"injection off":                    {off, nil, nil},
	} {
		want := dataset.Locality{Required: c.required, Preferred: c.preferred}
		if diff := cmp.Diff(want, dataset.ForPod(c.pod, findClaim), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestPreferences(t *testing.T) {
	d, zone := dataset.Dataset{Namespace: "ml", Name: "a"}, v1.LabelTopologyZone
	nodes := labels.NewIndex([]set{
		{"fluid.io/s-ml-a": "true", zone: "z2"},
		{"fluid.io/s-ml-a": "true", zone: "z1"},
		{"fluid.io/s-ml-a": "true", zone: "z1"},
		{"fluid.io/s-ml-a": "true"},
		{"fluid.io/s-ml-a": "false", zone: "z3", v1.LabelTopologyRegion: "r"},
	})
	for _, c := range []struct {
		weights dataset.Weights
		nodes   *labels.Index
		want    string
	}{
		{dataset.DefaultWeights(), nodes, `[{"fluid.io/s-ml-a" In ["true"] 100} {"topology.kubernetes.io/zone" In ["z1" "z2"] 50}]`},
		{dataset.DefaultWeights(), nil, `[{"fluid.io/s-ml-a" In ["true"] 100}]`},
		{dataset.Weights{Fuse: 7}, nodes, `[{"fluid.io/f-ml-a" In ["true"] 7}]`},
	} {
		if got, err := c.weights.Preferences(d, c.nodes); err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("got %v and error %v, want %s", got, err, c.want)
		}
	}
	for _, w := range []dataset.Weights{{Zone: -1}, {Node: 101}} {
		if _, err := w.Preferences(d, nodes); !errors.Is(err, dataset.ErrInvalid) {
			t.Errorf("%+v: got error %v", w, err)
		}
	}
	d.Name = strings.Repeat("x", 70)
	if _, err := dataset.DefaultWeights().Preferences(d, nodes); !errors.Is(err, dataset.ErrInvalid) {
		t.Errorf("a long name with no UID: got error %v", err)
	}
}
