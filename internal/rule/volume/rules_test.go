package volume

import (
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type list = []metav1.Object

func TestReasons(t *testing.T) {
	const (
		ebs   = `{awsElasticBlockStore: {volumeID: vol-1}}`
		image = `{rbd: {image: i, monitors: [m1, m2]}}`
	)
	labelled := func(objects list, key, value string) list {
		objects[0].SetLabels(map[string]string{key: value})
		return objects
	}
	solo := bound("x1", "")
	solo[1].(*v1.PersistentVolumeClaim).Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOncePod}
	selected, moved := lateClaim("x1", 5), limitOn("a", "other", 1)
	selected.Annotations = map[string]string{selectedNodeKey: "b"}
	moved.Annotations = map[string]string{v1.MigratedPluginsAnnotationKey: awsPlugin + "," + gcePlugin}
	for name, tc := range map[string]struct {
		objects list
		volume  string
		want    []string
	}{
		"node affinity": {bound("x1", onHost("b")), "x1", []string{reasonAffinity, "", reasonAffinity}},
		"matchFields": {
			bound("x1", `nodeAffinity: {required: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [c]}]}]}}`),
			"x1", []string{reasonAffinity, reasonAffinity, ""},
		},
		"old zone label":       {labelled(bound("x1", ""), v1.LabelFailureDomainBetaZone, "west__north"), "x1", []string{reasonZone, reasonZone, ""}},
		"malformed zone label": {labelled(bound("x1", ""), v1.LabelTopologyZone, "west__"), "x1", []string{"", "", ""}},
		"a migrated node needs the driver's zone label": {
			append(labelled(bound("x1", `gcePersistentDisk: {pdName: d}`), v1.LabelTopologyZone, "east"), moved),
			"x1", []string{reasonAffinity, "", reasonZone},
		},
		"one handle behind two volumes counts once": {
			slices.Concat(bound("x1", csi("h")), bound("x2", csi("h")), bound("x3", csi("other")),
				list{podOn("a", "x2"), podOn("b", "x3"), limitOn("a", "disk", 1), limitOn("b", "disk", 1)}),
			"x1", []string{"", reasonLimit, ""},
		},
		"an inline disk is the same as its volume": {
			append(bound("x1", `awsElasticBlockStore: {volumeID: "aws://east/vol-1"}`), podOn("a", ebs), podOn("b", `{awsElasticBlockStore: {volumeID: vol-2}}`),
				limitOn("a", "ebs.csi.aws.com", 1), limitOn("b", "ebs.csi.aws.com", 1)),
			"x1", []string{"", reasonLimit, ""},
		},
		"driver not installed": {
			append(bound("x1", csi("h")), limitOn("a", "disk", 1), limitOn("b", "other", 1),
				parse[storagev1.CSIDriver](`{metadata: {name: disk}, spec: {preventPodSchedulingIfMissing: true}}`)),
			"x1", []string{"", reasonDriver, reasonDriver},
		},
		"a blob disk has no driver":        {list{limitOn("b", "other", 1)}, `{azureDisk: {diskURI: u}}`, []string{"", reasonDriver, ""}},
		"ReadWriteOncePod":                 {append(slices.Clip(solo), podOn("c", "x1")), "x1", []string{reasonInUse, reasonInUse, reasonInUse}},
		"its holder's node no longer runs": {append(slices.Clip(solo), podOn("gone", "x1")), "x1", []string{"", "", ""}},
		"RBD images meet through a monitor": {
			list{podOn("a", `{rbd: {image: i, pool: rbd, monitors: [m2]}}`), podOn("b", `{rbd: {image: i, monitors: [m3]}}`)},
			image, []string{reasonDisk, "", ""},
		},
		"readers share a disk": {
			list{podOn("a", `{iscsi: {iqn: q, readOnly: true}}`), podOn("b", `{iscsi: {iqn: q}}`)},
			`{iscsi: {iqn: q, readOnly: true}}`, []string{"", reasonDisk, ""},
		},
		"selected node": {list{lateClass("disk"), selected}, "x1", []string{reasonNoVolume, "", reasonNoVolume}},
		"free volumes": {
			list{lateClass(""), lateClaim("x1", 5), freeVolume("small", 4, onHost("a")), freeVolume("big", 5, onHost("b"))},
			"x1", []string{reasonNoVolume, "", reasonNoVolume},
		},
		"a volume set aside beats free ones": {
			list{lateClass(""), lateClaim("x1", 5), freeVolume("free", 5, ""), freeVolume("own", 9, onHost("c")+`, claimRef: {name: x1}`)},
			"x1", []string{reasonNoVolume, reasonNoVolume, ""},
		},
		"storage capacity": {
			list{
				lateClass("disk"), lateClaim("x1", 5), parse[storagev1.CSIDriver](`{metadata: {name: disk}, spec: {storageCapacity: true}}`),
				parse[storagev1.CSIStorageCapacity](`{metadata: {name: all}, storageClassName: late, nodeTopology: {}, capacity: 9, maximumVolumeSize: 4}`),
				parse[storagev1.CSIStorageCapacity](`{metadata: {name: a}, storageClassName: late, capacity: "1e400",
 nodeTopology: {matchExpressions: [{key: host, operator: In, values: [a]}]}}`),
			},
			"x1", []string{"", reasonNoSpace, reasonNoSpace},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rules, needs := plan(t, storeOf(tc.objects...), threeNodes(), pending(tc.volume))
			same(t, "verdicts", tc.want, verdicts(start(rules), needs[0]))
		})
	}
}

