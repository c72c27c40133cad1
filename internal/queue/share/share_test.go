package share_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/queue/share"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(300)
	os.Exit(m.Run())
}

func filled(value float64) []float64 { return slices.Repeat([]float64{value}, 3) }

func queue(weight float64, demand ...[]float64) *share.Node {
	n := &share.Node{Weight: filled(weight), Guarantee: filled(share.Unstated), Ceiling: filled(math.Inf(1))}
	for _, amounts := range demand {
		kind := 0
		for r, amount := range amounts {
			if amount > 0 {
				kind |= 1 << r
			}
		}
		n.Demand = append(n.Demand, share.Bundle{Kind: kind, Amounts: amounts})
	}
	return n
}

func parent(weight float64, children ...*share.Node) *share.Node {
	n := queue(weight)
	n.Children = children
	return n
}

func divide(capacity []float64, queues ...*share.Node) *share.Node {
	root := parent(1, queues...)
	root.Ceiling = capacity
	share.Divide(root, capacity)
	return root
}

func TestKnownShares(t *testing.T) {
	check := func(name string, want, got float64) {
		t.Helper()
		if math.Abs(want-got) > 1e-6 {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	// The example of the paper: three tasks of 1 CPU and 4 GB, and two of 3 CPUs and 1 GB.
	a, b := queue(1, []float64{100, 400, 0}), queue(1, []float64{30, 10, 0})
	divide([]float64{9, 18, 0}, a, b)
	check("the paper's A", 3, a.Share[0])
	check("the paper's B", 6, b.Share[0])

	// A backlog of GPU pods takes neither its own queue's share of CPU, nor more CPU than it can use.
	gpus, both, cpus := queue(1, []float64{1000, 0, 1000}), queue(1, []float64{500, 0, 0}, []float64{1000, 0, 1000}), queue(1, []float64{500, 0, 0})
	divide([]float64{104, 0, 8}, gpus, both, cpus)
	check("CPU that goes with GPUs", 4, gpus.Share[0])
	check("CPU of a queue without GPUs", 52, cpus.Share[0])
	check("CPU of a queue with both", 48, both.Share[0])

	for inclusive, want := range map[bool]float64{false: 10, true: 8} {
		a, b := queue(1, []float64{0, 0, 99}), queue(1, []float64{0, 0, 99})
		a.Guarantee[2], a.Inclusive = 4, inclusive
		divide([]float64{0, 0, 16}, a, b)
		check("a guarantee of 4", want, a.Share[2])
	}

	// Unlimited guarantees of CPU do not level out those of GPUs.
	a, b = queue(1, []float64{800, 0, 100}), queue(1, []float64{800, 0, 100})
	a.Guarantee, b.Guarantee = []float64{1e18, share.Unstated, 12}, []float64{1e18, share.Unstated, 4}
	divide([]float64{128, 0, 16}, a, b)
	check("the larger guarantee", 12, a.Share[2])
}

// dealer is the reference. It deals the room out in thin slices, each to the queue whose turn it
// plainly is, and then does the same within each queue. Each queue's demand must be one bundle.
type dealer struct {
	capacity []float64
	got      map[*share.Node][]float64
}

const slicesPerResource = 2000

func within(amounts, limit []float64) (fraction float64) {
	fraction = 1
	for r, amount := range amounts {
		if amount > 0 && limit[r] != share.Unstated {
			fraction = min(fraction, limit[r]/amount)
		}
	}
	return fraction
}

func scaled(amounts []float64, by float64) []float64 {
	return []float64{amounts[0] * by, amounts[1] * by, amounts[2] * by}
}

func wanted(n *share.Node) []float64 {
	total := filled(0)
	for _, b := range n.Demand {
		total = b.Amounts
	}
	for _, child := range n.Children {
		for r, amount := range wanted(child) {
			total[r] += amount
		}
	}
	return scaled(total, within(total, n.Ceiling))
}

func (d *dealer) deal(n *share.Node, room []float64) {
	type hand struct {
		*share.Node
		want                         []float64
		dominant, guaranteed, filled float64 // the first of the capacity, the others of want
	}
	var hands []*hand
	for _, child := range n.Children {
		h := &hand{Node: child, want: wanted(child)}
		for r, amount := range h.want {
			h.dominant = max(h.dominant, amount/d.capacity[r])
		}
		if child.Guarantee[0] != share.Unstated {
			h.guaranteed = min(within(h.want, child.Guarantee), within(h.want, room))
		}
		hands = append(hands, h)
	}
	turn := func(h *hand) []float64 {
		switch {
		case h.filled < h.guaranteed:
			return []float64{0, h.filled / h.guaranteed}
		case h.Inclusive:
			return []float64{1, -float64(h.Priority), h.filled * h.dominant / h.Weight[0]}
		}
		return []float64{1, -float64(h.Priority), (h.filled - h.guaranteed) * h.dominant / h.Weight[0]}
	}
	left := slices.Clone(room)
	for open := slices.Clone(hands); len(open) > 0; {
		h := slices.MinFunc(open, func(a, b *hand) int { return slices.Compare(turn(a), turn(b)) })
		slice := min(1/(slicesPerResource*h.dominant), 1-h.filled)
		fits := within(scaled(h.want, slice), left)
		for r, amount := range scaled(h.want, slice*fits) {
			left[r] = max(left[r]-amount, 0)
		}
		h.filled += slice * fits
		if fits < 1 || h.filled >= 1 || slice == 0 {
			open = slices.DeleteFunc(open, func(other *hand) bool { return other == h })
		}
	}
	for _, h := range hands {
		d.got[h.Node] = scaled(h.want, h.filled)
		d.deal(h.Node, d.got[h.Node])
	}
}

// drawQueue draws a subtree whose pods all have one shape, as have its guarantees and caps.
func drawQueue(t *rapid.T, shape []float64, depth int) *share.Node {
	amounts := func(name string, most int) []float64 {
		return scaled(shape, float64(rapid.IntRange(0, most).Draw(t, name)))
	}
	n := queue(float64(rapid.IntRange(1, 4).Draw(t, "weight")), amounts("pods", 60))
	n.Inclusive, n.Priority = rapid.Bool().Draw(t, "inclusive"), int32(rapid.IntRange(0, 5).Draw(t, "priority")/5)
	if rapid.Bool().Draw(t, "guaranteed") {
		n.Guarantee = amounts("guarantee", 15)
	}
	if rapid.IntRange(0, 3).Draw(t, "capped") == 3 {
		n.Ceiling = amounts("cap", 30)
	}
	for range rapid.IntRange(0, 3*min(depth, 1)).Draw(t, "children") {
		n.Demand, n.Children = nil, append(n.Children, drawQueue(t, shape, depth-1))
	}
	return n
}

func TestSharesAgreeWithDealingInSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := []float64{64, 256, 16}
		var queues []*share.Node
		for range rapid.IntRange(1, 4).Draw(t, "queues") {
			shape := []float64{
				float64(rapid.IntRange(1, 6).Draw(t, "cpu")), float64(rapid.IntRange(0, 24).Draw(t, "memory")), float64(rapid.IntRange(0, 2).Draw(t, "gpu")),
			}
			queues = append(queues, drawQueue(t, shape, 2))
		}
		root := divide(capacity, queues...)
		d := &dealer{capacity, map[*share.Node][]float64{}}
		d.deal(root, capacity)
		var compare func(n *share.Node, want []float64)
		compare = func(n *share.Node, want []float64) {
			// Only as much of a share can be used as its tightest resource allows.
			usable := scaled(wanted(n), within(wanted(n), n.Share))
			if !cmp.Equal(want[0], usable[0], cmpopts.EquateApprox(0, 10*capacity[0]/slicesPerResource)) { // all pods ask for CPU
				t.Fatalf("the reference gives %v, and the share %v allows %v", want, n.Share, usable)
			}
			for _, child := range n.Children {
				compare(child, d.got[child])
			}
		}
		for _, n := range queues {
			compare(n, d.got[n])
		}
	})
}
