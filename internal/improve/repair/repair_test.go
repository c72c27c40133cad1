package repair_test

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/improve/repair"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestRepairsKeepThePlanValidAndServeTheQueueNoWorse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All&^(testkit.Gangs|testkit.GangTopology))
		d := &repair.Draft{Index: s.Index, Ctx: t.Context(), Groups: s.Groups, Mix: s.Mix, Picker: s.Picker, Placer: s.Placer}
		for _, c := range s.Classes {
			d.Want = append(d.Want, int32(len(c.Pods)))
		}
		placed := func() (byRank []byte) {
			for rank := range s.Pods {
				byRank = append(byRank, map[bool]byte{true: 1}[s.IsPlaced(int32(rank))])
			}
			return byRank
		}
		s.Scatter(t)
		for i, work := range []func([]*problem.Class, int){
			func(classes []*problem.Class, _ int) { d.Tidy(classes) }, d.Evacuate, d.Gather, d.Rejoin,
			func(classes []*problem.Class, _ int) { d.Polish(classes) }, func(classes []*problem.Class, _ int) { d.Settle(classes) },
		} {
			before := placed()
			work(s.Batch, 10000)
			s.Check(t)
			if slices.Compare(placed(), before) < 0 {
				t.Fatalf("repair %d: from %v to %v", i, before, placed())
			}
		}
		for _, c := range d.Waiting(s.Batch) {
			if nodes := s.Fitting(c); len(nodes) > 0 {
				t.Fatalf("%v waits, but fits %v", c.First.Key, nodes)
			}
		}
	})
}

func TestTidyJoinsTheHalvesOfTwoDevices(t *testing.T) {
	snapshot := &model.Snapshot{}
	for _, line := range []string{
		"DeviceClass gpu", "Node n0 cpu=8", "Node n1 cpu=8",
		"ResourceSlice s0 driver=gpu node=n0 devices=a:share=10", "ResourceSlice s1 driver=gpu node=n1 devices=b:share=10",
		"ResourceClaim a asks=1:gpu:5", "ResourceClaim b asks=1:gpu:4", "ResourceClaim whole asks=1:gpu",
		"Pod a uses=a", "Pod b uses=b", "Pod whole uses=whole",
	} {
		obj, err := testkit.Parse(line)
		if err != nil {
			t.Fatal(err)
		}
		snapshot.Add(obj)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Of(t, snapshot)
		s.Place(s.Classes[0], 0)
		s.Place(s.Classes[1], 1)
		d := &repair.Draft{Index: s.Index, Ctx: t.Context(), Groups: s.Groups, Mix: s.Mix, Picker: s.Picker, Want: []int32{1, 1, 1}}
		d.Tidy(s.Batch)
		s.Check(t)
		if s.Size() != 3 {
			t.Fatalf("placed %v", s.State())
		}
	})
}
