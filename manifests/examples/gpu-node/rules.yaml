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
# A Ready pod is not enough here either: the node must have GPUs, and all must be healthy.
# This rule keeps watching, so its gate closes again while the driver is upgraded or broken.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: gpu-driver}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/gpu-driver, effect: NoSchedule}
  enforcementMode: continuous
  dependsOn: [cni]
  daemonSets: [{namespace: agents, name: gpu-driver}]
  allocatable: {example.com/gpu: All}
  gracePeriodSeconds: 0
  maxDisrupted: 25%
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
  deadlineSeconds: 3600
  # A node that an earlier gate took out of service must pass again before it returns.
  recheckAfter: [Recovery]
