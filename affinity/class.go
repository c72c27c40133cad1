package affinity

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
)

// The labels that describe a pod's traffic and temper.
const (
	// BandwidthLabel is a pod's receive bandwidth: an unsigned decimal, in KB/s.
	BandwidthLabel = "networkRequirement"
	// CapacityLabel is the bandwidth that a node's pods share, in the same form.
	CapacityLabel = "networkCapacity"
	// ClassLabel is the name of a pod's [TaskClass].
	ClassLabel = "taskType"
)

// TaskClass says how a pod disturbs its neighbours and suffers from them. It is
// only ever a cost.
type TaskClass uint8

// The task classes.
const (
	Sheep  TaskClass = iota // undemanding; the default
	Rabbit                  // sensitive
	Devil                   // disruptive
	Turtle                  // barely interacts
)

// String returns the value of [ClassLabel] for the class.
func (c TaskClass) String() string {
	if c > Turtle {
		return "TaskClass(" + strconv.Itoa(int(c)) + ")"
	}
	return [...]string{"Sheep", "Rabbit", "Devil", "Turtle"}[c]
}

// Interference is the cost, from 10 to 1000, that one resident pod adds to a
// newcomer on its node. The figures are those of Firmament's CoCo cost model. An
// unknown class counts as Sheep.
func Interference(resident, newcomer TaskClass) int64 {
	switch {
	case resident == Turtle:
		return 50
	case newcomer == Turtle:
		return 10
	case resident == Rabbit && newcomer == Devil, resident == Devil && newcomer == Rabbit:
		return 1000
	case resident == Devil, newcomer == Devil, resident == Rabbit && newcomer == Rabbit:
		return 200
	case newcomer == Rabbit:
		return 100
	}
	return 50
}

func (r *reader) class() TaskClass {
	name, ok := r.pod.Labels[ClassLabel]
	if !ok {
		return Sheep
	}
	for c := range Turtle + 1 {
		if c.String() == name {
			return c
		}
	}
	r.warn("metadata.labels."+ClassLabel, fmt.Sprintf("%q is not Sheep, Rabbit, Devil or Turtle, and counts as Sheep", name))
	return Sheep
}

func (r *reader) bandwidth() int64 {
	text, ok := r.pod.Labels[BandwidthLabel]
	if !ok {
		return 0
	}
	n, ok := parseBandwidth(text)
	if !ok {
		r.fail("metadata.labels."+BandwidthLabel, fmt.Sprintf("%q is not a whole number of KB/s from 0 to 2^62", text))
	}
	return n
}

// BandwidthOf returns the bandwidth that the node's pods share, in KB/s. A node
// without [CapacityLabel] is not limited, and one with a malformed label has none.
func BandwidthOf(node *v1.Node) (capacity int64, limited bool) {
	text, limited := node.Labels[CapacityLabel]
	if limited {
		capacity, _ = parseBandwidth(text)
	}
	return capacity, limited
}

// parseBandwidth returns 0 for what is no number, and MaxAmount for what is above it.
func parseBandwidth(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return int64(min(n, uint64(MaxAmount))), err == nil && n < tooMuch
}
