package explain

import (
	"fmt"
	"math"
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/joint"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Gang explains a gang that fell short, while the ledger holds the attempt.
func Gang(l *ledger.Ledger, g *problem.Gang, a joint.Attempt) *Explanation {
	message := fmt.Sprintf("%v: %d of the %d required fit", g.Key, g.Counted+g.Need-int(a.Short), g.Counted+g.Need)
	if g.Counted > 0 {
		message += fmt.Sprintf(", counting %d already started", g.Counted)
	}
	if a.Class == nil {
		return &Explanation{Message: message + "."}
	}
	e := Class(l, a.Class, a.Nodes)
	if ask, ok := e.scarcest(a.Class); ok {
		message += "; short of " + amount(l.Resources[ask.Resource], min(ask.Amount, math.MaxInt64/int64(a.Missing))*int64(a.Missing))
	}
	if a.Key != "" {
		message += " in the best " + path.Base(a.Key)
	}
	e.Message = message + ". For the next member, " + e.Message
	return e
}

// Reserve explains a gang whose minResources are not free.
func Reserve(l *ledger.Ledger, g *problem.Gang, missing problem.Ask) *Explanation {
	return &Explanation{Message: fmt.Sprintf("%v: the cluster is short of %s for its minResources.", g.Key, amount(l.Resources[missing.Resource], missing.Amount))}
}

func amount(name v1.ResourceName, n int64) string {
	unit := string(name)
	switch {
	case name == v1.ResourcePods:
		unit = "pod slot"
	case strings.HasSuffix(unit, "/gpu"):
		unit = "GPU"
	default:
		return quantity(name, n).String() + " " + unit
	}
	if n != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%d %s", n, unit)
}
