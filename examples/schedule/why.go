package main

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsched/flowsched"
)

// nodeCounts matches the sentence of a message that lists every rejection.
var nodeCounts = regexp.MustCompile(`0/\d+ nodes are available: .*?\.( |$)`)

var phrases = map[flowsched.Cause]string{
	flowsched.CauseUnschedulable:        "cordoned",
	flowsched.CauseTaint:                "tainted",
	flowsched.CauseNodeAffinity:         "not selected",
	flowsched.CauseNodeFeatures:         "without a needed feature",
	flowsched.CauseHostPort:             "with the port taken",
	flowsched.CauseTopologySpread:       "against topology spread",
	flowsched.CausePodAffinity:          "against pod affinity",
	flowsched.CausePodAntiAffinity:      "against pod anti-affinity",
	flowsched.CauseExistingAntiAffinity: "against others' anti-affinity",
	flowsched.CauseNominatedPod:         "held for a nominated pod",
}

// why returns a pod's message. On a cluster with many taints that runs to several
// lines, so a long one has its node counts merged, those that came closest first.
func why(p flowsched.Pending) string {
	const oneLine = 120
	at := nodeCounts.FindStringIndex(p.Message)
	if at == nil || len(p.Message) <= oneLine {
		return p.Message
	}
	var counts []tally
	for _, r := range slices.Backward(p.Rejections) {
		phrase := cmp.Or(phrases[r.Cause], r.Detail, string(r.Cause))
		if r.Cause == flowsched.CauseResource {
			phrase = "short of " + r.Detail
		}
		if r.Cause == flowsched.CauseReserved {
			phrase = "reserved for " + r.Detail
		}
		if i := slices.IndexFunc(counts, func(t tally) bool { return t.Name == phrase }); i >= 0 {
			counts[i].Count += r.Nodes
		} else {
			counts = append(counts, tally{phrase, r.Nodes})
		}
	}
	text := "no node fits: " + list(counts) + ". "
	if p.Nearest != nil {
		var missing []string
		for _, name := range slices.Sorted(maps.Keys(p.Nearest.Missing)) {
			missing = append(missing, new(p.Nearest.Missing[name]).String()+" "+string(name))
		}
		text += p.Nearest.Node + " comes closest, and lacks " + strings.Join(missing, " and ") + ". "
	}
	if at[0] == 0 {
		text = "N" + text[1:]
	}
	return strings.TrimSpace(p.Message[:at[0]] + text + p.Message[at[1]:])
}
