package testkit_test

import (
	"reflect"
	"testing"

	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/verify"
)

// Property tests prove little if no pod fits, or if every pod fits everywhere.
func TestClustersAreNeitherHopelessNorEasy(t *testing.T) {
	var pending, placeable, choosy int
	selectors := cel.NewCompiler()
	for seed := range 1000 {
		s := testkit.Cluster(testkit.All).Example(seed)
		o, err := verify.Replay(s, verify.Plan{Selectors: selectors})
		if err != nil {
			t.Fatal(err)
		}
		for _, pod := range s.Pods {
			if pod.Spec.NodeName != "" {
				continue
			}
			pending++
			if n := len(o.Feasible(pod)); n > 0 {
				placeable++
				if n < len(s.Nodes) {
					choosy++
				}
			}
		}
	}
	t.Logf("%d pending, %d placeable, %d of them not everywhere", pending, placeable, choosy)
	if 2*placeable < pending || 3*choosy < placeable {
		t.Error("want half to be placeable, and a third of those not everywhere")
	}
}

func TestEveryFeatureChangesTheClusters(t *testing.T) {
	for f := testkit.Features(1); f < testkit.All; f <<= 1 {
		base := testkit.Gangs &^ f
		same := true
		for seed := 0; same && seed < 50; seed++ {
			same = reflect.DeepEqual(testkit.Cluster(base).Example(seed), testkit.Cluster(base|f).Example(seed))
		}
		if same {
			t.Errorf("feature %#x has no effect", f)
		}
	}
}
