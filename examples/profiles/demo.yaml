# A small cluster with one node for each way in which a rule can apply.
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata: {name: default, namespace: openshift-cluster-node-tuning-operator}
spec:
  recommend:
  - profile: openshift-control-plane
    priority: 30
    match:
    - label: node-role.kubernetes.io/master
    - label: node-role.kubernetes.io/infra
  - profile: openshift-node
    priority: 40
---
# By pod label, but only on infra nodes.
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata: {name: search, namespace: openshift-cluster-node-tuning-operator}
spec:
  profile:
  - name: search
    data: |
      [main]
      include=openshift-control-plane
      [sysctl]
      vm.max_map_count=262144
  recommend:
  - profile: search
    priority: 10
    match:
    - {type: pod, label: app, value: es, match: [{label: node-role.kubernetes.io/infra}]}
---
# By machine config pool.
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata: {name: realtime, namespace: openshift-cluster-node-tuning-operator}
spec:
  profile:
  - name: low-latency
    data: |
      [main]
      include=openshift-node,realtime
  recommend:
  - profile: low-latency
    priority: 20
    machineConfigLabels: {machineconfiguration.openshift.io/role: worker-rt}
---
# By node label, at the priority of the pool rule: on rt-2 the two tie.
apiVersion: tuned.openshift.io/v1
kind: Tuned
metadata: {name: storage, namespace: openshift-cluster-node-tuning-operator}
spec:
  profile:
  - name: fast-disks
    data: |
      [main]
      include=openshift-node
      [disk]
      elevator=none
  recommend:
  - profile: fast-disks
    priority: 20
    match:
    - {label: example.com/disk, value: nvme}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: worker-rt}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/worker-rt: ""}
  machineConfigSelector:
    matchExpressions:
    - {key: machineconfiguration.openshift.io/role, operator: In, values: [worker, worker-rt]}
---
apiVersion: v1
kind: Node
metadata: {name: master-1, labels: {node-role.kubernetes.io/master: ""}}
---
apiVersion: v1
kind: Node
metadata: {name: infra-1, labels: {node-role.kubernetes.io/infra: ""}}
---
apiVersion: v1
kind: Node
metadata: {name: infra-2, labels: {node-role.kubernetes.io/infra: ""}}
---
apiVersion: v1
kind: Node
metadata: {name: rt-1, labels: {node-role.kubernetes.io/worker-rt: ""}}
---
apiVersion: v1
kind: Node
metadata: {name: rt-2, labels: {node-role.kubernetes.io/worker-rt: "", example.com/disk: nvme}}
---
apiVersion: v1
kind: Node
metadata: {name: worker-1, labels: {node-role.kubernetes.io/worker: ""}}
---
apiVersion: v1
kind: Node
metadata: {name: worker-2, labels: {node-role.kubernetes.io/worker: "", example.com/disk: nvme}}
---
apiVersion: v1
kind: Pod
metadata: {name: es-0, namespace: logs, labels: {app: es}}
spec: {nodeName: infra-1, containers: [{name: es, image: elasticsearch}]}
---
apiVersion: v1
kind: Pod
metadata: {name: es-1, namespace: logs, labels: {app: es}}
spec: {nodeName: worker-1, containers: [{name: es, image: elasticsearch}]}
