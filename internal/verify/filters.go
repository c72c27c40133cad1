package verify

import (
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/flowsched/flowsched/internal/model"
)

const everyAddress = "0.0.0.0"

// trial is one pod about to be tried on nodes. It is stale once the cluster changes.
type trial struct {
	*pod
	cluster *cluster
	chosen  map[string]string // the plan's volume for each claim that it settles
	devices []model.Device    // that the plan lists

	resourceNames []v1.ResourceName
	served        []v1.ResourceName // by device classes
	nodeAffinity  nodeaffinity.RequiredNodeAffinity
	partners      map[label]bool   // domains with a pod that matches every affinity term
	foes          []map[label]*pod // per anti-affinity term, a matching pod in each domain
	skews         []skew           // per spread constraint
}

// site is a node with the pods that are taken to be on it.
type site struct {
	*node
	pods   []*pod // guests included
	guests []*pod // nominated to the node, and not counted in any tally
}

func (c *cluster) newTrial(p *pod) *trial {
	t := &trial{pod: p, cluster: c, resourceNames: slices.Sorted(maps.Keys(p.requests)), served: c.hardware.served(p)}
	t.nodeAffinity = nodeaffinity.GetRequiredNodeAffinity(p.Pod)
	t.findPartners()
	t.findFoes()
	t.countSpread()
	return t
}

// feasible yields the nodes that would take the pod next.
func (c *cluster) feasible(p *pod) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if p.held() != nil || c.undecided(p, (*pod).bound) != nil {
			return
		}
		t := c.newTrial(p)
		for _, n := range c.nodes {
			if t.fits(n, n.pods) && !yield(n) {
				return
			}
		}
	}
}

func (t *trial) fits(n *node, pods []*pod) bool {
	for range t.filter(n, pods) {
		return false
	}
	return true
}

func (t *trial) objections(n *node, pods []*pod) []*objection {
	return slices.Collect(t.filter(n, pods))
}

// filter yields what speaks against putting the pod on a node that holds these
// pods. Like kube-scheduler, it wants the pod to fit both without and with the
// pods of at least its priority that are nominated to the node.
func (t *trial) filter(n *node, pods []*pod) iter.Seq[*objection] {
	checks := []func(*trial, site) *objection{
		(*trial).checkCordon, (*trial).checkTaints, (*trial).checkNodeAffinity, (*trial).checkPorts,
		(*trial).checkResources, (*trial).checkBandwidth, (*trial).checkFeatures,
		(*trial).checkClaims, (*trial).checkExclusiveClaims, (*trial).checkDisks, (*trial).checkAttachLimits, (*trial).checkDatasets,
		(*trial).checkSpread, (*trial).checkAffinity, (*trial).checkAntiAffinity, (*trial).checkRepellers, (*trial).checkDevices,
	}
	return func(yield func(*objection) bool) {
		passed := true
		for _, check := range checks {
			if ob := check(t, site{n, pods, nil}); ob != nil {
				passed = false
				if !yield(ob) {
					return
				}
			}
		}
		guests := slices.DeleteFunc(slices.Clone(n.nominees), func(g *pod) bool {
			outranked := g.priority < t.priority && corehelpers.PodPriority(g.Pod) < corehelpers.PodPriority(t.Pod)
			return g.placed || g.key == t.key || outranked || g.foreignTo(t.pod)
		})
		if !passed || len(guests) == 0 {
			return
		}
		for _, check := range checks {
			if ob := check(t, site{n, slices.Concat(pods, guests), guests}); ob != nil {
				yield(object(NominatedPod, "with nominated pods such as %q on the node: %s", guests[0].key, ob.message))
				return
			}
		}
	}
}

func (t *trial) checkCordon(at site) *objection {
	if at.Spec.Unschedulable && !t.tolerates(v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}) {
		return object(NodeUnschedulable, "the node is cordoned")
	}
	return nil
}

func (t *trial) checkTaints(at site) *objection {
	for _, taint := range at.Spec.Taints {
		if (taint.Effect == v1.TaintEffectNoSchedule || taint.Effect == v1.TaintEffectNoExecute) && !t.tolerates(taint) {
			return object(Taint, "the taint %q is not tolerated", taint.ToString())
		}
	}
	return nil
}

func (p *pod) tolerates(taint v1.Taint) bool {
	return slices.ContainsFunc(p.Spec.Tolerations, func(t v1.Toleration) bool {
		equal := (t.Operator == "" || t.Operator == v1.TolerationOpEqual) && t.Value == taint.Value
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) &&
			(equal || t.Operator == v1.TolerationOpExists)
	})
}

func (t *trial) checkNodeAffinity(at site) *objection {
	// A malformed term matches nothing, and its error adds nothing to that.
	if ok, _ := t.nodeAffinity.Match(at.Node); !ok {
		return &objection{NodeAffinity, "the node fails the pod's node selector or affinity"}
	}
	return nil
}

func (t *trial) checkFeatures(at site) *objection {
	framework := nodedeclaredfeatures.DefaultFramework
	needed, err := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: &t.Spec}, version.MajorMinor(1, 37))
	if err != nil {
		return object(NodeFeatures, "%v", err)
	}
	match, err := framework.MatchNode(needed, at.Node)
	if err != nil {
		return object(NodeFeatures, "%v", err)
	}
	if !match.IsMatch {
		return object(NodeFeatures, "the node does not declare %q", match.UnsatisfiedRequirements)
	}
	return nil
}

func (t *trial) checkPorts(at site) *objection {
	for _, want := range t.ports {
		for _, other := range at.pods {
			for _, taken := range other.ports {
				overlap := want.HostIP == taken.HostIP || want.HostIP == everyAddress || taken.HostIP == everyAddress
				if overlap && want.HostPort == taken.HostPort && want.Protocol == taken.Protocol {
					return object(HostPort, "host port %d is taken by %q", want.HostPort, other.key)
				}
			}
		}
	}
	return nil
}
