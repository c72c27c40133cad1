package verify_test

import (
	"strings"
	"testing"
)

func TestVolumes(t *testing.T) {
	mounts := func(claim string) string {
		return spec("volumes: [{name: v, persistentVolumeClaim: {claimName: " + claim + "}}]")
	}
	list := func(field string) func(...string) string {
		return func(items ...string) string { return field + ": [" + strings.Join(items, ", ") + "], " }
	}
	claims, volumes := list("persistentVolumeClaims"), list("persistentVolumes")
	bound := func(name, mode string) string {
		return "{metadata: {name: " + name + "}, spec: {volumeName: " + name + ", accessModes: [" + mode + "]}, status: {phase: Bound}}"
	}
	unbound := func(name string) string {
		return "{metadata: {name: " + name + "}, spec: {storageClassName: s, resources: {requests: {storage: 2}}}}"
	}
	volume := func(name, fields string) string {
		return "{metadata: {name: " + name + "}, spec: {storageClassName: s, csi: {driver: d, volumeHandle: " + name + "}, " + fields + "}, status: {phase: Available}}"
	}
	class := func(fields string) string {
		return "storageClasses: [{metadata: {name: s}, volumeBindingMode: WaitForFirstConsumer, " + fields + "}], "
	}
	on := func(kind, key, value string) string {
		return "nodeAffinity: {required: {nodeSelectorTerms: [{" + kind + ": [{key: " + key + ", operator: In, values: [" + value + "]}]}]}}"
	}
	const byUID = "fluid.io/s-01234567-89ab-cdef-0123-456789abcdef"
	const limitOfOne = "csiNodes: [{metadata: {name: a}, spec: {drivers: [{name: d, allocatable: {count: 1}}, {name: ebs.csi.aws.com, allocatable: {count: 1}}]}}], "
	ebs := func(id string) string {
		return spec("volumes: [{name: v, awsElasticBlockStore: {volumeID: " + id + "}}]")
	}
	var (
		p, pq = []string{"p " + mounts("x")}, []string{"p " + mounts("x"), "q " + mounts("w")}
		twins = []string{"p " + mounts("x"), "q " + mounts("x")}
		ready = claims(bound("x", ""), bound("w", "")) + volumes(volume("x", ""), volume("w", ""))
		local = claims(unbound("x"), unbound("w")) + class("provisioner: kubernetes.io/no-provisioner") +
			volumes(volume("tiny", "capacity: {storage: 1}"), volume("small", "capacity: {storage: 2}"), volume("big", "capacity: {storage: 3}, "+on("matchExpressions", "host", "a")))
	)
	tell(t, violations, []story{
		{name: "missing claim", pods: p, good: "?p", bad: "p@a", want: "p a Volume"},
		{name: "missing volume", pods: p, more: claims(bound("x", "")), good: "?p", bad: "p@a", want: "p a Volume"},
		{name: "claim that binds at once is unbound", pods: p, more: claims(unbound("x")), good: "?p", bad: "p@a", want: "p a Volume"},
		{
			name: "node affinity", pods: p, more: claims(bound("x", "")) + volumes(volume("x", on("matchExpressions", "zone", "z2"))),
			good: "p@c", bad: "p@a", want: "p a Volume",
		},
		{
			name: "node affinity by field", pods: p, more: claims(bound("x", "")) + volumes(volume("x", on("matchFields", "metadata.name", "c"))),
			good: "p@c", bad: "p@a", want: "p a Volume",
		},
		{
			name: "zone label", a: "metadata: {labels: {topology.kubernetes.io/zone: east}}", pods: p,
			more: claims(bound("x", "")) + volumes("{metadata: {name: x, labels: {topology.kubernetes.io/zone: west__north}}}"),
			good: "p@b", bad: "p@a", want: "p a Volume",
		},
		{
			name: "ephemeral claim of another pod",
			pods: []string{"p metadata: {uid: u1}, " + spec("volumes: [{name: v, ephemeral: {}}]"), "q metadata: {uid: u2}, " + spec("volumes: [{name: v, ephemeral: {}}]")},
			more: class("provisioner: d") + claims(unbound("p-v, ownerReferences: [{uid: u2, controller: true}]"), unbound("q-v, ownerReferences: [{uid: u2, controller: true}]")),
			good: "q@a", bad: "p@a", want: "p a Volume",
		},
		{
			name: "required dataset", a: `metadata: {labels: {fluid.io/s-default-x: "true"}}`,
			more: claims("{metadata: {name: x, labels: {fluid.io/dataset: x}}, spec: {volumeName: x}, status: {phase: Bound}}") + volumes(volume("x", "")),
			pods: []string{"p metadata: {labels: {fluid.io/dataset.x.sched: required}}, " + mounts("x")}, good: "p@a", bad: "p@b", want: "p b Volume",
		},
		{
			name: "required dataset with a long name", a: `metadata: {labels: {` + byUID + `: "true"}}`,
			more: claims("{metadata: {name: x, labels: {fluid.io/managed-by: "+strings.Repeat("x", 50)+", "+byUID+`: "true"}}, spec: {volumeName: x}, status: {phase: Bound}}`) + volumes(volume("x", "")),
			pods: []string{"p metadata: {labels: {fluid.io/dataset.x.sched: required}}, " + mounts("x")}, good: "p@a", bad: "p@b", want: "p b Volume",
		},
		{name: "ReadWriteOncePod", pods: twins, more: claims(bound("x", "ReadWriteOncePod")) + volumes(volume("x", "")), good: "q@b", bad: "p@a q@b", want: "q b Volume"},
		{name: "disk conflict", pods: []string{"r@a " + ebs("vol-1"), "p " + ebs("vol-1")}, good: "p@b", bad: "p@a", want: "p a Volume"},
		{name: "attach limit", pods: pq, more: ready + limitOfOne, good: "p@a q@b", bad: "p@a q@a", want: "q a Volume"},
		{name: "a shared volume attaches once", pods: append(twins, "s "+mounts("w")), more: ready + limitOfOne, good: "p@a q@a", bad: "p@a s@a", want: "s a Volume"},
		{name: "attach limit of a migrated disk", pods: []string{"r@a " + ebs("vol-1"), "p " + ebs("vol-2")}, more: limitOfOne, good: "p@b", bad: "p@a", want: "p a Volume"},
		{
			name: "attachment without a pod", pods: p, good: "p@b", bad: "p@a", want: "p a Volume",
			more: ready + limitOfOne + "volumeAttachments: [{spec: {attacher: d, nodeName: a, source: {persistentVolumeName: w}}}]",
		},
		{
			name: "missing driver", pods: p, good: "p@a", bad: "p@b", want: "p b Volume",
			more: ready + limitOfOne + "csiDrivers: [{metadata: {name: d}, spec: {preventPodSchedulingIfMissing: true}}]",
		},
		{name: "the smallest volume goes first", pods: pq, more: local, good: "q@b p@a", bad: "p@a q@b", want: "q b Volume"},
		{name: "the plan may choose another", pods: pq, more: local, good: "p@a:x=big q@b", bad: "p@a:x=tiny", want: "p a Volume"},
		{name: "a volume is given once", pods: pq, more: local, good: "p@a:x=small q@a:w=big", bad: "p@a:x=small q@a:w=small", want: "q a Volume"},
		{name: "a class that cannot provision", pods: pq, more: local, good: "p@a", bad: "p@a:x=", want: "p a Volume"},
		{name: "a claim gets one volume", pods: pq, more: local, good: "p@a:x=big:x=big", bad: "p@a:x=small:x=big", want: "p a Volume"},
		{name: "another pod's claim", pods: pq, more: local, good: "p@a:x=big", bad: "p@a:w=big", want: "p a Volume"},
		{
			name: "allowed topologies", pods: p, good: "p@c:x=", bad: "p@a", want: "p a Volume",
			more: claims(unbound("x")) + class("provisioner: d, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [z2]}]}]"),
		},
		{name: "a provisioned claim stays on its node", pods: twins, more: claims(unbound("x")) + class("provisioner: d"), good: "p@a q@a", bad: "p@a q@b", want: "q b Volume"},
		{
			name: "storage capacity", pods: p, good: "p@c", bad: "p@a", want: "p a Volume",
			more: claims(unbound("x")) + class("provisioner: d") + `csiDrivers: [{metadata: {name: d}, spec: {storageCapacity: true}}], csiStorageCapacities: [
				{metadata: {name: all}, storageClassName: s, nodeTopology: {}, capacity: 9, maximumVolumeSize: 1},
				{metadata: {name: z2}, storageClassName: s, nodeTopology: {matchLabels: {zone: z2}}, capacity: 2}]`,
		},
	})
}
