package gang

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"math"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Job is the part of a batch.volcano.sh Job that decides its minimums and the names
// of its members. It decodes from that object's JSON.
type Job struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec JobSpec `json:"spec"`
}

// JobSpec lists a Job's tasks.
type JobSpec struct {
	// MinAvailable is the sum of the tasks' minimums if it is 0.
	MinAvailable int32  `json:"minAvailable,omitempty"`
	Tasks        []Task `json:"tasks"`

	PriorityClassName string `json:"priorityClassName,omitempty"`
	Queue             string `json:"queue,omitempty"`
}

// Task is one role in a Job. Its minimum is MinAvailable if set, else the pods of
// its least number of partitions if there are any, else Replicas.
type Task struct {
	// Name is "default" followed by the task's position if it is empty.
	Name            string             `json:"name,omitempty"`
	Replicas        int32              `json:"replicas"`
	MinAvailable    *int32             `json:"minAvailable,omitempty"`
	PartitionPolicy *PartitionPolicy   `json:"partitionPolicy,omitempty"`
	Template        v1.PodTemplateSpec `json:"template"`
}

// PartitionPolicy divides a task into equal parts, each of which starts whole or not at
// all. A member's label [VolcanoPartitionKey] is its index divided by PartitionSize.
type PartitionPolicy struct {
	MinPartitions int32 `json:"minPartitions,omitempty"`
	PartitionSize int32 `json:"partitionSize"`
}

// Key returns "namespace/name".
func (j *Job) Key() string { return namespaceOf(&j.ObjectMeta) + "/" + j.Name }

// GroupName returns the name of the job's PodGroup, which members carry in the
// annotation [VolcanoGroupKey]: "name-UID", or the name alone without a UID.
func (j *Job) GroupName() string { return jobGroupName(&j.ObjectMeta) }

func jobGroupName(job *metav1.ObjectMeta) string {
	if job.UID == "" {
		return job.Name
	}
	return job.Name + "-" + string(job.UID)
}

// Group returns the job's minimums, or an error that matches [ErrInvalid].
func (j *Job) Group() (*Group, error) {
	g := &Group{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch.volcano.sh/v1alpha1", Kind: "Job"},
		ObjectMeta: *j.DeepCopy(),
		Source:     Volcano,
		Queue:      j.Spec.Queue, PriorityClassName: j.Spec.PriorityClassName,
	}
	if err := j.Spec.setMinimums(g); err != nil {
		return nil, fmt.Errorf("job %s: %w", j.Key(), err)
	}
	return g, nil
}

func (s *JobSpec) setMinimums(g *Group) error {
	if len(s.Tasks) == 0 {
		return invalid("spec.tasks is empty")
	}
	minimums := make(map[string]int, len(s.Tasks))
	var sum, replicas int64
	for i := range s.Tasks {
		name := s.taskName(i)
		if _, seen := minimums[name]; seen {
			return invalid("spec.tasks[%d]: name %q is used twice", i, name)
		}
		n, err := s.Tasks[i].minimum()
		if err != nil {
			return fmt.Errorf("spec.tasks[%d]: %w", i, err)
		}
		minimums[name] = int(n)
		sum += n
		replicas += int64(s.Tasks[i].Replicas)
		if p := s.Tasks[i].PartitionPolicy; p != nil {
			g.SubGroups = append(g.SubGroups, SubGroup{
				Name: name, Selector: labelled(VolcanoTaskKey, name), MatchLabelKeys: []string{VolcanoPartitionKey},
				Size: int(p.PartitionSize), Minimum: int(p.MinPartitions),
			})
		}
	}
	minimum := cmp.Or(int64(s.MinAvailable), sum)
	if limit := min(replicas, math.MaxInt32); minimum < 0 || minimum > limit {
		return invalid("spec.minAvailable is %d, must be between 0 and the %d replicas", minimum, limit)
	}
	g.Minimum, g.Basic, g.TaskMinimums = int(minimum), minimum == 0, minimums
	return nil
}

