# Three nodes that are under half full, and two pods that wait. The nodes have the prices of their
# instance type in catalog.yaml.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-a
      labels: {kubernetes.io/hostname: node-a, node.kubernetes.io/instance-type: medium}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-b
      labels: {kubernetes.io/hostname: node-b, node.kubernetes.io/instance-type: medium}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-c
      labels: {kubernetes.io/hostname: node-c, node.kubernetes.io/instance-type: medium}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: logs, resourceVersion: "1"}
    spec:
      selector: {matchLabels: {app: logs}}
      template:
        metadata: {labels: {app: logs}}
        spec:
          containers: [{name: main, image: logs, resources: {requests: {cpu: 200m}}}]
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: web}
    spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 1}
    status: {disruptionsAllowed: 1, currentHealthy: 4, desiredHealthy: 3, expectedPods: 4}
  - apiVersion: v1
    kind: Pod
    metadata: {name: logs-a, labels: {app: logs}, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}]}
    spec: {nodeName: node-a, containers: [{name: main, image: logs, resources: {requests: {cpu: 200m}}}]}
    status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: logs-b, labels: {app: logs}, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}]}
    spec: {nodeName: node-b, containers: [{name: main, image: logs, resources: {requests: {cpu: 200m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: logs-c, labels: {app: logs}, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}]}
    spec: {nodeName: node-c, containers: [{name: main, image: logs, resources: {requests: {cpu: 200m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-1, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-a, containers: [{name: main, image: web, resources: {requests: {cpu: 1500m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-2, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-a, containers: [{name: main, image: web, resources: {requests: {cpu: 1500m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-3, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-b, containers: [{name: main, image: web, resources: {requests: {cpu: 1500m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-4, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-b, containers: [{name: main, image: web, resources: {requests: {cpu: 1500m}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: cache, labels: {app: cache}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache, controller: true}]}
    spec: {nodeName: node-c, containers: [{name: main, image: cache, resources: {requests: {cpu: "3"}}}]}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata: {name: report}
    spec: {containers: [{name: main, image: report, resources: {requests: {cpu: "6"}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: train}
    spec: {containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: "1"}}}]}
