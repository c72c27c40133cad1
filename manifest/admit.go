package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// admission does to new pods and claims what the API server's default admission
// plugins do.
type admission struct {
	store           *store
	limits          map[string][]v1.LimitRangeItem // by namespace
	defaultPriority *schedulingv1.PriorityClass
	defaultStorage  *storagev1.StorageClass
}

func newAdmission(s *store) *admission {
	a := &admission{store: s, limits: map[string][]v1.LimitRangeItem{}}
	var ranges []*v1.LimitRange
	for _, e := range s.entries {
		switch o := e.object.(type) {
		case *v1.LimitRange:
			ranges = append(ranges, o)
		case *schedulingv1.PriorityClass:
			// Of several defaults, the lowest counts.
			if d := a.defaultPriority; o.GlobalDefault && (d == nil || cmp.Or(cmp.Compare(o.Value, d.Value), cmp.Compare(o.Name, d.Name)) < 0) {
				a.defaultPriority = o
			}
		case *storagev1.StorageClass:
			// Of several defaults, the newest counts.
			isDefault := o.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
				o.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
			if d := a.defaultStorage; isDefault && (d == nil || cmp.Or(d.CreationTimestamp.Compare(o.CreationTimestamp.Time), cmp.Compare(o.Name, d.Name)) < 0) {
				a.defaultStorage = o
			}
		}
	}
	slices.SortFunc(ranges, func(a, b *v1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	for _, r := range ranges {
		a.limits[r.Namespace] = append(a.limits[r.Namespace], r.Spec.Limits...)
	}
	return a
}

// admitAll admits the pods and claims that were read.
func (a *admission) admitAll() {
	for _, e := range a.store.entries {
		switch o := e.object.(type) {
		case *v1.PersistentVolumeClaim:
			a.claim(o)
		case *v1.Pod:
			a.readPod(e, o)
		}
	}
}

func (a *admission) readPod(e *entry, pod *v1.Pod) {
	var err error
	pending := pod.Spec.NodeName == "" && !finished(pod)
	switch {
	case e.rejected != nil:
		return
	case !e.admitted:
		err = a.pod(pod.Namespace, &pod.Spec)
	default:
		// A dumped pod has been through all this, unless it was edited since.
		if pod.Spec.PriorityClassName != "" {
			a.priority(&pod.Spec)
		}
		if name := pod.Spec.RuntimeClassName; pending && name != nil && pod.Spec.Overhead == nil && find[*nodev1.RuntimeClass](a.store, "", *name) != nil {
			err = a.runtimeClass(&pod.Spec)
		}
	}
	if pending {
		e.rejected = err
	} else if err != nil {
		a.store.warn(e, err.Error())
	}
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func (a *admission) claim(c *v1.PersistentVolumeClaim) {
	_, annotated := c.Annotations[v1.BetaStorageClassAnnotation]
	if a.defaultStorage != nil && !annotated && c.Spec.VolumeName == "" {
		fill(&c.Spec.StorageClassName, a.defaultStorage.Name)
	}
}

func (a *admission) pod(namespace string, spec *v1.PodSpec) error {
	for _, item := range a.limits[namespace] {
		if item.Type != v1.LimitTypeContainer {
			continue
		}
		eachContainer(spec, func(c *v1.Container) {
			for _, list := range []v1.ResourceList{item.Default, item.Max} {
				addMissing(&c.Resources.Limits, list)
			}
			for _, list := range []v1.ResourceList{item.DefaultRequest, item.Default, item.Max, item.Min} {
				addMissing(&c.Resources.Requests, list)
			}
		})
	}
	defaultPodLevelRequests(spec)
	a.priority(spec)
	return a.runtimeClass(spec)
}

// defaultPodLevelRequests completes spec.resources. CPU and memory come from the
// containers if they ask for any, else from the pod's limit; huge pages from the limit.
func defaultPodLevelRequests(spec *v1.PodSpec) {
	own := spec.Resources
	if own == nil || len(own.Requests)+len(own.Limits) == 0 {
		return
	}
	containers := resourcehelper.AggregateContainerRequests(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	defaults := v1.ResourceList{}
	maps.Copy(defaults, own.Limits)
	for name, amount := range containers {
		if _, limited := defaults[name]; !limited || !strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix) {
			defaults[name] = amount
		}
	}
	maps.DeleteFunc(defaults, func(name v1.ResourceName, _ resource.Quantity) bool {
		return !resourcehelper.IsSupportedPodLevelResource(name)
	})
	addMissing(&own.Requests, defaults)
}

// priority leaves spec.priority unset if the class is unknown.
func (a *admission) priority(spec *v1.PodSpec) {
	if spec.Priority != nil {
		return
	}
	const systemCritical = 2_000_000_000
	class := a.defaultPriority
	if spec.PriorityClassName != "" {
		class = find[*schedulingv1.PriorityClass](a.store, "", spec.PriorityClassName)
	}
	switch {
	case class != nil:
		spec.PriorityClassName, spec.Priority = class.Name, new(class.Value)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	case spec.PriorityClassName == "system-cluster-critical":
		fill(&spec.Priority, systemCritical)
	case spec.PriorityClassName == "system-node-critical":
		fill(&spec.Priority, systemCritical+1000)
	}
}

func (a *admission) runtimeClass(spec *v1.PodSpec) error {
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return nil
	}
	name := *spec.RuntimeClassName
	class := find[*nodev1.RuntimeClass](a.store, "", name)
	if class == nil {
		if spec.Overhead != nil { // only admission sets it, so the class has been applied
			return nil
		}
		return fmt.Errorf("spec.runtimeClassName: RuntimeClass %q is not in the input, so its overhead and nodes are unknown", name)
	}
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return nil
	}
	for _, label := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		if own, ok := spec.NodeSelector[label]; ok && own != class.Scheduling.NodeSelector[label] {
			return fmt.Errorf("spec.nodeSelector: %s=%s conflicts with RuntimeClass %q", label, own, name)
		}
	}
	spec.NodeSelector = union(spec.NodeSelector, class.Scheduling.NodeSelector)
	tolerate(spec, class.Scheduling.Tolerations...)
	return nil
}

// tolerate adds the tolerations that a pod lacks.
func tolerate(spec *v1.PodSpec, tolerations ...v1.Toleration) {
	for _, t := range tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(own v1.Toleration) bool { return own.MatchToleration(&t) }) {
			spec.Tolerations = append(spec.Tolerations, t)
		}
	}
}
