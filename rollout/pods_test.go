package rollout_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/rollout"
)

// podOf reads one letter: N and O are available pods, new and old, and n and o are
// unavailable ones. T is terminating and F has finished.
func podOf(name string, letter rune) rollout.Pod {
	return rollout.Pod{
		Name: name, Updated: letter == 'N' || letter == 'n', Available: letter < 'a',
		Terminating: letter == 'T', Finished: letter == 'F',
	}
}

func TestStatefulSetNext(t *testing.T) {
	type set = rollout.StatefulSet
	for _, tt := range []struct {
		name string
		set  set
		pods string // by ordinal from 0; a dash is no pod
		want string
	}{
		{"the lowest missing pod comes first", set{Replicas: 3}, "N--", "[1] []"},
		{"and waits for those below", set{Replicas: 3}, "n--", "[] []"},
		{"in parallel all come at once", set{Replicas: 3, Parallel: true}, "n--", "[1 2] []"},
		{"a finished pod is deleted", set{Replicas: 2}, "OF", "[] [1]"},
		{"the highest old pod goes", set{Replicas: 3}, "OON", "[] [1]"},
		{"two at a time", set{Replicas: 3, MaxUnavailable: 2}, "OOO", "[] [2 1]"},
		{"a broken old pod blocks its own replacement", set{Replicas: 2}, "Oo", "[] []"},
		{"but not in parallel", set{Replicas: 3, Parallel: true}, "oOO", "[] [0]"},
		{"missing pods use up the budget", set{Replicas: 3, Parallel: true, MaxUnavailable: 2}, "OO-", "[2] [1]"},
		{"a terminating pod is waited for", set{Replicas: 2, Parallel: true}, "OT", "[] []"},
		{"the partition stays", set{Replicas: 3, Partition: 2}, "OON", "complete"},
		{"the partition counts from the first ordinal", set{Replicas: 2, First: 2, Partition: 1, MaxUnavailable: 2}, "--OO", "[] [3]"},
		{"OnDelete replaces nothing", set{Replicas: 2, OnDelete: true}, "OO", "complete"},
		{"surplus goes before the update", set{Replicas: 1}, "OOO", "[] [2]"},
		{"one broken surplus pod may go", set{Replicas: 1}, "OOo", "[] [2]"},
		{"two block each other", set{Replicas: 1}, "Ooo", "[] []"},
		{"surplus goes at once in parallel", set{Replicas: 1, Parallel: true}, "OoTO", "[] [3 1 0]"},
	} {
		pods := map[int32]rollout.Pod{}
		for i, letter := range tt.pods {
			if letter != '-' {
				pods[int32(i)] = podOf("", letter)
			}
		}
		got := fmt.Sprint(tt.set.Next(pods))
		if got == "[] []" && tt.set.Complete(pods) {
			got = "complete"
		}
		if got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestDaemonSetNext(t *testing.T) {
	replace := rollout.DaemonSet{Limits: rollout.Limits{Unavailable: 2}}
	surge := rollout.DaemonSet{Limits: rollout.Limits{Surge: 2}}
	for _, tt := range []struct {
		name  string
		set   rollout.DaemonSet
		nodes string // the pods of nodes a, b, c; ~ marks a node that only keeps them, and ! one that does not
		want  string
	}{
		{"missing and misplaced pods come first", replace, "O,,!O", "[b] [c0]"},
		{"as many go as may be unavailable", replace, "O,O,O", "[] [a0 b0]"},
		{"a pod that is down goes anyway", replace, "n,n,o,O", "[] [c0]"},
		{"a terminating pod is waited for", replace, "T,O,O", "[] [b0]"},
		{"but not in a surge", surge, "T,O", "[a] []"},
		{"a second pod goes", replace, "ON", "[] [a1]"},
		{"a finished pod goes", replace, "F", "[] [a0]"},
		{"surge pods count until they are available", surge, "On,O,O", "[b] []"},
		{"a pod that is down is replaced beyond the surge", surge, "On,On,o", "[c] []"},
		{"the old pod goes once the new one is available", surge, "ON,on,On", "[] [a0 b0]"},
		{"a retiring pod waits for the others", surge, "n,~O", "[] []"},
		{"and then goes", surge, "N,~O", "[] [b0]"},
		{"nodes that should not run it do not count", replace, "N,~n,!", "complete"},
		{"OnDelete replaces nothing", rollout.DaemonSet{OnDelete: true}, "O,N", "complete"},
	} {
		var nodes []rollout.DaemonNode
		for i, text := range strings.Split(tt.nodes, ",") {
			letters := strings.TrimLeft(text, "~!")
			node := rollout.DaemonNode{Name: string(rune('a' + i)), Run: letters == text, Keep: strings.HasPrefix(text, "~")}
			for j, letter := range letters {
				node.Pods = append(node.Pods, podOf(fmt.Sprint(node.Name, j), letter))
			}
			nodes = append(nodes, node)
		}
		got := fmt.Sprint(tt.set.Next(nodes))
		if got == "[] []" && tt.set.Complete(nodes) {
			got = "complete"
		}
		if got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func withSpec[T any](t *testing.T, spec string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: x}, spec: {"+spec+"}}"), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestPercentsOfPodsAndNodes(t *testing.T) {
	for percent, want := range map[string]int32{"5%": 1, "29%": 2} {
		got, err := rollout.FromStatefulSet(withSpec[appsv1.StatefulSet](t, "replicas: 10, updateStrategy: {rollingUpdate: {partition: 3, maxUnavailable: "+percent+"}}"))
		if diff := cmp.Diff(rollout.StatefulSet{Replicas: 10, Partition: 3, MaxUnavailable: want}, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", percent, err, diff)
		}
	}
	for bounds, want := range map[string]rollout.Limits{
		"":                                 {Replicas: 10, Unavailable: 1},
		"maxUnavailable: 21%":              {Replicas: 10, Unavailable: 3},
		"maxUnavailable: 0, maxSurge: 11%": {Replicas: 10, Surge: 2},
	} {
		got, err := rollout.FromDaemonSet(withSpec[appsv1.DaemonSet](t, "updateStrategy: {rollingUpdate: {"+bounds+"}}"), 10)
		if err != nil || got.Limits != want {
			t.Errorf("%s: got %+v, %v", bounds, got, err)
		}
	}
}

func TestMalformedStrategies(t *testing.T) {
	check := func(field string, err error) {
		t.Helper()
		if !errors.Is(err, rollout.ErrInvalid) || !strings.Contains(err.Error(), "default/x: "+field) {
			t.Errorf("got %v, want an error about %s", err, field)
		}
	}
	for field, spec := range map[string]string{
		"replicas":            "replicas: -1",
		"ordinals.start":      "replicas: 2, ordinals: {start: 2147483647}",
		"partition":           "updateStrategy: {rollingUpdate: {partition: -1}}",
		"maxUnavailable":      "updateStrategy: {rollingUpdate: {maxUnavailable: 0}}",
		"podManagementPolicy": "podManagementPolicy: parallel",
		"updateStrategy":      "updateStrategy: {type: Rolling}",
	} {
		_, err := rollout.FromStatefulSet(withSpec[appsv1.StatefulSet](t, spec))
		check(field, err)
	}
	for field, strategy := range map[string]string{
		"maxSurge is 1 and maxUnavailable is 1": "rollingUpdate: {maxSurge: 1}",
		"maxSurge is 0 and maxUnavailable is 0": "rollingUpdate: {maxUnavailable: 0}",
		"maxSurge":                              "rollingUpdate: {maxSurge: 101%, maxUnavailable: 0}",
		"maxUnavailable":                        "rollingUpdate: {maxUnavailable: some}",
		"updateStrategy":                        "type: Recreate",
	} {
		_, err := rollout.FromDaemonSet(withSpec[appsv1.DaemonSet](t, "updateStrategy: {"+strategy+"}"), 3)
		check(field, err)
	}
}
