package flowsched

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/place/pack"
)

// Config says how to plan. The zero value is ready to use.
type Config struct {
	Policy Policy
	// SchedulerName limits plans to the pods whose spec.schedulerName it is. If it is
	// empty, every pending pod is planned. Bound pods always count.
	SchedulerName string
	// Preempt lets a plan evict running pods for pods of higher priority, and for queues that are
	// below their shares.
	Preempt bool
	// Now, if set, tells each plan the time. Then a pod that will end soon enough may use reserved
	// room, and a queue's minimum run times can pass.
	Now func() time.Time
	// Selectors compiles the CEL of device classes and resource claims: set it to NewCompiler() of
	// package affinity/cel. Without it, a pod whose devices are picked by a selector stays pending.
	Selectors affinity.SelectorCompiler
	Hooks     Hooks
}

func (c Config) settings() (engine.Config, error) {
	settings := engine.Config{SchedulerName: c.SchedulerName, Preempt: c.Preempt, Now: c.Now, Selectors: c.Selectors, Hooks: engine.Hooks(c.Hooks)}
	switch c.Policy {
	case LookAhead:
		settings.Policy = pack.Ahead
	case Spread:
		settings.Policy = pack.Spread
	case Pack:
		settings.Policy = pack.Pack
	default:
		return settings, fmt.Errorf("Config.Policy: %v is none of LookAhead, Spread and Pack", c.Policy)
	}
	return settings, nil
}

// Policy chooses among nodes that serve a pod's preferences equally well. It keeps no pod off
// the only node that it fits, but it decides what room is left for later pods.
type Policy uint8

// The policies.
const (
	// LookAhead leaves the most room for the pods that are still to come, taking them to be like
	// those that are bound and pending. Where room is plentiful it spreads the load.
	LookAhead Policy = iota
	Spread           // the least loaded node
	Pack             // the most loaded node
)

// String returns "lookahead", "spread" or "pack".
func (p Policy) String() string {
	switch p {
	case LookAhead:
		return "lookahead"
	case Spread:
		return "spread"
	case Pack:
		return "pack"
	}
	return fmt.Sprintf("Policy(%d)", uint8(p))
}

// MarshalText returns the policy's name.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads "lookahead", "spread" or "pack".
func (p *Policy) UnmarshalText(text []byte) error {
	for _, policy := range []Policy{LookAhead, Spread, Pack} {
		if policy.String() == string(text) {
			*p = policy
			return nil
		}
	}
	return fmt.Errorf("policy %q is none of lookahead, spread and pack", text)
}

// Hooks add the caller's own rules. Each may be nil. A hook must not modify its
// arguments or call the [Scheduler], and forks of one scheduler may call it
// concurrently.
//
// Filter and Cost are called once per plan for each node and each set of alike pods,
// with one pod standing for the set. They may depend on the node's name, labels,
// annotations, taints and allocatable resources, and on anything outside the cluster
// that holds still during a plan, but not on where other pods are.
type Hooks struct {
	// Key says which pods are alike: Filter and Cost must depend on a pod only through
	// its key. Without it, they may depend on the pod's namespace, labels, annotations
	// and [affinity.Constraints]. A coarse key makes for fewer calls and faster plans.
	Key func(pod *v1.Pod) string
	// Filter keeps a pod off a node by returning an error, whose text should follow a
	// count of nodes, as in "node(s) were not licensed".
	Filter func(pod *v1.Pod, node *v1.Node) error
	// Cost ranks a node for a pod, lower being better. 100 weighs as much as missing
	// all of a pod's preferred node affinity. It is clamped to ±10,000.
	Cost func(pod *v1.Pod, node *v1.Node) int32
	// Admit returns a fresh check, such as a quota with nothing drawn on it yet. The
	// check is given each pod, or the pods of a gang's minimum together, in queue order,
	// and refuses them by returning an error. Only admitted pods are placed. If some of
	// those find no room while others were refused, the batch is planned again, a few
	// times at most, with a fresh check that is given them last.
	Admit func() func(pods []*v1.Pod) error
}
