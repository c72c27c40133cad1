package flow

import (
	"errors"
	"fmt"
)

// The reasons why a problem has no solution. Match them with [errors.Is].
var (
	// ErrInvalid reports an edit of a missing node or arc, a capacity below its
	// lower bound, or an unknown algorithm.
	ErrInvalid = errors.New("flow: invalid problem")
	// ErrUnbalanced reports supplies that do not sum to zero.
	ErrUnbalanced = errors.New("flow: unbalanced problem")
	// ErrInfeasible reports that no flow meets the supplies within the bounds.
	// The error is an [*InfeasibleError].
	ErrInfeasible = errors.New("flow: infeasible problem")
	// ErrOverflow reports numbers too large to solve with in 64 bits.
	ErrOverflow = errors.New("flow: overflow")
)

// InfeasibleError proves a problem infeasible by a cut: a set of nodes that has
// more supply than its arcs can carry away.
type InfeasibleError struct {
	// Nodes is the set, in order of number.
	Nodes []Node
	// Excess is the supply of Nodes, plus the lower bounds of the arcs that enter
	// them, less the capacities of the arcs that leave them. It is positive.
	Excess int64
}

func (e *InfeasibleError) Error() string {
	return fmt.Sprintf("%v: %d units cannot leave a set of %d nodes", ErrInfeasible, e.Excess, len(e.Nodes))
}

// Unwrap returns [ErrInfeasible].
func (e *InfeasibleError) Unwrap() error { return ErrInfeasible }