func TestPodWaitsUntilItsClaimIsBound(t *testing.T) {
	nodes, objects := threeNodes(), bound("x1", onHost("a"))
	store := storeOf(lateClaim("x1", 1))
	if _, err := store.begin(nodes).need(pending("x1")); err == nil || !strings.Contains(err.Error(), `"x1" is unbound`) {
		t.Fatalf("got error %v, want one about the unbound claim", err)
	}
	store.add(objects...)
	rules, needs := plan(t, store, nodes, pending("x1"))
	same(t, "verdicts", []string{"", reasonAffinity, reasonAffinity}, verdicts(start(rules), needs[0]))
}

func TestSmallestClaimTakesSmallestVolume(t *testing.T) {
	store := storeOf(lateClass("disk"), lateClaim("big", 3), lateClaim("small", 1), lateClaim("next", 1), lateClaim("last", 1),
		freeVolume("v3", 3, ""), freeVolume("v9b", 9, onHost("a")), freeVolume("v9a", 9, ""))
	pods := []*v1.Pod{pending("big", "small"), pending("next"), pending("last")}
	rules, needs := plan(t, store, threeNodes(), pods...)
	same(t, "alike claims share a need", true, needs[1] == needs[2])
	state := start(rules)
	same(t, "first", []binding{{"big", "v9a"}, {"small", "v3"}}, state.Add(pods[0], needs[0], 0))
	same(t, "second", []binding{{"next", "v9b"}}, state.Add(pods[1], needs[1], 0))
	same(t, "third", []binding{{"last", ""}}, state.Add(pods[2], needs[2], 0))
	state.Remove(needs[2], 0)
	state.Remove(needs[1], 0)
	same(t, "after undoing two", []binding{{"last", "v9b"}}, state.Add(pods[2], needs[2], 0))
	same(t, "another state", []binding{{"next", "v3"}}, start(rules).Add(pods[1], needs[1], 0))
	same(t, "allocations", 0, testing.AllocsPerRun(10, func() { state.Check(needs[1], 1) }))
}

func TestReplicasShareANeed(t *testing.T) {
	store := storeOf(slices.Concat(
		bound("x1", csi("h1")+","+onHost("a,b")), bound("x2", csi("h2")+","+onHost("b,a")), bound("x3", csi("h3")+","+onHost("a,b")),
		list{limitOn("a", "disk", 1), lateClass("disk"), lateClaim("new1", 1), lateClaim("new2", 2)})...)
	pods := []*v1.Pod{pending("x1"), pending("x2"), pending("x3"), pending("x3"), pending("new1"), pending("new2")}
	rules, needs := plan(t, store, threeNodes(), pods...)
	var firsts []int
	for _, n := range needs {
		firsts = append(firsts, slices.Index(needs, n))
	}
	same(t, "first pod with the same need", []int{0, 0, 2, 2, 4, 4}, firsts)
	same(t, "equal masks share memory", true, &needs[0].traits.Masks[0].Nodes[0] == &needs[2].traits.Masks[0].Nodes[0])
	same(t, "provisions", []binding{{Claim: "new2"}}, describe(rules, pods[5], nil))
	same(t, "a claim that can only be provisioned is ordered", false, needs[5].traits.Sequential)

	var states sync.WaitGroup
	var got [2][]string
	for i := range got {
		states.Go(func() {
			state := start(rules)
			state.Add(pods[2*i], needs[2*i], 0)
			got[i] = verdicts(state, needs[2*i])
		})
	}
	store.remove(limitOn("a", "disk", 1))
	states.Wait()
	same(t, "a second pod with its own volume, and with the same", [2][]string{{reasonLimit, "", reasonAffinity}, {"", "", reasonAffinity}}, got)
}

