package admission_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

// parse reads the fields of a T, written in YAML's flow style.
func parse[T any](t *testing.T, fields string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// checkError wants no error if the text is empty.
func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func limitRange(items string) string {
	return "limitRanges: [{metadata: {name: l}, spec: {limits: [" + items + "]}}]"
}

func asking(resources string) string {
	return "containers: [{name: c, resources: {" + resources + "}}]"
}

func TestRefusedPods(t *testing.T) {
	const confined = "namespaces: [{metadata: {name: default, annotations: {scheduler.alpha.kubernetes.io/node-selector: 'pool=blue'}}}]"
	const two = "containers: [{name: a, resources: {limits: {cpu: 1}}}, {name: b, resources: {limits: {cpu: 1}}}]"
	for name, c := range map[string]struct{ cluster, spec, want string }{
		"above its limit":          {"", asking("requests: {cpu: 2}, limits: {cpu: 1}"), "spec.containers[0].resources.requests.cpu: 2 is above the limit of 1"},
		"overcommitted GPU":        {"", asking("requests: {x.io/gpu: 1}, limits: {x.io/gpu: 2}"), "must equal the limit"},
		"above the default limit":  {limitRange("{type: Container, default: {cpu: 1}}"), asking("requests: {cpu: 2}"), `LimitRange, spec.containers[0].resources.requests.cpu: 2 is above`},
		"above the maximum":        {limitRange("{type: Container, max: {cpu: 1}}"), asking("limits: {cpu: 2}"), `LimitRange "l" refuses container "c": its cpu request of 2 is above`},
		"limit above the maximum":  {limitRange("{type: Container, max: {cpu: 1}}"), asking("requests: {cpu: 1}, limits: {cpu: 2}"), "cpu limit of 2 is above"},
		"at the maximum":           {limitRange("{type: Container, max: {cpu: 1}, min: {cpu: 1}}"), asking(""), ""},
		"below the minimum":        {limitRange("{type: Container, min: {cpu: 1}}"), asking("requests: {cpu: 999m}"), "below the minimum of 1"},
		"at the ratio":             {limitRange("{type: Container, maxLimitRequestRatio: {cpu: 1.5}}"), asking("requests: {cpu: 200m}, limits: {cpu: 300m}"), ""},
		"above the ratio":          {limitRange("{type: Container, maxLimitRequestRatio: {cpu: 1.5}}"), asking("requests: {cpu: 200m}, limits: {cpu: 301m}"), "more than 1500m times"},
		"no ratio":                 {limitRange("{type: Container, maxLimitRequestRatio: {cpu: 2}}"), asking("requests: {cpu: 1}"), "needs a cpu request and limit"},
		"pod above the maximum":    {limitRange("{type: Pod, max: {cpu: 1}}"), two, "refuses the pod: its cpu request of 2"},
		"pod without a limit":      {limitRange("{type: Pod, max: {memory: 1Gi}}"), two, "no memory limit"},
		"pod below its containers": {"", "resources: {requests: {cpu: 1}}, " + two, "spec.resources.requests.cpu: 1 is below"},
		"container above its pod":  {"", "resources: {limits: {cpu: 1}}, " + asking("requests: {cpu: 1}, limits: {cpu: 2}"), "spec.resources.limits.cpu: 1 is below"},
		"host port twice":          {"", "containers: [{ports: [{hostPort: 80}]}, {ports: [{hostPort: 80, protocol: UDP}, {hostPort: 80}]}]", "containers[1].ports[1].hostPort: 80 is given twice"},
		"host network":             {"", "hostNetwork: true, containers: [{ports: [{hostPort: 80, containerPort: 81}]}]", "must equal containerPort"},
		"against its namespace":    {confined, "nodeSelector: {pool: red}", "pool=red conflicts with annotation scheduler.alpha"},
		"with its namespace":       {confined, "nodeSelector: {pool: blue}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			checkError(t, admission.New(parse[model.Snapshot](t, c.cluster)).Pod(parse[v1.Pod](t, "spec: {"+c.spec+"}"), nil), c.want)
		})
	}
}

