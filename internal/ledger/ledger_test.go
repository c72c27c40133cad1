package ledger_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

// change makes one random entry or move, of any kind.
func change(t *rapid.T, s *stage.Set) {
	placed := slices.DeleteFunc(s.Order(), func(rank int32) bool { return !s.Droppable(rank) })
	node, running := rapid.Int32Range(0, int32(len(s.Nodes)-1)).Draw(t, "node"), slices.Concat(s.Running.OnNode...)
	switch kind := rapid.IntRange(0, 4).Draw(t, "kind"); {
	case kind == 0:
		s.Scatter(t)
	case kind == 1 && len(running) > 0:
		pod := []ledger.Occupant{s.Resident(running[rapid.IntRange(0, len(running)-1).Draw(t, "running")])}
		if s.Evicted(pod[0].Pod) {
			s.Restore(pod)
		} else {
			s.Remove(pod, nil)
		}
	case len(placed) < 2:
	case kind == 2:
		s.Remove([]ledger.Occupant{s.Occupant(rapid.SampledFrom(placed).Draw(t, "dropped"))}, nil)
	case kind == 3:
		s.Move(rapid.SampledFrom(placed).Draw(t, "moved"), node)
	default:
		s.Swap(placed[0], rapid.SampledFrom(placed[1:]).Draw(t, "swapped"))
	}
}

func TestAnyEntriesRolledBackGiveTheStateBefore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		var trial func(depth int)
		trial = func(depth int) {
			before, after := s.State(), []string(nil)
			kept := s.Try(func() bool {
				for range rapid.IntRange(0, 4).Draw(t, "changes") {
					if depth < 2 && rapid.IntRange(0, 3).Draw(t, "nest") == 3 {
						trial(depth + 1)
					} else {
						change(t, s)
					}
				}
				after = s.State()
				return rapid.Bool().Draw(t, "keep")
			})
			if kept {
				before = after
			}
			if diff := cmp.Diff(before, s.State()); diff != "" {
				t.Fatalf("kept %t (-want +got):\n%s", kept, diff)
			}
		}
		s.Scatter(t)
		trial(0)
		trial(0)
	})
}

func TestEachCursorSeesEveryChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Resources|testkit.Priorities)
		cursors, copies := make([]ledger.Cursor, 2), [][]int64{slices.Clone(s.Rooms()), slices.Clone(s.Rooms())}
		for range 20 {
			change(t, s)
			reader := rapid.SampledFrom([]int{0, 0, 0, 0, 1}).Draw(t, "reader")
			s.Changed(&cursors[reader], func(node int32) { copy(copies[reader][int(node)*len(s.Resources):], s.Room(node)) })
			if diff := cmp.Diff(s.Rooms(), copies[reader]); diff != "" {
				t.Fatalf("reader %d (-want +got):\n%s", reader, diff)
			}
		}
	})
}

func TestFitsWithoutAnswersAsATrialWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		s.Scatter(t)
		for node, pods := range s.Running.OnNode {
			var leaving []ledger.Occupant
			for _, pod := range pods {
				if rapid.Bool().Draw(t, "leaves") {
					leaving = append(leaving, s.Resident(pod))
				}
			}
			for _, c := range s.Classes {
				if len(c.Pods) == 0 || !c.Nodes.Allowed.Has(node) {
					continue
				}
				fits := s.Probe(func() bool {
					s.Remove(leaving, c)
					return s.Fits(c, int32(node))
				})
				if s.RoomWithout(c, int32(node), leaving) && s.FitsWithout(c, int32(node), leaving) != fits {
					t.Fatalf("in a trial, %v fits node %d: %t", c.First, node, fits)
				}
			}
		}
	})
}

func TestEqualDeparturesMeanTheSameVictims(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Resources|testkit.Priorities)
		seen := map[ledger.Digest][]bool{}
		for range 40 {
			change(t, s)
			var evicted []bool
			for _, pod := range s.Running.OnNode[0] {
				evicted = append(evicted, s.Evicted(pod))
			}
			if before, known := seen[s.Departures(0)]; known && !slices.Equal(before, evicted) {
				t.Fatalf("%v stands for both %v and %v", s.Departures(0), before, evicted)
			}
			seen[s.Departures(0)] = evicted
		}
	})
}