func TestDatasets(t *testing.T) {
	objects := slices.Concat(bound("marked", ""), bound("data", ""))
	objects[1].SetLabels(map[string]string{"fluid.io/managed-by": "data"})
	insistent, ordinary := pending("marked"), pending("data")
	insistent.Labels = map[string]string{"fluid.io/dataset.marked.sched": "required"}
	ordinary.Labels = map[string]string{"fluid.io/dataset.data.sched": "required"}
	rules, needs := plan(t, storeOf(objects...), threeNodes(), insistent, pending("marked"), ordinary)
	same(t, "required", []string{"", reasonDataset, reasonDataset}, verdicts(start(rules), needs[0]))
	var scores [3]int32
	for _, p := range needs[1].traits.Preferred {
		for node := range p.Nodes.All() {
			scores[node] += p.Weight
		}
	}
	same(t, "scores", [3]int32{150, 50, 0}, scores)
	same(t, "masks and preferences of an ordinary claim", 0, len(needs[2].traits.Masks)+len(needs[2].traits.Preferred))
}

func TestHandles(t *testing.T) {
	for _, tc := range [][2]string{
		{awsHandle("vol-1"), "vol-1"},
		{awsHandle("aws:///vol-1"), "vol-1"},
		{awsHandle("aws://zone/disk-1"), ""},
		{gceHandle("d", ""), "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d"},
		{gceHandle("d", "us-east1-a__us-east1-b"), "projects/UNSPECIFIED/regions/us-east1/disks/d"},
		{gceHandle("d", "us-east1-a__us-west1-a"), ""},
		{gceHandle("d", "a__b"), ""},
	} {
		same(t, "handle", tc[1], tc[0])
	}
}

func TestInTreeVolumesCountForTheirDrivers(t *testing.T) {
	for source, driver := range map[string]string{
		`awsElasticBlockStore: {volumeID: v}`:    "ebs.csi.aws.com",
		`gcePersistentDisk: {pdName: v}`:         "pd.csi.storage.gke.io",
		`azureDisk: {diskURI: v, kind: Managed}`: "disk.csi.azure.com",
		`cinder: {volumeID: v}`:                  "cinder.csi.openstack.org",
		`portworxVolume: {volumeID: v}`:          "pxd.portworx.com",
	} {
		store := storeOf(append(bound("x1", source), limitOn("a", driver, 0), limitOn("b", driver, 1))...)
		rules, needs := plan(t, store, threeNodes(), pending("x1"), pending("{"+source+"}"), pending("x1", "{"+source+"}"))
		for _, n := range needs {
			same(t, source, []string{reasonLimit, "", ""}, verdicts(start(rules), n))
		}
	}
}

func TestLimitHoldsAsANodeFills(t *testing.T) {
	const limit = 2 * headroom
	store := storeOf(append(bound("x1", csi("h")), limitOn("a", "disk", limit))...)
	rules, needs := plan(t, store, threeNodes(), pending("x1"))
	state, placed := start(rules), 0
	for ; placed <= limit && state.Check(needs[0], 0) == ""; placed++ {
		state.Add(nil, needs[0], 0) // stands for another replica, with a volume of its own
	}
	same(t, "replicas placed", limit, placed)
}

func TestMalformedClaimSelectorIsNamed(t *testing.T) {
	nodes, claim := threeNodes(), lateClaim("x1", 1)
	claim.Spec.Selector = parse[metav1.LabelSelector](`matchExpressions: [{key: a, operator: Is}]`)
	_, err := storeOf(claim, lateClass("disk")).begin(nodes).need(pending("x1"))
	if err == nil || !strings.Contains(err.Error(), `"x1": invalid spec.selector`) {
		t.Errorf("got error %v, want one that names the claim and field", err)
	}
}
