package fleet

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// This file carries a change out in waves. Each wave evicts what the budgets and the gangs allow
// at once, and the next waits until those pods run again, which restores both.

// change is something to carry out.
type change struct {
	buy   []*Node
	close []string
	move  []*cluster.Pod // running, in the order in which they should go
	start []*cluster.Pod // waiting, to be placed at the end
	to    wishes
}

// unit is some pods that must be evicted together: one, or a gang that cannot spare it.
type unit []*cluster.Pod

// refusal says why a running pod may not be evicted, even on its own, or returns "".
func (w *world) refusal(pod *cluster.Pod, budgets *disruption.Account) string {
	if why := w.Consent.Refusal(pod.Object); why != "" {
		return why
	}
	return budgets.Refusal(pod.Object)
}

// gangs answers for the running gangs as they are at one moment.
type gangs struct {
	*cluster.State
	known map[gang.Key]func(lost []*v1.Pod) bool
}

func (w *world) gangs() gangs { return gangs{w.State(), map[gang.Key]func([]*v1.Pod) bool{}} }

// spare reports whether a gang keeps running without some members.
func (g gangs) spare(key gang.Key, lost ...*v1.Pod) bool {
	if g.known[key] == nil {
		mode := gang.DisruptSpare
		if group := g.GangLookup().GroupOf(key); group != nil {
			mode = group.Disruption
		}
		resolved, err := g.Gang(key)
		free := mode == gang.DisruptSingle || resolved == nil && err == nil && mode != gang.DisruptAll
		g.known[key] = func(lost []*v1.Pod) bool { return free || disruption.Spares(resolved, mode, lost) }
	}
	return g.known[key](lost)
}

// units sorts some running pods into units, and returns apart those that may not be evicted.
func (w *world) units(pods []*cluster.Pod) (units []unit, stuck []engine.Pending) {
	budgets, gangs, whole := w.budgets.NewAccount(), w.gangs(), map[gang.Key]string{}
	for _, pod := range pods {
		why := w.refusal(pod, budgets)
		switch {
		case why != "":
		case pod.Gang == nil || gangs.spare(*pod.Gang, pod.Object):
			units = append(units, unit{pod})
		default:
			if _, seen := whole[*pod.Gang]; !seen {
				members := w.running(*pod.Gang)
				whole[*pod.Gang] = w.gangRefusal(members, budgets)
				if whole[*pod.Gang] == "" {
					units = append(units, members)
				}
			}
			why = whole[*pod.Gang]
		}
		if why != "" {
			stuck = append(stuck, engine.Pending{Ref: new(pod.Ref()), Why: because(CannotLeave, why)})
		}
	}
	// A gang that goes whole takes with it the members that it could have spared.
	return slices.DeleteFunc(units, func(u unit) bool {
		if len(u) > 1 || u[0].Gang == nil {
			return false
		}
		why, seen := whole[*u[0].Gang]
		return seen && why == "" && gangs.spare(*u[0].Gang, u[0].Object)
	}), stuck
}

func (w *world) running(key gang.Key) unit {
	members := slices.DeleteFunc(slices.Clone(w.State().Members(key)), func(pod *cluster.Pod) bool {
		return pod.Phase != cluster.Bound || pod.Terminating
	})
	queue.Sort(members)
	return members
}

func (w *world) gangRefusal(members unit, budgets *disruption.Account) string {
	for _, pod := range members {
		why := w.refusal(pod, budgets)
		if why == "" && disruption.GoesWithNode(pod.Object) {
			why = "it belongs to its node"
		}
		if why != "" {
			return fmt.Sprintf("%v must go whole, but %v stays: %s", *pod.Gang, pod.Key, why)
		}
	}
	if !budgets.Allows(members.objects()) {
		return fmt.Sprintf("%v must go whole, which is more than its disruption budget allows", *members[0].Gang)
	}
	return ""
}

func (u unit) objects() []*v1.Pod {
	objects := make([]*v1.Pod, len(u))
	for i, pod := range u {
		objects[i] = pod.Object
	}
	return objects
}

// nextWave divides some units into those that may be evicted now, and the rest. The first always may.
func (w *world) nextWave(units []unit) (wave, rest []unit) {
	budgets, gangs, lost := w.budgets.NewAccount(), w.gangs(), map[gang.Key][]*v1.Pod{}
	for _, u := range units {
		key, pods := u[0].Gang, u.objects()
		if !budgets.Allows(pods) || key != nil && len(lost[*key]) > 0 && !gangs.spare(*key, append(slices.Clip(lost[*key]), pods...)...) {
			rest = append(rest, u)
			continue
		}
		for _, pod := range pods {
			budgets.Charge(pod, 1)
		}
		if key != nil {
			lost[*key] = append(lost[*key], pods...)
		}
		wave = append(wave, u)
	}
	return wave, rest
}

// relocation is a change that is under way.
type relocation struct {
	*world
	change
	head Step // what has been done since the last wave
}

// maxRetries bounds how often the pods that found no node are tried again after others have moved.
const maxRetries = 3

