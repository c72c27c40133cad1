package disruption

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file has what binds an eviction that is made for the sake of nodes, beyond the budgets.

const (
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// Consent lists the pods that may be moved although they would lose by it. The root package
// documents the fields.
type Consent struct {
	Bare, LocalStorage, Marked bool
}

// GoesWithNode reports whether a bound pod ends with its node, and needs no other.
func GoesWithNode(pod *v1.Pod) bool {
	return Futile(pod) || pod.DeletionTimestamp != nil || DaemonSetOf(pod) != ""
}

// DaemonSetOf returns the name of the DaemonSet that controls a pod, or "".
func DaemonSetOf(pod *v1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner.Name
	}
	return ""
}

// Refusal says why a pod must stay whatever its budget allows, or returns "".
func (c Consent) Refusal(pod *v1.Pod) string {
	// Karpenter protects a pod for a stated time too. Without a clock, that time never ends.
	mark := pod.Annotations[doNotDisrupt]
	if mark != "" && !c.Marked {
		if period, _ := time.ParseDuration(mark); mark == "true" || period > 0 {
			return annotated(doNotDisrupt, mark)
		}
	}
	switch safe := pod.Annotations[safeToEvict]; {
	case safe == "false" && !c.Marked:
		return annotated(safeToEvict, safe)
	case metav1.GetControllerOfNoCopy(pod) == nil && !c.Bare:
		return "it has no controller to replace it"
	}
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil }); i >= 0 && !c.LocalStorage {
		return fmt.Sprintf("it would lose the local storage of its volume %q", pod.Spec.Volumes[i].Name)
	}
	return ""
}

// Keeps says why a node is not removed merely to save its price, or returns "".
func (c Consent) Keeps(node *v1.Node) string {
	if metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/control-plane") {
		return "it is part of the control plane"
	}
	for _, key := range []string{doNotDisrupt, scaleDownDisabled} {
		if node.Annotations[key] == "true" && !c.Marked {
			return annotated(key, "true")
		}
	}
	return ""
}

func annotated(key, value string) string { return fmt.Sprintf("it is annotated %s: %q", key, value) }
