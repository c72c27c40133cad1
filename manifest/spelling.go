package manifest

import "strings"

// resembles reports whether a name is a likely slip for another: it differs in
// case, in separators, or by an edit or two.
func resembles(name, other string) bool {
	slack := 1
	if len(other) >= 8 {
		slack = 2
	}
	letters := len(name) - strings.Count(name, "_") - strings.Count(name, "-")
	return letters <= len(other)+slack && letters >= len(other)-slack && distance(name, other) <= slack
}

// distance counts the insertions, deletions, changes and swaps between two names,
// ignoring case and separators.
func distance(name, other string) int {
	a, b := fold(name), fold(other)
	width := len(b) + 1
	cells := make([]int, 3*width)
	older, old, row := cells[:width], cells[width:2*width], cells[2*width:]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(old[j], row[j-1], old[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = old[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}
