package gang

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/internal/marks"
)

const (
	volcanoScheduler      = "volcano"
	volcanoMinimumKey     = "scheduling.volcano.sh/group-min-member"
	volcanoPreemptableKey = "volcano.sh/preemptable"
	volcanoNUMAKey        = "volcano.sh/numa-topology-policy"
	volcanoTierModeKey    = "volcano.sh/network-topology-mode"
	volcanoTierKey        = "volcano.sh/network-topology-highest-tier"
)

// hyperNodeRule is Volcano's constraint on network tiers. The tiers are HyperNode
// objects, which this package does not read.
type hyperNodeRule struct {
	Mode     string  `json:"mode"`
	Tier     ignored `json:"highestTierAllowed"`
	TierName ignored `json:"highestTierName"`
}

// check returns an error if the rule is a hard one. The rule may be nil.
func (r *hyperNodeRule) check(path string) error {
	if r != nil && r.Mode != "soft" {
		return unsupported("a hard " + path + ".networkTopology")
	}
	return nil
}

type volcanoSpec struct {
	MinMember         int32            `json:"minMember"`
	MinTaskMember     map[string]int32 `json:"minTaskMember"`
	MinResources      v1.ResourceList  `json:"minResources"`
	PriorityClassName string           `json:"priorityClassName"`
	Queue             string           `json:"queue"`
	Tiers             *hyperNodeRule   `json:"networkTopology"`
	SubGroups         []struct {
		Name           string                `json:"name"`
		Size           *int32                `json:"subGroupSize"`
		Minimum        int32                 `json:"minSubGroups"`
		Selector       *metav1.LabelSelector `json:"labelSelector"`
		MatchLabelKeys []string              `json:"matchLabelKeys"`
		Tiers          *hyperNodeRule        `json:"networkTopology"`
	} `json:"subGroupPolicy"`
}

func readVolcano(u *unstructured.Unstructured, g *Group) error {
	var spec volcanoSpec
	err := decode(u.Object["spec"], "spec", &spec)
	g.PriorityClassName, g.Queue, g.Preemptible = spec.PriorityClassName, spec.Queue, volcanoPreemptable(&g.ObjectMeta)
	g.Basic, g.MinResources = spec.MinMember == 0, spec.MinResources
	maps.DeleteFunc(g.MinResources, isOnlyForQuotas)
	if len(spec.MinTaskMember) > 0 {
		g.TaskMinimums = make(map[string]int, len(spec.MinTaskMember))
	}
	for task, n := range spec.MinTaskMember {
		g.TaskMinimums[task] = int(n)
	}
	for i, sub := range spec.SubGroups {
		err = cmp.Or(err, sub.Tiers.check(fmt.Sprintf("spec.subGroupPolicy[%d]", i)))
		g.SubGroups = append(g.SubGroups, SubGroup{
			Name: sub.Name, Selector: sub.Selector, MatchLabelKeys: sub.MatchLabelKeys, Size: int(orOne(sub.Size)), Minimum: int(sub.Minimum),
		})
	}
	return cmp.Or(err, spec.Tiers.check("spec"), g.setMinimum("spec.minMember", spec.MinMember, 0))
}

// isOnlyForQuotas reports whether an entry of minResources is one that no node has.
// Volcano's controllers write what a ResourceQuota would be charged, such as "count/pods"
// and "requests.cpu" beside "cpu", and its scheduler skips those.
func isOnlyForQuotas(name v1.ResourceName, _ resource.Quantity) bool {
	switch name {
	case v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods, v1.ResourceEphemeralStorage:
		return false
	}
	has := func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }
	return has("count/") || has("requests.") || has("limits.") || !has(v1.ResourceHugePagesPrefix) && !strings.Contains(string(name), "/")
}

// volcanoPreemptable returns nil if the object does not say. As in Volcano, an annotation
// comes before a label, and what is no boolean is false.
func volcanoPreemptable(meta *metav1.ObjectMeta) *bool {
	text, stated := meta.Annotations[volcanoPreemptableKey]
	if !stated {
		text, stated = meta.Labels[volcanoPreemptableKey]
	}
	if !stated {
		return nil
	}
	value, _ := strconv.ParseBool(text)
	return &value
}