// carryOut does what it can of a change, on a fork. It returns that, and the pods that have not
// moved or started. A node stays, cordoned, if one of those is on it.
func (w *world) carryOut(c change) (*world, []engine.Pending, error) {
	r := &relocation{w.fork(), c, Step{Added: c.buy, Cordoned: c.close, Saving: 0 - cost(c.buy)}}
	r.add(c.buy)
	for _, name := range c.close {
		r.cordon(name)
	}
	todo, stuck := r.units(r.current(c.move))
	var failed []engine.Pending
	for retry, before := 0, len(todo)+1; retry <= maxRetries && len(todo) > 0 && len(todo) < before; retry++ {
		var err error
		before = len(todo)
		todo, failed, err = r.moveAll(todo)
		if err != nil {
			return nil, nil, err
		}
	}
	unstarted, err := r.finish()
	return r.world, slices.Concat(stuck, failed, unstarted), err
}

// moveAll plays waves until each unit has moved or found no node. It returns the latter.
func (r *relocation) moveAll(todo []unit) (left []unit, failed []engine.Pending, _ error) {
	for len(todo) > 0 {
		wave, rest := r.nextWave(todo)
		if err := r.ctx.Err(); err != nil {
			for _, pod := range slices.Concat(todo...) {
				failed = append(failed, engine.Pending{Ref: new(pod.Ref()), Why: because(model.OutOfTime, err.Error())})
			}
			return nil, failed, nil
		}
		after, pending, err := r.play(slices.Concat(wave...))
		if err != nil {
			return nil, nil, err
		}
		if len(pending) == 0 {
			r.world, r.head, todo = after, Step{}, rest
			continue
		}
		var out []unit
		todo, out = without(todo, pending)
		left, failed = append(left, out...), append(failed, reasons(out, pending)...)
	}
	return left, failed, nil
}

// without divides units into those that have none of some pods, and the others.
func without(units []unit, pods []engine.Pending) (kept, out []unit) {
	listed := map[model.Key]bool{}
	for _, pod := range pods {
		listed[pod.Key()] = true
	}
	for _, u := range units {
		if slices.ContainsFunc(u, func(pod *cluster.Pod) bool { return listed[pod.Key] }) {
			out = append(out, u)
		} else {
			kept = append(kept, u)
		}
	}
	return kept, out
}

// reasons gives each pod of some units its own reason to be pending, or else that of its unit.
func reasons(units []unit, pending []engine.Pending) (all []engine.Pending) {
	why := map[model.Key]*engine.Why{}
	for _, pod := range pending {
		why[pod.Key()] = pod.Why
	}
	for _, u := range units {
		shared := why[u[slices.IndexFunc(u, func(pod *cluster.Pod) bool { return why[pod.Key] != nil })].Key]
		for _, pod := range u {
			if why[pod.Key] == nil {
				why[pod.Key] = shared
			}
			all = append(all, engine.Pending{Ref: new(pod.Ref()), Why: why[pod.Key]})
		}
	}
	return all
}

// play evicts some pods on a fork, removes the nodes that this empties, and places the pods again.
// It returns the fork, and those that found no node.
func (r *relocation) play(pods []*cluster.Pod) (*world, []engine.Pending, error) {
	w, step, batch := r.fork(), r.head, engine.Batch{Closed: map[string]bool{}}
	for _, pod := range pods {
		step.Evictions = append(step.Evictions, model.Eviction{Ref: pod.Ref(), Node: pod.Node})
		batch.Pods = append(batch.Pods, w.unbind(pod))
	}
	w.removeEmptied(r.close, &step, batch.Closed)
	plan, err := w.place(batch, r.to)
	if err != nil {
		return nil, nil, err
	}
	step.Placements = plan.Placements
	w.steps = append(w.steps, step)
	return w, plan.Pending, nil
}

// removeEmptied removes those of some nodes that no pod has to leave any more, and notes the others.
func (w *world) removeEmptied(nodes []string, step *Step, others map[string]bool) {
	for _, name := range nodes {
		switch {
		case w.node(name) == nil:
		case slices.ContainsFunc(w.State().ResidentsOf(name), mustLeave):
			others[name] = true
		default:
			price, _ := w.price(name)
			step.Removed, step.Saving = append(step.Removed, name), step.Saving+price
			w.retire(name)
		}
	}
}

func mustLeave(pod *cluster.Pod) bool { return !disruption.GoesWithNode(pod.Object) }

// place binds the pods of a batch where they wish to go, or else where the engine finds room.
func (w *world) place(batch engine.Batch, to wishes) (*engine.Plan, error) {
	var followed []model.Placement
	if len(to) > 0 && len(batch.Pods) > 0 {
		followed = w.follow(batch, to).placements()
	}
	return w.bind(batch, followed)
}

// finish removes any nodes that needed no wave, and starts the waiting pods.
func (r *relocation) finish() ([]engine.Pending, error) {
	step, batch := r.head, engine.Batch{Pods: r.current(r.start), Closed: map[string]bool{}}
	r.removeEmptied(r.close, &step, batch.Closed)
	plan, err := r.place(batch, r.to)
	if err != nil {
		return nil, err
	}
	step.Placements = plan.Placements
	switch {
	case len(step.Added)+len(step.Cordoned)+len(step.Removed) > 0 || len(r.steps) == 0 && len(step.Placements) > 0:
		r.steps = append(r.steps, step)
	case len(step.Placements) > 0:
		r.steps = slices.Clone(r.steps)
		last := &r.steps[len(r.steps)-1]
		last.Placements = slices.Concat(last.Placements, step.Placements)
	}
	return plan.Pending, nil
}
