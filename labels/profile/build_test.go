package profile_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels/profile"
)

type set = map[string]string

const (
	masterRole = "node-role.kubernetes.io/master"
	workerRole = "node-role.kubernetes.io/worker"
	infraRole  = "node-role.kubernetes.io/infra"
)

func hasNode(key string, nested ...profile.Match) profile.Match {
	return profile.Match{Label: &key, Match: nested}
}

func onNode(key, value string, nested ...profile.Match) profile.Match {
	return profile.Match{Label: &key, Value: &value, Type: profile.MatchNode, Match: nested}
}

func hasPod(key string, nested ...profile.Match) profile.Match {
	return profile.Match{Label: &key, Type: profile.MatchPod, Match: nested}
}

func onPod(key, value string, nested ...profile.Match) profile.Match {
	return profile.Match{Label: &key, Value: &value, Type: profile.MatchPod, Match: nested}
}

func rule(name string, priority uint64, match ...profile.Match) profile.Rule {
	return profile.Rule{Profile: name, Priority: &priority, Match: match}
}

func poolRule(name string, priority uint64, pool string, match ...profile.Match) profile.Rule {
	r := rule(name, priority, match...)
	r.MachineConfigLabels = role(pool)
	return r
}

func tuned(name string, rules ...profile.Rule) profile.Tuned {
	return profile.Tuned{Name: name, Recommend: rules}
}

func role(name string) set { return set{"machineconfiguration.openshift.io/role": name} }

// rolePool returns the pool of the nodes, and the machine configs, of one role.
func rolePool(name string) profile.Pool {
	return profile.Pool{
		Name:                  name,
		NodeSelector:          &metav1.LabelSelector{MatchLabels: set{"node-role.kubernetes.io/" + name: ""}},
		MachineConfigSelector: &metav1.LabelSelector{MatchLabels: role(name)},
	}
}

func node(name string, labels set) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

func pod(name, node string, labels set) *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: v1.PodSpec{NodeName: node}}
}

func compile(t *testing.T, pools []profile.Pool, tuneds ...profile.Tuned) *profile.Rules {
	t.Helper()
	rules, err := profile.Compile(tuneds, pools)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}
