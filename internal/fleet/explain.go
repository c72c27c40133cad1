package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// showroom is a cluster with one more node of each template.
type showroom struct {
	*room.Index
	nodes []*Node
	stock map[*Template]int
}

// explain adds, for each pod that lacks room after a purchase, why no template helps it.
func (s *survey) explain(after *world, pending []engine.Pending) []engine.Pending {
	if s == nil || !slices.ContainsFunc(pending, lacksRoom) {
		return pending
	}
	w, show := after.fork(), &showroom{stock: after.stock()}
	names := w.newNamer()
	for i := range s.offers {
		show.nodes = append(show.nodes, w.launch(&w.Catalog[i], names.next(&w.Catalog[i]), s.comeWith(i)))
	}
	w.add(show.nodes)
	p, err := w.Compile(w.ctx, engine.Batch{Pods: w.waiting()})
	if err != nil {
		return pending
	}
	show.Index = room.New(ledger.New(p))
	classes := map[model.Key]*problem.Class{}
	for _, pod := range p.Pods {
		classes[pod.Key] = pod.Class
	}
	type key struct {
		*engine.Why
		*problem.Class
	}
	longer := map[key]*engine.Why{}
	for i, pod := range pending {
		k := key{pod.Why, classes[pod.Key()]}
		if k.Class == nil || !lacksRoom(pod) {
			continue
		}
		if longer[k] == nil {
			longer[k] = &engine.Why{Reason: pod.Reason, Explanation: new(*pod.Explanation)}
			longer[k].Message += " No template helps: " + show.whyNot(k.Class)
		}
		pending[i].Why = longer[k]
	}
	return pending
}

func (s *showroom) whyNot(c *problem.Class) string {
	var soldOut, onSale []string
	sites := labels.NewBitset(len(s.Nodes))
	for _, node := range s.nodes {
		site := s.Find(node.Name)
		sites.Add(int(site))
		switch t := node.Template; {
		case !s.Fits(c, site):
		case t.Max != nil && s.stock[t] <= 0:
			soldOut = append(soldOut, t.Node.Name)
		default:
			onSale = append(onSale, t.Node.Name)
		}
	}
	switch {
	case len(s.nodes) == 0:
		return "the catalog is empty."
	case len(soldOut)+len(onSale) == 0:
		return strings.Replace(explain.Class(s.Index, c, sites).Message, "nodes are available", "would take it", 1)
	case len(onSale) == 0:
		return fmt.Sprintf("those that would take it have reached their limits (%s).", someOf(soldOut))
	case c.Gang != nil:
		return fmt.Sprintf("some would take this pod (%s), but no purchase was found that starts its gang.", someOf(onSale))
	}
	return fmt.Sprintf("some would take it alone (%s), but no purchase was found that has it beside the other pods.", someOf(onSale))
}

func someOf(names []string) string {
	const most = 3
	if len(names) > most {
		names = append(slices.Clone(names[:most]), fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