// volcanoJobSpec has every field of a Job's spec, where [JobSpec] has those that users of
// this package need.
type volcanoJobSpec struct {
	MinAvailable      int32          `json:"minAvailable"`
	PriorityClassName string         `json:"priorityClassName"`
	Queue             string         `json:"queue"`
	Tiers             *hyperNodeRule `json:"networkTopology"`
	Tasks             []struct {
		Name           string `json:"name"`
		Replicas       int32  `json:"replicas"`
		MinAvailable   *int32 `json:"minAvailable"`
		TopologyPolicy string `json:"topologyPolicy"`
		Partitions     *struct {
			PartitionPolicy
			Total ignored        `json:"totalPartitions"`
			Tiers *hyperNodeRule `json:"networkTopology"`
		} `json:"partitionPolicy"`

		Template  ignored `json:"template"`
		Policies  ignored `json:"policies"`
		MaxRetry  ignored `json:"maxRetry"`
		DependsOn ignored `json:"dependsOn"`
	} `json:"tasks"`

	// These act through the pods that the Job makes, or once those have run.
	SchedulerName   ignored `json:"schedulerName"`
	Volumes         ignored `json:"volumes"`
	Policies        ignored `json:"policies"`
	Plugins         ignored `json:"plugins"`
	RunningEstimate ignored `json:"runningEstimate"`
	MaxRetry        ignored `json:"maxRetry"`
	TTL             ignored `json:"ttlSecondsAfterFinished"`
	MinSuccess      ignored `json:"minSuccess"`
}

func readJob(u *unstructured.Unstructured, g *Group) error {
	var spec volcanoJobSpec
	err := decode(u.Object["spec"], "spec", &spec)
	g.PriorityClassName, g.Queue, g.Preemptible = spec.PriorityClassName, spec.Queue, volcanoPreemptable(&g.ObjectMeta)
	job := JobSpec{MinAvailable: spec.MinAvailable, Tasks: make([]Task, len(spec.Tasks))}
	for i, task := range spec.Tasks {
		job.Tasks[i] = Task{Name: task.Name, Replicas: task.Replicas, MinAvailable: task.MinAvailable}
		err = cmp.Or(err, checkNUMA(task.TopologyPolicy, fmt.Sprintf("spec.tasks[%d].topologyPolicy", i)))
		if p := task.Partitions; p != nil {
			job.Tasks[i].PartitionPolicy = &p.PartitionPolicy
			err = cmp.Or(err, p.Tiers.check(fmt.Sprintf("spec.tasks[%d].partitionPolicy", i)))
		}
	}
	return cmp.Or(err, spec.Tiers.check("spec"), job.setMinimums(g))
}

// checkNUMA refuses a policy that only some nodes' kubelets would meet.
func checkNUMA(policy, field string) error {
	if policy == "" || policy == "none" {
		return nil
	}
	return unsupported(field)
}

// checkVolcanoMember refuses what a pod asks of Volcano in annotations, and this package cannot evaluate.
func checkVolcanoMember(pod *v1.Pod) error {
	mode, hasMode := pod.Annotations[volcanoTierModeKey]
	if _, hasTier := pod.Annotations[volcanoTierKey]; (hasMode || hasTier) && !strings.EqualFold(mode, "soft") {
		return unsupported("a hard " + volcanoTierModeKey)
	}
	return checkNUMA(pod.Annotations[volcanoNUMAKey], "annotation "+volcanoNUMAKey)
}

// volcanoGroupName returns the name of the PodGroup that Volcano makes for the pods of an
// ordinary workload, or "" if it would make none.
func volcanoGroupName(pod *v1.Pod) string {
	if pod.Spec.SchedulerName != volcanoScheduler {
		return ""
	}
	ref := metav1.GetControllerOfNoCopy(pod)
	if kindOf(ref) == otherKind {
		return ""
	}
	return "podgroup-" + cmp.Or(string(ref.UID), ref.Name)
}

// volcanoWorkload stands in for that PodGroup. Volcano takes its minimum from an
// annotation on the controller, which a Deployment hands on to its ReplicaSets.
func volcanoWorkload(member *v1.Pod, lookup Lookup) (statement, error) {
	owner := controllerOf(member, lookup)
	if owner.kind == replicaSet && owner.meta != nil && owner.meta.Annotations[volcanoMinimumKey] == "" {
		owner = ownerOf(owner.meta, lookup)
	}
	if owner.meta == nil {
		return noGang(), nil
	}
	minimum, _, err := owner.count(volcanoMinimumKey)
	return statement{Group: &Group{Minimum: minimum, Basic: minimum <= 1, Queue: member.Annotations[marks.VolcanoQueue]}}, err
}
