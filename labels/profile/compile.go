package profile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	klabels "k8s.io/apimachinery/pkg/labels"
)

// MaxDepth is the most levels of [Match] items that a rule may have.
const MaxDepth = 32

// The labels that tie nodes and Tuned objects to a hosted node pool.
const (
	NodePoolLabel     = "hypershift.openshift.io/nodePool"     // on a node
	NodePoolNameLabel = "hypershift.openshift.io/nodePoolName" // on a Tuned object
)

// defaultTuned is the object that is expected to hold the catch-all rule.
const defaultTuned = "default"

// Rules is a checked and ordered rule set. It shares no memory with the objects
// it was made from, and is safe for concurrent use.
type Rules struct {
	rules []rule
	pools []pool

	hosted, hasDefault bool
	usesNode, usesPod  bool

	// Each distinct test of a label has a number. A node is first reduced to the
	// set of tests that it passes, so that a rule costs only a few bit look-ups.
	nodeTests, podTests testIndex
	lastTest            int
}

type rule struct {
	RuleRef
	match               []match
	machineConfigLabels map[string]string
	pools               []*pool // those that select machineConfigLabels
	operand             []byte
	nodePool            *string // when hosted: the only pool it is for
}

type match struct {
	test   int
	nested []match
}

// Compile checks the rules of the objects and orders them by priority, then
// object name, then position. It refuses a rule without a profile, a match of
// unknown type or nested deeper than [MaxDepth], and an object given twice.
func Compile(tuneds []Tuned, pools []Pool) (*Rules, error) {
	return compile(&Rules{}, tuneds, pools)
}

// CompileHosted is [Compile] for a cluster with a hosted control plane, which has
// node pools instead of machine config pools. A node is subject to the object
// "default", and to those whose [NodePoolNameLabel] equals its [NodePoolLabel].
// MachineConfigLabels are ignored.
func CompileHosted(tuneds []Tuned) (*Rules, error) {
	return compile(&Rules{hosted: true}, tuneds, nil)
}

// UsesNodeLabels reports whether a choice can depend on node labels: some item at
// any depth tests them, or some rule goes by pool.
func (r *Rules) UsesNodeLabels() bool { return r.usesNode }

// UsesPodLabels reports whether some item at any depth tests pod labels. If none
// does, there is no need to watch pods.
func (r *Rules) UsesPodLabels() bool { return r.usesPod }

func compile(r *Rules, tuneds []Tuned, pools []Pool) (*Rules, error) {
	r.nodeTests, r.podTests = testIndex{}, testIndex{}
	if err := r.addPools(pools); err != nil {
		return nil, err
	}
	byName := func(a, b Tuned) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(cmp.Or(a.Namespace, "default"), cmp.Or(b.Namespace, "default")))
	}
	tuneds = slices.SortedFunc(slices.Values(tuneds), byName)
	for i, t := range tuneds {
		if i > 0 && byName(tuneds[i-1], t) == 0 {
			return nil, fmt.Errorf("Tuned %q: %w: given twice", t.Name, ErrInvalid)
		}
		r.hasDefault = r.hasDefault || t.Name == defaultTuned
		for position := range t.Recommend {
			if err := r.add(&t, position); err != nil {
				return nil, fmt.Errorf("Tuned %q: spec.recommend[%d]%w", t.Name, position, err)
			}
		}
	}
	slices.SortStableFunc(r.rules, func(a, b rule) int { return comparePriority(a.Priority, b.Priority) })
	return r, nil
}

func comparePriority(a, b *uint64) int {
	switch {
	case a != nil && b != nil:
		return cmp.Compare(*a, *b)
	case a != nil:
		return -1
	case b != nil:
		return 1
	}
	return 0
}

// add compiles one rule. Its error starts with the rest of the field's path.
func (r *Rules) add(t *Tuned, position int) error {
	source := &t.Recommend[position]
	if source.Profile == "" {
		return fmt.Errorf(".profile: %w: missing", ErrInvalid)
	}
	items, err := r.compileMatch(source.Match, 1)
	if err != nil {
		return err
	}
	compiled := rule{
		RuleRef: RuleRef{t.Namespace, t.Name, position, source.Priority, source.Profile}.clone(),
		match:   items,
		operand: slices.Clone(source.Operand),
	}
	switch {
	case r.hosted && t.Name != defaultTuned:
		name, ok := t.Labels[NodePoolNameLabel]
		if !ok {
			return nil
		}
		compiled.nodePool, r.usesNode = &name, true
	case !r.hosted && source.MachineConfigLabels != nil:
		compiled.machineConfigLabels, r.usesNode = maps.Clone(source.MachineConfigLabels), true
		for i := range r.pools {
			if p := &r.pools[i]; p.configs.Matches(klabels.Set(source.MachineConfigLabels)) {
				compiled.pools = append(compiled.pools, p)
			}
		}
	}
	r.rules = append(r.rules, compiled)
	return nil
}

func (r *Rules) compileMatch(items []Match, depth int) ([]match, error) {
	if len(items) > 0 && depth > MaxDepth {
		return nil, fmt.Errorf(".match: %w: nested deeper than %d levels", ErrInvalid, MaxDepth)
	}
	compiled := make([]match, len(items))
	for i, item := range items {
		m := &compiled[i]
		switch item.Type {
		case "", MatchNode:
			m.test, r.usesNode = r.test(r.nodeTests, item.Label, item.Value), true
		case MatchPod:
			m.test, r.usesPod = r.test(r.podTests, item.Label, item.Value), true
		default:
			return nil, fmt.Errorf(".match[%d].type: %w: %q is neither node nor pod", i, ErrInvalid, item.Type)
		}
		var err error
		m.nested, err = r.compileMatch(item.Match, depth+1)
		if err != nil {
			return nil, fmt.Errorf(".match[%d]%w", i, err)
		}
	}
	return compiled, nil
}
