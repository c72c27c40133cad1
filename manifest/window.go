package manifest

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// window is a view of a stream that always reaches past the largest object allowed,
// so that objects can be found with plain slice operations. Slices of it stay valid.
type window struct {
	source countingReader
	text   io.Reader
	data   []byte // not yet consumed
	line   int    // of data[0]
	done   bool   // data holds all that is left
	err    error  // why the stream ended early
}

func newWindow(r io.Reader) *window {
	w := &window{source: countingReader{r: r}, line: 1}
	w.text = transform.NewReader(&w.source, unicode.BOMOverride(transform.Nop))
	w.take(0)
	return w
}

// take consumes n bytes and returns them.
func (w *window) take(n int) []byte {
	taken := w.data[:n:n]
	w.data = w.data[n:]
	w.line += bytes.Count(taken, []byte{'\n'})
	if !w.done && len(w.data) <= maxObjectBytes {
		const step = 4 * maxObjectBytes
		var buf bytes.Buffer
		if w.source.count > 0 {
			buf.Grow(len(w.data) + step + bytes.MinRead)
		}
		buf.Write(w.data)
		read, err := buf.ReadFrom(io.LimitReader(w.text, step))
		w.data, w.done, w.err = buf.Bytes(), read < step || err != nil, err
	}
	return taken
}

// view returns the next bytes: one more than an object may have, or all that is left.
func (w *window) view() []byte { return w.data[:min(len(w.data), maxObjectBytes+1)] }

func (w *window) skipSpace() {
	view := w.view()
	w.take(len(view) - len(trimSpace(view)))
}

// eat consumes white space, and then c if that comes next.
func (w *window) eat(c byte) bool {
	w.skipSpace()
	if len(w.data) == 0 || w.data[0] != c {
		return false
	}
	w.take(1)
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
