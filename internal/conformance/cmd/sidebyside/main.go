// Command sidebyside runs kube-scheduler and flowsched on the same clusters, in one
// process and one after the other, and prints a Markdown table of the results.
//
//	sidebyside [-scenario NAME,...] [-seed N] [-scale X] [-runs N] [-round N]... [-save FILE] [-svg FILE] [FILE...]
//	sidebyside -load FILE [-svg FILE]
//
// Each FILE is a manifest that holds one cluster. With neither files nor -scenario,
// every scenario runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/manifest"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "sidebyside:", err)
		os.Exit(2)
	}
}

type options struct {
	scenarios       []string
	files           []string
	seed            uint64
	scale           float64
	runs            int
	rounds          []int
	save, load, svg string
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("sidebyside", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Func("scenario", "comma-separated `names`, from "+strings.Join(synth.Names(), ","), func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			if !slices.Contains(synth.Names(), name) {
				return fmt.Errorf("no scenario %q", name)
			}
			o.scenarios = append(o.scenarios, name)
		}
		return nil
	})
	flags.Uint64Var(&o.seed, "seed", 1, "random seed of the scenarios")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the scenarios' nodes and pods")
	flags.IntVar(&o.runs, "runs", 5, "report the median of this many runs of flowsched; kube-scheduler runs once")
	flags.Func("round", "also give flowsched the pods this `many` at a time; may be repeated", func(text string) error {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 {
			return errors.New("want a whole number above zero")
		}
		o.rounds = append(o.rounds, size)
		return nil
	})
	flags.StringVar(&o.save, "save", "", "write the figures to this JSON `file`")
	flags.StringVar(&o.load, "load", "", "run nothing, and read the figures from this JSON `file`")
	flags.StringVar(&o.svg, "svg", "", "draw the speed-ups in this `file`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.files = flags.Args()
	switch {
	case o.runs < 1:
		return o, errors.New("-runs must be at least 1")
	case o.load != "" && len(o.files)+len(o.scenarios)+len(o.save) > 0:
		return o, errors.New("-load runs nothing, so it takes no scenario, file or -save")
	case len(o.files)+len(o.scenarios) == 0:
		o.scenarios = synth.Names()
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	var f *figures
	if o.load != "" {
		f, err = loadFigures(o.load)
	} else {
		f, err = raceAll(ctx, o, stderr)
	}
	if err != nil {
		return err
	}
	if _, err := io.WriteString(stdout, f.table()); err != nil || o.svg == "" {
		return err
	}
	return os.WriteFile(o.svg, []byte(f.chart()), 0o666)
}

// raceAll saves the figures after every cluster, since a full run takes many minutes.
func raceAll(ctx context.Context, o options, progress io.Writer) (*figures, error) {
	f := &figures{Seed: o.seed, Scale: o.scale, Runs: o.runs, Go: runtime.Version(), Arch: runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	for i, name := range slices.Concat(o.scenarios, o.files) {
		_, _ = fmt.Fprintf(progress, "running %q\n", name)
		var s *model.Snapshot
		var err error
		if i < len(o.scenarios) {
			s, err = generate(name, o.seed, o.scale)
		} else {
			s, err = read(name)
			name = strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
		}
		if err != nil {
			return nil, err
		}
		r, err := race(ctx, s, o)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		r.Name = name
		f.Rows = append(f.Rows, r)
		if o.save != "" {
			if err := f.save(o.save); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

// generate decodes each pod anew, so that replicas do not share their strings as
// generated ones do. That would flatter whoever compares or hashes them.
func generate(name string, seed uint64, scale float64) (*model.Snapshot, error) {
	s, err := synth.Build(name, seed, scale)
	if err != nil {
		return nil, err
	}
	for _, pod := range s.Pods {
		data, err := pod.Marshal()
		if err != nil {
			return nil, err
		}
		pod.Reset()
		if err := pod.Unmarshal(data); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func read(path string) (*model.Snapshot, error) {
	result, err := manifest.Load(manifest.Options{}, manifest.Path(path))
	if err != nil {
		return nil, err
	}
	s, err := flowsched.NewSnapshot(result.Objects...)
	return (*model.Snapshot)(s), err
}
