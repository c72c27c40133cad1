// Package cli holds what the example programs share: reading their FILE arguments,
// and printing users' text safely.
package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/term"

	"github.com/flowsched/flowsched/manifest"
)

// Load reads files, folders and, for "-", stdin. It prints warnings to stderr, and
// progress too if that is a terminal. Rejected pods are left to the caller.
func Load(args []string, stdin io.Reader, stderr io.Writer, opts manifest.Options) (*manifest.Result, error) {
	sources := make([]manifest.Source, len(args))
	for i, arg := range args {
		if arg == "-" {
			sources[i] = manifest.Stream("stdin", stdin)
		} else {
			sources[i] = manifest.Path(arg)
		}
	}
	opts.RequireInput = true
	status := statusLine{w: stderr}
	if f, ok := stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		opts.Progress = status.show
	}
	result, err := manifest.Load(opts, sources...)
	status.print("")
	if err != nil {
		return nil, err
	}
	Warn(stderr, result.Warnings)
	return result, nil
}

// Warn prints the first few warnings, and how many more there are.
func Warn(stderr io.Writer, warnings []string) {
	const most = 10
	for _, text := range warnings[:min(len(warnings), most)] {
		_, _ = fmt.Fprintln(stderr, "warning:", Text(text))
	}
	if len(warnings) > most {
		_, _ = fmt.Fprintf(stderr, "warning: and %d more\n", len(warnings)-most)
	}
}

// statusLine is a line that is overwritten in place.
type statusLine struct {
	w     io.Writer
	width int
}

func (s *statusLine) show(name string, read, size int64) {
	const megabyte = 1_000_000
	if read < megabyte {
		return
	}
	text := fmt.Sprintf("reading %.40s: %d MB", Text(filepath.Base(name)), read/megabyte)
	if size > 0 {
		text += fmt.Sprintf(" of %d", size/megabyte)
	}
	s.print(text)
}

func (s *statusLine) print(text string) {
	if s.width > 0 || text != "" {
		_, _ = fmt.Fprintf(s.w, "%-*s\r", s.width, text)
		s.width = len(text)
	}
}
