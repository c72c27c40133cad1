package verify_test

import "testing"

const web = "metadata: {labels: {app: web}}"

func required(kind, terms string) string {
	return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [" + terms + "]}}"
}

func webBy(key string) string {
	return "topologyKey: " + key + ", labelSelector: {matchLabels: {app: web}}"
}

func TestNodeFilters(t *testing.T) {
	port := func(fields string) string { return spec("containers: [{name: c, ports: [{" + fields + "}]}]") }
	tell(t, violations, []story{
		{
			name: "cordon", a: "spec: {unschedulable: true}", pods: []string{"p", "q " + spec("tolerations: [{operator: Exists}]")},
			good: "q@a p@b", bad: "p@a", want: "p a NodeUnschedulable",
		},
		{
			name: "taint", a: "spec: {taints: [{key: k, value: v, effect: NoExecute}, {key: soft, effect: PreferNoSchedule}]}",
			pods: []string{"p " + spec("tolerations: [{key: k, value: w}]"), "q " + spec("tolerations: [{key: k, value: v}]")},
			good: "q@a", bad: "p@a", want: "p a Taint",
		},
		{name: "node selector", pods: []string{"p " + spec("nodeSelector: {zone: z2}")}, good: "p@c", bad: "p@a", want: "p a NodeAffinity"},
		{
			name: "node affinity",
			pods: []string{"p " + spec(`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
				{matchFields: [{key: metadata.name, operator: In, values: [b]}]}]}}}`)},
			good: "p@b", bad: "p@a", want: "p a NodeAffinity",
		},
		{
			name: "declared feature", a: "status: {declaredFeatures: [UserNamespacesHostNetworkSupport]}",
			pods: []string{"p " + spec("hostNetwork: true, hostUsers: false")}, good: "p@a", bad: "p@b", want: "p b NodeFeatures",
		},
		{
			name: "host port",
			pods: []string{"r@a " + port("hostPort: 80"), "p " + port("hostPort: 80, hostIP: 192.0.2.1"), "q " + port("hostPort: 80, protocol: UDP")},
			good: "q@a p@b", bad: "p@a", want: "p a HostPort",
		},
		{
			name: "host network", pods: []string{"p " + port("hostPort: 80"), "q " + spec("hostNetwork: true, containers: [{name: c, ports: [{containerPort: 80}]}]")},
			good: "q@a p@b", bad: "q@a p@a", want: "p a HostPort",
		},
	})
}

func TestResources(t *testing.T) {
	const (
		sidecar = "{name: s, restartPolicy: Always, resources: {requests: {cpu: 2}}}"
		setup   = "{name: i, resources: {requests: {cpu: 3}}}"
	)
	tell(t, violations, []story{
		{name: "placements add up", pods: []string{"p " + spec(cpu("3")), "q " + spec(cpu("1001m"))}, good: "p@a q@b", bad: "p@a q@a", want: "q a Resource"},
		{name: "evictions come first", pods: []string{"r@a " + spec(cpu("3")), "p " + spec(cpu("2"))}, good: "p@a -r", bad: "p@a", want: "p a Resource"},
		{
			name: "finished pods take no room, terminating ones do",
			pods: []string{"f@b status: {phase: Failed}, " + spec(cpu("4")), `r@a metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, ` + spec(cpu("4")), "p " + spec(cpu("1"))},
			good: "p@b", bad: "p@a", want: "p a Resource",
		},
		{
			name: "no request passes an overfull node", pods: []string{"r@a " + spec(cpu("5")), "p " + spec(cpu("1m")), "q " + spec(cpu("0"))},
			good: "q@a", bad: "p@a", want: "p a Resource",
		},
		{name: "pod slots", a: "status: {allocatable: {pods: 1}}", pods: []string{"p", "q"}, good: "p@a q@b", bad: "p@a q@a", want: "q a Resource"},
		{
			name: "a limit stands in for a request", a: "status: {allocatable: {example.com/gpu: 1}}",
			pods: []string{"p " + spec("containers: [{name: c, resources: {limits: {example.com/gpu: 1}}}]")}, good: "p@a", bad: "p@b", want: "p b Resource",
		},
		{
			name: "a sidecar adds to later init containers",
			pods: []string{"p " + spec("initContainers: ["+sidecar+", "+setup+"]"), "q " + spec("initContainers: ["+setup+", "+sidecar+"]")},
			good: "q@a", bad: "p@a", want: "p a Resource",
		},
		{
			name: "pod-level limit and overhead", a: "status: {allocatable: {cpu: 5}}",
			pods: []string{"p " + spec("resources: {limits: {cpu: 4}}, overhead: {cpu: 1}")}, good: "p@a", bad: "p@b", want: "p b Resource",
		},
		{
			name: "a shrinking pod holds what it has",
			pods: []string{"r@a status: {containerStatuses: [{name: c, allocatedResources: {cpu: 3}}]}, " + spec(cpu("1")), "p " + spec(cpu("2"))},
			good: "p@b", bad: "p@a", want: "p a Resource",
		},
		{name: "a huge request does not wrap", pods: []string{"p " + spec(cpu("18446744073709552"))}, good: "?p", bad: "p@a", want: "p a Resource"},
		{
			name: "bandwidth", a: `metadata: {labels: {networkCapacity: "700"}}`,
			pods: []string{`p metadata: {labels: {networkRequirement: "400"}}`, `q metadata: {labels: {networkRequirement: "400"}}`},
			good: "p@b q@b", bad: "p@a q@a", want: "q a Resource",
		},
	})
}

