package manifest

import "errors"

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
