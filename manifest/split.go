package manifest

import (
	"bytes"
	"fmt"
	"regexp"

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

// piece is text that can be decoded by itself: a document, or an item of a list.
type piece struct {
	origin
	text []byte
	yaml bool
	list *metav1.TypeMeta // of the item's list
}

// splitter cuts a stream into pieces, so that memory does not grow with the text
// and pieces can be decoded in parallel.
type splitter struct {
	*input
	at    origin
	batch []piece
	texts []byte // of the batch
	emit  func([]piece) error
	// hold is set while items wait for the kind of their list, which may come last.
	hold bool
}

// batchPieces keeps a batch of tiny pieces from taking more memory than one of large ones.
const batchPieces = 1 << 15

var (
	marker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	// The quotes on the first key tell JSON from YAML's flow style.
	jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	// What Helm prints as it pulls a chart from a registry ends where YAML begins.
	helmPreamble = regexp.MustCompile(`^(Pulled: |Warning: chart media type )`)
	yamlStart    = regexp.MustCompile(`^([-{[]|[a-z]\w*:\s)`)
)

func split(name string, in *input, emit func([]piece) error) error {
	s := &splitter{input: in, at: origin{file: name}, emit: emit}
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
		if err := s.skipFiller(); err != nil || len(s.peek()) == 0 {
			return err
		}
		s.at.document++
		next := s.yamlDocument
		if jsonStart.Match(s.peek()) {
			next = s.jsonDocument
		}
		if err := next(); err != nil {
			return err
		}
	}
}

// skipFiller consumes what lies between documents: markers, directives, comments,
// blank lines and Helm's preamble.
func (s *splitter) skipFiller() error {
	var filler []byte
	for preamble := false; len(filler) <= maxObjectBytes; {
		next := s.peek()
		line, _ := firstLine(next)
		preamble = helmPreamble.Match(line) || preamble && !yamlStart.Match(line)
		switch rest := trimSpace(line); {
		case len(next) == 0:
			return nil
		case marker.Match(line): // a document may begin on the same line
			filler = append(filler, line[:len("---")]...)
			s.skip(len("---"))
		case len(rest) == 0:
			filler = append(filler, line...)
			s.skip(len(line))
		case rest[0] == '#' || bytes.HasPrefix(line, []byte("%YAML")) || preamble:
			filler = s.appendLine(filler)
		default:
			return nil
		}
	}
	return s.fail(errObjectSize())
}

// add queues a copy of some text, which starts on the given line.
func (s *splitter) add(text []byte, line int, yaml bool, list *metav1.TypeMeta) error {
	if len(text) > maxObjectBytes {
		return s.fail(errObjectSize())
	}
	s.at.line, s.texts = line, append(s.texts, text...)
	p := piece{origin: s.at, text: s.texts[len(s.texts)-len(text):], yaml: yaml, list: list}
	if p.item == 1 && list.Kind == "" {
		v, err := p.value()
		s.hold = err == nil && headerOf(v.data).Kind == ""
	}
	s.batch = append(s.batch, p)
	switch {
	case len(s.batch) > maxObjects:
		return s.fail(errObjects())
	case !s.hold && (len(s.texts) >= maxObjectBytes || len(s.batch) >= batchPieces):
		return s.flush()
	}
	return nil
}

func (s *splitter) flush() error {
	batch := s.batch
	s.batch, s.texts, s.hold = batch[:0], s.texts[:0], false
	return s.emit(batch)
}

func (s *splitter) fail(err error) error {
	s.at.line, s.at.document = s.line, max(s.at.document, 1)
	return fmt.Errorf("%v: %w", s.at, err)
}
