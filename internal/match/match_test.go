package match_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestAnIndexFindsTheSelectorsThatKubernetesWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := testkit.Draw(t, testkit.Cluster(testkit.Budgets|testkit.Namespaces))
		var index match.Index[string]
		for _, b := range s.PodDisruptionBudgets {
			if selector, ok := match.Convert(b.Spec.Selector); ok {
				index.Add(b.Name, &match.Entry[string]{Namespace: b.Namespace, Selector: selector, Value: b.Name})
			}
		}
		for _, pod := range s.Pods {
			var want, got []string
			for _, b := range s.PodDisruptionBudgets {
				if selector, _ := metav1.LabelSelectorAsSelector(b.Spec.Selector); b.Namespace == pod.Namespace && selector.Matches(klabels.Set(pod.Labels)) {
					want = append(want, b.Name)
				}
			}
			for e := range index.Picking(pod.Namespace, pod.Labels) {
				got = append(got, e.Value)
			}
			if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
				t.Fatalf("%s (-want +got):\n%s", pod.Name, diff)
			}
		}
	})
}
