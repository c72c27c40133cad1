package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// The Binding API does not look at the node, so this file has the checks that a placement
// still holds when its request is about to be sent.

// nodesPerList keeps the URL of a list of nodes to a few kilobytes.
const nodesPerList = 100

// running calls a request off if the program has been told to stop.
func (c *controller) running() error {
	if c.stop.Err() != nil {
		return errCalledOff
	}
	return nil
}

// mayBegin calls a step off unless all of it still holds.
func (c *controller) mayBegin(s *step) error {
	for _, m := range s.members {
		if err := c.recheck(s, m); err != nil {
			return err
		}
	}
	return c.running()
}

// recheck calls a placement off if its pod is gone, or if its node would no longer take it.
func (c *controller) recheck(s *step, m *member) error {
	pod := c.cluster.unbound(m.PodRef)
	if pod == nil {
		return errCalledOff
	}
	if c.cluster.undisturbed(m.Node, s.version) {
		return nil
	}
	without := c.scheduler.Fork()
	without.Forget(m.PodRef)
	for _, v := range s.victims {
		_ = without.Delete(v.pod) // the scheduler has taken this pod before
	}
	for _, r := range m.reserved {
		if r.Extended != nil {
			_ = without.Delete(r.Claim) // which has a name, and would keep the pod from every node
		}
	}
	if why, err := without.Explain(pod, m.Node); why != nil || err != nil {
		return errCalledOff
	}
	// It may count on quota that another step's victims still hold.
	if s.rationed && s.version == 0 && without.Assume(&flowsched.Plan{Placements: []flowsched.Placement{m.Placement}}) != nil {
		return errCalledOff
	}
	return nil
}

// confirmNodes reports whether the server has the step's nodes as the watch has shown them,
// since that may be behind. It finds them by the hostname label that every kubelet sets.
func (c *controller) confirmNodes(ctx context.Context, s *step) bool {
	hostname := func(m *member) string {
		if node := c.cluster.node(m.Node).Node; node != nil {
			return node.Labels[v1.LabelHostname]
		}
		return ""
	}
	for members := range slices.Chunk(s.members, nodesPerList) {
		var hosts []string
		for _, m := range members {
			hosts = append(hosts, hostname(m))
		}
		hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
		if len(hosts) == 0 {
			continue
		}
		list, err := c.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: v1.LabelHostname + " in (" + strings.Join(hosts, ",") + ")"})
		if err != nil {
			members[0].err = fmt.Errorf("reading node %s: %w", members[0].Node, err)
			return false
		}
		for _, m := range members {
			i := slices.IndexFunc(list.Items, func(node v1.Node) bool { return node.Name == m.Node })
			if hostname(m) != "" && (i < 0 || !sameTerms(&list.Items[i], c.cluster.node(m.Node).Node)) {
				m.err = fmt.Errorf("node %s has changed since it was chosen", m.Node)
				return false
			}
		}
	}
	return true
}
