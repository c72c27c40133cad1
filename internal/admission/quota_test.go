package admission_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

func TestHowManyPodsAQuotaAdmits(t *testing.T) {
	const unlimited = 9
	small := asking("requests: {cpu: 1, x.io/gpu: 1}, limits: {cpu: 2}")
	class := func(operator string) string {
		return "spec: {hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + operator + "}]}}"
	}
	for name, c := range map[string]struct {
		quota, pods, spec string
		want              int
	}{
		"requests":           {"spec: {hard: {requests.cpu: 3}}", "", small, 3},
		"short name":         {"spec: {hard: {cpu: 2500m}}", "", small, 2},
		"limits":             {"spec: {hard: {limits.cpu: 5}}", "", small, 2},
		"GPUs":               {"spec: {hard: {requests.x.io/gpu: 1}}", "", small, 1},
		"overhead":           {"spec: {hard: {cpu: 4}}", "", "overhead: {cpu: 1}, " + small, 2},
		"unstated":           {"spec: {hard: {limits.memory: 1Ti}}", "", small, 0},
		"stated for the pod": {"spec: {hard: {cpu: 2}}", "", "resources: {requests: {cpu: 1}}, " + asking(""), 2},
		"running pod":        {"spec: {hard: {pods: 3}}", "{}", "", 2},
		"finished pod":       {"spec: {hard: {pods: 3}}", "{status: {phase: Failed}}", "", 3},
		"count of objects":   {"spec: {hard: {count/pods: 3}}", "{status: {phase: Failed}}", "", 2},
		"status is higher":   {"spec: {hard: {pods: 3}}, status: {used: {pods: 2}}", "{}", "", 1},
		"another is overrun": {"spec: {hard: {requests.x.io/gpu: 1}}, status: {used: {requests.x.io/gpu: 2}}", "", "", unlimited},
		"another namespace":  {"metadata: {namespace: x}, spec: {hard: {pods: 0}}", "", "", unlimited},
		"best effort":        {"spec: {hard: {pods: 1}, scopes: [BestEffort]}", "{spec: {" + small + "}}", "", 1},
		"not best effort":    {"spec: {hard: {pods: 1}, scopes: [NotBestEffort]}", "", "", unlimited},
		"terminating":        {"spec: {hard: {pods: 1}, scopes: [Terminating]}", "", "activeDeadlineSeconds: 5", 1},
		"not terminating":    {"spec: {hard: {pods: 1}, scopes: [NotTerminating]}", "", "activeDeadlineSeconds: 5", unlimited},
		"class in":           {class("In, values: [a]"), "", "priorityClassName: a", 1},
		"class not in":       {class("NotIn, values: [a]"), "", "priorityClassName: a", unlimited},
		"no class":           {class("Exists"), "", "", unlimited},
		"cross namespace": {"spec: {hard: {pods: 0}, scopes: [CrossNamespacePodAffinity]}", "",
			"affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {namespaceSelector: {}}}]}}", 0},
	} {
		t.Run(name, func(t *testing.T) {
			quotas := admission.NewQuotas(parse[model.Snapshot](t, "resourceQuotas: [{"+c.quota+"}], pods: ["+c.pods+"]"))
			pod, admitted := parse[v1.Pod](t, "spec: {"+c.spec+"}"), 0
			for admitted < unlimited && quotas.Charge(pod) == nil {
				admitted++
			}
			check(t, "pods", c.want, admitted)
		})
	}
}

func TestQuotaAccount(t *testing.T) {
	s := parse[model.Snapshot](t, `replicaSets: [{}], resourceQuotas: [{metadata: {name: a}, spec: {hard: {persistentvolumeclaims: 2, count/replicasets.apps: 1}}},
	  {metadata: {name: b}, spec: {hard: {fast.storageclass.storage.k8s.io/requests.storage: 3Gi}}}]`)
	quotas := admission.NewQuotas(s)
	fast := parse[v1.PersistentVolumeClaim](t, "spec: {storageClassName: fast, resources: {requests: {storage: 2Gi}}}")
	checkError(t, quotas.Charge(s.ReplicaSets[0]), `ResourceQuota "a" refuses the ReplicaSet: 1 more of count/replicasets.apps`)
	checkError(t, quotas.Charge(fast), "")
	checkError(t, quotas.Charge(fast), "2Gi more of fast.storageclass.storage.k8s.io/requests.storage would exceed its 3Gi, of which 2Gi is used")
	checkError(t, quotas.Charge(&v1.PersistentVolumeClaim{}), "") // the refused claim was not counted

	clone := quotas.Clone()
	clone.Release(fast)
	checkError(t, quotas.Charge(fast), `ResourceQuota "a"`)
	checkError(t, clone.Charge(fast), "")
}
