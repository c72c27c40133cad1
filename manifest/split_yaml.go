package manifest

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// yamlDocument queues a document whole, unless it is too long to be anything but a list.
func (s *splitter) yamlDocument() error {
	line := s.line
	text := s.appendLine(nil)
	for len(text) <= maxObjectBytes {
		if !s.inDocument() {
			return s.add(text, line, true, nil)
		}
		text = s.appendLine(text)
	}
	s.unread(text)
	return s.yamlList()
}

func (s *splitter) inDocument() bool {
	next := s.peek()
	return len(next) > 0 && (next[0] != '-' && next[0] != '.' || !marker.Match(next))
}

// yamlList queues the items of a list one by one, and then all else in the document. No YAML
// parser streams, so the block sequence below "items:" is cut up by its indentation.
func (s *splitter) yamlList() error {
	list, rest := &metav1.TypeMeta{}, piece{origin: origin{line: s.line}, yaml: true}
	for first := true; s.inDocument(); {
		start := len(rest.text)
		rest.text = s.appendLine(rest.text)
		if len(rest.text) > maxObjectBytes {
			return s.fail(errObjectSize())
		}
		if string(bytes.TrimRight(rest.text[start:], " \r\n")) != "items:" {
			continue
		}
		if first {
			v, _ := rest.value() // a fault is found again below
			*list, first = headerOf(v.data).TypeMeta, false
		}
		if err := s.yamlItems(list); err != nil {
			return err
		}
	}
	v, err := rest.value()
	if err != nil {
		return s.fail(err)
	}
	*list, s.hold = headerOf(v.data).TypeMeta, false
	return s.add(v.data, rest.line, false, nil)
}

func (s *splitter) yamlItems(list *metav1.TypeMeta) error {
	// below appends the lines that are blank, are comments, or are indented past a column.
	below := func(text []byte, column int) []byte {
		for next := s.peek(); len(next) > 0 && len(text) <= maxObjectBytes; next = s.peek() {
			line, _ := firstLine(next)
			if content := trimSpace(line); len(content) > 0 && content[0] != '#' && len(line)-len(content) <= column {
				break
			}
			text = s.appendLine(text)
		}
		return text
	}
	text := below(nil, lookahead)
	column := len(s.peek()) - len(trimSpace(s.peek()))
	for dash := []byte(strings.Repeat(" ", column) + "-"); s.inDocument() && bytes.HasPrefix(s.peek(), dash); {
		s.at.item++
		line := s.line
		text = below(s.appendLine(text[:0]), column)
		if err := s.add(text, line, true, list); err != nil {
			return err
		}
	}
	s.at.item = 0
	return nil
}
