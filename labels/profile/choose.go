package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/flowsched/flowsched/labels"
)

// Fallback is the profile of a node that no rule decides.
const Fallback = "openshift-node"

// ErrNoRule is wrapped by the error that comes with the [Fallback] profile.
var ErrNoRule = errors.New("no rule decides the profile")

// Choice is a node's profile, and why it has it.
type Choice struct {
	Profile string          `json:"profile"`
	Rule    *RuleRef        `json:"rule,omitempty"` // the winner; nil with [ErrNoRule]
	Operand json.RawMessage `json:"operand,omitempty"`

	// Pool and MachineConfigLabels are set if the rule applied by machine config pool.
	Pool                string            `json:"pool,omitempty"`
	MachineConfigLabels map[string]string `json:"machineConfigLabels,omitempty"`
	// NodePool is the node's hosted pool if the rule applied to all of that pool,
	// having no Match items, and its profile is not [Fallback].
	NodePool string `json:"nodePool,omitempty"`

	// Ties are the other rules of the winner's priority that apply and name another
	// profile. Only their name or position made them lose, so they deserve a warning.
	Ties []RuleRef `json:"ties,omitempty"`
}

// RuleRef names a rule.
type RuleRef struct {
	Namespace string  `json:"namespace,omitempty"`
	Tuned     string  `json:"tuned"`
	Position  int     `json:"position"` // in spec.recommend, from 0
	Priority  *uint64 `json:"priority,omitempty"`
	Profile   string  `json:"profile"`
}

// String returns the object and position, as in "default[1]".
func (r RuleRef) String() string { return fmt.Sprintf("%s[%d]", r.Tuned, r.Position) }

func (r RuleRef) clone() RuleRef {
	if r.Priority != nil {
		r.Priority = new(*r.Priority)
	}
	return r
}

// Choose returns the profile of a node, given its labels and those of each of its
// pods. If no rule applies, or hosted rules lack the object "default", it returns
// the [Fallback] profile and an error that wraps [ErrNoRule].
func (r *Rules) Choose(nodeLabels map[string]string, podLabels ...map[string]string) (Choice, error) {
	passed := labels.NewBitset(r.lastTest + 1)
	r.nodeTests.mark(passed, nodeLabels)
	if r.usesPod {
		for _, set := range podLabels {
			r.podTests.mark(passed, set)
		}
	}
	return r.choose(passed, nodeLabels[NodePoolLabel])
}

// choose decides for a node that has passed those label tests.
func (r *Rules) choose(passed labels.Bitset, nodePool string) (Choice, error) {
	var winner *rule
	choice := Choice{Profile: Fallback}
	passed.Add(always)
	n := subject{passed, poolsOf(r.pools, passed), nodePool}
	for i := range r.rules {
		candidate := &r.rules[i]
		if winner != nil && comparePriority(winner.Priority, candidate.Priority) != 0 {
			break
		}
		switch applies, by := n.meets(candidate); {
		case !applies:
		case winner == nil:
			winner = candidate
			choice = Choice{Profile: winner.Profile, Rule: new(winner.clone()), Operand: slices.Clone(winner.operand)}
			if by != nil {
				choice.Pool, choice.MachineConfigLabels = by.name, maps.Clone(winner.machineConfigLabels)
			}
			if r.hosted && len(winner.match) == 0 && winner.Profile != Fallback {
				choice.NodePool = n.nodePool
			}
		case candidate.Profile != winner.Profile:
			choice.Ties = append(choice.Ties, candidate.clone())
		}
	}
	switch {
	case !r.hasDefault && (winner == nil || r.hosted):
		return Choice{Profile: Fallback}, fmt.Errorf("%w: Tuned %q is missing", ErrNoRule, defaultTuned)
	case winner == nil:
		return choice, fmt.Errorf("%w: Tuned %q has no catch-all rule", ErrNoRule, defaultTuned)
	}
	return choice, nil
}

// subject is a node as the rules see it.
type subject struct {
	passed   labels.Bitset // tests of its own labels and of its pods'
	pools    [2]*pool
	nodePool string
}

// meets reports whether the rule applies, and by which pool if not by its match.
func (n *subject) meets(r *rule) (applies bool, by *pool) {
	if r.nodePool != nil && *r.nodePool != n.nodePool {
		return false, nil
	}
	if onlyPools := r.machineConfigLabels != nil && len(r.match) == 0; !onlyPools && n.matches(r.match) {
		return true, nil
	}
	if len(r.pools) > 0 {
		for _, p := range n.pools {
			if slices.Contains(r.pools, p) {
				return true, p
			}
		}
	}
	return false, nil
}

func (n *subject) matches(items []match) bool {
	for i := range items {
		if n.passed.Has(items[i].test) && n.matches(items[i].nested) {
			return true
		}
	}
	return len(items) == 0
}
