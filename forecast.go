package flowsched

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/forecast"
)

// ForecastConfig configures a forecast. The zero value is usable.
type ForecastConfig struct {
	// Config is for the scheduler that stands in for the cluster's. That one
	// preempts unless it is told not to, so set Preempt for a faithful forecast.
	Config
	// Admit, if set, does to a pod what the cluster's admission would. It is called
	// once for each ReplicaSet, with a pod that it may change. After an error that
	// set creates no pods.
	Admit func(*v1.Pod) (*v1.Pod, error)
}

// Forecast says how the rollout of one Deployment would go.
type Forecast struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	// Replicas, MaxSurge and MaxUnavailable are the Deployment's, as whole numbers.
	Replicas       int32 `json:"replicas"`
	MaxSurge       int32 `json:"maxSurge"`
	MaxUnavailable int32 `json:"maxUnavailable"`

	Steps []RolloutStep `json:"steps"`
	// PeakExtra is, for each resource, the most that the Deployment's bound pods
	// request at any time, less what they request at the start.
	PeakExtra v1.ResourceList `json:"peakExtra"`
	// Skews has the final skew under each spread constraint of the new template.
	Skews []Skew `json:"skews,omitempty"`

	// Blocked explains the first new pod that stays pending in a stuck rollout.
	Blocked *Pending `json:"blocked,omitempty"`
	// Fixes are alternatives. Each has been confirmed by another forecast.
	Fixes    []Fix    `json:"fixes"`
	Warnings []string `json:"warnings,omitempty"`
}

// Outcome is how a rollout ends.
type Outcome string

// The outcomes.
const (
	// RolloutComplete means that every replica ends up new and available.
	RolloutComplete Outcome = "complete"
	// RolloutStuck means that neither the controller nor the scheduler can go on.
	RolloutStuck Outcome = "stuck"
)

// RolloutStep is one move of the Deployment controller, and what follows from it.
type RolloutStep struct {
	// Old and New are the sizes of the old ReplicaSets together, and of the new one.
	Old int `json:"old"`
	New int `json:"new"`
	// Available and Pending count the Deployment's pods after the step. Those just
	// placed are neither.
	Available int `json:"available"`
	Pending   int `json:"pending"`
	// Removed are the pods that a shrinking set deletes, with the nodes they leave.
	Removed []Placement `json:"removed,omitempty"`
	Placed  []Placement `json:"placed,omitempty"`
	// Evicted are the preempted pods, and Others the pending pods of other
	// workloads that take room in this step.
	Evicted []Eviction  `json:"evicted,omitempty"`
	Others  []Placement `json:"others,omitempty"`
}

// Skew is how uneven a spread constraint ends up. It can exceed MaxSkew though every
// placement was legal, since removals do not heed the constraint.
type Skew struct {
	TopologyKey string `json:"topologyKey"`
	MaxSkew     int32  `json:"maxSkew"`
	Skew        int    `json:"skew"`
}

// Fix is one change with which a stuck rollout completes: a higher MaxUnavailable,
// or AddNodes more nodes that are Like an existing one.
type Fix struct {
	MaxUnavailable int32  `json:"maxUnavailable,omitempty"`
	AddNodes       int    `json:"addNodes,omitempty"`
	Like           string `json:"like,omitempty"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
}

// ForecastRollout plays the rollout of a Deployment against a snapshot, which should
// hold its ReplicaSets and pods. The Deployment takes the place of any with its name
// in the snapshot, and keeps that one's replicas if it states none.
//
// The forecast assumes that every pod which gets a node becomes ready, that removed
// pods leave at once, and that the cluster's scheduler chooses the nodes that this one
// does. It refuses more than 150,000 replicas. If ctx ends, it returns ctx's error.
func ForecastRollout(ctx context.Context, snapshot *Snapshot, deployment *appsv1.Deployment, config ForecastConfig) (*Forecast, error) {
	if deployment == nil {
		return nil, errors.New("the Deployment is nil")
	}
	if deployment.DeletionTimestamp != nil {
		return nil, fmt.Errorf("%v: the Deployment is being deleted", forecast.KeyOf(deployment))
	}
	f, err := newForecaster(ctx, snapshot, config)
	if err != nil {
		return nil, err
	}
	workload, err := f.index.Workload(deployment)
	if err != nil {
		return nil, err
	}
	return f.forecast(ctx, workload)
}

// ForecastRollouts is [ForecastRollout] for each Deployment in the snapshot that runs
// another template than its own, or none yet. Each is played alone, from the same
// start. The results are ordered by namespace and name.
func ForecastRollouts(ctx context.Context, snapshot *Snapshot, config ForecastConfig) ([]*Forecast, error) {
	f, err := newForecaster(ctx, snapshot, config)
	if err != nil {
		return nil, err
	}
	forecasts := []*Forecast{}
	for _, deployment := range slices.SortedFunc(slices.Values(f.index.Deployments), func(a, b *appsv1.Deployment) int {
		return forecast.KeyOf(a).Compare(forecast.KeyOf(b))
	}) {
		if deployment.DeletionTimestamp != nil {
			continue
		}
		workload, err := f.index.Workload(deployment)
		if err != nil {
			return nil, err
		}
		if !workload.Changed {
			continue
		}
		result, err := f.forecast(ctx, workload)
		if err != nil {
			return nil, err
		}
		forecasts = append(forecasts, result)
	}
	return forecasts, nil
}

func (f *forecaster) forecast(ctx context.Context, w *forecast.Workload) (*Forecast, error) {
	s := &rolloutSubject{forecaster: f, Workload: w, prototypes: map[string]*podPrototype{}}
	start, err := s.start(ctx, nil)
	if err != nil {
		return nil, err
	}
	end, err := start.play(ctx, w.Deployment)
	if err != nil {
		return nil, err
	}
	key := forecast.KeyOf(w.Deployment)
	result := &Forecast{
		Namespace: key.Namespace, Name: key.Name, Outcome: RolloutComplete,
		Replicas: w.Limits.Replicas, MaxSurge: w.Limits.Surge, MaxUnavailable: w.Limits.Unavailable,
		Steps: end.steps, PeakExtra: end.peak, Skews: end.skews(), Fixes: []Fix{}, Warnings: end.warnings(),
	}
	if !end.complete {
		result.Outcome, result.Blocked = RolloutStuck, end.blocked()
		if result.Fixes, err = findFixes(ctx, start, end); err != nil {
			return nil, err
		}
	}
	return result, nil
}
