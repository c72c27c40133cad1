# A cluster at rest: five replicas spread over three nodes.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {kubernetes.io/hostname: a}}, status: &room {allocatable: {cpu: "4", pods: "110"}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {kubernetes.io/hostname: b}}, status: *room}
  - {apiVersion: v1, kind: Node, metadata: {name: c, labels: {kubernetes.io/hostname: c}}, status: *room}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api, uid: d1, resourceVersion: "7", generation: 4, annotations: {deployment.kubernetes.io/revision: "1"}}
    spec:
      replicas: 5
      selector: {matchLabels: {app: api}}
      template:
        metadata: {labels: {app: api}}
        spec: &spec
          containers: [{name: api, image: "api:1"}]
          topologySpreadConstraints:
            - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: api}}}
    status: {observedGeneration: 4, replicas: 5, updatedReplicas: 5, availableReplicas: 5}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: api-v1
      uid: s1
      resourceVersion: "7"
      labels: &labels {app: api, pod-template-hash: v1}
      annotations: {deployment.kubernetes.io/revision: "1", deployment.kubernetes.io/desired-replicas: "5", deployment.kubernetes.io/max-replicas: "7"}
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, uid: d1, controller: true}]
    spec: {replicas: 5, selector: {matchLabels: *labels}, template: {metadata: {labels: *labels}, spec: *spec}}
  - apiVersion: v1
    kind: Pod
    metadata:
      <<: &meta
        resourceVersion: "7"
        labels: *labels
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-v1, uid: s1, controller: true}]
      name: api-v1-1
    spec: {<<: *spec, nodeName: a}
    status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *meta, name: api-v1-2}, spec: {<<: *spec, nodeName: b}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *meta, name: api-v1-3}, spec: {<<: *spec, nodeName: c}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *meta, name: api-v1-4}, spec: {<<: *spec, nodeName: a}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *meta, name: api-v1-5}, spec: {<<: *spec, nodeName: b}, status: *ready}
