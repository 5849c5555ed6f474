# This rule is met once its DaemonSet's pod is Ready on the node.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: cni}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/cni, effect: NoSchedule}
  enforcementMode: bootstrap-only
  daemonSets: [{namespace: agents, name: cni}]
---
# Storage and the GPU driver both wait for the network, and then start side by side.
# Storage also waits until its driver has registered with the kubelet.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: storage}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/storage, effect: NoSchedule}
  enforcementMode: bootstrap-only
  dependsOn: [cni]
  daemonSets: [{namespace: agents, name: storage}]
  csiDrivers: [disks.example.com]
---
# A Ready pod is not enough here either: the node must advertise a GPU.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: gpu-driver}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/gpu-driver, effect: NoSchedule}
  enforcementMode: bootstrap-only
  dependsOn: [cni]
  daemonSets: [{namespace: agents, name: gpu-driver}]
  allocatable: {example.com/gpu: "1"}
---
# "*" runs last, also after gates that are added later. A node that fails the test stays held.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: validation}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/validation, effect: NoSchedule}
  enforcementMode: bootstrap-only
  dependsOn: ["*"]
  test: {namespace: node-tests, podTemplate: validation}
