package forecast

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// roundsPerPod bounds a play. A pod takes about five rounds from the removal of its
// predecessor to its own start, and luck about doubles that.
const roundsPerPod = 100

// stage is a world, and the workloads to play in it.
type stage struct {
	*world
	subjects []*subject
	// strict makes an outcome that hangs on chance unknown, and a fix that does no fix.
	strict bool

	rivals    []*v1.Pod // the pending pods of other workloads that room might help
	hasRivals bool      // rivals has been worked out
}

// play is one way in which a stage may go.
type play struct {
	*stage
	luck   *luck // nil for the first play
	engine *engine.Engine
	quotas *admission.Quotas
	storage
	devices *deviceClaims
	now     time.Time
	err     error // the first

	runs       []*run
	replicas   map[model.Key]*replica
	gone       map[*v1.Pod]bool // pods of the snapshot
	queues     []*queue
	rivals     *queue
	successors []*v1.Pod // to the preempted pods of other workloads, not yet created
	// Starting replicas have a node and are not ready. Leaving ones are being deleted.
	starting, leaving []*replica
	// freed and placed count the pods that have left and taken a node.
	freed, placed int
	// work is what its plans cost, and oddsWork what the plays that checked it did.
	work, oddsWork int
}

// play runs the stage to its end. Controllers and the scheduler are quick and pods are
// slow, so without luck pods become ready only when nothing else is left to happen.
func (s *stage) play(ctx context.Context, luck *luck) (*play, error) {
	p, err := s.begin(ctx, luck)
	if err != nil {
		return nil, err
	}
	pods := 1 + len(p.replicas)
	for _, subject := range s.subjects {
		pods += int(max(subject.limits.Replicas, *cmp.Or(subject.written, new(int32))))
	}
	for round := range roundsPerPod * pods {
		moved, held := p.control(round)
		scheduled := p.schedule(ctx)
		for _, r := range p.runs {
			r.endStep()
		}
		if err := cmp.Or(p.err, ctx.Err()); err != nil {
			return nil, err
		}
		busy := moved || scheduled
		if busy && !luck.hurries() {
			continue
		}
		waited := p.runKubelets()
		if !busy && !held && !waited {
			return p, nil
		}
	}
	return nil, errors.New("the controllers and the scheduler did not come to rest")
}

// begin returns the state just before the controllers see the release. The pending
// pods that fit have a node by then, and each ReplicaSet has as many pods as its size.
func (s *stage) begin(ctx context.Context, luck *luck) (*play, error) {
	if err := s.findRivals(ctx); err != nil {
		return nil, err
	}
	p := &play{
		stage: s, luck: luck, engine: s.engine.Fork(), quotas: s.quotas.Clone(), storage: newStorage(s.binder), now: s.now,
		devices: newDeviceClaims(s.unclaimed), replicas: map[model.Key]*replica{}, gone: map[*v1.Pod]bool{},
	}
	if luck.choosesNodes() {
		p.engine = s.scored.fork(p)
	}
	p.rivals = p.newQueue(false)
	for _, pod := range s.rivals {
		p.addRival(pod)
	}
	for _, subject := range s.subjects {
		p.runs = append(p.runs, p.newRun(subject))
	}
	p.schedule(ctx)
	for _, r := range p.runs {
		if d, ok := r.controller.(*deployment); ok {
			d.catchUp()
		}
	}
	p.schedule(ctx)
	p.startPods(nil)
	for _, r := range p.runs {
		r.step, r.held, r.peak = nil, v1.ResourceList{}, v1.ResourceList{}
	}
	return p, p.err
}

// control lets each controller that has news make a move. It also reports whether one
// is still to have its turn.
func (p *play) control(round int) (moved, held bool) {
	p.now = p.now.Add(time.Second)
	moved, held = p.replaceVictims()
	runs := p.runs
	if p.luck != nil {
		runs = slices.Clone(runs)
		shuffle(p.luck, runs)
	}
	for _, r := range runs {
		if r.scaleAt > 0 && round == r.scaleAt {
			r.controller.(scalable).scale(r.limits.Replicas)
			r.dirty = true
		}
		held = held || round < r.scaleAt
		// A refused pod is tried again once another has given back its quota.
		if !r.dirty && (r.refusal == nil || r.refusedAt == p.freed) {
			continue
		}
		if round < r.delay {
			held = true
			continue
		}
		r.dirty, r.refusal = false, nil
		if r.controller.move() {
			r.openStep()
			r.dirty, moved = true, true
		}
		held = held || r.dirty
	}
	return moved, held
}

func (p *play) fail(err error)              { p.err = cmp.Or(p.err, err) }
func (p *play) upsert(object metav1.Object) { p.fail(p.engine.Upsert(object)) }
func (p *play) delete(object metav1.Object) { p.fail(p.engine.Delete(object)) }

// warm asks the engine about one pod for each set of label keys. It indexes a key when a
// selector first needs it, and each play's fork would otherwise do that anew.
func (s *stage) warm() {
	seen := map[string]bool{}
	for _, subject := range s.subjects {
		if len(subject.found) == 0 {
			continue
		}
		pod := subject.found[0].pod
		if keys := strings.Join(slices.Sorted(maps.Keys(pod.Labels)), " "); !seen[keys] {
			seen[keys] = true
			_, _ = s.engine.Fits(pod) // only the side effect is wanted
		}
	}
}