func TestPodFollowsItsPrecedent(t *testing.T) {
	for name, c := range map[string]struct{ cluster, template, running, spec, want string }{
		"raised request": {"", asking("requests: {cpu: 1}, limits: {cpu: 1}"), asking("requests: {cpu: 3}, limits: {cpu: 3}"),
			asking("requests: {cpu: 2}, limits: {cpu: 2}"), asking("requests: {cpu: 3}, limits: {cpu: 3}")},
		"the author lowers a request": {"", asking("requests: {cpu: 3}"), asking("requests: {cpu: 3}"), asking("requests: {cpu: 1}"), asking("requests: {cpu: 1}")},
		"today's default wins": {limitRange("{type: Container, defaultRequest: {cpu: 1}}"), asking(""), asking("requests: {cpu: 2, memory: 1Gi}"),
			asking(""), asking("requests: {cpu: 1, memory: 1Gi}")},
		"sidecar": {"", "containers: [{name: a}, {name: old}]", "initContainers: [{name: proxy}], containers: [{name: a}, {name: old}]",
			"containers: [{name: a}]", "initContainers: [{name: proxy}], containers: [{name: a}]"},
		"node rules": {"", "nodeSelector: {old: x}, tolerations: [{key: old}]", "nodeSelector: {old: x, added: x}, tolerations: [{key: old}, {key: added}]",
			"", "nodeSelector: {added: x}, tolerations: [{key: added}]"},
		"classes that were not dumped": {"", "priorityClassName: p, runtimeClassName: r", "priorityClassName: p, priority: 5, runtimeClassName: r, overhead: {cpu: 1}",
			"priorityClassName: p, runtimeClassName: r", "priorityClassName: p, priority: 5, runtimeClassName: r, overhead: {cpu: 1}"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := func(spec string) *v1.Pod { return parse[v1.Pod](t, "spec: {"+spec+"}") }
			got, running, want := pod(c.spec), pod(c.running), pod(c.want)
			admission.Default(running)
			admission.Default(want)
			for range 2 {
				checkError(t, admission.New(parse[model.Snapshot](t, c.cluster)).Pod(got, &admission.Precedent{Template: &pod(c.template).Spec, Running: &running.Spec}), "")
				check(t, "pod", want, got)
			}
		})
	}
}

func TestClaim(t *testing.T) {
	rules := admission.New(parse[model.Snapshot](t, limitRange("{type: PersistentVolumeClaim, max: {storage: 1Gi}}")+
		", storageClasses: [{metadata: {name: s, annotations: {storageclass.beta.kubernetes.io/is-default-class: 'true'}}}]"))
	claim := parse[v1.PersistentVolumeClaim](t, "spec: {resources: {requests: {storage: 1Gi}}}")
	checkError(t, rules.Claim(claim), "")
	check(t, "class", new("s"), claim.Spec.StorageClassName)
	checkError(t, rules.Claim(parse[v1.PersistentVolumeClaim](t, "spec: {resources: {requests: {storage: 2Gi}}}")), "storage request of 2Gi is above")
}

func TestAutoscalerBoundsReplicas(t *testing.T) {
	s := parse[model.Snapshot](t, `deployments: [{metadata: {name: w}}], statefulSets: [{metadata: {name: w}}],
	  horizontalPodAutoscalers: [{spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {kind: Deployment, name: w}}}]`)
	for replicas, want := range map[int32]int32{0: 0, 1: 3, 4: 4, 9: 5} {
		check(t, "Deployment", want, admission.New(s).Replicas(s.Deployments[0], replicas))
		check(t, "StatefulSet", replicas, admission.New(s).Replicas(s.StatefulSets[0], replicas))
	}
}
