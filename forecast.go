package flowsched

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/forecast"
	"github.com/flowsched/flowsched/internal/model"
)

// ForecastConfig configures a forecast. The zero value is usable.
type ForecastConfig struct {
	// Config is for the scheduler that stands in for the cluster's. That one
	// preempts unless it is told not to, so set Preempt for a faithful forecast.
	// Like kube-scheduler, it then breaks a disruption budget when it must, and it spreads
	// pods unless the policy is [Pack].
	Config
	// Admit, if set, does to a pod what the cluster's webhooks would. It is called
	// once for each template, with a pod that it may change. After an error that
	// template makes no pods.
	Admit func(*v1.Pod) (*v1.Pod, error)
}

func (c ForecastConfig) settings() (engine.Config, error) {
	if c.Policy == LookAhead {
		c.Policy = Spread
	}
	settings, err := c.Config.settings()
	settings.NoReservations = true
	return settings, err
}

// Forecast says how the rollout of one workload would go.
type Forecast struct {
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	// Outside marks a rollout that was under way already, and is no part of the release.
	Outside bool `json:"outside,omitempty"`
	// Replicas, MaxSurge and MaxUnavailable are the workload's, as whole numbers.
	Replicas       int32 `json:"replicas"`
	MaxSurge       int32 `json:"maxSurge"`
	MaxUnavailable int32 `json:"maxUnavailable"`

	Steps []RolloutStep `json:"steps"`
	// PeakExtra is, for each resource, the most that the workload's bound pods
	// request at any time, less what they request at the start.
	PeakExtra v1.ResourceList `json:"peakExtra"`
	// Skews has the final skew under each spread constraint of the new template.
	Skews []Skew `json:"skews,omitempty"`

	// Blocked explains the pod that holds up a rollout which is or may get stuck.
	Blocked *Pending `json:"blocked,omitempty"`
	// Chance is set if the outcome hangs on what the cluster leaves to chance.
	Chance *Chance `json:"chance,omitempty"`
	// Fixes are alternatives. Each has been confirmed by another forecast.
	Fixes    []Fix    `json:"fixes"`
	Warnings []string `json:"warnings,omitempty"`
}

// Outcome is how a rollout ends.
type Outcome string

// The outcomes.
const (
	// RolloutComplete means that every replica ends up available, and new unless the
	// strategy keeps it.
	RolloutComplete Outcome = forecast.Complete
	// RolloutStuck means that neither the controller nor the scheduler can go on.
	RolloutStuck Outcome = forecast.Stuck
	// RolloutUnknown means that the object's kind cannot be played or that the rollout completes only
	// if chance is kind, which only [ForecastRelease] says, or that it is not known which devices are free.
	RolloutUnknown Outcome = forecast.Unknown
)

// NotReady is the reason, in a forecast only, for a pod that has a node and will not
// become ready.
const NotReady Reason = forecast.NotReady

// Chance counts the ends of plays that differ in which of several good nodes the
// scheduler picks, and in the order of events. It is no probability.
type Chance struct {
	Plays int `json:"plays"`
	Stuck int `json:"stuck"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
}

// RolloutStep is one move of the workload's controller, and what follows from it.
type RolloutStep struct {
	// Old and New are the sizes of the old ReplicaSets together and of the new one, or
	// for other kinds the numbers of old and new pods.
	Old int `json:"old"`
	New int `json:"new"`
	// Available and Pending count the workload's pods after the step. Those just
	// placed are neither.
	Available int `json:"available"`
	Pending   int `json:"pending"`
	// Removed are the pods that the controller deletes, with the nodes they leave.
	Removed []Placement `json:"removed,omitempty"`
	Placed  []Placement `json:"placed,omitempty"`
	// Evicted are the preempted pods, and Others the pending pods, of workloads that
	// are not played, that take room in this step.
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
	// Remaining counts the other rollouts of the release that still need a fix after this one.
	Remaining int `json:"remaining,omitempty"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
}

