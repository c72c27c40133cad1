package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// selectors keeps the compiled expressions, which outlast an inventory. Forks share it.
type selectors struct {
	compile affinity.SelectorCompiler

	mu       sync.Mutex
	compiled map[string]compiled
}

type compiled struct {
	selects affinity.DeviceSelector
	err     error
}

// unsupported is an error about something that cannot be evaluated, rather than about something malformed.
type unsupported struct{ error }

var errNoCompiler = unsupported{errors.New("CEL is not linked: import github.com/flowsched/flowsched/affinity/cel and set Config.Selectors to cel.NewCompiler()")}

func (s *selectors) get(expression string) compiled {
	if s.compile == nil {
		return compiled{err: errNoCompiler}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return remember(&s.compiled, expression, func() (c compiled) {
		c.selects, c.err = s.compile(expression)
		if c.err != nil {
			c.err = fmt.Errorf("selector %q does not compile: %w", expression, c.err)
		}
		return c
	})
}

// selection is the verdict of a list of selectors, each of which sees only what those before it select.
type selection struct {
	selected labels.Bitset // devices
	// troubled is the nodes whose slices have a device on which a selector fails, as err says of the first.
	troubled labels.Bitset
	err      error
}

// selection returns the verdict of some expressions. The caller holds the lock.
func (x *inventory) selection(ctx context.Context, s *selectors, expressions []string) *selection {
	return remember(&x.selections, string(model.AppendText(nil, expressions...)), func() *selection {
		last := len(expressions) - 1
		if last < 0 {
			all := &selection{selected: labels.NewBitset(len(x.devices)), troubled: labels.NewBitset(len(x.hosts))}
			for d := range x.devices {
				if len(*x.devices[d].readers) > 0 {
					all.selected.Add(d)
				}
			}
			return all
		}
		before, c := x.selection(ctx, s, expressions[:last]), s.get(expressions[last])
		after := &selection{labels.NewBitset(len(x.devices)), before.troubled.Clone(), before.err}
		for d := range before.selected.All() {
			e, selected, err := &x.devices[d], false, c.err
			if err == nil && ctx.Err() == nil {
				selected, err = c.selects(e.slice.Spec.Driver, e.Device)
			}
			if err != nil && c.err == nil && after.err == nil {
				after.err = fmt.Errorf("selector %q fails on device %v: %w", expressions[last], e.id(), err)
			}
			if errors.Is(err, affinity.ErrCostLimit) { // which takes too long to find out for each device
				c.err = err
			}
			if err != nil {
				after.trouble(e, err)
			} else if selected {
				after.selected.Add(d)
			}
		}
		return after
	})
}

func (s *selection) trouble(e *device, err error) {
	if s.err == nil {
		s.err = err
	}
	for _, node := range *e.readers {
		s.troubled.Add(int(node))
	}
}

// match is what a request asks of each single device, whatever is in use.
type match struct {
	selection               // less the devices whose capacities could never serve it
	usable    labels.Bitset // those of them whose taints it tolerates
	portions  [][]int64     // by profile: what a grant takes of a shareable device

	selectedOn, usableOn []int32 // by node
	drivers              []int32 // of the usable devices
	least                int64   // part of one of them that a grant takes, where a whole one is wholeDevice
	exclusive            bool    // none of them is shareable
	counted              bool    // some draw on counters
}

// match returns the match of a request, given its class's expressions and its own. The caller holds the lock.
func (x *inventory) match(ctx context.Context, s *selectors, expressions []string, r *resourcev1.ExactDeviceRequest) *match {
	terms, _ := (&resourcev1.ExactDeviceRequest{Tolerations: r.Tolerations, Capacity: r.Capacity}).Marshal() // which has no field that can fail
	return remember(&x.matches, string(model.AppendText(terms, expressions...)), func() *match {
		selection := x.selection(ctx, s, expressions)
		m := &match{
			usable: labels.NewBitset(len(x.devices)), portions: make([][]int64, len(x.profiles)), least: wholeDevice, exclusive: true,
		}
		m.selected, m.troubled, m.err = labels.NewBitset(len(x.devices)), selection.troubled.Clone(), selection.err
		for i, p := range x.profiles {
			m.portions[i] = p.portion(r.Capacity)
		}
		for d := range selection.selected.All() {
			x.admit(m, d, r.Tolerations)
		}
		m.selectedOn, m.usableOn = x.countByNode(m.selected), x.countByNode(m.usable)
		return m
	})
}

// admit enters a device that the selectors have selected.
func (x *inventory) admit(m *match, d int, tolerations []resourcev1.DeviceToleration) {
	e := &x.devices[d]
	if m.portions[e.profile] == nil {
		return
	}
	if field := e.unsupportedField(); field != "" {
		m.trouble(e, unsupported{fmt.Errorf("device %v has %s, which is not supported", e.id(), field)})
		return
	}
	m.selected.Add(d)
	if !e.tolerated(tolerations) {
		return
	}
	m.usable.Add(d)
	if len(m.drivers) == 0 || m.drivers[len(m.drivers)-1] != e.driver { // the devices are in the order of their drivers
		m.drivers = append(m.drivers, e.driver)
	}
	if e.shareable {
		m.exclusive, m.least = false, min(m.least, partsOf(x.profiles[e.profile].fraction(m.portions[e.profile])))
	}
	m.counted = m.counted || e.pool >= 0
}

// unsupportedField names a field of a feature that is off by default, if the device has one.
func (d *device) unsupportedField() string {
	switch {
	case len(d.NodeAllocatableResources) > 0:
		return "nodeAllocatableResources"
	case len(d.slice.Spec.SkipNodeOperations) > 0:
		return "skipNodeOperations"
	}
	return ""
}

func (d *device) tolerated(tolerations []resourcev1.DeviceToleration) bool {
	return !slices.ContainsFunc(d.taints, func(t resourcev1.DeviceTaint) bool { return repels(t, tolerations) })
}

func repels(taint resourcev1.DeviceTaint, tolerations []resourcev1.DeviceToleration) bool {
	if taint.Effect != resourcev1.DeviceTaintEffectNoSchedule && taint.Effect != resourcev1.DeviceTaintEffectNoExecute {
		return false
	}
	return !slices.ContainsFunc(tolerations, func(t resourcev1.DeviceToleration) bool {
		equal := (t.Operator == "" || t.Operator == resourcev1.DeviceTolerationOpEqual) && t.Value == taint.Value
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (equal || t.Operator == resourcev1.DeviceTolerationOpExists)
	})
}

func (x *inventory) countByNode(devices labels.Bitset) []int32 {
	counts := make([]int32, len(x.hosts))
	for node := range x.hosts {
		for range x.hosts[node].among(devices) {
			counts[node]++
		}
	}
	return counts
}

// portion returns what a grant takes of a device, or nil for all of it.
func (m *match) portion(e *device) []int64 {
	if e.shareable {
		return m.portions[e.profile]
	}
	return nil
}
