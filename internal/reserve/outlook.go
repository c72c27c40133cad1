package reserve

import (
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/labels"
)

// ends is what the pods of a node that will end take of one resource.
type ends struct {
	pods           float64 // that state no deadline
	untimed, timed int64   // what those take, and the others
	seconds        int64   // until the last of the others has ended
}

// Outlooks keeps what will end on each node from one search to the next, so that a search need
// not look at every running pod. It never changes a result. The zero value is ready to use.
type Outlooks struct {
	version   cluster.Version
	second    int64
	resources []v1.ResourceName
	known     labels.Bitset // nil until a search needs it
	ends      []ends        // by node and resource
}

// Follow catches up with the events, and with the time.
func (o *Outlooks) Follow(state *cluster.State, now time.Time) {
	news := state.Follow(&o.version)
	if news.Lost || now.Unix() != o.second {
		*o = Outlooks{version: o.version, second: now.Unix()}
	}
	for i := 0; i < len(news.Pods) && o.known != nil; i++ {
		if pod := news.Pods[i]; pod.Phase == cluster.Bound && pod.Ends {
			if node := state.Table().NodeOf(pod.Pod); node >= 0 {
				o.known.Remove(int(node))
			}
		}
	}
}

// outlook returns what will end on a node, by resource. It is good until the next call.
func (f *finder) outlook(node int32) []ends {
	if f.owner.Gang != nil || f.emptied.Has(int(node)) || !f.state.MayHostEnding(f.Hosts[node], math.MinInt64) {
		f.sum(f.ends, node)
		return f.ends
	}
	o, width := f.outlooks, len(f.Resources)
	if o.known == nil || !slices.Equal(o.resources, f.Resources) {
		o.resources, o.known, o.ends = f.Resources, labels.NewBitset(len(f.Nodes)), make([]ends, len(f.Nodes)*width)
	}
	outlook := o.ends[int(node)*width:][:width]
	if !o.known.Has(int(node)) {
		o.known.Add(int(node))
		f.sum(outlook, node)
	}
	return outlook
}

func (f *finder) sum(outlook []ends, node int32) {
	clear(outlook)
	f.ending(node, func(pod *cluster.Pod) {
		left := f.secondsLeft(pod)
		for r := range outlook {
			switch amount, e := f.frees(pod, r), &outlook[r]; {
			case amount == 0:
			case left == unknown:
				e.pods, e.untimed = e.pods+1, e.untimed+amount
			default:
				e.timed, e.seconds = e.timed+amount, max(e.seconds, left)
			}
		}
	})
}
