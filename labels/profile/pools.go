package profile

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/flowsched/flowsched/labels"
)

type pool struct {
	name    string
	nodes   []requirement // all must hold; with none, the pool has no nodes
	configs klabels.Selector
}

// requirement holds if a node passes any of the tests or, when negated, none.
type requirement struct {
	tests   []int
	negated bool
}

func (r *Rules) addPools(pools []Pool) error {
	pools = slices.SortedFunc(slices.Values(pools), func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	for i, p := range pools {
		if i > 0 && p.Name == pools[i-1].Name {
			return fmt.Errorf("MachineConfigPool %q: %w: given twice", p.Name, ErrInvalid)
		}
		r.pools = append(r.pools, pool{p.Name, r.requirements(p.NodeSelector), selector(p.MachineConfigSelector)})
	}
	return nil
}

func (r *Rules) requirements(nodes *metav1.LabelSelector) []requirement {
	source, _ := selector(nodes).Requirements()
	compiled := make([]requirement, len(source))
	for i, s := range source {
		c, op := &compiled[i], s.Operator()
		c.negated = op == selection.NotIn || op == selection.DoesNotExist
		if op == selection.Exists || op == selection.DoesNotExist {
			c.tests = []int{r.test(r.nodeTests, new(s.Key()), nil)}
		}
		for _, value := range s.ValuesUnsorted() {
			c.tests = append(c.tests, r.test(r.nodeTests, new(s.Key()), &value))
		}
	}
	return compiled
}

func (p *pool) selects(passed labels.Bitset) bool {
	for _, r := range p.nodes {
		if slices.ContainsFunc(r.tests, passed.Has) == r.negated {
			return false
		}
	}
	return len(p.nodes) > 0
}

func selector(s *metav1.LabelSelector) klabels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(s)
	if err != nil || compiled.Empty() {
		return klabels.Nothing()
	}
	return compiled
}

// poolsOf returns the pools that a node belongs to, the primary one first. Either
// may be nil. The Machine Config Operator refuses a node in two custom pools, and
// never lets a custom pool take a master.
func poolsOf(pools []pool, passed labels.Bitset) [2]*pool {
	var master, worker, custom *pool
	for i := range pools {
		switch p := &pools[i]; {
		case !p.selects(passed):
		case p.name == "master":
			master = p
		case p.name == "worker":
			worker = p
		case custom != nil:
			return [2]*pool{}
		default:
			custom = p
		}
	}
	if custom != nil {
		return [2]*pool{cmp.Or(master, custom), worker}
	}
	return [2]*pool{cmp.Or(master, worker)}
}
