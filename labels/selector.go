package labels

import (
	"slices"
	"strconv"
)

// Operator relates a label to a requirement's values.
type Operator string

// The operators of Kubernetes label and node selectors.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn" // also holds when the key is absent
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
	Gt           Operator = "Gt" // the label and the one value must be integers
	Lt           Operator = "Lt"
)

// Requirement is one test of one label. An unknown operator matches nothing.
type Requirement struct {
	Key      string
	Operator Operator
	Values   []string
}

// Selector matches the label sets that meet all of its requirements, so the
// empty selector matches every set.
type Selector []Requirement

// Matches reports whether set meets every requirement.
func (s Selector) Matches(set map[string]string) bool {
	for i := range s {
		if value, present := set[s[i].Key]; !s[i].holds(value, present) {
			return false
		}
	}
	return true
}

func (r *Requirement) holds(value string, present bool) bool {
	switch r.Operator {
	case In:
		return present && slices.Contains(r.Values, value)
	case NotIn:
		return !present || !slices.Contains(r.Values, value)
	case Exists:
		return present
	case DoesNotExist:
		return !present
	case Gt, Lt:
		if !present || len(r.Values) != 1 {
			return false
		}
		have, errHave := strconv.ParseInt(value, 10, 64)
		bound, errBound := strconv.ParseInt(r.Values[0], 10, 64)
		return errHave == nil && errBound == nil && have != bound && (have > bound) == (r.Operator == Gt)
	}
	return false
}

// String renders the selector, as in `"tier" In ["web" "api"]`. Selectors with
// the same text have the same requirements, so the text can serve as a map key.
func (s Selector) String() string {
	var b []byte
	for i, r := range s {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = append(append(strconv.AppendQuote(b, r.Key), ' '), r.Operator...)
		separator := " ["
		for _, v := range r.Values {
			b = strconv.AppendQuote(append(b, separator...), v)
			separator = " "
		}
		if len(r.Values) > 0 {
			b = append(b, ']')
		}
	}
	return string(b)
}
