// Package synth generates large seeded clusters for benchmarks.
//
//	scenario      nodes   bound  pending  what it holds
//	basic         5,000   5,000   50,000  no constraints
//	antiaffinity  5,000   1,000   10,000  required anti-affinity by host
//	affinity      5,000   5,000   10,000  required affinity by zone
//	spread        5,000   5,000   10,000  hard zone spread, skew 1 or 5
//	preferred     5,000   5,000   10,000  soft node affinity, anti-affinity and spread
//	mixed         5,000 100,000   20,000  8 pools, taints, priorities, volumes, ports
//	unique        5,000       0   10,000  no two pods request the same amounts
//	contended     1,000       0    8,000  one size, overlapping node sets, no room to spare
//	tight         1,000       0   ~8,000  mixed sizes filling 97% of CPU and memory
//	gangs         1,000       0   ~3,600  400 PodGroups asking for 130% of the GPUs
//	services        500       0   ~3,000  workloads without rules, which take 30% of the CPU
//	devices       1,000       0   ~5,300  claims for 99% of the GPUs, with selectors, NICs and alignment
//	shares          500       0   ~7,700  claims for parts of GPUs, which add up to 97% of them
//
// Contended, tight and devices are built from a complete assignment, so every pod can be placed.
package synth

import (
	"fmt"
	"math/rand/v2"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/model"
)

type scenario struct {
	name  string
	build func(*cluster)
}

func scenarios() []scenario {
	return []scenario{
		{"basic", basic}, {"antiaffinity", antiAffinity}, {"affinity", affinity}, {"spread", spread},
		{"preferred", preferred}, {"mixed", mixed}, {"unique", unique}, {"contended", contended},
		{"tight", tight}, {"gangs", gangs}, {"services", services}, {"devices", devices}, {"shares", shares},
	}
}

// Names lists the scenarios.
func Names() []string {
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	return names
}

// Build generates a scenario. Scale, from 0.01 to 100, multiplies its nodes and
// pods. The same arguments give the same objects; these carry API defaults and,
// like decoded ones, share no map or slice. Pending pods come last, as they arrived.
func Build(name string, seed uint64, scale float64) (*model.Snapshot, error) {
	return build(name, seed, scale, nil)
}

// BuildLean is Build with replicas that share what they have in common, in a third of the memory.
func BuildLean(name string, seed uint64, scale float64) (*model.Snapshot, error) {
	return build(name, seed, scale, map[replicaKind]*v1.Pod{})
}

func build(name string, seed uint64, scale float64, first map[replicaKind]*v1.Pod) (*model.Snapshot, error) {
	if !(scale >= 0.01 && scale <= 100) {
		return nil, fmt.Errorf("scale %v is not between 0.01 and 100", scale)
	}
	for _, s := range scenarios() {
		if s.name == name {
			c := &cluster{Rand: rand.New(rand.NewPCG(seed, 1)), scale: scale, taken: map[string]bool{}, first: first}
			s.build(c)
			return c.snapshot()
		}
	}
	return nil, fmt.Errorf("no scenario %q: choose from %s", name, strings.Join(Names(), ", "))
}
