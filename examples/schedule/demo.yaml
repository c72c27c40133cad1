# The cluster that schedule plans when it is given no file.
apiVersion: v1
kind: Node
metadata: {name: large, labels: {topology.kubernetes.io/zone: a}}
status: {allocatable: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: small, labels: {topology.kubernetes.io/zone: b}}
status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu, labels: {topology.kubernetes.io/zone: b}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata: {name: api}
spec:
  containers:
    - {name: main, resources: {requests: {cpu: 6, memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
    - {name: main, resources: {requests: {cpu: 12, memory: 24Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - {name: main, resources: {requests: {cpu: 2}, limits: {nvidia.com/gpu: 2}}}
