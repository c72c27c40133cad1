package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// summary is a plan reduced to what the table and the page show.
type summary struct {
	Headline string
	Took     time.Duration
	Facts    []string // a sentence each
	Reasons  []tally
	Pending  []group
	Placed   []group
	Evicted  []group
	Gangs    []flowsched.GangResult // those that wait first
	Started  int                    // gangs
	Queues   []queueRow
	Reserved []reservationRow
}

type tally struct {
	Name  string
	Count int
}

// group is the pods of one workload that share a fate.
type group struct {
	Workload string
	Pods     int
	Nodes    int
	Reason   flowsched.Reason
	Detail   string // of the first pod: its message, or its node
	first    flowsched.PodRef
	bare     bool
}

// summarise shortens long messages, unless all is set.
func summarise(r *result, all bool) summary {
	plan := r.plan
	s := summary{Facts: facts(r), Took: rounded(r.took), Queues: queueRows(plan.Queues), Reserved: reservationRows(plan.Reservations, all)}
	s.Headline = fmt.Sprintf("Placed %s of %s on %s", number(len(plan.Placements)),
		count(len(plan.Placements)+len(plan.Pending), "pod"), count(len(r.snapshot.Nodes), "node"))

	owners := ownersOf(r)
	pending, placed, evicted := newGrouper(owners), newGrouper(owners), newGrouper(owners)
	reasons := map[string]int{}
	for _, p := range plan.Pending {
		var causes strings.Builder
		for _, rejection := range p.Rejections {
			causes.WriteString(string(rejection.Cause) + rejection.Detail)
		}
		if p.Reason == flowsched.OverQuota || p.Reason == flowsched.WaitingForQueue { // bare pods may be in different queues
			causes.WriteString(p.Message)
		}
		if g := pending.add(p.PodRef, p.Reason, causes.String(), "", p.Message); g.Pods == 1 && !all {
			g.Detail = why(p)
		}
		reasons[string(p.Reason)]++
	}
	for _, p := range plan.Placements {
		placed.add(p.PodRef, "", "", p.Node, p.Name+" on "+p.Node)
	}
	for _, e := range plan.Evictions {
		evicted.add(e.PodRef, "", "", e.Node, e.Name+" from "+e.Node+", for "+e.For.String())
	}
	s.Reasons, s.Pending, s.Placed, s.Evicted = tallies(reasons), pending.groups(), placed.groups(), evicted.groups()

	var started []flowsched.GangResult
	for _, g := range plan.Gangs {
		if g.Message == "" && g.Running+g.Placed >= g.Minimum {
			started = append(started, g)
		} else {
			s.Gangs = append(s.Gangs, g)
		}
	}
	s.Gangs, s.Started = append(s.Gangs, started...), len(started)
	return s
}

func facts(r *result) []string {
	var out []string
	stats := r.plan.Stats
	stages := slices.DeleteFunc([]tally{
		{"by flow", stats.PlacedByFlow}, {"in gangs", stats.PlacedAsGang}, {"greedily", stats.PlacedByGreedy},
		{"by repair", stats.PlacedByRepair}, {"by preemption", stats.PlacedByPreemption},
	}, func(t tally) bool { return t.Count == 0 })
	if len(stages) > 0 {
		out = append(out, "Placed "+list(stages)+".")
	}
	if r.hookPods > 0 {
		out = append(out, "Placed "+count(r.hookPods, "pod")+" first, for Helm hooks that end before the rest begins.")
	}
	if r.timedOut {
		out = append(out, "Time ran out, so the plan is partial.")
	}
	if stats.Repacked {
		out = append(out, "Pods were packed tightly, because that placed more of the queue.")
	}
	if r.input.Expanded > 0 {
		out = append(out, "Added "+count(r.input.Expanded, "pod")+" that workloads lacked.")
	}
	if len(r.input.Skipped) > 0 {
		out = append(out, "Skipped "+list(tallies(r.input.Skipped))+".")
	}
	return out
}

// ownersOf names the workload of each pod that has one.
func ownersOf(r *result) map[flowsched.PodRef]string {
	owners := map[flowsched.PodRef]string{}
	add := func(pod *metav1.ObjectMeta) {
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil {
			return
		}
		kind, name := ref.Kind, ref.Name
		if deployment, ok := strings.CutSuffix(name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && kind == "ReplicaSet" {
			kind, name = "Deployment", deployment
		}
		owners[flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name}] = kind + " " + pod.Namespace + "/" + name
	}
	for _, pod := range r.snapshot.Pods {
		if pod.Spec.NodeName == "" || len(r.plan.Evictions) > 0 {
			add(&pod.ObjectMeta)
		}
	}
	for _, pod := range slices.Concat(r.input.Hooks...) {
		add(&pod.ObjectMeta)
	}
	for i := range r.input.Rejected {
		add(&r.input.Rejected[i].ObjectMeta)
	}
	return owners
}

// grouper gathers pods by workload and cause. Pods with no controller are gathered by
// namespace.
type grouper struct {
	owners map[flowsched.PodRef]string
	index  map[groupKey]*group
	nodes  map[groupKey]bool
}

type groupKey struct {
	namespace, workload string
	reason              flowsched.Reason
	causes, node        string
}

func newGrouper(owners map[flowsched.PodRef]string) *grouper {
	return &grouper{owners, map[groupKey]*group{}, map[groupKey]bool{}}
}

func (g *grouper) add(pod flowsched.PodRef, reason flowsched.Reason, causes, node, detail string) *group {
	pod.UID = ""
	key := groupKey{namespace: pod.Namespace, workload: g.owners[pod], reason: reason, causes: causes}
	if key.workload == "" && reason == flowsched.Invalid {
		key.causes = detail // each has its own mistake
	}
	found := g.index[key]
	if found == nil {
		found = &group{Workload: key.workload, Reason: reason, Detail: detail, first: pod, bare: key.workload == ""}
		g.index[key] = found
	}
	found.Pods++
	key.node = node
	if !g.nodes[key] {
		g.nodes[key] = true
		found.Nodes++
	}
	return found
}

// groups returns the largest first.
func (g *grouper) groups() []group {
	var out []group
	for _, found := range g.index {
		if found.bare {
			found.Workload = found.first.String()
			if found.Pods > 1 {
				found.Workload += " and " + count(found.Pods-1, "other")
			}
		}
		out = append(out, *found)
	}
	slices.SortFunc(out, func(a, b group) int {
		return cmp.Or(cmp.Compare(b.Pods, a.Pods), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.first.Name, b.first.Name))
	})
	return out
}

// head returns the first n groups, and a line about the rest if there are any.
func head(groups []group, n int) (shown []group, more string) {
	if len(groups) <= n {
		return groups, ""
	}
	pods := 0
	for _, g := range groups[n:] {
		pods += g.Pods
	}
	return groups[:n], fmt.Sprintf("and %s in %s; -all lists them", count(pods, "more pod"), count(len(groups)-n, "group"))
}

func tallies(counts map[string]int) []tally {
	var out []tally
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		out = append(out, tally{name, counts[name]})
	}
	slices.SortStableFunc(out, func(a, b tally) int { return cmp.Compare(b.Count, a.Count) })
	return out
}

func list(tallies []tally) string {
	parts := make([]string, len(tallies))
	for i, t := range tallies {
		parts[i] = number(t.Count) + " " + t.Name
	}
	return strings.Join(parts, ", ")
}

// number writes a count with commas between the thousands.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

func holdsRoom(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed
}
