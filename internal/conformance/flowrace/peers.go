//go:build unix

package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

//go:embed peers
var sources embed.FS

// peer is a command that takes a DIMACS file and a limit in CPU seconds.
type peer struct {
	name    string
	command []string
}

// installPeers builds the peers in dir. LEMON's cost scaling comes first.
func installPeers(dir, python string) ([]peer, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	lemon := filepath.Join(dir, "lemon")
	build := exec.Command("g++", "-std=c++17", "-O3", "-march=native", "-DNDEBUG", "-o", lemon, filepath.Join(dir, "peers", "lemon.cc"))
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the LEMON peer, which needs g++ and liblemon-dev: %w\n%s", err, out)
	}
	peers := []peer{{"LEMON cost scaling", []string{lemon, "cs"}}, {"LEMON simplex", []string{lemon, "ns"}}}
	if python != "" {
		peers = append(peers, peer{"OR-Tools", []string{python, filepath.Join(dir, "peers", "or_tools.py")}})
	}
	return peers, nil
}

// time returns the peer's CPU seconds for a problem, or limit if it was stopped.
func (p peer) time(path string, limit float64, optimum int64) (float64, error) {
	cmd := exec.Command(p.command[0], slices.Concat(p.command[1:], []string{path, fmt.Sprint(limit)})...)
	cmd.Stderr = os.Stderr
	raw, err := cmd.Output()
	out := string(raw)
	exit, failed := errors.AsType[*exec.ExitError](err)
	if strings.HasPrefix(out, "s timeout") || failed && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPROF {
		return limit, nil
	} else if err != nil {
		return 0, err
	}
	if !strings.Contains(out, fmt.Sprintf("\ns %d\n", optimum)) {
		return 0, fmt.Errorf("did not find our cost %d: %.100q", optimum, out)
	}
	var seconds float64
	_, err = fmt.Sscanf(out, "c solve-seconds %g", &seconds)
	return seconds, err
}
