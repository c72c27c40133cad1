package admission_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

func TestValidate(t *testing.T) {
	pods := func(spec string) string {
		return "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, c: d}}, spec: {" + spec + "}}, "
	}
	plain := pods("")
	claims := func(fields string) string { return plain + "volumeClaimTemplates: [{" + fields + "}]" }
	const size = "resources: {requests: {storage: 2}}"
	for _, c := range []struct{ list, spec, live, want string }{
		{"deployments", plain, plain, ""},
		{"deployments", "", "", "spec.selector: missing"},
		{"deployments", "selector: {matchLabels: {a: b}}", "", "spec.selector: does not match"},
		{"deployments", strings.Replace(plain, "a: b", "c: d", 1), plain, "spec.selector: cannot be changed"},
		{"deployments", strings.Replace(plain, "c: d", "c: 1.0+build", 1), "", "spec.template.metadata.labels: Invalid value"},
		{"deployments", pods("restartPolicy: Never"), "", "restartPolicy"},
		{"deployments", pods(asking("requests: {cpu: 2}, limits: {cpu: 1}")), "", "spec.template.spec.containers[0].resources.requests.cpu: 2 is above"},
		{"deployments", pods(asking("requests: {x.io/gpu: 1}")), "", "needs a limit"},
		{"deployments", pods(asking("limits: {x.io/gpu: 0.5}")), "", "not a whole number"},
		{"deployments", pods(asking("limits: {gpu: 1}")), "", "limits.gpu: unknown resource"},
		{"deployments", plain + "strategy: {type: Recreate}", "", ""},
		{"deployments", plain + "strategy: {type: Recreate, rollingUpdate: {}}", "", "rollingUpdate: may not be given"},
		{"deployments", plain + "strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}", "", "may not be 0"},
		{"deployments", plain + "strategy: {rollingUpdate: {maxSurge: '1'}}", "", `maxSurge: "1" is not a count`},
		{"deployments", plain + "strategy: {rollingUpdate: {maxSurge: 200%, maxUnavailable: 101%}}", "", "maxUnavailable: 101% is above"},
		{"daemonSets", plain + "updateStrategy: {rollingUpdate: {maxSurge: 1}}", "", "exactly one"},
		{"daemonSets", plain + "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", plain, ""},
		{"statefulSets", plain + "updateStrategy: {type: OnDelete, rollingUpdate: {}}", "", "may not be given"},
		{"statefulSets", plain + "podManagementPolicy: Parallel", plain, "spec.podManagementPolicy: cannot be changed"},
		{"statefulSets", claims("spec: {" + size + "}"), claims(""), "spec.volumeClaimTemplates: cannot be changed"},
		{"statefulSets", claims(""), claims("kind: PersistentVolumeClaim, spec: {volumeMode: Filesystem}, status: {phase: Pending}"), ""},
		{"jobs", pods(asking("requests: {cpu: 2}")), pods(asking("")), "spec.template: cannot be changed"},
		{"jobs", pods(asking("requests: {cpu: 2}")), pods(asking("")) + "suspend: true", ""},
		{"persistentVolumeClaims", size + ", storageClassName: b", size + ", storageClassName: a", "spec.storageClassName: cannot be changed"},
	} {
		object := func(spec string) metav1.Object {
			o := parse[model.Snapshot](t, c.list+": [{spec: {"+spec+"}}]").Objects()[0]
			admission.Default(o)
			return o
		}
		var live metav1.Object
		if c.live != "" {
			live = object(c.live)
		}
		t.Run(c.list, func(t *testing.T) { checkError(t, admission.Validate(object(c.spec), live), c.want) })
	}
}