func (t *Task) minimum() (int64, error) {
	if t.Replicas < 0 {
		return 0, invalid("replicas is negative (%d)", t.Replicas)
	}
	n := int64(t.Replicas)
	if p := t.PartitionPolicy; p != nil {
		if p.MinPartitions < 0 || p.PartitionSize < 0 {
			return 0, invalid("partitionPolicy is negative (%d partitions of %d)", p.MinPartitions, p.PartitionSize)
		}
		n = cmp.Or(int64(p.MinPartitions)*int64(p.PartitionSize), n)
	}
	if t.MinAvailable != nil {
		n = int64(*t.MinAvailable)
	}
	if n < 0 || n > int64(t.Replicas) {
		return 0, invalid("minimum is %d, must be between 0 and the %d replicas", n, t.Replicas)
	}
	return n, nil
}

func (s *JobSpec) taskName(i int) string {
	if name := s.Tasks[i].Name; name != "" {
		return name
	}
	return defaultTask + strconv.Itoa(i)
}

// Task returns a copy of the first task of that name, and its position, or -1.
func (j *Job) Task(name string) (Task, int) {
	i := j.position(name)
	if i < 0 {
		return Task{}, -1
	}
	task := j.Spec.Tasks[i]
	task.Name, task.Template = name, *task.Template.DeepCopy()
	if task.MinAvailable != nil {
		task.MinAvailable = new(*task.MinAvailable)
	}
	if task.PartitionPolicy != nil {
		task.PartitionPolicy = new(*task.PartitionPolicy)
	}
	return task, i
}

func (j *Job) position(task string) int {
	for i := range j.Spec.Tasks {
		if j.Spec.taskName(i) == task {
			return i
		}
	}
	return -1
}

// PodName returns "job-task-index".
func (j *Job) PodName(task string, index int) string {
	return j.Name + "-" + task + "-" + strconv.Itoa(index)
}

// PodNames yields the names of a task's pods in index order, and nothing for an
// unknown task.
func (j *Job) PodNames(task string) iter.Seq[string] {
	return func(yield func(string) bool) {
		i := j.position(task)
		for index := 0; i >= 0 && index < int(j.Spec.Tasks[i].Replicas); index++ {
			if !yield(j.PodName(task, index)) {
				return
			}
		}
	}
}

// DomainName returns "hostname.subdomain" for one member. The task's template may
// fix either part; they default to the names of the pod and of the job.
func (j *Job) DomainName(task string, index int) string {
	host, subdomain := j.PodName(task, index), j.Name
	if i := j.position(task); i >= 0 {
		spec := &j.Spec.Tasks[i].Template.Spec
		host, subdomain = cmp.Or(spec.Hostname, host), cmp.Or(spec.Subdomain, subdomain)
	}
	return host + "." + subdomain
}

// ClaimName returns "job-pvc-" and 12 characters from [RandomSuffix].
func (j *Job) ClaimName(random io.Reader) (string, error) {
	suffix, err := RandomSuffix(random, 12)
	if err != nil {
		return "", err
	}
	return j.Name + "-pvc-" + suffix, nil
}

// RandomSuffix returns n characters of 0-9 and a-z, or none if n <= 0. They are
// drawn from random, for which crypto/rand.Reader is the usual choice.
func RandomSuffix(random io.Reader, n int) (string, error) {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyz"
	if random == nil {
		return "", invalid("the source of randomness is nil")
	}
	var suffix []byte
	var draw [4]byte // wide enough that the remainder's bias is below 1e-8
	for range n {
		if _, err := io.ReadFull(random, draw[:]); err != nil {
			return "", fmt.Errorf("drawing a name: %w", err)
		}
		suffix = append(suffix, alphabet[binary.BigEndian.Uint32(draw[:])%uint32(len(alphabet))])
	}
	return string(suffix), nil
}
