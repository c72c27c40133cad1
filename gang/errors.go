package gang

import (
	"errors"
	"fmt"
)

// The two reasons for which a gang's pods are held. Match them with [errors.Is].
var (
	// ErrWaiting means that members, or the object that states the minimum, are missing.
	ErrWaiting = errors.New("gang is incomplete")
	// ErrInvalid means that the gang is malformed. If it is well formed but asks for
	// something that cannot be evaluated, the error also matches [errors.ErrUnsupported].
	ErrInvalid = errors.New("invalid gang")
)

// holdError matches its sentinels without repeating their text, since the message
// is shown beside each member.
type holdError struct {
	message string
	is      []error
}

func (e *holdError) Error() string   { return e.message }
func (e *holdError) Unwrap() []error { return e.is }

func waiting(format string, args ...any) error {
	return &holdError{fmt.Sprintf(format, args...), []error{ErrWaiting}}
}

func invalid(format string, args ...any) error {
	return &holdError{fmt.Sprintf(format, args...), []error{ErrInvalid}}
}

func unsupported(field string) error {
	return &holdError{field + " cannot be evaluated", []error{ErrInvalid, errors.ErrUnsupported}}
}
