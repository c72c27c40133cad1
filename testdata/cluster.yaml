apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: large}
    status: {allocatable: {cpu: "53", pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: small}
    status: {allocatable: {cpu: "31", pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: etl}
    spec: {containers: [{name: main, image: etl, resources: {requests: {cpu: "30"}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: train}
    spec: {containers: [{name: main, image: train, resources: {requests: {cpu: "50"}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: render}
    spec: {containers: [{name: main, image: render, resources: {limits: {nvidia.com/gpu: "1"}}}]}
