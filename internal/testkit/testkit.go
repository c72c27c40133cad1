// Package testkit generates small clusters for property tests. They have few
// labels and little room, so that rules meet often.
package testkit

import (
	"math/bits"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/model"
)

// Features is a set of rules that a cluster may use. With none, pods only request
// CPU and memory.
type Features uint32

// The features.
const (
	Resources        Features = 1 << iota // limits, init containers, sidecars, pod-level, overhead, extended
	Resize                                // running pods whose status differs from their spec
	Bandwidth                             // the one filter that kube-scheduler does not have
	Selectors                             // spec.nodeSelector
	NodeAffinity                          // required
	Taints                                // and tolerations
	Cordons                               // spec.unschedulable
	Ports                                 // host ports and hostNetwork
	Namespaces                            // more than one, and terms that reach across them
	PodAffinity                           // required
	PodAntiAffinity                       // required
	Spread                                // DoNotSchedule
	Soft                                  // preferences, soft taints, ScheduleAnyway, task classes
	Priorities                            // spec.priority and preemptionPolicy
	Lifecycle                             // terminating, gated and finished pods, missing claims and nodes
	Nominated                             // status.nominatedNodeName
	DeclaredFeatures                      // that a node must declare
	BoundVolumes                          // node affinity, zones, ReadWriteOncePod, claims that are not ready
	UnboundVolumes                        // WaitForFirstConsumer, allowed topologies, storage capacity
	Disks                                 // in-tree disks, mounted directly or through a claim
	AttachLimits                          // CSINodes, missing drivers, VolumeAttachments
	Gangs                                 // of every source
	GangTopology                          // with Gangs: required and preferred domains, pod sets and slices
	Budgets                               // PodDisruptionBudgets
	Devices                               // classes, pools and claims, with CEL; with Resources, extended resources that a class serves

	Queues // trees of every source, with limits
	Ending // pods that will end, so that room is reserved

	// All is every feature under which pods take their turns as in kube-scheduler.
	All = Queues - 1
	// Turns is the others.
	Turns = Queues | Ending
	// Volumes is every feature to do with storage.
	Volumes = BoundVolumes | UnboundVolumes | Disks | AttachLimits
	// InterPod is the hard rules between pods.
	InterPod = PodAffinity | PodAntiAffinity | Spread
)

// Cluster generates snapshots of up to 8 nodes and about 40 pods, at least one of
// them pending. Each uses a random subset of the features, which finds more faults
// than using all at once. The objects are valid but, like hand-built ones, lack API
// defaults. Every object has a UID, and no two share memory.
func Cluster(features Features) *rapid.Generator[*model.Snapshot] {
	return rapid.Custom(func(t *rapid.T) *model.Snapshot {
		g := &generator{t: t, bit: rapid.Bool(), Snapshot: &model.Snapshot{}, held: map[[3]string]bool{}}
		keepNodes, keepPods := g.sieve(8), g.sieve(40)
		for f := Features(1); f <= features && f != 0; f <<= 1 {
			if features&f != 0 && (bits.OnesCount32(uint32(features)) <= 3 || g.oneIn(2)) {
				g.features |= f
			}
		}
		for range 1 + g.intn(4) + g.intn(5) {
			g.addNode()
		}
		g.addNamespaces()
		g.addStorage()
		g.addDevices()
		g.addQueues()
		for i := range 1 + g.intn(4) + g.intn(4) {
			g.addWorkload(i)
		}
		g.addBudgets()
		g.Nodes, g.Pods = sift(g.Nodes, keepNodes), sift(g.Pods, keepPods)
		return g.Snapshot
	})
}

// generator draws single bits, because rapid's integers crowd at the ends of their
// range. Bits shrink to false, so the first choice should be the simplest.
type generator struct {
	*model.Snapshot
	t        *rapid.T
	bit      *rapid.Generator[bool]
	features Features
	serial   int
	freeCPU  []int64            // by node, in millicores
	held     map[[3]string]bool // devices, by driver, pool and name
}

func (g *generator) has(f Features) bool { return g.features&f != 0 }

// oneIn takes a power of two.
func (g *generator) oneIn(n int) bool {
	for ; n > 1; n /= 2 {
		if !g.bit.Draw(g.t, "") {
			return false
		}
	}
	return true
}

// uses is oneIn for a cluster with the feature, and otherwise false.
func (g *generator) uses(f Features, n int) bool { return g.has(f) && g.oneIn(n) }

// intn draws a number below n, nearly uniformly.
func (g *generator) intn(n int) (v int) {
	for range bits.Len(uint(n - 1)) {
		v *= 2
		if g.oneIn(2) {
			v++
		}
	}
	return v % n
}

// sieve says which objects to keep: nearly all, but it shrinks to none. Drawn first
// and at a fixed length, it lets rapid drop an object without disturbing the rest.
func (g *generator) sieve(n int) []bool {
	keep := make([]bool, n)
	for i := range keep {
		keep[i] = g.intn(32) > 0
	}
	return keep
}

// sift always keeps the first object.
func sift[T any](objects []T, keep []bool) (kept []T) {
	for i, obj := range objects {
		if i == 0 || i <= len(keep) && keep[i-1] {
			push(&kept, obj)
		}
	}
	return kept
}

func pick[T any](g *generator, from ...T) T { return from[g.intn(len(from))] }

// several draws one item, and now and then two.
func several[T any](g *generator, draw func() T) []T {
	list := []T{draw()}
	if g.oneIn(4) {
		list = append(list, draw())
	}
	return list
}

// made returns *p, making it first if it is nil.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func push[T any](list *[]T, items ...T) { *list = append(*list, items...) }
