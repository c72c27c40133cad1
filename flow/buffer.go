package flow

// at returns s[i], or the zero value if i is out of range.
func at[T bool | int64](s []T, i int) (v T) {
	if uint(i) < uint(len(s)) {
		v = s[i]
	}
	return v
}

// resize returns a slice of n elements with unspecified values, in the array of
// s if that is large enough. A new array has room for a graph that grows a little.
func resize[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return make([]T, n, n+n/32)
}

// extend appends zero values to s until it has at least n elements.
func extend[T any](s []T, n int) []T {
	if n <= len(s) {
		return s
	}
	return append(s, make([]T, n-len(s))...)
}
