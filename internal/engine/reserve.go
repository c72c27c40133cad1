package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/internal/rule/device"
)

// Reservations returns what a binder writes to the resource claims of a placed pod.
func (e *Engine) Reservations(placement model.Placement) ([]*device.Reservation, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	pod := find(e.state, placement.Ref)
	if pod == nil {
		return nil, stale(placement, "the pod is gone")
	}
	at := slices.IndexFunc(e.state.Rules, func(s rule.Store) bool { _, ok := s.(*device.Store); return ok })
	all, err := e.state.Rules[at].(*device.Store).Reservations(e.state.Scene(context.Background()), pod.Object, placement.Node, placement.Devices)
	if err != nil {
		return nil, stale(placement, fmt.Sprint(err))
	}
	return all, nil
}
