# A catalog is a Node for each kind that can be bought. The prices are made up.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: small
      labels: {node.kubernetes.io/instance-type: small}
      annotations: {flowsched.io/price: "0.2"}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "58"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: medium
      labels: {node.kubernetes.io/instance-type: medium}
      annotations: {flowsched.io/price: "0.38"}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: large
      labels: {node.kubernetes.io/instance-type: large}
      annotations: {flowsched.io/price: "0.76", flowsched.io/max: "2"}
    status: {allocatable: {cpu: "16", memory: 64Gi, pods: "110"}}
