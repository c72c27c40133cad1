package forecast

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/fleet"
	"github.com/flowsched/flowsched/internal/model"
)

// fixWork bounds the search for fixes to about five seconds. A search that has begun
// is finished. BenchmarkForecast would notice a change.
const fixWork = 20_000_000

// aloneWork is the cost of a play, about 25 ms, from which a release counts as large.
const aloneWork = 100_000

// search looks for changes with which stuck rollouts complete. Each is confirmed by
// playing the whole stage again, and may not cost another rollout its completion.
type search struct {
	*stage
	first     *play
	stuck     []odds // by subject
	forecasts []*Forecast
	work      int
	lastStuck *play // of those that have tried a fix
}

func (s *stage) findFixes(ctx context.Context, first *play, stuck []odds, forecasts []*Forecast) error {
	x := &search{stage: s, first: first, stuck: stuck, forecasts: forecasts}
	var lackRoom []int
	for i, f := range forecasts {
		if f.Outcome == Complete || f.Outside {
			continue
		}
		room := slices.Contains([]model.Reason{model.CannotFit, model.NoRoom, model.GangDoesNotFit, model.WaitingForGang}, f.Blocked.Reason)
		if room && f.Kind != kindDaemonSet {
			lackRoom = append(lackRoom, i)
		}
		// An old pod that goes sooner also gives back its quota and its disk.
		if room || f.Blocked.Reason == model.NotAdmitted || f.Blocked.Reason == model.WaitingForVolume {
			if err := x.try(ctx, x.fixByUnavailable, i); err != nil {
				return err
			}
		}
	}
	if len(lackRoom) > 1 {
		before := len(forecasts[lackRoom[0]].Fixes)
		if err := x.try(ctx, x.fixByNodes, lackRoom...); err != nil || len(forecasts[lackRoom[0]].Fixes) > before {
			return err
		}
	}
	for _, i := range lackRoom {
		if err := x.try(ctx, x.fixByNodes, i); err != nil {
			return err
		}
	}
	return nil
}

// try gives some subjects the fix that one search finds for them all.
func (x *search) try(ctx context.Context, find func(context.Context, []int) (*Fix, error), targets ...int) error {
	const tooLong = "the search for fixes reached its limit"
	if x.work > fixWork {
		for _, i := range targets {
			if f := x.forecasts[i]; !slices.Contains(f.Warnings, tooLong) {
				f.Warnings = append(f.Warnings, tooLong)
			}
		}
		return nil
	}
	fix, err := find(ctx, targets)
	if fix == nil {
		return err
	}
	if fix.Remaining > 0 {
		fix.Message += fmt.Sprintf(" (other rollouts that still need a fix: %d)", fix.Remaining)
	}
	for _, i := range targets {
		x.forecasts[i].Fixes = append(x.forecasts[i].Fixes, *fix)
	}
	return nil
}

func (x *search) fixByUnavailable(ctx context.Context, targets []int) (*Fix, error) {
	target := x.subjects[targets[0]]
	if target.relaxed == nil {
		return nil, nil
	}
	return x.least(ctx, targets, int(target.limits.Unavailable)+1, int(target.relaxLimit), func(n int) (*stage, Fix, error) {
		edited, fix := target.relaxed(int32(n))
		relaxed, err := x.subject(edited)
		s := *x.stage
		s.subjects = slices.Clone(s.subjects)
		s.subjects[targets[0]] = relaxed
		return &s, fix, err
	})
}

// maxModels bounds the kinds of node that are tried, each at the price of a forecast or two.
const maxModels = 8

// fixByNodes looks for the fewest copies of one node that make room for the targets.
//
// Provision says which kind the stuck pods need. It cannot say how many, as a rollout may go on
// with fewer than its pending pods would take, or come to need more.
func (x *search) fixByNodes(ctx context.Context, targets []int) (best *Fix, _ error) {
	r := x.first.runs[targets[0]]
	if r.newest == nil {
		return nil, nil
	}
	most := 0 // a node for every new pod
	for _, i := range targets {
		most += int(x.subjects[i].limits.Replicas)
	}
	models, requests := x.models(r.found), x.prototype(r.subject, r.newest).requests
	x.lastStuck = nil
	for tries := 0; tries < maxModels && most > 0; tries++ {
		like, err := x.provision(ctx, targets, models)
		if like == nil || best != nil && holding(like, requests) < holding(x.nodes[best.Like], requests) {
			return best, err
		}
		models = slices.DeleteFunc(models, func(node *v1.Node) bool { return node == like })
		fix, err := x.least(ctx, targets, 1, most, func(n int) (*stage, Fix, error) {
			fix := Fix{AddNodes: n, Like: like.Name, Message: fmt.Sprintf("add %d nodes like %s", n, like.Name)}
			if n == 1 {
				fix.Message = "add a node like " + like.Name
			}
			s, err := x.grown(x.copies(like, n))
			return s, fix, err
		})
		if err != nil {
			return nil, err
		}
		if fix != nil {
			best, most = fix, fix.AddNodes-1 // which only a roomier kind is likely to beat
			slices.SortStableFunc(models, func(a, b *v1.Node) int { return cmp.Compare(holding(b, requests), holding(a, requests)) })
		}
	}
	return best, nil
}

