package flowsched_test

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// withQueues puts each workload of a snapshot in one of 1,000 queues: 40 departments of 24 teams,
// with weights. A third of the teams have a guarantee, and a tenth a cap.
func withQueues(s *flowsched.Snapshot) *flowsched.Snapshot {
	const departments, teams = 40, 960
	cpus := func(n int) v1.ResourceList {
		return v1.ResourceList{v1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
	}
	for i := range departments + teams {
		q := &gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Weight: new(float64(1 + i%4))}
		if i < teams {
			q.Parent = fmt.Sprint(teams + i%departments)
		}
		if i < teams && i%3 == 0 {
			q.Guarantee = cpus(50)
		}
		if i < teams && i%10 == 0 {
			q.Cap = cpus(200)
		}
		s.Queues = append(s.Queues, q)
	}
	teamOf := map[string]int{}
	for _, p := range s.Pods {
		workload := p.Namespace + "/" + cmp.Or(p.GenerateName, p.Name)
		if _, known := teamOf[workload]; !known {
			teamOf[workload] = len(teamOf) % teams
		}
		metav1.SetMetaDataLabel(&p.ObjectMeta, gang.QueueLabel, fmt.Sprint(teamOf[workload]))
	}
	return s
}

// BenchmarkQueues plans mixed with and without 1,000 queues by turns, and reports the ratio of the
// median times.
func BenchmarkQueues(b *testing.B) {
	queued := withQueues(scenario("mixed", 1))
	plain := *queued
	plain.Queues = nil
	for name, config := range map[string]flowsched.Config{"place": {}, "preempt": {Preempt: true}} {
		b.Run(name, func(b *testing.B) {
			var took [2][]time.Duration
			var plan *flowsched.Plan
			for b.Loop() {
				for i, snapshot := range []*flowsched.Snapshot{&plain, queued} {
					runtime.GC()
					start := time.Now()
					plan = must(flowsched.Schedule(b.Context(), snapshot, config))
					took[i] = append(took[i], time.Since(start))
				}
			}
			median := func(all []time.Duration) float64 { return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() }
			b.ReportMetric(1000*median(took[0]), "plain-ms")
			b.ReportMetric(median(took[1])/median(took[0]), "ratio")
			b.ReportMetric(float64(len(plan.Placements)), "placed")
			b.ReportMetric(float64(len(plan.Evictions)), "evicted")
		})
	}
}

// BenchmarkReclaim has 10 queues that fill 1,000 nodes of 8 GPUs give way to 90 or 990 others,
// for want of room or of their cohort's quota.
func BenchmarkReclaim(b *testing.B) {
	for _, queues := range []int{100, 1000} {
		for short, nodeGPUs := range map[string]int64{"room": 8, "quota": 16} {
			b.Run(fmt.Sprintf("%s/queues=%d", short, queues), func(b *testing.B) {
				list := fixtures{raw{&gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: "all"}}}}
				if short == "quota" {
					list[0].(raw).Object.(*gang.Queue).Cap = gpus(8000)
				}
				job := func(name string, queue int) podBuilder {
					return pod(name, 1).asks(gpu, 1).label(gang.QueueLabel, fmt.Sprint(queue))
				}
				for i := range 1000 {
					list = append(list, node(fmt.Sprint(i), 64).has(gpu, nodeGPUs), times(8, fmt.Sprint("on", i), func(name string) podBuilder { return job(name, i%10).on(fmt.Sprint(i)) }))
				}
				for i := range queues {
					list = append(list, raw{&gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Parent: "all"}},
						times(10000/queues, fmt.Sprint("new", i), func(name string) podBuilder { return job(name, i) }))
				}
				benchmarkSchedule(b, snapshotOf(list...), flowsched.Config{Preempt: true})
			})
		}
	}
}

// BenchmarkReserve plans a round on 1,000 nodes of 8 GPUs, where 7,000 small jobs run and a gang
// of 64 whole nodes waits: with pods that will not end, with none that is younger than the gang,
// and with the gang overtaken.
func BenchmarkReserve(b *testing.B) {
	for name, c := range map[string]struct {
		policy  v1.RestartPolicy
		created int
	}{"lasting": {v1.RestartPolicyAlways, 20}, "older": {v1.RestartPolicyNever, 0}, "overtaken": {v1.RestartPolicyNever, 20}} {
		b.Run(name, func(b *testing.B) {
			list := fixtures{group("g", 64, 10), times(64, "g", func(name string) podBuilder { return pod(name, 1).asks(gpu, 8).gang("g").created(10) })}
			for i := range 1000 {
				list = append(list, node(fmt.Sprint(i), 64).has(gpu, 8), times(7, fmt.Sprint("on", i), func(name string) podBuilder {
					return pod(name, 1).asks(gpu, 1).on(fmt.Sprint(i)).created(c.created).edit(func(p *v1.Pod) { p.Spec.RestartPolicy = c.policy })
				}))
			}
			s, small := loaded(snapshotOf(list...), flowsched.Config{}), pod("small", 1).asks(gpu, 1).created(30)
			for b.Loop() {
				ok(b, s.Upsert(small.Pod))
				must(s.Plan(b.Context()))
			}
		})
	}
}
