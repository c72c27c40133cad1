package manifest

import (
	"bufio"
	"bytes"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lookahead is how much text is looked at before any is consumed.
const lookahead = 4096

// input is a stream of text that knows its place.
type input struct {
	source countingReader
	rest   io.Reader // what text has yet to buffer
	text   *bufio.Reader
	line   int
	err    error // why the stream ended early
}

func newInput(r io.Reader) *input {
	in := &input{source: countingReader{r: r}, line: 1}
	const size = 64 << 10
	in.rest = transform.NewReader(bufio.NewReaderSize(&in.source, size), unicode.BOMOverride(transform.Nop))
	in.text = bufio.NewReaderSize(in.rest, size)
	return in
}

// peek returns the next bytes, which are none only at the end. They last until the next call.
func (in *input) peek() []byte {
	next, err := in.text.Peek(lookahead)
	if err != nil && err != io.EOF {
		in.err = err
	}
	return next
}

// skip consumes bytes that peek has shown.
func (in *input) skip(n int) {
	skipped, _ := in.text.Peek(n)
	in.line += bytes.Count(skipped, []byte{'\n'})
	_, _ = in.text.Discard(n) // they are in the buffer
}

// unread puts text back.
func (in *input) unread(text []byte) {
	buffered, _ := in.text.Peek(in.text.Buffered())
	in.line -= bytes.Count(text, []byte{'\n'})
	in.rest = io.MultiReader(bytes.NewReader(slices.Concat(text, buffered)), in.rest)
	in.text.Reset(in.rest)
}

// appendLine moves the next line to text, or as much of it as makes text too long for an object.
func (in *input) appendLine(text []byte) []byte {
	for next := in.peek(); len(next) > 0 && len(text) <= maxObjectBytes; next = in.peek() {
		line, ended := firstLine(next)
		text = append(text, line...)
		in.skip(len(line))
		if ended {
			break
		}
	}
	return text
}

// firstLine takes CR for the end of a line as YAML does, which leaves an empty one of CRLF.
func firstLine(text []byte) (line []byte, ended bool) {
	if end := bytes.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end+1], true
	}
	return text, false
}

func trimSpace(text []byte) []byte { return bytes.TrimLeft(text, " \t\r\n") }

type countingReader struct {
	r     io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count += int64(n)
	if c.count > maxInputBytes {
		return n, errInputSize()
	}
	return n, err
}
