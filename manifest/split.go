package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// origin says where an object was written. Documents and items count from 1, and
// empty documents do not count.
type origin struct {
	file                 string
	line, document, item int
}

func (o origin) String() string {
	s := fmt.Sprintf("%s:%d: document %d", o.file, o.line, o.document)
	if o.item > 0 {
		s += fmt.Sprintf(", item %d", o.item)
	}
	return s
}

// piece is text that can be decoded by itself: a document, or an item of a list
// that is too long to be handled as one.
type piece struct {
	origin
	text []byte
	yaml bool
	list *metav1.TypeMeta // of the long list, if any
}

// splitter cuts a stream into pieces, so that memory does not grow with the text
// and pieces can be decoded in parallel.
type splitter struct {
	in    *window
	at    origin
	batch []piece
	text  []byte // of the batch
	emit  func([]piece) error
	// hold is set while items wait for the kind of their list, which may come last.
	hold bool
}

const (
	batchPieces = 4096
	listFields  = 16 // a list has four; a long document with many is no list
)

func split(name string, in *window, emit func([]piece) error) error {
	s := &splitter{in: in, at: origin{file: name}, emit: emit}
	err := s.documents()
	if in.err != nil {
		return fmt.Errorf("%s: %w", name, in.err)
	}
	if err != nil {
		return err
	}
	return s.flush()
}

func (s *splitter) documents() error {
	for {
		if err := s.skipFiller(); err != nil || len(s.in.data) == 0 {
			return err
		}
		s.at.document++
		s.at.item = 0
		next := s.yamlDocument
		if looksLikeJSON(s.in.view()) {
			next = s.jsonDocument
		}
		if err := next(); err != nil {
			return err
		}
	}
}

// skipFiller consumes what lies between documents: markers, directives, comments
// and blank lines.
func (s *splitter) skipFiller() error {
	for skipped := 0; len(s.in.data) > 0; {
		view := s.in.view()
		rest := trimSpace(view)
		n := bytes.LastIndexByte(view[:len(view)-len(rest)], '\n') + 1
		switch {
		case len(rest) == 0:
			n = len(view)
		case n > 0:
		case isMarker(view):
			n = len("---")
		case rest[0] == '#' || bytes.HasPrefix(view, []byte("%YAML")):
			n = len(firstLine(view))
		default:
			return nil
		}
		s.in.skip(n)
		if skipped += n; skipped > maxObjectBytes {
			return s.fail(errObjectSize())
		}
	}
	return nil
}

func (s *splitter) add(n int, yaml bool, list *metav1.TypeMeta) error {
	s.at.line = s.in.line
	if s.text == nil {
		s.text = make([]byte, 0, len(s.in.data))
	}
	s.text = append(s.text, s.in.data[:n]...)
	s.in.skip(n)
	p := piece{origin: s.at, text: s.text[len(s.text)-n:], yaml: yaml, list: list}
	if p.item == 1 && list.Kind == "" {
		data, err := p.json()
		s.hold = err == nil && outlineOf(data).Kind == ""
	}
	s.batch = append(s.batch, p)
	switch {
	case len(s.batch) > maxObjects:
		return s.fail(fmt.Errorf("%w: more than %d objects", ErrLimit, maxObjects))
	case !s.hold && (len(s.text) >= maxObjectBytes || len(s.batch) >= batchPieces):
		return s.flush()
	}
	return nil
}

func (s *splitter) flush() error {
	batch := s.batch
	s.batch, s.text, s.hold = batch[:0], s.text[:0], false
	return s.emit(batch)
}

func setType(t *metav1.TypeMeta, name, value []byte) {
	switch unquote(name) {
	case "kind":
		t.Kind = unquote(value)
	case "apiVersion":
		t.APIVersion = unquote(value)
	}
}

func (s *splitter) fail(err error) error {
	s.at.line, s.at.document = s.in.line, max(s.at.document, 1)
	return fmt.Errorf("%v: %w", s.at, err)
}

func errObjectSize() error {
	return fmt.Errorf("%w: larger than %d MiB, which only a list in JSON or block YAML may be", ErrLimit, maxObjectBytes>>20)
}

// looksLikeJSON tells JSON from YAML's flow style by the quotes on the first key.
func looksLikeJSON(data []byte) bool {
	data = trimSpace(data)
	if len(data) > 0 && data[0] == '[' {
		data = trimSpace(data[1:])
	}
	return len(data) > 0 && data[0] == '{' && bytes.HasPrefix(trimSpace(data[1:]), []byte{'"'})
}

