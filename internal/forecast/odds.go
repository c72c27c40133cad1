package forecast

import (
	"context"
	"fmt"

	"github.com/flowsched/flowsched/internal/engine"
)

const (
	// maxPlays makes it likely that an end which comes once in twenty times is seen.
	// Fewer do when every rollout is stuck, since no false promise is then at stake.
	maxPlays, maxPlaysIfStuck = 48, 12
	// minFinePlays is the fewest plays of single pods that say more than plays of waves.
	minFinePlays = 4
	// coarsePlaysEach is for each workload, since plays of waves differ mostly in their order.
	coarsePlaysEach = 2
	// oddsWork bounds the plays with luck to about half a second, though there is always
	// one. BenchmarkForecastRelease would notice a change.
	oddsWork = 2_000_000
)

// odds is how one subject fared in all the plays of a stage.
type odds struct {
	plays, stuck int
	stuckIn      *play           // the first in which it was
	blocked      *engine.Pending // there
}

func (o *odds) add(r *run) {
	o.plays++
	if r.controller.complete() {
		return
	}
	o.stuck++
	if o.blocked == nil {
		o.stuckIn, o.blocked = r.play, r.blocked()
	}
}

// odds plays the stage again with luck, as often as its size allows.
func (s *stage) odds(ctx context.Context, first *play) ([]odds, error) {
	all := make([]odds, len(first.runs))
	pods, most := 0, maxPlaysIfStuck
	for i, r := range first.runs {
		all[i].add(r)
		if all[i].stuck == 0 {
			most = maxPlays
		}
		if r.kind != kindDaemonSet {
			pods += r.created
		}
	}
	if first.work == 0 {
		return all, nil
	}
	plays := oddsWork / (first.work + pods*(len(s.Nodes)+planWork))
	fine := plays >= minFinePlays
	if !fine {
		plays = min(max(1, oddsWork/first.work), coarsePlaysEach*len(first.runs))
	} else if err := s.loadScored(ctx); err != nil {
		return nil, err
	}
	for seed := range min(plays, most) {
		p, err := s.play(ctx, newLuck(seed, fine))
		if err != nil {
			return nil, err
		}
		first.oddsWork += p.work
		for i, r := range p.runs {
			all[i].add(r)
		}
	}
	return all, nil
}

// qualify says in a forecast that the plays disagreed, if they did.
func (o *odds) qualify(f *Forecast, strict bool) {
	if o.stuck == 0 || o.stuck == o.plays {
		return
	}
	f.Chance = &Chance{o.plays, o.stuck, fmt.Sprintf(
		"the outcome hangs on which nodes kube-scheduler picks, or on which pod comes first: stuck in %d of %d plays", o.stuck, o.plays)}
	if strict && f.Outcome == Complete {
		f.Outcome, f.Blocked = Unknown, o.blocked
	}
}
