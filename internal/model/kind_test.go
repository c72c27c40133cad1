package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// PodGroup stands for the typed API of another scheduler.
type PodGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		MinMember int32 `json:"minMember"`
	} `json:"spec"`
}

func object(apiVersion, kind string, uid types.UID) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion(apiVersion)
	u.SetKind(kind)
	u.SetName("x")
	u.SetUID(uid)
	return u
}

func TestReadDropsNothingThatBears(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "x"}
	native := &schedulingv1beta1.PodGroup{ObjectMeta: meta}
	native.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: 3}
	volcano := &PodGroup{TypeMeta: metav1.TypeMeta{APIVersion: "scheduling.volcano.sh/v1beta1", Kind: "PodGroup"}, ObjectMeta: meta}
	volcano.Spec.MinMember = 2
	for name, c := range map[string]struct {
		object metav1.Object
		want   string
	}{
		"a typed native group":        {native, "native minimum 3"},
		"a typed custom group":        {volcano, "volcano minimum 2"},
		"one that does not say whose": {&PodGroup{ObjectMeta: meta}, "apiVersion and kind are empty"},
		"a typed old version":         {&policyv1beta1.PodDisruptionBudget{ObjectMeta: meta}, `"policy/v1beta1" is not read; use "policy/v1"`},
		"an unstructured old version": {object("storage.k8s.io/v1beta1", "CSINode", ""), `CSINode "x": apiVersion: "storage.k8s.io/v1beta1" is not read`},
		"metadata alone":              {&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}, "has no spec"},
		"an unstructured pod":         {object("v1", "Pod", ""), "*v1.Pod"},
		"another group's namesake":    {object("serving.knative.dev/v1", "Service", ""), "<nil>"},
		"a kind without bearing":      {&v1.ConfigMap{ObjectMeta: meta}, "<nil>"},
	} {
		read, err := model.Read(c.object)
		got := fmt.Sprintf("%T", read)
		if g, ok := read.(*gang.Group); ok {
			got = fmt.Sprint(g.Source, " minimum ", g.Minimum, g.Err)
		} else if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALateDeleteSparesTheNamesake(t *testing.T) {
	for _, k := range model.Kinds() {
		read := func(uid types.UID) metav1.Object {
			obj, err := model.Read(object(k.Group+"/"+k.Version, k.Kind, uid))
			if obj == nil {
				t.Fatalf("%v is not read: %v", k.GroupVersionKind, err)
			}
			return obj
		}
		var s model.Store
		old, current := read("old"), read("new")
		list := model.ListOf(current)
		s.Put(list, current)
		if removed := [2]bool{s.Remove(list, old) != nil, s.Remove(list, current) != nil}; !cmp.Equal(removed, [2]bool{false, true}) {
			t.Errorf("%v: the late and the right delete removed %v", k.GroupVersionKind, removed)
		}
	}
}
