package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/manifest"
)

// lastApplied is the metadata by which kubectl remembers a manifest.
func lastApplied(t *testing.T, manifest string) string {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(", annotations: {revision: '3', %s: '%s'}", v1.LastAppliedConfigAnnotation, text)
}

func TestApplyKeepsWhatOthersSet(t *testing.T) {
	web := func(metadata, spec, pod string) string {
		return object("Deployment", "name: w"+metadata, "spec: {"+spec+"selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {"+pod+"}}}")
	}
	previous := web(", namespace: default, annotations: {}", "", "nodeSelector: {old: x}, containers: [{name: c, image: 'app:1'}, {name: gone}]")
	const (
		spec    = "replicas: 7, strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}, "
		running = "nodeSelector: {old: x}, containers: [{name: c, image: 'app:1', resources: {requests: {cpu: 2}}}, {name: gone}, {name: proxy}]"
		managed = `, annotations: {revision: '3'}, managedFields: [{manager: helm, fieldsV1: {"f:spec": {"f:selector": {}}}},
		  {manager: kube-controller-manager, subresource: scale, fieldsV1: {"f:metadata": {"f:annotations": {"f:revision": {}}}, "f:spec": {"f:replicas": {}}}},
		  {manager: kubectl-edit, fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"proxy"}': {".": {}},
		    'k:{"name":"c"}': {"f:resources": {"f:requests": {".": {}, "f:cpu": {}}}}}}}}}}]`
	)
	for name, c := range map[string]struct{ record, spec, resources, want string }{
		"kubectl":        {lastApplied(t, previous), "", "", "3 7 map[] [c proxy] app:2 2"},
		"Helm":           {managed, "", "", "3 7 map[] [c proxy] app:2 2"},
		"no record":      {", annotations: {revision: '3'}", "", "", "3 7 map[] [c] app:2 0"},
		"null removes":   {lastApplied(t, previous), "", "resources: null", "3 7 map[] [c proxy] app:2 0"},
		"manifest wins":  {managed, "replicas: 2, ", "resources: {requests: {cpu: 1}}", "3 2 map[] [c proxy] app:2 1"},
		"replicas reset": {lastApplied(t, strings.Replace(previous, "selector", "replicas: 7, selector", 1)), "", "", "3 1 map[] [c proxy] app:2 2"},
		"new strategy":   {lastApplied(t, previous), "strategy: {type: Recreate}, ", "", "3 7 map[] [c proxy] app:2 2"},
	} {
		t.Run(name, func(t *testing.T) {
			result := load(t, web(live+c.record, spec, running), web("", c.spec, "containers: [{name: c, image: 'app:2', "+c.resources+"}]"))
			check(t, "warnings", nil, result.Warnings)
			d := only[*appsv1.Deployment](result)[0]
			pod := &d.Spec.Template.Spec
			var containers []string
			for _, c := range pod.Containers {
				containers = append(containers, c.Name)
			}
			check(t, "Deployment", c.want, fmt.Sprint(d.Annotations["revision"], " ", *d.Spec.Replicas, pod.NodeSelector, containers, " ",
				pod.Containers[0].Image, " ", pod.Containers[0].Resources.Requests.Cpu()))
			check(t, "live image", "app:1", result.Changes[0].Live.(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Image)
		})
	}

	for want, record := range map[string]string{
		"is out of range":      lastApplied(t, web("", "", `overhead: {cpu: "1e999999999"}`)),
		"malformed element":    lastApplied(t, web("", "", "containers: [null]")),
		"merge key":            lastApplied(t, web("", "", "containers: [{}]")),
		"more than 1000 eleme": lastApplied(t, web("", "", "containers: ["+strings.Repeat("{name: c},", 1001)+"]")),
	} {
		result := load(t, web(live+record, spec, running), web("", "", "containers: [{name: c}]"))
		if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "cannot be merged") || !strings.Contains(result.Warnings[0], want) {
			t.Errorf("got warnings %q, want one with %q", result.Warnings, want)
		}
	}
}

func changes(result *manifest.Result) (out []string) {
	for _, c := range result.Changes {
		out = append(out, fmt.Sprintf("%T %s live=%t refused=%t", c.Object, c.Object.GetName(), c.Live != nil, c.Err != nil))
	}
	return out
}

