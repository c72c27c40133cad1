package problem

import (
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// portRules keeps each host port apart from those that conflict with it.
func (c *compiler) portRules() {
	type watched struct {
		port    affinity.Port
		counter int32
	}
	byNumber := map[int32][]watched{}
	for _, class := range c.Classes {
		for _, port := range class.Shape.Ports {
			key := "port" + strconv.Itoa(int(port.Number)) + strconv.Quote(string(port.Protocol)) + port.IP
			id, isNew := c.counter(key, c.PerNode(), cluster.Scope{}, func(yield func(*cluster.Pod) bool) {
				for _, pod := range c.state.OnPort(port) {
					if slices.ContainsFunc(pod.Shape.Ports, port.Conflicts) && !yield(pod) {
						return
					}
				}
			})
			if isNew {
				byNumber[port.Number] = append(byNumber[port.Number], watched{port, id})
			}
			c.require(class, Rule{Kind: Apart, Net: Net{Counter: id}, Cause: model.CauseHostPort})
		}
	}
	for _, class := range c.Classes {
		for _, port := range class.Shape.Ports {
			for _, w := range byNumber[port.Number] {
				if port.Conflicts(w.port) {
					c.join(class, w.counter)
				}
			}
		}
	}
}

// interferenceCosts charges a pod for each neighbour by their task classes. A Sheep
// pays only what exceeds the cost of another Sheep: that much is mere load, which is
// the policy's to judge, and so pods without a class are not affected by each other.
func (c *compiler) interferenceCosts() {
	pending := map[affinity.TaskClass][]*Class{}
	for _, class := range c.Classes {
		pending[class.Shape.Class] = append(pending[class.Shape.Class], class)
	}
	for _, resident := range []affinity.TaskClass{affinity.Sheep, affinity.Rabbit, affinity.Devil, affinity.Turtle} {
		bound := slices.Values(c.state.OfClass(resident))
		if resident == affinity.Sheep {
			bound = c.boundSheep
		} else if len(c.state.OfClass(resident))+len(pending[resident]) == 0 {
			continue
		}
		for _, class := range c.Classes {
			cost := affinity.Interference(resident, class.Shape.Class)
			if class.Shape.Class == affinity.Sheep {
				cost -= affinity.Interference(affinity.Sheep, affinity.Sheep)
			}
			if cost <= 0 {
				continue
			}
			id, isNew := c.counter("class"+strconv.Itoa(int(resident)), c.PerNode(), cluster.Scope{}, bound)
			if isNew {
				for _, adder := range pending[resident] {
					c.join(adder, id)
				}
			}
			c.prefer(class, Soft{Net: Net{Counter: id}, Weight: cost * missedCost / 1000})
		}
	}
}

func (c *compiler) boundSheep(yield func(*cluster.Pod) bool) {
	for _, host := range c.Hosts {
		for _, pod := range c.state.Residents(host) {
			if pod.Shape.Class == affinity.Sheep && !yield(pod) {
				return
			}
		}
	}
}
