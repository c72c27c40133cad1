package preempt_test

import (
	"context"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/improve/preempt"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestVictimsAreOutrankedAllowedAndNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.Priorities|testkit.Budgets|testkit.Resources|testkit.Ports|testkit.Lifecycle)
		e, account := preempt.New(t.Context(), s.Ledger, s.Mix, s.Picker, s.Placer), s.Running.Budgets.NewAccount()
		for _, c := range s.Batch {
			e.Fill(c, s.Left(c), nil)
		}
		e.Reprieve(s.Victims())
		s.Check(t)
		for _, victim := range s.Victims() {
			if refusal := account.Refusal(victim.Object); refusal != "" || !(*queue.Account)(nil).MayEvict(s.Heir(victim).First, queue.Grounds{Priority: true}, victim) {
				t.Fatalf("%v is evicted for %v: %s", victim.Key, s.Heir(victim).First.Key, refusal)
			}
			account.Charge(victim.Object, 1)
			needless := s.Probe(func() bool {
				s.Restore([]ledger.Occupant{s.Resident(victim)})
				return s.Replay(context.Background(), s.Order()) < 0
			})
			if needless {
				t.Fatalf("%v need not be evicted", victim.Key)
			}
		}
	})
}
