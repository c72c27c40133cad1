package fleet

import (
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/fleet/sketch"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// survey is the problem of placing some pods on a cluster that also has sample nodes of the
// templates, and a board for it.
type survey struct {
	*sketch.Board
	world  *world
	offers []sketch.Offer // by template
	pods   []int32        // the ranks of those that are not held
}

// survey compiles some pods, taking the running ones off their nodes. It returns nil if the context ends.
//
// A catalog has hundreds of sizes of a few kinds of node. So templates share a sample if they agree
// in every label that is read, where that can be told.
func (w *world) survey(pods []*cluster.Pod) *survey { return w.surveyBy(pods, !w.Filters()) }

func (w *world) surveyBy(pods []*cluster.Pod, share bool) *survey {
	fork, records := w.fork(), make([]*cluster.Pod, len(pods))
	for i, pod := range pods {
		records[i] = fork.unbind(pod)
		share = share && records[i].Rules == 0
	}
	probes := fork.newProbes()
	batch := engine.Batch{Pods: slices.Concat(records, probes.all)}
	var keys []string
	if share {
		keys = labelsReadBy(batch.Pods)
	}
	samples := fork.addSamples(keys, share)
	p, err := fork.Compile(w.ctx, batch)
	if err != nil {
		return nil
	}
	unforeseen := func(c *problem.Counter) bool {
		return len(c.Readers) > 0 && c.Key != "" && !slices.Contains(keys, c.Key)
	}
	if share && len(w.Catalog) > 0 && slices.ContainsFunc(p.Counters, unforeseen) { // of a gang, or of a running pod
		return w.surveyBy(pods, false)
	}
	s := &survey{world: w}
	for rank := range p.Pods {
		pod := &p.Pods[rank]
		if _, isProbe := probes.compiled[pod.Pod]; isProbe {
			probes.compiled[pod.Pod] = pod
		} else if pod.Hold == nil {
			s.pods = append(s.pods, int32(rank))
		}
	}
	s.offers = w.offers(p, samples, probes)
	s.Board = sketch.New(w.ctx, p, s.offers, s.pods)
	return s
}

// labelsReadBy returns the keys of the nodes' labels that some pods' own hard rules read.
func labelsReadBy(pods []*cluster.Pod) []string {
	keys, seen := []string{v1.LabelHostname}, map[*cluster.Shape]bool{nil: true}
	add := func(key string) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, pod := range pods {
		if seen[pod.Shape] {
			continue
		}
		seen[pod.Shape] = true
		for _, term := range slices.Concat(pod.Shape.NodeAffinity...) {
			for _, r := range term.Labels {
				add(r.Key)
			}
		}
		for i := range pod.Shape.Spread {
			add(pod.Shape.Spread[i].TopologyKey)
		}
		for _, term := range pod.Shape.Terms {
			add(term.TopologyKey)
		}
	}
	return keys
}

// addSamples adds the sample nodes, and returns the name of each template's.
func (w *world) addSamples(keys []string, share bool) []string {
	names, shared := make([]string, len(w.Catalog)), map[string]string{}
	var key []byte
	for i := range w.Catalog {
		t := &w.Catalog[i]
		if share {
			key = appendProfile(key[:0], t.Node, keys)
			names[i] = shared[string(key)]
		}
		if names[i] != "" {
			continue
		}
		names[i] = t.Node.Name + "-0"
		for w.node(names[i]) != nil {
			names[i] += "0"
		}
		w.upsert(t.Instance(names[i])...)
		shared[string(key)] = names[i]
	}
	return names
}

// appendProfile describes what decides whether a new node allows a pod that reads only some labels.
func appendProfile(b []byte, node *v1.Node, keys []string) []byte {
	for _, key := range keys {
		if value, ok := node.Labels[key]; ok && key != v1.LabelHostname {
			b = model.AppendText(b, value)
		}
		b = append(b, 0)
	}
	for _, taint := range node.Spec.Taints {
		b = model.AppendText(b, taint.Key, taint.Value, string(taint.Effect))
	}
	if node.Spec.Unschedulable {
		b = append(b, 1)
	}
	return model.AppendText(append(b, 0), node.Status.DeclaredFeatures...)
}

// probes are the pods that come with new nodes. Each is compiled once, as if it were pending, to
// learn where it runs, what it takes and which rules count it.
type probes struct {
	all      []*cluster.Pod // the daemons first
	own      map[*Template][]*cluster.Pod
	compiled map[*cluster.Pod]*problem.Pod
}

func (w *world) newProbes() *probes {
	p := &probes{own: map[*Template][]*cluster.Pod{}, compiled: map[*cluster.Pod]*problem.Pod{}}
	add := func(pod v1.Pod) *cluster.Pod {
		pod.Status.NominatedNodeName = "any" // so that even a malformed one is measured
		record := w.State().Read(&pod)
		record.Gang, record.Rules, record.Nominated = nil, 0, false
		p.all, p.compiled[record] = append(p.all, record), nil
		return record
	}
	for _, pod := range w.daemons {
		add(*pod)
	}
	for i := range w.Catalog {
		t := &w.Catalog[i]
		for _, obj := range t.Objects {
			if pod, ok := obj.(*v1.Pod); ok {
				p.own[t] = append(p.own[t], add(*pod))
			}
		}
	}
	return p
}

func (w *world) offers(p *problem.Problem, samples []string, probes *probes) []sketch.Offer {
	offers, stock, bySample := make([]sketch.Offer, len(w.Catalog)), w.stock(), map[string]sketch.Offer{}
	rooms := make([]int64, 0, len(offers)*len(p.Resources))
	for i := range w.Catalog {
		offer, known := bySample[samples[i]]
		if !known {
			offer = sketch.Offer{Site: p.Find(samples[i]), Stock: math.MaxInt}
			for _, daemon := range probes.all[:len(w.daemons)] {
				if rules := p.NodeRules(daemon.Shape); rules.Selected.Has(int(offer.Site)) && rules.Tolerated.Has(int(offer.Site)) {
					offer.Residents = append(offer.Residents, probes.compiled[daemon])
				}
			}
			bySample[samples[i]] = offer
		}
		t := &w.Catalog[i]
		for _, name := range p.Resources {
			rooms = append(rooms, t.capacity(name))
		}
		offer.Price, offer.Equipment, offer.Room = t.Price, t.equipment(), rooms[i*len(p.Resources):len(rooms):len(rooms)]
		for _, count := range p.Counts {
			if count.Nodes.Has(int(offer.Site)) {
				offer.Room[count.Resource] = count.Free[offer.Site]
			}
		}
		if t.Max != nil {
			offer.Stock = stock[t]
		}
		for _, pod := range probes.own[t] {
			offer.Residents = append(slices.Clip(offer.Residents), probes.compiled[pod])
		}
		offers[i] = offer
	}
	return offers
}

// capacity returns what a new node has of a resource. It is near enough for a sketch, and exact
// for any real machine.
func (t *Template) capacity(name v1.ResourceName) int64 {
	const plenty = 1 << 53
	if name == cluster.Bandwidth {
		if capacity, limited := affinity.BandwidthOf(t.Node); limited {
			return capacity
		}
		return plenty
	}
	quantity := allocatable(t.Node)[name]
	amount := quantity.AsApproximateFloat64()
	if name == v1.ResourceCPU {
		amount *= 1000
	}
	return int64(math.Round(min(max(amount, 0), plenty)))
}

// equipment describes what the rules with state read of a template.
func (t *Template) equipment() (text string) {
	for _, obj := range t.Objects {
		switch o := obj.(type) {
		case *storagev1.CSINode:
			text += o.Spec.String()
		case *resourcev1.ResourceSlice:
			text += fmt.Sprint(&resourcev1.ResourceSliceSpec{Driver: o.Spec.Driver, Devices: o.Spec.Devices, SharedCounters: o.Spec.SharedCounters})
		}
	}
	return text
}

// comeWith returns the pods that come with the nodes of a template.
func (s *survey) comeWith(offer int) (pods []*v1.Pod) {
	for _, pod := range s.offers[offer].Residents {
		pods = append(pods, pod.Believed())
	}
	return pods
}

// names gives each bin of a board the name of its node.
type names struct {
	*survey
	*namer
	added map[int32]string
}

func (s *survey) newNames() *names { return &names{s, s.world.newNamer(), map[int32]string{}} }

// buy makes the nodes for some purchases.
func (n *names) buy(purchases []sketch.Purchase) []*Node {
	slices.SortStableFunc(purchases, func(a, b sketch.Purchase) int { return a.Offer - b.Offer })
	nodes := make([]*Node, len(purchases))
	for i, purchase := range purchases {
		t := &n.Catalog[purchase.Offer]
		nodes[i] = n.launch(t, n.next(t), n.comeWith(purchase.Offer))
		n.added[purchase.Bin] = nodes[i].Name
	}
	return nodes
}

func (n *names) of(bin int32) string {
	if int(bin) < len(n.Nodes) {
		return n.Nodes[bin].Name
	}
	return n.added[bin]
}
