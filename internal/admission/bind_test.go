package admission_test

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

const classes = `storageClasses: [{metadata: {name: late}, provisioner: x.io, volumeBindingMode: WaitForFirstConsumer},
  {metadata: {name: static}, provisioner: kubernetes.io/no-provisioner},
  {metadata: {name: now}, provisioner: x.io, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]}]`

func volume(name, size, spec string) string {
	return fmt.Sprintf("{metadata: {name: %s, labels: {is: %[1]s}}, spec: {capacity: {storage: %s}, accessModes: [ReadWriteOnce], %s}},", name, size, spec)
}

func newClaim(t *testing.T, spec string) *v1.PersistentVolumeClaim {
	return parse[v1.PersistentVolumeClaim](t, "metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2}}, "+spec+"}")
}

func TestWhichVolumeAClaimGets(t *testing.T) {
	three := volume("large", "9", "") + volume("small", "1", "") + volume("fit", "3", "")
	for name, c := range map[string]struct{ volumes, claim, want string }{
		"smallest":            {three, "", "fit"},
		"fewest modes":        {volume("large", "9", "") + "{metadata: {name: fit}, spec: {capacity: {storage: 2}, accessModes: [ReadWriteOnce, ReadOnlyMany]}}", "", "large"},
		"selected":            {three, "selector: {matchLabels: {is: large}}", "large"},
		"named":               {three, "volumeName: large", "large"},
		"named but too small": {three, "volumeName: small", ""},
		"block device":        {three, "volumeMode: Block", ""},
		"reserved":            {three + volume("mine", "99", "claimRef: {namespace: default, name: c}"), "storageClassName: late", "mine"},
		"released":            {volume("mine", "9", "claimRef: {namespace: default, name: c, uid: old}"), "", ""},
		"another's":           {volume("theirs", "9", "claimRef: {namespace: default, name: d}"), "volumeName: theirs", ""},
		"waits for a pod":     {volume("fit", "3", "storageClassName: late"), "storageClassName: late", ""},
		"free before new":     {volume("fit", "3", "storageClassName: now"), "storageClassName: now", "fit"},
		"provisioned":         {three, "storageClassName: now", "pvc-default.c"},
		"no provisioner":      {three, "storageClassName: static", ""},
		"unknown class":       {three, "storageClassName: absent", ""},
	} {
		t.Run(name, func(t *testing.T) {
			claim, pv := admission.NewBinder(parse[model.Snapshot](t, classes+", persistentVolumes: ["+c.volumes+"]")).Bind(newClaim(t, c.claim))
			check(t, "bound", c.want != "", claim != nil)
			if claim != nil {
				check(t, "binding", []string{c.want, c.want, "c", "Bound"}, []string{claim.Spec.VolumeName, pv.Name, pv.Spec.ClaimRef.Name, string(claim.Status.Phase)})
			}
		})
	}
}

func TestAVolumeIsGivenOnce(t *testing.T) {
	s := parse[model.Snapshot](t, classes+", persistentVolumes: ["+volume("a", "2", "")+"]")
	binder := admission.NewBinder(s)
	clone := binder.Clone()
	binds := func(b *admission.Binder) bool {
		claim, _ := b.Bind(newClaim(t, ""))
		return claim != nil
	}
	check(t, "bound", []bool{true, false, true}, []bool{binds(binder), binds(binder), binds(clone)})
	check(t, "the snapshot's volume", nil, s.PersistentVolumes[0].Spec.ClaimRef)

	_, pv := binder.Bind(newClaim(t, "storageClassName: now"))
	check(t, "zones", parse[v1.NodeSelector](t, "nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]"), pv.Spec.NodeAffinity.Required)
}
