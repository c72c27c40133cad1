package dataset

import (
	"fmt"
	"math"
	"strconv"

	"github.com/flowsched/flowsched/labels"
)

// Count returns the number of datasets cached on a node with these labels.
func Count(nodeLabels map[string]string) (int64, error) {
	text, ok := nodeLabels[CountKey]
	if !ok {
		return 0, nil
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%w: %s is %q, not a count", ErrInvalid, CountKey, text)
	}
	return int64(n), nil
}

// Increment returns the edits that count one more dataset on a node.
func Increment(nodeLabels map[string]string) (labels.Edits, error) {
	n, err := Count(nodeLabels)
	switch _, present := nodeLabels[CountKey]; {
	case err != nil:
		return nil, err
	case n == math.MaxInt64:
		return nil, fmt.Errorf("%w: %s is %d and cannot grow", ErrInvalid, CountKey, n)
	case !present:
		return labels.Edits{labels.Add(CountKey, "1")}, nil
	}
	return labels.Edits{labels.UpdateValue(CountKey, strconv.FormatInt(n+1, 10))}, nil
}

// Decrement returns the edits that count one dataset fewer on a node. The label
// is deleted instead of reaching 0, and a node without it needs no edit.
func Decrement(nodeLabels map[string]string) (labels.Edits, error) {
	n, err := Count(nodeLabels)
	switch _, present := nodeLabels[CountKey]; {
	case err != nil || !present:
		return nil, err
	case n <= 1:
		return labels.Edits{labels.Delete(CountKey)}, nil
	}
	return labels.Edits{labels.UpdateValue(CountKey, strconv.FormatInt(n-1, 10))}, nil
}