// provision returns the first of some nodes that is to be copied for the targets' pending pods, or
// nil. Where an earlier try has got stuck says most, as it may be further on.
func (x *search) provision(ctx context.Context, targets []int, models []*v1.Node) (*v1.Node, error) {
	for _, p := range []*play{x.lastStuck, x.stuck[targets[0]].stuckIn} {
		if p == nil {
			continue
		}
		e := p.engine.Fork()
		for _, r := range p.runs {
			isTarget := slices.ContainsFunc(targets, func(i int) bool { return x.subjects[i] == r.subject })
			for _, member := range r.members {
				if isTarget && member.node == "" && !member.gone {
					_ = e.Upsert(member.pod) // as the play has
				}
			}
		}
		x.work += len(x.Pods)
		answer, err := fleet.Provision(ctx, e, fleet.Options{Catalog: x.catalog(models)})
		if err != nil {
			return nil, err
		}
		if len(answer.Nodes) > 0 {
			return slices.MinFunc(answer.Nodes, func(a, b *fleet.Node) int { return cmp.Compare(a.Template.Price, b.Template.Price) }).Template.Node, nil
		}
	}
	return nil, nil
}

// grown returns the stage with more nodes, and the pods that come with them.
func (x *search) grown(objects []metav1.Object) (*stage, error) {
	w, err := x.withNodes(objects)
	if err != nil {
		return nil, err
	}
	x.work += len(w.Pods)
	s := &stage{world: w, subjects: slices.Clone(x.subjects), strict: x.strict}
	for i, old := range x.subjects {
		if old.kind != kindDaemonSet {
			continue
		}
		if s.subjects[i], err = w.subject(old.object); err != nil {
			return nil, err
		}
		s.subjects[i].outside = old.outside
	}
	return s, nil
}

// least returns the fix of the least size from low to high that is confirmed, or nil.
// Sizes are first tried without luck and, in a large release, without the other
// workloads. That is far cheaper, and the size that it finds is usually the answer.
func (x *search) least(ctx context.Context, targets []int, low, high int, edit func(size int) (*stage, Fix, error)) (*Fix, error) {
	var found *Fix
	search := func(low int, confirm func(context.Context, *stage, []int, *Fix) (bool, error)) (int, error) {
		found = nil
		return bisect(low, high, func(size int) (bool, error) {
			s, fix, err := edit(size)
			if err != nil {
				return false, err
			}
			ok, err := confirm(ctx, s, targets, &fix)
			if ok {
				found = &fix
			}
			return ok, err
		})
	}
	size, err := search(low, x.screen)
	if size > 0 && x.strict {
		_, err = search(size, x.confirm)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (x *search) screen(ctx context.Context, s *stage, targets []int, _ *Fix) (bool, error) {
	alone := s
	if len(targets) < len(s.subjects) && x.first.work > aloneWork {
		alone = &stage{world: s.world}
		for _, i := range targets {
			alone.subjects = append(alone.subjects, s.subjects[i])
		}
	}
	p, err := alone.play(ctx, nil)
	if err != nil {
		return false, err
	}
	x.work += p.work
	stuck := slices.ContainsFunc(targets, func(i int) bool {
		return !p.runs[slices.Index(alone.subjects, s.subjects[i])].controller.complete()
	})
	if stuck {
		x.lastStuck = p
	}
	return !stuck, nil
}

// confirm reports whether the targets are sure to complete on an edited stage, along
// with all that were before. It counts in the fix the other rollouts that are not.
func (x *search) confirm(ctx context.Context, s *stage, targets []int, fix *Fix) (bool, error) {
	p, err := s.play(ctx, nil)
	if err != nil {
		return false, err
	}
	x.work += p.work
	required := func(i int) bool {
		return !x.forecasts[i].Outside && (x.forecasts[i].Outcome == Complete || slices.Contains(targets, i))
	}
	for i, r := range p.runs {
		if required(i) && !r.controller.complete() {
			return false, nil
		}
	}
	all, err := s.odds(ctx, p)
	x.work += p.oddsWork
	for i, o := range all {
		if o.stuck > 0 && required(i) {
			return false, nil
		}
		fix.Remaining += count(o.stuck > 0 && !x.forecasts[i].Outside)
	}
	return err == nil, err
}

// bisect returns a number from low to high, both positive, that passes while the one
// before it does not. It tries low, then high, and returns 0 if neither passes.
func bisect(low, high int, passes func(int) (bool, error)) (found int, _ error) {
	for try, tries := low, 0; low <= high; tries++ {
		ok, err := passes(try)
		if err != nil {
			return 0, err
		}
		if ok {
			found, high = try, try-1
		} else {
			low = try + 1
		}
		try = low + (high-low)/2
		if tries == 0 {
			try = high
		}
	}
	return found, nil
}
