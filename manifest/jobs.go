package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/rollout"
)

// job orders as many pods as the Job would run at once.
func (x *expander) job(e *entry, job *batchv1.Job) error {
	pods, err := childrenOf[*v1.Pod](x.owners, e, job.Spec.Selector)
	completions := cmp.Or(job.Spec.Completions, job.Spec.Parallelism)
	err = cmp.Or(err, notNegative("spec.parallelism", *job.Spec.Parallelism), notNegative("spec.completions", *completions))
	switch manager := job.Spec.ManagedBy; {
	case err != nil || slices.ContainsFunc(job.Status.Conditions, endsJob):
		return err
	case manager != nil && *manager != batchv1.JobControllerName:
		x.mention(e, "gets no pods here, as it is managed by "+*manager)
		return nil
	case *job.Spec.Suspend:
		x.mention(e, "gets no pods, as it is suspended")
		return nil
	case e.hook != noHook: // any pods are of its last run
		pods = nil
	}
	var succeeded, running int32
	for _, pod := range pods {
		if holdsPlace(job, pod) {
			running++
		}
		if pod.Status.Phase == v1.PodSucceeded {
			succeeded++
		}
	}
	succeeded = max(succeeded, job.Status.Succeeded)
	lacking := min(*job.Spec.Parallelism, max(0, *completions-succeeded)) - running
	if lacking <= 0 || job.Spec.Completions == nil && succeeded > 0 { // one success ends a work queue
		return nil
	}

	t := job.Spec.Template.DeepCopy()
	if job.Spec.ManualSelector == nil || !*job.Spec.ManualSelector {
		t.Labels = union(t.Labels, map[string]string{
			batchv1.JobNameLabel: job.Name, "job-name": job.Name,
			batchv1.ControllerUidLabel: string(job.UID), "controller-uid": string(job.UID),
		})
	}
	if job.Spec.Scheduling != nil && t.Spec.SchedulingGroup == nil {
		t.Spec.SchedulingGroup, err = x.podGroup(e, job, pods, lacking+running)
		if err != nil {
			return fmt.Errorf("spec.scheduling: %w", err)
		}
	}
	o := order{from: e, owner: job, template: t, like: precedent(e, pods, "", "")}
	if *job.Spec.CompletionMode != batchv1.IndexedCompletion {
		return x.order(o, "spec.parallelism", span(0, lacking, nil))
	}
	o.vary = func(pod *v1.Pod, index int) {
		number := strconv.Itoa(index)
		pod.GenerateName += number + "-"
		pod.Spec.Hostname = job.Name + "-" + number
		pod.Labels = rollout.WithLabel(pod.Labels, batchv1.JobCompletionIndexAnnotation, number)
		pod.Annotations = rollout.WithLabel(pod.Annotations, batchv1.JobCompletionIndexAnnotation, number)
	}
	return x.order(o, "spec.parallelism", openIndexes(job, pods, int(*completions), int(lacking)))
}

// holdsPlace reports whether a Job would not replace a pod yet.
func holdsPlace(job *batchv1.Job, pod *v1.Pod) bool {
	return !finished(pod) && (pod.DeletionTimestamp == nil || *job.Spec.PodReplacementPolicy == batchv1.Failed)
}

func endsJob(c batchv1.JobCondition) bool {
	ends := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet}
	return c.Status == v1.ConditionTrue && slices.Contains(ends, c.Type)
}

// openIndexes yields the n lowest indexes that are neither running nor done with.
func openIndexes(job *batchv1.Job, pods []*v1.Pod, completions, n int) iter.Seq[int] {
	texts := strings.Split(job.Status.CompletedIndexes, ",")
	if job.Status.FailedIndexes != nil {
		texts = append(texts, strings.Split(*job.Status.FailedIndexes, ",")...)
	}
	for _, pod := range pods {
		if pod.Status.Phase == v1.PodSucceeded || holdsPlace(job, pod) {
			texts = append(texts, cmp.Or(pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Labels[batchv1.JobCompletionIndexAnnotation]))
		}
	}
	type interval struct{ first, last int }
	closed := []interval{{completions, completions}}
	for _, text := range texts {
		from, to, _ := strings.Cut(text, "-")
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(cmp.Or(to, from))
		if err1 == nil && err2 == nil && first < completions {
			closed = append(closed, interval{first, last})
		}
	}
	slices.SortFunc(closed, func(a, b interval) int { return cmp.Compare(a.first, b.first) })
	return func(yield func(int) bool) {
		index, left := 0, n
		for _, c := range closed {
			for ; index < c.first; index++ {
				left--
				if left < 0 || !yield(index) {
					return
				}
			}
			index = max(index, min(c.last, completions-1)+1)
		}
	}
}

