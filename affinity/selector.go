package affinity

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/flowsched/flowsched/labels"
)

// canonical sorts s in place and drops repeats. Values are already sorted.
func canonical(s labels.Selector) labels.Selector {
	compare := func(a, b labels.Requirement) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Operator, b.Operator), slices.Compare(a.Values, b.Values))
	}
	slices.SortFunc(s, compare)
	return slices.CompactFunc(s, func(a, b labels.Requirement) bool { return compare(a, b) == 0 })
}

// equalities returns "key In [value]" for each pair, in key order.
func equalities(pairs map[string]string) labels.Selector {
	var s labels.Selector
	for key, value := range pairs {
		s = append(s, labels.Requirement{Key: key, Operator: labels.In, Values: []string{value}})
	}
	return canonical(s)
}

// checkShape checks a requirement's key, operator and number of values.
func checkShape(r *labels.Requirement, allowOrder bool) *fault {
	switch op := r.Operator; {
	case op == labels.In || op == labels.NotIn:
		if len(r.Values) == 0 {
			return &fault{".values", fmt.Sprintf("operator %s needs a value", op)}
		}
	case op == labels.Exists || op == labels.DoesNotExist:
		if len(r.Values) != 0 {
			return &fault{".values", fmt.Sprintf("operator %s takes no values", op)}
		}
	case allowOrder && (op == labels.Gt || op == labels.Lt):
		if len(r.Values) != 1 {
			return &fault{".values", fmt.Sprintf("operator %s takes exactly one value", op)}
		}
	default:
		return &fault{".operator", fmt.Sprintf("%q is not an operator of this selector", op)}
	}
	if len(content.IsLabelKey(r.Key)) > 0 {
		return &fault{".key", fmt.Sprintf("%q is not a label key", r.Key)}
	}
	return nil
}

func checkValues(r *labels.Requirement) *fault {
	for _, value := range r.Values {
		if len(content.IsLabelValue(value)) > 0 {
			return &fault{".values", fmt.Sprintf("%q is not a label value", value)}
		}
	}
	return nil
}
