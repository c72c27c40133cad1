// Package forecast plays the workload controllers, the kubelets and the scheduler
// against each other, to see whether rollouts finish. The root package documents the
// calls and their results.
//
// A world is a cluster with a release applied, before anything has reacted. A subject
// is a workload that is to be played in it, and a stage is a world with its subjects.
// None of these changes once it is made. A play takes a stage to its end, and has a run
// for each subject. The first play of a stage is the one that is reported. Others, with
// luck, show whether its outcome hangs on chance.
package forecast

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

// The outcomes.
const (
	Complete = "complete"
	Stuck    = "stuck"
	Unknown  = "unknown"
)

// NotReady is the reason for a pod that has a node and will not become ready.
const NotReady = "NotReady"

// Config is the public ForecastConfig.
type Config struct {
	engine.Config
	Admit func(*v1.Pod) (*v1.Pod, error)
}

// Forecast is the public Forecast before it is written out.
type Forecast struct {
	Kind string
	model.Key
	Outcome string
	Outside bool
	rollout.Limits
	Steps     []Step
	PeakExtra v1.ResourceList
	Skews     []Skew
	Blocked   *engine.Pending
	Chance    *Chance
	Fixes     []Fix
	Warnings  []string
}

// Step is the public RolloutStep.
type Step struct {
	Old, New, Available, Pending int
	Removed, Placed, Others      []model.Placement
	Evicted                      []model.Eviction
}

// Skew converts to the public Skew.
type Skew struct {
	TopologyKey string
	MaxSkew     int32
	Skew        int
}

// Chance converts to the public Chance.
type Chance struct {
	Plays, Stuck int
	Message      string
}

// Fix converts to the public Fix.
type Fix struct {
	MaxUnavailable int32
	AddNodes       int
	Like           string
	Remaining      int
	Message        string
}

// Release plays together all that a release changes and all that was under way.
func Release(ctx context.Context, cluster *model.Snapshot, objects []metav1.Object, config Config) ([]*Forecast, error) {
	w, err := load(ctx, cluster, config)
	if err != nil {
		return nil, err
	}
	w, r, err := w.apply(objects)
	if err != nil {
		return nil, err
	}
	subjects, err := r.subjects(w)
	if err != nil {
		return nil, err
	}
	s := &stage{world: w, subjects: subjects, strict: true}
	forecasts, err := s.forecast(ctx)
	if err != nil {
		return nil, err
	}
	// A workload that the release leaves as it was is played in case its pods are preempted.
	forecasts = slices.DeleteFunc(forecasts, func(f *Forecast) bool {
		return f.Outcome == Complete && len(f.Steps) == 0 && !r.changed[id{f.Kind, f.Key}]
	})
	forecasts = append(forecasts, r.unplayed...)
	slices.SortFunc(forecasts, func(a, b *Forecast) int { return id{a.Kind, a.Key}.compare(id{b.Kind, b.Key}) })
	return forecasts, nil
}

// Rollout plays one Deployment alone.
func Rollout(ctx context.Context, cluster *model.Snapshot, d *appsv1.Deployment, config Config) (*Forecast, error) {
	if d == nil {
		return nil, errors.New("the Deployment is nil")
	}
	if d.DeletionTimestamp != nil {
		return nil, fmt.Errorf("%v: the Deployment is being deleted", model.KeyOf(d))
	}
	w, err := load(ctx, cluster, config)
	if err != nil {
		return nil, err
	}
	w, r, err := w.apply([]metav1.Object{d})
	if err != nil {
		return nil, err
	}
	if len(r.unplayed) > 0 {
		return r.unplayed[0], nil
	}
	return w.alone(ctx, w.workloads[idOf(d)])
}

// Rollouts plays alone each Deployment that has a template to roll out.
func Rollouts(ctx context.Context, cluster *model.Snapshot, config Config) ([]*Forecast, error) {
	w, err := load(ctx, cluster, config)
	if err != nil {
		return nil, err
	}
	if w, _, err = w.apply(nil); err != nil {
		return nil, err
	}
	var forecasts []*Forecast
	for _, d := range slices.SortedFunc(slices.Values(w.Deployments), byKey) {
		if d.DeletionTimestamp != nil || !w.rollsOut(d) {
			continue
		}
		f, err := w.alone(ctx, d)
		if err != nil {
			return nil, err
		}
		forecasts = append(forecasts, f)
	}
	return forecasts, nil
}

func (w *world) alone(ctx context.Context, d metav1.Object) (*Forecast, error) {
	only, err := w.subject(d)
	if err != nil {
		return nil, err
	}
	s := &stage{world: w, subjects: []*subject{only}}
	forecasts, err := s.forecast(ctx)
	if err != nil {
		return nil, err
	}
	return forecasts[0], nil
}

// forecast returns a forecast for each subject, in order.
func (s *stage) forecast(ctx context.Context) ([]*Forecast, error) {
	s.warm()
	first, err := s.play(ctx, nil)
	if err != nil {
		return nil, err
	}
	odds, err := s.odds(ctx, first)
	if err != nil {
		return nil, err
	}
	forecasts := first.report()
	for i, f := range forecasts {
		odds[i].qualify(f, s.strict)
	}
	return forecasts, s.findFixes(ctx, first, odds, forecasts)
}