// podGroup finds or makes the PodGroup that a Job's spec.scheduling asks for.
func (x *expander) podGroup(e *entry, job *batchv1.Job, pods []*v1.Pod, size int32) (*v1.PodSchedulingGroup, error) {
	for _, pod := range pods {
		if pod.Spec.SchedulingGroup != nil {
			return pod.Spec.SchedulingGroup, nil
		}
	}
	spec := job.Spec.Scheduling.DeepCopy()
	if policy := spec.SchedulingPolicy; policy != nil && policy.Gang != nil {
		keep(&policy.Gang.MinCount, &size)
	}
	t := metav1.TypeMeta{APIVersion: "scheduling.k8s.io/v1alpha3", Kind: "PodGroup"}
	k, _ := kindOf(t)
	meta := x.childOf(job)
	meta.Name, meta.CreationTimestamp = x.freeName(key{kind: k, namespace: job.Namespace}, job.Name+"-"), x.now
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&custom[*batchv1.JobSchedulingConfiguration]{meta, spec})
	if err == nil && spec.SchedulingPolicy == nil {
		err = unstructured.SetNestedStringMap(object, nil, "spec", "schedulingPolicy", "basic")
	}
	if err != nil {
		return nil, err
	}
	x.put(&entry{origin: e.origin, kind: k, object: &unstructured.Unstructured{Object: object}}).setType(t)
	return &v1.PodSchedulingGroup{PodGroupName: new(meta.Name)}, nil
}

// volcanoJob orders the members that each task lacks.
func (x *expander) volcanoJob(e *entry, u *unstructured.Unstructured) error {
	if phase, _, _ := unstructured.NestedString(u.Object, "status", "state", "phase"); !slices.Contains([]string{"", "Pending", "Running"}, phase) {
		return nil
	}
	var job gang.Job
	var more custom[volcanoJobSpec]
	data, err := json.Marshal(u.Object)
	err = cmp.Or(err, kjson.UnmarshalCaseSensitivePreserveInts(data, &job), kjson.UnmarshalCaseSensitivePreserveInts(data, &more))
	if err != nil {
		return err
	}
	if _, err := job.Group(); err != nil {
		return err
	}
	var volumes []v1.Volume
	for i, volume := range more.Spec.Volumes {
		name := volume.VolumeClaimName
		if name == "" && volume.VolumeClaim != nil {
			name = job.Name + "-pvc-" + strconv.Itoa(i)
			claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: name}, Spec: *volume.VolumeClaim}
			x.refuse(e, x.claim(e, claim))
		}
		volumes = append(volumes, claimVolume("job-volume-"+strconv.Itoa(i), name))
	}
	for i, task := range job.Spec.Tasks {
		name, t := cmp.Or(task.Name, "default"+strconv.Itoa(i)), &more.Spec.Tasks[i].Template
		identity := map[string]string{gang.VolcanoJobKey: job.Name, gang.VolcanoTaskKey: name}
		t.Labels, t.Annotations = union(t.Labels, identity), rollout.WithLabel(union(t.Annotations, identity), gang.VolcanoGroupKey, job.GroupName())
		t.Spec.SchedulerName = cmp.Or(t.Spec.SchedulerName, more.Spec.SchedulerName, "volcano")
		t.Spec.PriorityClassName = cmp.Or(t.Spec.PriorityClassName, more.Spec.PriorityClassName)
		t.Spec.Volumes = append(t.Spec.Volumes, volumes...)
		o := order{from: e, owner: u, template: t, vary: func(pod *v1.Pod, index int) {
			pod.Name = job.PodName(name, index)
			labelPartition(pod, task.PartitionPolicy, index)
			pod.Labels = rollout.WithLabel(pod.Labels, gang.VolcanoIndexKey, strconv.Itoa(index))
			pod.Annotations = rollout.WithLabel(pod.Annotations, gang.VolcanoIndexKey, strconv.Itoa(index))
		}}
		absent := func(index int) bool { return find[*v1.Pod](x.store, job.Namespace, job.PodName(name, index)) == nil }
		if err := x.order(o, fmt.Sprintf("spec.tasks[%d].replicas", i), span(0, task.Replicas, absent)); err != nil {
			return err
		}
	}
	return nil
}
