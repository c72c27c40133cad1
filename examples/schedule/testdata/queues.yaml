# Two teams of a lab share 16 GPUs with a third. One has borrowed most of them.
{apiVersion: v1, kind: Node, metadata: {name: gpu-0}, status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}}}
---
{apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: lab}, spec: {weight: 3}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: vision}, spec: {parent: lab}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: speech}, spec: {parent: lab}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: search}, spec: {capability: {nvidia.com/gpu: 2}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: retired}, status: {state: Closed}}
---
apiVersion: v1
kind: Pod
metadata: {name: pretrain, creationTimestamp: "2026-01-01T00:00:00Z", annotations: {scheduling.volcano.sh/queue-name: vision}}
spec: {nodeName: gpu-0, restartPolicy: Never, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 8}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: finetune, creationTimestamp: "2026-01-01T00:00:00Z", annotations: {scheduling.volcano.sh/queue-name: vision}}
spec: {nodeName: gpu-1, restartPolicy: Never, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 4}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: transcribe}
spec:
  parallelism: 3
  template:
    metadata: {annotations: {scheduling.volcano.sh/queue-name: speech}}
    spec: {restartPolicy: Never, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: index}
spec:
  parallelism: 3
  template:
    metadata: {annotations: {scheduling.volcano.sh/queue-name: search}}
    spec: {restartPolicy: Never, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}
