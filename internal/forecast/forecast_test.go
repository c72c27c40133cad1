package forecast_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

const (
	crashing = `phase: Running, conditions: [{type: Ready, status: "False"}], containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}}]`
	unready  = `phase: Running, conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-01-01T00:00:00Z"}]`
	later    = `v1 Pod clock, metadata: {creationTimestamp: "2026-01-01T01:00:00Z"}, status: {phase: Succeeded}`
	surging  = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"
	port     = "ports: [{containerPort: 80, hostPort: 80}]"
	mounts   = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	apart    = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
	gibibyte = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	ownDisks = "volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: disk, " + gibibyte + "}}]"
	class    = "storage.k8s.io/v1 StorageClass disk, provisioner: disk.example.com"
	newClaim = "v1 PersistentVolumeClaim data, spec: {storageClassName: disk, " + gibibyte + "}"
	high     = "scheduling.k8s.io/v1 PriorityClass high, value: 9"
)

// onDisk is "web" on n0 with a ReadWriteOnce volume, and its next version.
func onDisk(s *story, source string) *story {
	return s.has("v1 PersistentVolume pv, spec: {accessModes: [ReadWriteOnce], "+source+"}",
		"v1 PersistentVolumeClaim data, status: {phase: Bound}, spec: {volumeName: pv, "+gibibyte+"}").
		runs(app("Deployment web v1 2", "", mounts), 0).applies(app("Deployment web v2 2", "", mounts))
}

func unreachable(s *model.Snapshot) {
	s.Nodes[0].Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
	s.Nodes[0].Spec.Taints = []v1.Taint{{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoSchedule}}
}

