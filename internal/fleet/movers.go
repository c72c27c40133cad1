package fleet

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/model"
)

// movers says which pods and nodes may be touched when nothing forces it. That is fewer than in
// a drain: no gang is restarted, and no pod is moved that has opted out of preemption.
type movers struct {
	*world
	account *disruption.Account
	gangs   gangs
	held    map[model.Key]string // the pods whose replacements would not be placed, and why
	needed  map[string]string    // the nodes that something other than their pods needs; made on first use
}

func (w *world) newMovers() *movers {
	return &movers{world: w, account: w.budgets.NewAccount(), gangs: w.gangs(), held: map[model.Key]string{}}
}

// why says why a running pod stays, or returns "".
func (m *movers) why(pod *cluster.Pod) string {
	switch why := m.refusal(pod, m.account); {
	case why != "":
		return why
	case !m.Consent.Marked && !gang.Preemptible(pod.Object, m.State().GangLookup()):
		return "it has opted out of preemption"
	case pod.Gang != nil && !m.gangs.spare(*pod.Gang, pod.Object):
		return fmt.Sprintf("%v would have to restart", *pod.Gang)
	}
	return m.held[pod.Key]
}

func (m *movers) stays(pod *cluster.Pod) bool { return m.why(pod) != "" }

// noteHolds takes note of the running pods of a survey that it holds, and reports whether there are any.
func (m *movers) noteHolds(s *survey) (found bool) {
	for i := range s.Pods {
		pod := &s.Pods[i]
		if pod.Hold == nil {
			continue
		}
		if now := m.State().Pod(pod.Key); now != nil && now.Phase == cluster.Bound && now.UID == pod.UID && m.held[pod.Key] == "" {
			m.held[pod.Key], found = "its replacement would not be placed: "+pod.Hold.Message, true
		}
	}
	return found
}

// keeps says why a node with some pods is not removed, or returns "".
func (m *movers) keeps(node *v1.Node, pods []*cluster.Pod) string {
	if _, priced := m.price(node.Name); !priced {
		return "it has no price"
	}
	if why := m.Consent.Keeps(node); why != "" {
		return why
	}
	for _, pod := range pods {
		if why := m.why(pod); why != "" {
			return fmt.Sprintf("pod %v stays: %s", pod.Key, why)
		}
	}
	if m.needed == nil {
		m.findNeeded()
	}
	return m.needed[node.Name]
}

// findNeeded finds the nodes on which room is kept for a pod, or that alone reach a claimed volume.
func (m *movers) findNeeded() {
	m.needed = map[string]string{}
	note := func(node, why string) {
		if old := m.needed[node]; old == "" || why < old {
			m.needed[node] = why
		}
	}
	for _, pod := range m.State().Nominees() {
		note(pod.Object.Status.NominatedNodeName, fmt.Sprintf("room is kept on it for pod %v", pod.Key))
	}
	table := m.State().Table()
	for _, obj := range m.State().Objects.In(model.ListOf(&v1.PersistentVolume{})) {
		volume := obj.(*v1.PersistentVolume)
		if volume.Spec.ClaimRef == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
			continue
		}
		nodes := table.Index.Select(affinity.NodeSelectorOf(volume.Spec.NodeAffinity.Required))
		if nodes.Count() == 1 {
			note(table.Nodes[slices.Collect(nodes.All())[0]].Name, fmt.Sprintf("no other node reaches the volume %q", volume.Name))
		}
	}
}
