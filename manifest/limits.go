package manifest

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrLimit is wrapped by the error for an input that is past one of the limits
// listed in the package documentation.
var ErrLimit = errors.New("limit exceeded")

const (
	maxInputBytes  int64 = 16 << 30  // of one file or stream
	maxObjects           = 2_000_000 // in all sources, skipped kinds included
	maxObjectBytes       = 4 << 20   // the API server accepts 3 MiB
	maxValues            = 100_000   // in one object; "{}," can decode to 400 bytes
	maxDepth             = 200
	maxAliasGrowth       = 100      // times the size of the YAML document
	maxAliasBytes        = 16 << 20 // added by aliases, in all sources
	maxExpanded          = 500_000  // pods and claims made for workloads

	// Merging two lists takes time in proportion to the product of their lengths.
	maxMergedList = 1000

	// Parsing or comparing a quantity takes time in proportion to its digits when
	// written out, which for 1e-999999999 is hours.
	maxQuantityDigits = 64
	maxExponentDigits = 2
)

func errInputSize() error { return fmt.Errorf("%w: larger than %d GiB", ErrLimit, maxInputBytes>>30) }
func errObjects() error   { return fmt.Errorf("%w: more than %d objects", ErrLimit, maxObjects) }
func errDepth() error     { return fmt.Errorf("%w: nested more than %d deep", ErrLimit, maxDepth) }

func errObjectSize() error {
	return fmt.Errorf("%w: larger than %d MiB, which only a list in JSON or block YAML may be", ErrLimit, maxObjectBytes>>20)
}

func errAliases() error {
	return fmt.Errorf("%w: aliases make a document more than %d times as long, or add more than %d MiB in all", ErrLimit, maxAliasGrowth, maxAliasBytes>>20)
}

// checkDepth reads the tokens only of JSON that has enough brackets to be too deep.
func checkDepth(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= maxDepth {
		return nil
	}
	for tokens := tokensOf(data); tokens.StackDepth() <= maxDepth; {
		if _, err := tokens.ReadToken(); err != nil {
			return nil
		}
	}
	return errDepth()
}

// checkValues reads the tokens only of JSON that is long enough to have too many values.
func checkValues(data []byte) error {
	if len(data) <= maxValues {
		return nil
	}
	for tokens, values := tokensOf(data), 0; values <= maxValues; {
		token, err := tokens.ReadToken()
		if err != nil {
			return nil
		}
		within, n := tokens.StackIndex(tokens.StackDepth())
		if isName := within == '{' && n%2 == 1; !isName && token.Kind() != '{' && token.Kind() != '[' {
			values++ // an object or an array counts where it ends
		}
	}
	return fmt.Errorf("%w: more than %d values in one object", ErrLimit, maxValues)
}

// isHugeNumber reports whether a JSON string or number is too long to be parsed as a quantity.
func isHugeNumber(value []byte) bool {
	text := bytes.TrimSpace(bytes.Trim(value, `"`))
	suffix := bytes.TrimLeft(text, "+-.0123456789")
	if len(text)-len(suffix) > maxQuantityDigits {
		return true
	}
	if len(suffix) == 0 || suffix[0] != 'e' && suffix[0] != 'E' {
		return false
	}
	exponent := bytes.TrimLeft(suffix[1:], "+-")
	return len(exponent) > maxExponentDigits && len(bytes.TrimLeft(exponent, "0123456789")) == 0
}
