package engine

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
)

// alone returns an empty ledger for one pod, which is taken to be pending whatever it and its gang are.
func (e *Engine) alone(pod *v1.Pod) (*ledger.Ledger, *problem.Pod, error) {
	if pod == nil {
		return nil, nil, errors.New("the pod is nil")
	}
	options := e.options()
	options.NoGangs = true
	e.mu.Lock()
	defer e.mu.Unlock()
	subject := e.state.Read(pod)
	l, pods := e.ledgerFor(map[model.Key]*cluster.Pod{subject.Key: subject}, options)
	return l, pods[subject.Key], nil
}

// Fits returns the names of the nodes that would take a pod now.
func (e *Engine) Fits(pod *v1.Pod) ([]string, error) {
	l, subject, err := e.alone(pod)
	if err != nil {
		return nil, err
	}
	if hold := subject.Hold; hold != nil {
		return nil, fmt.Errorf("pod %v: %s: %s", subject.Key, hold.Reason, hold.Message)
	}
	names := []string{}
	for node := range l.Nodes {
		if l.Fits(subject.Class, int32(node)) {
			names = append(names, l.Nodes[node].Name)
		}
	}
	return names, nil
}

// Explain says why a node would not take a pod now, or returns nil if it would.
func (e *Engine) Explain(pod *v1.Pod, name string) (*Pending, error) {
	l, subject, err := e.alone(pod)
	if err != nil {
		return nil, err
	}
	switch node := l.Find(name); {
	case node < 0:
		return nil, errNoNode(name)
	case subject.Hold != nil:
		return &Pending{Ref: new(subject.Ref()), Why: because(subject.Hold.Reason, subject.Hold.Message)}, nil
	case !l.Fits(subject.Class, node):
		why := explain.Class(room.New(l), subject.Class, l.PerNode().NodesIn(node))
		return &Pending{Ref: new(subject.Ref()), Why: &Why{Reason: model.CannotFit, Explanation: why}}, nil
	}
	return nil, nil
}

func errNoNode(name string) error { return fmt.Errorf("there is no node %q", name) }

// FreeRoom returns what a node has left of each resource that it offers or that its pods take.
func (e *Engine) FreeRoom(name string) (v1.ResourceList, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	amounts, known := e.state.FreeRoom(name)
	if !known {
		return nil, errNoNode(name)
	}
	free := v1.ResourceList{}
	for name, amount := range amounts {
		free[name] = *model.Quantity(name, amount)
	}
	return free, nil
}