func TestInterPodFilters(t *testing.T) {
	near, apart := spec(required("podAffinity", "{"+webBy("zone")+"}")), spec(required("podAntiAffinity", "{"+webBy("zone")+"}"))
	spread := func(options string) string {
		return web + ", " + spec("topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, "+options+"}]")
	}
	tell(t, violations, []story{
		{name: "affinity", pods: []string{"r@a " + web, "p " + near}, good: "p@b", bad: "p@c", want: "p c PodAffinity"},
		{name: "affinity wants its partner first", pods: []string{"q " + web, "p " + near}, good: "q@a p@a", bad: "p@a q@a", want: "p a PodAffinity"},
		{name: "affinity to an evicted pod", pods: []string{"r@a " + web, "p " + near}, good: "p@a", bad: "-r p@a", want: "p a PodAffinity"},
		{name: "the first of its kind goes anywhere", pods: []string{"p " + web + ", " + near, "q " + web + ", " + near}, good: "p@a q@b", bad: "p@a q@c", want: "q c PodAffinity"},
		{name: "anti-affinity", pods: []string{"r@a " + web, "p " + apart}, good: "p@c", bad: "p@b", want: "p b PodAntiAffinity"},
		{name: "anti-affinity is symmetric", pods: []string{"r@a " + apart, "p " + web}, good: "p@c", bad: "p@b", want: "p b ExistingAntiAffinity"},
		{
			name: "terms stay in their namespace unless told",
			pods: []string{
				"r@a metadata: {namespace: other, labels: {app: web}}", "q " + apart,
				"p " + spec(required("podAntiAffinity", "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}, "+webBy("zone")+"}")),
			},
			good: "q@a", bad: "p@a", want: "p a PodAntiAffinity",
		},
		{
			name: "label keys",
			pods: []string{
				"r@a metadata: {labels: {app: web, rev: one}}", "s@c metadata: {labels: {app: web, rev: two}}",
				"p metadata: {labels: {rev: one}}, " + spec(required("podAntiAffinity", "{matchLabelKeys: [rev], "+webBy("zone")+"}")),
			},
			good: "p@c", bad: "p@a", want: "p a PodAntiAffinity",
		},
		{
			name: "spread holds at every step", pods: []string{"p " + spread(webBy("zone")), "q " + spread(webBy("zone")), "s " + spread(webBy("zone"))},
			good: "p@a s@c q@b", bad: "p@a q@b s@c", want: "q b TopologySpread",
		},
		{
			name: "spread counts tainted nodes unless told", a: "spec: {taints: [{key: k, effect: NoSchedule}]}",
			pods: []string{"r@b " + web, "s@c " + web, "p " + spread(webBy("host")), "q " + spread("nodeTaintsPolicy: Honor, "+webBy("host"))},
			good: "q@b", bad: "p@b", want: "p b TopologySpread",
		},
		{
			name: "too few domains", pods: []string{"r@b " + web, "s@c " + web, "p " + spread("minDomains: 3, "+webBy("zone")), "q " + spread("minDomains: 2, "+webBy("zone"))},
			good: "q@b", bad: "p@b", want: "p b TopologySpread",
		},
		{name: "spread needs its key", a: "metadata: {labels: {rack: r}}", pods: []string{"p " + spread(webBy("rack"))}, good: "p@a", bad: "p@b", want: "p b TopologySpread"},
	})
}

func TestNominatedPods(t *testing.T) {
	const nominated = "status: {nominatedNodeName: a}, "
	pods := []string{"n " + nominated + spec(cpu("3")), "p " + spec(cpu("2")), "urgent " + spec("priority: 1", cpu("2"))}
	tell(t, violations, []story{
		{name: "room is kept from equals only", pods: pods, good: "urgent@a", bad: "p@a", want: "p a NominatedPod"},
		{name: "room is kept until the pod is placed", pods: pods, good: "n@b p@a", bad: "p@a n@b", want: "p a NominatedPod"},
		{
			name: "another scheduler's pod counts only if the plan covers it", pods: []string{"n " + nominated + spec("schedulerName: other", cpu("3")), pods[1]},
			good: "p@a", bad: "p@a ?n", want: "p a NominatedPod",
		},
		{name: "the pod may take its own room", pods: pods, good: "n@a", bad: "p@a", want: "p a NominatedPod"},
		{
			name: "its anti-affinity guards its node only", pods: []string{"n " + nominated + spec(required("podAntiAffinity", "{"+webBy("zone")+"}")), "p " + web},
			good: "p@b", bad: "p@a", want: "p a NominatedPod",
		},
		{
			name: "it is no partner yet", pods: []string{"n " + nominated + web, "p " + spec(required("podAffinity", "{"+webBy("zone")+"}"))},
			good: "n@a p@a", bad: "p@a", want: "p a PodAffinity",
		},
	})
}
