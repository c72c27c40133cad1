package profile_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels/profile"
)

const podsPerNode = 30

// benchPod fills in pod number i, one of 50 replicas of its application. Its
// strings are newly made, as those of a decoded event are.
func benchPod(p *v1.Pod, i, node int) *v1.Pod {
	app := "app-" + strconv.Itoa(i/50)
	p.Namespace, p.Name, p.Spec.NodeName = "team-"+strconv.Itoa(i/50%20), app+"-"+strconv.Itoa(i), "node-"+strconv.Itoa(node)
	p.Labels = set{
		"app.kubernetes.io/name":      app,
		"app.kubernetes.io/component": "component-" + strconv.Itoa(i/50%5),
		"app.kubernetes.io/version":   "v" + strconv.Itoa(i/50%3),
		"pod-template-hash":           strconv.Itoa(i / 50 * 7919),
		"team":                        p.Namespace,
	}
	return p
}

func benchCluster(nodes int) *profile.Tracker {
	t, random := new(profile.Tracker), rand.New(rand.NewPCG(1, 2))
	for i := range nodes {
		name := "node-" + strconv.Itoa(i)
		labels := set{v1.LabelHostname: name, v1.LabelTopologyZone: fmt.Sprint("zone-", i%3), workerRole: "", fmt.Sprint("node-role.kubernetes.io/custom-", i%100): ""}
		for k := range 12 {
			labels[fmt.Sprint("feature.node.kubernetes.io/f", k)] = strconv.Itoa(random.IntN(200))
		}
		t.SetNode(node(name, labels))
	}
	for i := range nodes * podsPerNode {
		t.SetPod(benchPod(new(v1.Pod), i, random.IntN(nodes)))
	}
	return t
}

// BenchmarkPodEvent sends the same events to a small and a large cluster. In each
// event one of 1,500 pods reappears on one of 50 nodes, which is the most work
// that an event can be: a removal and an addition.
func BenchmarkPodEvent(b *testing.B) {
	for _, pods := range []int{1_500, 150_000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) { benchEvents(b, pods, 1_500) })
	}
}

// BenchmarkScatteredPodEvent picks from every pod and node of the large cluster.
// The work is the same, but hardly any of it is in the processor's cache.
func BenchmarkScatteredPodEvent(b *testing.B) { benchEvents(b, 150_000, 150_000) }

func benchEvents(b *testing.B, pods, busyPods int) {
	t, random := benchCluster(pods/podsPerNode), rand.New(rand.NewPCG(3, 4))
	batch := make([]v1.Pod, 256)
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(batch) {
		if i == 0 {
			b.StopTimer()
			for j := range batch {
				benchPod(&batch[j], random.IntN(busyPods), random.IntN(busyPods/podsPerNode))
			}
			b.StartTimer()
		}
		t.SetPod(&batch[i])
	}
}

// BenchmarkChoose times compiling the rules and choosing for every node. Each rule
// applies to few nodes, so that most nodes are tried against all fifty.
func BenchmarkChoose(b *testing.B) {
	const nodes = 5000
	t := benchCluster(nodes)
	tuneds, pools := []profile.Tuned{tuned("default", rule(profile.Fallback, 100))}, []profile.Pool{rolePool("master"), rolePool("worker")}
	for i := range 49 {
		r, n := rule(fmt.Sprint("profile-", i), uint64(i)), strconv.Itoa(i)
		feature := fmt.Sprint("feature.node.kubernetes.io/f", i%12)
		switch i % 5 {
		case 0:
			pools = append(pools, rolePool("custom-"+n))
			r.MachineConfigLabels = role("custom-" + n)
		case 1, 2:
			r.Match = []profile.Match{onNode(feature, n, hasNode(workerRole)), onNode(v1.LabelHostname, "node-"+n)}
		case 3:
			r.Match = []profile.Match{onPod("app.kubernetes.io/name", "app-"+n, hasNode(masterRole), hasNode(workerRole))}
		case 4:
			r.Match = []profile.Match{hasPod("tuned.openshift.io/wants-" + n), onNode(feature, n, onPod("team", "team-1"))}
		}
		tuneds = append(tuneds, tuned("tuned-"+n, r))
	}
	b.Run("nodes=5000/rules=50", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			rules, err := profile.Compile(tuneds, pools)
			if err != nil {
				b.Fatal(err)
			}
			if _, err := t.ChooseAll(rules); err != nil {
				b.Fatal(err)
			}
		}
	})
}
