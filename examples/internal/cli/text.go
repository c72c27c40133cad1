package cli

import (
	"strconv"
	"strings"
)

// Text makes a string safe to print on one line of a terminal or in one cell of a
// table. Control and formatting characters, such as escape, tab, newline and the
// right-to-left override, are spelt out as in Go source.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
