package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

// release is what applying some objects to a cluster came to.
type release struct {
	empty bool
	// named has each object, and the workload of each autoscaler. changed has those
	// that are new, or whose spec differs from the cluster's.
	named, changed map[id]bool
	pods           []*v1.Pod   // new, and without a controller
	unplayed       []*Forecast // the objects that were refused or cannot be played
}

// change is one object of a release, with its defaults.
type change struct{ object, live metav1.Object }

// apply does what the API server and the volume controller do with a release.
func (w *world) apply(objects []metav1.Object) (*world, *release, error) {
	r := &release{empty: len(objects) == 0, named: map[id]bool{}, changed: map[id]bool{}}
	changes, err := r.read(w.Snapshot, objects)
	if err != nil {
		return nil, nil, err
	}
	// Rules and quotas take effect first, as in Helm's order of installation.
	var settings, stored []metav1.Object
	for _, c := range changes {
		if !counted(c.object) {
			settings = append(settings, c.object)
		}
	}
	settled := merged(w.Snapshot, settings)
	rules, quotas := admission.New(settled), admission.NewQuotas(settled)
	for _, pod := range w.departing {
		quotas.Release(pod)
	}
	for _, c := range changes {
		if pod, ok := c.object.(*v1.Pod); ok && c.live == nil && counted(pod) {
			r.pods = append(r.pods, pod)
			continue
		}
		err := c.admit(rules, quotas)
		if err != nil {
			r.refuse(c.object, err)
		} else {
			stored = append(stored, c.object)
		}
	}
	binder, bound := r.bindClaims(merged(settled, stored))
	next, err := w.with(append(stored, bound...))
	if err != nil {
		return nil, nil, err
	}
	next.rules, next.quotas, next.binder = rules, quotas, binder
	next.live, next.prototypes = w.workloads, map[id]*prototype{}
	return next, r, nil
}

// read returns the objects of the kinds that a snapshot holds, in order of name. Of two
// with one name, the later counts.
func (r *release) read(cluster *model.Snapshot, objects []metav1.Object) ([]change, error) {
	written := map[id]metav1.Object{}
	for i, given := range objects {
		object, err := model.Read(given)
		if err != nil {
			return nil, fmt.Errorf("object %d of the release: %w", i, err)
		}
		if object == nil {
			r.noteUnplayable(given)
		} else {
			written[idOf(object)] = object
		}
	}
	lists, live := map[*model.List]bool{}, map[id]metav1.Object{}
	for _, object := range written {
		lists[model.ListOf(object)] = true
	}
	for list := range lists {
		for _, object := range cluster.In(list) {
			live[idOf(object)] = object
		}
	}
	var changes []change
	for _, name := range slices.SortedFunc(maps.Keys(written), id.compare) {
		c, err := newChange(written[name], live[name])
		if err != nil {
			return nil, err
		}
		changes = append(changes, c)
		r.named[name], r.changed[name] = true, c.live == nil || !equality.Semantic.DeepEqual(specOf(c.object), specOf(c.live))
		switch o := c.object.(type) {
		case *autoscalingv2.HorizontalPodAutoscaler:
			r.named[id{o.Spec.ScaleTargetRef.Kind, model.NewKey(o.Namespace, o.Spec.ScaleTargetRef.Name)}] = true
		case *batchv1.Job, *appsv1.ReplicaSet, *v1.ReplicationController, *gang.Group:
			if r.changed[name] {
				r.noteUnplayable(o)
			}
		}
	}
	return changes, nil
}

// newChange returns an error for an object that the API server would refuse as it is written.
func newChange(written, live metav1.Object) (change, error) {
	c := change{object: copyOf(written)}
	if live != nil {
		c.live = defaulted(live)
		c.object.SetUID(cmp.Or(c.object.GetUID(), live.GetUID()))
	}
	switch o := c.object.(type) {
	case *appsv1.Deployment:
		if old, ok := c.live.(*appsv1.Deployment); ok {
			o.Spec.Replicas = cmp.Or(o.Spec.Replicas, old.Spec.Replicas)
		}
		if _, err := rollout.FromDeployment(o).Limits(); err != nil {
			return c, err
		}
	case *appsv1.StatefulSet:
		if old, ok := c.live.(*appsv1.StatefulSet); ok {
			o.Spec.Replicas = cmp.Or(o.Spec.Replicas, old.Spec.Replicas)
		}
	case *v1.PersistentVolumeClaim:
		if old, ok := c.live.(*v1.PersistentVolumeClaim); ok {
			o.Spec.VolumeName, o.Spec.StorageClassName = cmp.Or(o.Spec.VolumeName, old.Spec.VolumeName), cmp.Or(o.Spec.StorageClassName, old.Spec.StorageClassName)
			o.Status = old.Status
		}
	case *resourcev1.ResourceClaim:
		if old, ok := c.live.(*resourcev1.ResourceClaim); ok {
			o.Status = old.Status
		}
	case *v1.Pod:
		if live != nil { // a pod's node and requests cannot be changed
			return change{live, live}, nil
		}
	}
	admission.Default(c.object)
	return c, validate(c.object, c.live)
}

func validate(object, live metav1.Object) error {
	if object.GetName() == "" {
		return invalid(object, errors.New("metadata.name is empty"))
	}
	if err := admission.Validate(object, live); err != nil {
		return invalid(object, err)
	}
	return nil
}

func invalid(object metav1.Object, err error) error {
	return fmt.Errorf("%v: %w: %w", idOf(object), err, rollout.ErrInvalid)
}

