package explain

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Gang explains a gang that fell short, while the ledger holds the attempt.
func Gang(l *room.Index, g *problem.Gang, a joint.Attempt) *Explanation {
	return shortfall(l, g.Key.String(), g.Counted, a)
}

// Part does the same for a part of a gang that has started without it.
func Part(l *room.Index, g *problem.Gang, part *problem.Part, a joint.Attempt) *Explanation {
	return shortfall(l, g.Key.String()+": "+part.Name, part.Counted, a)
}

// Likewise returns what [Gang] has said of one gang, as said of another.
func Likewise(e *Explanation, of, other *problem.Gang) *Explanation {
	same := *e
	same.Message = other.Key.String() + strings.TrimPrefix(e.Message, of.Key.String())
	return &same
}

func shortfall(l *room.Index, subject string, counted int, a joint.Attempt) *Explanation {
	message := fmt.Sprintf("%s: %d of the %d required fit", subject, counted+int(a.Placed), counted+int(a.Placed+a.Short))
	if counted > 0 {
		message += fmt.Sprintf(", counting %d already started", counted)
	}
	if len(a.Missing) == 0 {
		return &Explanation{Message: message + "."}
	}
	e := Class(l, a.Missing[0].Class, a.Nodes)
	if e.lacking > 0 {
		message += "; short of " + model.Amount(l.Resources[e.scarcest.Resource], lacking(l, a, e.scarcest))
	}
	if a.Key != "" {
		message += " in the best " + path.Base(a.Key)
	}
	e.Message = message + ". For the next member, " + e.Message
	return e
}

// lacking returns how much more of a resource would seat the missing members, of which the
// first has the ask. Each may make use of what one node has left over, the largest first.
func lacking(l *room.Index, a joint.Attempt, ask problem.Ask) (total int64) {
	c := a.Missing[0].Class
	nodes, full := c.Nodes.Allowed.Clone(), labels.NewBitset(len(l.Nodes))
	if a.Nodes != nil {
		nodes.And(a.Nodes)
	}
	l.Lacking(problem.Ask{Resource: ask.Resource, Amount: 1}, nodes, full)
	nodes.AndNot(full)
	leftovers := make([]int64, 0, nodes.Count())
	for node := range nodes.All() {
		if free := l.Room(int32(node))[ask.Resource]; free < ask.Amount && l.Broken(c.Rules, int32(node)) == nil {
			leftovers = append(leftovers, free)
		}
	}
	slices.Sort(leftovers)
	for _, role := range a.Missing {
		for range role.First {
			gap := role.Class.Request[ask.Resource]
			if last := len(leftovers) - 1; last >= 0 && gap > 0 {
				gap, leftovers = max(gap-leftovers[last], 0), leftovers[:last]
			}
			total += min(gap, math.MaxInt64-total)
		}
	}
	return total
}

// Cramped explains a gang for whose members, with those still to be created, no domain has room.
func Cramped(g *problem.Gang, tie problem.Tie) *Explanation {
	return &Explanation{Message: fmt.Sprintf("%v: no %s has room for its members and the %d still to be created.", g.Key, path.Base(tie.Key), tie.Absent)}
}

// Reserve explains a gang whose minResources are not free.
func Reserve(l *problem.Problem, g *problem.Gang, missing problem.Ask) *Explanation {
	return &Explanation{Message: fmt.Sprintf("%v: the cluster is short of %s for its minResources.", g.Key, model.Amount(l.Resources[missing.Resource], missing.Amount))}
}
