package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/rollout"
)

const (
	// maxReplicas is the number of pods that Kubernetes supports in a whole cluster.
	maxReplicas = 150_000
	// defaultPatience is Kubernetes' default progress deadline.
	defaultPatience = 10 * time.Minute
)

// subject is a workload as a forecast finds it.
type subject struct {
	id
	object  metav1.Object
	outside bool // not in the release
	limits  rollout.Limits
	// written is the replicas before an autoscaler changes them, or nil if none does.
	written  *int32
	labels   map[string]string // of its new pods
	warnings []string

	found []replica // the pods that it has
	// patience is how long a new pod may have been unready and still be expected to start.
	patience  time.Duration
	precedent *admission.Precedent

	// control returns the workload's controller for one run.
	control func(*run) controller
	// relaxed, if set, returns the workload with a maxUnavailable of n, which is at most relaxLimit.
	relaxed    func(n int32) (metav1.Object, Fix)
	relaxLimit int32
}

// controller plays one of Kubernetes' workload controllers.
type controller interface {
	// move makes one move, and reports whether there was any to make.
	move() bool
	// changed is told of each pod that has come, is going or has gone.
	changed(*replica)
	// sizes are the numbers of old and new replicas.
	sizes() (old, updated int)
	complete() bool
}

// scalable is the controller of a kind that an autoscaler can scale.
type scalable interface{ scale(replicas int32) }

// revision is one template of a workload.
type revision struct {
	name     string
	template *v1.PodTemplateSpec // nil if it is not known
	owner    *metav1.OwnerReference
	updated  bool
	// fault, if set, is why the revision's pods are known not to start.
	fault string
}

func (w *world) subject(object metav1.Object) (*subject, error) {
	s := &subject{id: idOf(object), object: defaulted(object), patience: defaultPatience}
	var err error
	switch o := s.object.(type) {
	case *appsv1.Deployment:
		s.labels, err = o.Spec.Template.Labels, w.readDeployment(s, o)
	case *appsv1.StatefulSet:
		s.labels, err = o.Spec.Template.Labels, w.readStatefulSet(s, o)
	case *appsv1.DaemonSet:
		s.labels, err = o.Spec.Template.Labels, w.readDaemonSet(s, o)
	}
	if err != nil {
		return nil, err
	}
	s.spreadFaults()
	return s, validate(s.object, nil)
}

// underway reports whether a workload was in the middle of a rollout in the snapshot.
func (w *world) underway(object metav1.Object) bool {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return w.rollsOut(o) || slices.Contains([]string{"ReplicaSetUpdated", "NewReplicaSetCreated", "FoundNewReplicaSet", timedOut}, progress(o))
	case *appsv1.StatefulSet:
		return w.statefulSetUnderway(o)
	case *appsv1.DaemonSet:
		return w.daemonSetUnderway(o)
	}
	return false
}

// scale returns the replicas that a workload's autoscaler leaves it with.
func (w *world) scale(s *subject, written int32) (*int32, error) {
	replicas := w.rules.Replicas(s.object, written)
	if replicas != written {
		s.written = &written
		s.warn("its HorizontalPodAutoscaler changes the replicas from %d to %d", written, replicas)
	}
	return &replicas, s.checkSize(int64(max(replicas, written)))
}

func (s *subject) checkSize(replicas int64) error {
	if replicas > maxReplicas {
		return invalid(s.object, fmt.Errorf("spec.replicas: %d is over the limit of %d for a forecast", replicas, maxReplicas))
	}
	return nil
}

// find enters a pod of the snapshot.
func (w *world) find(s *subject, pod *v1.Pod, rev *revision) {
	r := newReplica(pod, rev, requestsOf(pod))
	r.diagnose(w.now, s.patience)
	s.found = append(s.found, r)
}

// follow takes the newest pod whose template is known to show what admission does.
func (s *subject) follow(known func(*replica) *v1.PodTemplateSpec) {
	var newest *replica
	for i := range s.found {
		if r := &s.found[i]; known(r) != nil && (newest == nil || newestFirst(r.pod, newest.pod) < 0) {
			newest = r
		}
	}
	if newest != nil {
		s.precedent = &admission.Precedent{Template: &known(newest).Spec, Running: &newest.pod.Spec}
	}
}

// spreadFaults expects no pod of a revision to start if one has failed and none is ready.
func (s *subject) spreadFaults() {
	works := map[*revision]bool{}
	for _, r := range s.found {
		works[r.revision] = works[r.revision] || r.ready
	}
	for _, r := range s.found {
		if r.failing && !works[r.revision] {
			r.revision.fault = cmp.Or(r.revision.fault, fmt.Sprintf("%s has the same template, and %s", r.pod.Name, r.fault))
		}
	}
}

func (s *subject) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func (s *subject) owner() *metav1.OwnerReference {
	return metav1.NewControllerRef(s.object, appsv1.SchemeGroupVersion.WithKind(s.kind))
}

func requestsOf(pod *v1.Pod) v1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[v1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}
