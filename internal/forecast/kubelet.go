package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// runKubelets lets terminating pods go and placed ones become ready. With luck only some
// do. It reports whether any did or still could.
func (p *play) runKubelets() bool {
	leaving := p.leaving
	p.leaving = nil
	for _, r := range leaving {
		switch {
		case r.gone:
		case p.luck.dawdles():
			p.leaving = append(p.leaving, r)
		default:
			p.forget(r)
		}
	}
	started := p.startPods(p.luck)
	return started || len(leaving) > 0
}

func (p *play) startPods(luck *luck) (progress bool) {
	p.now = p.now.Add(time.Second)
	shuffle(luck, p.starting)
	p.starting = slices.DeleteFunc(p.starting, func(r *replica) bool {
		if r.gone || r.leaving {
			return true
		}
		if p.readiness(r.node) != v1.ConditionTrue {
			r.why = why(NotReady, fmt.Sprintf("its node %s is not ready", r.node))
			return true
		}
		r.why = p.diskElsewhere(r)
		if r.why != nil {
			return false
		}
		progress = true
		if luck.dawdles() {
			return false
		}
		p.attach(r)
		p.start(r)
		return true
	})
	return progress
}

func (p *play) start(r *replica) {
	if r.run == nil {
		return
	}
	if fault := cmp.Or(r.fault, r.revision.fault); fault != "" {
		r.why = why(NotReady, fault)
		return
	}
	r.run.tally(r, -1)
	r.phase, r.ready, r.since = phaseRunning, true, p.now
	r.run.tally(r, 1)
}

// unready returns why a replica is not available, or nil if it is.
func (p *play) unready(r *replica) *engine.Why {
	if r.leaving {
		return why(model.Terminating, fmt.Sprintf("it cannot finish terminating while node %s is unreachable", r.node))
	}
	return r.why
}
