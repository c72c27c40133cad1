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

// The reasons why an algorithm gives up. None reaches the caller.
var (
	errStuck  = errors.New("flow: some excess can reach no deficit")
	errRange  = errors.New("flow: numbers too large for this algorithm")
	errBudget = errors.New("flow: too many steps for this algorithm")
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
	return fmt.Sprintf("%v: %s cannot leave a set of %s", ErrInfeasible, count(e.Excess, "unit"), count(int64(len(e.Nodes)), "node"))
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Unwrap returns [ErrInfeasible].
func (e *InfeasibleError) Unwrap() error { return ErrInfeasible }
