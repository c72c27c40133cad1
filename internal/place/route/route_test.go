package route_test

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/place/route"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestQuotasAddUpToWhatIsAcceptedOnAllowedNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		var demands []route.Demand
		for _, c := range s.Batch {
			demands = append(demands, route.Demand{Class: c, Pods: s.Left(c)})
		}
		routes, err := (&route.Router{Ledger: s.Ledger, Groups: s.Groups, Mix: s.Mix, Style: s.Style}).Route(t.Context(), demands)
		if err != nil {
			t.Fatal(err)
		}
		for i, r := range routes {
			c, quotas := demands[i].Class, int32(0)
			for _, area := range r.Areas {
				quotas += area.Quota
				if !c.Nodes.Allowed.Has(int(s.Groups.Nodes[area.Group][0])) {
					t.Fatalf("%v is sent to group %d, which it may not use", c.First.Key, area.Group)
				}
			}
			if r.Accepted > demands[i].Pods || len(r.Areas) > 0 && quotas != r.Accepted {
				t.Fatalf("%v: %d pods, but the route %+v", c.First.Key, demands[i].Pods, r)
			}
		}
	})
}
