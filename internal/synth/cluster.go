package synth

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
)

type labels = map[string]string

const (
	hostKey = "kubernetes.io/hostname"
	zoneKey = "topology.kubernetes.io/zone"
	typeKey = "node.kubernetes.io/instance-type"
	poolKey = "example.com/pool"
	appKey  = "app.kubernetes.io/name"
	gi      = 1024 // memory is counted in MiB
)

var zones = []string{"region-1a", "region-1b", "region-1c"}

// cluster is a snapshot under construction, and its only source of randomness.
type cluster struct {
	*rand.Rand
	scale float64

	nodes   []*node
	bound   []*pod
	pending []*pod // in arrival order
	groups  []podGroup
	taken   map[string]bool // generated pod names

	first map[replicaKind]*v1.Pod // nil unless replicas share memory
}

// res is an amount of CPU (millicores), memory (MiB) and GPU.
type res struct{ cpu, mem, gpu int }

func (a res) plus(b res) res  { return res{a.cpu + b.cpu, a.mem + b.mem, a.gpu + b.gpu} }
func (a res) minus(b res) res { return a.plus(b.times(-1)) }
func (a res) times(n int) res { return res{a.cpu * n, a.mem * n, a.gpu * n} }
func (a res) fits(b res) bool { return a.cpu <= b.cpu && a.mem <= b.mem && a.gpu <= b.gpu }

// scaled is n times the scale, and at least 1.
func (c *cluster) scaled(n int) int { return max(1, int(math.Round(float64(n)*c.scale))) }

func (c *cluster) chance(p float64) bool { return c.Float64() < p }

func pick[T any](c *cluster, from ...T) T { return from[c.IntN(len(from))] }

func shuffle[T any](c *cluster, s []T) {
	c.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

// pareto draws a heavy-tailed number between 1 and limit.
func (c *cluster) pareto(limit float64) float64 { return min(limit, 1/(1-c.Float64())) }

// split divides total into heavy-tailed parts of at least 1.
func (c *cluster) split(total, parts int) []int {
	parts = max(1, min(parts, total))
	sums := make([]float64, parts+1)
	for i := range parts {
		sums[i+1] = sums[i] + c.pareto(250) - 0.9
	}
	edge := func(i int) int { return int(math.Round(sums[i] / sums[parts] * float64(total-parts))) }
	out := make([]int, parts)
	for i := range out {
		out[i] = 1 + edge(i+1) - edge(i)
	}
	return out
}

// suffix draws n characters of the alphabet Kubernetes uses in generated names.
func (c *cluster) suffix(n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = "bcdfghjklmnpqrstvwxz2456789"[c.IntN(27)]
	}
	return string(b)
}

func (c *cluster) uid() string {
	a, b := c.Uint64(), c.Uint64()
	return fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", a>>32, a>>16&0xffff, a&0xfff, 0x8000|b>>50, b&(1<<48-1))
}

// arriveInBursts orders the pending pods so that each application's pods come
// close together, overlapping with those of the applications around it.
func (c *cluster) arriveInBursts() {
	start := map[string]float64{}
	at := make(map[*pod]float64, len(c.pending))
	for _, p := range c.pending {
		t, ok := start[p.app]
		if !ok {
			t = c.Float64() * float64(len(c.pending))
		}
		t += 8 * c.Float64()
		start[p.app], at[p] = t, t
	}
	slices.SortStableFunc(c.pending, func(a, b *pod) int { return cmp.Compare(at[a], at[b]) })
}
