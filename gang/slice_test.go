package gang_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
)

func kueue(name, value string) edit { return annotated("kueue.x-k8s.io/"+name, value) }

// onHosts is a group of minimum 1 in a cluster where each node is a domain of "host".
func onHosts() gang.Lookup {
	lookup := only(&gang.Group{Minimum: 1})
	lookup.Node = func(name string) *v1.Node {
		return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"host": name}}}
	}
	return lookup
}

func TestSlices(t *testing.T) {
	// A pod is written as its name, then a colon and its rank, then @ and its node.
	for _, tt := range []struct {
		name, members string
		want          []string
	}{
		{"by rank", "a:3 b:0 c:2 d:1", []string{"bd", "ca"}},
		{"the last may be short", "a b c", []string{"ab", "c"}},
		{"a replacement joins its neighbour", "a:0 b:1 c:2@x d:3", []string{"ab", "cd"}},
		{"without ranks it fills a gap", "a@x b@y c@x d", []string{"ac", "bd"}},
		{"so it does if the running members are not where their ranks say", "a:0@x b:1@y c:2@x d:3", []string{"ac", "bd"}},
		{"or if a rank is repeated", "a:1 b:1 c:0 d:2", []string{"ab", "cd"}},
		{"or beyond the set", "a:1 b:2 c:3 d:4", []string{"ab", "cd"}},
	} {
		var members []*v1.Pod
		for text := range strings.FieldsSeq(tt.members) {
			text, node, _ := strings.Cut(text, "@")
			name, rank, _ := strings.Cut(text, ":")
			p := pod(name, native, kueue("podset-slice-required-topology", "host"), kueue("podset-slice-size", "2"), labelled("batch.kubernetes.io/job-completion-index", rank))
			p.Spec.NodeName, members = node, append(members, p)
		}
		g, err := resolve(t, members, onHosts())
		if err != nil {
			t.Fatalf("%s: %v", tt.name, err)
		}
		got := make([]string, len(g.Parts))
		for i, part := range g.Parts {
			for _, p := range part.Members {
				got[i] += p.Name
			}
		}
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.name, diff)
		}
	}
}

func TestMalformedSlicesHoldTheGang(t *testing.T) {
	const layers = "podset-slice-required-topology-constraints"
	for message, edits := range map[string][]edit{
		`podset-slice-size is ""`:  {kueue("podset-slice-required-topology", "host")},
		`podset-slice-size is "0"`: {kueue("podset-slice-required-topology", "host"), kueue("podset-slice-size", "0")},
		"is not a label key":       {kueue("podset-slice-required-topology", "a b"), kueue("podset-slice-size", "2")},
		"unexpected end":           {kueue(layers, "[")},
		"must list 1 to 3":         {kueue(layers, "[]")},
		"layer 1 needs":            {kueue(layers, `[{"topology": "rack", "size": 4}, {"topology": "host", "size": 3}]`)},
		"layer 0 needs":            {kueue(layers, `[{"topology": "rack"}]`)},
	} {
		_, err := resolve(t, pods("p", 4, append(edits, native)...), onHosts())
		if !errors.Is(err, gang.ErrInvalid) || !strings.Contains(fmt.Sprint(err), message) {
			t.Errorf("got %v, want ErrInvalid with %q", err, message)
		}
	}
}
