package pack

import (
	"math/bits"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// The weights of the look-ahead, against stranding the devices of one mean pod. They were chosen
// with BenchmarkArrivals, and hold over a factor of two or more.
const (
	priceWeight  = 2    // a node whose pools are as full as the cluster, for a pod with devices
	snugWeight   = 0.02 // all the devices of the largest node, left over
	offcutWeight = 0.1  // a whole device, left over from a pod's part of it
	spareWeight  = 0.01 // all of a device node's CPU, left over
	keepWeight   = 0.2  // a pod without devices, on a node with all of them free
	loadWeight   = 0.01 // a full node, in a full cluster
	roomyWeight  = 0.1  // and what is added to that in an empty one
	crowdWeight  = 3    // of the load's weight: a pool that is fuller than the cluster
	crowdedFrom  = 0.9
)

// A score is clamped to ±maxScore and counted in steps, of which a unit of preference has 1<<scoreShift.
// That keeps all scores within the least step of any preference.
const (
	maxScore   = 64
	scoreSteps = 1 << 25
	scoreShift = 20
	scoreSpan  = 2 * maxScore * scoreSteps
)

// foresight scores a node for one class by what it costs the pods that are still to come.
//
// A pod with devices strands as few as it can, keeps off the nodes that others are tied to, and
// then takes the snuggest fit, which leaves whole nodes for large pods. Any other pod keeps off free
// devices, evens out its node's CPU and memory, and then takes the emptier node.
type foresight struct {
	*problem.Outlook
	ledger         *ledger.Ledger
	rooms          []int64
	width          int
	perCPU, perMem []float32 // by node

	class             *problem.Class
	cpu, memory       float32 // of the class
	devices           []deviceView
	hasDevices        bool
	load, price, from float32
}

// deviceView is what one kind of device means to the class.
type deviceView struct {
	resource               int
	share                  []float32
	ask                    float32
	perCPU, perMem, perPod float32
	left, keep             float32 // the cost of a unit left over, and of the share that is free
}

func newForesight(l *ledger.Ledger, o *problem.Outlook) *foresight {
	return &foresight{
		Outlook: o, ledger: l, rooms: l.Rooms(), width: len(l.Resources),
		perCPU: l.Supply(l.Resources[problem.CPU]).Share, perMem: l.Supply(l.Resources[problem.Memory]).Share,
	}
}

// aim makes it score for a class.
func (f *foresight) aim(c *problem.Class) {
	f.class = c
	f.cpu, f.memory, f.devices, f.hasDevices = float32(c.Request[problem.CPU]), float32(c.Request[problem.Memory]), f.devices[:0], false
	for _, d := range f.Devices {
		view := deviceView{resource: d.Resource, share: d.Share, ask: float32(c.Request[d.Resource]), perCPU: d.PerCPU, perMem: d.PerMemory}
		if d.PerPod > 0 {
			view.perPod = 1 / d.PerPod
		}
		switch {
		case view.ask > 0:
			view.left, f.hasDevices = snugWeight/float32(d.Largest), true
		case d.Everywhere: // it may be nothing rare
			view.keep = keepWeight * d.Fill
		default:
			view.keep = keepWeight
		}
		f.devices = append(f.devices, view)
	}
	idle, perFill := max(1-f.Fill, 0), 1/max(f.Fill, 1e-6)
	f.load = loadWeight + roomyWeight*idle*idle*idle*idle
	f.price, f.from = crowdWeight*f.load*idle*perFill, crowdedFrom*f.Fill
	if f.hasDevices {
		f.price, f.from = priceWeight*perFill, 0
	}
}

// score is lower for the better node. The node must have room.
func (f *foresight) score(node int32) (score float32) {
	room := f.rooms[int(node)*f.width:][:f.width]
	cpu, memory := float32(room[problem.CPU]), float32(room[problem.Memory])
	for i := range f.devices {
		d := &f.devices[i]
		if free := float32(room[d.resource]); free > 0 {
			growth := d.stranded(free-d.ask, cpu-f.cpu, memory-f.memory) - d.stranded(free, cpu, memory)
			score += growth*d.perPod + (free-d.ask)*d.left + free*d.share[node]*d.keep
		}
	}
	score += f.dearness(node)
	perCPU := f.perCPU[node]
	if f.hasDevices {
		if f.class.Stateful() {
			score += offcutWeight * f.ledger.Offcut(f.class, node)
		}
		return score + spareWeight*((cpu-f.cpu)*perCPU)
	}
	return score + f.unevenness(cpu, memory, perCPU, f.perMem[node])
}

// dearness is the part of a score that is for the node's price.
func (f *foresight) dearness(node int32) float32 {
	if f.Prices != nil && f.Prices[node] > f.from {
		return (f.Prices[node] - f.from) * f.price
	}
	return 0
}

// unevenness is the part of a score that every pod without devices has.
func (f *foresight) unevenness(cpu, memory, perCPU, perMem float32) float32 {
	cpuLeft, memoryLeft := (cpu-f.cpu)*perCPU, (memory-f.memory)*perMem
	before, after := cpu*perCPU-memory*perMem, cpuLeft-memoryLeft
	return after*after - before*before - f.load*(cpuLeft+memoryLeft)/2
}

// plain reports whether the cluster has no devices, and the class asks for just CPU, memory and a pod slot.
func (f *foresight) plain() bool {
	asks := f.class.Asks
	return len(f.devices) == 0 && len(asks) == 3 && max(asks[0].Resource, asks[1].Resource, asks[2].Resource) == problem.PodSlots
}

// roomy returns those of the nodes in one word of a set that have room for the class. It tests without a
// branch, which in a full cluster would be hard to predict. See BenchmarkArrivals/tight.
func (f *foresight) roomy(at int, word uint64) (roomy uint64) {
	asks := f.class.Asks
	a, b, c := asks[0], asks[min(1, len(asks)-1)], asks[min(2, len(asks)-1)]
	for ; word != 0; word &= word - 1 {
		bit := bits.TrailingZeros64(word) & 63
		room := f.rooms[(64*at+bit)*f.width:]
		roomy |= ^uint64((room[a.Resource]-a.Amount)|(room[b.Resource]-b.Amount)|(room[c.Resource]-c.Amount)) >> 63 << bit
	}
	for _, ask := range asks[min(3, len(asks)):] {
		for word = roomy; word != 0; word &= word - 1 {
			bit := bits.TrailingZeros64(word) & 63
			roomy &^= uint64(f.rooms[(64*at+bit)*f.width+ask.Resource]-ask.Amount) >> 63 << bit
		}
	}
	return roomy
}

// rivals returns those of such nodes that, for a plain class, score no worse than some limit.
func (f *foresight) rivals(at int, word uint64, limit float32) (better uint64) {
	for ; word != 0; word &= word - 1 {
		bit := bits.TrailingZeros64(word) & 63
		node := 64*at + bit
		room := f.rooms[node*f.width:][:2]
		if f.dearness(int32(node))+f.unevenness(float32(room[problem.CPU]), float32(room[problem.Memory]), f.perCPU[node], f.perMem[node]) <= limit {
			better |= 1 << bit
		}
	}
	return better
}

// stranded returns how many of so many free devices some CPU and memory could not feed.
func (d *deviceView) stranded(free, cpu, memory float32) float32 {
	fed := cpu * d.perCPU
	if byMemory := memory * d.perMem; byMemory < fed {
		fed = byMemory
	}
	if fed >= free {
		return 0
	}
	return free - fed
}

// cost is the score in steps, and never negative.
func (f *foresight) cost(node int32) int64 {
	return int64((float64(min(max(f.score(node), -maxScore), maxScore)) + maxScore) * scoreSteps)
}
