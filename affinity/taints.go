package affinity

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
)

func (r *reader) tolerations() []v1.Toleration {
	if len(r.pod.Spec.Tolerations) == 0 {
		return nil
	}
	all := make([]v1.Toleration, len(r.pod.Spec.Tolerations))
	for i, t := range r.pod.Spec.Tolerations {
		path := func(field string) string { return fmt.Sprintf("spec.tolerations[%d].%s", i, field) }
		switch t.Operator {
		case "":
			t.Operator = v1.TolerationOpEqual
		case v1.TolerationOpEqual, v1.TolerationOpExists:
		case v1.TolerationOpLt, v1.TolerationOpGt:
			r.warn(path("operator"), fmt.Sprintf("%s is off by default in Kubernetes, and tolerates nothing", t.Operator))
		default:
			r.fail(path("operator"), fmt.Sprintf("%q is not Equal or Exists", t.Operator))
		}
		switch t.Effect {
		case "", v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute:
		default:
			r.fail(path("effect"), fmt.Sprintf("%q is not NoSchedule, PreferNoSchedule or NoExecute", t.Effect))
		}
		t.TolerationSeconds = nil
		all[i] = t
	}
	return all
}

func tolerated(taint *v1.Taint, tolerations []v1.Toleration) bool {
	for i := range tolerations {
		t := &tolerations[i]
		if t.Key != "" && t.Key != taint.Key || t.Effect != "" && t.Effect != taint.Effect {
			continue
		}
		if t.Operator == v1.TolerationOpExists || (t.Operator == v1.TolerationOpEqual || t.Operator == "") && t.Value == taint.Value {
			return true
		}
	}
	return false
}