func TestReleases(t *testing.T) {
	const csi = "csi: {driver: disk.example.com, volumeHandle: a}"
	theirs := func() *story { // stuck since before the release
		return nodes(4).runs(app("Deployment theirs v1 3"), 0).edit(func(s *model.Snapshot) { s.Deployments[0].Spec.Template.Spec.Containers[0].Image = "v2" })
	}
	for name, tt := range map[string]struct {
		story *story
		want  string
	}{
		"workloads compete": {
			nodes(4).applies(app("Deployment a v1 1", "replicas: 3"), app("StatefulSet b v1 1", "replicas: 3")),
			"a unknown by chance CannotFit; add a node like n0 | b stuck by chance CannotFit; add a node like n0",
		},
		"one makes room for another": {
			nodes(2).runs(app("Deployment b v1 1", "replicas: 2"), 0, 0).applies(app("Deployment a v1 1"), app("Deployment b v1 1")), "a complete | b complete",
		},
		"only the replicas change": {nodes(2).runs(app("StatefulSet db v1 1"), 0).applies(app("StatefulSet db v1 1", "replicas: 5")), "db stuck CannotFit; add 2 nodes like n0"},
		"nothing changes":          {nodes(1).runs(app("Deployment web v1 1"), 0).applies(app("Deployment web v1 1")), ""},
		"pods are not packed better than kube-scheduler would": {
			nodes(4, 4).applies(app("Deployment a v1 2", "replicas: 2"), app("Deployment b v1 4")),
			"a complete | b stuck by chance CannotFit; add a node like n0",
		},
		"each fix names what is left": {
			nodes(2).runs(app("Deployment a v1 1"), 0).runs(app("Deployment b v1 1"), 0).applies(app("Deployment a v2 1"), app("Deployment b v2 9")),
			"a stuck CannotFit; set maxUnavailable to 1 (other rollouts that still need a fix: 1); add a node like n0 (other rollouts that still need a fix: 1) | b stuck CannotFit",
		},
		"a workload that is being deleted": {
			nodes(9).runs(app("Deployment web v1 1")+`, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`, 0).applies(app("Deployment web v2 1")), "web stuck NotAdmitted",
		},
		"another team's rollout":    {theirs().applies(app("Deployment mine v1 1")), "mine complete | theirs stuck outside CannotFit"},
		"a release of no workloads": {theirs().applies("v1 ConfigMap c,"), "theirs stuck outside CannotFit"},
		"a dump alone":              {theirs(), "theirs stuck CannotFit; set maxUnavailable to 1; add a node like n0"},
		"an unchanged workload is preempted": {
			nodes(2).has(high).runs(app("StatefulSet db v1 1"), 0).applies(app("StatefulSet db v1 1"), app("DaemonSet agent v1 2", "", "priorityClassName: high")),
			"agent complete | db stuck CannotFit",
		},
		"a preempted pod of another team comes back": {
			nodes(2, 1).has(high).runs(app("Deployment other v1 1", "", "priority: 5"), 0).
				applies(app("Deployment a v1 2", "", "priorityClassName: high"), app("StatefulSet b v1 1")),
			"a complete | b stuck CannotFit; add a node like n0",
		},
		"preemption breaks a budget": {
			nodes(1).has(high, "policy/v1 PodDisruptionBudget b, spec: {selector: {}}").runs(app("Deployment low v1 1"), 0).applies(app("Deployment web v1 1", "", "priorityClassName: high")),
			"web complete",
		},
		"but finds no node where affinity needs a pod of lower priority": {
			nodes(2).has(high).runs(app("Deployment web v1 1"), 0).runs(app("Deployment low v1 1"), 0).
				applies(app("Deployment b v1 1", "", "priorityClassName: high, "+strings.Replace(apart, "podAntiAffinity", "podAffinity", 1))),
			"b stuck CannotFit",
		},
		"of two equal victims it may take either": {
			nodes(1, 1).has(high).runs(app("Deployment a v1 1"), 0).runs(app("Deployment b v1 1"), 1).
				applies(app("Deployment a v1 1"), app("Deployment b v1 1"), app("Deployment c v1 1", "", "priorityClassName: high")),
			"a stuck by chance CannotFit; add a node like n0 | b unknown by chance CannotFit; add a node like n0 | c complete",
		},
		"but not the one that a budget protects": {
			nodes(1, 1).has(high, "policy/v1 PodDisruptionBudget b, spec: {selector: {matchLabels: {app: a}}}").runs(app("Deployment a v1 1"), 0).runs(app("Deployment b v1 1"), 1).
				applies(app("Deployment a v1 1"), app("Deployment c v1 1", "", "priorityClassName: high")),
			"c complete",
		},
		"no victim is on another node": {
			nodes(1, 0, 2).has(high).runs(app("Deployment web v1 1"), 0).applies(app("Deployment b v1 2", "", "priorityClassName: high, "+strings.Replace(apart, "kubernetes.io/hostname", v1.LabelTopologyZone, 1))),
			"b stuck CannotFit",
		},

		"a StatefulSet needs no room to spare": {nodes(1, 1).runs(app("StatefulSet db v1 1", "replicas: 2"), 0, 1).applies(app("StatefulSet db v2 1", "replicas: 2")), "db complete"},
		"a partition spares the pod that would not fit": {
			nodes(1, 2).runs(app("StatefulSet db v1 1", "replicas: 2"), 0, 1).applies(app("StatefulSet db v2 2", "replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}")), "db complete",
		},
		"without it":        {nodes(1, 2).runs(app("StatefulSet db v1 1", "replicas: 2"), 0, 1).applies(app("StatefulSet db v2 2", "replicas: 2")), "db stuck CannotFit; add a node like n1"},
		"OnDelete":          {nodes(1).runs(app("StatefulSet db v1 1"), 0).applies(app("StatefulSet db v2 9", "updateStrategy: {type: OnDelete}")), "db complete"},
		"a broken old pod":  {nodes(1).runs(app("StatefulSet db v1 1"), 0).status(crashing).applies(app("StatefulSet db v2 1")), "db stuck NotReady"},
		"a pod cannot stop": {nodes(1, 1).runs(app("StatefulSet db v1 1"), 0).edit(unreachable).applies(app("StatefulSet db v2 1")), "db stuck Terminating"},
		"a Deployment need not wait for it": {
			nodes(1, 1).runs(app("Deployment web v1 1"), 0).edit(unreachable).applies(app("Deployment web v2 1")), "web complete",
		},
		"unless it is recreated": {
			nodes(1, 1).runs(app("Deployment web v1 1"), 0).edit(unreachable).applies(app("Deployment web v2 1", "strategy: {type: Recreate}")), "web stuck Terminating",
		},
		"a daemon's port": {nodes(4, 4).runs(app("DaemonSet agent v1 1", "", "", port), 0, 1).applies(app("DaemonSet agent v2 1", "", "", port)), "agent complete"},
		"and a surge": {
			nodes(4, 4).runs(app("DaemonSet agent v1 1", "", "", port), 0, 1).applies(app("DaemonSet agent v2 1", surging, "", port)),
			"agent stuck CannotFit; set maxSurge to 0 and maxUnavailable to 1",
		},
		"one node is too small for a daemon": {nodes(4, 1, 4).applies(app("DaemonSet agent v1 2")), "agent stuck CannotFit"},
		"a waiting pod takes a daemon's room": {
			nodes(1).runs(app("DaemonSet agent v1 1"), 0).has("v1 Pod rival, spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}").applies(app("DaemonSet agent v2 1")),
			"agent stuck by chance CannotFit",
		},
		"other kinds": {
			nodes(1).has("batch/v1 Job same, spec: {template: {spec: {containers: [{name: c}]}}}").applies(
				"batch/v1 Job same, spec: {template: {spec: {containers: [{name: c}]}}}", "batch/v1 Job job, spec: {template: {spec: {containers: [{name: c}]}}}",
				"example.com/v1 Group roles, spec: {roles: [{template: {spec: {containers: []}}}]}", "v1 Service service,"),
			"job unknown | roles unknown",
		},
		"a bare pod must fit its node": {nodes(1, 9).applies("v1 Pod p, spec: {nodeName: n0, containers: [{name: c, resources: {requests: {cpu: 2}}}]}"), "p stuck CannotFit"},
		"a hook gives its room back": {
			nodes(1).applies(`v1 Pod p, metadata: {annotations: {helm.sh/hook: pre-install}}, spec: {priority: 1, containers: [{name: c, resources: {requests: {cpu: 1}}}]}`),
			"p complete",
		},

		"a quota refuses the surge": {
			nodes(9).has("v1 ResourceQuota q, spec: {hard: {pods: 1}}").runs(app("Deployment web v1 1"), 0).applies(app("Deployment web v2 1")),
			"web stuck NotAdmitted; set maxUnavailable to 1",
		},
		"the release raises the quota": {
			nodes(9).has("v1 ResourceQuota q, spec: {hard: {pods: 1}}").runs(app("Deployment web v1 1"), 0).applies(app("Deployment web v2 1"), "v1 ResourceQuota q, spec: {hard: {pods: 2}}"),
			"web complete",
		},
		"another workload gives quota back": {
			nodes(9).has("v1 ResourceQuota q, spec: {hard: {pods: 2}}").runs(app("StatefulSet b v1 1", "replicas: 2"), 0, 0).applies(app("Deployment a v1 1"), app("StatefulSet b v1 1")),
			"a complete | b complete",
		},
		"a quota of ReplicaSets": {
			nodes(9).has("v1 ResourceQuota q, spec: {hard: {count/replicasets.apps: 1}}").runs(app("Deployment web v1 1"), 0).applies(app("Deployment web v2 1")), "web stuck NotAdmitted",
		},
		"a quota of storage": {
			nodes(9).has(class, "v1 ResourceQuota q, spec: {hard: {requests.storage: 1Gi}}").applies(app("StatefulSet db v1 1", "replicas: 2, "+ownDisks)), "db stuck NotAdmitted",
		},
		"a quota refuses a claim of the release": {
			nodes(9).has(class, "v1 ResourceQuota q, spec: {hard: {persistentvolumeclaims: 0}}").applies(newClaim, app("Deployment web v1 1", "", mounts)),
			"data stuck NotAdmitted | web stuck WaitingForVolume",
		},
		"a LimitRange's bound": {nodes(9).has("v1 LimitRange l, spec: {limits: [{type: Container, min: {cpu: 2}}]}").applies(app("DaemonSet agent v1 1")), "agent stuck Invalid"},
		"admission raised a StatefulSet's requests": {
			nodes(3).runs(app("StatefulSet db v1 100m"), 0).edit(func(s *model.Snapshot) {
				s.Pods[0].Spec.Containers[0].Resources.Requests["cpu"] = s.Nodes[0].Status.Allocatable["cpu"]
			}).
				applies(app("StatefulSet db v1 100m", "replicas: 2")),
			"db stuck CannotFit; add a node like n0",
		},
		"only an autoscaler changes": {
			nodes(2).runs(app("Deployment web v1 1"), 0).applies("autoscaling/v2 HorizontalPodAutoscaler h, spec: {scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 9}"),
			"web stuck NoRoom; add a node like n0",
		},
		"a rollout may be over before its autoscaler acts": {
			nodes(4, 4, 4).runs(app("Deployment web v1 1", "", apart), 0).applies(app("Deployment web v2 1", "", apart),
				"autoscaling/v2 HorizontalPodAutoscaler h, spec: {scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 9}"),
			"web stuck by chance NoRoom; set maxUnavailable to 1; add a node like n0",
		},
		"a victim's quota goes to whoever asks first": {
			nodes(1).has(high, "v1 ResourceQuota q, spec: {hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}}").
				runs(app("Deployment other v1 1"), 0).applies(app("Deployment a v1 1", "", "priorityClassName: high"), app("Deployment b v1 0")),
			"a complete | b stuck by chance NotAdmitted",
		},

		"a disk stays on the old node":     {onDisk(nodes(2, 2), csi), "web stuck WaitingForVolume; set maxUnavailable to 1"},
		"the surge pod has only that node": {onDisk(nodes(4, 1), csi), "web complete"},
		"a share is not attached":          {onDisk(nodes(2, 2), "nfs: {server: s, path: /}"), "web complete"},
		"nor are some drivers' volumes":    {onDisk(nodes(2, 2), csi).has("storage.k8s.io/v1 CSIDriver disk.example.com, spec: {attachRequired: false}"), "web complete"},
		"replicas share a new disk":        {nodes(1, 1).has(class).applies(newClaim, app("Deployment web v1 1", "replicas: 2", mounts)), "web stuck WaitingForVolume"},
		"that waits for its first pod": {
			nodes(4, 4, 4).has(class+", volumeBindingMode: WaitForFirstConsumer").applies(newClaim, app("Deployment web v1 1", "replicas: 2", mounts+", "+apart)),
			"web stuck WaitingForVolume",
		},
		"a claim is provisioned": {nodes(1).has(class).applies(newClaim, app("Deployment web v1 1", "", mounts)), "web complete"},
		"a claim has a volume reserved": {
			nodes(1).applies(newClaim, "v1 PersistentVolume pv, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, claimRef: {namespace: default, name: data}}", app("Deployment web v1 1", "", mounts)),
			"web complete",
		},
		"a claim was waiting for its provisioner already": {
			nodes(1).has(class, newClaim+", metadata: {uid: u}").applies(app("Deployment web v1 1", "", mounts)), "web stuck WaitingForVolume",
		},

		"the template crashes already": {nodes(9).runs(app("Deployment web v1 1"), 0).status(crashing).applies(app("Deployment web v1 1")), "web stuck NotReady"},
		"the release mends it":         {nodes(9).runs(app("Deployment web v1 1"), 0).status(crashing).applies(app("Deployment web v2 1")), "web complete"},
		"a pod is still starting":      {nodes(9).runs(app("DaemonSet agent v1 1"), 0).status(unready).applies(app("DaemonSet agent v1 1")), ""},
		"and has been for an hour":     {nodes(9).runs(app("DaemonSet agent v1 1"), 0).status(unready).has(later).applies(app("DaemonSet agent v1 1")), "agent stuck NotReady"},
	} {
		t.Run(name, func(t *testing.T) {
			forecasts, err := tt.story.play(t)
			if got := strings.Join(summary(forecasts), " | "); err != nil || got != tt.want {
				t.Fatalf("%v\ngot:  %s\nwant: %s", err, got, tt.want)
			}
			slices.Reverse(tt.story.cluster.Nodes)
			slices.Reverse(tt.story.cluster.Pods)
			slices.Reverse(tt.story.release)
			again, _ := tt.story.play(t)
			if !cmp.Equal(summary(again), summary(forecasts)) {
				t.Errorf("in another order: %q", summary(again))
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	web := func() *story { return nodes(9).runs(app("Deployment web v1 1"), 0) }
	relabelled := strings.ReplaceAll(app("Deployment web v1 1"), "app: web", "app: new")
	for want, s := range map[string]*story{
		"Deployment default/web: spec.selector":                web().applies(relabelled),
		"Deployment default/web: spec.strategy.rollingUpdate":  web().applies(app("Deployment web v2 1", "strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}")),
		"Deployment default/web: spec.template.spec.container": web().applies(strings.Replace(app("Deployment web v2 1"), "requests:", "limits: {cpu: 1m}, requests:", 1)),
		"StatefulSet default/db: spec.volumeClaimTemplates":    nodes(9).runs(app("StatefulSet db v1 1"), 0).applies(app("StatefulSet db v1 1", ownDisks)),
		"StatefulSet default/db: spec.replicas":                nodes(9).applies(app("StatefulSet db v1 1", "replicas: 2000000000")),
	} {
		if _, err := s.play(t); !errors.Is(err, rollout.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The images are the same throughout, so only the revisions or the status can tell.
func TestWhichPodsAreUpToDate(t *testing.T) {
	saved := func(name, cpu string) string {
		return fmt.Sprintf(`apps/v1 ControllerRevision %s, metadata: {ownerReferences: [{kind: StatefulSet, name: db, controller: true}]},
		  data: {spec: {template: {$patch: replace, metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: v1, resources: {requests: {cpu: %s}}}]}}}}`, name, cpu)
	}
	halfway := func() *story {
		return nodes(9).runs(app("StatefulSet db v1 2", "replicas: 2"), 0, 0).edit(func(s *model.Snapshot) {
			s.Pods[0].Labels[appsv1.ControllerRevisionHashLabelKey], s.Pods[1].Labels[appsv1.ControllerRevisionHashLabelKey] = "db-a", "db-b"
			s.StatefulSets[0].Status = appsv1.StatefulSetStatus{CurrentRevision: "db-a", UpdateRevision: "db-b"}
		})
	}
	back := app("StatefulSet db v1 1", "replicas: 2")
	for name, tt := range map[string]struct {
		story *story
		want  []string
	}{
		"it goes on":                  {halfway(), []string{"db-0"}},
		"it is rolled back":           {halfway().has(saved("db-a", "1"), saved("db-b", "2")).applies(back), []string{"db-1"}},
		"the revisions are not known": {halfway().applies(back), []string{"db-1", "db-0"}},
	} {
		forecasts, err := tt.story.play(t)
		if err != nil || len(forecasts) != 1 {
			t.Fatalf("%s: %v, %v", name, forecasts, err)
		}
		var removed []string
		for _, step := range forecasts[0].Steps {
			for _, pod := range step.Removed {
				removed = append(removed, pod.Name)
			}
		}
		if diff := cmp.Diff(tt.want, removed); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestALongDaemonSetRolloutEndsInOneStep(t *testing.T) {
	const n = 120
	large := func(last int) *story {
		on := make([]int, n)
		for i := range on {
			on[i] = i
		}
		s := nodes(slices.Repeat([]int{3}, n)...).runs(app("DaemonSet agent v1 1"), on...).applies(app("DaemonSet agent v2 2", surging))
		return s.has(fmt.Sprintf("v1 Pod filler, spec: {nodeName: n99, containers: [{name: c, resources: {requests: {cpu: %d}}}]}", last)) // n99 is last by name
	}
	forecasts, err := large(0).play(t)
	if err != nil {
		t.Fatal(err)
	}
	f := forecasts[0]
	last := f.Steps[len(f.Steps)-1]
	got := []int{len(f.Steps), len(last.Placed), last.Available, int(f.PeakExtra.Cpu().Value()), int(f.PeakExtra.Pods().Value())}
	if diff := cmp.Diff([]int{201, 20, n, n + 1, 1}, got); diff != "" || f.Outcome != "complete" {
		t.Errorf("%s; steps, placed and available at the end, peak CPUs and pods (-want +got):\n%s", f.Outcome, diff)
	}
	forecasts, err = large(1).play(t)
	if got := summary(forecasts); err != nil || got[0] != "agent stuck CannotFit; set maxSurge to 0 and maxUnavailable to 1" {
		t.Errorf("with the last node full: %q, %v", got, err)
	}
}

func TestADeploymentFindsItsOwn(t *testing.T) {
	const mine, owned = "labels: {app: web}", "ownerReferences: [{kind: ReplicaSet, name: owned, controller: true}]"
	on := func(name, meta string) string {
		return "v1 Pod " + name + ", spec: {nodeName: n0}, metadata: {" + meta + "}"
	}
	s := nodes(9).has(
		"apps/v1 ReplicaSet owned, metadata: {ownerReferences: [{kind: Deployment, name: web, controller: true}]}",
		"apps/v1 ReplicaSet orphan, metadata: {"+mine+"}, spec: {selector: {matchLabels: {v: a}}}",
		"apps/v1 ReplicaSet foreign, metadata: {"+mine+", ownerReferences: [{kind: Rollout, name: web, controller: true}]}",
		"apps/v1 ReplicaSet elsewhere, metadata: {namespace: other, "+mine+"}",
		on("a", owned), on("failed", owned)+", status: {phase: Failed}", on("adopted", "labels: {v: a}"), on("bare", mine),
		on("stray", "labels: {app: web, pod-template-hash: x}, ownerReferences: [{kind: ReplicaSet, name: web-x, controller: true}]"),
	).applies(app("Deployment web v2 1", "strategy: {type: Recreate}"))
	forecasts, err := s.play(t)
	if err != nil {
		t.Fatal(err)
	}
	var removed []string
	for _, pod := range forecasts[0].Steps[0].Removed {
		removed = append(removed, pod.Name)
	}
	if diff := cmp.Diff([]string{"adopted", "a", "stray"}, removed); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