// ForecastRelease applies a release to a cluster, and plays together all that it sets
// off: Deployments, StatefulSets, DaemonSets and bare pods that are new, have a new
// template or are scaled, beside the rollouts that were under way already. Those are
// marked as Outside, unless the release is empty. The results are ordered by namespace,
// name and kind.
//
// The release holds whole objects, typed or unstructured, which take the place of any
// with their names. A workload that states no replicas keeps those that it has. Any other
// object that holds a pod template is [RolloutUnknown], so leave out those that have not
// changed. An object that the API server would refuse as written is an error.
//
// The forecast assumes that a new pod becomes ready once it has a node and its disks,
// unless the cluster shows its template failing. It refuses more than 150,000 replicas
// of one workload. If ctx ends, it returns ctx's error.
func ForecastRelease(ctx context.Context, cluster *Snapshot, release []metav1.Object, config ForecastConfig) ([]*Forecast, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	forecasts, err := forecast.Release(ctx, (*model.Snapshot)(cluster), release, forecast.Config{Config: settings, Admit: config.Admit})
	if err != nil {
		return nil, err
	}
	return each(forecasts, publicForecast), nil
}

// ForecastRollout plays the rollout of one Deployment alone, against a snapshot that
// should hold its ReplicaSets and pods. The Deployment takes the place of any with its
// name, and keeps that one's replicas if it states none.
//
// It assumes what [ForecastRelease] does, and also that the cluster's scheduler chooses
// the nodes that this one does: the outcome is complete or stuck, and Chance says if it
// hangs on that.
func ForecastRollout(ctx context.Context, snapshot *Snapshot, deployment *appsv1.Deployment, config ForecastConfig) (*Forecast, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	f, err := forecast.Rollout(ctx, (*model.Snapshot)(snapshot), deployment, forecast.Config{Config: settings, Admit: config.Admit})
	if err != nil {
		return nil, err
	}
	return publicForecast(f), nil
}

// ForecastRollouts is [ForecastRollout] for each Deployment in the snapshot that runs
// another template than its own, or none yet. Each is played alone, from the same
// start, so use [ForecastRelease] for those that are applied together. The results are
// ordered by namespace and name.
func ForecastRollouts(ctx context.Context, snapshot *Snapshot, config ForecastConfig) ([]*Forecast, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	forecasts, err := forecast.Rollouts(ctx, (*model.Snapshot)(snapshot), forecast.Config{Config: settings, Admit: config.Admit})
	if err != nil {
		return nil, err
	}
	return each(forecasts, publicForecast), nil
}

func publicForecast(f *forecast.Forecast) *Forecast {
	public := &Forecast{
		Kind: f.Kind, Namespace: f.Namespace, Name: f.Name, Outcome: Outcome(f.Outcome), Outside: f.Outside,
		Replicas: f.Replicas, MaxSurge: f.Surge, MaxUnavailable: f.Unavailable,
		Steps: each(f.Steps, publicStep), PeakExtra: f.PeakExtra, Skews: some(f.Skews, func(s forecast.Skew) Skew { return Skew(s) }),
		Chance: (*Chance)(f.Chance), Fixes: each(f.Fixes, func(fix forecast.Fix) Fix { return Fix(fix) }), Warnings: f.Warnings,
	}
	if f.PeakExtra == nil {
		public.PeakExtra = v1.ResourceList{}
	}
	if f.Blocked != nil {
		public.Blocked = new(publicPending(*f.Blocked))
	}
	return public
}

func publicStep(s forecast.Step) RolloutStep {
	return RolloutStep{
		Old: s.Old, New: s.New, Available: s.Available, Pending: s.Pending, Removed: some(s.Removed, publicPlacement),
		Placed: some(s.Placed, publicPlacement), Evicted: some(s.Evicted, publicEviction), Others: some(s.Others, publicPlacement),
	}
}
