package verify

import (
	"slices"

	"github.com/flowsched/flowsched/gang"
)

func (c *cluster) groupOf(p *pod) *gang.Group {
	if key, ok := gang.KeyOf(p.Pod); ok {
		return c.lookup.GroupOf(key)
	}
	return nil
}

// adoptPriority gives a pod the priority that its group states, if any.
func (c *cluster) adoptPriority(p *pod) {
	group := c.groupOf(p)
	if group == nil {
		return
	}
	builtIn := map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
	if group.Priority != nil {
		p.priority = *group.Priority
	} else if class := c.lookup.PriorityClass(group.PriorityClassName); class != nil {
		p.priority = class.Value
	} else if value, ok := builtIn[group.PriorityClassName]; ok {
		p.priority = value
	}
}

// checkPreemptible reports the eviction of a pod that has opted out, or whose group has.
func (o *Outcome) checkPreemptible(p *pod) {
	if !p.evicted || o.moves {
		return
	}
	const volcano, kai, yuniKorn = "volcano.sh/preemptable", "kai.scheduler/preemptibility", "yunikorn.apache.org/allow-preemption"
	text, stated := p.Annotations[volcano]
	if !stated {
		text, stated = p.Labels[volcano]
	}
	var why string
	switch group := o.groupOf(p); {
	case stated && !slices.Contains([]string{"1", "t", "T", "true", "True", "TRUE"}, text):
		why = volcano + " is not true"
	case p.Labels[kai] == "non-preemptible":
		why = kai + " says so"
	case p.Annotations[yuniKorn] == "false":
		why = yuniKorn + " is false"
	case group == nil:
	case group.Preemptible != nil && !*group.Preemptible:
		why = "its group says so"
	case group.Preemptible == nil && group.Source == gang.KAI && p.priority >= 100:
		why = "KAI spares priorities from 100 up"
	}
	if why != "" {
		o.report(p, p.Spec.NodeName, object(GangEviction, "the pod may not be preempted: %s", why))
	}
}

// checkDisruption reports evictions that leave part of a gang running, if its mode forbids
// that. Broken says that the gang had its minimums before the plan, and lacks one after.
func (o *Outcome) checkDisruption(key gang.Key, members roster, broken bool) {
	mode, staying := gang.DisruptSpare, members.staying()
	if group := o.lookup.GroupOf(key); group != nil {
		mode = group.Disruption
	}
	if mode == gang.DisruptAll && len(members.evicted()) > 0 { // new members would only be evicted with the rest
		for _, p := range where(members, func(p *pod) bool { return p.gang != nil }) {
			p.gang.satisfied = false
		}
	}
	if len(staying) == 0 || mode == gang.DisruptSingle || mode == gang.DisruptSpare && !broken {
		return
	}
	for _, p := range members.evicted() {
		o.report(p, p.Spec.NodeName, object(GangEviction, "%q must go whole, but %q stays", key, staying[0].key))
	}
}
