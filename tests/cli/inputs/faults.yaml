apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: cni}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/cni, effect: NoSchedule}
  enforcementMode: continuous
  dependsOn: [csi, typo]
  daemonSets: [{namespace: agents, name: cni}]
  gracePeriod: 30
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: csi}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/csi, effect: NoSchedule}
  enforcementMode: continuous
  dependsOn: [cni]
  conditions: [{type: CsiReady, requiredStatus: True}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: readiness.node.x-k8s.io/v1alpha1
    kind: NodeReadinessRule
    metadata: {name: Gpu}
    spec:
      nodeSelector: {}
      taint: {key: gpu, effect: NoSchedul}
      dependsOn: [cni, cni]
      conditions: [{type: GpuReady, requiredStatus: "True"}]
  - {apiVersion: readiness.node.x-k8s.io/v1, kind: NodeReadinessRule, metadata: {name: next}}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessPolicy
metadata: {name: default}
spec:
  tolerations: {mode: Off}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni}
spec:
  template:
    spec:
      tolerations: [{operator: Exists}]
