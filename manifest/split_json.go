package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// jsonStream decodes one document of an input. It consumes text only once the decoder has
// used it, so what the decoder reads ahead is still there for the next document.
type jsonStream struct {
	*splitter
	tokens          *jsontext.Decoder
	given, consumed int64 // bytes of the document
	start           int64 // of the item, or of what follows the last one
}

func (j *jsonStream) Read(p []byte) (int, error) {
	if j.given-j.start > maxObjectBytes {
		return 0, errObjectSize()
	}
	j.advance(j.given)
	n := copy(p, j.peek())
	j.given += int64(n)
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (j *jsonStream) advance(offset int64) {
	j.skip(int(max(0, offset-j.consumed)))
	j.consumed = max(j.consumed, offset)
}

// jsonDocument queues the items of a list one by one, and then all else in the document.
func (s *splitter) jsonDocument() error {
	j, list, line := &jsonStream{splitter: s}, &metav1.TypeMeta{}, s.line
	j.tokens = jsontext.NewDecoder(j, tolerant)
	if j.tokens.PeekKind() == '[' {
		return j.items(list)
	}
	if err := j.delimiter(); err != nil {
		return err
	}
	var rest []byte
	for j.tokens.PeekKind() != '}' {
		name, err := j.value()
		if err != nil {
			return err
		}
		rest = append(append(append(rest, ','), name...), ':')
		field, value := unquote(name), jsontext.Value("[]")
		if field == "items" && j.tokens.PeekKind() == '[' {
			err = j.items(list)
		} else {
			value, err = j.value()
		}
		if err != nil {
			return err
		}
		setType(list, field, value)
		rest = append(rest, value...)
		if len(rest) > maxObjectBytes {
			return s.fail(errObjectSize())
		}
	}
	rest[0], s.hold = '{', false
	if err := j.delimiter(); err != nil {
		return err
	}
	return s.add(append(rest, '}'), line, false, nil)
}

func (j *jsonStream) items(list *metav1.TypeMeta) error {
	if err := j.delimiter(); err != nil {
		return err
	}
	for j.tokens.PeekKind() != ']' {
		j.at.item, j.start = j.at.item+1, j.tokens.InputOffset()
		item, err := j.value()
		if err != nil {
			return err
		}
		if err := j.add(item, j.line-bytes.Count(item, []byte{'\n'}), false, list); err != nil {
			return err
		}
	}
	j.at.item, j.start = 0, j.tokens.InputOffset()
	return j.delimiter()
}

func (j *jsonStream) delimiter() error {
	_, err := j.tokens.ReadToken()
	return j.settle(err)
}

func (j *jsonStream) value() (jsontext.Value, error) {
	value, err := j.tokens.ReadValue()
	return value, j.settle(err)
}

// settle moves the input to where the decoder has got, or to its error.
func (j *jsonStream) settle(err error) error {
	syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case err == nil:
		j.advance(j.tokens.InputOffset())
		return nil
	case errors.Is(err, ErrLimit):
		return j.fail(errObjectSize())
	case strings.Contains(err.Error(), "exceeded max depth"):
		return j.fail(errDepth())
	case malformed:
		j.advance(min(syntax.ByteOffset, j.given))
		err = syntax.Err
	}
	return j.fail(fmt.Errorf("invalid JSON: %w", err))
}
