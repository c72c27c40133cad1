package manifest

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

// admit does to the objects that were read what an API server would have done.
func admit(s *store) *admission.Rules {
	dumpedNodes := false
	for _, e := range s.entries {
		dumpedNodes = dumpedNodes || e.kind.name == "Node" && e.dumped() != nil
	}
	for _, e := range s.entries {
		e.fresh = isFresh(e, dumpedNodes)
		admission.Default(e.object)
		if e.live != nil {
			admission.Default(e.live)
		}
	}
	rules := admission.New(s.snapshot(func(e *entry) bool { return e.kind.name != "Pod" }))
	for _, e := range s.entries {
		switch o := e.object.(type) {
		case *v1.Pod:
			s.admitPod(rules, e, o)
			continue
		case *v1.PersistentVolumeClaim:
			if err := rules.Claim(o); e.fresh {
				s.refuse(e, err)
			}
		}
		if e.named && metav1.GetControllerOfNoCopy(e.object) == nil { // what a controller made is not applied
			s.refuse(e, admission.Validate(e.object, e.live))
		}
	}
	return rules
}

// isFresh reports whether an object is yet to be created. In a cluster that was written by
// hand, a pod with a node and a claim with a phase stand for ones that exist.
func isFresh(e *entry, dumpedNodes bool) bool {
	if !e.named || e.live != nil {
		return false
	}
	switch o := e.object.(type) {
	case *v1.Pod:
		return o.Status.Phase == "" && (o.Spec.NodeName == "" || dumpedNodes || e.hook != noHook)
	case *v1.PersistentVolumeClaim:
		return o.Status.Phase == ""
	}
	return true
}

func (s *store) admitPod(rules *admission.Rules, e *entry, pod *v1.Pod) {
	var err error
	switch {
	case e.rejected != nil:
		return
	case e.admitted && finished(pod):
	case e.admitted:
		err = rules.Stored(pod)
	default:
		err = rules.Pod(pod, nil)
		s.noteConfined(rules, pod.Namespace)
	}
	if e.fresh {
		admission.PinToNode(&pod.Spec)
	}
	if pod.Spec.NodeName == "" && !finished(pod) {
		e.rejected = err
	} else if err != nil {
		s.warn(e, err.Error())
	}
}

// noteConfined tells of a namespace's node selector, which no pod's own spec shows.
func (s *store) noteConfined(rules *admission.Rules, namespace string) {
	for _, annotation := range [...]string{admission.NodeSelectorAnnotation, admission.OpenShiftNodeSelectorAnnotation} {
		if selector, _ := rules.NodeSelector(namespace, annotation); len(selector) > 0 { // a faulty one rejects the pod
			s.mention(s.entryOf((*v1.Namespace)(nil), "", namespace), "confines its new pods to nodes with "+selector.String()+", by annotation "+annotation)
		}
	}
}

// refuse records why the API server would not take an object, if there is a reason.
func (s *store) refuse(e *entry, err error) {
	if err != nil && e.refused == nil {
		e.refused = err
		s.warn(e, "would be refused by the API server: "+err.Error())
	}
}

// snapshot gathers some of the objects.
func (s *store) snapshot(wanted func(*entry) bool) *model.Snapshot {
	snapshot := &model.Snapshot{}
	for _, e := range s.entries {
		if wanted(e) {
			snapshot.Add(e.object)
		}
	}
	return snapshot
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}
