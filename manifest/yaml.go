package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	parser "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"
)

// notFinite matches the numbers that JSON lacks. In quotes they are the fault of their own
// field, and not of the whole file.
var notFinite = regexp.MustCompile(`(?im)([-:,[] +|\[)([-+]?\.(?:inf|nan))\b`)

// value returns a piece as JSON, into which kubectl's library converts YAML.
func (p piece) value() (v value, err error) {
	v = value{origin: p.origin, data: p.text}
	if !p.yaml {
		return v, nil
	}
	if err := vet(p.text); err != nil {
		return value{}, explainYAML(err, p.line)
	}
	v.data, err = yaml.YAMLToJSONStrict(p.text)
	if err != nil {
		if _, infinite := errors.AsType[*json.UnsupportedValueError](err); infinite {
			p.text = notFinite.ReplaceAll(p.text, []byte(`$1"$2"`))
		}
		v.data, err = yaml.YAMLToJSON(p.text)
		if err != nil {
			return v, explainYAML(err, p.line)
		}
		v.twice = repeatedKeys(p.text)
	}
	if p.list != nil && v.data.Kind() == '[' { // the text was a sequence of one item
		v.data, v.path = v.data[1:len(v.data)-1], index(0)
	}
	return v, nil
}

// vet finds what the conversion would not: text after the end of the document, which it
// would drop, and aliases of long strings, which it would write out in full. Most documents
// plainly have neither, and are spared the second parse.
func vet(text []byte) error {
	has := func(s string) bool { return bytes.Contains(text, []byte(s)) }
	atMargin, aliased := unicode.IsLetter(rune(text[0])) || text[0] == '-', has("&") && has("*")
	if atMargin && !aliased && !has("---") && !has("...") && !has("\n%") {
		return nil
	}
	var document any
	documents := parser.NewDecoder(bytes.NewReader(text))
	if err := documents.Decode(&document); err != nil {
		return err
	}
	if sizeOf(document) > min(maxAliasGrowth*len(text), 2*len(text)+maxAliasBytes) {
		return errAliases()
	}
	if err := documents.Decode(&document); err != io.EOF {
		return cmp.Or(err, errors.New(`"---" must follow a line feed`))
	}
	return nil
}

// sizeOf returns about how long a value is when written out, up to a little past any limit.
func sizeOf(value any) (size int) {
	const most = 2*maxObjectBytes + maxAliasBytes + 1
	switch v := value.(type) {
	case string:
		size = len(v)
	case []any:
		for _, element := range v {
			size = min(size+sizeOf(element), most)
		}
	case map[any]any:
		for key, element := range v {
			size = min(size+sizeOf(key)+sizeOf(element), most)
		}
	}
	return size + 2
}

// repeatedKeys returns the paths of the keys that a mapping has twice, of which the
// conversion keeps the last. Overriding a merged key ("<<") is no repeat.
func repeatedKeys(text []byte) map[string]bool {
	twice := map[string]bool{}
	var walk func(value any, path []string)
	walk = func(value any, path []string) {
		switch v := value.(type) {
		case []any:
			for i, element := range v {
				walk(element, append(path, index(i)))
			}
		case parser.MapSlice:
			seen := map[string]bool{}
			for _, pair := range v {
				name := fmt.Sprint(pair.Key)
				if seen[name] {
					twice[joinPath(append(path, name))] = true
				}
				seen[name] = true
				walk(pair.Value, append(path, name))
			}
		}
	}
	// The document is a mapping or a sequence of them, and the other form stays empty.
	var mapping parser.MapSlice
	var sequence []parser.MapSlice
	if bytes.ContainsAny(trimSpace(text)[:1], "-[") {
		_ = parser.Unmarshal(text, &sequence)
	} else {
		_ = parser.Unmarshal(text, &mapping)
	}
	walk(mapping, nil)
	for i, element := range sequence {
		walk(element, []string{index(i)})
	}
	return twice
}

// explainYAML makes the line in a parser's error count from the top of the file, and puts
// the errors that people meet most in their own terms.
func explainYAML(err error, line int) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	number, rest, _ := strings.Cut(strings.TrimPrefix(message, "line "), ": ")
	if n, err := strconv.Atoi(number); err == nil {
		message = fmt.Sprintf("line %d: %s", line+n-1, rest)
	}
	switch {
	case errors.Is(err, ErrLimit), strings.HasSuffix(message, "excessive aliasing"), strings.HasSuffix(message, "contains itself"):
		return errAliases()
	case strings.Contains(message, "exceeded max depth"):
		return errDepth()
	case strings.HasPrefix(message, "invalid map key"):
		message = "a key is not text; is this a template that has not been rendered?"
	case strings.HasPrefix(message, "unsupported map key"):
		message = "a key is null or too large a number; put it in quotes"
	case strings.HasSuffix(message, "cannot start any token"):
		message += ", such as a tab or a backquote"
	}
	return errors.New("invalid YAML: " + message)
}
