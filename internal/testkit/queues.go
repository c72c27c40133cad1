package testkit

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/marks"
)

// addQueues adds a small tree of one source, and now and then another.
func (g *generator) addQueues() {
	if !g.has(Queues) {
		return
	}
	sources := []gang.Source{pick(g, gang.Native, gang.Volcano, gang.Kueue, gang.KAI, gang.Native, gang.Coscheduling)}
	if other := pick(g, gang.Native, gang.Volcano, gang.Kueue); g.oneIn(8) && other != sources[0] {
		push(&sources, other)
	}
	for _, source := range sources {
		if source == gang.Coscheduling {
			g.addQueue(source, "", metav1.NamespaceDefault, "quota")
			g.addQueue(source, "", g.namespace(), "another")
			continue
		}
		parents := []string{"", "", "dept"}
		if source == gang.Kueue {
			parents = []string{"dept", "dept", "all", ""}
		}
		if source != gang.Kueue || g.oneIn(2) {
			g.addQueue(source, "Cohort", "", "dept").Parent = pick(g, "", "", "", "", "", "all", "dept", "")
		}
		for i := range 2 + g.intn(2) {
			q := g.addQueue(source, "ClusterQueue", "", fmt.Sprint("q", i))
			q.Parent = pick(g, parents...)
		}
	}
}

func (g *generator) addQueue(source gang.Source, kind, namespace, name string) *gang.Queue {
	q := &gang.Queue{ObjectMeta: g.meta(namespace, name), Source: source, Closed: g.oneIn(32), Strict: g.oneIn(8), KeepsLoans: g.oneIn(16), NeverPreempts: g.oneIn(8)}
	amounts := func(oneIn int, cpus ...string) v1.ResourceList {
		if !g.oneIn(oneIn) {
			return nil
		}
		list := v1.ResourceList{v1.ResourceCPU: resource.MustParse(pick(g, cpus...))}
		if g.oneIn(4) {
			list[pick(g, v1.ResourcePods, "nvidia.com/gpu")] = resource.MustParse(pick(g, "2", "4", "1", "0"))
		}
		return list
	}
	q.Guarantee, q.Cap = amounts(2, "2", "1", "4", "500m"), amounts(4, "4", "2", "1", "8")
	q.BorrowLimit, q.LendLimit = amounts(8, "1", "0", "2"), amounts(8, "0", "1")
	q.Weight, q.Priority = pick(g, nil, new(2.0), new(0.5), new(0.0)), pick[int32](g, 0, 0, 0, 1)
	q.Reclaims = pick(g, gang.ReclaimAny, gang.ReclaimAny, gang.ReclaimAny, gang.ReclaimAny, gang.ReclaimAny, gang.ReclaimAny, gang.ReclaimLower, gang.ReclaimNever)
	if g.oneIn(16) {
		q.ReclaimAfter = new(time.Hour)
	}
	if source == gang.Kueue {
		q.Kind = kind
		if q.Guarantee == nil {
			q.Guarantee = v1.ResourceList{v1.ResourceCPU: resource.MustParse("2")}
		}
		q.Guarantee[v1.ResourceMemory] = resource.MustParse("8Gi")
	}
	push(&g.Queues, q)
	return q
}

// enqueue puts most workloads in a queue, which now and then is missing.
func (g *generator) enqueue(pods []*v1.Pod) {
	if g.has(Ending) && !g.oneIn(4) {
		deadline := pick(g, nil, nil, new(int64(60)), new(int64(600)))
		for _, pod := range pods {
			pod.Spec.RestartPolicy, pod.Spec.ActiveDeadlineSeconds = v1.RestartPolicyNever, deadline
			if pod.Spec.NodeName != "" {
				pod.Status.StartTime = new(pod.CreationTimestamp)
			}
		}
	}
	if !g.has(Queues) || g.oneIn(8) {
		return
	}
	source, name := pick(g, g.Queues...).Source, pick(g, "q0", "q1", "q0", "q1", "q0", "q1", "q2", "q2")
	if g.oneIn(32) {
		name = "dept"
	}
	if source == gang.Kueue {
		local := &gang.Queue{TypeMeta: metav1.TypeMeta{Kind: "LocalQueue"}, ObjectMeta: g.meta(pods[0].Namespace, "for-"+pods[0].Name), Source: source, Parent: name}
		push(&g.Queues, local)
		name = local.Name
	}
	for _, pod := range pods {
		switch source {
		case gang.Native:
			pod.Labels[gang.QueueLabel] = name
		case gang.Volcano:
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, marks.VolcanoQueue, name)
		case gang.Kueue:
			pod.Labels[marks.KueueQueue] = name
		case gang.KAI:
			pod.Labels[marks.KAIQueue] = name
		}
	}
}
