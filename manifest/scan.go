package manifest

import (
	"bytes"
	"encoding/json"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The functions here find the bounds of JSON values without checking or decoding
// them. Doing that with encoding/json would cost more than decoding the objects.
// They accept any bytes, and a real decoder sees every byte afterwards.

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func trimSpace(data []byte) []byte {
	for len(data) > 0 && isSpace(data[0]) {
		data = data[1:]
	}
	return data
}

// stringEnd returns the index after the string that opens at data[i], or -1.
func stringEnd(data []byte, i int) int {
	for i++; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return -1
}

// valueEnd returns the length of the value that data starts with, or -1 if the
// value does not end.
func valueEnd(data []byte) int {
	if len(data) > 0 && data[0] != '"' && data[0] != '{' && data[0] != '[' {
		return bytes.IndexAny(data, ",]} \t\r\n")
	}
	for i, depth := 0, 0; i < len(data); {
		switch data[i] {
		case '"':
			if i = stringEnd(data, i); i < 0 {
				return -1
			}
			i--
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if i++; depth == 0 {
			return i
		}
	}
	return -1
}

// cutValue skips one separator and returns the next value, or nil, and the rest.
func cutValue(data []byte, separators string) (value, rest []byte) {
	if data = trimSpace(data); len(data) == 0 || bytes.IndexByte([]byte(separators), data[0]) < 0 {
		return nil, nil
	}
	data = trimSpace(data[1:])
	if n := valueEnd(data); n > 0 {
		return data[:n], data[n:]
	}
	return nil, nil
}

// elements yields the values of an array.
func elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		value, rest := cutValue(array, "[")
		for value != nil && yield(value) {
			value, rest = cutValue(rest, ",")
		}
	}
}

// members yields the quoted names and the values of an object.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		name, rest := cutValue(object, "{")
		for name != nil {
			var value []byte
			if value, rest = cutValue(rest, ":"); value == nil || !yield(name, value) {
				return
			}
			name, rest = cutValue(rest, ",")
		}
	}
}

// member returns the value at a path of names, or nil.
func member(value []byte, path ...string) []byte {
	if len(path) == 0 {
		return value
	}
	for name, inner := range members(value) {
		if unquote(name) == path[0] {
			return member(inner, path[1:]...)
		}
	}
	return nil
}

// unquote returns the text of a string, and "" for any other value.
func unquote(value []byte) string {
	if len(value) >= 2 && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	var s string
	_ = json.Unmarshal(value, &s) // s stays empty
	return s
}

// outline is what must be known of a value before it is decoded.
type outline struct {
	metav1.TypeMeta
	kinds         int // more than 1 if two objects ran together
	depth, values int
	hugeNumber    bool // some string or number would be too long as a quantity
}

func outlineOf(data []byte) (o outline) {
	for i, depth := 0, 0; i < len(data); i++ {
		switch c := data[i]; c {
		case '{', '[':
			depth++
			o.depth = max(o.depth, depth)
			o.values++
		case '}', ']':
			depth--
		case ',':
			o.values++
		case '"':
			end := stringEnd(data, i)
			if end < 0 {
				return o
			}
			o.hugeNumber = o.hugeNumber || isHugeNumber(data[i+1:end-1])
			if depth == 1 {
				o.member(string(data[i+1:end-1]), data[end:])
			}
			i = end - 1
		case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			if n := valueEnd(data[i:]); n > 0 {
				o.hugeNumber = o.hugeNumber || isHugeNumber(data[i:i+n])
				i += n - 1
			} else {
				return o
			}
		}
	}
	return o
}

// member takes note of a string, if what follows makes it the name of the kind or
// of the version.
func (o *outline) member(name string, rest []byte) {
	if name != "kind" && name != "apiVersion" {
		return
	}
	switch value, _ := cutValue(rest, ":"); {
	case value == nil:
	case name == "kind":
		o.Kind, o.kinds = unquote(value), o.kinds+1
	default:
		o.APIVersion = unquote(value)
	}
}

func isHugeNumber(text []byte) bool {
	if len(text) == 0 || 'f' <= text[0] && text[0] <= 'z' {
		return false
	}
	text = bytes.TrimSpace(text)
	n := 0
	for n < len(text) && ('0' <= text[n] && text[n] <= '9' || text[n] == '.' || text[n] == '+' || text[n] == '-') {
		n++
	}
	if n > maxQuantityDigits {
		return true
	}
	if n == len(text) || text[n] != 'e' && text[n] != 'E' {
		return false
	}
	exponent := bytes.TrimLeft(text[n+1:], "+-")
	return len(exponent) > maxExponentDigits && len(bytes.TrimLeft(exponent, "0123456789")) == 0
}
