package labels

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// The errors of label edits, for use with [errors.Is].
var (
	ErrInvalid = errors.New("invalid label edit")
	ErrExists  = errors.New("label already exists")
	ErrMissing = errors.New("label does not exist")
)

// Operation is what an [Edit] does to its key.
type Operation string

// The operations. They differ in what [Strict] expects to find.
const (
	OpAdd    Operation = "add"
	OpUpdate Operation = "update"
	OpDelete Operation = "delete"
)

// Edit is one change to one label.
type Edit struct {
	Operation Operation
	Key       string
	Value     string // empty for OpDelete
}

// Add returns the edit that creates a label.
func Add(key, value string) Edit { return Edit{OpAdd, key, value} }

// UpdateValue returns the edit that changes the value of a label.
func UpdateValue(key, value string) Edit { return Edit{OpUpdate, key, value} }

// Delete returns the edit that removes a label.
func Delete(key string) Edit { return Edit{OpDelete, key, ""} }

// Mode says what [Edits.Apply] expects of the labels it finds.
type Mode int

const (
	// Strict needs the key absent for an add, and present for an update or a
	// delete. Each edit is judged after the ones before it.
	Strict Mode = iota
	// Patch expects nothing: add and update both set the key, and deleting a
	// missing key is fine. The API server treats [Edits.MergePatch] this way.
	Patch
)

// Edits is a list of changes, made in order.
type Edits []Edit

// Apply returns a copy of set with the edits made, and the keys that they name,
// sorted and without repeats. If any edit fails it returns only the error. It
// never changes set, which may be nil.
func (edits Edits) Apply(set map[string]string, mode Mode) (edited map[string]string, touched []string, err error) {
	if mode != Strict && mode != Patch {
		return nil, nil, fmt.Errorf("%w: unknown mode %d", ErrInvalid, mode)
	}
	if err := edits.validate(); err != nil {
		return nil, nil, err
	}
	edited = make(map[string]string, len(set))
	maps.Copy(edited, set)
	for i, e := range edits {
		switch _, present := edited[e.Key]; {
		case mode == Strict && present && e.Operation == OpAdd:
			return nil, nil, e.failed(i, ErrExists)
		case mode == Strict && !present && e.Operation != OpAdd:
			return nil, nil, e.failed(i, ErrMissing)
		case e.Operation == OpDelete:
			delete(edited, e.Key)
		default:
			edited[e.Key] = e.Value
		}
		touched = append(touched, e.Key)
	}
	slices.Sort(touched)
	return edited, slices.Compact(touched), nil
}

// MergePatch renders the edits as a JSON merge patch (RFC 7386) for any
// Kubernetes object. The last edit of a key wins.
func (edits Edits) MergePatch() ([]byte, error) {
	if err := edits.validate(); err != nil {
		return nil, err
	}
	values := map[string]*string{} // never nil: "labels":null would delete every label
	for _, e := range edits {
		if e.Operation == OpDelete {
			values[e.Key] = nil
		} else {
			values[e.Key] = &e.Value
		}
	}
	return json.Marshal(map[string]map[string]map[string]*string{"metadata": {"labels": values}})
}

func (edits Edits) validate() error {
	for i, e := range edits {
		if problems := e.problems(); len(problems) > 0 {
			return e.failed(i, fmt.Errorf("%w: %s", ErrInvalid, strings.Join(problems, "; ")))
		}
	}
	return nil
}

func (e Edit) problems() []string {
	problems := content.IsLabelKey(e.Key)
	switch e.Operation {
	case OpAdd, OpUpdate:
		for _, p := range content.IsLabelValue(e.Value) {
			problems = append(problems, fmt.Sprintf("value %q: %s", e.Value, p))
		}
	case OpDelete:
		if e.Value != "" {
			problems = append(problems, "a delete carries no value")
		}
	default:
		problems = append(problems, "unknown operation")
	}
	return problems
}

func (e Edit) failed(position int, err error) error {
	return fmt.Errorf("edit %d (%q of key %q): %w", position, e.Operation, e.Key, err)
}

// HasValue reports whether set has key with that value. A missing key does not
// have the empty value.
func HasValue(set map[string]string, key, value string) bool {
	have, present := set[key]
	return present && have == value
}
