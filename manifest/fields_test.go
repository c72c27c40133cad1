package manifest_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/manifest"
)

// A fault rejects a pending pod, and refuses the input if it is in a bound pod or a
// workload. None depends on whether the object came from a dump.
func TestSchedulingFieldsAreNeverDropped(t *testing.T) {
	for spec, want := range map[string]string{
		"nodeselector: {a: b}":                           `nodeselector: unknown field; did you mean "nodeSelector"?`,
		"node_selector: {a: b}":                          `node_selector: unknown field; did you mean "nodeSelector"?`,
		"toleration: [{key: a}]":                         `toleration: unknown field; did you mean "tolerations"?`,
		"afinity: {nodeAffinity: {}}":                    `afinity: unknown field; did you mean "affinity"?`,
		"tolerations: [{efect: NoSchedule}]":             `tolerations[0].efect: unknown field; did you mean "effect"?`,
		"containers: [{}, {resources: {request: {}}}]":   `containers[1].resources.request: unknown field; did you mean "requests"?`,
		"containers: [{ports: [{hostport: 80}]}]":        `containers[0].ports[0].hostport: unknown field; did you mean "hostPort"?`,
		"containers: [{nodeSelector: {a: b}}]":           `containers[0].nodeSelector: this field does not belong here`,
		"containers: [{requests: {cpu: 1}}]":             `containers[0].requests: this field does not belong here`,
		"podAntiAffinity: {a: b}":                        `podAntiAffinity: this field does not belong here`,
		"nodeSelector: {a: b}, nodeSelector: {c: d}":     `nodeSelector: given twice`,
		"nodeSelector: {a: b, a: c}":                     `nodeSelector.a: given twice`,
		"containers: [{resources: {limits: {cpu: 1x}}}]": `containers[0].resources.limits.cpu: "1x" is not a quantity`,
		"overhead: {cpu: .inf}":                          `overhead.cpu: ".inf" is not a quantity`,
		"priority: high":                                 `priority: "high" should be a whole number`,
		`hostNetwork: "true"`:                            `hostNetwork: "true" should be true or false`,
	} {
		for _, origin := range []string{"", live} {
			result := load(t, object("Pod", "name: bad"+origin, "spec: {"+spec+"}")+object("Pod", "name: good", ""))
			check(t, "objects", []string{"good"}, names(result.Objects))
			if len(result.Rejected) != 1 {
				t.Fatalf("%s: rejected %v, want one pod", spec, result.Rejected)
			}
			checkError(t, result.Rejected[0].Err, "a:2: document 1 (Pod default/bad): spec."+want)

			_, err := try(manifest.Options{}, object("Pod", "name: bad"+origin, "spec: {nodeName: n1, "+spec+"}"))
			checkError(t, err, "spec."+want)
			_, err = try(manifest.Options{}, object("Deployment", "name: bad"+origin, "spec: {template: {spec: {"+spec+"}}}"))
			checkError(t, err, "spec.template.spec."+want)
		}
	}
}

func TestFaultsInOtherPlaces(t *testing.T) {
	for want, text := range map[string]string{
		`spec.nodename: unknown field`:                    object("Pod", "name: p", "spec: {nodename: n1}"),
		`Spec: unknown field`:                             object("Pod", "name: p", "Spec: {nodeName: n1}"),
		`spec.taint: unknown field`:                       object("Node", "name: x"+live, "spec: {taint: [{key: a}]}"),
		`status.allocateable: unknown field`:              object("Node", "name: x"+live, "status: {allocateable: {cpu: 1}}"),
		`spec.tolerations: this field does not belong`:    object("Deployment", "name: d", "spec: {tolerations: [{key: a}]}"),
		`spec.minmember: unknown field`:                   object("scheduling.volcano.sh/v1beta1/PodGroup", "name: g", "spec: {minmember: 2}"),
		`spec.schedulingPolicy.gang.mincount: unknown`:    object("scheduling.k8s.io/v1alpha3/PodGroup", "name: g", "spec: {schedulingPolicy: {gang: {mincount: 2}}}"),
		`spec.tasks[0].template.spec.toleration: unknown`: object("batch.volcano.sh/v1alpha1/Job", "name: j", "spec: {tasks: [{template: {spec: {toleration: [{}]}}}]}"),
	} {
		_, err := try(manifest.Options{}, text)
		checkError(t, err, want)
	}
}

func TestDumpOfANewerClusterLoads(t *testing.T) {
	const rest = `spec: {nodeName: n1, quantumPolicy: Always, containers: [{resources: {burst: 1}}]}, status: {podIPz: [a], limits: {a: b}}`
	result := load(t, object("Pod", "name: a"+live, rest)+object("Pod", "name: b"+live, rest)+
		object("Pod", "name: c"+live, "spec: {quantumPolicy: Never}")+
		object("Pod", "name: d"+live, "spec: {affinity: {rackAffinity: {near: a}}}"))
	check(t, "objects", []string{"a", "b", "c"}, names(result.Objects))
	check(t, "warnings", []string{
		"a:2: document 1 (Pod default/a): spec.containers.resources.burst is unknown, and was ignored (and 1 more like it)",
		"a:2: document 1 (Pod default/a): spec.quantumPolicy is unknown, and was ignored (and 2 more like it)",
	}, result.Warnings)
	checkError(t, result.Rejected[0].Err, "spec.affinity.rackAffinity: unknown field in a scheduling rule")
}

func TestMisspellingIsFoundAfterManyUnknownFields(t *testing.T) {
	result := load(t, object("Pod", "name: p"+live, "spec: {containers: ["+strings.Repeat("{future: 1},", 200)+"], toleration: [{}]}"))
	check(t, "rejected", 1, len(result.Rejected))
}

func TestRepeatedKeyFaultsItsOwnObjectOnly(t *testing.T) {
	const pods = `[{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "good"}, "spec": {"nodeSelector": {"a": "b"}}},
	  {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bad"}, "spec": {"nodeSelector": {"a": "b", "a": "c"}}}]`
	for _, text := range []string{pods, strings.ReplaceAll(pods, `"`, ""), "kind: List\nitems: " + pods} {
		result := load(t, text)
		check(t, "objects", []string{"good"}, names(result.Objects))
		checkError(t, result.Rejected[0].Err, "item 2 (Pod default/bad): spec.nodeSelector.a: given twice")
	}
}

func TestMergeKeysMeanWhatTheyDoToKubectl(t *testing.T) {
	result := load(t, object("Pod", "name: p, labels: &l {a: merged, b: merged}", "spec: {nodeSelector: {a: own, <<: *l, b: own}}"))
	check(t, "selector", map[string]string{"a": "merged", "b": "own"}, only[*v1.Pod](result)[0].Spec.NodeSelector)
	check(t, "warnings", nil, result.Warnings)
}

func TestRepeatedLabelTakesTheLastValueAsInKubectl(t *testing.T) {
	result := load(t, object("Pod", "name: p, labels: {app: a, app: b}", ""))
	check(t, "labels", map[string]string{"app": "b"}, only[*v1.Pod](result)[0].Labels)
	check(t, "warnings", []string{"a:2: document 1 (Pod default/p): metadata.labels.app is given twice"}, result.Warnings)
}
