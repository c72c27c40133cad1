package gang

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/internal/marks"
)

const (
	kaiScheduler     = "kai-scheduler"
	kaiGroupKey      = "pod-group-name"
	kaiSubGroupKey   = "kai.scheduler/subgroup-name"
	kaiPoolKey       = "kai.scheduler/node-pool"
	kaiPreemptionKey = "kai.scheduler/preemptibility"
	kaiMinimumKey    = "kai.scheduler/batch-min-member"
	kaiTopologyKey   = "kai.scheduler/topology"
	kaiRequiredKey   = "kai.scheduler/topology-required-placement"
	kaiPreferredKey  = "kai.scheduler/topology-preferred-placement"

	// kaiProtectedPriority is the priority from which KAI evicts no group that does not say
	// that it may.
	kaiProtectedPriority = 100
	// kaiRoot names the sub-group that stands for the whole. No sub-group of KAI's has a dot.
	kaiRoot = "spec.subGroups"
)

// kaiTopology names levels of a Topology object by their node labels.
type kaiTopology struct {
	Topology  string `json:"topology"`
	Required  string `json:"requiredTopologyLevel"`
	Preferred string `json:"preferredTopologyLevel"`
}

// keys follows KAI in ignoring the levels of no topology.
func (t kaiTopology) keys() (required, preferred []string) {
	if t.Topology != "" && t.Required != "" {
		required = []string{t.Required}
	}
	if t.Topology != "" && t.Preferred != "" {
		preferred = []string{t.Preferred}
	}
	return required, preferred
}

// kaiLevel is what a PodGroup and a sub-group both state.
type kaiLevel struct {
	MinMember   *int32      `json:"minMember"`
	MinSubGroup *int32      `json:"minSubGroup"`
	Topology    kaiTopology `json:"topologyConstraint"`
}

type kaiSubGroup struct {
	kaiLevel
	Name   string `json:"name"`
	Parent string `json:"parent"`
}

type kaiSpec struct {
	kaiLevel
	SubGroups         []kaiSubGroup   `json:"subGroups"`
	PriorityClassName string          `json:"priorityClassName"`
	Preemptibility    string          `json:"preemptibility"`
	PreemptionDelay   metav1.Duration `json:"preemptionDelay"`
	Queue             string          `json:"queue"`

	MarkUnschedulable ignored `json:"markUnschedulable"`
	SchedulingBackoff ignored `json:"schedulingBackoff"`
	Staleness         ignored `json:"stalenessGracePeriod"`
	Parallelism       ignored `json:"parallelism"`
	Completions       ignored `json:"completions"`
	BackoffLimit      ignored `json:"backoffLimit"`
}

func readKAI(u *unstructured.Unstructured, g *Group) error {
	var spec kaiSpec
	err := decode(u.Object["spec"], "spec", &spec)
	g.PriorityClassName, g.Queue = spec.PriorityClassName, spec.Queue
	g.Required, g.Preferred = spec.Topology.keys()
	if spec.PreemptionDelay.Duration > 0 { // without a clock, the delay never ends
		g.PreemptionPolicy = v1.PreemptNever
	}
	if spec.Preemptibility != "" {
		g.Preemptible = new(spec.Preemptibility == "preemptible")
	}
	if err != nil {
		return err
	}
	if g.Labels[kaiPoolKey] != "" { // which nodes are in a pool is in KAI's own configuration
		return unsupported("label " + kaiPoolKey)
	}
	if len(spec.SubGroups) > 0 { // then KAI does not read the group's own minMember
		g.Basic = true
		return spec.addSubGroups(g)
	}
	g.Basic = orOne(spec.MinMember) == 0
	return g.setMinimum("spec.minMember", orOne(spec.MinMember), 0)
}

// addSubGroups writes KAI's tree as sub-groups. The gang needs every leaf, except under a
// parent with a minSubGroup, where it needs that many.
func (s *kaiSpec) addSubGroups(g *Group) error {
	all := []kaiSubGroup{{Name: kaiRoot, kaiLevel: kaiLevel{MinSubGroup: s.MinSubGroup}}}
	children := map[string][]kaiSubGroup{}
	for _, sub := range s.SubGroups {
		sub.Parent = cmp.Or(sub.Parent, kaiRoot)
		all, children[sub.Parent] = append(all, sub), append(children[sub.Parent], sub)
	}
	choosing := map[string]bool{}
	for _, sub := range all {
		choosing[sub.Name] = sub.MinSubGroup != nil && int(*sub.MinSubGroup) != len(children[sub.Name])
	}
	for _, sub := range all {
		out, below := SubGroup{Name: sub.Name, Parent: sub.Parent}, children[sub.Name]
		out.Required, out.Preferred = sub.Topology.keys()
		switch {
		case len(below) == 0:
			out.Selector, out.Size = labelled(kaiSubGroupKey, sub.Name), sub.size()
			if out.Size > 0 && !choosing[sub.Parent] {
				out.Minimum = 1
			}
		case choosing[sub.Parent]:
			return unsupported("a minSubGroup over sub-groups that have sub-groups")
		case choosing[sub.Name]:
			// A child that needs no member is whole as it is.
			needy := slices.DeleteFunc(slices.Clone(below), func(child kaiSubGroup) bool { return child.size() == 0 })
			out.Minimum = max(0, int(*sub.MinSubGroup)-(len(below)-len(needy)))
		}
		g.SubGroups = append(g.SubGroups, out)
	}
	return nil
}

func (s kaiSubGroup) size() int {
	if s.MinMember == nil {
		return 0
	}
	return int(*s.MinMember)
}

// checkKAIMember refuses a pod that asks for part of a GPU, which it does outside its requests.
func checkKAIMember(pod *v1.Pod) error {
	for _, key := range [...]string{"gpu-fraction", "gpu-memory"} {
		if pod.Annotations[key] != "" {
			return unsupported("annotation " + key)
		}
	}
	return nil
}

// kaiGroupName returns the name of the PodGroup that KAI makes for the pods of a Job or
// StatefulSet, or "" for any other pod.
func kaiGroupName(pod *v1.Pod) string {
	if pod.Spec.SchedulerName != kaiScheduler {
		return ""
	}
	ref := metav1.GetControllerOfNoCopy(pod)
	if kind := kindOf(ref); kind != batchJob && kind != statefulSet {
		return ""
	}
	return "pg-" + ref.Name + "-" + string(ref.UID)
}

// kaiWorkload stands in for that PodGroup, which KAI makes from the controller's annotations.
func kaiWorkload(member *v1.Pod, lookup Lookup) (statement, error) {
	owner := controllerOf(member, lookup)
	if owner.meta == nil {
		return noGang(), nil
	}
	g, stated := &Group{Queue: cmp.Or(owner.meta.Labels[marks.KAIQueue], member.Labels[marks.KAIQueue])}, owner.meta.Annotations
	g.Required, g.Preferred = kaiTopology{stated[kaiTopologyKey], stated[kaiRequiredKey], stated[kaiPreferredKey]}.keys()
	var err error
	if owner.kind == batchJob {
		g.Minimum, _, err = owner.count(kaiMinimumKey)
	}
	g.Basic = g.Minimum <= 1
	return statement{Group: g}, err
}
