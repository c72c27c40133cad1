package manifest

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tolerant accepts the JSON that encoding/json does.
var tolerant = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// The functions below take JSON that is known to be valid.

func tokensOf(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), tolerant)
}

// elements returns the values of an array.
func elements(array []byte) (values []jsontext.Value) {
	_ = json.Unmarshal(array, &values, tolerant)
	return values
}

// members yields the names and values of an object, repeated ones too.
func members(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		tokens := tokensOf(object)
		if start, _ := tokens.ReadToken(); start.Kind() != '{' {
			return
		}
		for tokens.PeekKind() == '"' {
			token, _ := tokens.ReadToken()
			name := token.String()
			value, err := tokens.ReadValue()
			if end := int(tokens.InputOffset()); err != nil || !yield(name, object[end-len(value):end]) {
				return
			}
		}
	}
}

// member returns the value at a path of names, or nil.
func member(value jsontext.Value, path ...string) jsontext.Value {
	if len(path) == 0 {
		return value
	}
	for name, inner := range members(value) {
		if name == path[0] {
			return member(inner, path[1:]...)
		}
	}
	return nil
}

// unquote returns the text of a string, and "" for any other value.
func unquote(value jsontext.Value) (text string) {
	_ = json.Unmarshal(value, &text, tolerant)
	return text
}

func setType(t *metav1.TypeMeta, name string, value jsontext.Value) {
	switch name {
	case "kind":
		t.Kind = unquote(value)
	case "apiVersion":
		t.APIVersion = unquote(value)
	}
}

// header is what must be known of a value before it is decoded.
type header struct {
	metav1.TypeMeta
	kinds           int // more than 1 if two objects ran together
	items, metadata jsontext.Value
}

func headerOf(data jsontext.Value) (h header) {
	for name, value := range members(data) {
		setType(&h.TypeMeta, name, value)
		switch name {
		case "kind":
			h.kinds++
		case "items":
			h.items = value
		case "metadata":
			h.metadata = value
		}
	}
	return h
}

// dumped is a rough form of served, for metadata that has not been decoded.
func dumped(metadata jsontext.Value) bool {
	return member(metadata, "resourceVersion") != nil || member(metadata, "uid") != nil
}