func (s *splitter) jsonDocument() error {
	s.in.skipSpace()
	view := s.in.view()
	if n := valueEnd(view); n >= 0 {
		return s.add(n, false, nil)
	}
	if len(view) <= maxObjectBytes { // cut short: the decoder says where
		return s.add(len(view), false, nil)
	}
	list := &metav1.TypeMeta{}
	if s.in.eat('[') {
		return s.jsonItems(list)
	}
	s.in.eat('{')
	for size, fields := 0, 0; ; fields++ {
		name, err := s.jsonValue()
		if err != nil {
			return err
		}
		if name[0] != '"' || !s.in.eat(':') {
			return s.syntaxError(`a name and ":"`)
		}
		if unquote(name) == "items" && s.in.eat('[') {
			err = s.jsonItems(list)
		} else {
			var value []byte
			value, err = s.jsonValue()
			setType(list, name, value)
			size += len(name) + len(value)
		}
		switch {
		case err != nil:
			return err
		case size > maxObjectBytes || fields > listFields:
			return s.fail(errObjectSize())
		case s.in.eat('}'):
			return s.flush()
		case !s.in.eat(','):
			return s.syntaxError(`"," or "}"`)
		}
	}
}

func (s *splitter) jsonItems(list *metav1.TypeMeta) error {
	for more := !s.in.eat(']'); more; {
		s.at.item++
		n, err := s.jsonLength()
		if err == nil {
			err = s.add(n, false, list)
		}
		if err != nil {
			return err
		}
		if more = s.in.eat(','); !more && !s.in.eat(']') {
			return s.syntaxError(`"," or "]"`)
		}
	}
	s.at.item = 0
	return nil
}

// jsonLength consumes white space and measures the value after it.
func (s *splitter) jsonLength() (int, error) {
	s.in.skipSpace()
	view := s.in.view()
	switch n := valueEnd(view); {
	case n > 0:
		return n, nil
	case n == 0:
		return 0, s.syntaxError("a value")
	case len(view) > maxObjectBytes:
		return 0, s.fail(errObjectSize())
	}
	return 0, s.fail(io.ErrUnexpectedEOF)
}

func (s *splitter) jsonValue() ([]byte, error) {
	n, err := s.jsonLength()
	if err == nil && !json.Valid(s.in.data[:n]) {
		err = s.syntaxError("a value")
	}
	if err != nil {
		return nil, err
	}
	value := bytes.Clone(s.in.data[:n])
	s.in.skip(n)
	return value, nil
}

func (s *splitter) syntaxError(want string) error {
	if len(s.in.data) == 0 {
		return s.fail(io.ErrUnexpectedEOF)
	}
	return s.fail(errors.New("invalid JSON: expected " + want))
}

func (s *splitter) yamlDocument() error {
	if n := s.yamlLength(isMarker); n <= maxObjectBytes {
		return s.add(n, true, nil)
	}
	list := &metav1.TypeMeta{}
	for size, fields := 0, 0; len(s.in.data) > 0 && !isMarker(s.in.data); fields++ {
		if fields > listFields {
			return s.fail(errObjectSize())
		}
		if string(bytes.TrimRight(firstLine(s.in.view()), " \r\n")) == "items:" {
			if err := s.yamlItems(list); err != nil {
				return err
			}
			continue
		}
		n := s.yamlLength(func(line []byte) bool { return startsAt(line, 0) && (line[0] != '-' || isMarker(line)) })
		if size += n; size > maxObjectBytes {
			return s.fail(errObjectSize())
		}
		data, err := yamlToJSON(s.in.data[:n], s.in.line)
		if err != nil {
			return s.fail(err)
		}
		for name, value := range members(data) {
			setType(list, name, value)
		}
		s.in.skip(n)
	}
	return s.flush()
}

// yamlItems consumes the line "items:" and the block sequence below it.
func (s *splitter) yamlItems(list *metav1.TypeMeta) error {
	s.in.skip(s.yamlLength(func(line []byte) bool { return startsAt(line, len(line)) }))
	dash := s.in.view()
	dash = bytes.Clone(dash[:min(len(dash), len(dash)-len(trimSpace(dash))+1)])
	for bytes.HasSuffix(dash, []byte{'-'}) && bytes.HasPrefix(s.in.data, dash) && !isMarker(s.in.data) {
		s.at.item++
		n := s.yamlLength(func(line []byte) bool { return startsAt(line, len(dash)-1) })
		if n > maxObjectBytes {
			return s.fail(errObjectSize())
		}
		if err := s.add(n, true, list); err != nil {
			return err
		}
	}
	s.at.item = 0
	return nil
}

// yamlLength measures the view up to the first later line for which stop holds.
func (s *splitter) yamlLength(stop func(line []byte) bool) int {
	n := 0
	for line := range bytes.Lines(s.in.view()) {
		if n > 0 && stop(line) {
			break
		}
		n += len(line)
	}
	return n
}

// startsAt reports whether a line has content at the given column or before it.
func startsAt(line []byte, column int) bool {
	rest := trimSpace(line)
	return len(rest) > 0 && rest[0] != '#' && len(line)-len(rest) <= column
}

func isMarker(data []byte) bool {
	return (bytes.HasPrefix(data, []byte("---")) || bytes.HasPrefix(data, []byte("..."))) &&
		(len(data) == 3 || isSpace(data[3]))
}

func firstLine(data []byte) []byte {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
		return data[:i+1]
	}
	return data
}
