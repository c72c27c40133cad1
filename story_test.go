package flowsched_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/testkit"
)

var rewriteStories = flag.Bool("update", false, "rewrite the expected lines of the stories")

// TestStories plays the files in testdata/stories, whose README gives the format.
func TestStories(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/stories/*.txt")) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, s := string(must(os.ReadFile(path))), &story{T: t}
			s.restart(nil)
			for line := range strings.Lines(text) {
				if !strings.HasPrefix(line, ">") {
					s.told.WriteString(line)
					s.play(strings.TrimSpace(line))
				}
			}
			if *rewriteStories {
				ok(t, os.WriteFile(path, []byte(s.told.String()), 0o600))
			} else {
				want(t, "story", text, s.told.String())
			}
		})
	}
}

// story is one file being played.
type story struct {
	*testing.T
	*flowsched.Scheduler
	config flowsched.Config
	plan   *flowsched.Plan
	saved  *flowsched.Scheduler
	told   strings.Builder

	catalog []metav1.Object
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.told, "> "+format+"\n", args...) }

var span = regexp.MustCompile(`\[(\d+)\.\.(\d+)\]`)

func (s *story) play(line string) {
	if m := span.FindStringSubmatch(line); m != nil && !strings.HasPrefix(line, "#") {
		for i := must(strconv.Atoi(m[1])); i <= must(strconv.Atoi(m[2])); i++ {
			s.play(strings.NewReplacer(m[0], strconv.Itoa(i), "$", strconv.Itoa(i)).Replace(line))
		}
		return
	}
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "", "#":
	case "new":
		s.restart(strings.Fields(rest))
	case "reload":
		objects := s.Snapshot()
		s.restart(strings.Fields(rest))
		ok(s, s.Load(objects))
	case "save":
		s.saved = s.Fork()
	case "restore":
		s.Scheduler = s.saved.Fork()
	case "plan":
		s.makePlan()
	case "round":
		s.makePlan()
		ok(s, s.Assume(s.plan))
	case "assume":
		s.assume()
	case "template", "provision", "drain", "consolidate", "defragment":
		s.playFleet(verb, rest)
	case "shares":
		s.tellShares()
	case "forget":
		s.Forget(flowsched.PodRef{Name: rest})
	case "hold":
		name, node, _ := strings.Cut(rest, " ")
		s.Hold(flowsched.PodRef{Name: name}, node)
	case "forget-eviction":
		s.ForgetEviction(flowsched.PodRef{Name: rest})
	case "delete":
		ok(s, s.Delete(s.object(rest)))
	default:
		ok(s, s.Upsert(s.object(line)))
	}
}

func (s *story) assume() {
	before := must(s.Plan(s.Context()))
	err := s.Assume(s.plan)
	if !errors.Is(err, flowsched.ErrStale) {
		ok(s, err)
		s.say("assumed")
		return
	}
	s.say("%v", err)
	want(s, "plan after a refused Assume", before, must(s.Plan(s.Context())))
}

func (s *story) object(line string) metav1.Object {
	obj, err := testkit.Parse(line)
	if err != nil {
		s.Fatalf("%s: %v", line, err)
	}
	return obj
}

func (s *story) restart(settings []string) {
	s.config, s.catalog = flowsched.Config{Selectors: flowsched.Selectors}, nil
	for _, setting := range settings {
		if setting == "preempt" {
			s.config.Preempt = true
		} else if seconds, timed := strings.CutPrefix(setting, "now="); timed {
			s.config.Now = func() time.Time { return testkit.Start().Add(must(time.ParseDuration(seconds + "s"))) }
		} else if setting == "no-cel" {
			s.config.Selectors = nil
		} else if name, named := strings.CutPrefix(setting, "as="); named {
			s.config.SchedulerName = name
		} else {
			ok(s, s.config.Policy.UnmarshalText([]byte(setting)))
		}
	}
	s.Scheduler = must(flowsched.New(s.config))
}

// makePlan also holds the plan to its promises, and to that of the same objects loaded afresh.
func (s *story) makePlan() {
	s.plan = must(s.Plan(s.Context()))
	ok(s, flowsched.VerifyWith(s.Snapshot(), s.plan, flowsched.Selectors))
	// The objects alone do not say which pods the caller holds back, leaves to another scheduler, or has no CEL for.
	if s.config.SchedulerName == "" && s.config.Selectors != nil && !slices.ContainsFunc(s.plan.Pending, func(p flowsched.Pending) bool { return p.Reason == flowsched.NotAdmitted }) {
		ok(s, flowsched.CheckPromises(s.Snapshot(), s.plan))
		want(s, "plan", must(flowsched.Schedule(s.Context(), s.Snapshot(), s.config)), s.plan)
	}
	for _, e := range s.plan.Evictions {
		verb := "evict"
		if e.Reclaimed {
			verb = "reclaim"
		}
		s.say("%s %s from %s for %s", verb, e.Name, e.Node, e.For.Name)
	}
	byNode := map[string][]string{}
	for _, p := range s.plan.Placements {
		text := []byte(p.Name)
		for _, b := range p.Claims {
			text = fmt.Appendf(text, "(%s:%s)", b.Claim, cmp.Or(b.Volume, "new"))
		}
		for _, d := range p.Devices {
			text = fmt.Appendf(text, "(%s:%s)", d.Request, d.Device)
		}
		byNode[p.Node] = append(byNode[p.Node], string(text))
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		s.say("%s gets %s", node, strings.Join(byNode[node], " "))
	}
	var names []string
	for i, p := range s.plan.Pending {
		names = append(names, p.Name)
		if i+1 == len(s.plan.Pending) || s.plan.Pending[i+1].Message != p.Message {
			s.say("%s: %s: %s", strings.Join(names, " "), p.Reason, p.Message)
			names = nil
		}
	}
	for _, r := range s.plan.Reservations {
		text := cmp.Or(r.Queue, strings.Join(r.Nodes, " ")) + " reserved for " + cmp.Or(r.Gang, r.For.Name)
		if r.BackfillSeconds > 0 {
			text += fmt.Sprintf(", but for pods that end in %d seconds", r.BackfillSeconds)
		}
		s.say("%s", text)
	}
	for _, warning := range s.plan.Warnings {
		s.say("warning: %s", warning)
	}
}

func (s *story) tellShares() {
	for _, q := range s.plan.Queues {
		if use, share, demand := q.Use[q.Dominant], q.Share[q.Dominant], q.Demand[q.Dominant]; q.Dominant != "" {
			s.say("%s: %s: uses %v, is due %v, wants %v", q.Name, q.Dominant, &use, &share, &demand)
		}
	}
}
