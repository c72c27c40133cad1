package cluster

import (
	"iter"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// groupKey keeps a Volcano Job apart from the PodGroup made for it.
type groupKey struct {
	gang.Key
	fromJob bool
}

// GangKeys yields the gangs that have pods, in no particular order.
func (s *State) GangKeys() iter.Seq[gang.Key] { return s.members.Keys() }

// Members returns the pods of a gang, in any phase.
func (s *State) Members(key gang.Key) []*Pod { return s.members.Members(key) }

// Gang works out the present minimum and candidates of a gang. It may be called concurrently,
// also with [State.Index].
func (s *State) Gang(key gang.Key) (*gang.Gang, error) {
	members := s.Members(key)
	objects := make([]*v1.Pod, 0, len(members))
	for _, pod := range members {
		objects = append(objects, pod.Object)
	}
	return gang.Resolve(key, objects, s.GangLookup())
}

// GangLookup returns the means to find what states a gang. They read the state as it is
// when they are called.
func (s *State) GangLookup() gang.Lookup {
	return gang.Lookup{
		Group: s.group, PriorityClass: s.priorityClass, Node: s.node,
		ReplicaSet:  model.Getter[*appsv1.ReplicaSet](&s.Objects),
		Deployment:  model.Getter[*appsv1.Deployment](&s.Objects),
		StatefulSet: model.Getter[*appsv1.StatefulSet](&s.Objects),
		DaemonSet:   model.Getter[*appsv1.DaemonSet](&s.Objects),
		Job:         model.Getter[*batchv1.Job](&s.Objects),
	}
}

func (s *State) group(key gang.Key) *gang.Group {
	if group := s.groups.Get(groupKey{key, false}); group != nil || key.Source != gang.Volcano {
		return group
	}
	return s.groups.Get(groupKey{key, true})
}

func (s *State) priorityClass(name string) *schedulingv1.PriorityClass {
	return model.Get[*schedulingv1.PriorityClass](&s.Objects, "", name)
}

func (s *State) node(name string) *v1.Node {
	if h := s.hostOf.Get(name) - 1; h >= 0 {
		return s.hosts[h].node
	}
	return nil
}

// enterGang lists a pod among its gang's members, and gives it its group's priority. From
// then on the queue and preemption need not know of groups.
func (s *State) enterGang(pod *Pod) {
	pod.Priority = s.priorityOf(pod)
	s.members.Add(*pod.Gang, pod)
}

func (s *State) priorityOf(pod *Pod) int32 {
	if !s.groupPriorities {
		return pod.Priority
	}
	return gang.Priority(pod.Object, gang.Lookup{Group: s.group, PriorityClass: s.priorityClass})
}

// reprioritize brings members up to date after an event for their group or for a priority class.
func (s *State) reprioritize(changed metav1.Object) {
	var keys []gang.Key
	switch o := changed.(type) {
	case *gang.Group:
		s.groupPriorities = s.groupPriorities || o.Priority != nil || o.PriorityClassName != ""
		keys = append(keys, o.Key())
	case *schedulingv1.PriorityClass:
		for key, group := range s.groups.All() {
			if group.PriorityClassName == o.Name {
				keys = append(keys, key.Key)
			}
		}
	}
	if !s.groupPriorities {
		return
	}
	for _, key := range keys {
		for _, pod := range slices.Clone(s.Members(key)) {
			if pod.Priority != s.priorityOf(pod) {
				s.replace(pod, new(*pod))
			}
		}
	}
}
