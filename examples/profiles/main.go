// Profiles picks each node's tuning profile from Tuned objects, machine config
// pools, nodes and pods, and says which rule won.
//
// Usage:
//
//	go run ./examples/profiles [-o table|json] [FILE...]
//
// A FILE is JSON or YAML, a folder of such files, or - for standard input. With
// none, it reads a small built-in cluster. The exit status is 2 on bad input.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/examples/internal/cli"
	"github.com/flowsched/flowsched/labels/profile"
	"github.com/flowsched/flowsched/manifest"
)

//go:embed demo.yaml
var demo string

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("profiles [-o table|json] [FILE...]", flag.ContinueOnError)
	flags.SetOutput(stderr)
	write := writeTable
	flags.Func("o", "output `format`: table (the default) or json", func(format string) error {
		switch format {
		case "table":
			write = writeTable
		case "json":
			write = writeJSON
		default:
			return errors.New("want table or json")
		}
		return nil
	})
	files, err := cli.Parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	fail := cli.Failing("profiles", stderr)

	if len(files) == 0 {
		_, _ = fmt.Fprintln(stderr, "No FILE given: showing the built-in demo, examples/profiles/demo.yaml.")
		files, stdin = []string{"-"}, strings.NewReader(demo)
	}
	input, err := cli.Load(files, stdin, stderr, manifest.Options{})
	if err != nil {
		return fail(2, err)
	}
	choices, warnings, err := choose(input.Objects)
	if err != nil {
		return fail(2, err)
	}
	if err := write(stdout, choices); err != nil {
		return fail(1, err)
	}
	cli.Warn(stderr, warnings)
	return 0
}

func choose(objects []metav1.Object) (choices []profile.NodeChoice, warnings []string, err error) {
	rules, err := compile(objects)
	if err != nil {
		return nil, nil, err
	}
	var tracker profile.Tracker
	for _, object := range objects {
		switch o := object.(type) {
		case *v1.Node:
			tracker.SetNode(o)
		case *v1.Pod:
			tracker.SetPod(o)
		}
	}
	choices, err = tracker.ChooseAll(rules)
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("%v; such nodes get %s", err, profile.Fallback))
	}
	if len(choices) == 0 {
		warnings = append(warnings, "the input has no nodes; try: kubectl get nodes,pods,tuned,mcp -A -o yaml")
	}
	for _, c := range choices {
		for _, tie := range c.Ties {
			warnings = append(warnings, fmt.Sprintf("node %s: %s (%s) has the same priority as the winner, %s (%s)",
				c.Node, tie, tie.Profile, c.Rule, c.Profile))
		}
	}
	return choices, warnings, nil
}

func compile(objects []metav1.Object) (*profile.Rules, error) {
	tuneds, pools, err := profile.Read(objects...)
	if err != nil {
		return nil, err
	}
	if _, err := profile.Merge(tuneds); err != nil {
		return nil, err
	}
	// Only a cluster with a hosted control plane labels its nodes with a node pool.
	if slices.ContainsFunc(objects, func(o metav1.Object) bool { return o.GetLabels()[profile.NodePoolLabel] != "" }) {
		return profile.CompileHosted(tuneds)
	}
	return profile.Compile(tuneds, pools)
}

func writeJSON(w io.Writer, choices []profile.NodeChoice) error {
	return cli.WriteJSON(w, map[string][]profile.NodeChoice{"nodes": choices})
}

func writeTable(w io.Writer, choices []profile.NodeChoice) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NODE\tPROFILE\tRULE\tPRIORITY\tPOOL") // Flush reports errors
	for _, c := range choices {
		rule, priority, pool := "none", "-", "-"
		if c.Rule != nil {
			rule = c.Rule.String()
			if c.Rule.Priority != nil {
				priority = fmt.Sprint(*c.Rule.Priority)
			}
		}
		if name := c.Pool + c.NodePool; name != "" { // at most one is set
			pool = name
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cli.Text(c.Node), cli.Text(c.Profile), cli.Text(rule), priority, cli.Text(pool))
	}
	return table.Flush()
}