func copyOf(object metav1.Object) metav1.Object {
	if group, ok := object.(*gang.Group); ok {
		return new(*group)
	}
	return object.(runtime.Object).DeepCopyObject().(metav1.Object)
}

func defaulted[T metav1.Object](object T) T {
	object = copyOf(object).(T)
	admission.Default(object)
	return object
}

// specOf returns an object's Spec field, or the whole of one that has none.
func specOf(object metav1.Object) any {
	if spec := reflect.ValueOf(object).Elem().FieldByName("Spec"); spec.IsValid() {
		return spec.Interface()
	}
	return object
}

// counted reports whether an object must pass the quotas before it is stored.
func counted(object metav1.Object) bool {
	switch object.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet, *v1.PersistentVolumeClaim, *v1.Service, *resourcev1.ResourceClaim:
		return true
	case *v1.Pod:
		return metav1.GetControllerOfNoCopy(object) == nil
	}
	return false
}

// admit charges a new object, or the growth of a claim.
func (c change) admit(rules *admission.Rules, quotas *admission.Quotas) error {
	claim, isClaim := c.object.(*v1.PersistentVolumeClaim)
	switch {
	case !counted(c.object):
		return nil
	case c.live == nil && isClaim:
		if err := rules.Claim(claim); err != nil {
			return err
		}
	case c.live == nil:
	case isClaim && !equality.Semantic.DeepEqual(claim.Spec.Resources, c.live.(*v1.PersistentVolumeClaim).Spec.Resources):
		quotas.Release(c.live)
	default:
		return nil
	}
	return quotas.Charge(c.object)
}

func (r *release) refuse(object metav1.Object, err error) {
	name := idOf(object)
	delete(r.named, name)
	r.unplayed = append(r.unplayed, &Forecast{
		Kind: name.kind, Key: name.key, Outcome: Stuck, Blocked: pendingFor(model.Ref{Namespace: name.key.Namespace, Name: name.key.Name}, model.NotAdmitted, err.Error()),
	})
}

// bindClaims returns the claims and volumes that bind without a pod. A claim that was
// already waiting for its provisioner goes on waiting, unless the release brings its class.
func (r *release) bindClaims(s *model.Snapshot) (binder *admission.Binder, bound []metav1.Object) {
	binder = admission.NewBinder(s)
	volumes := byName(s.PersistentVolumes)
	for _, claim := range slices.SortedFunc(slices.Values(s.PersistentVolumeClaims), byKey) {
		if claim.Status.Phase == v1.ClaimBound {
			continue
		}
		done, volume := binder.Bind(claim)
		if done == nil {
			continue
		}
		if claim.UID == "" || volumes[volume.Name] != nil || r.changed[id{"StorageClass", model.Key{Name: volume.Spec.StorageClassName}}] {
			bound = append(bound, done, volume)
		}
	}
	return binder, bound
}

// noteUnplayable reports an object that makes pods by rules that are not played here.
func (r *release) noteUnplayable(given metav1.Object) {
	kind, holds := reflect.Indirect(reflect.ValueOf(given)).Type().Name(), false
	switch o := given.(type) {
	case *gang.Group:
		kind, holds = "Job", o.FromJob()
	case *unstructured.Unstructured:
		kind, holds = o.GetKind(), holdsContainers(o.Object)
	default:
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(given)
		holds = err != nil || holdsContainers(fields)
	}
	if holds && metav1.GetControllerOfNoCopy(given) == nil {
		r.unplayed = append(r.unplayed, &Forecast{Kind: kind, Key: model.KeyOf(given), Outcome: Unknown, Warnings: []string{
			"it holds a pod template, but only Deployments, StatefulSets and DaemonSets are played; its pods take no room in this forecast",
		}})
	}
}

// holdsContainers looks through decoded JSON for the list that every pod template has.
func holdsContainers(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, holdsContainers)
	case map[string]any:
		_, found := value["containers"].([]any)
		return found || slices.ContainsFunc(slices.Collect(maps.Values(value)), holdsContainers)
	}
	return false
}

// subjects returns the workloads that the release names and those whose rollouts are
// under way, in the order in which Helm applies them.
func (r *release) subjects(w *world) (all []*subject, _ error) {
	for _, name := range slices.SortedFunc(maps.Keys(w.workloads), id.compare) {
		object := w.workloads[name]
		outside := !r.empty && !r.named[name]
		deleted := object.GetDeletionTimestamp() != nil || w.live[name] != nil && w.live[name].GetDeletionTimestamp() != nil
		if deleted && r.named[name] {
			r.refuse(object, errors.New("it is being deleted, so its controller makes no pods"))
		}
		if d, ok := object.(*appsv1.Deployment); deleted || ok && d.Spec.Paused && outside {
			continue
		}
		if !r.named[name] && !w.underway(object) {
			continue
		}
		s, err := w.subject(object)
		switch {
		case err == nil:
			s.outside, r.changed[name] = outside, r.changed[name] || !r.named[name]
			all = append(all, s)
		case outside:
			r.unplayed = append(r.unplayed, &Forecast{Kind: name.kind, Key: name.key, Outcome: Unknown, Outside: true, Warnings: []string{err.Error()}})
		default:
			return nil, err
		}
	}
	for _, pod := range r.pods {
		all = append(all, w.barePod(pod))
	}
	order := []string{kindDaemonSet, kindPod, kindDeployment, kindStatefulSet}
	slices.SortStableFunc(all, func(a, b *subject) int { return slices.Index(order, a.kind) - slices.Index(order, b.kind) })
	return all, nil
}
