package manifest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// window is a view of a stream that always reaches past the largest object allowed,
// so that objects can be found with plain slice operations.
type window struct {
	source countingReader
	text   io.Reader
	buffer bytes.Buffer
	data   []byte // the part of the buffer not yet consumed
	line   int    // of data[0]
	done   bool   // data holds all that is left
	err    error  // why the stream ended early
}

func newWindow(r io.Reader) *window {
	w := &window{source: countingReader{r: r}, line: 1}
	w.text = transform.NewReader(bufio.NewReaderSize(&w.source, 1<<16), unicode.BOMOverride(transform.Nop))
	w.skip(0)
	return w
}

// skip consumes n bytes. Slices of the window are invalid afterwards.
func (w *window) skip(n int) {
	w.line += bytes.Count(w.data[:n], []byte{'\n'})
	w.data = w.data[n:]
	if !w.done && len(w.data) <= maxObjectBytes {
		want := int64(2*maxObjectBytes - bytes.MinRead - len(w.data))
		w.buffer.Reset()
		w.buffer.Write(w.data)
		read, err := w.buffer.ReadFrom(io.LimitReader(w.text, want))
		w.data, w.done, w.err = w.buffer.Bytes(), read < want || err != nil, err
	}
}

// view returns the next bytes: one more than an object may have, or all that is left.
func (w *window) view() []byte { return w.data[:min(len(w.data), maxObjectBytes+1)] }

func (w *window) skipSpace() {
	view := w.view()
	w.skip(len(view) - len(trimSpace(view)))
}

// eat consumes white space, and then c if that comes next.
func (w *window) eat(c byte) bool {
	w.skipSpace()
	if len(w.data) == 0 || w.data[0] != c {
		return false
	}
	w.skip(1)
	return true
}

type countingReader struct {
	r     io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.count += int64(n); c.count > maxInputBytes {
		return n, errInputSize()
	}
	return n, err
}

func errInputSize() error {
	return fmt.Errorf("%w: larger than %d GiB", ErrLimit, maxInputBytes>>30)
}