func TestChangesAreWhatManifestsNamed(t *testing.T) {
	dumped := func(text string) string { return strings.Replace(text, "name: w", "name: w"+live, 1) }
	argo := func(spec string) string { return workload("argoproj.io/v1alpha1/Rollout", spec, "", "") }
	dump := dumped(workload("Deployment", "", "", "")) + dumped(workload("DaemonSet", "", "", "")) + object("Secret", "name: s"+live, "") +
		strings.Replace(argo("replicas: 4, paused: true"), "name: w", "name: w"+live+lastApplied(t, argo("paused: true")), 1)
	alone := load(t, dump)
	check(t, "a dump alone", []int{0, 0}, []int{alone.Manifests, len(alone.Changes)})

	result := load(t, dump, strings.ReplaceAll(workload("Deployment", "", "", ""), "app: w", "app: x")+workload("Job", "", "", "")+argo("")+
		object("batch/v1/CronJob", "name: c", "spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: c}]}}}}}")+
		object("ConfigMap", "name: m", "data: {containers: x}")+dumped(workload("DaemonSet", "minReadySeconds: 5", "", "")))
	check(t, "changes", []string{
		"*v1.Deployment w live=true refused=true", "*v1.DaemonSet w live=true refused=false", "*unstructured.Unstructured w live=true refused=false",
		"*v1.Job w live=false refused=false", "*unstructured.Unstructured c live=false refused=false",
	}, changes(result))
	checkError(t, result.Changes[0].Err, "b:2: document 1 (Deployment default/w): spec.selector: cannot be changed")
	spec := result.Changes[2].Object.(*unstructured.Unstructured).Object["spec"].(map[string]any)
	check(t, "the Rollout's replicas and paused", "4 <nil>", fmt.Sprint(spec["replicas"], spec["paused"]))
	check(t, "objects", []metav1.Object{result.Changes[0].Object, result.Changes[1].Object, result.Changes[3].Object}, result.Objects)
	check(t, "manifests", 6, result.Manifests)
}

func TestHooksRunAtTheirOwnEvents(t *testing.T) {
	job := func(name, events string) string {
		return object("Job", "name: "+name+", annotations: {helm.sh/hook: '"+events+"'}", "spec: {template: {spec: {containers: [{name: c}]}}}")
	}
	chart := job("a", "pre-install") + job("b", "Pre-Install, pre-upgrade") + job("c", "post-install") + job("d", "post-upgrade") +
		job("e", "test") + job("f", "pre-delete") + job("g", "pre-install,crd-install") + object("Service", "name: s", "")
	owners := func(result *manifest.Result) (first, along string) {
		for _, pods := range result.Hooks {
			first += pods[0].OwnerReferences[0].Name
		}
		for _, pod := range made(result) {
			along += pod.OwnerReferences[0].Name
		}
		return first, along
	}
	first, along := owners(expand(t, chart))
	check(t, "install", []string{"ab", "c"}, []string{first, along})

	lastRun := strings.Replace(job("b", "pre-upgrade"), "name: b", "name: b"+live, 1) + running("name: done"+ownedBy("Job", "b"), "Succeeded")
	upgrade := expand(t, object("Service", "name: s"+live, "")+lastRun, chart)
	first, along = owners(upgrade)
	check(t, "upgrade", []string{"b", "d"}, []string{first, along})
	check(t, "warnings", 5, len(upgrade.Warnings))
	check(t, "warning", "b:10: document 5 (Job default/e): is left out, as this Helm hook does not run at upgrade", upgrade.Warnings[0])
}

func TestFaultyAuxiliaryObjectsAreSkipped(t *testing.T) {
	result := load(t, object("Service", "name: s", "spec: {ports: 80}")+object("ResourceQuota", "", "")+object("Servise", "name: t", ""))
	check(t, "skipped", map[string]int{"Service": 1, "ResourceQuota": 1, "Servise": 1}, result.Skipped)
	check(t, "warning", "a:2: document 1 (Service default/s): was skipped: spec.ports: 80 should be a list", result.Warnings[1])
}
