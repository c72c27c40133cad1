package rollout

import "k8s.io/apimachinery/pkg/util/intstr"

// Kind is the family of objects. It decides defaults, and the names of labels,
// annotations and reasons.
type Kind uint8

// The kinds.
const (
	// Pods is the Deployment and ReplicaSet of apps/v1.
	Pods Kind = iota
	// Machines is the MachineDeployment and MachineSet of cluster.k8s.io/v1alpha1.
	Machines
)

// The annotations that a controller keeps on its sets, without the prefix that
// [Kind.Annotation] adds.
const (
	Revision        = "revision"
	RevisionHistory = "revision-history"
	DesiredReplicas = "desired-replicas"
	MaxReplicas     = "max-replicas"
)

type dialect struct {
	apiVersion, deployment, set string
	prefix, hashLabel           string
	surge, unavailable          intstr.IntOrString
	historyLimit                int32
}

func (k Kind) dialect() dialect {
	if k == Machines {
		return dialect{
			apiVersion: "cluster.k8s.io/v1alpha1", deployment: "MachineDeployment", set: "MachineSet",
			prefix: "machinedeployment.clusters.k8s.io/", hashLabel: "machine-template-hash",
			surge: intstr.FromInt32(1), unavailable: intstr.FromInt32(0), historyLimit: 1,
		}
	}
	return dialect{
		apiVersion: "apps/v1", deployment: "Deployment", set: "ReplicaSet",
		prefix: "deployment.kubernetes.io/", hashLabel: "pod-template-hash",
		surge: intstr.FromString("25%"), unavailable: intstr.FromString("25%"), historyLimit: 10,
	}
}

// String returns "Deployment" or "MachineDeployment".
func (k Kind) String() string { return k.dialect().deployment }

// Annotation returns the full key of [Revision], [RevisionHistory],
// [DesiredReplicas] or [MaxReplicas].
func (k Kind) Annotation(name string) string { return k.dialect().prefix + name }

// HashLabel returns the key of the label that tells one set's replicas from another's.
func (k Kind) HashLabel() string { return k.dialect().hashLabel }

// CreateFailedReason is the reason for a controller to report when it could not
// create the set that a step asked for.
func (k Kind) CreateFailedReason() string { return k.dialect().set + "CreateError" }
