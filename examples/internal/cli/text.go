package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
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

// WriteJSON writes an indented JSON document in which the characters that Text spells
// out are escaped, so that it too is safe on a terminal.
func WriteJSON(w io.Writer, document any) error {
	data, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	out := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r == '\n' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(out, '\n'))
	return err
}

// Failing returns a function that prints a program's error, and returns the exit status that it is given.
func Failing(program string, stderr io.Writer) func(status int, err error) int {
	return func(status int, err error) int {
		_, _ = fmt.Fprintln(stderr, program+":", Text(err.Error()))
		return status
	}
}
