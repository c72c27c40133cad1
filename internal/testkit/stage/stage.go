// Package stage sets up what the tests of one stage need: a random problem, and the indexes of a
// ledger for it.
package stage

import (
	"context"
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule/device"
	"github.com/flowsched/flowsched/internal/rule/volume"
	"github.com/flowsched/flowsched/internal/testkit"
)

var selectors = cel.NewCompiler()

// Set is an empty ledger with all that places pods on it.
type Set struct {
	*room.Index
	Snapshot *model.Snapshot
	Batch    []*problem.Class // those that have pods
	Groups   *problem.Groups
	Mix      *pack.Mix
	Style    pack.Style
	Picker   *pack.Picker
	Placer   *joint.Placer
}

// Draw compiles a random cluster, with its running pods.
func Draw(t *rapid.T, features testkit.Features) *Set {
	return Of(t, testkit.Draw(t, testkit.Cluster(features)))
}

// Of compiles a given one.
func Of(t *rapid.T, snapshot *model.Snapshot) *Set {
	s := &Set{Snapshot: snapshot}
	state := cluster.New("", &volume.Store{}, device.NewStore(selectors, false))
	if err := state.Load(t.Context(), s.Snapshot); err != nil {
		t.Fatal(err)
	}
	p, err := problem.Compile(t.Context(), state, queue.New(state.Pending()), problem.Options{Evictions: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Index, s.Style = room.New(ledger.New(p)), rapid.SampledFrom([]pack.Style{pack.Spread, pack.Pack, pack.Ahead, pack.Tight}).Draw(t, "style")
	for graded := rapid.Bool().Draw(t, "graded"); graded && !s.Graded(); {
		s.Scanned()
	}
	s.Batch = slices.DeleteFunc(slices.Clone(p.Classes), func(c *problem.Class) bool { return len(c.Pods) == 0 })
	s.Groups, s.Mix = p.Group(context.Background(), s.Batch), pack.NewMix(s.Ledger, s.Batch, false)
	s.Mix.Outlook = p.Outlook(s.Batch)
	s.Picker = pack.NewPicker(t.Context(), s.Index, s.Groups, s.Mix, s.Style)
	s.Placer = joint.NewPlacer(t.Context(), s.Ledger, s.Groups, s.Mix, s.Picker)
	return s
}

// Fitting returns the nodes that would take a pod of the class now.
func (s *Set) Fitting(c *problem.Class) (nodes []int32) {
	for node := range int32(len(s.Nodes)) {
		if s.Fits(c, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Scatter places some pods on random nodes where they fit.
func (s *Set) Scatter(t *rapid.T) {
	for _, c := range s.Batch {
		for s.Left(c) > 0 && len(s.Fitting(c)) > 0 && rapid.Bool().Draw(t, "place") {
			s.Place(c, rapid.SampledFrom(s.Fitting(c)).Draw(t, "node"))
		}
	}
}

// State lists all that can be seen of the ledger, a line for each thing.
func (s *Set) State() (lines []string) {
	say := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	for _, rank := range s.Order() {
		say(s.Pods[rank].Key, "on", s.Node(rank), s.Bindings(s.Pods[rank].Pod, rank))
	}
	for node := range int32(len(s.Nodes)) {
		say("node", node, s.Room(node), slices.Sorted(slices.Values(s.On(node))))
		for id, counter := range s.Counters {
			say("counter", id, s.Tally(int32(id)).Get(counter.Domain[node]), s.Tally(int32(id)).Min)
		}
		for _, pod := range s.Running.OnNode[node] {
			say(pod.Key, s.Evicted(pod), s.Budgets.Allowance(pod.Object))
		}
	}
	for _, c := range s.Batch {
		say("class", c.ID, s.Placed(c), s.Fitting(c))
	}
	return lines
}

// Check fails unless the placements can be bound in their order.
func (s *Set) Check(t *rapid.T) {
	if rank := s.Replay(context.Background(), s.Order()); rank >= 0 {
		t.Fatalf("%v does not fit node %d in binding order", s.Pods[rank].Key, s.Node(rank))
	}
}
