package gang

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	yuniKornAppKey        = "yunikorn.apache.org/app-id"
	yuniKornQueueKey      = "yunikorn.apache.org/queue"
	yuniKornTaskKey       = "yunikorn.apache.org/task-group-name"
	yuniKornTasksKey      = "yunikorn.apache.org/task-groups"
	yuniKornPreemptionKey = "yunikorn.apache.org/allow-preemption"
)

// yuniKornApplication returns the application of a pod that joins or defines a task group,
// and otherwise "".
func yuniKornApplication(pod *v1.Pod) string {
	if pod.Annotations[yuniKornTaskKey] == "" && pod.Annotations[yuniKornTasksKey] == "" {
		return ""
	}
	return cmp.Or(pod.Labels[yuniKornAppKey], pod.Annotations[yuniKornAppKey], pod.Labels["applicationId"], pod.Labels["spark-app-selector"], "autogen")
}

// taskGroup is an entry of the annotation that defines an application's task groups.
type taskGroup struct {
	Name        string
	MinMember   int32
	MinResource map[v1.ResourceName]amount

	// These shape YuniKorn's placeholder pods. The real pods have their own.
	Labels, Annotations, NodeSelector, Tolerations, Affinity, TopologySpreadConstraints ignored
}

// amount is a quantity from an annotation, which no API server has checked.
type amount struct{ resource.Quantity }

// UnmarshalJSON refuses an exponent of three digits, which only a mistake would have.
// Arithmetic on one of nine takes minutes.
func (a *amount) UnmarshalJSON(data []byte) error {
	text := strings.ToLower(strings.Trim(string(data), `"`))
	if _, exponent, _ := strings.Cut(text, "e"); len(strings.TrimLeft(exponent, "+-")) > 2 {
		return fmt.Errorf("the quantity %s is out of range", data)
	}
	return a.Quantity.UnmarshalJSON(data)
}

// yuniKornGroup derives a group from the task groups. YuniKorn does not wait for members,
// since a driver may create the others only once it runs: it first takes room for them all
// with placeholders. So the gang needs the members that there are, up to each minMember,
// and the room of the placeholders as its MinResources.
func yuniKornGroup(members []*v1.Pod, lookup Lookup) (statement, error) {
	if i := slices.IndexFunc(members, isPlaceholder); i >= 0 {
		return statement{}, unsupported("the room of YuniKorn's placeholder pod " + members[i].Name)
	}
	i := slices.IndexFunc(members, func(pod *v1.Pod) bool { return pod.Annotations[yuniKornTasksKey] != "" })
	if i < 0 {
		return noGang(), nil
	}
	tasks, err := readTaskGroups(members[i])
	if err != nil {
		return statement{}, err
	}
	g := &Group{
		Queue:        cmp.Or(members[i].Labels[yuniKornQueueKey], members[i].Annotations[yuniKornQueueKey], members[i].Labels["queue"]),
		TaskMinimums: map[string]int{}, MinResources: v1.ResourceList{},
	}
	expected := expectedMembers(members, lookup)
	for _, task := range tasks {
		g.TaskMinimums[task.Name] = min(int(task.MinMember), expected[task.Name])
		g.Minimum += g.TaskMinimums[task.Name]
		for name, each := range task.MinResource {
			each.Mul(int64(task.MinMember))
			each.Add(g.MinResources[name])
			g.MinResources[name] = each.Quantity
		}
	}
	g.Basic = g.Minimum == 0
	if slices.ContainsFunc(members, counts) { // the application has had its placeholders
		g.MinResources = nil
	}
	return statement{Group: g}, g.validate()
}

func readTaskGroups(pod *v1.Pod) (tasks []taskGroup, err error) {
	// As in YuniKorn, the case of a field's name does not matter.
	text, field := pod.Annotations[yuniKornTasksKey], fmt.Sprintf("pod %q: annotation %s", pod.Name, yuniKornTasksKey)
	if err := json.Unmarshal([]byte(text), &tasks); err != nil {
		return nil, invalid("%s: %v", field, err)
	}
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new([]taskGroup)); err != nil {
		return nil, unsupported(fmt.Sprintf("%s (%v)", field, err))
	}
	named := map[string]bool{"": true}
	for _, task := range tasks {
		if named[task.Name] || task.MinMember < 1 || task.MinResource == nil {
			return nil, invalid("%s: task group %q needs a name of its own, a minMember of at least 1 and a minResource", field, task.Name)
		}
		named[task.Name] = true
	}
	return tasks, nil
}

// expectedMembers counts each task's members. Where a Job or a ReplicaSet makes them, all
// at once, it counts those that it is about to make too.
func expectedMembers(members []*v1.Pod, lookup Lookup) map[string]int {
	present, promised := map[string]int{}, map[string]int{}
	for _, pod := range members {
		task := TaskOf(pod)
		present[task]++
		if present[task] > 1 {
			continue
		}
		if owner := controllerOf(pod, lookup); owner.kind == batchJob || owner.kind == replicaSet {
			promised[task] = int(owner.size) - int(owner.succeeded)
		}
	}
	for task, n := range promised {
		present[task] = max(present[task], n)
	}
	return present
}

// isPlaceholder goes by both ends of the annotation's key, whose domain has changed between releases.
func isPlaceholder(pod *v1.Pod) bool {
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, "yunikorn") && strings.HasSuffix(key, "/placeholder") && value == "true" {
			return true
		}
	}
	return false
}
