# Three nodes, and three replicas that keep off each other's hosts. The Deployment
# has a new image, and the default strategy: 25% surge, 25% unavailable.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: node-a, labels: {kubernetes.io/hostname: node-a}}
    status: &room {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b, labels: {kubernetes.io/hostname: node-b}}, status: *room}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c, labels: {kubernetes.io/hostname: node-c}}, status: *room}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 3
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
            - {name: web, image: "web:2", resources: &needs {requests: {cpu: 500m, memory: 1Gi}}}
          affinity: &apart
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}

  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-v1
      labels: &old {app: web, pod-template-hash: v1}
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
    spec:
      replicas: 3
      selector: {matchLabels: *old}
      template:
        metadata: {labels: *old}
        spec:
          containers: &containers [{name: web, image: "web:1", resources: *needs}]
          affinity: *apart

  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-v1-a
      labels: *old
      ownerReferences: &owner [{apiVersion: apps/v1, kind: ReplicaSet, name: web-v1, controller: true}]
    spec: {nodeName: node-a, containers: *containers, affinity: *apart}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-v1-b, labels: *old, ownerReferences: *owner}
    spec: {nodeName: node-b, containers: *containers, affinity: *apart}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-v1-c, labels: *old, ownerReferences: *owner}
    spec: {nodeName: node-c, containers: *containers, affinity: *apart}
