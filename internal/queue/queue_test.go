package queue_test

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestTiersFollowRanksAndWhoMayEvictWhom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := stage.Draw(t, testkit.Priorities).Queue
		shuffled := rapid.Permutation(o.Pods).Draw(t, "pods")
		if again := queue.New(shuffled); !slices.Equal(again.Pods, o.Pods) {
			t.Fatal("the order depends on that of the input")
		}
		for rank, pod := range o.Pods {
			if from, to := o.Span(o.Tiers[rank]); int32(rank) < from || int32(rank) >= to {
				t.Fatalf("rank %d is outside its tier, %d to %d", rank, from, to)
			}
			for other := range o.Pods {
				if (*queue.Account)(nil).MayEvict(pod, queue.Grounds{Priority: true}, o.Pods[other]) != (o.Tiers[rank] < o.Tiers[other]) || queue.Defers(pod, o.Pods[other]) == (o.Tiers[rank] < o.Tiers[other]) {
					t.Fatalf("ranks %d and %d in the tiers %v", rank, other, o.Tiers)
				}
			}
		}
	})
}
