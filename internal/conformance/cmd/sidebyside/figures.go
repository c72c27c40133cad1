package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// figures is the saved form of a run.
type figures struct {
	Seed  uint64  `json:"seed"`
	Scale float64 `json:"scale"`
	Runs  int     `json:"runs"`
	Go    string  `json:"go"`
	Arch  string  `json:"arch"`
	Cores int     `json:"cores"`
	Rows  []row   `json:"rows"`
}

type row struct {
	Name      string     `json:"name"`
	Nodes     int        `json:"nodes"`
	Pending   int        `json:"pending"`
	Upstream  result     `json:"kubeScheduler"`
	Flowsched result     `json:"flowsched"`
	InRounds  []inRounds `json:"inRounds,omitempty"`
}

// inRounds is flowsched's result when it gets so many pods at a time.
type inRounds struct {
	Size int `json:"size"`
	result
}

type result struct {
	Placed  int     `json:"placed"`
	Seconds float64 `json:"seconds"`
}

func (r row) speedUp() float64 { return r.Upstream.Seconds / r.Flowsched.Seconds }

// label is the name with nothing that Markdown, XML or a terminal would act on.
func (r row) label() string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("-._ ", c) {
			return c
		}
		return '?'
	}, r.Name)
}

func (f *figures) save(path string) error {
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

func loadFigures(path string) (*figures, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f figures
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(f.Rows) == 0 {
		return nil, fmt.Errorf("%s: no rows", path)
	}
	for _, r := range f.Rows {
		if r.Upstream.Seconds <= 0 || r.Flowsched.Seconds <= 0 || math.IsInf(r.speedUp(), 0) {
			return nil, fmt.Errorf("%s: row %q: seconds must be positive", path, r.Name)
		}
	}
	return &f, nil
}

// times writes a speed-up, with a decimal if it is small.
func times(x float64) string {
	p := message.NewPrinter(language.English)
	if x < 10 {
		return p.Sprintf("%.1f×", x)
	}
	return p.Sprintf("%.0f×", x)
}

func (f *figures) table() string {
	p := message.NewPrinter(language.English)
	text := "| Cluster | Nodes | Pending | kube-scheduler places | flowsched places | kube-scheduler s | flowsched s | Speed-up |\n" +
		"|---|--:|--:|--:|--:|--:|--:|--:|\n"
	lines := []string{text}
	for _, r := range f.Rows {
		lines = append(lines, p.Sprintf("| %s | %d | %d | %d | %d | %.2f | %.3f | %s |\n", r.label(), r.Nodes, r.Pending,
			r.Upstream.Placed, r.Flowsched.Placed, r.Upstream.Seconds, r.Flowsched.Seconds, times(r.speedUp())))
		for _, in := range r.InRounds {
			lines = append(lines, p.Sprintf("| … %d a round | | | | %d | | %.3f | %s |\n", in.Size, in.Placed, in.Seconds, times(r.Upstream.Seconds/in.Seconds)))
		}
	}
	return strings.Join(lines, "")
}

// chart draws a bar per row, on a linear scale from zero.
func (f *figures) chart() string {
	const width, left, longest, top, pitch = 720, 130, 510, 44, 26
	most := 1.0
	for _, r := range f.Rows {
		most = max(most, r.speedUp())
	}
	height := top + pitch*len(f.Rows) + 12
	lines := []string{
		fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">`, width, height),
		`<title>Speed-up over kube-scheduler</title>`,
		`<rect width="100%" height="100%" fill="#fff"/>`,
		fmt.Sprintf(`<text x="%d" y="26" font-size="15" font-weight="bold">Speed-up over kube-scheduler, on %d cores</text>`, left, f.Cores),
	}
	for i, r := range f.Rows {
		y, length := top+pitch*i, longest*r.speedUp()/most
		lines = append(lines,
			fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, r.label()),
			fmt.Sprintf(`<rect x="%d" y="%d" width="%.1f" height="18" fill="#326ce5"/>`, left, y, length),
			fmt.Sprintf(`<text x="%.1f" y="%d">%s</text>`, left+length+6, y+14, times(r.speedUp())))
	}
	return strings.Join(lines, "\n") + "\n</svg>\n"
}
