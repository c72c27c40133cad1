package problem

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/rule"
)

// Count is a resource whose amounts on some nodes a rule with state keeps.
type Count struct {
	rule.Count
	Resource    int
	Rule, Index int // in Problem.Rules, and among that rule's counts
	// Own is set if the resource is the rule's invention, whose lack is for the rule to explain.
	Own bool
}

// listCounts numbers the rules' counts as resources.
func (c *compiler) listCounts() {
	for i, r := range c.Rules {
		counting, ok := r.(rule.Counting)
		if !ok {
			continue
		}
		for index, count := range counting.Counts() {
			resource := slices.Index(c.Resources, count.Name)
			own := resource < 0
			if own {
				resource, c.Resources = len(c.Resources), append(c.Resources, count.Name)
			}
			c.Counts = append(c.Counts, Count{count, resource, i, index, own})
		}
	}
}

// addCounts fills in what the nodes have of the counts, and what the classes take.
func (c *compiler) addCounts() {
	if len(c.Counts) == 0 {
		return
	}
	// What is kept between problems follows only the pods, so this one has its own room, and lends none.
	c.Free, c.sheet = slices.Clone(c.Free), &sheet{}
	c.sheet.lent.Store(true)
	c.concerned = c.state.Concerned()
	for _, count := range c.Counts {
		total := slices.Clone(c.Total[count.Resource])
		for node := range count.Nodes.All() {
			total[node], c.Free[node*len(c.Resources)+count.Resource] = count.Total[node], count.Free[node]
		}
		c.Total[count.Resource] = total
	}
	for _, class := range c.Classes {
		for _, need := range class.Needs {
			for _, takes := range need.Traits().Takes {
				r := slices.Index(c.Resources, takes.Name)
				class.Request[r], class.Asks = takes.Amount, append(class.Asks, Ask{r, takes.Amount})
			}
		}
	}
}

// Invented reports whether a resource is a rule's own count.
func (p *Problem) Invented(resource int) bool {
	return slices.ContainsFunc(p.Counts, func(c Count) bool { return c.Own && c.Resource == resource })
}

// AsksCount reports whether a class asks for a resource that a rule counts.
func (p *Problem) AsksCount(c *Class) bool {
	return slices.ContainsFunc(p.Counts, func(count Count) bool { return c.Request[count.Resource] > 0 })
}

// countOutlook returns the outlook for a rule's own count, with the pods of some classes. It takes all
// the pods that the rule concerns to be those that ask for it.
func (p *Problem) countOutlook(count Count, supply *cluster.Supply, classes []*Class) Device {
	askers, asked := p.concerned[count.Rule], supply.Total
	for _, free := range count.Free {
		asked -= float64(free)
	}
	for _, c := range classes {
		if pods := int64(len(c.Pods)); c.First.Rules&(1<<count.Rule) != 0 {
			askers.AddSize(&c.Shape.Demand, pods)
			asked += float64(pods * c.Request[count.Resource])
		}
	}
	return newDevice(count.Resource, supply, &askers, float32(asked))
}
